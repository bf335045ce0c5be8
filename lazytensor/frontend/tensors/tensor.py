"""The Tensor: a handle on a node, which gives up its value when asked."""

from __future__ import annotations

import functools
import operator
import sys
import weakref
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.frontend.tensors import temporaries, unknown
from lazytensor.frontend.tensors.arrays import MAX_AXES, check_device, fresh, readable, to_array
from lazytensor.frontend.tensors.context import changed, current, moments
from lazytensor.frontend.tensors.history import DATA, UNKNOWN, Variable, history_of, is_overgrown, sources_of
from lazytensor.frontend.tensors.lazy import compute, held_value
from lazytensor.frontend.tensors.memory import Memory, View, memory_of
from lazytensor.frontend.tensors.methods import ArrayMethods
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array, DType, supported
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Constant, Input, Node
from lazytensor.graph.shapes import Shape, element_count

# From this size, having the kernels write a result twice is quicker than copying it afterwards.
_MIN_BYTES_WRITTEN_TWICE = 1 << 20
_DLPACK_CPU = 1
_MAX_RECOMPUTED, _MAX_RECOMPUTED_DEPTH = 8, 16

# For the attributes that users bring from JAX and PyTorch.
_INSTEAD = {
    "at": "Write x[i] = v or np.add.at(x, i, v), which change x: to keep it, first write x = x.copy()",
    "block_until_ready": "Calls return when they are done, and x.numpy() computes a lazy array",
    "detach": "Write lt.stop_gradient(x)",
    **dict.fromkeys(("backward", "grad", "requires_grad_"), "Write lt.gradients(y, [x]) or lt.grad(f)(x)"),
}


