"""How `routines/fourier.c.j2` does a transform: its radices, and its tables of roots of unity.

An even real transform is a complex one of half the length. A length with a large prime factor is a longer
convolution, by Bluestein's algorithm. A row that is long, or has too few others beside it to fill a vector,
is a matrix: the transforms of its columns, a turn of each element, and the transforms of its rows.
"""

import functools
import math
from itertools import accumulate

import numpy as np

from lazytensor.graph.array_ops import Routine
from lazytensor.graph.dtypes import Array, DType
from lazytensor.graph.size_classes import ceil_div, round_up
from lazytensor.runtime import target

_LARGEST_RADIX = 97
_MOST_RADICES = 24
_LONGEST_IN_LANES = 4096  # beyond this, a vector of rows leaves the second-level cache
_SHORTEST_MATRIX = 64
_MOVE_COST = 4  # of loading and storing a vector, in the units of `_cost`
_FORM = (("largest_radix", _LARGEST_RADIX), ("most_radices", _MOST_RADICES))


def routine(kind: str, n: int, norm: str, real: DType, count: int) -> Routine:
    """For `count` transforms of `n` points."""
    lanes = target.host().vector_bytes // real.itemsize
    points = _points(kind, n)
    padded = _padded(points)
    is_long = padded > _LONGEST_IN_LANES or (padded >= _SHORTEST_MATRIX and 2 * count <= lanes)
    return _routine(kind, n, norm, real, lanes, is_long and 1 not in _sides(padded, lanes))


@functools.lru_cache(maxsize=8)
def _routine(kind: str, n: int, norm: str, real: DType, lanes: int, is_long: bool) -> Routine:
    is_real, is_inverse, points = "r" in kind, kind.startswith("i"), _points(kind, n)
    padded = _padded(points)
    sides = _sides(padded, lanes) if is_long else (padded, 1)
    scale = {"ortho": n**-0.5, "backward" if is_inverse else "forward": 1 / n}.get(norm, 1)
    tables = [
        np.array([scale]),
        *[_pairs(_roots(np.arange(side), side)) for side in sides],
        *(_turns(*sides, lanes) if is_long else [np.empty(0)] * 2),
        _pairs(_roots(np.arange(n // 4 + 1 if points < n else 0), n)),
        *(_chirp_and_filter(points, padded) if padded > points else [np.empty(0)] * 2),
    ]
    *starts, _ = accumulate(table.size for table in tables)
    radices = [radix for side in sides for radix in (*_radices(side), *[0] * _MOST_RADICES)[:_MOST_RADICES]]
    buffer, vector_bytes = round_up(padded + 1, 4), lanes * real.itemsize
    return Routine(
        "fourier",
        (("is_long", is_long), *_FORM),
        real,
        numbers=(n, is_real, is_inverse, points, padded, buffer, *sides, *radices, *starts),
        nanoseconds=int(_cost(padded) * (1 if padded == points else 2) / lanes / 2) + 1,
        worker_bytes=4 * buffer * (real.itemsize if is_long else vector_bytes),
        thread_bytes=4 * max(sides) * vector_bytes * is_long,
        tables=(np.concatenate([table.ravel() for table in tables], dtype=real),),
        lanes=1 if is_long else lanes,
    )


def _points(kind: str, n: int) -> int:
    return n // 2 if "r" in kind and n % 2 == 0 else n


def _radices(n: int) -> list[int]:
    """Factors of `n`, of which the last may be too large to be a radix."""
    twos = (n & -n).bit_length() - 1
    eights, rest = divmod(twos, 3)
    radices = [8] * (eights - 1) + [4, 4] if eights and rest == 1 else [8] * eights + [2**rest] * bool(rest)
    n >>= twos
    for factor in range(3, _LARGEST_RADIX + 1, 2):
        while n % factor == 0:
            radices.append(factor)
            n //= factor
    return radices + [n] * (n > 1)


def _cost(n: int) -> float:
    """Roughly the cycles for a vector of transforms."""
    passes = sum(3 + radix / 4 if radix in (2, 3, 4, 5, 8) else 3 + radix for radix in _radices(n))
    return n * (_MOVE_COST + passes)


@functools.lru_cache(maxsize=64)
def _padded(n: int) -> int:
    """`n`, or the best length for a convolution in its place."""
    least, bits = 2 * n - 1, n.bit_length()
    odd = [3**threes * 5**fives for threes in range(min(bits, 5)) for fives in range(min(bits, 4))]
    best = min((factor << (ceil_div(least, factor) - 1).bit_length() for factor in odd), key=_cost)
    return n if max(_radices(n), default=1) <= _LARGEST_RADIX and _cost(n) <= 2.5 * _cost(best) else best


@functools.lru_cache(maxsize=64)
def _sides(n: int, lanes: int) -> tuple[int, int]:
    """The matrix that wastes the fewest lanes and passes, among those that are nearly square."""

    def cost(sides: tuple[int, int]) -> float:
        height, width = sides
        work = ceil_div(width, lanes) * _cost(height) + ceil_div(height, lanes) * _cost(width)
        one_by_one = lanes * (width * bool(height % lanes) + height * (width < lanes))
        return (work + 2 * one_by_one) * (1 + 0.03 * abs(math.log2(height / width)))

    shorter = [side for side in range(1, math.isqrt(n) + 1) if n % side == 0][-8:]
    return min([sides for side in shorter for sides in ((side, n // side), (n // side, side))], key=cost)


def _roots(powers: Array, n: int) -> Array:
    """`exp(-2j * pi * powers / n)`, from the angle to the nearest axis, which keeps its precision."""
    quarters = (8 * powers + n) // (2 * n)
    angles = (4 * powers - quarters * n) * (np.pi / 2 / n)
    roots: Array = (np.cos(angles) - 1j * np.sin(angles)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return roots


def _pairs(values: Array) -> Array:
    return values.view(np.float64)


def _turns(height: int, width: int, lanes: int) -> list[Array]:
    """The turn of each element, as a factor for its lane and one for its vector's first column."""
    rows, n = np.arange(height), height * width
    by_lane = _roots(np.outer(rows, np.arange(lanes)), n)
    firsts = np.minimum(np.arange(0, width, lanes), max(width - lanes, 0))
    return [np.stack([by_lane.real, by_lane.imag], 1), _pairs(_roots(np.outer(firsts, rows), n))]


def _chirp_and_filter(n: int, padded: int) -> list[Array]:
    positions = np.arange(n)
    chirp = _roots(positions * positions % (2 * n), 2 * n)
    wrapped = np.zeros(padded, complex)
    wrapped[positions] = wrapped[-positions] = chirp.conj()
    return [_pairs(chirp), _pairs(np.fft.fft(wrapped, norm="forward"))]
