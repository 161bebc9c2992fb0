"""`boxcull demo`."""

import statistics
import timeit
from pathlib import Path
from typing import Annotated

import typer

from boxcull.cli import output

_TIMED_CALLS = 200


def demo(
    picture: Annotated[Path, typer.Option("--output", "-o", help="Where to save the picture: .png or .jpg.")] = Path(
        "boxcull-demo.png"
    ),
) -> None:
    """Decode a bundled recording of SSD MobileNet's raw output, and draw the result."""
    import boxcull as bc
    from boxcull import draw, sample

    draw.picture_format(picture)
    recording = sample.load()
    head = bc.heads.Ssd(
        bc.anchors.ssd(),
        activation="none",
        delta_order="yxhw",
        input_size=recording.photo.size[::-1],
        score_threshold=0.45,
    )

    def decode() -> bc.Detections:
        return head(recording.deltas, recording.scores)[0]

    found = decode()
    seconds = statistics.median(timeit.repeat(decode, number=1, repeat=_TIMED_CALLS))
    candidates = head.replace(iou_threshold=1)(recording.deltas, recording.scores)[0]

    _, anchors, columns = recording.scores.shape
    print(f"SSD MobileNet v1 on one photo: {anchors:,} anchors x {columns - 1} classes, in uint8.")
    print(f"{len(candidates)} candidates score above {head.score_threshold}, and {len(found)} are kept.\n")
    output.detections_table(found, recording.class_names)
    print(f"\nDecoding and NMS took {seconds * 1e6:.0f} microseconds (the median of {_TIMED_CALLS} calls).")

    before, after = (
        draw.detections(recording.photo, candidates, captions=False),
        draw.detections(recording.photo, found, recording.class_names),
    )
    draw.save(draw.side_by_side(before, after), picture)
    print(f"Saved the candidates (left) beside the kept boxes (right) in {output.printable(str(picture))}")
    print(recording.credit)
