"""The partial results of reductions over rows, and how those of neighbouring chunks become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lazytensor.graph.dtypes import Array
from lazytensor.graph.scalar_ops import OPS

FIRST, MOMENTS = "first", "moments"
POSITIONS = {"argmax": np.greater, "argmin": np.less}


class Merge(NamedTuple):
    """`name` is a scalar operation's, or one of the above. A partial result is `width` arrays."""

    name: str
    width: int


def merged(folds: Sequence[Merge], *partials: Sequence[Array]) -> Sequence[Array]:
    """One run of arrays, with each fold's in turn, from several such. Neighbours are paired, in order."""
    if len(partials) == 1:
        return partials[0]
    half = len(partials) // 2
    left, right = merged(folds, *partials[:half]), merged(folds, *partials[half:])
    arrays: list[Array] = []
    with np.errstate(all="ignore"):
        for name, width in folds:
            own = slice(len(arrays), len(arrays) + width)
            arrays += map(np.asarray, _pair(name, left[own], right[own]))
    return arrays


def _pair(name: str, left: Sequence[Array], right: Sequence[Array]) -> Sequence[Array]:
    if name == FIRST:
        return left
    if name == MOMENTS:
        return _pooled(left, right)
    if name not in POSITIONS:
        return [OPS[name].numpy(left[0], right[0])]
    (a, at_a), (b, at_b) = left, right
    nan_a, nan_b = np.isnan(a), np.isnan(b)
    ties = np.where(nan_a | nan_b, nan_a & nan_b, a == b)
    takes_b = np.where(ties, at_b < at_a, ~nan_a & (nan_b | POSITIONS[name](b, a)))
    return np.where(takes_b, b, a), np.where(takes_b, at_b, at_a)


def _pooled(left: Sequence[Array], right: Sequence[Array]) -> Sequence[Array]:
    """Moments are a count, a centre near the mean, and the summed distances from that and their squares.

    The summed distances make up for the centre's rounding, so data far from zero loses no digits.
    """
    count = left[0] + right[0]
    centre = left[1] + (right[1] - left[1]) * (right[0] / count)
    distances, squares = np.zeros_like(centre), np.zeros_like(centre)
    for own_count, own_centre, own_distances, own_squares in (left, right):
        shift = own_centre - centre
        distances += own_distances + own_count * shift
        squares += own_squares + shift * (2 * own_distances + own_count * shift)
    return count, centre, distances, squares
