"""`boxcull detect`."""

import contextlib
import functools
from pathlib import Path
from typing import Annotated, Any

import typer

from boxcull.cli import output, runtimes
from boxcull.errors import InputError

_PREPROCESSING = "Changes to the preset's pre-processing"
_SCALE = "Large images and clusters"


def _option(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, show_default=False, **more)


def _change(help: str, metavar: str) -> Any:
    return _option(help, metavar=metavar, rich_help_panel=_PREPROCESSING)


def detect(
    model: Annotated[Path, typer.Argument(help="An .onnx or .tflite file.", show_default=False)],
    photos: Annotated[list[Path], typer.Argument(help="Files, and folders to search.", show_default=False)],
    results: Annotated[
        str | None,
        _option(
            "Save as .json (COCO results), .jsonl or .csv, or as YOLO text in a folder.",
            "--output",
            "-o",
            metavar="PATH",
        ),
    ] = None,
    draw: Annotated[Path | None, _option("Save labelled pictures in this folder.", metavar="DIR")] = None,
    preset: Annotated[str | None, _option("The model's family, such as yolox. `inspect` lists those that fit.")] = None,
    score_threshold: Annotated[float | None, _option("A score must be above this. Default: 0.25.")] = None,
    iou_threshold: Annotated[float | None, _option("For NMS. Default: the model's own, or 0.45.")] = None,
    max_detections: Annotated[int | None, _option("Per photo. Default: the model's own, or no limit.")] = None,
    multi_label: Annotated[
        bool | None, _option("Report every class of a box that passes, or only its best.", "--multi-label/--best-class")
    ] = None,
    class_agnostic: Annotated[
        bool | None, _option("Boxes suppress each other across classes, or within one.", "--class-agnostic/--per-class")
    ] = None,
    class_names: Annotated[Path | None, _option("A file with a class name on each line.", metavar="FILE")] = None,
    annotations: Annotated[
        Path | None, _option("A COCO annotation file, for image and category ids.", metavar="FILE")
    ] = None,
    tile: Annotated[
        str | None,
        _option(
            "Cut each photo into tiles of this size, and join what they show.", metavar="H[,W]", rich_help_panel=_SCALE
        ),
    ] = None,
    tile_overlap: Annotated[
        float | None, _option("A fraction of the tile, or whole pixels. Default: 0.2.", rich_help_panel=_SCALE)
    ] = None,
    scheduler: Annotated[
        str | None,
        _option("Run on a Dask cluster, such as tcp://host:8786.", metavar="ADDRESS", rich_help_panel=_SCALE),
    ] = None,
    input_size: Annotated[str | None, _change("For a model that takes any size.", "H[,W]")] = None,
    resize: Annotated[str | None, _change("stretch, letterbox or top-left.", "HOW")] = None,
    interpolation: Annotated[str | None, _change("bilinear or bicubic.", "HOW")] = None,
    channels: Annotated[str | None, _change("rgb or bgr.", "ORDER")] = None,
    mean: Annotated[str | None, _change("Subtracted from pixels of 0 to 255.", "X[,X,X]")] = None,
    std: Annotated[str | None, _change("Divides them after that.", "X[,X,X]")] = None,
    pad_value: Annotated[int | None, _change("From 0 to 255.", "PIXEL")] = None,
) -> None:
    """Run a model on photos, and print, save or draw what it finds."""
    from boxcull import files, heads, tiles
    from boxcull._checks import options
    from boxcull.cli import detect_run
    from boxcull.detector import Detector, cluster, find_photos

    tiling: dict[str, Any] = {} if tile_overlap is None else {"overlap": tile_overlap}
    if tile is not None:
        tiling["tile_size"] = options.image_size("--tile", _size("--tile", tile))
        tiles.plan(1, **tiling)
    elif tiling:
        raise InputError("--tile-overlap needs --tile")
    settings: dict[str, Any] = {
        "preset": preset, "score_threshold": score_threshold, "iou_threshold": iou_threshold,
        "max_detections": max_detections, "multi_label": multi_label, "class_agnostic": class_agnostic,
        "class_names": class_names, "input_size": _size("--input-size", input_size), "resize": resize,
        "interpolation": interpolation, "channels": channels, "mean": _numbers("--mean", mean, float),
        "std": _numbers("--std", std, float), "pad_value": pad_value,
    }  # fmt: skip
    if results is not None:
        files.format_of(results)
    found = find_photos(photos, skip=draw)
    detect_run.check_targets(results, draw, found, [model, class_names, annotations])
    known = None if annotations is None else files.read_annotations(annotations)
    with runtimes.silenced():
        detector = Detector(model, **{name: value for name, value in settings.items() if value is not None})
    if isinstance(detector.head, heads.YoloNmsFree) and (iou_threshold, multi_label, class_agnostic) != (None,) * 3:
        output.note("note: the model gives finished detections, so options for NMS have no effect.")
    run = detect_run.Run(detector, found, results, draw, known, limit_is_own=max_detections is None, tiling=tiling)
    with contextlib.ExitStack() as stack:
        executor = None
        if scheduler is not None:
            stack.enter_context(runtimes.quiet_dask())
            waiting = functools.partial(output.note, f"Waiting for a worker to join {scheduler}.")
            executor = stack.enter_context(cluster(scheduler, detector, on_no_workers=waiting))
        status = run.finish(executor)
    if status:
        raise typer.Exit(status)


def _size(name: str, text: str | None) -> Any:
    sides = _numbers(name, text, int)
    return sides[0] if sides and len(sides) == 1 else sides


def _numbers(name: str, text: str | None, kind: type) -> list[Any] | None:
    try:
        return None if text is None else [kind(part) for part in text.replace("x", ",").split(",")]
    except ValueError:
        raise InputError(f"{name} must be a number, or numbers with commas between; got {text!r}") from None
