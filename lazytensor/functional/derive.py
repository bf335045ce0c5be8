"""Reverse-mode derivatives: of recorded Tensors, and of functions."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.functional.variables import Differentiated, check_float, check_real
from lazytensor.graph import build
from lazytensor.graph.control import Loop, Rule
from lazytensor.graph.effects import completed
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node
from lazytensor.programs.jit import Jitted
from lazytensor.tensor import scopes
from lazytensor.tensor.arrays import is_array_like
from lazytensor.tensor.escapes import escape_of, predates
from lazytensor.tensor.evaluation import results
from lazytensor.tensor.history import (
    EnteredValue,
    Variable,
    carries_gradient,
    history_of,
    next_serial,
    will_materialise,
)
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, as_tensor, is_written, node_of, tensor_like, variable_of
from lazytensor.transforms.float_checks import is_checked
from lazytensor.transforms.reverse import pullback, pullback_beside

# The lines at which numbers have entered a loss that was differentiated.
_cleared: set[Origin | None] = set()


def gradients(y: Tensor, xs: Any) -> Any:
    """The gradient of the scalar `y` by each Tensor in `xs`, nested as `xs` is.

    An `x` that `y` does not depend on gets zeros. Ask before evaluating `y` or anything between `xs`
    and it, because evaluation drops history.
    """
    if not isinstance(y, Tensor):
        raise TypeError(
            f"{user_line()}: lt.gradients needs y as a Tensor, not a {type(y).__name__}. "
            "To differentiate a function, use lt.grad"
        )
    _check_scalar(y, "y")
    leaves, structure = tree.flatten(xs)
    for path, x in zip(structure.paths(), leaves, strict=True):
        if not isinstance(x, Tensor):
            raise TypeError(
                f"{user_line()}: xs{path} is a {type(x).__name__}, but gradients follow Tensors. "
                "Make it one with lt.asarray before computing y from it"
            )
        check_float(x, f"xs{path}")
        if variable_of(x).is_bypassed:
            raise LazyTensorError(
                f"{user_line()}: xs{path} is a view, whose elements a loop reads from the array behind it. "
                "Make it with .copy(), or use lt.grad"
            )
    # What came before the oldest x cannot depend on any, and in a training loop it is all the earlier steps.
    since = min([variable_of(x).since for x in leaves], default=0)
    order = topological_order([node_of(y)], stops_at=lambda node: history_of(node).serial <= since)
    earlier = [
        node for node in order if history_of(node).serial <= since and not isinstance(node, Loop | Rule)
    ]
    groups = _nodes_of(leaves, node_of(y), structure, since)
    with scopes.child("internal", pinned=True):
        wrt = [node for group in groups for node in group]
        parts = iter(pullback([node_of(y)], [_seed(y, earlier)], wrt, earlier))
        totals = [
            functools.reduce(functools.partial(build.apply, "add"), [next(parts) for _ in g]) for g in groups
        ]
        for node in totals:
            history_of(node).is_trained = True
        slopes = list(map(Tensor, totals))
    _end_long_training(leaves, slopes)
    return structure.unflatten(slopes)


def _end_long_training(xs: Sequence[Tensor], slopes: Sequence[Tensor]) -> None:
    """Drop the history of earlier steps now, if it would otherwise evaluate itself within the next loss."""
    trained = [node_of(x) for x in xs if history_of(node_of(x)).is_trained]
    if not trained:
        return
    deepest = max([node_of(slope) for slope in slopes], key=lambda node: history_of(node).depth)
    if will_materialise(deepest, max(history_of(node).depth for node in trained)):
        variables = [history_of(x).variable for x in topological_order(trained) if history_of(x).is_trained]
        owners = [variable.owner() for variable in variables if variable and variable.owner]
        results([*slopes, *[x for x in owners if x is not None]], "lt.gradients()")
        for slope in slopes:
            history_of(node_of(slope)).cut = next_serial()


def _seed(y: Tensor, leaves: Sequence[Node] = ()) -> Node:
    seed: Node = build.constant(1, y.dtype)
    if is_checked(topological_order([node_of(y)], leaves)):  # a NaN in the value is found first, even unread
        seed = build.require(seed, completed(node_of(y)), ValueError, "a check failed")
    return seed


def _nodes_of(xs: Sequence[Tensor], y: Node, structure: tree.Structure, since: int) -> list[list[Node]]:
    """The nodes through which `y` sees each `x`: two, if it was used both before and after evaluation."""
    positions = {variable_of(x): position for position, x in enumerate(xs)}
    oldest = min(positions, key=lambda variable: variable.serial, default=None)
    found: defaultdict[Variable | None, list[Node]] = defaultdict(list)
    overwritten: set[int] = set()
    entries: list[EnteredValue] = []
    written = [x for x in xs if is_written(x)]
    seen, stack = {y}, [y]
    while stack:
        node = stack.pop()
        history = history_of(node)
        if history.variable in positions:
            found[history.variable].append(node)
        if history.holder is not None:
            overwritten.add(id(history.holder()))
        if not carries_gradient(node) or (
            history.serial <= since and all(found[variable_of(x)] for x in written)
        ):
            continue
        if history.variable not in positions:
            entries += history.entries + (history.sources.entries if history.sources else ())
        if history.sources and oldest:
            lost = [oldest] if oldest.serial <= history.sources.horizon else history.sources.living()
            for variable in lost:
                if variable in positions:
                    raise _lost_history(node, f"xs{structure.paths()[positions[variable]]}")
        below = (*node.operands, *node.body.outputs) if isinstance(node, Loop) else node.operands
        fresh = [operand for operand in dict.fromkeys(below) if operand not in seen]
        seen.update(fresh)
        stack += fresh
    for path, x in zip(structure.paths(), xs, strict=True):
        if id(x) in overwritten and not found[variable_of(x)]:
            raise LazyTensorError(
                f"{user_line()}: y depends only on what xs{path} held before it was written to. Call "
                "lt.gradients before the write, or write to a copy"
            )
        _check_entries(variable_of(x), entries, f"xs{path}")
    for variable in positions:
        variable.is_trained = True
    _cleared.update(entry.line for entry in entries)
    return [found[variable_of(x)] or [node_of(x)] for x in xs]


def _check_entries(variable: Variable, entries: Sequence[EnteredValue], name: str) -> None:
    """Refuse numbers that may be made of the variable's value. Training repeats lines that have passed."""
    if (escape := escape_of(variable)) is None:
        return
    for entry in entries:
        is_repeated = variable.is_trained and entry.line in _cleared
        if entry.serial > escape.serial and not is_repeated and not predates(entry.key, escape):
            raise LazyTensorError(
                f"{user_line()}: a value computed from {name} left as a Python or NumPy number at "
                f"{escape.line}, and y uses a number from {entry.line} that may be made of it, whose "
                "gradient would be lost. Keep it a Tensor: use np.stack for a list, NumPy's functions for "
                "math's, and lt.asarray on an argument of a transform. If it is only logged, or is meant "
                "as a constant, read it through lt.stop_gradient, as in float(lt.stop_gradient(v))"
            )


