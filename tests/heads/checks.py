"""Assertions about heads."""

import numpy as np

from tests.reference import heads as reference
from tests.support.checks import assert_detections


def assert_follows(found, meaning, atol=1e-4, rtol=1e-5, **settings):
    """That `found` is what the reference makes of one image's `meaning`, with its keypoints and masks."""
    *expected, keypoints = reference.detect(meaning, **settings)
    assert_detections(found, expected, atol, rtol)
    assert found.box_format == ("cxcywhr" if meaning.boxes.shape[-1] == 5 else "xyxy")
    assert (found.keypoints is None, found.masks is None) == (keypoints is None, meaning.prototypes is None)
    if keypoints is not None:
        np.testing.assert_allclose(found.keypoints, keypoints, rtol, atol)
        assert found.keypoints.shape == keypoints.shape
    if found.masks is not None:
        masks = reference.masks(meaning, found)
        assert np.count_nonzero(found.masks != masks) <= 1e-3 * np.count_nonzero(masks)  # logits that round to 0
