"""Medians and quantiles, with and without NaN. Each sorts its lines once, and picks from them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.graph.shapes import RunTimeSize, Shape, with_rank
from lazytensor.numpy import creation, reductions, ufuncs
from lazytensor.numpy.checks import matching_weights, required
from lazytensor.numpy.elementwise import astype, where
from lazytensor.numpy.indexing import take_along_axis
from lazytensor.numpy.moments import mean
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.sorting import argsort, sort
from lazytensor.numpy.views import merged_size, moveaxis, moved, ravel, reshape
from lazytensor.tensor.arguments import Axes, python_kind, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

# From the number of values and the quantile, a place among the sorted values.
_Place = Callable[[Any, Any], Any]


def _plotting_position(alpha: float, beta: float) -> _Place:
    """The family of Hyndman and Fan."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _averaged_step(n: Any, q: Any) -> Any:
    place = n * q - 1
    return ufuncs.floor(place) + where(place % 1 == 0, 0.5, creation.ones_like(place))


_WHOLE_PLACES: dict[str, _Place] = {
    "inverted_cdf": lambda n, q: ufuncs.ceil(n * q - 1),
    "closest_observation": lambda n, q: ufuncs.rint(n * q) - 1,
    "lower": lambda n, q: ufuncs.floor((n - 1) * q),
    "higher": lambda n, q: ufuncs.ceil((n - 1) * q),
    "nearest": lambda n, q: ufuncs.rint((n - 1) * q),
}
_PLACES: dict[str, _Place] = _WHOLE_PLACES | {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: 0.5 * (ufuncs.floor((n - 1) * q) + ufuncs.ceil((n - 1) * q)),
    "averaged_inverted_cdf": _averaged_step,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


class _Sorted(NamedTuple):
    """Lines in order along the last axis, of which the first `used` elements count."""

    lines: Tensor
    used: Tensor

    @staticmethod
    def of(lines: Tensor, skips_nan: bool) -> "_Sorted":
        if skips_nan and lines.dtype.kind in "fc":
            return _Sorted(lines, reductions.sum(~ufuncs.isnan(lines), -1, keepdims=True))
        return _Sorted(lines, Tensor(build.size_of(lines.shape[-1])))

    def at(self, places: Tensor) -> Tensor:
        """The elements at whole `places`, or the nearest in use."""
        places = ufuncs.maximum(ufuncs.minimum(astype(places, INT64), self.used - 1), 0)
        return take_along_axis(self.lines, reshape(places, with_rank(places.shape, self.lines.ndim)))

    def with_nan(self, result: Tensor) -> Tensor:
        """`result`, but NaN for a line that uses one."""
        last = self.at(self.used - 1)
        return where(ufuncs.isnan(last), last, result) if self.lines.dtype.kind in "fc" else result


def _lines(x: Tensor, axes: Sequence[int]) -> Tensor:
    """`x` with `axes` made into its last."""
    kept = x.ndim - len(axes)
    node = moved(node_of(x), axes, range(kept, x.ndim))
    return Tensor(build.reshape(node, (*node.shape[:kept], merged_size(node.shape[kept:]))))


def _reduced_shape(x: Tensor, axes: Sequence[int], keepdims: bool) -> Shape:
    return tuple(1 if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes)


def _median(a: Any, axis: Axes, out: Any, keepdims: bool, skips_nan: bool) -> Tensor:
    x = tensor(a)
    axes = some_axes(axis, x.ndim)
    if 0 in x.shape:
        return mean(x, axes, None, out, keepdims)
    ordered = _Sorted.of(sort(_lines(x, axes)), skips_nan)
    dtype = x.dtype if x.dtype.kind in "fc" else FLOAT64
    if isinstance(ordered.lines.shape[-1], RunTimeSize):  # the median of no elements is this NaN
        lines = node_of(astype(ordered.lines, dtype))
        ordered = ordered._replace(lines=Tensor(build.pad(lines, len(lines.shape) - 1, 0, 1, np.nan)))
    low, high = (astype(ordered.at(place // 2), dtype) for place in (ordered.used - 1, ordered.used))
    middle = ordered.with_nan(where(ordered.used % 2 == 1, low, (low + high) / 2))
    return delivered(Tensor(build.reshape(node_of(middle), _reduced_shape(x, axes, keepdims))), out)


def median(
    a: Any, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    """The middle value, or the mean of the middle two, over some axes or all. `a` is never overwritten."""
    return _median(a, axis, out, keepdims, skips_nan=False)


def nanmedian(
    a: Any, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    """The `median` of the elements that are not NaN."""
    return _median(a, axis, out, keepdims, skips_nan=True)


def _fractions(q: Any, whole: int) -> Tensor:
    """`q` out of `whole`, as a vector of numbers from 0 to 1."""
    message = f"{'Quantiles' if whole == 1 else 'Percentiles'} must be in the range [0, {whole}]"
    is_plain = isinstance(q, int | float | np.generic | np.ndarray) or (
        isinstance(q, list | tuple) and all(isinstance(each, int | float) for each in q)
    )
    if is_plain and not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= whole)):
        raise ValueError(f"{user_line()}: {message}")
    found = ravel(q) if whole == 1 else ravel(q) / whole
    return found if is_plain else required(found, (found >= 0) & (found <= 1), ValueError, message)


def _unweighted(ordered: _Sorted, q: Tensor, method: str, weak: bool) -> Tensor:
    is_fraction = q.dtype.kind == "f"
    place = _PLACES[method](astype(ordered.used, q.dtype) if is_fraction else ordered.used, q)
    if method in _WHOLE_PLACES or (method == "linear" and not is_fraction):
        return ordered.at(place)
    below = ufuncs.floor(place)
    low, high, share = ordered.at(below), ordered.at(below + 1), place - below
    span = high - low
    dtype = np.result_type(span.dtype, 0.0 if weak else share.dtype)
    # From the nearer end, so that both ends are met exactly.
    return where(share >= 0.5, high - span * astype(1 - share, dtype), low + span * astype(share, dtype))


def _weighted(lines: Tensor, weights: Tensor, q: Tensor, skips_nan: bool) -> tuple[_Sorted, Tensor]:
    order = argsort(lines)
    ordered = _Sorted.of(take_along_axis(lines, order), skips_nan)
    weights = required(weights, ~(weights < 0), ValueError, "Weights must be non-negative")
    weights = take_along_axis(weights, order)
    running = reductions.cumsum(where(ufuncs.isnan(ordered.lines) & skips_nan, 0, weights), -1, FLOAT64)
    total = running[..., -1:]
    usable = (ufuncs.isfinite(total) & (total > 0)) | (ordered.used == 0)
    total = required(total, usable, ValueError, "Weights included NaN, inf or were all zero")
    shares = astype(running / total, q.dtype if q.dtype.kind == "f" else FLOAT64)[..., None, :]
    return ordered, ordered.at(reductions.sum((shares < q[:, None]) | (shares == 0), -1))


def _quantile_function(name: str, whole: int, skips_nan: bool) -> Callable[..., Tensor]:
    def function(
        a: Any,
        q: Any,
        axis: Axes = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Tensor:
        x, fractions = tensor(a), _fractions(q, whole)
        axes = some_axes(axis, x.ndim)
        if x.dtype.kind == "c":
            raise TypeError(f"{user_line()}: {name} needs real numbers, not {x.dtype}")
        if method not in _PLACES:
            raise ValueError(f"{user_line()}: {method!r} is not a method of {name}: use one of {[*_PLACES]}")
        if weights is not None and method != "inverted_cdf":
            raise ValueError(f"{user_line()}: only the method 'inverted_cdf' supports weights")
        if skips_nan and 0 in x.shape:
            return mean(x, axes, None, out, keepdims)
        lines = _lines(x, axes)
        if lines.shape[-1] == 0:
            raise IndexError(f"{user_line()}: {name} has no element to take from an array of shape {x.shape}")
        if weights is None:
            ordered = _Sorted.of(sort(lines), skips_nan)
            found = _unweighted(ordered, fractions, method, python_kind(q) in (int, float))
        else:
            weights = matching_weights(weights, x, None if axis is None else axes)
            ordered, found = _weighted(lines, _lines(weights, axes), fractions, skips_nan)
        found = moveaxis(ordered.with_nan(found), -1, 0)
        shape = tensor(q).shape + _reduced_shape(x, axes, keepdims)
        return delivered(Tensor(build.reshape(node_of(found), shape)), out)

    function.__name__ = function.__qualname__ = name
    among = "the elements that are not NaN" if skips_nan else "the elements"
    function.__doc__ = f"The values below which `q` out of {whole} of {among} lie, over some axes or all."
    return function


quantile = _quantile_function("quantile", 1, skips_nan=False)
percentile = _quantile_function("percentile", 100, skips_nan=False)
nanquantile = _quantile_function("nanquantile", 1, skips_nan=True)
nanpercentile = _quantile_function("nanpercentile", 100, skips_nan=True)
