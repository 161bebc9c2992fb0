"""Seeded scenes of xyxy boxes."""

import numpy as np

import boxcull as bc


def _corners(centers, sizes):
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], axis=-1)


def clustered(count, rng, per_object=10):
    """Objects at a constant density, each seen about `per_object` times, as a detector sees them."""
    objects = max(1, count // per_object)
    centers = rng.uniform(0, 120 * objects**0.5, (objects, 2))
    sizes = rng.lognormal(np.log(60), 0.5, (objects, 1)) * rng.lognormal(0, 0.25, (objects, 2))
    owner = rng.integers(0, objects, count)
    jitter = rng.normal(0, 0.07, (count, 2)) * sizes[owner]
    return _corners(centers[owner] + jitter, sizes[owner] * rng.lognormal(0, 0.1, (count, 2)))


def uniform(count, rng):
    return _corners(rng.uniform(0, 1000, (count, 2)), rng.uniform(10, 120, (count, 2)))


def lattice(count, rng):
    """Small whole coordinates, so that overlaps often land exactly on a threshold, and some boxes are empty."""
    low = rng.integers(-4, 2 + int(count**0.5), (count, 2))
    return np.concatenate([low, low + rng.integers(0, 6, (count, 2))], axis=1).astype(float)


def identical(count, rng):
    return np.tile(uniform(1, rng), (count, 1))


def apart(count, rng):
    cells = np.stack(np.divmod(rng.permutation(count), int(count**0.5) + 1), axis=1)
    return _corners(cells * 20.0, rng.uniform(8, 18, (count, 2)))


def pile(count, rng):
    return _corners(rng.normal(500, 30, (count, 2)), rng.uniform(100, 300, (count, 2)))


def mixed_sizes(count, rng):
    sizes = 10 ** rng.uniform(0, 4, (count, 1)) * rng.uniform(0.7, 1.4, (count, 2))
    return _corners(rng.uniform(0, 300 * count**0.5, (count, 2)), sizes)


def thin(count, rng):
    sizes = rng.permuted(np.stack([rng.uniform(1, 4, count), rng.uniform(200, 1000, count)], axis=1), axis=1)
    return _corners(rng.uniform(0, 30 * count**0.5, (count, 2)), sizes)


def padded(count, rng):
    """Half are all zeros, as in an array of fixed length."""
    return clustered(count, rng) * (np.arange(count) < count // 2)[:, None]


def outlier(count, rng):
    boxes = clustered(count, rng)
    boxes[:1] = 1e9, 1e9, 1e9 + 1e3, 1e9 + 1e3
    return boxes


def districts(count, rng):
    """Two sizes a thousand times apart, each in a district of its own."""
    small = apart(count // 2, rng)
    return rng.permutation(np.concatenate([-small[:, [2, 3, 0, 1]], 1000 * apart(count - len(small), rng)]))


KINDS = {
    kind.__name__: kind
    for kind in (clustered, uniform, lattice, identical, apart, pile, mixed_sizes, thin, padded, outlier, districts)
}


def scene(kind, count, seed=0, dtype=np.float32, levels=None):
    """Boxes and scores. With `levels`, scores take only that many values, so ties are everywhere."""
    rng = np.random.default_rng(seed)
    boxes = KINDS[kind](count, rng).astype(dtype)
    return boxes, scores(count, rng, levels).astype(dtype)


def beside_lone_boxes(boxes, count=40_000):
    """xyxy `boxes`, and after them `count` that meet no other."""
    step = 2.0 ** np.ceil(np.log2(np.abs(boxes).max() + 8))
    corners = step * (2 + 2 * np.stack(np.divmod(np.arange(count), 200), axis=1))
    return np.concatenate([boxes, np.hstack([corners, corners + step]).astype(boxes.dtype)])


def rotated(kind, count, seed=0, dtype=np.float32, levels=None):
    """cxcywhr boxes and scores. Neighbours point in much the same direction, as duplicates do."""
    boxes, values = scene(kind, count, seed, dtype, levels)
    boxes = bc.boxes.convert(boxes, "xyxy", "cxcywh")
    angles = boxes[:, :2].sum(axis=1) / 5 % 360 + np.random.default_rng(seed).normal(0, 3, count)
    return np.column_stack([boxes, angles]).astype(dtype), values


def masks(count, size, seed=0):
    """Ellipses in clusters, [count, *size], and scores."""
    boxes, values = scene("clustered", count, seed)
    x, y, width, height = bc.boxes.convert(boxes / boxes.max(initial=1) * (size[::-1] * 2), "xyxy", "cxcywh").T[
        ..., None, None
    ]
    rows, columns = np.ogrid[: size[0], : size[1]]
    return ((columns - x) / width) ** 2 < 0.25 - ((rows - y) / height) ** 2, values


def scores(shape, rng, levels=None):
    values = rng.random(shape) if levels is None else rng.integers(1, levels + 1, shape) / levels
    return values.astype(np.float32)


def sparse_scores(shape, rng, levels=None):
    """Class scores as a detector gives them: most are near 0."""
    return scores(shape, rng, levels) * np.where(rng.random(shape) < 0.05, 1, 2**-6).astype(np.float32)


def quantize(values, dtype, axis=None):
    """`values` on a scale that spans them and 0; with `axis`, a scale for each index along it."""
    limits = np.iinfo(dtype)
    others = None if axis is None else tuple(other for other in range(values.ndim) if other != axis % values.ndim)
    low, high = (reduce(values, axis=others, keepdims=True, initial=0) for reduce in (np.min, np.max))
    scale = np.maximum((high - low) / (limits.max - limits.min), 1e-9)
    zero_point = np.round(limits.min - low / scale).clip(limits.min, limits.max)
    stored = np.round(values / scale + zero_point).clip(limits.min, limits.max).astype(dtype)
    return bc.Quantized(stored, scale.ravel(), zero_point.ravel(), axis)
