"""One call of `scan`, `fori_loop`, `while_loop` or `cond`: within a trace, on lazy arrays, or at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import distinctness, entry, lost_writes, stores
from lazytensor.capture.epilogue import Epilogue
from lazytensor.capture.guards import Lessons
from lazytensor.capture.outer import is_ours
from lazytensor.capture.session import active
from lazytensor.capture.values import CONSTANTS
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Node
from lazytensor.programs.jit import name_of
from lazytensor.tensor import handlers, ordering, scopes, unknown, versions
from lazytensor.tensor.arrays import as_result, fresh, is_array_like, to_array
from lazytensor.tensor.escapes import captured_by, note_results
from lazytensor.tensor.history import next_serial
from lazytensor.tensor.inputs import evaluate
from lazytensor.tensor.lazy import compute_compiled
from lazytensor.tensor.scopes import Scope, current
from lazytensor.tensor.tensor import Tensor, is_known, is_weak, node_of, tensor_like
from lazytensor.transforms.float_checks import with_float_checks


class LoopCall:
    """It runs at once if it is given no Tensor, and nothing is being traced."""

    def __init__(self, functions: Sequence[Callable[..., Any]], *arguments: Any) -> None:
        self._functions = functions
        for function in functions:
            name_of(function)
        tensors = [leaf for leaf in tree.leaves(arguments) if isinstance(leaf, Tensor)]
        outermost = not current.scope.is_traced
        self._is_outermost, self.at_once = current.scope.session is None, outermost and not tensors
        self._lazy = all(is_known(x) for x in tensors) if outermost else current.scope.floats_are_data
        self._borrowed: dict[Node, Array] = {}
        self._start = next_serial()

    def argument(self, value: Any) -> Any:
        """`value`, with the arrays of a call that runs at once read in place."""
        if self._is_outermost:
            value = tree.map(_as_outer, value)
        return tree.map(self._borrow, value) if self.at_once else value

    def _borrow(self, leaf: Any) -> Any:
        if not is_array_like(leaf):
            return leaf
        array = to_array(leaf)
        node = build.data(array)
        self._borrowed[node] = array
        return Tensor(node, scalar=isinstance(leaf, np.generic))

    def _scope(self) -> Scope:
        return scopes.child("loop", floats_are_data=self._lazy, pinned=True)

    def run(self, record: Callable[[], Any]) -> Any:
        """The call's result, from what records it. Outside any trace, its effects are made now."""
        if current.scope.session is not None:
            with handlers.watched(self._scope()), lost_writes.watched():
                return self._result(record())

        def trace(attempt: entry.Attempt) -> Any:
            self._borrowed.clear()
            with (
                handlers.watched(scope := self._scope()),
                attempt.session(scope.start, at_once=True) as session,
            ):
                for function in self._functions:
                    session.outer.add_callable(function)
                with lost_writes.watched():
                    value = record()
                entry.check_aliases(session)
                stores.keep_exact(session)
                distinctness.guard(session.outer)
                return value, Epilogue(session, None), session, ordering.of(scope)

        value, epilogue, session, effects = entry.retried(Lessons(), trace)
        outer = session.outer
        written = [x for x in outer.inputs if versions.stamp(x.tensor)]
        value = value, (epilogue.tensors, [x.tensor for x in written])
        work = (
            topological_order(
                [node_of(x) for x in tree.leaves(value) if isinstance(x, Tensor)]
                + ([effects.last] if effects else [])
            )
            if session.first_write
            else []
        )
        try:
            if effects is not None:
                tensors = [leaf for leaf in tree.leaves(value) if isinstance(leaf, Tensor)]
                with session.replay:
                    replayed = iter(effects.made_now(list(map(node_of, tensors)), effects.last))
                value = tree.map(
                    lambda x: tensor_like(x, next(replayed)) if isinstance(x, Tensor) else x, value
                )
            value, others = self._result(value)
            value = tree.map(lambda x: outer.copies[id(x)].original if id(x) in outer.copies else x, value)
            values, arrays = evaluate(*others) if tree.leaves(others) else others
        except Exception as error:
            if lost_writes.may_follow(error, work, session.first_write):
                raise lost_writes.refusal(error, epilogue.effect) from error
            raise
        for state, array in zip(written, arrays, strict=True):
            state.value[...] = array
        epilogue(values, outer.guards.state[1], ())
        return value

    def _result(self, value: Any) -> Any:
        leaves, structure = tree.flatten(value)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if not self.at_once or not tensors:
            return value
        graph = Graph([node_of(x) for x in tensors])
        if all(is_known(x) for x in tensors):
            values, borrowed = (
                list(map(as_result, compute_compiled(with_float_checks(graph)))),
                list(self._borrowed),
            )
            if captured := captured_by(graph, self._start):
                note_results(
                    captured,
                    values,
                    list(self._borrowed.values()),
                    lambda given: spliced(graph, dict(zip(borrowed, given, strict=True))),
                )
            found = iter(values)
        else:  # the body uses a placeholder, so the arrays will be read later
            unknown.refuse_leaks(graph.inputs)
            copies = {node: build.data(fresh(array)) for node, array in self._borrowed.items()}
            found = map(Tensor, spliced(graph, copies), [is_weak(x) for x in tensors])
        return structure.unflatten(next(found) if isinstance(leaf, Tensor) else leaf for leaf in leaves)


def _as_outer(leaf: Any) -> Any:
    """An object that passes through the loop is the caller's, and a body's writes to it are effects."""
    if isinstance(leaf, (Tensor, *CONSTANTS)) or is_array_like(leaf) or is_ours(type(leaf)):
        return leaf
    return active().outer.rooted(leaf, "the carry")
