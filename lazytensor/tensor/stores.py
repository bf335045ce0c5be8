"""Writing to a Tensor: whether it is allowed, and the new node that its root gets."""

from collections.abc import Callable
from typing import Any

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import Shape
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.arguments import PYTHON_NUMBERS, node_as, warn_if_imaginary_is_lost
from lazytensor.tensor.history import history_of
from lazytensor.tensor.lenses import Cut, joined, written
from lazytensor.tensor.memory import LayoutError, ReadOnlyError
from lazytensor.tensor.scopes import current, moments
from lazytensor.tensor.tensor import Tensor, memory_of, node_of

_COPY_FIRST = "Write to a copy, as in x = x.copy()"
_BY_LAYOUT = (
    "which NumPy makes a view or a copy as the memory layout has it. For a copy, write "
    "x.reshape(...).copy() or x.flatten(); for a view, reshape x.copy(), whose layout is known"
)


def store(x: Tensor, value: Node, source: Any = None) -> None:
    """`x[...] = value`, which has the dtype of `x` and broadcasts to it."""
    value = fitted(value, x.shape)
    change(x, Cut.whole(x.shape), lambda cut, base: cut.write(base, value), source)


def change(x: Tensor, cut: Cut, write: Callable[[Cut, Node], Node], source: Any = None) -> None:
    """Write to a cut of `x`. `write` gets that as a cut of the array behind `x`, and that array's node.

    `source` is the user's value, which has been read already.
    """
    check_writable(x)
    root, lenses = alias_of(x)
    *outer, last = joined(lenses, cut)
    assert isinstance(last, Cut)

    def changed(old: Node) -> Node:
        return written(old, outer, lambda base: write(last, base))

    if (node := changed(root._node)) is not root._node:
        _invalidate_aliases(root, alias_of(source).root if isinstance(source, Tensor) else None)
        root._write(node)
        if (session := current.scope.session) is not None:
            session.pass_on(session, root, changed)


def check_writable(x: Tensor) -> None:
    if x._weak:
        raise TypeError(f"{user_line()}: this stands for a Python number, which cannot be written into")
    if reason := refusal(x):
        raise ReadOnlyError(f"{user_line()}: this array is read-only: {reason}")


def refusal(x: Tensor) -> str | None:
    """Why it cannot be written."""
    root, lenses = alias_of(x)
    if any(lens.write is None for lens in lenses):
        return f"it is a view such as broadcast_to or diagonal gives. {_COPY_FIRST}"
    if reason := memory_of(root).read_only:
        return reason
    if (loan := memory_of(root).loan) is not None and loan.is_open:
        return f"an array from DLPack or np.asarray(x, copy=False) shares its memory. {_COPY_FIRST}"
    if root._born < current.scope.writable_from:
        if (session := current.scope.session) is not None:
            session.note_outer_write(root)
        return (
            "a custom rule or the condition of while_loop may write only to arrays "
            "that it makes, and no traced function to a lazy array that one of our objects holds. "
            f"{_COPY_FIRST}, and return that"
        )
    node = root._held
    if isinstance(node, Input) and node.value is None:
        history = history_of(node)
        if history.trace is None and not history.is_body_parameter:
            return f"it is a placeholder. {_COPY_FIRST}"
    return None


def _invalidate_aliases(root: Tensor, source: Tensor | None) -> None:
    """Refuse a write that may or may not show in a reshape. A trace can wait to see if that is read."""
    others = [x for x in (memory_of(root).may_alias or {}).values() if x is not root]
    others = [x for x in others if not memory_of(x).invalidated]
    can_wait = current.scope.is_traced
    if any(x._born < current.scope.writable_from or not (can_wait or x is source) for x in others):
        raise LayoutError(f"{user_line()}: this write may show in a reshape or its source, {_BY_LAYOUT}")
    for x in others:
        memory_of(
            x
        ).invalidated = f"the write at {user_line()} may show in a reshape or its source, {_BY_LAYOUT}"
        x._writes = next(moments)


def assigned(value: Any, x: Tensor) -> Node:
    """`value` in the dtype of `x`, converted as NumPy's assignment does."""
    if type(value) in PYTHON_NUMBERS:
        return node_as(value, x.dtype, [x])
    if isinstance(value, Tensor):
        if value._weak and value.dtype.kind == "c" and x.dtype.kind not in "cb":
            raise TypeError(f"{user_line()}: cannot write a Python complex into an array of {x.dtype}")
        warn_if_imaginary_is_lost(value.dtype, x.dtype)
        return node_as(value, x.dtype, [x])
    return node_of(value, x.dtype)


def trimmed(value: Node, rank: int) -> Node:
    """`value` without the leading axes of size 1 that it has beyond `rank`."""
    extra = max(len(value.shape) - rank, 0)
    return build.reshape(value, value.shape[extra:]) if value.shape[:extra] == (1,) * extra else value


def fitted(value: Node, shape: Shape) -> Node:
    """`value` broadcast to the `shape` of the place that it is written to."""
    try:
        return build.broadcast(trimmed(value, len(shape)), shape)
    except ValueError:
        raise ValueError(
            f"{user_line()}: could not broadcast input array from shape {value.shape} into shape {shape}"
        ) from None
