"""The suppress stage: greedy NMS of one class, whose boxes come best first in columns.

Each candidate is tested against the kept boxes alone. They are moved to the front of the columns, which
serves as a plain list while they are few. Then a sieve picks the blocks of that list that are worth a test,
and in a large scene a grid soon indexes them. All three find the same boxes.
"""

import numpy as np

from boxcull.kernels import sieve
from boxcull.kernels.access import is_raised, load_wide, store
from boxcull.kernels.columns import typical_size
from boxcull.kernels.grid import (
    CROWDED,
    EVERY_BLOCK,
    Grid,
    bucket_of,
    insert,
    locate,
    nearby_buckets,
    new_grid,
    outgrows_cache,
    prefetch_bucket,
    starting_scale,
)
from boxcull.kernels.jit import Array, Real, inline, loop, stage
from boxcull.kernels.memory import empty
from boxcull.kernels.overlap import AREA, X1, Y1, Box, box_at, boxes_at, can_overlap, overlaps, put_box
from boxcull.kernels.settings import IOS, IOU, KEEP_ALL, LANES, OPENCV_IOU, Rule
from boxcull.kernels.simd import bits, convert, lowest_bit

# How many kept boxes each way of searching them serves best.
_LIST_BEFORE_SIEVE = 32
_LIST_LENGTH = 96
_SIEVE_LENGTH = 128
_SIEVE_ALONE = 1536  # with no more candidates than this, a grid would not pay
_WORTH_AN_INDEX = 128  # candidates that must be left for either to pay for itself
_CROWDED_SHARE = 4  # cells are too large when one kept box in this many overflows its bucket
_CHUNK = 128


@inline
def _hits(box: Box, others: Box, threshold: Real, rule: Rule) -> int:
    """A bit for each of `others` that suppresses `box`."""
    if (rule.measure == IOU) & (rule.pixel_offset == 0):  # the usual case; adding -0.0 compiles to nothing
        return bits(overlaps(box, others, IOU, convert(-0.0, threshold)) > threshold)
    return bits(overlaps(box, others, rule.measure, convert(rule.pixel_offset, threshold)) > threshold)


@inline
def _keep(
    columns: Array, box: Box, position: int, rule: Rule, threshold: Real, count: int, kept: Array
) -> tuple[int, Real]:
    """Move a box behind the `count` kept ones. Returns the new count, and the threshold from now on."""
    put_box(columns, np.uint32(count), box)
    kept[np.uint32(count)] = position
    if rule.eta < 1 and threshold > 0.5:
        threshold *= convert(rule.eta, threshold)
        if rule.measure == OPENCV_IOU:
            threshold = convert(np.float32(threshold), threshold)
    return count + 1, threshold


@loop
def _walk_with_list(
    columns: Array, first: int, end: int, rule: Rule, most: int, kept: Array, stop: Array
) -> tuple[int, int, Real]:
    """Keep up to `most` boxes. Returns the next candidate, the number kept and the threshold by then."""
    threshold = convert(rule.threshold, columns)
    count = 0
    last_block = 0  # where the block that is still being filled starts
    filled = 0  # a bit for each of its lanes that holds a kept box
    for i in range(first, end):
        box = box_at(columns, np.uint32(i))
        hits = _hits(box, boxes_at(columns, last_block), threshold, rule) & filled
        block = 0
        # Leaving at the first hit mispredicts, which pays only on a long list.
        while block < last_block and (last_block <= _LIST_LENGTH or not hits):
            hits |= _hits(box, boxes_at(columns, block), threshold, rule)
            block += LANES
        if not hits:
            last_block = count & -LANES
            count, threshold = _keep(columns, box, i, rule, threshold, count, kept)
            filled = (1 << (count - last_block)) - 1
            if count == most or is_raised(stop):
                return i + 1, count, threshold
    return end, count, threshold


