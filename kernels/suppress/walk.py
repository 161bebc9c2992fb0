"""The suppress stage: greedy NMS of one class, whose boxes come best first in columns.

Each candidate is tested against the kept boxes alone. They are moved to the front of the columns, which
serves as a plain list while they are few. Then a sieve picks the blocks of that list that are worth a test,
and in a large scene a grid soon indexes them. All three find the same boxes.
"""

from typing import NamedTuple

import numpy as np

from boxcull._engine.settings import IOS, IOU, KEEP_ALL, OPENCV_IOU, Rule
from kernels.arrays import Indices, RealMatrix
from kernels.boxes.columns import typical_size
from kernels.boxes.overlap import AREA, X1, Y1, Box, box_at, boxes_at, can_overlap, overlaps, put_box
from kernels.runtime.call import Call, empty, mark, release
from kernels.runtime.python import spend
from kernels.simd.access import load_wide, store
from kernels.simd.vector import ALL_LANES, LANES, bits, convert, lowest_bit
from kernels.suppress import grid as grids
from kernels.suppress import sieve as sieves
from kernels.suppress.grid import CROWDED, EVERY_BLOCK, Grid
from kernels.suppress.sieve import Sieve
from toolchain.annotations import Array, Real
from toolchain.language import function, inline, shared

# How many kept boxes each way of searching them serves best.
_LIST_BEFORE_SIEVE = 32
_LIST_LENGTH = 96
_SIEVE_LENGTH = 128
_SIEVE_ALONE = 1536  # with no more candidates than this, a grid would not pay
_WORTH_AN_INDEX = 128  # candidates that must be left for either to pay for itself
_CROWDED_SHARE = 4  # cells are too large when one kept box in this many overflows its bucket
_CHUNK = 128
_WORK_PER_LOOK_UP = 128


class _Walk(NamedTuple):
    columns: Array
    end: int  # of the class
    rule: Rule
    kept: Array  # the kept boxes' positions


class _Progress(NamedTuple):
    at: int  # the next candidate
    count: int  # of kept boxes
    threshold: Real  # by now


@inline
def _hits(box: Box, others: Box, threshold: Real, rule: Rule) -> int:
    """A bit for each of `others` that suppresses `box`."""
    if (rule.measure == IOU) & (rule.pixel_offset == 0):  # the usual case; adding -0.0 compiles to nothing
        return bits(overlaps(box, others, IOU, convert(-0.0, threshold)) > threshold)
    return bits(overlaps(box, others, rule.measure, convert(rule.pixel_offset, threshold)) > threshold)


@inline
def _keep(walk: _Walk, box: Box, position: int, count: int, threshold: Real) -> tuple[int, Real]:
    """Move a box behind the `count` kept ones. Returns the new count, and the threshold from now on."""
    put_box(walk.columns, np.uint32(count), box)
    walk.kept[np.uint32(count)] = position
    if walk.rule.eta < 1 and threshold > 0.5:
        threshold *= convert(walk.rule.eta, threshold)
        if walk.rule.measure == OPENCV_IOU:
            threshold = convert(np.float32(threshold), threshold)
    return count + 1, threshold


@function
def _walk_with_list(call: Call, walk: _Walk, first: int, most: int) -> _Progress:
    """Keep up to `most` boxes."""
    columns, end, rule, _ = walk
    threshold = convert(rule.threshold, columns)
    count = 0
    last_block = 0  # where the block that is still being filled starts
    filled = 0  # a bit for each of its lanes that holds a kept box
    for start in range(first, end, _CHUNK):
        spend(call, _CHUNK * (last_block + LANES))
        for i in range(start, min(start + _CHUNK, end)):
            box = box_at(columns, np.uint32(i))
            hits = _hits(box, boxes_at(columns, last_block), threshold, rule) & filled
            block = 0
            # Leaving at the first hit mispredicts, which pays only on a long list.
            while block < last_block and (last_block <= _LIST_LENGTH or not hits):
                hits |= _hits(box, boxes_at(columns, block), threshold, rule)
                block += LANES
            if not hits:
                last_block = count & -LANES
                count, threshold = _keep(walk, box, i, count, threshold)
                filled = (1 << (count - last_block)) - 1
                if count == most:
                    return _Progress(i + 1, count, threshold)
    return _Progress(end, count, threshold)


