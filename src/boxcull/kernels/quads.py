"""The true overlap of rotated boxes and other quadrilaterals, always worked in float64.

The area under a polygon's top edges, less that under its bottom edges, is the polygon. So the area that
two polygons share is a signed sum, over all pairs of edges, of the area between the two edges where they
span the same x. Four edges by four make one vector. No corner is ever classed as inside or outside, so
boxes that touch, nest or coincide need no special case.
"""

import math

import numpy as np

from boxcull.kernels.access import load_boxes, load_repeated
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed, strided
from boxcull.kernels.memory import flat
from boxcull.kernels.settings import IOS, LANES
from boxcull.kernels.simd import Lanes, bits, lowest_bit, maximum, minimum, select, total, transpose_fours

# A quad's row. Corners are given from an origin of its own, so that a small box far away keeps its digits;
# and the first corner stands again at the end, so that each edge's two ends can be read as vectors.
_XS, _YS, _ORIGIN_X, _ORIGIN_Y, QUAD_AREA, _REACH = 0, 5, 10, 11, 12, 13
QUAD_FIELDS = 14
_ROUNDING = 1e-14  # bounds the error of an area, as a share of the squared reach

# Taylor coefficients in the squared angle, highest power first; enough for an eighth of a turn.
_SINE_SERIES = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(8, -1, -1))
_COSINE_SERIES = tuple((-1) ** term / math.factorial(2 * term) for term in range(8, -1, -1))


