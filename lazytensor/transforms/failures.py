"""Telling whether work would raise, and what, without raising: a copy of it that goes on with safe values."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import BOOL, INT64, Array, real_dtype
from lazytensor.graph.effects import has_effects
from lazytensor.graph.graph import Graph, substitute
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import known
from lazytensor.graph.terms import Term, f

Error = tuple[type[Exception], str]


class Failures:
    """`code` is 0 if nothing fails, and else one more than the place in `errors` of the first failure."""

    def __init__(self, order: Sequence[Node], errors: list[Error] | None = None) -> None:
        self.errors = [] if errors is None else errors
        self.code: Node = build.constant(0, INT64)
        self._results: dict[Node, list[Node]] = {}
        self._tainted: set[Node] = set()  # what depends on an effect, which must not be made to find out
        self.safe = substitute(order, {}, self._made_safe)

    def _note(self, failed: Term, error: type[Exception], message: str) -> None:
        if (error, message) not in self.errors:
            self.errors.append((error, message))
        number = build.constant(1 + self.errors.index((error, message)), INT64)
        self._note_code(build.apply("where", _anywhere(failed.node), number, build.constant(0, INT64)))

    def _note_code(self, code: Node) -> None:
        self.code = f.where(f.equal(Term(self.code), 0), Term(code), Term(self.code)).node

    def _made_safe(self, old: Node, node: Node) -> Node:
        is_guard = isinstance(node, nodes.Require) and old.operands[1] not in self._tainted
        if has_effects(old) or not self._tainted.isdisjoint(old.operands):
            self._tainted.add(old)
            if isinstance(old, Loop) and Failures(old.body.nodes).errors:
                raise LazyTensorError(
                    old.at_line(
                        f"this {old.kind} has effects and may fail, so no handler can wait for it. "
                        "Move the `try` into its body"
                    )
                )
            if not is_guard:
                return node
        match node:
            case nodes.Require(operands=(x, holds)):
                self._note(~Term(holds), node.error, node.message)
                return x
            case nodes.Gather() | nodes.Scatter():
                return self._indexed(node)
            case nodes.Map(scalar=op) if op.natural_operand is not None and node.dtype.kind == "i":
                operands = list(node.operands)
                power = Term(operands[op.natural_operand])
                self._note(power < 0, ValueError, "Integers to negative integer powers are not allowed.")
                operands[op.natural_operand] = f.maximum(power, 0).node
                return node.replaced(operands)
            case Call() if _error_in_c(node) or not (node.function.exact or node.op == "fourier"):
                return self._called(node)
            case Loop():
                return self._loop(node)
            case Result() if node.operands[0] in self._results:
                return self._results[node.operands[0]][node.position]
        return node

    def _indexed(self, node: nodes.Gather | nodes.Scatter) -> Node:
        first = 1 + isinstance(node, nodes.Scatter)
        operands = list(node.operands)
        for at, size in zip(range(first, len(operands)), node.operands[0].shape[node.axis :], strict=False):
            index, length = Term(operands[at]), Term(build.size_of(size))
            outside = (index < -length) | (index >= length)
            self._note(outside, IndexError, f"an index is out of bounds for an axis with size {size}")
            if size == 0:
                return build.full(node.shape, 0, node.dtype)
            operands[at] = f.where(outside, 0, index).node
        return node.replaced(operands)

    def _called(self, node: Call) -> Node:
        core = known(node.shape[len(node.batch) :])
        size = math.prod(core)
        if size == 0:
            return node
        found = Term(
            Call(node.operands, (*node.batch, size + 1), node.dtype, _reporting(node.function), node.options)
        )
        self._note(f.not_equal(found[size:], 0), *(_error_in_c(node) or (LinAlgError, f"{node.op} failed")))
        return build.apply("stop_gradient", found[:size].reshaped(1, *core).node)

    def _loop(self, loop: Loop) -> Node:
        """It carries the code too, and ends at the first failure."""
        inside = Failures(loop.body.nodes, self.errors)
        if isinstance(inside.code, nodes.Constant):
            return loop
        count, *groups = loop.split(loop.operands)
        step, *parameters = loop.body.inputs
        code, outputs = build.placeholder((), INT64, "failure"), [inside.safe[x] for x in loop.body.outputs]
        first = f.where(f.equal(Term(code), 0), Term(inside.code), Term(code))
        if loop.stops:
            outputs[0] = (Term(outputs[0]) & f.equal(first, 0)).node
        at, zero = loop.carries, build.constant(0, INT64)
        body = Graph(
            [*outputs[:at], first.node, *outputs[at:]], [step, *parameters[:at], code, *parameters[at:]]
        )
        count = f.where(f.equal(Term(self.code), 0), Term(count), 0).node  # garbage might never end
        new = replace(
            loop, operands=(count, *groups[0], zero, *groups[1], *groups[2]), body=body, carries=at + 1
        )
        results = build.results(new)
        self._note_code(results.pop(at))
        self._results[new] = results
        return new


def _anywhere(flags: Node) -> Node:
    return build.reshape(build.reduce("logical_or", build.cast(flags, BOOL), range(len(flags.shape))), ())


def _error_in_c(call: Call) -> Error | None:
    choose = call.function.in_c
    found = choose(*call.function.cores(call.operands), **dict(call.options)) if choose else None
    return getattr(found, "error", None)


@functools.lru_cache(maxsize=64)
def _reporting(op: ArrayOp) -> ArrayOp:
    """The operation with a flat result, and after that a number which is not 0 where it would have raised."""

    def size(cores: Sequence[Core], options: Any) -> int:
        return math.prod(known(op.result(*cores, **options).shape))

    def numpy(*arrays: Array, **options: Any) -> Array:
        cores = [Core(x.shape[x.ndim - rank :], x.dtype) for x, rank in zip(arrays, op.ranks, strict=True)]
        batch = arrays[0].shape[: arrays[0].ndim - op.ranks[0]]
        found = np.zeros((*batch, size(cores, options) + 1), op.result(*cores, **options).dtype)
        try:
            found[..., :-1] = np.reshape(op.numpy(*arrays, **options), (*batch, -1))
        except LinAlgError:
            found[..., -1] = 1
        return found

    def in_c(*cores: Core, **options: Any) -> InC | None:
        found = op.in_c(*cores, **options) if op.in_c else None
        if type(found) is not InC or found.outrun or real_dtype(cores[0].dtype) != cores[0].dtype:
            return None
        return found._replace(error=None, status=size(cores, options))

    return ArrayOp(f"attempted_{op.name}", op.ranks, numpy, op.result, in_c)