def _lost_history(evaluated: Node, name: str) -> LazyTensorError:
    return LazyTensorError(
        f"{user_line()}: y depends on an array that was evaluated at {evaluated.origin} and may have come "
        f"from {name}, and evaluation drops history (a very long chain evaluates itself). Call lt.gradients "
        "before asking for values, work inside `with lt.Graph():`, or use lt.grad. To treat that array as "
        "a constant, wrap it in lt.stop_gradient"
    )


def _check_scalar(y: Tensor, name: str) -> None:
    if y.shape:
        raise TypeError(
            f"{user_line()}: a gradient is that of a scalar, but {name} has shape {y.shape}. "
            "Reduce it first, as with .sum() or .mean()"
        )
    check_real(y, name)


def stop_gradient(x: Any) -> Any:
    """The same values, which derivatives treat as constants. `x` may be nested."""

    def stopped(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return tensor_like(leaf, build.apply("stop_gradient", node_of(leaf)))
        # A trace must meet the captured array itself, to notice when it changes.
        return leaf.copy() if isinstance(leaf, np.ndarray) and current.scope.trace is None else leaf

    return tree.map(stopped, x)


class _Derivative(Differentiated):
    """The function that `grad` or `value_and_grad` traces."""

    def __init__(self, function: Callable[..., Any], argnums: Any, has_aux: bool, with_value: bool) -> None:
        super().__init__(function, argnums, has_aux)
        self._with_value = with_value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        variables, structure, value, aux = self._run(args, kwargs)
        y = self._scalar(value)
        leaves, nesting = tree.flatten((y, aux))
        beside = [node_of(x) for x in leaves if isinstance(x, Tensor)]
        found, equals = pullback_beside([node_of(y)], [_seed(y)], variables, beside)
        slopes, changed = structure.unflatten(map(Tensor, found)), dict(zip(beside, equals, strict=True))
        y, aux = nesting.unflatten([_as_equal(x, changed) for x in leaves])
        if self._with_value:
            return ((y, aux) if self._has_aux else y), slopes
        return (slopes, aux) if self._has_aux else slopes

    def _scalar(self, value: Any) -> Tensor:
        if not isinstance(value, int | float | complex) and not is_array_like(value):
            raise TypeError(
                f"{user_line()}: a gradient is that of a scalar, but {self.__name__} returned a "
                f"{type(value).__name__}. To return more beside it, return (value, aux) with has_aux=True"
            )
        y = as_tensor(value)
        _check_scalar(y, f"the result of {self.__name__}")
        return y


def _as_equal(leaf: Any, equals: Mapping[Node, Node]) -> Any:
    if not isinstance(leaf, Tensor) or (equal := equals.get(node_of(leaf))) in (None, node_of(leaf)):
        return leaf
    return tensor_like(leaf, equal)


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """The function that gives the gradient of the scalar `fn` by the arguments at `argnums`.

    Each gradient is nested as its argument is. With `has_aux`, `fn` returns `(value, aux)` and the new
    function `(gradient, aux)`. It is traced and compiled as by `jit`.
    """
    return Jitted(_Derivative(fn, argnums, has_aux, with_value=False), private=True)


def value_and_grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """As `grad`, but giving `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""
    return Jitted(_Derivative(fn, argnums, has_aux, with_value=True), private=True)
