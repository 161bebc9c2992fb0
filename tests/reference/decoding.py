import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(np.float64)))


def softmax(x):
    weights = np.exp(x.astype(np.float64) - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def corners(centers, sizes):
    return np.concatenate(np.broadcast_arrays(centers - sizes / 2, centers + sizes / 2), axis=-1)


def center_size(boxes, pixel_offset=0):
    sizes = boxes[..., 2:].astype(np.float64) - boxes[..., :2] + pixel_offset
    return np.concatenate([boxes[..., :2] + sizes / 2, sizes], axis=-1)


def decode(deltas, anchors, variances=1.0, max_log_size=np.inf):
    """xyxy from deltas and cxcywh anchors."""
    scaled = deltas.astype(np.float64) * variances
    sizes = np.exp(np.minimum(scaled[..., 2:], max_log_size)) * anchors[..., 2:]
    return corners(scaled[..., :2] * anchors[..., 2:] + anchors[..., :2], sizes)


def cells(input_size, strides):
    """[N, 3] as column, row and stride."""
    height, width = input_size
    return np.array([(x, y, s) for s in strides for y in range(-(-height // s)) for x in range(-(-width // s))], float)


def yolox(output, input_size, strides=(8, 16, 32)):
    grid = cells(input_size, strides)
    return corners((output[..., :2] + grid[:, :2]) * grid[:, 2:], np.exp(output[..., 2:4].astype(float)) * grid[:, 2:])


def yolov5(maps, anchors, strides):
    """The decoded form [B, N, 5 + C] of raw logits, a [B, A, H, W, 5 + C] for each level."""
    levels = []
    for logits, sizes, stride in zip(maps, anchors, strides, strict=True):
        rows = sigmoid(logits)
        y, x = np.indices(rows.shape[2:4])
        rows[..., :2] = (rows[..., :2] * 2 - 0.5 + np.stack([x, y], axis=-1)) * stride
        rows[..., 2:4] = (rows[..., 2:4] * 2) ** 2 * np.reshape(sizes, (-1, 1, 1, 2))
        levels.append(rows.reshape(len(rows), -1, rows.shape[-1]))
    return np.concatenate(levels, axis=1)


def dfl(logits, input_size, strides, cell_offset=0.5, bin_weights=None):
    grid = cells(input_size, strides)
    bins = logits.reshape(*logits.shape[:-1], 4, -1)
    distances = softmax(bins) @ (np.arange(bins.shape[-1]) if bin_weights is None else bin_weights)
    points = grid[:, :2] + cell_offset
    return np.concatenate([points - distances[..., :2], points + distances[..., 2:]], axis=-1) * grid[:, 2:]


def mask_logits(coefficients, prototypes, size):
    """[N, height, width] from prototypes [M, h, w], enlarged bilinearly with pixel centres aligned."""
    logits = np.tensordot(coefficients.astype(float), prototypes.astype(float), 1)
    for axis, side in zip((1, 2), size, strict=True):
        cells = logits.shape[axis]
        positions = (np.arange(side) + 0.5) * cells / side - 0.5
        weights = np.stack([np.interp(positions, np.arange(cells), unit) for unit in np.eye(cells)])
        logits = np.moveaxis(np.moveaxis(logits, axis, -1) @ weights, -1, axis)
    return logits


def turned(boxes, degrees, pivots=None):
    """cxcywhr from xyxy. With `pivots`, each centre turns about its pivot too."""
    boxes = center_size(boxes)
    if pivots is not None:
        shifts = (boxes[..., :2] - pivots) @ [1, 1j] * np.exp(-1j * np.radians(degrees))  # y points down
        boxes[..., :2] = pivots + np.stack([shifts.real, shifts.imag], axis=-1)
    return np.concatenate([boxes, degrees[..., None]], axis=-1)


def keypoints(values, dims, scale=1.0, origin=0.0, activate=lambda confidences: confidences):
    """[..., N, K, dims] from [..., N, K * dims]. `scale` and `origin` are x and y, for all rows or for each."""
    points = values.astype(float).reshape(*values.shape[:-1], -1, dims)
    scale, origin = (np.asarray(each)[:, None] if np.ndim(each) == 2 else each for each in (scale, origin))
    return np.concatenate([points[..., :2] * scale + origin, activate(points[..., 2:])], axis=-1)


def labelled(scores, labels, count):
    """[..., N, count] with each row's score under its label, and NaN under the others."""
    return np.where(labels.round()[..., None] == np.arange(count), scores[..., None], np.nan)
