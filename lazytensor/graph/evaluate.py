"""The reference evaluator: what each kind of node means, in NumPy."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.complex_maps import map_in_parts
from lazytensor.graph.control import RAGGED, Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import INT64, Array, is_inexact
from lazytensor.graph.effects import effects_first
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import by_parts
from lazytensor.graph.shapes import RunTimeSize, Shape, known

# For complex numbers, NumPy's versions lose digits or depart from the array API standard's special cases.
_BY_OUR_FORMULAS = frozenset(("expm1", "log1p", "sign", "tanh"))


def evaluate(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    """The outputs of a graph without named sizes: fresh, writable, C-ordered and sharing no memory."""
    with np.errstate(all="ignore"):
        values = _Walk(graph).outputs(arrays)

    taken = {id(array) for array in arrays}
    results = []
    for node, value in zip(graph.outputs, values, strict=True):
        if value.base is not None or id(value) in taken or not value.flags.carray:
            value = np.array(value, node.dtype, order="C")
        taken.add(id(value))
        results.append(value)
    return results


class _Walk:
    """A graph's nodes in order, worked out once however many steps of a loop evaluate them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._order = effects_first(Graph(graph.outputs, graph.inputs)).nodes
        self._reads = Counter([*[x for node in self._order for x in node.needs], *graph.outputs])
        self._bodies = {node: _Walk(node.body) for node in self._order if isinstance(node, Loop)}

    def outputs(self, arrays: Sequence[Array]) -> list[Array]:
        values: dict[Node, Array] = dict(zip(self._graph.inputs, arrays, strict=True))
        results: dict[Node, list[Array]] = {}
        unread = dict(self._reads)
        for node in self._order:
            if node in values:
                continue
            operands = [values[operand] for operand in node.operands]
            if isinstance(node, Loop):
                values[node], results[node] = self._bodies[node].repeated(node, operands)
            elif isinstance(node, Rule):
                values[node], results[node] = np.zeros(()), operands
            elif isinstance(node, Result | Ruled):
                values[node] = results[node.operands[0]][node.position]
            else:
                values[node] = value_of(node, operands, _sized(node.shape, values) if node.lengths else None)
            for operand in node.needs:
                unread[operand] -= 1
                if not unread[operand]:
                    values.pop(operand, None)
                    results.pop(operand, None)
        return [values[node] for node in self._graph.outputs]

    def repeated(self, loop: Loop, operands: Sequence[Array]) -> tuple[Array, list[Array]]:
        """Run this graph as the body of `loop`, and give the number of steps and the results."""
        count, carries, sequences, invariants = loop.split(operands)
        stacks: list[dict[int, Array]] = [{} for _ in loop.body.outputs[loop.carries :]]
        done = 0
        for step in range(int(count))[:: -1 if loop.reverse else 1]:
            if loop.stops and not carries[0]:
                break
            rows = [sequence[step, ...] for sequence in sequences]
            outputs = self.outputs([np.array(step, INT64), *carries, *rows, *invariants])
            carries = outputs[: loop.carries]
            for stack, row in zip(stacks, outputs[loop.carries :], strict=True):
                stack[step] = row
            done += 1
        return np.array(done, INT64), [
            *carries,
            *map(_stacked, stacks, build.results(loop)[loop.carries :] if stacks else ()),
        ]


def _sized(shape: Shape, values: Mapping[Node, Array]) -> tuple[int, ...]:
    return tuple([int(values[size.length] if isinstance(size, RunTimeSize) else size) for size in shape])


def _stacked(rows: Mapping[int, Array], stack: Node) -> Array:
    """The rows by their steps, among zeros."""
    shapes = {row.shape for row in rows.values()}
    if len(shapes) > 1:
        raise ValueError(stack.at_line(RAGGED))
    empty = [0 if isinstance(size, RunTimeSize) else int(size) for size in stack.shape]
    result = np.zeros((max(empty[0], len(rows)), *(shapes.pop() if shapes else empty[1:])), stack.dtype)
    for step, row in rows.items():
        result[step] = row
    return result


def value_of(node: Node, operands: Sequence[Array], shape: tuple[int, ...] | None = None) -> Array:
    """The value, perhaps a view, of a node that needs only its operands'. The caller silences warnings."""
    return np.asarray(_compute(node, operands, known(node.shape) if shape is None else shape), node.dtype)


