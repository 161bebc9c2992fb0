"""`Custom`, on descriptions drawn at random."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings

import boxcull as bc
from boxcull.heads import Angle, Boxes, Custom, Maps, Masks, Points, Prototypes, Rows, Scores
from tests.heads.checks import assert_follows
from tests.reference import decoding, suppression
from tests.reference.heads import Meaning
from tests.support import scenes
from tests.support import strategies as some

SIZES, MASK_SIZE = [(5, 7), (3, 4), (1, 2)], (20, 28)
FLOATS = [np.float16, np.float32, np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16]


class Model:
    """A random model: its description, its tensors, and what they stand for.

    Each part is drawn as [B, N, width], stored in its tensor, and read back, so that its meaning has the same rounding.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.images, self.per_cell, self.classes = self.pick(1, 1, 3), self.pick(1, 1, 2, 3), self.pick(1, 3, 18)
        self.anchors_first = self.pick(False, False, True)
        self.levels = np.arange(len(SIZES)).repeat([self.per_cell * math.prod(size) for size in SIZES])
        self.count, self.parts = len(self.levels), {}
        self.anchors = np.float32(self.rng.uniform((0, 0, 4, 4), (28, 20, 12, 12), (self.count, 4)))
        self.scores = self.draw_scores()
        self.angle = self.pick(None, None, None, Angle("angle"), Angle("angle", 90, 0.5, "sigmoid"))
        self.boxes = self.draw_boxes()
        self.keypoints = self.draw_keypoints() if self.pick(False, True) else None
        self.masks = Masks("coefficients", MASK_SIZE) if not self.angle and self.pick(False, False, True) else None
        for record, width in ((self.angle, 1), (self.masks, 3)):
            if record:
                self.add(record.part, width, -2, 2)
        self.tensors, self.arguments, self.has_levels = {}, [], False
        names = list(self.rng.permutation(list(self.parts)))
        for group in np.array_split(names, self.rng.integers(1, len(names) + 1)):
            self.add_tensor(list(map(str, group)))
        if self.masks:
            self.add_prototypes()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, part, width, low, high):
        self.parts[part] = self.rng.uniform(low, high, (self.images, self.count, width))

    def draw_scores(self):
        activation = self.pick("none", "sigmoid", "softmax", "sqrt")
        bounds = (-0.1, 1.1) if activation == "sqrt" else (0, 1) if activation == "none" else (-6, 3)
        scores = Scores("scores", activation)
        if activation == "sqrt" or (activation != "softmax" and self.pick(False, True)):
            scores = scores._replace(times="objectness")
            self.add("objectness", 1, *bounds)
        if activation != "softmax" and self.pick(False, False, True):
            self.add("scores", 1, *bounds)
            self.parts["label"] = self.rng.integers(0, self.classes, (self.images, self.count, 1))
            return scores._replace(labels="label", num_labels=self.classes)
        background = self.pick("none", "first", "last")
        self.add("scores", self.classes if background == "none" else self.classes + 1, *bounds)
        return scores._replace(background=background)

    def draw_boxes(self):
        kind, anchors = self.pick("plain", "center", "distance", "yolov5"), self.anchors
        if kind != "plain" and self.pick(False, False, True):
            self.parts["anchors"], anchors = np.tile(anchors, (self.images, 1, 1)), "anchors"
        if kind == "distance":
            bins = self.pick(1, 5)
            self.add("box", 4 * bins, 0, 2)
            return Boxes("box", bc.coders.Distance(), anchors)
        columns = self.classes if self.scores.labels else self.parts["scores"].shape[2]
        boxes_per_row = 1 if self.angle else self.pick(1, 1, self.classes, columns)
        self.add("box", 4 * boxes_per_row, 0.2, 1)
        if kind == "plain":
            box_format = self.pick("xyxy", "yxyx", "xywh", "cxcywh")
            centers = self.parts["box"].reshape(self.images, self.count, -1, 4)
            self.parts["box"] = bc.boxes.convert(centers, "cxcywh", box_format).reshape(self.images, self.count, -1)
            return Boxes("box", box_format=box_format, scale=self.pick((1, 1), (28, 20)))
        factors = self.pick(None, self.rng.uniform(0.5, 1.5, (self.count, 4)), [[1, 1, 2, 3]])
        boxes = Boxes("box", "yolov5", anchors, factors, self.pick("none", "sigmoid"))
        if kind == "yolov5":
            return boxes
        variances = (0.1, 0.2, 0.3, 0.4) if factors is None else None
        coder = bc.coders.CenterSize(variances=variances, anchor_format="cxcywh")
        return boxes._replace(coder=coder, clip=None if self.angle else self.pick(None, MASK_SIZE))

    def draw_keypoints(self):
        dims = self.pick(2, 3)
        self.add("points", dims * self.pick(1, 4), -2, 2)
        anchored = self.boxes.coder is not None and self.pick(False, True)
        activation = self.pick("none", "sigmoid") if dims == 3 else "none"
        return Points(
            "points", dims, self.pick((1, 1), (2, 3)), self.pick(0, -0.5), anchored, self.pick("xy", "yx"), activation
        )

    def stored(self, values, dtype, axis):
        """In `dtype`, perhaps as a view into a larger buffer; and the real values that it then holds."""
        tensor = values.astype(dtype) if dtype in FLOATS else scenes.quantize(values, dtype, self.pick(None, axis))
        real = np.asarray(tensor).astype(float)
        if self.pick(False, False, True):
            view = np.pad(getattr(tensor, "values", tensor), 1)[(slice(1, -1),) * values.ndim]
            tensor = view if dtype in FLOATS else bc.Quantized(view, tensor.scale, tensor.zero_point, tensor.axis)
        return tensor, real

    def places_in(self, form, width, padding):
        """For each level of a tensor, columns last: the place of each value in an image's [N, width]; -1 in padding."""
        levels = [np.arange(self.count * width).reshape(-1, width)]
        if form not in ("rows", "joined maps"):
            levels = [levels[0][self.levels == level] for level in range(len(SIZES))]
        if form in ("anchor axis", "maps", "flattened maps"):
            for at, size in enumerate(SIZES):
                level = levels[at].reshape(
                    (self.per_cell, *size, -1) if self.anchors_first else (*size, self.per_cell, -1)
                )
                if form != "anchor axis":
                    level = np.moveaxis(level, 0, 2) if self.anchors_first else level
                    level = level.reshape(*(size if form == "maps" else [math.prod(size)]), -1)
                levels[at] = level
        return [np.pad(level, [(0, 0)] * (level.ndim - 1) + [(0, padding)], constant_values=-1) for level in levels]

    def add_tensor(self, names):
        form = self.pick("rows", "levels of rows", "joined maps", "maps", "maps", "flattened maps", "anchor axis")
        widths, padding = {name: self.parts[name].shape[2] for name in names}, self.pick(0, 0, 3)
        columns_first, dtype = self.pick(False, True), self.pick(*FLOATS, *INTEGERS)
        is_batched = self.images > 1 or form != "maps" or self.pick(False, True)
        rows = np.concatenate([self.parts[name] for name in names], axis=2).astype(float)
        values, levels = np.append(rows.reshape(self.images, -1), np.ones((self.images, 1)), axis=1), []
        for places in self.places_in(form, rows.shape[2], padding):
            places = np.moveaxis(places, -1, 0) if columns_first else places
            level = values[:, places] if is_batched else values[0, places]
            tensor, real = self.stored(level, dtype, -places.ndim if columns_first else -1)
            values[:, places], levels = real, [*levels, tensor]
        ends = np.cumsum(list(widths.values()))
        self.parts |= zip(names, np.split(values[:, :-1].reshape(rows.shape), ends[:-1], axis=2), strict=True)

        if not padding and self.pick(False, True):
            widths[self.pick(*names)] = None
        options = {"layout": "channels_first" if columns_first else "channels_last", "padded": bool(padding), **widths}
        self.tensors[f"tensor {len(self.tensors)}"] = (
            Rows(self.count, **options)
            if form.endswith("rows")
            else Maps(SIZES, anchors_per_cell=self.per_cell, anchors_first=self.anchors_first, **options)
        )
        self.arguments.append(levels if len(levels) > 1 else levels[0])
        if "scores" in names:
            self.has_levels = len(levels) > 1 and not self.anchors_first

    def add_prototypes(self):
        axis, maps = self.pick(1, 3), self.rng.normal(size=(self.images, 3, 5, 7))
        tensor, real = self.stored(np.moveaxis(maps, 1, axis), self.pick(*FLOATS, *INTEGERS), axis)
        self.tensors["prototypes"], self.parts["prototypes"] = Prototypes(), np.moveaxis(real, axis, 1)
        self.arguments.append(tensor)

    def meant_scores(self):
        activate = {
            "none": np.asarray, "sigmoid": decoding.sigmoid, "softmax": decoding.softmax,
            "sqrt": lambda values: np.sqrt(values.clip(0, 1)),
        }[self.scores.activation]  # fmt: skip
        scores = activate(self.parts["scores"]) * (activate(self.parts["objectness"]) if self.scores.times else 1)
        if self.scores.labels:
            return decoding.labelled(scores[..., 0], self.parts["label"][..., 0], self.classes)
        return self.without_background(scores)

    def without_background(self, by_class):
        first = 1 if self.scores.background == "first" and by_class.shape[2] > self.classes else 0
        return by_class[:, :, first : first + self.classes]

    def meant_boxes(self, anchors):
        boxes, values = self.boxes, self.parts["box"]
        if isinstance(boxes.coder, bc.coders.Distance):
            bins = values.reshape(self.images, self.count, 4, -1)
            sides = bins[..., 0] if bins.shape[3] == 1 else decoding.softmax(bins) @ np.arange(bins.shape[3])
            return np.tile(anchors[..., :2], 2) + sides * np.tile(anchors[..., 2:], 2) * (-1, -1, 1, 1)
        values, anchors = self.without_background(values.reshape(self.images, self.count, -1, 4)), anchors[:, :, None]
        values = decoding.sigmoid(values) if boxes.activation == "sigmoid" else values
        factors = np.ones((1, 1, 4)) if boxes.factors is None else np.asarray(boxes.factors)[:, None]
        if boxes.coder is None:
            corners = suppression.to_corners(values, boxes.box_format) * (boxes.scale * 2)
        elif boxes.coder == "yolov5":
            steps = np.concatenate([2 * values[..., :2] - 0.5, (2 * values[..., 2:]) ** 2], axis=-1) * factors
            corners = decoding.corners(
                anchors[..., :2] + steps[..., :2] * anchors[..., 2:], steps[..., 2:] * anchors[..., 2:]
            )
        else:
            corners = decoding.decode(values, anchors, boxes.coder.variances or factors)
        corners = corners.clip(0, boxes.clip[::-1] * 2) if boxes.clip else corners
        return corners[:, :, 0] if corners.shape[2] == 1 else corners

    def meaning(self):
        anchors = self.parts.get("anchors", np.tile(self.anchors.astype(float), (self.images, 1, 1)))
        boxes, keypoints = self.meant_boxes(anchors), None
        if angle := self.angle:
            values = self.parts["angle"][..., 0]
            degrees = (
                (decoding.sigmoid(values) if angle.activation == "sigmoid" else values) + angle.shift
            ) * angle.degrees
            boxes = decoding.turned(
                boxes, degrees, anchors[..., :2] if self.boxes.coder == bc.coders.Distance() else None
            )
        if points := self.keypoints:
            activate = decoding.sigmoid if points.activation == "sigmoid" else np.asarray
            keypoints = decoding.keypoints(self.parts["points"], points.dims, activate=activate)
            places = keypoints[..., [0, 1] if points.order == "xy" else [1, 0]] * points.scale + points.shift
            keypoints[..., :2] = (
                places * anchors[:, :, None, 2:] + anchors[:, :, None, :2] if points.anchored else places
            )
        return Meaning(
            boxes, self.meant_scores(), keypoints, self.parts.get("coefficients"), self.parts.get("prototypes")
        )

    def head(self, **options):
        described = {
            name: getattr(self, name) for name in ("tensors", "scores", "boxes", "keypoints", "masks", "angle")
        }
        return Custom(**described | options)

    def draw_settings(self):
        """Options for the head, and further keywords that the reference takes for the same."""
        pick, has_labels = self.pick, self.scores.labels is not None
        ways = ["greedy", None] + ([] if self.angle else ["average"]) + (["by_level"] if self.has_levels else [])
        options = {
            "score_threshold": pick(None, 0.05, 0.3, self.rng.uniform(0, 0.5, self.classes)),
            "max_detections": pick(None, None, 0, 2, 9),
            "multi_label": not has_labels and pick(False, True),
            "classes": pick(None, None, [0, self.classes - 1]),
            "suppress": pick(*ways),
        }
        if options["suppress"]:
            options |= {"iou_threshold": pick(0, 0.2, 0.6), "class_agnostic": pick(False, False, True)}
        cuts = {"top_k": pick(None, None, 0, 5, 40), "level_top_k": pick(None, 3, 20) if self.has_levels else None}
        if has_labels and (options["classes"] or np.ndim(options["score_threshold"])):
            cuts = {}
        sizes = {"min_size": pick(0, 0, 0.5, 9)}
        if options["suppress"] and not self.angle:
            sizes["pixel_offset"] = pick(0, 1)
        described = {"scores": self.scores._replace(**cuts), "boxes": self.boxes._replace(**sizes)}
        return options | described, options | cuts | sizes | {"levels": self.levels}


