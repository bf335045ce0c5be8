"""Affine forms over bounded integers, and their extremes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from lazytensor.caching import cached_property

# An atom is at most the greatest form of each of its `highs`, and at least the least of each of its `lows`.
Bounds: TypeAlias = Sequence[Sequence["Affine"]]

_MAX_SUBSTITUTIONS = 200
_MAX_ANCESTORS = 64
_serials = itertools.count()


class Atom:
    """An integer that is no affine function of others. In an array, it differs from element to element."""

    __slots__ = ("ancestors", "high", "highs", "is_array", "low", "lows", "serial")

    def __init__(self, low: int, high: int, lows: Bounds, highs: Bounds, is_array: bool) -> None:
        self.low, self.high, self.lows, self.highs, self.is_array = low, high, lows, highs, is_array
        self.serial = next(_serials)
        older = [x.ancestors for bound in (*lows, *highs) for form in bound for x in form.terms]
        self.ancestors: frozenset[int] = frozenset([self.serial]).union(*older)
        if len(self.ancestors) > _MAX_ANCESTORS:  # a long chain would take quadratic time
            self.lows, self.highs, self.ancestors = (), (), frozenset([self.serial])


def atom(low: int, high: int, lows: Bounds = (), highs: Bounds = (), is_array: bool = False) -> Affine:
    return Affine({Atom(low, high, lows, highs, is_array): 1})


class Affine:
    """`constant + sum(atom * coefficient)`. It is immutable, and compares by value."""

    def __init__(self, terms: dict[Atom, int], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and (self.constant, self.terms) == (other.constant, other.terms)

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        terms = {x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in self.terms | other.terms}
        return Affine({x: c for x, c in terms.items() if c}, self.constant + other.constant)

    def __mul__(self, factor: int) -> Affine:
        return Affine({x: c * factor for x, c in self.terms.items() if factor}, self.constant * factor)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    @cached_property
    def high(self) -> int:
        return self._highest([_MAX_SUBSTITUTIONS])

    @cached_property
    def low(self) -> int:
        return -(-self).high

    def _highest(self, budget: list[int]) -> int:
        if len(self.terms) < 2 or budget[0] <= 0:
            return self.constant + sum([c * (x.high if c > 0 else x.low) for x, c in self.terms.items()])
        newest = max(self.terms, key=lambda x: x.serial)
        factor = self.terms[newest]
        rest = Affine({x: c for x, c in self.terms.items() if x is not newest}, self.constant)
        best = rest._highest(budget) + factor * (newest.high if factor > 0 else newest.low)
        if not all(newest.ancestors.isdisjoint(x.ancestors) for x in rest.terms):
            for bound in newest.highs if factor > 0 else newest.lows:
                budget[0] -= len(bound)
                best = min(best, max([(rest + form * factor)._highest(budget) for form in bound]))
        return best

    def depends_on(self, other: Affine) -> bool:
        return any(y.serial in x.ancestors for x in self.terms for y in other.terms)

    def moved(self, is_array: bool) -> Affine:
        """The form of an element at some other position of the array that has this one."""

        def fixed(bounds: Bounds) -> Bounds:
            return [each for each in bounds if not any(x.is_array for form in each for x in form.terms)]

        terms = {
            Atom(x.low, x.high, fixed(x.lows), fixed(x.highs), is_array) if x.is_array else x: c
            for x, c in self.terms.items()
        }
        return Affine(terms, self.constant)