class Tensor(ArrayMethods):
    """An array whose operations are recorded, and compiled and run when its value is asked for.

    Make one with `asarray`, `constant`, `placeholder` or a creation function such as `zeros`.
    """

    __slots__ = (
        "__weakref__",
        "_born",
        "_held",
        "_identity",
        "_is_scalar",
        "_memory",
        "_view",
        "_weak",
        "_writes",
    )

    def __init__(self, node: Node, weak: bool = False) -> None:
        if not isinstance(node, Node):
            raise TypeError("make a Tensor with lt.asarray(data), not by calling lt.Tensor")
        if len(node.shape) > MAX_AXES:
            raise ValueError(f"an array may have at most {MAX_AXES} axes, but this has {len(node.shape)}")
        self._weak = weak  # a traced Python float or int, which promotes as one
        # NumPy's operations give scalars for 0-d arrays, and `s += v` leaves a scalar as it is.
        self._is_scalar = weak or (not node.shape and not isinstance(node, Input | Constant))
        self._born = next(moments)
        self._view: View | None = None
        self._memory: Memory | None = None
        self._writes = 0  # how many a root has had, and how many of those a view has seen
        self._hold(node)

    def _hold(self, node: Node) -> None:
        history = history_of(node)
        self._held, self._identity = node, history.claim()
        for record in current.recorders:
            record(self)
        if is_overgrown(node, history):
            self._value("evaluation")

    def _rebind(self, node: Node, writes: int | None = None) -> None:
        """Take the value that a write has left. To gradients, that is a new variable."""
        self._writes = self._writes + 1 if writes is None else writes
        self._is_scalar = False
        is_taken = not node.operands or history_of(node)._variable is not None
        node = build.apply("copy", node) if is_taken else node
        history_of(self._held).holder = history_of(node).holder = weakref.ref(self)
        self._hold(node)

    @property
    def _node(self) -> Node:
        """What gives the present value."""
        if self._view is not None:
            if self._writes != self._view.root._writes:
                self._catch_up(self._view)
        elif self._memory is not None and self._memory.spoiled:
            raise LazyTensorError(f"{user_line()}: {self._memory.spoiled}")
        trace = current.trace
        if trace is not None and self._born < trace.start:
            trace.tensors[id(self)] = self
        return self._held

    def _catch_up(self, view: View) -> None:
        node = view.root._node
        for lens in view.lenses:
            node = lens.read(node)
        # An outer view's new node is no part of the trace that happens to ask for it.
        trace = current.trace if current.trace and self._born > current.trace.start else None
        with changed(trace=trace, pinned=True):
            self._rebind(node, view.root._writes)

    @property
    def _variable(self) -> Variable:
        if self._view is not None and self._writes != self._view.root._writes:
            self._catch_up(self._view)
        return self._identity

    @property
    def shape(self) -> Shape:
        """The size along each axis: an integer, or a placeholder's named size."""
        return self._held.shape

    @shape.setter
    def shape(self, value: Any) -> None:
        raise AttributeError(f"{user_line()}: a Tensor's shape cannot be set: write x = x.reshape({value})")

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

    def numpy(self) -> Array:
        """The value, as a new NumPy array."""
        temporary = sys.getrefcount(self) <= temporaries.IN_METHOD
        return results([self], ".numpy()", [id(self)] if temporary else [])[0]

    def item(self, *index: Any) -> Any:
        """One element, as a Python number."""
        return self._value(".item()").item(*index)

    def tolist(self) -> Any:
        """The value, as nested lists of Python numbers."""
        return self._value(".tolist()").tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The value's bytes."""
        return self.numpy().tobytes(order)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        temporary = sys.getrefcount(self) <= temporaries.IN_ASARRAY
        if copy is False:
            view = self._lent(self._value("np.asarray()"))
            view.flags.writeable = False
            return np.asarray(view, dtype, copy=False)
        return np.asarray(results([self], "np.asarray()", [id(self)] if temporary else [])[0], dtype)

    def __bool__(self) -> bool:
        return bool(self._value("bool()"))

    def __float__(self) -> float:
        return float(self._value("float()"))

    def __int__(self) -> int:
        return int(self._value("int()"))

    def __complex__(self) -> complex:
        return complex(self._value("float()"))

    def __index__(self) -> int:
        # NumPy tries this on every index: an array of them must be refused without being evaluated.
        if self.shape or (self.dtype.kind not in "iu" and self._is_known()):
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self._value("a size, count or list index"))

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
        value = readable(self._value("DLPack"))
        # A consumer may write to what it gets, and some cannot take negative strides.
        if copy is not False and (not value.flags.writeable or min(value.strides, default=0) < 0):
            value = fresh(value)
        elif not copy:
            value = self._lent(value)
        return value.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def _lent(self, value: Array) -> Array:
        """A view of the value for another library. While it lives, a write, which it would miss, raises."""
        view, memory = value.view(), memory_of(self._view.root if self._view else self)
        memory.loans = (*[loan for loan in memory.loans if loan() is not None], weakref.ref(view))
        return view

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CPU, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            as_tensor,
            (self._value("pickling"),),
            (None, {"_weak": self._weak, "_is_scalar": self._is_scalar}),
        )

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            message = f"'Tensor' object has no attribute {name!r}"
            if name in _INSTEAD:
                message = f"{user_line()}: {message}. {_INSTEAD[name]}"
            raise AttributeError(message, name=name, obj=self)

    def __copy__(self) -> Tensor:
        return self._like(build.apply("copy", self._node))

    def _like(self, node: Node) -> Tensor:
        """A Tensor for `node` that is a Python number, a NumPy scalar or an array, as this one is."""
        other = Tensor(node, self._weak)
        other._is_scalar = self._is_scalar
        return other

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    def __repr__(self) -> str:
        if not self._is_known():
            name = f" {self._node.name!r}" if isinstance(self._node, Input) and self._node.name else ""
            return f"Tensor(<no value yet{name}>, shape={self.shape}, dtype={self.dtype})"
        return (
            f"Tensor({np.array2string(self._peek(), separator=', ', prefix='Tensor(')}, dtype={self.dtype})"
        )

    def __str__(self) -> str:
        return str(self._peek()) if self._is_known() else repr(self)

    def __format__(self, spec: str) -> str:
        return format(self._peek(), spec) if spec and self._is_known() else str(self)

    def _is_known(self) -> bool:
        return not history_of(self._node).depends_on & UNKNOWN

    def _peek(self) -> Array:
        """The value, with the history kept: printing an array must not change what `gradients` can do."""
        value = held_value(self._node)
        return compute(Graph([self._node]))[0] if value is None else value

    def _value(self, request: str) -> Array:
        """The value that this Tensor keeps, which the caller must not hand on."""
        value = held_value(self._node)
        if value is None:
            graph = _graph_of([self], request)
            if current.keeps_history:
                return compute(graph)[0]
            tensors = [self, *_often_recomputed(graph)]
            graph = _graph_of(tensors, request) if len(tensors) > 1 else graph
            values = compute(graph)
            _keep(tensors, values, graph)
            value = values[0]
        return value


def _often_recomputed(graph: Graph) -> list[Tensor]:
    """The written arrays that should keep their values, or a loop that reads as it writes is quadratic."""
    found = []
    for node in graph.nodes[:-1]:
        history = history_of(node)
        root = None if history.holder is None else history.holder()
        if root is not None and root._held is node and root._memory is not None and node.operands:
            root._memory.recomputed += 1
            if root._memory.recomputed >= _MAX_RECOMPUTED and history.depth >= _MAX_RECOMPUTED_DEPTH:
                found.append(root)
    return found


