"""The Tensor: a handle on a node, which gives up its value when asked.

Its fields are private to this folder. The rest of the package uses the functions below the class.
"""

from __future__ import annotations

import functools
import operator
import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from lazytensor.errors import MissingAttributeError, UnsupportedError, is_ours, user_line
from lazytensor.graph import build, extents, nodes
from lazytensor.graph.dtypes import Array, DType, supported
from lazytensor.graph.evaluate import value_of
from lazytensor.graph.nodes import Constant, Input, Node
from lazytensor.graph.shapes import RunTimeSize, Shape, Size, element_count, shapes_may_agree
from lazytensor.tensor import kept, temporaries, unknown
from lazytensor.tensor.arrays import MAX_AXES, check_device, fresh, to_array
from lazytensor.tensor.escapes import entered, note_escape, replayed
from lazytensor.tensor.evaluation import given_out, peek, read_value
from lazytensor.tensor.history import (
    DATA,
    SHARED,
    UNKNOWN,
    Variable,
    history_of,
    should_materialise,
)
from lazytensor.tensor.lenses import Lens
from lazytensor.tensor.memory import LayoutError, Loan, Memory
from lazytensor.tensor.methods import ArrayMethods
from lazytensor.tensor.scopes import child, current, moments

_DLPACK_CPU = 1

_CANNOT_SHARE = (
    "this array has no memory to share: it is a constant, or a view or layout that must be copied. "
    "Leave out copy=False"
)

# For the attributes that users bring from JAX and PyTorch.
_INSTEAD = {
    "at": "Write x[i] = v or np.add.at(x, i, v), which change x: to keep it, first write x = x.copy()",
    "block_until_ready": "Calls return when they are done, and x.numpy() computes a lazy array",
    "detach": "Write lt.stop_gradient(x)",
    **dict.fromkeys(("backward", "grad", "requires_grad_"), "Write lt.gradients(y, [x]) or lt.grad(f)(x)"),
}


class Alias(NamedTuple):
    """What the `lenses` show of `root`, which is no view itself."""

    root: Tensor
    lenses: tuple[Lens, ...]


