"""Masks as bits, 64 pixels to a word, each cut to the rows and words that hold any."""

from typing import Any

import numpy as np

from boxcull.kernels.access import load_wide
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed
from boxcull.kernels.memory import empty
from boxcull.kernels.settings import IOS
from boxcull.kernels.simd import bits, count_bits, highest_bit, lowest_bit

# A mask's header: its extent in pixels, with the ends excluded; its area; and where its words start.
_LEFT, _TOP, _RIGHT, _BOTTOM, MASK_AREA, _START = range(6)
HEADER_FIELDS = 6
_WORD = 64


@inline
def _word_range(header: Array) -> tuple[int, int]:
    return header[_LEFT] // _WORD, (header[_RIGHT] + _WORD - 1) // _WORD


@inline
def _pack_line(pixels: Array, words: Array) -> int:
    """Returns 0 if the line is empty."""
    width, any_set = len(pixels), 0
    for at in range(width // _WORD):
        words[at] = word = bits(load_wide(pixels, at * _WORD) != 0)
        any_set |= word
    rest = width % _WORD
    if rest:
        word = 0
        if width > _WORD:
            word = bits(load_wide(pixels, width - _WORD) != 0) >> (_WORD - rest) & ~(-1 << rest)
        else:
            for x in range(width):
                word |= np.int64(pixels[x] != 0) << x
        words[width // _WORD] = word
        any_set |= word
    return any_set


@loop
def _pack_one(mask: Array, lines: Array, header: Array, words: Array) -> int:
    """Write a mask's header and words. Returns the number of words."""
    top, bottom = len(mask), 0
    for y in range(len(mask)):
        if _pack_line(mask[y], lines[y]):
            top, bottom = min(top, y), y + 1
    left, right, area = mask.shape[1], 0, 0
    for at in range(lines.shape[1]):
        column = 0
        for y in range(top, bottom):
            column |= lines[np.uint32(y), at]
        if column:
            left, right = min(left, at * _WORD + lowest_bit(column)), at * _WORD + highest_bit(column) + 1
    header[_LEFT], header[_TOP], header[_RIGHT], header[_BOTTOM] = min(left, right), min(top, bottom), right, bottom
    first, end = _word_range(header)
    count = 0
    for at in range(first, end):  # word by word from top to bottom, so that comparisons have long inner loops
        for y in range(top, bottom):
            words[np.uint64(count)] = word = lines[np.uint32(y), at]
            area += count_bits(word)
            count += 1
    header[MASK_AREA] = area
    return count


@loop
def _pack(masks: Array, rows: Array, lines: Array, headers: Array, words: Array, used: int) -> int:
    for i in range(len(rows)):
        headers[i, _START] = used
        used += _pack_one(masks[rows[i]], lines, headers[i], words[used:])
    return used


@kernel(lambda: (packed(np.uint8, 3), packed(np.int64, 1), output(np.int64, 2), output(np.int64, 1), int))
def pack(masks: Array, rows: Array, headers: Array, words: Array, used: int) -> int:
    """Pack `masks[rows]` behind the `used` words, which need room for them uncut. Returns the new `used`."""
    return _pack(
        masks, rows, empty((masks.shape[1], (masks.shape[2] + _WORD - 1) // _WORD), words), headers, words, used
    )


@inline
def _column(header: Array, at: int, top: int) -> int:
    """Where the word of line `top` and word column `at` is."""
    return header[_START] + (at - header[_LEFT] // _WORD) * (header[_BOTTOM] - header[_TOP]) + top - header[_TOP]


@inline
def mask_overlap(masks: Any, row: int, other_row: int, measure: int) -> float:
    headers, words = masks
    a, b = headers[row], headers[other_row]
    top, bottom = max(a[_TOP], b[_TOP]), min(a[_BOTTOM], b[_BOTTOM])
    (a_first, a_end), (b_first, b_end) = _word_range(a), _word_range(b)
    shared = 0
    for at in range(max(a_first, b_first), min(a_end, b_end)):
        own, theirs = words[_column(a, at, top) :], words[_column(b, at, top) :]
        for y in range(bottom - top):
            shared += count_bits(own[y] & theirs[y])
    return shared / (min(a[MASK_AREA], b[MASK_AREA]) if measure == IOS else a[MASK_AREA] + b[MASK_AREA] - shared)