@inline
def _is_sifted_out(
    keys: Array, description: Array, i: int, columns: Array, count: int, box: Box, threshold: Real, rule: Rule
) -> bool:
    for start in range(0, count, sieve.WIDTH):
        suspects = sieve.sift(keys, start, description, i)
        if count - start < sieve.WIDTH:
            suspects &= (1 << (count - start)) - 1
        while suspects:
            block = lowest_bit(suspects) & -LANES
            if _hits(box, boxes_at(columns, np.uint32(start + block)), threshold, rule) << block & suspects:
                return True
            suspects &= ~((2**LANES - 1) << block)
    return False


@loop
def _walk_with_sieve(
    keys: Array,
    description: Array,
    columns: Array,
    first: int,
    end: int,
    rule: Rule,
    threshold: Real,
    count: int,
    most: int,
    kept: Array,
) -> tuple[int, int, Real]:
    """Go on from `count` kept boxes, until `most` are kept."""
    lowest, offset = _lowest_iou(rule), rule.pixel_offset
    x_scale = sieve.cells_per_unit(typical_size(columns, X1, count, offset), lowest)
    scales = x_scale, sieve.cells_per_unit(typical_size(columns, Y1, count, offset), lowest)
    sieve.describe(columns, 0, count, scales, lowest, offset, description)
    for key in range(sieve.KEYS):
        store(keys, (key, 0), load_wide(description, (sieve.OWN + key, 0)))

    for start in range(first, end, _CHUNK):
        size = min(_CHUNK, end - start)
        sieve.describe(columns, start, size, scales, lowest, offset, description)
        for i in range(size):
            box = box_at(columns, np.uint32(start + i))
            if not _is_sifted_out(keys, description, i, columns, count, box, threshold, rule):
                for key in range(sieve.KEYS):
                    keys[key, np.uint32(count)] = description[sieve.OWN + key, i]
                count, threshold = _keep(columns, box, start + i, rule, threshold, count, kept)
                if count == most:
                    return start + i + 1, count, threshold
    return end, count, threshold


@inline
def _is_suppressed(grid: Grid, box: Box, threshold: Real, rule: Rule, buckets: Array) -> bool:
    count = nearby_buckets(grid, box, buckets)
    everywhere = count == EVERY_BLOCK
    for i in range(len(grid.sizes) if everywhere else count):
        block = np.uint32(i if everywhere else buckets[i])
        while True:
            if _hits(box, boxes_at(grid.blocks[block], 0), threshold, rule):
                return True
            block = np.uint32(grid.links[block])
            if block == 0:
                break
    return False


@loop
def _walk_with_grid(
    grid: Grid,
    columns: Array,
    first: int,
    end: int,
    rule: Rule,
    threshold: Real,
    count: int,
    most: int,
    kept: Array,
    scratch: Array,
    stop: Array,
) -> tuple[int, int, Real]:
    """File the `count` kept boxes, then go on until `most` are kept or the cells prove too large."""
    hashes, level_codes = scratch[:_CHUNK], scratch[_CHUNK : 2 * _CHUNK]
    survivors, buckets = scratch[2 * _CHUNK : 3 * _CHUNK], scratch[3 * _CHUNK :]
    for start in range(0, count, _CHUNK):
        size = min(_CHUNK, count - start)
        locate(grid, columns, start, size, hashes, level_codes)
        for i in range(size * outgrows_cache(grid)):
            prefetch_bucket(grid, bucket_of(grid, hashes[i]))
        for i in range(size):
            box = box_at(columns, np.uint32(start + i))
            if can_overlap(box[AREA], rule.measure):
                insert(grid, box, hashes[i], level_codes[i])
    crowded_before = grid.tally[CROWDED]

    for start in range(first, end, _CHUNK):
        if grid.tally[CROWDED] - crowded_before > count // _CROWDED_SHARE + LANES or is_raised(stop):
            return start, count, threshold
        size = min(_CHUNK, end - start)
        locate(grid, columns, start, size, hashes, level_codes)
        # Most duplicates share a cell with their suppressor. This first look has no branch, so its
        # cache misses overlap.
        surviving = 0
        for i in range(size):
            home = grid.blocks[bucket_of(grid, hashes[i])]
            survivors[np.uint32(surviving)] = i
            surviving += _hits(box_at(columns, np.uint32(start + i)), boxes_at(home, 0), threshold, rule) == 0
        for k in range(surviving * outgrows_cache(grid)):
            for j in range(nearby_buckets(grid, box_at(columns, np.uint32(start + survivors[k])), buckets)):
                prefetch_bucket(grid, np.uint32(buckets[j]))
        for k in range(surviving):
            i = survivors[k]
            box = box_at(columns, np.uint32(start + i))
            if can_overlap(box[AREA], rule.measure):
                if _is_suppressed(grid, box, threshold, rule, buckets):
                    continue
                insert(grid, box, hashes[np.uint32(i)], level_codes[np.uint32(i)])
            count, threshold = _keep(columns, box, start + i, rule, threshold, count, kept)
            if count == most:
                return start + i + 1, count, threshold
    return end, count, threshold