class Tensor(ArrayMethods):
    """An array whose operations are recorded, and compiled and run when its value is asked for.

    Make one with `asarray`, `constant`, `placeholder` or a creation function such as `zeros`.
    """

    __slots__ = (
        "__weakref__",
        "_alias",
        "_born",
        "_cell",
        "_held",
        "_identity",
        "_is_scalar",
        "_memory",
        "_weak",
        "_writes",
    )

    def __init__(self, node: Node, weak: bool = False, scalar: bool | None = None) -> None:
        if not isinstance(node, Node):
            raise TypeError("make a Tensor with lt.asarray(data), not by calling lt.Tensor")
        if len(node.shape) > MAX_AXES:
            raise ValueError(f"an array may have at most {MAX_AXES} axes, but this has {len(node.shape)}")
        if node.lengths and not current.scope.is_traced and not history_of(node).depends_on & UNKNOWN:
            lengths = kept.copies([build.size_of(size) for size in node.shape])  # a lazy array has a shape
            node = build.resize(node, tuple(map(int, lengths)))
        self._weak = weak  # a traced Python float or int, which promotes as one
        # NumPy's operations give scalars for 0-d arrays, and `s += v` leaves a scalar as it is.
        if scalar is None:
            scalar = weak or (not node.shape and not isinstance(node, Input | Constant))
        self._is_scalar = scalar
        self._born = next(moments)
        self._alias: Alias | None = None
        self._memory: Memory | None = None
        self._writes = 0  # the moment of a root's last write, or of the last that a view has seen
        self._hold(node)

    def _hold(self, node: Node) -> None:
        history = history_of(node)
        self._held, self._identity = node, history.claim()
        self._identity.owner, self._cell = weakref.ref(self), kept.cell_for(node)
        scope = current.scope
        for record in scope.recorders:
            record(self)
        if scope.attempts is not None:
            scope.attempts.note(node)
        if should_materialise(node, history):
            read_value(self, "evaluation")
        elif self._cell is not None:
            kept.catch_up(node, self._cell)

    def _rebind(self, node: Node, writes: int | None = None) -> None:
        """Take the value that a write has left. To gradients, that is a new variable."""
        self._writes = next(moments) if writes is None else writes
        self._is_scalar = False
        is_taken = not node.operands or history_of(node)._variable is not None
        node = build.apply("copy", node) if is_taken else node
        history_of(self._held).holder = history_of(node).holder = weakref.ref(self)
        self._hold(node)

    def _write(self, node: Node) -> None:
        """As `_rebind`, for a root, with a note to the journal that may have to carry or undo this."""
        if (session := current.scope.session) is not None:
            session.note_write(self)
        self._rebind(node)

    @property
    def _node(self) -> Node:
        """What gives the present value."""
        if self._alias is not None or self._memory is not None:
            self._refresh()
            if self._memory is not None and self._alias is None and self._memory.invalidated:
                raise LayoutError(f"{user_line()}: {self._memory.invalidated}")
        trace = current.scope.trace
        if trace is not None and self._born < trace.start:
            trace.tensors[id(self)] = self
        return self._held

    def _refresh(self) -> None:
        """Take in the writes of other libraries, and for a view those to its root."""
        if self._alias is not None:
            self._alias.root._refresh()
            if self._writes != self._alias.root._writes:
                self._catch_up(self._alias)
        elif self._memory is not None and (loan := self._memory.loan) is not None:
            if not loan.is_open:
                self._memory.loan = None
            if (value := loan.written()) is not None:
                with child("internal", trace=None):
                    self._rebind(build.data(value))

    def _catch_up(self, alias: Alias) -> None:
        node = alias.root._node
        for lens in alias.lenses:
            node = lens.read(node)
        # An outer view's new node is no part of the trace that happens to ask for it.
        trace = current.scope.trace
        trace = trace if trace and self._born > trace.start else None
        with child("internal", trace=trace, pinned=True):
            self._rebind(node, alias.root._writes)

    @property
    def shape(self) -> Shape:
        """The size along each axis: an integer, a placeholder's named size, or a traced integer."""
        if self._held.lengths and not is_ours(sys._getframe(1)):
            return tuple(map(size_value, self._held.shape))
        return self._held.shape

    @shape.setter
    def shape(self, value: Any) -> None:
        raise MissingAttributeError(
            f"{user_line()}: a Tensor's shape cannot be set: write x = x.reshape({value})"
        )

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._held.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._held.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        if self._held.lengths and not is_ours(sys._getframe(1)):
            return cast(int, total_size(self))
        return element_count(self._held.shape)

    @property
    def device(self) -> str:
        """Where the data is."""
        return "cpu"

    def to_device(self, device: str, /, *, stream: None = None) -> Tensor:
        """The array on `device`."""
        check_device(device)
        if stream is not None:
            raise ValueError("the device 'cpu' has no streams")
        return self

    def copy(self, order: str = "C") -> Tensor:
        """The same values as another array, and another variable."""
        copy = self._find("copy")(self, order)
        copy._is_scalar = self._is_scalar
        return copy

    def numpy(self) -> Array:
        """The value, as a new NumPy array."""
        is_temporary = sys.getrefcount(self) <= temporaries.IN_METHOD
        return given_out([self], ".numpy()", [id(self)] if is_temporary else [])[0]

    def item(self, *index: Any) -> Any:
        """One element, as a Python number."""
        return self._given(".item()").item(*index)

    def tolist(self) -> Any:
        """The value, as nested lists of Python numbers."""
        return self._given(".tolist()").tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The value's bytes."""
        return self.numpy().tobytes(order)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        is_temporary = sys.getrefcount(self) <= temporaries.IN_ASARRAY
        if copy is False:
            if (view := self._lent("np.asarray()")) is None:
                raise ValueError(f"{user_line()}: {_CANNOT_SHARE}")
            view.flags.writeable = False
            return np.asarray(view, dtype, copy=False)
        # NumPy only borrows a list's items, so those pass for temporaries. Computing again must be harmless.
        is_temporary = is_temporary and not history_of(self._node).depends_on & SHARED
        return np.asarray(given_out([self], "np.asarray()", [id(self)] if is_temporary else [])[0], dtype)

    def __bool__(self) -> bool:
        return bool(read_value(self, "bool()"))

    def __float__(self) -> float:
        return float(self._given("float()"))

    def __int__(self) -> int:
        return int(read_value(self, "int()"))

    def __complex__(self) -> complex:
        return complex(self._given("float()"))

    def __index__(self) -> int:
        # NumPy tries this on every index: an array of them must be refused without being evaluated.
        if self.shape or (self.dtype.kind not in "iu" and is_known(self)):
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(read_value(self, "a size, count or list index"))

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, self.__dlpack_device__()):  # older NumPy raises ValueError
            raise BufferError(f"{user_line()}: a Tensor is on the CPU, and cannot go to device {dl_device}")
        value = None if copy else self._lent("DLPack")
        if value is not None and not (value.flags.aligned and value.dtype.isnative):
            value = None
        if copy is False and value is None:
            raise BufferError(f"{user_line()}: {_CANNOT_SHARE}")
        # A consumer may write to what it gets, and some cannot take negative strides.
        if value is None or (
            copy is None and (not value.flags.writeable or min(value.strides, default=0) < 0)
        ):
            value = fresh(self._given("DLPack"))
        return value.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def _lent(self, request: str) -> Array | None:
        """An array on this one's memory, if it can have any. While that lives, a write here raises."""
        root, lenses = self._alias or (self, ())
        value, memory = root._given(request), memory_of(root)
        if isinstance(root._held, Input) and history_of(root._held).depends_on & SHARED:
            whole = value.view()
        elif memory.read_only or root._weak:
            return None
        else:
            memory.loan = memory.loan or Loan(value)
            whole = memory.loan.lend()
        source: Node = build.data(whole)
        node = source
        for lens in lenses:
            node = lens.read(node)
        view = _viewed(node, source, whole)
        if view is None or (view.size and not np.may_share_memory(view, whole)):
            return None
        if any(lens.write is None for lens in lenses):
            view.flags.writeable = False
        return view

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CPU, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            as_tensor,
            (self._given("pickling"),),
            (None, {"_weak": self._weak, "_is_scalar": self._is_scalar}),
        )

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            message = f"'Tensor' object has no attribute {name!r}"
            if name in _INSTEAD:
                message = f"{user_line()}: {message}. {_INSTEAD[name]}"
            if name[0] != "_" and hasattr(self.dtype.type if self._is_scalar else np.ndarray, name):
                advice = "Use it on a NumPy array, outside traced code"
                raise MissingAttributeError(f"{user_line()}: {message}. {advice}")
            raise AttributeError(message, name=name, obj=self)

    def __hash__(self) -> int:
        if self._is_scalar or self._weak:  # NumPy's would have a hash
            raise UnsupportedError(
                f"{user_line()}: a Tensor is unhashable, so it cannot be a key. Look up with "
                "lt.asarray(table)[i], or take x.item() outside the traced code"
            )
        raise TypeError("unhashable type: 'Tensor'")

    def __copy__(self) -> Tensor:
        return tensor_like(self, build.apply("copy", self._node))

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    def __repr__(self) -> str:
        if not is_known(self):
            name = f" {self._node.name!r}" if isinstance(self._node, Input) and self._node.name else ""
            return f"Tensor(<no value yet{name}>, shape={self.shape}, dtype={self.dtype})"
        return f"Tensor({np.array2string(peek(self), separator=', ', prefix='Tensor(')}, dtype={self.dtype})"

    def __str__(self) -> str:
        return self._formatted("")

    def __format__(self, spec: str) -> str:
        return self._formatted(spec)

    def _formatted(self, spec: str) -> str:
        if is_known(self):
            return format(peek(self), spec) if spec else str(peek(self))
        if current.scope.session is not None and not is_ours(sys._getframe(2)):  # which would keep the text
            unknown.refuse(self._node, "text")
        return repr(self)

    def _given(self, request: str) -> Array:
        """As `read_value`, for the user's code, from which it may come back without its gradient."""
        value = read_value(self, request)
        note_escape(self._held)
        return value


