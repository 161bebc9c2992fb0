"""`boxcull convert`."""

from pathlib import Path
from typing import Annotated

import typer

from boxcull.cli import output


def convert(
    model: Annotated[Path, typer.Argument(help="An .onnx file. It is never changed.", readable=False)],
    target: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.", readable=False)],
    strip: Annotated[
        bool, typer.Option("--strip", help="Cut off the NMS and all after it, to expose the raw boxes and scores.")
    ] = False,
) -> None:
    """Rewrite a model's Paddle or TensorRT NMS nodes in standard ONNX, or strip its tail."""
    import boxcull as bc

    done = bc.onnx.convert(model, target, strip=strip)
    lines = [f"Rewrote {node} in standard operators." for node in done.rewritten]
    for node in done.stripped:
        boxes = f"{node.box_format} boxes {node.boxes!r}"
        if node.anchors is not None:
            boxes = f"deltas {node.boxes!r}, {node.box_format} anchors {node.anchors!r}"
        lines.append(
            f"Stripped {node}. The outputs are {boxes} and [{', '.join(node.score_layout)}] scores {node.scores!r}."
        )
    for line in [*(lines or ["The model has no vendor NMS node, so its graph is unchanged."]), f"Saved {target}"]:
        print(output.printable(line))
