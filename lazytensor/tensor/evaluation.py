"""Asking Tensors for their values, which may then take the place of their histories."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, Protocol

from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Input, Node
from lazytensor.tensor import kept, unknown
from lazytensor.tensor.arrays import fresh
from lazytensor.tensor.escapes import note_escape
from lazytensor.tensor.history import SHARED, UNKNOWN, Variable, history_of, sources_of
from lazytensor.tensor.scopes import current

# From this size, having the kernels write a result twice is quicker than copying it afterwards.
_MIN_BYTES_WRITTEN_TWICE = 1 << 20


class Handle(Protocol):
    """What this needs of a Tensor, whose own methods call it."""

    _held: Node
    _identity: Variable
    _cell: Any
    _alias: Any

    @property
    def _node(self) -> Node: ...

    @property
    def nbytes(self) -> int: ...

    def _given(self, request: str) -> Array: ...


def peek(x: Handle) -> Array:
    """The value, with the history kept: printing an array must not change what `gradients` can do."""
    return kept.value_kept(x._node)


def lent_value(x: Handle, request: str = "a call") -> Array:
    """The value, for a call that gives NumPy's arrays, and so no gradient by `x`."""
    return x._given(request)


def read_value(x: Handle, request: str) -> Array:
    """The value, which `x` keeps and the caller must not hand on. An error names the `request`."""
    node = _known_node(x, request)
    value = kept.value_kept(node)
    if _drops_history(x):
        _keep([x], [node], [value])
    return value


def results(tensors: Sequence[Handle], request: str, dying: Container[int] = ()) -> list[Array]:
    """New arrays with the Tensors' values, from one run. Those whose ids are in `dying` keep no copy."""
    wanted = [_known_node(t, request) for t in tensors]
    keepers = {id(t): t for t in tensors if _drops_history(t) and id(t) not in dying}
    keeping = [t._held for t in keepers.values()]
    large = [
        t._held
        for t in keepers.values()
        if t.nbytes >= _MIN_BYTES_WRITTEN_TWICE and kept.at_hand(t._held) is None
    ]
    arrays = kept.copies(wanted + large)
    first = dict(zip(wanted, arrays, strict=False))
    second = dict(zip(large, arrays[len(wanted) :], strict=True))
    _keep(list(keepers.values()), keeping, [second[x] if x in second else first[x].copy() for x in keeping])
    return arrays[: len(wanted)]


def given_out(tensors: Sequence[Handle], request: str, dying: Container[int]) -> list[Array]:
    """As `results`, for the user's code, from which they may come back without their gradients."""
    arrays = results(tensors, request, dying)
    for tensor in tensors:
        note_escape(tensor._held)
    return arrays


def _known_node(tensor: Handle, request: str) -> Node:
    node = tensor._node
    if history_of(node).depends_on & UNKNOWN:
        unknown.refuse(node, request)
    return node


def _drops_history(tensor: Handle) -> bool:
    """Whether evaluation replaces its node. A view of shared memory must go on showing that."""
    if not tensor._held.operands or current.scope.keeps_history:
        return False
    root = tensor._alias.root._held if tensor._alias else None
    return not (isinstance(root, Input) and history_of(root).depends_on & SHARED)


def _keep(tensors: Sequence[Handle], pending: Sequence[Node], values: Sequence[Array]) -> None:
    """Replace each Tensor's history by its value, and a note of the variables that it came from."""
    for tensor, node, value, sources in zip(tensors, pending, values, sources_of(pending), strict=True):
        if tensor._held is not node:  # another thread has evaluated it meanwhile
            continue
        # A part must not keep the whole alive, nor follow memory that is shared.
        value = fresh(value) if kept.is_view(node) else value
        kept.remember(node, value)
        leaf = build.data(value)
        history = history_of(leaf)
        history.sources, history.is_trained = sources, history_of(node).is_trained
        history_of(node).summary = sources
        history.claim(tensor._identity)
        tensor._held, tensor._cell = leaf, None