@inline
def _lowest_iou(rule: Rule) -> float:
    """An IoU that every suppressed box exceeds."""
    if rule.measure == IOS:
        return 0.0
    return min(rule.threshold, 0.5 * rule.eta) if rule.eta < 1 else rule.threshold


@stage
def _go_on_with_indexes(
    columns: Array, at: int, end: int, rule: Rule, threshold: Real, count: int, most: int, kept: Array, stop: Array
) -> int:
    """Go on from `count` kept boxes: with the sieve, then with a new grid whenever one is full or too coarse."""
    lowest, offset = _lowest_iou(rule), rule.pixel_offset
    if lowest >= sieve.LOWEST_IOU:
        length = min(most, _SIEVE_LENGTH if count + end - at > _SIEVE_ALONE else _SIEVE_ALONE)
        keys = empty((sieve.KEYS, _SIEVE_ALONE), np.uint8)
        description = empty((sieve.DESCRIPTION_ROWS, _CHUNK), np.uint8)
        at, count, threshold = _walk_with_sieve(
            keys, description, columns, at, end, rule, threshold, count, length, kept
        )
    x_scale = starting_scale(typical_size(columns, X1, count, offset), lowest)
    y_scale = starting_scale(typical_size(columns, Y1, count, offset), lowest)
    while at < end and count < most and not is_raised(stop):
        capacity = min(6 * count, count + end - at, most)
        grid = new_grid(capacity, columns, x_scale, y_scale, lowest, offset)
        scratch = empty(3 * _CHUNK + len(grid.sizes), np.int32)
        at, count, threshold = _walk_with_grid(
            grid, columns, at, end, rule, threshold, count, capacity, kept, scratch, stop
        )
        if grid.tally[CROWDED] > count // _CROWDED_SHARE:
            x_scale, y_scale = 2 * x_scale, 2 * y_scale
    return count


@inline
def suppress_class(columns: Array, first: int, end: int, rule: Rule, can_index: bool, kept: Array, stop: Array) -> int:
    """Write to `kept` the positions, from `first` to `end`, of the boxes that stay. Returns their number."""
    most = min(rule.limit, rule.class_limit)
    if rule.threshold == KEEP_ALL:
        for i in range(min(most, end - first)):
            kept[i] = first + i
        return min(most, end - first)
    length = _LIST_BEFORE_SIEVE if _lowest_iou(rule) >= sieve.LOWEST_IOU else _LIST_LENGTH
    if not can_index or end - first < 2 * length + _WORTH_AN_INDEX or most <= 2 * length:
        length = most
    at, count, threshold = _walk_with_list(columns, first, end, rule, length, kept, stop)
    if at == end or length == most:
        return count
    return _go_on_with_indexes(columns, at, end, rule, threshold, count, most, kept, stop)
