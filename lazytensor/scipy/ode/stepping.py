"""What the methods share: the problem, the state between attempts, and the limits on a step's size."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import numpy as xp
from lazytensor import tree
from lazytensor.functional.derive import stop_gradient
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor

SAFETY, LEAST_FACTOR, MOST_FACTOR = 0.9, 0.2, 10.0


class Problem(NamedTuple):
    slope: Callable[[Tensor, Tensor], Tensor]
    jacobian: Any  # a function like `slope`, a constant matrix, or None
    start: Tensor
    end: Tensor
    direction: Tensor
    rtol: Tensor
    atol: Tensor
    max_step: Tensor


class Piece(NamedTuple):
    """The solution over one step: a polynomial of `(t - origin) / width`, in its method's nested form."""

    origin: Tensor
    width: Tensor
    terms: tuple[Tensor, ...]


class Counts(NamedTuple):
    slopes: Tensor
    jacobians: Tensor
    factorisations: Tensor


class State(NamedTuple):
    t: Tensor
    y: Tensor
    size: Tensor  # of the next attempt
    advanced: Tensor  # the last attempt was accepted, or there has been none
    piece: Piece
    counts: Counts
    own: Any  # the method's


class Method:
    """One attempt at a step is one turn of a loop, whether it is accepted or not."""

    error_order: int
    form = "powers"  # of its pieces

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def begin(self, state: State, slope: Tensor) -> State:
        """The state with the method's own part, and a piece that has all its terms."""
        raise NotImplementedError

    def attempt(self, state: State, is_needed: Callable[[Tensor], Any]) -> State:
        """`is_needed(t)` tells whether the piece of a step that ends at `t` will be read."""
        raise NotImplementedError

    def first_state(self, y: Tensor, first_step: Tensor | None) -> State:
        problem, none = self.problem, count(0)
        slope = problem.slope(problem.start, y)
        size = stop_gradient(self._first_size(y, slope) if first_step is None else first_step)
        counts = Counts(count(2 if first_step is None else 1), none, none)
        piece = Piece(problem.start, xp.zeros(()), (y,))
        return self.begin(State(problem.start, y, size, xp.ones((), bool), piece, counts, None), slope)

    def _first_size(self, y: Tensor, slope: Tensor) -> Tensor:
        """Hairer, Nørsett and Wanner's guess, from one step of Euler's method."""
        problem, scale = self.problem, self.scale(y)
        span, height, speed = abs(problem.end - problem.start), rms(y / scale), rms(slope / scale)
        trial = xp.minimum(xp.where((height < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * height / speed), span)
        h = trial * problem.direction
        change = xp.fmax(
            speed, rms((problem.slope(problem.start + h, y + h * slope) - slope) / scale) / trial
        )
        guess = (0.01 / change) ** (1 / (self.error_order + 1))
        guess = xp.where(change <= 1e-15, xp.maximum(1e-6, trial * 1e-3), guess)
        return xp.minimum(xp.minimum(100 * trial, guess), xp.minimum(span, problem.max_step))

    def scale(self, y: Tensor, other: Tensor | None = None) -> Tensor:
        size = abs(y) if other is None else xp.maximum(abs(y), abs(other))
        return tensor(stop_gradient(self.problem.atol + size * self.problem.rtol))

    def _least_size(self, state: State) -> Tensor:
        t = stop_gradient(state.t)
        return tensor(10 * abs(xp.nextafter(t, self.problem.direction * np.inf) - t))

    def limited_size(self, state: State) -> Tensor:
        """Only the first attempt at a step is moved into the limits."""
        most = self.problem.max_step
        moved = xp.where(state.size > most, most, xp.maximum(state.size, self._least_size(state)))
        return xp.where(state.advanced, moved, state.size)

    def can_go_on(self, state: State) -> Tensor:
        return self.limited_size(state) >= self._least_size(state)

    def reach(self, state: State) -> tuple[Tensor, Tensor]:
        """Where the next attempt ends, and whether it had to be cut short."""
        problem = self.problem
        t = state.t + self.limited_size(state) * problem.direction
        excess = problem.direction * (t - problem.end)
        return xp.where(excess >= 0, problem.end, t), excess > 0


def value_of(piece: Piece, t: Any, form: str) -> Any:
    """A piece at `t`. The form says what multiplies all the terms after each one."""
    x, total = (t - piece.origin) / (piece.width + (piece.width == 0)), piece.terms[-1]
    for degree in reversed(range(len(piece.terms) - 1)):
        if form == "newton":
            factor = (x + degree) / (degree + 1)
        else:
            factor = 1 - x if form == "alternating" and degree % 2 else x
        total = piece.terms[degree] + factor * total
    return total


def count(value: Any) -> Tensor:
    return xp.astype(value, np.int64)


def squared(x: Tensor) -> Tensor:
    x = stop_gradient(x)
    return xp.sum(x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x)


def rms(x: Tensor) -> Tensor:
    return xp.sqrt(squared(x)) / math.sqrt(x.size)


def combined(weights: Iterable[Any], vectors: Iterable[Tensor]) -> Tensor:
    """A sum with known weights, of which there may be more than vectors."""
    terms = [float(weight) * x for weight, x in zip(weights, vectors, strict=False) if weight]
    return functools.reduce(operator.add, terms)


def chosen(condition: Tensor, yes: Any, no: Any) -> Any:
    return tree.map(lambda a, b: xp.where(condition, a, b), yes, no)