def size_value(size: Size) -> Any:
    """A size as a number to compute with: a run-time one is a traced Python int."""
    return Tensor(extents.shown(size.length), weak=True) if isinstance(size, RunTimeSize) else size


def total_size(x: Tensor) -> Any:
    """The number of elements, as `size_value` gives it."""
    return size_value(extents.size_for(extents.product(x._held.shape))) if x._held.lengths else x.size


def is_weak(x: Tensor) -> bool:
    """Whether it stands for a Python number, and promotes as one."""
    return x._weak


def is_scalar(x: Tensor) -> bool:
    """Whether NumPy would have a scalar here, and not an array."""
    return x._is_scalar


def is_known(x: Tensor) -> bool:
    """Whether it can be evaluated: it depends on no placeholder, traced argument or named size."""
    return not history_of(x._node).depends_on & UNKNOWN


def tensor_like(model: Tensor, node: Node) -> Tensor:
    """A Tensor for `node` that is a Python number, a NumPy scalar or an array, as `model` is."""
    return Tensor(node, model._weak, model._is_scalar)


def variable_of(x: Tensor) -> Variable:
    x._refresh()
    return x._identity


def memory_of(root: Tensor) -> Memory:
    if root._memory is None:
        node = root._held
        is_shared = isinstance(node, Input) and history_of(node).depends_on & SHARED
        root._memory = Memory(in_c_order=not is_shared and sum(size != 1 for size in node.shape) <= 1)
        if is_shared:
            root._memory.read_only = (
                "it shares another array's memory, which pending results may have yet to read. Write to "
                "that array, or take a snapshot with lt.asarray(a) or x.copy()"
            )
    return root._memory


