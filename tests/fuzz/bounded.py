"""NumPy's answer with a bound, for each element, on how far a right answer may be from it."""

import itertools
from dataclasses import dataclass

import numpy as np

from lazytensor.graph.scalar_ops import OPS
from tests.fuzz.namespaces import Plain

ULPS = 8  # four of ours, and four of NumPy's
NARROW = 0.01
# Over a box of operands these are extreme at its corners, or at zero. Others need a narrow box.
MONOTONIC = {
    *("add", "subtract", "multiply", "negative", "positive", "copy", "stop_gradient", "abs", "square"),
    *("maximum", "minimum", "floor", "ceil", "trunc", "rint", "sign", "sqrt", "isnan", "isinf", "isfinite"),
    *("exp", "exp2", "expm1", "log", "log1p", "logaddexp", "tanh", "sinh", "asinh", "atan", "sigmoid", "erf"),
    *("less", "less_equal", "greater", "greater_equal", "astype"),
}


@dataclass
class Bounded:
    """An `error` of 0 asks for the very bits, and an infinite one allows anything, even NaN."""

    value: np.ndarray
    error: np.ndarray | float = 0.0
    loose_zeros: bool = False  # a zero may have either sign

    def __post_init__(self):
        self.value = np.asarray(self.value)
        self.shape, self.dtype = self.value.shape, self.value.dtype
        self.is_exact = not np.any(self.error)
        if not self.is_exact:
            limit = np.finfo(self.dtype).max if self.dtype.kind == "f" else -1
            is_bounded = (self.error == 0) | (magnitude(self.value) + self.error < limit)
            self.error = np.where(is_bounded, self.error, np.inf)
        self.error = np.broadcast_to(np.float64(0) if self.is_exact else self.error, self.shape)
        self.loose_zeros = self.dtype.kind == "f" and (self.loose_zeros or not self.is_exact)

    @property
    def unknown(self):
        return np.isinf(self.error)

    def ends(self):
        """The least and the greatest that each element may be."""
        x = self.value
        if not self.loose_zeros or (self.is_exact and x.all()):
            return [x]
        error = np.where(self.unknown, 0, self.error)
        # Rounding to the dtype cannot pass over a number of that dtype.
        low, high = (x - error).astype(x.dtype), (x + error).astype(x.dtype)
        return [np.where(low == 0, -np.abs(low), low), np.where(high == 0, np.abs(high), high)]

    @np.errstate(all="ignore")
    def rejects(self, found):
        """Where `found` is not a right answer."""
        if self.dtype.kind == "c":
            parts = [Bounded(part(self.value), self.error, loose_zeros=True) for part in (np.real, np.imag)]
            return parts[0].rejects(found.real) | parts[1].rejects(found.imag)
        if self.dtype.kind != "f":
            return (found.view(f"u{found.itemsize}") != self.value.view(f"u{found.itemsize}")) & ~self.unknown
        same = (found == self.value) & (self.loose_zeros | (np.signbit(found) == np.signbit(self.value)))
        close = (self.error > 0) & (distance(found, self.value) <= self.error)
        return ~(same | close | (np.isnan(found) & np.isnan(self.value)))

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, Bounded) and not part.is_exact for part in parts):
            return Bounded(self.value[tuple(map(value_of, parts))], np.inf)
        key = tuple(map(value_of, parts))
        return Bounded(self.value[key], 0.0 if self.is_exact else self.error[key], self.loose_zeros)

    def __add__(self, other):
        return scalar("add", self, other)

    def __sub__(self, other):
        return scalar("subtract", self, other)

    def __mul__(self, other):
        return scalar("multiply", self, other)

    def __truediv__(self, other):
        return scalar("divide", self, other)

    def __mod__(self, other):
        return scalar("remainder", self, other)

    def __gt__(self, other):
        return scalar("greater", self, other)


def value_of(x):
    return x.value if isinstance(x, Bounded) else x


def error_of(x):
    return x.error if isinstance(x, Bounded) else 0.0


def has_loose_zeros(*operands):
    return any(isinstance(x, Bounded) and x.loose_zeros for x in operands)


def magnitude(x):
    return np.abs(np.asarray(x, np.float64))


def distance(a, b):
    """How far apart the elements are: 0 between two NaNs, and infinite between a NaN and a number."""
    if a.dtype.kind != "f":
        return np.where(a == b, 0, np.inf)
    apart = np.abs(a.astype(np.float64) - b)
    if np.isfinite(apart).all():
        return apart
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(apart), np.inf, apart))


