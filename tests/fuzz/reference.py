"""The namespace of Bounded arrays. To let programs use another function, give it a rule here."""

import functools
import math

import numpy as np

from lazytensor.graph.scalar_ops import OPS
from tests.fuzz import bounded
from tests.fuzz.arrays import plain
from tests.fuzz.bounded import Bounded, has_loose_zeros, magnitude, scalar
from tests.fuzz.namespaces import CREATION, Plain

REARRANGING = (
    *("reshape", "ravel", "transpose", "swapaxes", "moveaxis", "flip", "squeeze", "expand_dims"),
    *("broadcast_to", "roll", "tile", "repeat", "tril", "triu"),
)
PAIRWISE_BLOCK = 32  # the roundings that pairwise summation may make beside one for each halving


def exactly(given):
    """An input as a Bounded."""
    array = plain(given)
    return Bounded(array.astype(array.dtype.newbyteorder("="), order="C"))


class Reference:
    astype = staticmethod(bounded.astype)
    where = staticmethod(bounded.where)

    def __getattr__(self, name):
        if name in OPS:
            return functools.partial(scalar, name)
        if name in CREATION:
            return lambda *args, **options: exactly(getattr(Plain(), name)(*args, **options))
        if name in REARRANGING:
            return lambda x, *args, **options: _moved(lambda a: getattr(np, name)(a, *args, **options), x)
        raise AttributeError(f"the reference has no rule for {name}")

    def concat(self, pieces, axis):
        return _moved(lambda *arrays: np.concat(arrays, axis), *pieces)

    def stack(self, pieces, axis):
        return _moved(lambda *arrays: np.stack(arrays, axis), *pieces)

    def pad(self, x, widths, mode, **options):
        return Bounded(np.pad(x.value, widths, mode, **options), np.pad(x.error, widths, mode), x.loose_zeros)

    def take(self, x, indices, axis):
        return x[(*[slice(None)] * (axis % len(x.shape)), indices)]

    def take_along_axis(self, x, indices, axis):
        taken = _moved(lambda a: np.take_along_axis(a, indices.value, axis), x)
        return Bounded(taken.value, taken.error + indices.error, x.loose_zeros)

    def clip(self, x, low, high):
        return scalar("minimum", scalar("maximum", x, low), high)

    def sum(self, x, **axes):
        if x.dtype.kind != "f":
            return _discrete(np.sum, x, axes)
        # NumPy's own sum is pairwise only along a contiguous axis, so it is taken in a wider type.
        value = np.sum(x.value, dtype=np.longdouble, **axes).astype(x.dtype)
        steps = PAIRWISE_BLOCK + math.log2(max(x.value.size, 1))
        if np.finfo(np.longdouble).eps == np.finfo(x.dtype).eps:
            steps += x.value.size / max(np.size(value), 1)
        inherited, total = np.sum(x.error, **axes), np.sum(_finite_magnitude(x), **axes)
        return Bounded(value, _error_of_sum(x.dtype, total, inherited, steps, _grain(x)), x.loose_zeros)

    def mean(self, x, **axes):
        total = self.sum(x if x.dtype.kind == "f" else self.astype(x, np.float64), **axes)
        return total / (x.value.size // max(total.value.size, 1))

    def var(self, x, axis, keepdims=False):
        centred = x - self.mean(x, axis=axis, keepdims=True)
        return self.mean(scalar("square", centred), axis=axis, keepdims=keepdims)

    def std(self, x, **axes):
        return scalar("sqrt", self.var(x, **axes))

    def prod(self, x, **axes):
        if x.dtype.kind != "f":
            return _discrete(np.prod, x, axes)
        return _product(np.prod(x.value, **axes), x, functools.partial(np.sum, **axes))

    def max(self, x, **axes):
        return Bounded(np.max(x.value, **axes), np.max(x.error, **axes), loose_zeros=True)

    def min(self, x, **axes):
        return Bounded(np.min(x.value, **axes), np.max(x.error, **axes), loose_zeros=True)

    def any(self, x, **axes):
        return _discrete(np.any, self.astype(x, bool), axes)

    def all(self, x, **axes):
        return _discrete(np.all, self.astype(x, bool), axes)

    def argmax(self, x, **axes):
        return _position(np.argmax, x, 1, axes)

    def argmin(self, x, **axes):
        return _position(np.argmin, x, -1, axes)

    def cumsum(self, x, axis):
        value, error = np.cumsum(x.value, axis), np.cumsum(x.error, axis)
        if x.dtype.kind == "f" and not x.is_exact:
            roundings = bounded.rounding(value) + error * float(np.finfo(x.dtype).eps)
            error = error + 2 * np.cumsum(np.where(error > 0, roundings, 0), axis)
        return Bounded(value, error, x.loose_zeros)

    def cumprod(self, x, axis):
        value = np.cumprod(x.value, axis)
        if x.dtype.kind != "f" or x.is_exact:
            return Bounded(value, np.cumsum(x.error, axis), x.loose_zeros)
        return _product(value, x, functools.partial(np.cumsum, axis=axis))

    def matmul(self, a, b):
        dtype = np.result_type(a.dtype, b.dtype)
        a, b = self.astype(a, dtype), self.astype(b, dtype)
        inherited = 0.0
        if not (a.is_exact and b.is_exact):
            left, right = (np.where(x.unknown, 0, x.error) for x in (a, b))
            inherited = _finite_magnitude(a) @ right + left @ (_finite_magnitude(b) + right)
            unknown = a.unknown @ np.ones(b.shape) + np.ones(a.shape) @ b.unknown
            inherited = np.where(unknown > 0, np.inf, inherited)
        if dtype.kind != "f":
            return Bounded(a.value @ b.value, inherited)
        value = (a.value.astype(np.float64) @ b.value.astype(np.float64)).astype(dtype)
        total, depth = _finite_magnitude(a) @ _finite_magnitude(b), a.shape[-1]
        error = _error_of_sum(dtype, total, inherited, depth + 2, _grain(a) * _grain(b))
        return Bounded(value, error, loose_zeros=True)


def _moved(function, *operands):
    error = 0.0 if all(x.is_exact for x in operands) else function(*[x.error for x in operands])
    return Bounded(function(*[x.value for x in operands]), error, has_loose_zeros(*operands))


def _discrete(function, x, axes):
    return Bounded(function(x.value, **axes), np.sum(x.error, **axes))


def _finite_magnitude(x):
    return np.where(np.isfinite(x.value), magnitude(x.value), 0)


def _grain(x):
    """A power of two that every finite element is a multiple of, or else 0."""
    sizes = _finite_magnitude(x)
    return next((grain for grain in (1, 1 / 64) if np.array_equal(sizes / grain, np.rint(sizes / grain))), 0)


def _error_of_sum(dtype, total, inherited, steps, grain):
    """The bound for terms that come to `total` in magnitude, and pass through `steps` roundings each."""
    info = np.finfo(dtype)
    error = inherited + steps * ((total + inherited) * float(info.eps) + float(info.smallest_subnormal))
    error = np.where((inherited == 0) & (total < grain / float(info.eps)), 0, error)
    return np.where(total + error < float(info.max), error, np.inf)


def _product(value, x, add_up):
    info, sizes = np.finfo(x.dtype), _finite_magnitude(x)
    sizes = np.where(sizes == 0, 1, sizes)
    roundings = np.where(np.frexp(sizes)[0] == 0.5, 0, 2 * float(info.eps))
    relative = np.expm1(add_up(np.where(x.error > 0, x.error / magnitude(x.value) + info.eps, 0) + roundings))
    error = np.where(relative > 0, 2 * relative * magnitude(value) + bounded.rounding(value), 0)
    stays_in_range = add_up(np.abs(np.log2(sizes))) < info.maxexp - 8  # in whatever order
    return Bounded(value, np.where(stays_in_range & (relative < 0.5), error, np.inf), x.loose_zeros)


def _position(function, x, sign, axes):
    value = function(x.value, **axes)
    if x.is_exact:
        return Bounded(value)
    scores = sign * x.value.astype(np.float64)
    to_beat = np.max(scores - x.error, axis=axes["axis"], keepdims=True)
    is_clear = (np.sum(scores + x.error >= to_beat, **axes) == 1) & ~np.any(x.unknown, **axes)
    return Bounded(value, np.where(is_clear | ~np.any(x.error, **axes), 0, np.inf))
