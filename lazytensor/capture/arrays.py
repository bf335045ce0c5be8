"""NumPy arrays within a trace. One stays concrete until a traced write *lifts* its memory to a Tensor."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from lazytensor.capture.journal import Journal
from lazytensor.errors import LazyTensorError, UnsupportedError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Node
from lazytensor.tensor import versions
from lazytensor.tensor.aliasing import alias_of, in_c_order, read_only_view, seen_through
from lazytensor.tensor.lenses import Cut, Derived, Lens, Reshaped, Run
from lazytensor.tensor.tensor import Tensor, is_written, node_of


def base_of(array: Array) -> Array:
    """The array whose memory this one shows."""
    owner: Any = array
    while (owner := getattr(owner, "base", None)) is not None:  # as_strided puts an object between them
        array = owner if isinstance(owner, np.ndarray) else array
    return array


def object_parts(array: Array) -> list[Array]:
    """The array if it is one of objects, or else the views of its fields that are."""
    if array.dtype.names and array.dtype.hasobject:
        return [part for name in array.dtype.names for part in object_parts(array[name])]
    return [array] if array.dtype == object else []


def check_unstructured(array: Array) -> None:
    if array.dtype.names:
        raise UnsupportedError(
            f"{user_line()}: compiled code cannot write to a structured array, or index one by a traced "
            "value. Keep each field in an array of its own, as in a dict of arrays"
        )


class Arrays:
    def __init__(self, journal: Journal, start: int) -> None:
        self._journal, self._start = journal, start
        self.lifted: dict[
            int, tuple[Array, Array, Tensor]
        ] = {}  # by base: it, a view of it all, and that's root
        self._bases: dict[int, Array] = {}  # by root

    def owner(self, array: Array | Tensor) -> Any:
        """What stands for its memory, lifted or not."""
        if isinstance(array, np.ndarray):
            return base_of(array)
        root = alias_of(array).root
        return self._bases.get(id(root), root)

    def concrete(self, root: Tensor) -> Array | Tensor:
        """The array that was lifted to this root, which `present` turns back into it."""
        return self.lifted[id(self._bases[id(root)])][1] if id(root) in self._bases else root

    def present(self, array: Array) -> Array | Tensor:
        """The array, or if its memory has had a traced write, the Tensor that now stands for it."""
        entry = self.lifted.get(id(base_of(array)))
        return self.lift(array) if entry and is_written(entry[2]) else array

    def lift(self, array: Array) -> Tensor:
        base = base_of(array)
        check_unstructured(base)
        if id(base) not in self.lifted:
            is_whole = array.size == base.size and array.flags.c_contiguous and array.dtype == base.dtype
            whole = array if is_whole else base
            root = Tensor(constant_node(whole), scalar=False)
            versions.backdate(root, max(self._journal.birth(base), self._start))
            self.lifted[id(base)] = base, whole, in_c_order(root) if whole.flags.c_contiguous else root
            self._bases[id(root)] = base
        _, whole, root = self.lifted[id(base)]
        return view_like(root, whole, array)


def constant_node(array: Array) -> Node:
    """One that is the same everywhere, as `np.zeros` is, takes no memory."""
    if array.size > 1 and array.dtype.kind in "biufc":
        flat = array.reshape(-1)
        if flat[:1].tobytes() == flat[-1:].tobytes():
            words = np.ascontiguousarray(flat).view(f"u{min(array.itemsize, 8)}").reshape(array.size, -1)
            if (words == words[0]).all():
                return build.broadcast(node_of(flat[:1].reshape(()).copy()), array.shape)
    return node_of(array.copy())


def view_like(root: Tensor, whole: Array, view: Array) -> Tensor:
    """The view of `root` that `view` is of `whole`."""
    if view.dtype != whole.dtype:  # a part of complex numbers, or a reinterpretation
        if whole.dtype.kind == "c" and view.dtype == whole.real.dtype:
            if any(step % whole.itemsize for step, n in zip(view.strides, view.shape, strict=True) if n > 1):
                raise LazyTensorError(
                    f"{user_line()}: compiled code cannot pass writes between a complex array and its view "
                    "as floats. Use .real and .imag"
                )
            is_imaginary = offset_in(view, whole) % whole.itemsize
            return (
                view_like(root.imag, whole.imag, view)
                if is_imaginary
                else view_like(root.real, whole.real, view)
            )
        return view_like(root.view(view.dtype), whole.view(view.dtype), view)
    is_all = (view.shape, view.strides, offset_in(view, whole)) == (whole.shape, whole.strides, 0)
    lenses = [] if is_all else _lenses(whole, view)
    node = node_of(root)
    for lens in lenses:
        node = lens.read(node)
    found = seen_through(root, node, lenses) if lenses else root
    return (
        found if view.flags.writeable or not whole.flags.writeable else read_only_view(found, node_of(found))
    )


def can_move(whole: Array, view: Array) -> bool:
    """Whether `view_at` can make it."""
    is_run = view.flags.c_contiguous or (view.ndim == 1 and view.strides[0] > 0)
    is_alike = view.dtype == whole.dtype and view.flags.writeable and view.flags.aligned
    return is_run and is_alike and whole.flags.c_contiguous and view.size > 0


def view_at(root: Tensor, view: Array, offset: Tensor) -> Tensor:
    """A view of `root` like this one, at an offset that only the run knows."""
    start, step = offset // view.itemsize, 1 if view.flags.c_contiguous else view.strides[0] // view.itemsize
    run: Tensor = root.reshape(-1)[start : start + (view.size - 1) * step + 1]
    return run[::step].reshape(view.shape)


def offset_in(view: Array, whole: Array) -> int:
    """In bytes."""
    return int(view.__array_interface__["data"][0] - whole.__array_interface__["data"][0])


def _lenses(whole: Array, view: Array) -> list[Lens]:
    if view.size and (cut := _cut(whole, view)) is not None:
        return [cut]
    if view.size and whole.flags.c_contiguous and view.flags.c_contiguous:
        run = Run(offset_in(view, whole) // whole.itemsize, 1, view.size)
        return [Reshaped((whole.size,)), Cut((run,), (0,)), Reshaped(view.shape)]
    # Any other view is the positions of its elements.
    numbered = np.empty_like(whole, np.int64)
    numbered[...] = np.arange(whole.size).reshape(whole.shape)
    offsets = offset_in(view, whole) + sum(
        grid * step for grid, step in zip(np.indices(view.shape), view.strides, strict=True)
    )
    places = build.constant(numbered.ravel("K")[offsets // whole.itemsize])

    def write(base: Node, value: Node) -> Node:
        return build.scatter(base, value, [places])

    def in_numpy(flat: Array) -> Array:
        return np.lib.stride_tricks.as_strided(
            flat[start:], shape, [step * flat.strides[0] for step in steps]
        )

    shape, start = view.shape, offset_in(view, whole) // whole.itemsize
    steps, again = [step // whole.itemsize for step in view.strides], whole.flags.c_contiguous
    lens = Derived(shape, lambda base: build.gather(base, [places]), write, in_numpy if again else None)
    return [Reshaped((whole.size,)), lens]


def _cut(whole: Array, view: Array) -> Cut | None:
    """The view as slices and a transposition, if it is that."""
    order = sorted([a for a in range(whole.ndim) if whole.shape[a] > 1], key=lambda a: -whole.strides[a])
    if any(whole.strides[axis] <= 0 for axis in order):
        return None
    runs, rest = [Run(0, 1, 1)] * whole.ndim, offset_in(view, whole)
    for axis in order:
        start, rest = divmod(rest, whole.strides[axis])
        runs[axis] = Run(start, 1, 1)
    axes: list[int | None] = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        along = (
            next((a for a in order if stride and stride % whole.strides[a] == 0), None) if size > 1 else None
        )
        if size > 1:
            if along is None or along in axes:
                return None
            start, step = cast(int, runs[along].start), stride // whole.strides[along]
            if not 0 <= start + step * (size - 1) < whole.shape[along]:
                return None
            runs[along] = Run(start, step, size)
        axes.append(along)
    return None if rest else Cut(tuple(runs), tuple(axes))