def rounding(value):
    """At least a unit in the last place of each finite element."""
    info = np.finfo(value.dtype)
    return np.where(
        np.isfinite(value), magnitude(value) * float(info.eps) + float(info.smallest_subnormal), 0
    )


def scalar(name, *operands):
    """A row of the op table. A new row needs nothing here, unless NumPy leaves some of it undefined."""

    def function(*values):
        result = np.asarray(getattr(Plain(), name)(*values))
        if result.dtype == np.float16:
            return function(*[np.asarray(x, np.float32) for x in values])
        return result

    values = [value_of(x) for x in operands]
    value = function(*values)
    error = _spread(function, value, operands)
    is_float, perturbed = value.dtype.kind == "f", sum(map(error_of, operands)) > 0
    if name not in MONOTONIC and np.any(perturbed):
        error = np.where(perturbed & _may_hide_a_jump(name, value, error, operands), np.inf, error)
    if is_float and np.any(perturbed):
        error = 2 * error + np.where(perturbed, rounding(value), 0)
        error = np.where(perturbed & ~np.isfinite(value), np.inf, error)
    if is_float and not OPS[name].exact:
        error = error + ULPS * rounding(value)
    if name == "logaddexp":  # NumPy too adds a logarithm to the greater operand, and the two may cancel
        error = error + ULPS * rounding(np.clip(np.maximum(*values), -1, 0).astype(value.dtype))
    if name in ("gammaln", "digamma"):  # left of zero each is a difference of two terms, which may cancel
        term = np.where(values[0] < 0, np.maximum(np.abs(function(1 - values[0])), 1), 0)
        error = error + ULPS * rounding(term.astype(value.dtype))
    if name in _UP_TO_THE_PLATFORM:
        error = np.where(_UP_TO_THE_PLATFORM[name](*values), np.inf, error)
    return Bounded(
        value, error, has_loose_zeros(*operands) or name in ("maximum", "minimum", "chain", "absorb")
    )


def astype(x, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return scalar("not_equal", x, 0)
    value = x.value.astype(dtype)
    error = _spread(lambda end: end.astype(dtype), value, [x])
    if x.dtype.kind == "f" and dtype.kind != "f":
        whole, info = np.trunc(x.value.astype(np.float64)), np.iinfo(dtype)
        fits = (whole - x.error >= info.min) & (whole + x.error < float(info.max + 1))
        error = np.where(fits & (x.error < 1), error, np.inf)
    return Bounded(value, error, x.loose_zeros)


def where(condition, yes, no):
    condition = astype(condition, bool)
    value = np.where(condition.value, value_of(yes), value_of(no))
    for choice in (yes, no):
        if type(choice) is int:
            value.dtype.type(choice)  # raises if it does not fit, as lazytensor does; np.where would wrap
    error = np.where(condition.value, error_of(yes), error_of(no)) + condition.error
    return Bounded(value, error, has_loose_zeros(yes, no))


def _spread(function, value, operands):
    """How far the result moves between the corners of the box that the operands lie in."""
    error = 0.0
    ends = [x.ends() if isinstance(x, Bounded) else [x] for x in operands]
    if any(len(each) > 1 for each in ends):
        for corner in itertools.product(*ends):
            error = np.maximum(error, distance(function(*corner), value))
    for x in operands:
        if isinstance(x, Bounded) and not x.is_exact:
            error = np.where(x.unknown, np.inf, error)
    return error


def _may_hide_a_jump(name, value, error, operands):
    """Where a pole, a jump or a whole period could lie between the corners."""
    doubtful = np.zeros(value.shape, bool)
    if name in ("equal", "not_equal", "nextafter"):
        a, b = operands
        apart = magnitude(np.subtract(value_of(a), value_of(b), dtype=np.float64))
        return apart <= 2 * (error_of(a) + error_of(b))
    if name == "divide":
        return error_of(operands[1]) > NARROW * magnitude(value_of(operands[1]))
    if name == "remainder":
        doubtful |= scalar("floor_divide", *operands).error >= 1
    for x in operands:
        doubtful |= error_of(x) > NARROW * np.minimum(magnitude(value_of(x)), 1)
    return doubtful | (error > 10 * NARROW * magnitude(value))


# Where NumPy's answer differs between machines, or between its own loops.
_UP_TO_THE_PLATFORM = {
    "signbit": np.isnan,
    "copysign": lambda a, b: np.isnan(b),
    "reciprocal": lambda a: (a == 0) & (a.dtype.kind != "f"),
    "pow": lambda a, b: np.isneginf(a) & (b == 0.5),
    "nextafter": lambda a, b: (a == 0) & (b == 0),
}
