"""Assertions that several test files share."""

import numpy as np


def assert_detections(found, expected, atol=0.0, rtol=0.0):
    """`expected` is the reference's boxes, scores, labels and rows."""
    boxes, scores, labels, rows = expected
    np.testing.assert_array_equal(found.indices, rows)
    np.testing.assert_array_equal(found.labels, labels)
    np.testing.assert_allclose(found.scores, scores, rtol=rtol)
    np.testing.assert_allclose(found.boxes, boxes, rtol=rtol, atol=atol)