def held_node(x: Tensor) -> Node:
    """Its node when it was last read. Unlike `node_of`, this takes in no write, and no trace sees it."""
    return x._held


def is_written(x: Tensor) -> bool:
    return bool(x._writes)


def _viewed(node: Node, source: Node, array: Array) -> Array | None:
    """NumPy's view of `array` that `node` is of `source`, if it is only that."""
    if node is source:
        return array
    base = _viewed(node.operands[0], source, array) if isinstance(node, nodes.View) else None
    return None if base is None else value_of(node, [base])


def as_tensor(x: Any) -> Tensor:
    """An operand as a Tensor: a snapshot of data, or in a trace a constant whose source is watched."""
    if isinstance(x, Tensor):
        return x
    return Tensor(node_of(x), scalar=isinstance(x, np.generic | int | float | complex))


def node_of(x: Any, dtype: DType | None = None, depth: int = 0) -> Node:
    """The node for a Tensor, an array, a number, or nested lists of those."""
    if isinstance(x, Tensor):
        return x._node if dtype is None else build.cast(x._node, dtype)
    if isinstance(x, list | tuple) and _holds_arrays(x, depth):
        return _stacked([node_of(item, dtype, depth + 1) for item in x])
    if (trace := current.scope.trace) is None:
        if (node := replayed(x)) is not None:
            return build.cast(node, dtype or node.dtype)
        return entered(build.data(fresh(to_array(x, dtype))), x)
    if isinstance(x, np.ndarray) and dtype is not None and x.dtype != dtype:
        trace.watch_array(np.asarray(x))
    return entered(trace.watch_array(to_array(x, dtype)).constant(), x)


def _holds_arrays(items: Sequence[Any], depth: int) -> bool:
    """Whether nested lists hold anything that NumPy must not simply read."""
    if depth >= MAX_AXES:
        raise ValueError(f"lists are nested more than {MAX_AXES} deep, or a list contains itself")
    kinds = set(map(type, items))
    if current.scope.trace is None:
        kinds.discard(np.ndarray)
    if any(issubclass(kind, Tensor | np.ndarray) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(
        _holds_arrays(item, depth + 1) for item in items if isinstance(item, list | tuple)
    )


def _stacked(pieces: Sequence[Node]) -> Node:
    shape = pieces[0].shape
    for position, piece in enumerate(pieces):
        if not shapes_may_agree(piece.shape, shape):
            raise ValueError(
                f"cannot make an array from a ragged list: item 0 has shape {shape} and item {position} "
                f"has shape {piece.shape}"
            )
    dtype = supported(functools.reduce(np.promote_types, [piece.dtype for piece in pieces]))
    return build.concat([build.reshape(build.cast(piece, dtype), (1, *piece.shape)) for piece in pieces], 0)


def scalar_node(value: Any, dtype: DType, beside: Sequence[Tensor]) -> Node:
    """A Python scalar used beside these Tensors: a literal in a traced or placeholder graph, else data.

    As data, a new value compiles nothing. An integer beside nothing but constants folds with them.
    """
    try:
        with np.errstate(all="ignore"):
            array = np.array(value, dtype)
    except (OverflowError, ValueError, TypeError) as error:
        raise type(error)(f"{user_line()}: {error}") from None
    depends_on = functools.reduce(operator.or_, [history_of(t._node).depends_on for t in beside], 0)
    if current.scope.floats_are_data and current.scope.trace is None and isinstance(value, float | complex):
        return entered(build.data(array), value)
    if (
        current.scope.trace is not None
        or depends_on & UNKNOWN
        or not (depends_on & DATA or isinstance(value, float | complex))
    ):
        return entered(build.constant(array), value)
    return entered(build.data(array), value)