def as_decoded(everything, meaning):
    """`meaning` with the head's rounding of each score and box, which must be close to it."""
    boxes, scores = (
        meaning.boxes.astype(everything.boxes.dtype),
        np.full(meaning.scores.shape, np.nan, everything.scores.dtype),
    )
    scores[everything.indices, everything.labels] = everything.scores
    boxes[(everything.indices, everything.labels)[: boxes.ndim - 1]] = everything.boxes
    np.testing.assert_allclose(scores, meaning.scores, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(boxes, meaning.boxes, rtol=1e-4, atol=1e-3)
    return meaning._replace(boxes=boxes, scores=scores)


@settings(max_examples=max(settings.default.max_examples, 400))
@given(some.seeds)
def test_any_description_against_the_reference(seed):
    model = Model(seed)
    everything = model.head(score_threshold=None, multi_label=not model.scores.labels, suppress=None)(*model.arguments)
    options, rules = model.draw_settings()
    batch = pickle.loads(pickle.dumps(model.head(**options)))(*model.arguments)
    assert len(batch) == model.images
    for image, found in enumerate(batch):
        assert_follows(found, as_decoded(everything[image], model.meaning().of_image(image)), **rules)


ANCHORS, DISTANCE, CENTER_SIZE = np.ones((3, 4)), bc.coders.Distance(), bc.coders.CenterSize()
LABELLED = Scores("score", labels="label", num_labels=3)
USUAL = {
    "tensors": {"rows": Rows(box=4, score=1, label=1, more=4)},
    "scores": Scores("score"),
    "boxes": Boxes("box"),
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores": Scores("scor")}, "a part must be one of 'box', 'score'"),
        ({"scores": "score"}, "scores must be Scores"),
        ({"tensors": {"a": Rows(box=4, score=1), "b": Rows(box=4)}}, "'box' twice"),
        ({"masks": Masks("more", (8, 8))}, "Prototypes"),
        ({"scores": Scores("score", "sqrt")}, "times"),
        ({"scores": Scores("score", num_labels=3)}, "num_labels must go with labels"),
        ({"scores": LABELLED, "multi_label": True}, "multi_label has no effect"),
        ({"scores": LABELLED._replace(top_k=2), "classes": [1]}, "top_k"),
        ({"suppress": None, "iou_threshold": 0.3}, "iou_threshold has no effect"),
        ({"suppress": None, "class_agnostic": True}, "class_agnostic has no effect"),
        ({"suppress": None, "boxes": Boxes("box", pixel_offset=1)}, "pixel_offset of Boxes has no effect"),
        ({"suppress": "average", "angle": Angle("label")}, "angle"),
        ({"boxes": Boxes("box", DISTANCE)}, "anchors must be given"),
        ({"boxes": Boxes("box", anchors=ANCHORS)}, "anchors of Boxes has no effect"),
        ({"boxes": Boxes("box", clip=(8, 8))}, "clip of Boxes has no effect"),
        ({"boxes": Boxes("box", DISTANCE, ANCHORS, scale=(2, 2))}, "scale of Boxes has no effect"),
        ({"boxes": Boxes("box", DISTANCE, ANCHORS, ANCHORS)}, "factors of Boxes has no effect"),
        ({"boxes": Boxes("box", bc.coders.CenterSize(weights=[2] * 4), ANCHORS, ANCHORS)}, "factors of Boxes"),
        ({"boxes": Boxes("box", bc.coders.CenterSize(anchor_format="xywh"), "more")}, "anchor_format"),
        ({"boxes": Boxes("box", CENTER_SIZE, ANCHORS, clip=(8, 8)), "angle": Angle("label")}, "clip must be None"),
        ({"keypoints": Points("more", activation="sigmoid")}, "activation of Points has no effect"),
        ({"keypoints": Points("more", anchored=True)}, "anchors"),
    ],
)
def test_a_description_that_cannot_be_meant_is_refused(changes, message):
    with pytest.raises(bc.InputError, match=message):
        Custom(**USUAL | changes)


