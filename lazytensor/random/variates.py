"""The variates that all others are made of. Each element is a function of a key and of its own position."""

from __future__ import annotations

import math
from typing import NamedTuple

from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT32, FLOAT64, INT32, DType
from lazytensor.graph.shapes import Shape, element_count, is_static
from lazytensor.graph.terms import Term, f
from lazytensor.tensor.streams import KEY


class Noise(NamedTuple):
    """An array of random bits. Two variates of one Noise are not independent: `split` it first."""

    key: Term
    shape: Shape

    def split(self, count: int) -> list[Noise]:
        return [Noise(f.threefry(self.key, number), self.shape) for number in range(count)]

    def bits(self, second: bool = False) -> Term:
        """64 random bits for each element, or the `second` 64."""
        counter = _flat_positions(self.shape).cast(KEY)
        return f.threefry(self.key, f.bitwise_invert(counter) if second else counter)


def _flat_positions(shape: Shape) -> Term:
    if is_static(shape):
        return Term(build.iota(element_count(shape))).reshaped(1, *shape)
    flat = Term(build.iota(shape[0]))
    for size in shape[1:]:
        flat = (flat * Term(build.size_of(size))).column + Term(build.iota(size))
    return flat


def _fraction(words: Term, first: int, count: int, dtype: DType) -> Term:
    """`count` bits from bit `first` up, as a fraction. Only 32-bit integers convert in every vector unit."""
    return f.bitwise_and(words >> first, (1 << count) - 1).cast(INT32).cast(dtype) * 2.0**-count


def _unit(words: Term, dtype: DType) -> Term:
    if dtype == FLOAT32:
        return _fraction(words, 40, 24, dtype)
    return _fraction(words, 38, 26, dtype) + _fraction(words, 11, 27, dtype) * 2.0**-26


def uniform(noise: Noise, dtype: DType = FLOAT64) -> Term:
    """The multiples of 2**-53, or for float32 of 2**-24, in [0, 1)."""
    return _unit(noise.bits(), dtype)


def open_uniform(noise: Noise) -> Term:
    """The odd multiples of 2**-53 in (0, 1), for functions that are infinite at the ends."""
    return _unit(f.bitwise_or(noise.bits(), 1 << 11), FLOAT64)


def _exponential(words: Term, dtype: DType) -> Term:
    if dtype == FLOAT32:  # small fractions keep 31 bits, which lengthens the tail
        return 0 - f.log(_fraction(words, 33, 31, dtype) + 2.0**-32)
    return 0 - f.log(1 - _unit(words, dtype))


def exponential(noise: Noise, dtype: DType = FLOAT64) -> Term:
    return _exponential(noise.bits(), dtype)


def normal(noise: Noise, dtype: DType = FLOAT64) -> Term:
    """By the method of Box and Muller, which has no branch."""
    words = noise.bits()
    turn = _fraction(words, 0, 24, dtype) if dtype == FLOAT32 else _unit(noise.bits(second=True), dtype)
    return f.sqrt(_exponential(words, dtype) * 2) * f.cos(turn * (2 * math.pi))


def below(noise: Noise, span: Term, narrow: bool) -> Term:
    """Integers under the uint64 `span`, where 0 stands for 2**64. A `narrow` span is at most 2**32.

    They are `span` times a fraction of 64 or else 128 bits, so no chance is off by a part in 2**32.
    """
    words = noise.bits()
    if narrow:
        low, high = _halves(words)
        return (high * span + (low * span >> 32)) >> 32
    spill = _upper_product(noise.bits(second=True), span)
    carry = words * span + spill < spill
    return f.where(f.equal(span, 0), words, _upper_product(words, span) + carry)


def _halves(x: Term) -> tuple[Term, Term]:
    return f.bitwise_and(x, 0xFFFFFFFF), x >> 32


def _upper_product(a: Term, b: Term) -> Term:
    """The upper 64 bits of the 128 in `a * b`."""
    (a0, a1), (b0, b1) = _halves(a), _halves(b)
    low, high = _halves(a1 * b0 + (a0 * b0 >> 32))
    return a1 * b1 + high + ((a0 * b1 + low) >> 32)
