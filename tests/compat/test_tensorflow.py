import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from boxcull.compat import tensorflow
from tests.reference import suppression as reference
from tests.support import data, scenes
from tests.support import strategies as some


@data.each_vector("tf.NonMaxSuppression", "tf.NonMaxSuppressionV2", "tf.NonMaxSuppressionV3")
def test_hard_nms_vectors(vector):
    if vector.fails:
        with pytest.raises(bc.InputError):
            tensorflow.non_max_suppression(**vector.inputs, **vector.attributes)
    else:
        vector.check(selected_indices=tensorflow.non_max_suppression(**vector.inputs, **vector.attributes))


@data.each_vector("tf.NonMaxSuppressionV4")
def test_padded_vectors(vector):
    rows, count = tensorflow.non_max_suppression_padded(**vector.inputs, **vector.attributes)
    vector.check(selected_indices=rows, valid_outputs=count)


@data.each_vector("tf.CombinedNonMaxSuppression")
def test_combined_vectors(vector):
    boxes, scores, classes, counts = tensorflow.combined_non_max_suppression(**vector.inputs, **vector.attributes)
    vector.check(boxes=boxes, scores=scores, classes=classes, valid_detections=counts)


@given(some.seeds, st.integers(1, 60), st.sampled_from([1, 3]), st.integers(1, 5), st.integers(1, 20), st.booleans())
def test_combined_against_the_reference(seed, rows, boxes_per_row, per_class, total, pad_per_class):
    rng = np.random.default_rng(seed)
    boxes = np.float32(scenes.clustered(rows * boxes_per_row, rng) / 200).reshape(1, rows, boxes_per_row, 4)
    scores = scenes.scores((1, rows, 3), rng) - 2  # under TensorFlow's own padding score of -1
    flipped = boxes[..., [2, 3, 0, 1]]
    _, kept_scores, classes, counts = tensorflow.combined_non_max_suppression(
        flipped, scores, per_class, total, pad_per_class=pad_per_class
    )
    _, expected, labels, _ = reference.multiclass_nms(
        np.broadcast_to(boxes[0], (rows, 3, 4)), scores[0], max_per_class=per_class, max_detections=total
    )
    padding = [0] * ((min(total, 3 * per_class) if pad_per_class else total) - len(labels))
    assert (kept_scores[0].tolist(), classes[0].tolist()) == ([*expected, *padding], [*labels, *padding])
    assert counts.tolist() == [len(labels)]


@data.each_vector("tf.NonMaxSuppressionV5")
def test_soft_vectors(vector):
    rows, scores, count = tensorflow.non_max_suppression_v5(**vector.inputs, **vector.attributes)
    vector.check(selected_indices=rows, selected_scores=scores, valid_outputs=count)


def test_sigma_is_half_the_native_one():
    boxes, scores = scenes.scene("clustered", 90)
    rows, lowered = tensorflow.non_max_suppression_with_scores(boxes, scores, 50, 0.0, 0.01, soft_nms_sigma=0.25)
    found = bc.soft_nms(boxes, scores, sigma=0.5, score_threshold=0.01, max_detections=50)
    assert (rows.tolist(), lowered.tolist()) == (found.indices.tolist(), found.scores.tolist())