@inline
def _is_sifted_out(sieve: Sieve, i: int, walk: _Walk, count: int, box: Box, threshold: Real) -> bool:
    for start in range(0, count, sieves.WIDTH):
        suspects = sieves.sift(sieve, start, i)
        if count - start < sieves.WIDTH:
            suspects &= (1 << (count - start)) - 1
        while suspects:
            block = lowest_bit(suspects) & -LANES
            if _hits(box, boxes_at(walk.columns, np.uint32(start + block)), threshold, walk.rule) << block & suspects:
                return True
            suspects &= ~(ALL_LANES << block)
    return False


@function
def _walk_with_sieve(call: Call, walk: _Walk, progress: _Progress, most: int) -> _Progress:
    """Go on until `most` are kept."""
    (columns, end, rule, _), (first, count, threshold) = walk, progress
    lowest, offset = _lowest_iou(rule), rule.pixel_offset
    keys = empty(call, (sieves.KEYS, _SIEVE_ALONE), np.uint8)
    description = empty(call, (sieves.DESCRIPTION_ROWS, _CHUNK), np.uint8)
    x_scale = sieves.cells_per_unit(typical_size(columns, X1, count, offset), lowest)
    y_scale = sieves.cells_per_unit(typical_size(columns, Y1, count, offset), lowest)
    sieve = Sieve(keys, description, (x_scale, y_scale), lowest, offset)
    sieves.describe(sieve, columns, 0, count)
    for key in range(sieves.KEYS):
        store(keys, (key, 0), load_wide(description, (sieves.OWN + key, 0)))

    for start in range(first, end, _CHUNK):
        spend(call, _CHUNK * count)
        size = min(_CHUNK, end - start)
        sieves.describe(sieve, columns, start, size)
        for i in range(size):
            box = box_at(columns, np.uint32(start + i))
            if not _is_sifted_out(sieve, i, walk, count, box, threshold):
                for key in range(sieves.KEYS):
                    keys[key, np.uint32(count)] = description[sieves.OWN + key, i]
                count, threshold = _keep(walk, box, start + i, count, threshold)
                if count == most:
                    return _Progress(start + i + 1, count, threshold)
    return _Progress(end, count, threshold)


@inline
def _is_suppressed(call: Call, grid: Grid, box: Box, threshold: Real, rule: Rule, buckets: Array) -> bool:
    count = grids.nearby_buckets(grid, box, buckets)
    everywhere = count == EVERY_BLOCK
    tested = 0
    for i in range(len(grid.sizes) if everywhere else count):
        block = np.uint32(i if everywhere else buckets[i])
        while True:
            tested += LANES
            if _hits(box, boxes_at(grid.blocks[block], 0), threshold, rule):
                spend(call, tested)
                return True
            block = np.uint32(grid.links[block])
            if block == 0:
                break
    spend(call, tested)
    return False


@inline
def _file_kept(grid: Grid, walk: _Walk, count: int, hashes: Array, level_codes: Array) -> None:
    for start in range(0, count, _CHUNK):
        size = min(_CHUNK, count - start)
        grids.locate(grid, walk.columns, start, size, hashes, level_codes)
        for i in range(size if grids.outgrows_cache(grid) else 0):
            grids.prefetch_bucket(grid, grids.bucket_of(grid, hashes[i]))
        for i in range(size):
            box = box_at(walk.columns, np.uint32(start + i))
            if can_overlap(box[AREA], walk.rule.measure):
                grids.insert(grid, box, hashes[i], level_codes[i])


