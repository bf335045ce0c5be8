"""Index arithmetic: affine sums, with division and remainder simplified by known bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias


class Var(NamedTuple):
    """An integer from `low` to `high`, both included.

    Its role is "axis" for a stage's axis, "loop" for a loop's counter, "start" for where the tile
    starts along a tiled axis, and "share" for which task along that axis is running.
    """

    role: str
    number: int
    low: int
    high: int


class Division(NamedTuple):
    """A quotient or remainder. The dividend is never negative, so C and Python agree on it."""

    dividend: Index
    divisor: int
    remainder: bool

    @property
    def low(self) -> int:
        return 0 if self.remainder else self.dividend.low // self.divisor

    @property
    def high(self) -> int:
        return self.divisor - 1 if self.remainder else self.dividend.high // self.divisor


class Lookup(NamedTuple):
    """An index that comes from data, already checked to be within these bounds."""

    value: Any  # a Value, which is built on Index
    low: int
    high: int
    is_uniform: bool = False


Atom: TypeAlias = Var | Division | Lookup


class Index:
    """`constant + sum(atom * coefficient)`. It is immutable and compares by value."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: dict[Atom, int], constant: int = 0) -> None:
        self.terms = terms
        self.constant = constant
        self._hash: int | None = None

    @staticmethod
    def of(what: Atom | int) -> Index:
        return Index({}, what) if isinstance(what, int) else Index({what: 1})

    @staticmethod
    def dot(indices: Iterable[Index], coefficients: Iterable[int], constant: int = 0) -> Index:
        terms: dict[Atom, int] = {}
        for index, scale in zip(indices, coefficients, strict=True):
            constant += index.constant * scale
            for atom, coefficient in index.terms.items():
                terms[atom] = terms.get(atom, 0) + coefficient * scale
        return Index({atom: total for atom, total in terms.items() if total}, constant)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __repr__(self) -> str:
        return f"Index({self.terms}, {self.constant})"

    @property
    def low(self) -> int:
        return self.constant + sum([c * (atom.low if c > 0 else atom.high) for atom, c in self.terms.items()])

    @property
    def high(self) -> int:
        return self.constant + sum([c * (atom.high if c > 0 else atom.low) for atom, c in self.terms.items()])

    @property
    def is_affine(self) -> bool:
        return all(type(atom) is Var for atom in self.terms)

    @property
    def is_strided(self) -> bool:
        """Whether it is affine, apart from offsets that are the same all through a stage."""
        return all(type(atom) is Var or (type(atom) is Lookup and atom.is_uniform) for atom in self.terms)

    def coefficient(self, var: Var) -> int:
        return self.terms.get(var, 0)

    def atoms(self) -> Iterator[Atom]:
        """Every atom, those inside divisions too."""
        for atom in self.terms:
            yield atom
            if isinstance(atom, Division):
                yield from atom.dividend.atoms()

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other) if other else self
        return Index.dot((self, other), (1, 1))

    def __sub__(self, other: Index | int) -> Index:
        return self + -other if isinstance(other, int) else Index.dot((self, other), (1, -1))

    def __mul__(self, scale: int) -> Index:
        return self if scale == 1 else Index.dot((self,), (scale,))

    def __floordiv__(self, divisor: int) -> Index:
        whole, rest = self._split(divisor)
        if rest.high < divisor:
            return whole
        if factor := rest._common_factor(divisor):
            return whole + rest._split(factor)[0] // (divisor // factor)
        for atom, coefficient in rest.terms.items():
            if isinstance(atom, Division) and not atom.remainder and coefficient == 1:
                merged = atom.dividend + (rest - Index.of(atom)) * atom.divisor
                return whole + merged // (atom.divisor * divisor)
        return whole + Index.of(Division(rest, divisor, False))

    def __mod__(self, divisor: int) -> Index:
        rest = self._split(divisor)[1]
        if rest.high < divisor:
            return rest
        if factor := rest._common_factor(divisor):
            coarse, fine = rest._split(factor)
            return coarse % (divisor // factor) * factor + fine
        return Index.of(Division(rest, divisor, True))

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """`whole` and `rest` with `self == whole * divisor + rest` and `0 <= rest.low < divisor`."""
        whole = {atom: c // divisor for atom, c in self.terms.items() if c % divisor == 0}
        rest = Index({atom: c for atom, c in self.terms.items() if c % divisor}, self.constant)
        carry = rest.low // divisor
        return Index(whole, carry), rest - carry * divisor

    def _common_factor(self, divisor: int) -> int | None:
        """A factor of the divisor below which the terms never carry, so that both can be divided by it."""
        factors = {math.gcd(coefficient, divisor) for coefficient in self.terms.values()} - {1}
        return next((f for f in sorted(factors, reverse=True) if self._split(f)[1].high < f), None)

    def recombined(self) -> Index:
        """With `x // k * k + x % k` as `x` again, as when a reshape reads contiguous memory."""
        remainders = [atom for atom in self.terms if isinstance(atom, Division) and atom.remainder]
        if not remainders:
            return self
        expanded = self
        for atom in remainders:
            as_quotient = atom.dividend - atom.dividend // atom.divisor * atom.divisor
            expanded += (as_quotient - Index.of(atom)) * self.terms[atom]
        return expanded.recombined() if expanded.divisions() < self.divisions() else self

    def divisions(self) -> int:
        return sum(isinstance(atom, Division) for atom in self.atoms())

    def substituted(self, replace: Callable[[Var | Lookup], Index]) -> Index:
        def replaced(atom: Atom) -> Index:
            if not isinstance(atom, Division):
                return replace(atom)
            dividend = atom.dividend.substituted(replace)
            return dividend % atom.divisor if atom.remainder else dividend // atom.divisor

        return Index.dot(map(replaced, self.terms), self.terms.values(), self.constant)


ZERO = Index({})


def dense_strides(shape: Iterable[int]) -> tuple[int, ...]:
    """The strides, in elements, of a C-ordered array."""
    strides, stride = [], 1
    for size in reversed(tuple(shape)):
        strides.append(stride)
        stride *= size
    return tuple(reversed(strides))


def reshaped(position: tuple[Index, ...], shape: tuple[int, ...], into: tuple[int, ...]) -> tuple[Index, ...]:
    """Where the element at `position` in `shape` is when the same elements have the shape `into`."""
    if [size for size in shape if size != 1] == [size for size in into if size != 1]:
        remaining = (index for index, size in zip(position, shape, strict=True) if size != 1)
        return tuple(ZERO if size == 1 else next(remaining) for size in into)
    flat = Index.dot(position, dense_strides(shape))
    # Recombining can remove divisions, but it can also hide the bounds that would.
    ways = [
        tuple(each // stride % size for stride, size in zip(dense_strides(into), into, strict=True))
        for each in dict.fromkeys([flat.recombined(), flat])
    ]
    return min(ways, key=lambda way: sum(index.divisions() for index in way))
