"""The true overlap of rotated boxes and other quadrilaterals, always worked in float64.

The area under a polygon's top edges, less that under its bottom edges, is the polygon. So the area that
two polygons share is a signed sum, over all pairs of edges, of the area between the two edges where they
span the same x. Four edges by four make one vector. No corner is ever classed as inside or outside, so
boxes that touch, nest or coincide need no special case.
"""

import math
from typing import NamedTuple

import numpy as np

from boxcull._engine.settings import BOX_NOT_FINITE, BOX_OF_NEGATIVE_SIZE, IOS, SIDES_CROSS
from kernels.arrays import Boxes, DoubleMatrix, Indices
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.simd.access import load_repeated
from kernels.simd.vector import LANES, Lanes, maximum, minimum, total, transpose_fours, where
from toolchain.annotations import Array
from toolchain.language import function, inline, shared

# A quad's row. Corners are given from an origin of its own, so that a small box far away keeps its digits;
# and the first corner stands again at the end, so that each edge's two ends can be read as vectors.
_XS, _YS, _ORIGIN_X, _ORIGIN_Y, QUAD_AREA, _REACH = 0, 5, 10, 11, 12, 13
_QUAD_FIELDS = 14
WORK_PER_QUAD = 128  # to prepare one, or to compare two
_ROUNDER = 1.5 * 2.0**52  # adding it pushes a fraction out
_ROUNDING = 1e-14  # bounds the error of an area, as a share of the squared reach

# Taylor coefficients in the squared angle, highest power first; enough for an eighth of a turn.
_SINE_SERIES = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(8, -1, -1))
_COSINE_SERIES = tuple((-1) ** term / math.factorial(2 * term) for term in range(8, -1, -1))


class Quads(NamedTuple):
    shapes: DoubleMatrix  # a row for each quad
    extents: DoubleMatrix  # the upright box around each, and then a vector's worth of NaN
    problems: Indices  # as `find_problems` gives them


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
    heights = where(first * last < 0, (first * first + last * last) / gaps, gaps)  # two triangles, or a trapezium
    between = where(right > left, heights * (right - left), 0)
    return abs(total(where((ax0 < ax1) ^ (bx0 < bx1), between, 0 - between))) * 0.25


@function
def quad_overlap(a: Array, b: Array, measure: int) -> float:
    shared, smaller = _shared_area(a, b), min(a[QUAD_AREA], b[QUAD_AREA])
    error = _ROUNDING * min(a[_REACH], b[_REACH]) * max(a[_REACH], b[_REACH])
    if not min(shared, smaller) > min(error, 0.5 * smaller) or smaller == 0:
        return 0.0
    if shared > smaller - min(error, 0.25 * smaller):
        shared = smaller
    return shared / (smaller if measure == IOS else (a[QUAD_AREA] + b[QUAD_AREA]) - shared)


@inline
def _within_a_turn(degrees: float) -> float:
    """The exact remainder by 360, of any size; 0 of an angle that is not finite."""
    rest, step = abs(degrees) if abs(degrees) < np.inf else 0.0, 360.0
    while step <= rest * 0.5:
        step *= 2
    while step >= 360:
        rest, step = rest - step if rest >= step else rest, step * 0.5
    return rest if degrees > 0 else -rest


@inline
def sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Exact at right angles."""
    degrees = degrees if abs(degrees) < 1e9 else _within_a_turn(degrees)
    quarters = (degrees * (1 / 90) + _ROUNDER) - _ROUNDER
    radians = (degrees - 90 * quarters) * (np.pi / 180)
    sine = cosine = 0.0
    for term in range(len(_SINE_SERIES)):  # several times faster than the C library, and the same everywhere
        sine, cosine = (
            sine * (radians * radians) + _SINE_SERIES[term],
            cosine * (radians * radians) + _COSINE_SERIES[term],
        )
    sine *= radians
    sine, cosine = (cosine, -sine) if np.int64(quarters) & 1 else (sine, cosine)
    return (-sine, -cosine) if np.int64(quarters) & 2 else (sine, cosine)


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
    sine, cosine = sine_and_cosine(np.float64(box[4]))  # anticlockwise on the screen, where y points down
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


@inline
def _set_extent(quad: Array, extent: Array) -> None:
    quad[_REACH] = 0
    for axis in range(2):
        first, origin = _YS if axis else _XS, quad[_ORIGIN_X + axis]
        low = high = quad[first]
        for corner in range(1, 4):
            value = quad[first + corner]
            low, high = value if value < low else low, value if value > high else high
        # An extent has an area just when its quad has, even where the origin swamps the size.
        spare = abs(origin) * 1e-15 + 1e-150
        extent[axis] = origin + low - spare
        extent[2 + axis] = origin + high + spare if quad[QUAD_AREA] != 0 else extent[axis] + 0 * high
        quad[_REACH] += high - low


@inline
def _are_finite(values: Array) -> bool:
    zero = 0.0
    for i in range(len(values)):
        zero += values[i] - values[i]
    return zero == 0


@shared
def as_quads(call: Call, boxes: Boxes) -> Quads:
    """From cxcywhr or xyxyxyxy."""
    count, has_angle = len(boxes), boxes.shape[1] == 5
    shapes, extents = empty(call, (count, _QUAD_FIELDS), np.float64), empty(call, (count + LANES, 4), np.float64)
    problems, any_found = empty(call, count, np.int32), 0
    for row in range(count):
        spend(call, WORK_PER_QUAD)
        box, quad = boxes[row], shapes[row]
        well_formed = _from_angle(box, quad) if has_angle else _from_corners(box, quad)
        quad[_XS + 4], quad[_YS + 4], quad[_ORIGIN_X], quad[_ORIGIN_Y] = quad[_XS], quad[_YS], box[0], box[1]
        _set_extent(quad, extents[row])
        problem = 0 if well_formed else BOX_OF_NEGATIVE_SIZE if has_angle else SIDES_CROSS
        if not (_are_finite(box) and _are_finite(extents[row])) or np.isnan(quad[QUAD_AREA]):
            problem = BOX_NOT_FINITE
        problems[row], any_found = problem, any_found | problem
    for row in range(count, count + LANES):
        extents[row, 0] = extents[row, 1] = extents[row, 2] = extents[row, 3] = np.nan
    return Quads(shapes, extents, problems[: count if any_found else 0])
