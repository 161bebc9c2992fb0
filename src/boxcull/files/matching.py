"""Saying which images and classes of several prediction files are the same."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from boxcull.errors import InputError
from boxcull.files import conversion
from boxcull.files.fields import CLASS_ROLES, IMAGE_ROLES
from boxcull.files.lookup import Lookup
from boxcull.files.paths import without_ending
from boxcull.files.predictions import Predictions, first_rows, numbered
from boxcull.files.table import Record, as_key
from boxcull.files.yolo_table import YoloTable


@dataclasses.dataclass(frozen=True)
class Match:
    keys: list[Sequence[Hashable]]  # for each file, each row's image or class in terms that all files share
    role: str | None = None  # the field that the keys belong in, where they are not the files' own
    unshared: frozenset[str] = frozenset()  # fields that would be missing from some rows, or disagree

    def shares_nothing(self, file: int) -> bool:
        """Whether a file has rows, and none of its keys is in the other files that have some."""
        others = [keys for at, keys in enumerate(self.keys) if keys and at != file]
        return bool(self.keys[file] and others) and all(map(set(self.keys[file]).isdisjoint, others))

    def restate(self, part: conversion.Rows, file: int) -> None:
        for row, record in zip(part.rows, part.records, strict=True):
            for role in self.unshared:
                record.pop(role, None)
            if self.role:
                record[self.role] = self.keys[file][row]


def images(sources: Sequence[Predictions], lookup: Lookup) -> Match:
    return _among_filled(_images, sources, lookup)


def classes(sources: Sequence[Predictions], lookup: Lookup) -> Match:
    return _among_filled(_classes, sources, lookup)


def _among_filled(
    compare: Callable[[Sequence[Predictions], Lookup], Match], sources: Sequence[Predictions], lookup: Lookup
) -> Match:
    """A file with no rows says nothing about which fields its model writes."""
    match = compare([source for source in sources if len(source)], lookup)
    keys = iter(match.keys)
    return dataclasses.replace(match, keys=[next(keys) if len(source) else [] for source in sources])


def _all_have(sources: Sequence[Predictions], role: str) -> bool:
    return all(role in source.roles for source in sources)


def _partial(sources: Sequence[Predictions], roles: Sequence[str]) -> frozenset[str]:
    return frozenset(role for role in roles if len({role in source.roles for source in sources}) > 1)


def _looked_up(source: Predictions, keys: Sequence[Hashable], look_up: Callable[[Record], Any]) -> list[Hashable]:
    """`look_up` of each row, asked once for each key."""
    answers = list(map(as_key, conversion.standard(source, first_rows(keys)).each(look_up)))
    return list(map(answers.__getitem__, numbered(keys).tolist()))


def _refuse_partly_missing(sources: Sequence[Predictions], roles: Sequence[str], what: str) -> None:
    lacking = [source.table.path for source in sources if not source.roles.keys() & roles]
    if 0 < len(lacking) < len(sources):
        raise InputError(f"{lacking[0]} must have a field for the {what}, as the other files have; got none")


def _different_terms(sources: Sequence[Predictions], roles: Sequence[str], remedy: str) -> InputError:
    terms = (f"{one.table.path} has {' and '.join(role for role in roles if role in one.roles)}" for one in sources)
    return InputError(f"the files must have one of these fields in common: {', '.join(terms)}. {remedy}")


def _images(sources: Sequence[Predictions], lookup: Lookup) -> Match:
    _refuse_partly_missing(sources, IMAGE_ROLES, "image")
    partial = _partial(sources, IMAGE_ROLES)
    yolo = [source.table for source in sources if isinstance(source.table, YoloTable)]
    if (
        yolo and len(yolo) == len(sources) and not any(table.is_folder for table in yolo)
    ):  # each model's view of one image
        return Match([yolo[0].images * len(source) for source in sources], "image")
    if _all_have(sources, "image_id") or (not partial and len(yolo) in (0, len(sources))):
        own = [source.images for source in sources]
        if _overlap(own) or not lookup.annotations:
            return Match(own)
    if _all_have(sources, "image") and not any("frame" in source.roles for source in sources):
        stems = {image for table in yolo for image in table.images}
        names = [_names(source, stems) for source in sources]
        if _overlap(names) or not lookup.annotations:
            return Match(list(names), "image", partial)
    ids = [_looked_up(source, source.images, lookup.image_id) for source in sources]
    if not lookup.annotations and not _overlap(ids):
        raise _different_terms(sources, IMAGE_ROLES, "Give --annotations to look up the ids")
    return Match(list(ids), "image_id", partial)


def _names(source: Predictions, stems: set[str]) -> list[Hashable]:
    """Each row's image name; beside YOLO text, which has only `stems`, without its ending."""
    names = list(map(str, source.table.column(source.roles["image"])))
    keys: dict[str, str] = {}
    for name in dict.fromkeys(names):
        key = name if name in stems or not stems else without_ending(name)
        if keys.setdefault(key, name) != name:
            raise InputError(f"{key}.txt could go with {keys[key]} or {name} in {source.table.path}")
    by_name = {name: key for key, name in keys.items()}
    return list(map(by_name.__getitem__, names))


def _overlap(keys: Sequence[Sequence[Hashable]]) -> bool:
    return not keys or bool(set.intersection(*map(set, keys)))


def _classes(sources: Sequence[Predictions], lookup: Lookup) -> Match:
    _refuse_partly_missing(sources, CLASS_ROLES, "class")
    partial = _partial(sources, CLASS_ROLES)
    if _all_have(sources, "category_id") or not any(source.roles.keys() & CLASS_ROLES for source in sources):
        return Match([source.classes for source in sources])
    if _all_have(sources, "class_name") and not (_all_have(sources, "label") and _labels_agree(sources)):
        return Match([source.keys("class_name") for source in sources], unshared=frozenset(CLASS_ROLES[:2]))
    if _all_have(sources, "label"):
        labels = [source.keys("label") for source in sources]
        if len({isinstance(keys[0], str) for keys in labels}) == 1:
            return Match(labels, unshared=partial & {"category_id"})
    if not lookup.annotations:
        raise _different_terms(sources, CLASS_ROLES, "Labels, names and category ids differ; give --annotations")
    return Match([_looked_up(source, source.classes, lookup.category_id) for source in sources], "category_id", partial)


def _labels_agree(sources: Sequence[Predictions]) -> bool:
    """Models may number the same classes differently."""
    pairs = {pair for source in sources for pair in zip(source.keys("label"), source.keys("class_name"), strict=True)}
    return len(pairs) == len({label for label, _ in pairs}) == len({name for _, name in pairs})