@function
def _walk_with_grid(call: Call, grid: Grid, walk: _Walk, progress: _Progress, most: int) -> _Progress:
    """Go on until `most` are kept or the cells prove too large."""
    (columns, end, rule, _), (first, count, threshold) = walk, progress
    hashes, level_codes = empty(call, _CHUNK, np.int32), empty(call, _CHUNK, np.int32)
    survivors, buckets = empty(call, _CHUNK, np.int32), empty(call, len(grid.sizes), np.int32)
    _file_kept(grid, walk, count, hashes, level_codes)
    crowded_before = grid.tally[CROWDED]

    for start in range(first, end, _CHUNK):
        if grid.tally[CROWDED] - crowded_before > count // _CROWDED_SHARE + LANES:
            return _Progress(start, count, threshold)
        spend(call, _CHUNK * _WORK_PER_LOOK_UP)
        size = min(_CHUNK, end - start)
        grids.locate(grid, columns, start, size, hashes, level_codes)
        # Most duplicates share a cell with their suppressor. This first look has no branch, so its
        # cache misses overlap.
        surviving = 0
        for i in range(size):
            home = grid.blocks[grids.bucket_of(grid, hashes[i])]
            survivors[np.uint32(surviving)] = i
            surviving += _hits(box_at(columns, np.uint32(start + i)), boxes_at(home, 0), threshold, rule) == 0
        for k in range(surviving if grids.outgrows_cache(grid) else 0):
            for j in range(grids.nearby_buckets(grid, box_at(columns, np.uint32(start + survivors[k])), buckets)):
                grids.prefetch_bucket(grid, np.uint32(buckets[j]))
        for k in range(surviving):
            i = survivors[k]
            box = box_at(columns, np.uint32(start + i))
            if can_overlap(box[AREA], rule.measure):
                if _is_suppressed(call, grid, box, threshold, rule, buckets):
                    continue
                grids.insert(grid, box, hashes[np.uint32(i)], level_codes[np.uint32(i)])
            count, threshold = _keep(walk, box, start + i, count, threshold)
            if count == most:
                return _Progress(start + i + 1, count, threshold)
    return _Progress(end, count, threshold)


@inline
def _lowest_iou(rule: Rule) -> float:
    """An IoU that every suppressed box exceeds."""
    if rule.measure == IOS:
        return 0.0
    return min(rule.threshold, 0.5 * rule.eta) if rule.eta < 1 else rule.threshold


@function
def _go_on_with_indexes(call: Call, walk: _Walk, progress: _Progress, most: int) -> int:
    """With the sieve, then with a new grid whenever one is full or too coarse. Returns the number kept."""
    columns, end, rule, _ = walk
    lowest, offset, start = _lowest_iou(rule), rule.pixel_offset, mark(call)
    if lowest >= sieves.LOWEST_IOU:
        length = _SIEVE_LENGTH if progress.count + end - progress.at > _SIEVE_ALONE else _SIEVE_ALONE
        progress = _walk_with_sieve(call, walk, progress, min(most, length))
        release(call, start)
    x_scale = grids.starting_scale(typical_size(columns, X1, progress.count, offset), lowest)
    y_scale = grids.starting_scale(typical_size(columns, Y1, progress.count, offset), lowest)
    while progress.at < end and progress.count < most:
        capacity = min(6 * progress.count, progress.count + end - progress.at, most)
        spend(call, progress.count * _WORK_PER_LOOK_UP)
        grid = grids.new_grid(call, capacity, columns, (x_scale, y_scale), lowest, offset)
        progress = _walk_with_grid(call, grid, walk, progress, capacity)
        if grid.tally[CROWDED] > progress.count // _CROWDED_SHARE:
            x_scale, y_scale = 2 * x_scale, 2 * y_scale
        release(call, start)
    return progress.count


@shared
def suppress_class(
    call: Call, columns: RealMatrix, first: int, end: int, rule: Rule, can_index: bool, kept: Indices
) -> int:
    """Write to `kept` the positions, from `first` to `end`, of the boxes that stay. Returns their number."""
    most = min(rule.limit, rule.class_limit, end - first)
    if rule.threshold == KEEP_ALL or most <= 1:
        for i in range(most):
            kept[i] = first + i
        return most
    length = _LIST_BEFORE_SIEVE if _lowest_iou(rule) >= sieves.LOWEST_IOU else _LIST_LENGTH
    if not can_index or end - first < 2 * length + _WORTH_AN_INDEX or most <= 2 * length:
        length = most
    walk = _Walk(columns, end, rule, kept)
    progress = _walk_with_list(call, walk, first, length)
    if progress.at == end or length == most:
        return progress.count
    return _go_on_with_indexes(call, walk, progress, most)
