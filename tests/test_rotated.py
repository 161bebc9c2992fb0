import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from tests.reference import variants as reference
from tests.support import scenes
from tests.support import strategies as some


def shapely_overlaps(boxes, overlap="iou"):
    corners = bc.boxes.convert(np.float64(boxes), "cxcywhr", "xyxyxyxy") if boxes.shape[1] == 5 else boxes
    polygons = shapely.polygons(corners.reshape(-1, 4, 2))
    shared, areas = shapely.area(shapely.intersection(polygons[:, None], polygons)), shapely.area(polygons)
    with np.errstate(all="ignore"):
        return np.nan_to_num(
            shared / (np.minimum(areas[:, None], areas) if overlap == "ios" else areas[:, None] + areas - shared)
        )


def overlap_of(first, second, **options):
    return bc.boxes.overlap([first], [second], box_format="cxcywhr", **options).item()


@given(
    st.sampled_from(["clustered", "uniform", "pile", "thin", "mixed_sizes"]),
    some.seeds,
    st.sampled_from(["iou", "ios"]),
    st.sampled_from(["cxcywhr", "xyxyxyxy"]),
)
def test_overlaps_against_shapely(kind, seed, overlap, box_format):
    boxes = bc.boxes.convert(scenes.rotated(kind, 20, seed, np.float64)[0], "cxcywhr", box_format)
    np.testing.assert_allclose(
        bc.boxes.overlap(boxes, boxes, overlap, box_format=box_format), shapely_overlaps(boxes, overlap), atol=1e-9
    )


def test_any_simple_quadrilateral_in_either_direction():
    quads = np.random.default_rng(0).integers(0, 6, (150, 8)).astype(float)
    quads = quads[shapely.is_valid(shapely.polygons(quads.reshape(-1, 4, 2)))]
    np.testing.assert_allclose(
        bc.boxes.overlap(quads, quads, box_format="xyxyxyxy"), shapely_overlaps(quads), atol=1e-12
    )


@given(
    some.kinds,
    st.integers(0, 90),
    some.seeds,
    some.reals,
    some.class_counts,
    some.thresholds,
    some.limits,
    st.sampled_from(["iou", "ios"]),
)
def test_nms_is_greedy_on_those_overlaps(kind, count, seed, dtype, classes, threshold, limit, overlap):
    boxes, scores = scenes.rotated(kind, 5 * count, seed, dtype, levels=9)
    labels, options = some.labels_for(scores, classes), {"box_format": "cxcywhr", "overlap": overlap}
    matrix = bc.boxes.overlap(boxes, boxes, **options) * (labels[:, None] == labels)
    keep = bc.nms(boxes, scores, threshold, labels=labels, max_detections=limit, **options)
    np.testing.assert_array_equal(keep, reference.owners(matrix, scores, threshold)[1][:limit])


@given(st.floats(-720, 720), st.sampled_from([0, 1e4, -1e9]), st.sampled_from([1e-6, 1, 40]))
def test_identical_nested_and_touching_boxes_anywhere(angle, place, height):
    box = [place, place, 100, height, angle]
    assert overlap_of(box, box) == 1
    assert overlap_of(box, [place, place, height, 100, angle + 90]) == pytest.approx(1, abs=1e-6)
    assert overlap_of(box, [place, place, 50, height / 2, angle], overlap="ios") == 1
    assert overlap_of(box, [place, place, 50, height, angle]) == pytest.approx(0.5, abs=1e-6)
    assert overlap_of(box, [place, place, 50, 0, angle + 30], overlap="ios") == 0
    sine, cosine = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    for dx, dy in ((100 * cosine, -100 * sine), (height * sine, height * cosine)):
        assert overlap_of([0, 0, 100, height, angle], [dx, dy, 100, height, angle]) == 0


def test_right_angles_give_the_upright_answer():
    boxes, scores = scenes.scene("lattice", 400, dtype=np.float64, levels=5)
    turned = np.column_stack([bc.boxes.convert(boxes, "xyxy", "cxcywh")[:, [0, 1, 3, 2]], np.full(400, 270)])
    for threshold in (0, 0.25, 0.5):
        np.testing.assert_array_equal(
            bc.nms(turned, scores, threshold, box_format="cxcywhr"), bc.nms(boxes, scores, threshold)
        )


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ([[50, 50, 100, 4, 45], [50, 50, 100, 4, -45]], 1 / 49),
        ([[50, 50, 100, 100, 20], [50, 50, 10, 10, 20]], 1 / 100),
    ],
)
def test_crossed_and_nested_boxes_both_stay(pair, expected):
    assert overlap_of(*pair) == pytest.approx(expected)
    assert bc.nms(pair, [0.9, 0.8], box_format="cxcywhr").tolist() == [0, 1]


def test_a_long_row_of_boxes_all_stay():
    boxes = np.float32([[20 * i, 0, 10, 4, 30] for i in range(30_000)])
    assert len(bc.nms(boxes, np.ones(30_000, np.float32), box_format="cxcywhr")) == 30_000


def test_conversions():
    corners = bc.boxes.convert([10, 20, 8, 4, 90], "cxcywhr", "xyxyxyxy")
    np.testing.assert_allclose(corners, [8, 24, 8, 16, 12, 16, 12, 24])
    np.testing.assert_allclose(bc.boxes.convert(corners, "xyxyxyxy", "cxcywhr"), [10, 20, 8, 4, 90])
    np.testing.assert_allclose(bc.boxes.convert(corners, "xyxyxyxy", "xywh"), [8, 16, 4, 8])
    assert bc.boxes.convert([0, 0, 8, 4], "xyxy", "cxcywhr").tolist() == [4, 2, 8, 4, 0]


def test_angles_turn_as_in_torchvision():
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    boxes = torch.from_numpy(scenes.rotated("uniform", 50, dtype=np.float64)[0])
    np.testing.assert_allclose(
        bc.boxes.convert(boxes, "cxcywhr", "xyxyxyxy"), ops.box_convert(boxes, "cxcywhr", "xyxyxyxy"), atol=1e-3
    )


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        *[
            (np.where(np.arange(width) == at, value, np.arange(width) % 3), "finite")
            for width in (5, 8)
            for at in range(width)
            for value in (np.nan, np.inf)
        ],
        ([0, 0, -1, 1, 0], "negative"),
        ([0, 0, 9, 0, 0, 9, 9, 9], "sides cross"),
    ],
)
def test_invalid_boxes_are_named_or_dropped(bad, message):
    box_format = "cxcywhr" if len(bad) == 5 else "xyxyxyxy"
    arguments = [np.zeros(len(bad)), bad], [0.9, 0.1]
    with pytest.raises(bc.InputError, match=f"{message}.*row 1"):
        bc.nms(*arguments, box_format=box_format)
    for options in ({"on_invalid": "drop"}, {"score_threshold": 0.5}):
        assert bc.nms(*arguments, box_format=box_format, **options).tolist() == [0]


@pytest.mark.parametrize("options", [{"overlap": "diou"}, {"pixel_offset": 1}])
def test_options_for_upright_boxes_are_refused(options):
    with pytest.raises(bc.InputError, match="cxcywhr"):
        bc.nms([], [], box_format="cxcywhr", **options)
