"""Reverse-mode derivatives: of recorded Tensors, and of functions."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.frontend.functions.variables import Differentiated, check_float, check_real
from lazytensor.frontend.programs.jit import Jitted
from lazytensor.frontend.tensors import context
from lazytensor.frontend.tensors.arrays import is_array_like
from lazytensor.frontend.tensors.context import current
from lazytensor.frontend.tensors.history import Variable, carries_gradient, history_of
from lazytensor.frontend.tensors.tensor import Tensor, as_tensor
from lazytensor.graph import build
from lazytensor.graph.nodes import Node
from lazytensor.transforms.reverse import pullback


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
    groups = _nodes_of(leaves, y._node, structure)
    with context.changed(pinned=True):
        parts = iter(_slopes(y, [node for group in groups for node in group]))
        totals = [
            functools.reduce(functools.partial(build.apply, "add"), [next(parts) for _ in g]) for g in groups
        ]
        return structure.unflatten(map(Tensor, totals))


def _slopes(y: Tensor, wrt: Sequence[Node]) -> list[Node]:
    return pullback([y._node], [build.constant(1, y.dtype)], wrt)


def _nodes_of(xs: Sequence[Tensor], y: Node, structure: tree.Structure) -> list[list[Node]]:
    """The nodes through which `y` sees each `x`: two, if it was used both before and after evaluation."""
    positions = {x._variable: position for position, x in enumerate(xs)}
    oldest = min(positions, key=lambda variable: variable.serial, default=None)
    found: defaultdict[Variable | None, list[Node]] = defaultdict(list)
    overwritten: set[int] = set()
    seen, stack = {y}, [y]
    while stack:
        node = stack.pop()
        history = history_of(node)
        if history.variable in positions:
            found[history.variable].append(node)
        if history.holder is not None:
            overwritten.add(id(history.holder()))
        if not carries_gradient(node):
            continue
        if history.sources and oldest:
            lost = [oldest] if oldest.serial <= history.sources.horizon else history.sources.living()
            for variable in lost:
                if variable in positions:
                    raise _lost_history(node, f"xs{structure.paths()[positions[variable]]}")
        fresh = [operand for operand in dict.fromkeys(node.operands) if operand not in seen]
        seen.update(fresh)
        stack += fresh
    for path, x in zip(structure.paths(), xs, strict=True):
        if id(x) in overwritten and not found[x._variable]:
            raise LazyTensorError(
                f"{user_line()}: y depends only on what xs{path} held before it was written to. Call "
                "lt.gradients before the write, or write to a copy"
            )
    return [found[x._variable] or [x._node] for x in xs]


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
            return leaf._like(build.apply("stop_gradient", leaf._node))
        # A trace must meet the captured array itself, to notice when it changes.
        return leaf.copy() if isinstance(leaf, np.ndarray) and current.trace is None else leaf

    return tree.map(stopped, x)


class _Derivative(Differentiated):
    """The function that `grad` or `value_and_grad` traces."""

    def __init__(self, function: Callable[..., Any], argnums: Any, has_aux: bool, with_value: bool) -> None:
        super().__init__(function, argnums, has_aux)
        self._with_value = with_value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        variables, structure, value, aux = self._run(args, kwargs)
        y = self._scalar(value)
        slopes = structure.unflatten(map(Tensor, _slopes(y, variables)))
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


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """The function that gives the gradient of the scalar `fn` by the arguments at `argnums`.

    Each gradient is nested as its argument is. With `has_aux`, `fn` returns `(value, aux)` and the new
    function `(gradient, aux)`. It is traced and compiled as by `jit`.
    """
    return Jitted(_Derivative(fn, argnums, has_aux, with_value=False), any_arguments=True)


def value_and_grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """As `grad`, but giving `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""
    return Jitted(_Derivative(fn, argnums, has_aux, with_value=True), any_arguments=True)
