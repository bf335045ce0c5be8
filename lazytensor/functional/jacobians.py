"""Whole Jacobians and Hessians: one directional derivative for each row or column, all at once."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.variables import Differentiated, check_float, result_tensors
from lazytensor.functional.vmap import vmap
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import SymbolicSize, element_count
from lazytensor.programs.jit import Jitted
from lazytensor.tensor.tensor import Tensor, node_of
from lazytensor.transforms.forward import pushforward
from lazytensor.transforms.reverse import pullback_beside


def jacobian(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """The function that gives the derivative of every element of `fn`'s result by every one at `argnums`.

    In place of each array `y` of the result stands the argument's nesting, with for each `x` an array of
    shape `y.shape + x.shape` and `x`'s dtype. With `has_aux`, `fn` returns `(value, aux)` and the new
    function `(jacobian, aux)`. Of forward and reverse mode, it uses the cheaper one that is possible.
    Either the arguments or the results may be complex, but not both.
    """
    return Jitted(_Jacobian(fn, argnums, has_aux), private=True)


def hessian(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """The `jacobian` of the `jacobian` of `fn`."""
    return jacobian(jacobian(fn, argnums, has_aux), argnums, has_aux)


class _Jacobian(Differentiated):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        variables, structure, value, aux = self._run(args, kwargs)
        outputs, nesting = result_tensors(value, self.__name__)
        for path, y in zip(nesting.paths(), outputs, strict=True):
            check_float(y, f"result{path} of {self.__name__}")
        blocks = _blocks([node_of(y) for y in outputs], variables)
        found = nesting.unflatten([structure.unflatten(map(Tensor, row)) for row in blocks])
        return (found, aux) if self._has_aux else found


def _blocks(outputs: Sequence[Node], variables: Sequence[Node]) -> list[list[Node]]:
    has_complex_outputs = any(y.dtype.kind == "c" for y in outputs)
    if any(x.dtype.kind == "c" for x in variables):
        if has_complex_outputs:
            raise TypeError(
                f"{user_line()}: no matrix holds the derivatives of complex results by complex arguments. "
                "Pass or return the real and imaginary parts. For a holomorphic f, that of f(z).real is f'(z)"
            )
        return _by_rows(outputs, variables)
    if not has_complex_outputs:
        return _real_blocks(outputs, variables)
    parts = [part for y in outputs for part in (build.real(y), build.imag(y))[: 1 + (y.dtype.kind == "c")]]
    rows = iter(_real_blocks(parts, variables))
    return [
        [build.apply("complex", *pair) for pair in zip(next(rows), next(rows), strict=True)]
        if y.dtype.kind == "c"
        else next(rows)
        for y in outputs
    ]


def _real_blocks(outputs: Sequence[Node], variables: Sequence[Node]) -> list[list[Node]]:
    modes = [_by_columns, _by_rows] if _count(variables) <= _count(outputs) else [_by_rows, _by_columns]
    obstacles: list[LazyTensorError] = []
    for mode in modes:
        try:
            return mode(outputs, variables)
        except LazyTensorError as error:  # a custom_vjp, or a named size
            obstacles.append(error)
    first, second = obstacles
    if str(first) == str(second):
        raise first
    raise LazyTensorError(
        f"{user_line()}: neither forward nor reverse mode can give this Jacobian. Remove one of these "
        f"obstacles:\n  {first}\n  {second}"
    )


def _count(nodes: Sequence[Node]) -> float:
    named = any(isinstance(size, SymbolicSize) for node in nodes for size in node.shape)
    return math.inf if named else sum(element_count(node.shape) for node in nodes)


def _by_rows(outputs: Sequence[Node], variables: Sequence[Node]) -> list[list[Node]]:
    return _along_each_element(outputs, lambda units: pullback_beside(outputs, units, variables, ())[0])


def _by_columns(outputs: Sequence[Node], variables: Sequence[Node]) -> list[list[Node]]:
    columns = _along_each_element(
        variables, lambda units: pushforward(outputs, dict(zip(variables, units, strict=True)))[1]
    )

    def block(column: Node, x: Node) -> Node:
        axes = range(len(column.shape))
        return build.cast(build.permute(column, [*axes[len(x.shape) :], *axes[: len(x.shape)]]), x.dtype)

    return [
        [block(column[row], x) for column, x in zip(columns, variables, strict=True)]
        for row in range(len(outputs))
    ]


def _along_each_element(
    nodes: Sequence[Node], derive: Callable[[list[Node]], list[Node]]
) -> list[list[Node]]:
    """For each of `nodes`, what `derive` gives for a 1 in each of its elements, with its axes leading."""
    ends = list(itertools.accumulate([element_count(node.shape) for node in nodes], initial=0))
    spans = list(zip(nodes, itertools.pairwise(ends), strict=True))

    def one_lane(lane: Tensor) -> list[Tensor]:
        units = []
        for node, (start, stop) in spans:
            numbers = build.apply("add", build.iota(stop - start), build.constant(start, INT64))
            unit = build.cast(build.apply("equal", numbers, node_of(lane)), node.dtype)
            units.append(build.reshape(unit, node.shape))
        return [*map(Tensor, derive(units))]

    stacks = [node_of(stack) for stack in vmap(one_lane)(Tensor(build.iota(ends[-1])))]
    return [
        [
            build.reshape(build.slice_axis(each, 0, slice(*span)), node.shape + each.shape[1:])
            for each in stacks
        ]
        for node, span in spans
    ]
