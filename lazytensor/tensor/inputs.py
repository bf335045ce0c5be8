"""Where Tensors start and end: data, constants, placeholders, and evaluation."""

import contextlib
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazytensor import tree
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import supported
from lazytensor.graph.nodes import Constant, Node
from lazytensor.graph.shapes import NamedSize, Size, check_addressable
from lazytensor.tensor import temporaries
from lazytensor.tensor.aliasing import never_scalar, read_only
from lazytensor.tensor.arguments import require
from lazytensor.tensor.arrays import as_result, check_device, fresh, plain_numbers, to_array
from lazytensor.tensor.escapes import entered
from lazytensor.tensor.evaluation import given_out, read_value
from lazytensor.tensor.history import SHARED, history_of
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, node_of


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    like: Any = None,
) -> Tensor:
    """A lazy array with a snapshot of `obj`: an array, a number, or nested lists of those or of Tensors.

    With `copy=False` it shares the memory of `obj` instead, and sees what that holds when it is
    evaluated. Either way the data is a run-time input, so new values compile nothing.
    """
    check_device(device)
    require("asarray", "order", order, None, "C", "K", "A")
    if not isinstance(like, Tensor | None):
        raise TypeError(f"{user_line()}: lazytensor's asarray makes Tensors, so like= must be one")
    wanted = None if dtype is None else supported(dtype)
    if isinstance(obj, Tensor) and (wanted is None or wanted == obj.dtype):
        copies = obj._is_scalar if copy is None else copy
        return never_scalar(Tensor(build.apply("copy", obj._node))) if copies else obj
    obj = plain_numbers(obj)
    if copy is None or copy:
        return never_scalar(Tensor(node_of(obj, wanted)))
    if isinstance(obj, Tensor | list | tuple | int | float | complex):
        raise ValueError(f"cannot share memory with this {type(obj).__name__}: leave out copy=False")
    shared = to_array(obj, copy=False)
    if wanted is not None and wanted != supported(shared.dtype):
        raise ValueError(f"cannot share {shared.dtype} memory as {wanted}: leave out copy=False")
    node = build.data(shared.view())  # a view of our own, whose shape nobody can set
    history_of(node).depends_on |= SHARED
    return Tensor(entered(node, shared))


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A lazy array that shares the memory of any DLPack object, or with `copy=True` a snapshot of it."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"a {type(x).__name__} has no __dlpack__ method: use lt.asarray")
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    check_device(device)
    asked: dict[str, Any] = {"device": device} if device else {}
    if copy is False:
        asked["copy"] = False
    if asked and not isinstance(x, np.ndarray):
        # A producer that does not know these keywords never copies, nor moves its data.
        with contextlib.suppress(TypeError):
            x = np.from_dlpack(x, **asked)
    return asarray(x if isinstance(x, np.ndarray) else np.from_dlpack(x), copy=bool(copy))


def constant(value: Any, dtype: DTypeLike | None = None) -> Tensor:
    """A read-only copy of `value` that the compiler may fold into the operations around it."""
    wanted = None if dtype is None else supported(dtype)
    value = plain_numbers(value)
    if current.scope.trace is None and isinstance(value, np.ndarray):
        node: Node = entered(build.constant(to_array(value, wanted)), value)
    else:
        node = node_of(value, wanted)
    if not isinstance(node, Constant):
        # Evaluating a copy leaves the history of a Tensor that was passed in as it is.
        node = build.constant(read_value(Tensor(node), "lt.constant()"))
        node = node if isinstance(value, Tensor) else entered(node, value)
    return read_only(Tensor(node), "it is an lt.constant. Write to a copy, as in x = x.copy()")


def placeholder(
    shape: int | str | Iterable[int | str | NamedSize], dtype: DTypeLike = np.float64, name: str | None = None
) -> Tensor:
    """An input for `compile`. A size given as a name, as in `("n", 64)`, is free at each call."""
    if current.scope.trace is not None:
        raise LazyTensorError(
            f"{user_line()}: a placeholder cannot be made while {current.scope.trace.name} is traced. "
            "Make it an argument of that function"
        )
    if name is not None and not isinstance(name, str):
        raise TypeError(f"a placeholder's name must be a string, not {name!r}")
    if isinstance(shape, type | np.dtype):
        raise TypeError(f"{user_line()}: the shape comes first, as in lt.placeholder((8, 64), lt.float32)")
    sizes = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
    node = build.placeholder(tuple([_size(size) for size in sizes]), supported(dtype), name)
    check_addressable(node.shape, node.dtype.itemsize)
    return Tensor(node)


def _size(size: Any) -> Size:
    if isinstance(size, NamedSize):
        return size
    if isinstance(size, str) and size:
        return NamedSize(size)
    advice = 'for a size that is free at each call, give a name, as in ("n", 64)'
    if not hasattr(size, "__index__"):
        raise TypeError(f"a size must be an integer or a name, not {size!r}: {advice}")
    if operator.index(size) < 0:
        raise ValueError(f"negative dimensions are not allowed: {advice}")
    return operator.index(size)


def evaluate(*values: Any) -> tuple[Any, ...]:
    """Compute lazy arrays in one run that shares their common work.

    The result is a tuple with an item for each argument, nested as that argument is: new NumPy arrays
    in place of Tensors, and NumPy scalars for 0-d ones.
    """
    counts = temporaries.reference_counts(values)
    dying = {id(x) for x, count in zip(values, counts, strict=True) if count <= temporaries.IN_ARGUMENTS}
    leaves, structure = tree.flatten(values)
    arrays = iter(given_out([leaf for leaf in leaves if isinstance(leaf, Tensor)], "lt.evaluate()", dying))
    evaluated: tuple[Any, ...] = structure.unflatten(
        as_result(next(arrays)) if isinstance(leaf, Tensor) else _passed_through(leaf) for leaf in leaves
    )
    return evaluated


def _passed_through(leaf: Any) -> Any:
    return as_result(fresh(to_array(leaf))) if isinstance(leaf, np.ndarray) else leaf