def results(tensors: Sequence[Tensor], request: str, temporary: Collection[int] = ()) -> list[Array]:
    """New arrays with the Tensors' values, from one run. Those whose id is `temporary` keep no copy."""
    pending = list({id(t): t for t in tensors if held_value(t._node) is None}.values())
    found: dict[int, Array] = {}
    if pending:
        keepers = [] if current.keeps_history else [t for t in pending if id(t) not in temporary]
        large = [
            t for t in keepers if t._is_known() and t.size * t.dtype.itemsize >= _MIN_BYTES_WRITTEN_TWICE
        ]
        graph = _graph_of(pending + large, request)
        arrays = compute(graph)
        found = dict(zip(map(id, pending), arrays, strict=False))
        second = dict(zip(map(id, large), arrays[len(pending) :], strict=True))
        _keep(keepers, [second[id(t)] if id(t) in second else found[id(t)].copy() for t in keepers], graph)
    return [found.pop(id(t)) if id(t) in found else fresh(t._value(request)) for t in tensors]


def _graph_of(tensors: Sequence[Tensor], request: str) -> Graph:
    for tensor in tensors:
        if not tensor._is_known():
            unknown.refuse(tensor._node, request)
    return Graph([tensor._node for tensor in tensors])


def _keep(tensors: Sequence[Tensor], values: Sequence[Array], graph: Graph) -> None:
    """Replace each Tensor's history by its value, and a note of the variables that it came from."""
    # Another thread may have evaluated one of them meanwhile.
    outputs = set(graph.outputs)
    rows = [
        (t, node, value) for t, value in zip(tensors, values, strict=True) if (node := t._node) in outputs
    ]
    all_sources = sources_of([node for _, node, _ in rows], graph.nodes) if rows else []
    for (tensor, _, value), sources in zip(rows, all_sources, strict=True):
        leaf = build.data(value)
        history = history_of(leaf)
        history.sources = sources
        history.claim(tensor._identity)
        tensor._held = leaf


def as_tensor(x: Any) -> Tensor:
    """An operand as a Tensor: a snapshot of data, or in a trace a constant whose source is watched."""
    if isinstance(x, Tensor):
        return x
    tensor = Tensor(node_of(x))
    tensor._is_scalar = isinstance(x, np.generic | int | float | complex)
    return tensor


def node_of(x: Any, dtype: DType | None = None, depth: int = 0) -> Node:
    """The node for a Tensor, an array, a number, or nested lists of those."""
    if isinstance(x, Tensor):
        return build.cast(x._node, dtype or x.dtype)
    if isinstance(x, list | tuple) and _holds_arrays(x, depth):
        return _stacked([node_of(item, dtype, depth + 1) for item in x])
    if current.trace is None:
        return build.data(fresh(to_array(x, dtype)))
    if isinstance(x, np.ndarray) and dtype is not None and x.dtype != dtype:
        current.trace.watch_array(np.asarray(x))
    return current.trace.watch_array(to_array(x, dtype)).constant()


def _holds_arrays(items: Sequence[Any], depth: int) -> bool:
    """Whether nested lists hold anything that NumPy must not simply read."""
    if depth >= MAX_AXES:
        raise ValueError(f"lists are nested more than {MAX_AXES} deep, or a list contains itself")
    kinds = set(map(type, items))
    if current.trace is None:
        kinds.discard(np.ndarray)
    if any(issubclass(kind, Tensor | np.ndarray) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(
        _holds_arrays(item, depth + 1) for item in items if isinstance(item, list | tuple)
    )


def _stacked(pieces: Sequence[Node]) -> Node:
    shape = pieces[0].shape
    for position, piece in enumerate(pieces):
        if piece.shape != shape:
            raise ValueError(
                f"cannot make an array from a ragged list: item 0 has shape {shape} and item {position} "
                f"has shape {piece.shape}"
            )
    dtype = supported(functools.reduce(np.promote_types, [piece.dtype for piece in pieces]))
    return build.concat([build.reshape(build.cast(piece, dtype), (1, *shape)) for piece in pieces], 0)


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
    if current.floats_are_data and current.trace is None and isinstance(value, float | complex):
        return build.data(array)
    if (
        current.trace is not None
        or depends_on & UNKNOWN
        or not (depends_on & DATA or isinstance(value, float | complex))
    ):
        return build.constant(array)
    return build.data(array)
