"""Which of a file's fields hold the image, the class, the score and the box."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from boxcull._checks import options
from boxcull.errors import InputError

#: The names that each role goes by, most trusted first, without case, spaces or punctuation.
_ALIASES = {
    "image_id": "imageid imgid",
    "image": "image filename imagename imagepath imagefile filepath file img photo path video",
    "frame": "frame frameid frameindex framenumber",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "category_id": "categoryid",
    "label": "classid labelid classindex label class cls category",
    "class_name": "classname categoryname labelname",
    "score": "score confidence conf probability prob",
    "keypoints": "keypoints",
}
_BOX_ALIASES = {
    "xyxy": ("x1 y1 x2 y2", "xmin ymin xmax ymax", "left top right bottom", "x0 y0 x1 y1"),
    "cxcywh": ("cx cy w h", "cx cy width height", "xcenter ycenter width height", "xcenter ycenter w h"),
    "xywh": ("x y w h", "x y width height", "left top width height", "bboxx bboxy bboxwidth bboxheight"),
}
#: The fields that are written for a box in each format.
BOX_FIELDS = {box_format: tuple(aliases[0].split()) for box_format, aliases in _BOX_ALIASES.items()}
BOX_FIELDS["yxyx"] = ("y1", "x1", "y2", "x2")

#: The header of a CSV file with no rows.
LEAST_COLUMNS = ("image", "label", "score", *BOX_FIELDS["xyxy"])

IMAGE_ROLES = ("image_id", "image", "frame")
CLASS_ROLES = ("category_id", "label", "class_name")


@dataclasses.dataclass(frozen=True)
class Hints:
    """What a file does not say about itself.

    Attributes:
        fields: the field that holds a role, such as {"image": "scene"}; "" says that there is none. The role "box"
            takes one field with a list of four numbers, or four fields with commas between them.
        box_format: what the box's four numbers are, in place of what their names suggest.
        keypoints: the count of keypoints on a line of YOLO text, and 2 or 3 for the numbers in each.
    """

    fields: Mapping[str, str] = dataclasses.field(default_factory=dict)
    box_format: str | None = None
    keypoints: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        for role in self.fields:
            options.choice("a field's role", role, _ALIASES | {"box": ""})
        if self.box_format is not None:
            options.choice("the box format", self.box_format, BOX_FIELDS)
        if self.keypoints is not None:
            options.whole("the count of keypoints", self.keypoints[0], 1, 10_000)
            options.whole("the numbers in a keypoint", self.keypoints[1], 2, 3)


@dataclasses.dataclass(frozen=True)
class Fields:
    roles: dict[str, str]  # the file's name for each role that it has
    box: tuple[str, ...]  # one field with a list, or four
    box_format: str

    @property
    def are_coco(self) -> bool:
        named_so = all(self.roles.get(role) == role for role in ("image_id", "category_id", "score"))
        return named_so and (self.box, self.box_format) == (("bbox",), "xywh")


COCO = Fields({role: role for role in ("image_id", "category_id", "score")}, ("bbox",), "xywh")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(r"\((px|pixels)\)", "", name.casefold()))


def _with_role(names: Sequence[str], role: str) -> list[str]:
    return [name for alias in _ALIASES[role].split() for name in names if _plain(name) == alias]


def is_header(names: Sequence[str], hints: Hints) -> bool:
    """Whether these cells name the columns, unlike those of a title or a comment."""
    return len(names) > 1 and bool(_with_role(names, "score") or hints.fields.get("score") in names)


def recognise(names: Sequence[str], hints: Hints, path: object) -> Fields:
    """Raises `InputError` where a wrong guess could mix images or classes, or misread boxes."""

    def refusal(what: str, remedy: str) -> InputError:
        return InputError(f"{path} must have {what}, got the fields {', '.join(names)[:200] or '(none)'}. {remedy}")

    named = {role: name for role, name in hints.fields.items() if role != "box" and name}
    named_box = tuple(hints.fields["box"].split(",")) if "box" in hints.fields else ()
    for name in (*named.values(), *named_box):
        if name not in names:
            raise refusal(f"the field {name!r}", "Check --field")
    # A role that is named stands for its whole group, or a field found by its name would outrank it.
    settled = set(hints.fields).union(
        *(group for group in (IMAGE_ROLES[:2], CLASS_ROLES) if hints.fields.keys() & group)
    )
    free = [name for name in names if name not in (*named.values(), *named_box)]
    roles = {role: found[0] for role in _ALIASES if role not in settled and (found := _with_role(free, role))} | named
    if "image_id" in roles:
        roles.pop("frame", None)
    if "score" not in roles:
        raise refusal("a score", "If it has another name, give --field score=NAME")

    box, box_format = (named_box, None) if named_box else _box(free, roles)
    if len(box) not in (1, 4):
        raise refusal("a box, as bbox, x1 y1 x2 y2 or x y w h", "If it has other names, give --field box=A,B,C,D")
    if (box_format := hints.box_format or box_format) is None:
        raise InputError(
            f"{path} does not say what the numbers in {', '.join(box)} are. Give --box-format, such as xyxy"
        )

    if set(names) - {*roles.values(), *box}:  # one of the others may be what is missing
        for role, group in (("image", IMAGE_ROLES), ("label", CLASS_ROLES)):
            if not (roles.keys() | hints.fields.keys()) & set(group):
                remedy = f"Give --field {role}=NAME, or --field {role}= if all rows have the same"
                raise refusal(f"a field for the {role}", remedy)
    return Fields(roles, box, box_format)


def _box(names: Sequence[str], roles: Mapping[str, str]) -> tuple[tuple[str, ...], str | None]:
    by_plain = {_plain(name): name for name in reversed(names)}
    if "bbox" in by_plain and roles.keys() & {"image_id", "category_id"}:
        return (by_plain["bbox"],), "xywh"
    for box_format, spellings in _BOX_ALIASES.items():
        for parts in (*map(str.split, spellings), [box_format]):
            if all(part in by_plain for part in parts):
                return tuple(by_plain[part] for part in parts), box_format
    return tuple(by_plain[name] for name in ("bbox", "box") if name in by_plain)[:1], None
