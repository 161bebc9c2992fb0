"""The options that `nms` and `fuse` share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boxcull.errors import InputError

if TYPE_CHECKING:
    from boxcull import files

_READING, _WRITING = "Reading", "Changing the format"
_FORMATS = "coco|jsonl|csv|yolo"

# A string, because a Path would lose the final slash that marks a folder.
Output = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="PATH",
        help="Where to save: .json (COCO results), .jsonl, .csv, or .txt or a folder (YOLO text).",
    ),
]
IouThreshold = Annotated[float, typer.Option(min=0, max=1, help="Boxes are duplicates when they overlap by more.")]
ScoreThreshold = Annotated[float | None, typer.Option(help="Leave out the boxes that do not score above this.")]
MaxDetections = Annotated[int | None, typer.Option(min=0, help="Keep at most this many for each image.")]
ClassAgnostic = Annotated[bool, typer.Option("--class-agnostic", help="Compare boxes whatever their classes.")]
InputFormat = Annotated[
    str | None, typer.Option(metavar=_FORMATS, help="In place of what the ending says.", rich_help_panel=_READING)
]
Field = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=NAME",
        help="Name the field that holds the image, label, score or box, as in image=scene or box=a,b,c,d.",
        rich_help_panel=_READING,
    ),
]
BoxFormat = Annotated[
    str | None,
    typer.Option(
        metavar="xyxy|xywh|cxcywh|yxyx", help="In place of what the fields' names say.", rich_help_panel=_READING
    ),
]
Keypoints = Annotated[
    str | None,
    typer.Option(
        metavar="COUNTxNUMBERS", help="The keypoints on a line of YOLO text, as in 5x2.", rich_help_panel=_READING
    ),
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format", metavar=_FORMATS, help="The output's, in place of what its ending says.", rich_help_panel=_WRITING
    ),
]
Annotations = Annotated[
    Path | None,
    typer.Option(
        help="A COCO annotation file, for image ids, names and sizes, and category ids.", rich_help_panel=_WRITING
    ),
]
ImageSize = Annotated[
    str | None,
    typer.Option(
        metavar="WIDTHxHEIGHT", help="The size of every image, to or from YOLO text.", rich_help_panel=_WRITING
    ),
]
DropOtherFields = Annotated[
    bool,
    typer.Option(
        "--drop-other-fields", help="Lose the fields that YOLO text has no place for.", rich_help_panel=_WRITING
    ),
]


def _pair(option: str, text: str | None, example: str) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,9})[xX,]([0-9]{1,9})", text)):
        raise InputError(f"{option} must be two whole numbers, as in {example}; got {text!r}")
    return int(match[1]), int(match[2])


def hints(fields: list[str] | None, box_format: str | None, keypoints: str | None) -> "files.Hints":
    from boxcull import files

    if unpaired := [field for field in fields or () if "=" not in field]:
        raise InputError(f"--field must be ROLE=NAME, as in image=scene; got {unpaired[0]!r}")
    roles = dict(field.split("=", 1) for field in fields or ())
    return files.Hints(roles, box_format, _pair("--keypoints", keypoints, "17x3"))


def destination(
    path: str, format: str | None, annotations: Path | None, image_size: str | None, drop_other_fields: bool
) -> "files.Destination":
    from boxcull import files

    size = _pair("--image-size", image_size, "640x480")
    return files.Destination(
        path,
        format,
        annotations=files.read_annotations(annotations) if annotations else None,
        image_size=size and size[::-1],
        drop_other_fields=drop_other_fields,
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