def _compute(node: Node, operands: Sequence[Array], shape: tuple[int, ...]) -> Any:
    match node:
        case nodes.Map():
            return _map(node, operands, shape)
        case nodes.Constant():
            return node.value
        case nodes.Iota():
            return np.arange(shape[0]).astype(node.dtype, copy=False)
        case nodes.SizeOf():
            node.size._unknown()
        case nodes.Reshape():
            return operands[0].reshape(shape)
        case nodes.Broadcast():
            return np.broadcast_to(operands[0], shape)
        case nodes.Permute():
            return operands[0].transpose(node.axes)
        case nodes.Slice():
            return _part(operands[0], node, shape)
        case nodes.Update():
            result = np.array(operands[0], order="C")
            _part(result, node, operands[1].shape)[...] = operands[1]
            return result
        case Call():
            if 0 in shape:
                return np.zeros(shape, node.dtype)
            return node.computed(*operands)
        case nodes.Length():
            return operands[0].shape[node.axis]
        case nodes.Nonzero():
            return np.flatnonzero(operands[0])
        case nodes.Resize():
            result, common = (
                np.zeros(shape, node.dtype),
                tuple(map(slice, map(min, shape, operands[0].shape))),
            )
            result[common] = operands[0][common]
            return result
        case nodes.Concat():
            return np.concatenate(operands, node.axis)
        case nodes.Gather():
            return operands[0][_index(operands[0], operands[1:], node.axis)]
        case nodes.Scatter():
            return _scatter(node, *operands)
        case nodes.Reduce():
            return _reduce(node, operands[0], shape)
        case nodes.ArgReduce():
            if not operands[0].size:  # a Require follows
                return np.zeros(shape, INT64)
            find = np.argmax if node.combine.name == "maximum" else np.argmin
            return find(operands[0], node.axis, keepdims=True)
        case nodes.Cumulative():
            ufunc: Any = node.combine.numpy
            return ufunc.accumulate(operands[0], node.axis, node.dtype)
        case nodes.Matmul():
            return _absorbing_product(*operands) if node.absorbing else operands[0] @ operands[1]
        case nodes.Require():
            if not np.broadcast_to(
                operands[1], shape if node.lengths == node.operands[1].lengths else operands[1].shape
            ).all():
                raise node.error(f"{node.message} ({node.origin})" if node.origin else node.message)
            return operands[0]
    raise ValueError(f"no array was given for {node!r}")


def _absorbing_product(a: Array, b: Array) -> Array:
    plain: Array = a @ b
    if np.isfinite(plain).all():
        return plain
    if a.dtype.kind == "c":
        return by_parts(_absorbing_product, a, b)
    result: Array = np.where(np.isfinite(a), a, 0) @ np.where(np.isfinite(b), b, 0)
    for special, left, right in (
        (np.inf, [a == np.inf, a == -np.inf, a > 0, a < 0], [b > 0, b < 0, b == np.inf, b == -np.inf]),
        (-np.inf, [a == np.inf, a == -np.inf, a > 0, a < 0], [b < 0, b > 0, b == -np.inf, b == np.inf]),
        (np.nan, [np.isnan(a), a != 0], [b != 0, np.isnan(b)]),
    ):
        counts = np.concatenate(left, -1, dtype=a.dtype) @ np.concatenate(right, -2, dtype=a.dtype)
        result[counts > 0] += special
    return result


def _part(x: Array, cut: nodes.Slice | nodes.Update, shape: Sequence[int]) -> Array:
    onward: Any = (
        *[slice(start, None, step) for start, step in zip(cut.starts, cut.steps, strict=True)],
        ...,
    )
    within: Any = (*map(slice, shape), ...)
    part: Array = x[onward][within]
    return part


def _map(node: nodes.Map, operands: Sequence[Array], shape: tuple[int, ...]) -> Any:
    if node.op == "astype":
        return (operands[0] if node.dtype.kind in "bc" else operands[0].real).astype(node.dtype)
    if node.dtype.kind == "c" and node.op in _BY_OUR_FORMULAS:
        z = build.placeholder(shape, node.dtype)
        parts = map_in_parts(node.replaced([z], shape), [(build.real(z), build.imag(z))])
        return _Walk(Graph([build.apply("complex", *parts)], [z])).outputs(operands)[0]
    function = node.scalar.numpy
    if isinstance(function, np.ufunc):
        return function(*operands)
    # A user's function may return a scalar, or an array that it keeps. As a view, that gets copied.
    return np.broadcast_to(function(*operands), shape)


def _index(source: Array, indices: Sequence[Array], axis: int) -> tuple[Array, ...]:
    """A Gather's indices as NumPy takes them, with the batch axes spelled out."""
    rank = max(indices[0].ndim, axis)
    batch = [
        np.arange(source.shape[i]).reshape((source.shape[i],) + (1,) * (rank - i - 1)) for i in range(axis)
    ]
    return (*batch, *indices)


def _scatter(node: nodes.Scatter, base: Array, updates: Array, *indices: Array) -> Array:
    result = np.array(base, order="C")
    # Flat copies, because NumPy applies repeated updates in memory order.
    index = tuple(each.flatten() for each in np.broadcast_arrays(*_index(base, indices, node.axis)))
    updates = np.ascontiguousarray(updates).reshape(index[0].shape + base.shape[len(index) :])
    if node.combine is None:
        result[index] = updates
    else:
        ufunc: Any = node.combine.numpy
        ufunc.at(result, index, updates)
    return result


def _reduce(node: nodes.Reduce, x: Array, shape: tuple[int, ...]) -> Any:
    ufunc: Any = node.combine.numpy
    if not x.size:
        return np.full(shape, node.combine.identity(node.dtype))
    if ufunc is not np.add or not is_inexact(x.dtype):
        return ufunc.reduce(x, node.axes, node.dtype, keepdims=True)
    # NumPy sums pairwise only along a contiguous last axis.
    kept = [axis for axis in range(x.ndim) if axis not in node.axes]
    length = math.prod(x.shape[axis] for axis in node.axes)
    rows = np.ascontiguousarray(x.transpose((*kept, *node.axes))).reshape((*shape, length))
    return np.add.reduce(rows, axis=-1)
