"""The logarithm of a sum of exponentials, for `logaddexp.reduce` and `lt.special`."""

import math

from lazytensor.graph import build
from lazytensor.numpy import reductions, ufuncs
from lazytensor.numpy.elementwise import where
from lazytensor.tensor.tensor import Tensor, node_of


def peak(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """What to subtract before `exp`: the greatest element, or 0 if that is not finite. It has no slope."""
    most = reductions.max(x, axes, keepdims=True, initial=-math.inf)
    return Tensor(build.apply("stop_gradient", node_of(where(ufuncs.isfinite(most), most, 0))))


def log_of_sum(
    x: Tensor, axes: tuple[int, ...], weights: Tensor | None = None, *, in_bits: bool = False
) -> tuple[Tensor, Tensor]:
    """The logarithm of the size of `sum(weights * exp(x))`, and the sum's sign. The axes stay, with size 1.

    A weight of zero drops even an infinity or NaN. With `in_bits` the base is two.
    """
    shift = peak(x if weights is None else where(weights == 0, -math.inf, x), axes)
    terms = (ufuncs.exp2 if in_bits else ufuncs.exp)(x - shift)
    if weights is not None:
        terms = where((weights == 0) & ~ufuncs.isfinite(terms), 0, weights * terms)
    # The leading terms are summed apart, so that log1p sees the others however small they are.
    leading, others = (reductions.sum(terms, axes, keepdims=True, where=m) for m in (x == shift, x != shift))
    total = leading + others
    sign = ufuncs.sign(total)
    if weights is None:
        logarithm = ufuncs.log1p(leading - 1 + others)
    else:
        near_one = ufuncs.log1p(sign * leading - 1 + sign * others)
        logarithm = where(abs(abs(total) - 1) < 0.5, near_one, ufuncs.log(abs(total)))
    return shift + (logarithm * math.log2(math.e) if in_bits else logarithm), sign