@inline
def _heights(x0: Lanes, y0: Lanes, x1: Lanes, y1: Lanes, left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    slope = (y1 - y0) / (x1 - x0)
    return y0 + (left - x0) * slope, y0 + (right - x0) * slope


@inline
def _shared_area(a: Array, b: Array) -> float:
    dx, dy = b[_ORIGIN_X] - a[_ORIGIN_X], b[_ORIGIN_Y] - a[_ORIGIN_Y]
    ax0, ax1 = load_repeated(a, _XS), load_repeated(a, _XS + 1)
    ay0, ay1 = load_repeated(a, _YS), load_repeated(a, _YS + 1)
    bx0, bx1 = transpose_fours(load_repeated(b, _XS) + dx), transpose_fours(load_repeated(b, _XS + 1) + dx)
    by0, by1 = transpose_fours(load_repeated(b, _YS) + dy), transpose_fours(load_repeated(b, _YS + 1) + dy)
    left = maximum(minimum(ax0, ax1), minimum(bx0, bx1))
    right = minimum(maximum(ax0, ax1), maximum(bx0, bx1))
    a_left, a_right = _heights(ax0, ay0, ax1, ay1, left, right)
    b_left, b_right = _heights(bx0, by0, bx1, by1, left, right)
    first, last = a_left - b_left, a_right - b_right
    gaps = maximum(first, 0 - first) + maximum(last, 0 - last)
    heights = select(first * last < 0, (first * first + last * last) / gaps, gaps)  # two triangles, or a trapezium
    between = select(right > left, heights * (right - left), 0)
    return abs(total(select((ax0 < ax1) ^ (bx0 < bx1), between, 0 - between))) * 0.25


@inline
def quad_overlap(a: Array, b: Array, measure: int) -> float:
    shared, smaller = _shared_area(a, b), min(a[QUAD_AREA], b[QUAD_AREA])
    error = _ROUNDING * min(a[_REACH], b[_REACH]) * max(a[_REACH], b[_REACH])
    if not min(shared, smaller) > min(error, 0.5 * smaller) or smaller == 0:
        return 0.0
    if shared > smaller - min(error, 0.25 * smaller):
        shared = smaller
    return shared / (smaller if measure == IOS else (a[QUAD_AREA] + b[QUAD_AREA]) - shared)


@inline
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Exact at right angles. A box is the same after half a turn, so the common sign does not matter."""
    degrees = degrees if abs(degrees) < 1e9 else np.fmod(degrees, 360.0)
    quarters = np.rint(degrees * (1 / 90))
    radians = (degrees - 90 * quarters) * (np.pi / 180)
    sine = cosine = 0.0
    for term in range(len(_SINE_SERIES)):  # several times faster than the C library, and the same everywhere
        sine, cosine = (
            sine * (radians * radians) + _SINE_SERIES[term],
            cosine * (radians * radians) + _COSINE_SERIES[term],
        )
    sine *= radians
    return (cosine, -sine) if np.int64(quarters) & 1 else (sine, cosine)


@inline
def _turn(quad: Array, corner: int) -> float:
    """Twice the signed area of the triangle that `corner` makes with the next two."""
    a, b, c = corner, (corner + 1) & 3, (corner + 2) & 3
    return (quad[_XS + b] - quad[_XS + a]) * (quad[_YS + c] - quad[_YS + a]) - (quad[_YS + b] - quad[_YS + a]) * (
        quad[_XS + c] - quad[_XS + a]
    )


@inline
def _from_angle(box: Array, quad: Array) -> bool:
    width, height = np.float64(box[2]), np.float64(box[3])
    sine, cosine = _sine_and_cosine(np.float64(box[4]))  # anticlockwise on the screen, where y points down
    for corner in range(4):
        along, across = (0.5 if 0 < corner < 3 else -0.5) * width, (0.5 if corner > 1 else -0.5) * height
        quad[_XS + corner], quad[_YS + corner] = along * cosine + across * sine, across * cosine - along * sine
    quad[QUAD_AREA] = width * height
    return box[2] >= 0 and box[3] >= 0


@inline
def _from_corners(box: Array, quad: Array) -> bool:
    for corner in range(4):
        quad[_XS + corner] = np.float64(box[2 * corner]) - box[0]
        quad[_YS + corner] = np.float64(box[2 * corner + 1]) - box[1]
    first, second, third, fourth = _turn(quad, 0), _turn(quad, 1), _turn(quad, 2), _turn(quad, 3)
    quad[QUAD_AREA] = abs(first + third) * 0.5
    return first * third >= 0 or second * fourth >= 0  # else no diagonal lies inside: the sides cross


@loop
def _prepare(boxes: Array, quads: Array, extents: Array) -> bool:
    all_valid = True
    for row in range(len(boxes)):
        box, quad = boxes[row], quads[row]
        valid = _from_angle(box, quad) if boxes.shape[1] == 5 else _from_corners(box, quad)
        quad[_XS + 4], quad[_YS + 4], quad[_ORIGIN_X], quad[_ORIGIN_Y] = quad[_XS], quad[_YS], box[0], box[1]
        quad[_REACH] = 0
        for axis in range(2):
            low = high = quad[_YS if axis else _XS]
            for corner in range(1, 4):
                value = quad[(_YS if axis else _XS) + corner]
                low, high = value if value < low else low, value if value > high else high
            # An extent has an area just when its quad has, even where the origin swamps the size.
            spare = abs(box[axis]) * 1e-15 + 1e-150
            extents[row, axis] = box[axis] + low - spare
            extents[row, 2 + axis] = box[axis] + high + spare if quad[QUAD_AREA] != 0 else extents[row, axis] + 0 * high
            quad[_REACH] += high - low
            valid &= np.isfinite(extents[row, axis]) & np.isfinite(extents[row, 2 + axis])
        if not valid or np.isnan(quad[QUAD_AREA] + quad[_XS + 1]):  # the lowest and highest may have lost a NaN
            extents[row, 0], all_valid = np.nan, False
    return all_valid


@kernel(lambda real: (strided(real, 2), output(np.float64, 2), output(np.float64, 2)))
def prepare(boxes: Array, quads: Array, extents: Array) -> bool:
    """Fill `quads` and their upright `extents` from cxcywhr or xyxyxyxy. Returns False if an extent is NaN: invalid."""
    return _prepare(boxes, quads, extents)


@loop
def _fill_matrix(
    first: Array, first_extents: Array, second: Array, second_extents: Array, measure: int, matrix: Array
) -> None:
    for i in range(len(first)):
        x1, y1, x2, y2 = first_extents[i, 0], first_extents[i, 1], first_extents[i, 2], first_extents[i, 3]
        for start in range(0, len(second), LANES):
            left, top, right, bottom = load_boxes(flat(second_extents), 4 * start)
            meeting = bits((left <= x2) & (top <= y2) & (right >= x1) & (bottom >= y1))
            while meeting:
                j = start + lowest_bit(meeting)
                meeting &= meeting - 1
                matrix[i, j] = quad_overlap(first[i], second[j], measure)


@kernel(lambda real: (*[packed(np.float64, 2)] * 4, int, output(real, 2)))
def overlap_matrix(
    first: Array, first_extents: Array, second: Array, second_extents: Array, measure: int, matrix: Array
) -> None:
    """Fill a `matrix` of zeros. The second extents are padded with NaN to whole vectors."""
    _fill_matrix(first, first_extents, second, second_extents, measure, matrix)