@pytest.mark.parametrize(
    ("changes", "shapes", "message"),
    [
        ({}, [(1, 3, 10), (1, 3, 10)], r"1 tensors \(rows\), got 2"),
        ({}, [(1, 3, 9)], r"rows must have shape \[B, N, 10\] or \[B, 10, N\]"),
        ({}, [(1, 10, 10)], "layout="),
        ({"boxes": Boxes("box", DISTANCE, ANCHORS)}, [(1, 5, 10)], r"anchors must have shape \[5, 4\]"),
        ({"boxes": Boxes("label")}, [(1, 3, 10)], "label must have 4 columns"),
        ({"keypoints": Points("more", 3)}, [(1, 3, 10)], "3 columns for each keypoint"),
        ({"tensors": {"rows": Maps([2, 1], box=4, score=2)}, "suppress": "by_level"}, [(1, 5, 6)], "list of 2 maps"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(changes, shapes, message):
    with pytest.raises(bc.InputError, match=message):
        Custom(**USUAL | changes)(*map(np.zeros, shapes))


def test_anchored_keypoints_start_at_the_centres_of_corner_anchors():
    head = Custom(
        **USUAL | {"boxes": Boxes("box", CENTER_SIZE, [[10, 20, 14, 28]])}, keypoints=Points("more", anchored=True)
    )
    (found,) = head([[[0, 0, 0, 0, 0.9, 0, 0, 0, 1, -1]]])
    assert (found.boxes.tolist(), found.keypoints.tolist()) == ([[10, 20, 14, 28]], [[[12, 24], [16, 16]]])


def test_later_changes_to_a_description_do_not_reach_the_head():
    tensors, anchors = {"rows": Rows(box=4, score=1)}, np.float32([[5, 5, 1, 1]])
    head = Custom(tensors=tensors, scores=Scores("score"), boxes=Boxes("box", DISTANCE, anchors))
    anchors += 1
    tensors.clear()
    assert head([[[1, 1, 1, 1, 0.9]]])[0].boxes.tolist() == [[4, 4, 6, 6]]
