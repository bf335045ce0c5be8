"""NumPy's functions that write into an array that they are given."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.shapes import Shape, element_count
from lazytensor.numpy.outputs import mask_of, write_to
from lazytensor.numpy.views import flattened
from lazytensor.tensor.aliasing import never_scalar, seen_through
from lazytensor.tensor.arguments import check_cast, one_axis, operands, promoted, python_kind, require, tensor
from lazytensor.tensor.lenses import Reshaped
from lazytensor.tensor.stores import assigned, fitted, store
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"]


def _line(x: Tensor) -> Tensor:
    """The elements in C order, as a view whatever the layout."""
    node = flattened(node_of(x))
    return seen_through(never_scalar(x), node, [] if x.ndim == 1 else [Reshaped(node.shape)])


def _cycled(values: Any, like: Tensor, shape: Shape) -> Tensor | None:
    """`values`, repeated or cut short to fill `shape`, or None if there are none."""
    given = Tensor(flattened(assigned(values, like)))
    if given.size <= 1:
        return given[0] if given.size else None
    places = Tensor(build.iota(element_count(shape)))
    line = given if places.size == given.size else given[places % given.size]
    return Tensor(build.reshape(node_of(line), shape))


class Flat:
    """What `x.flat` gives."""

    def __init__(self, base: Tensor) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return Tensor(build.apply("copy", node_of(Tensor(flattened(node_of(self.base)))[key])))

    def __setitem__(self, key: Any, value: Any) -> None:
        line = _line(self.base)
        given = Tensor(assigned(value, line))
        if given.size:
            line[key] = _cycled(given, line, () if given.size == 1 else line[key].shape)


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Write `src`, broadcast, into `dst` wherever `where` holds."""

    def write(x: Tensor) -> None:
        [value] = operands([src])
        check_cast(promoted([value, x] if python_kind(value) else [value]), x.dtype, casting)
        node = fitted(assigned(value, x), x.shape)
        if where is not True:
            node = build.apply("where", fitted(mask_of(where), x.shape), node, node_of(x))
        store(x, node, src)

    write_to(dst, write)


def _mask_for(x: Tensor, mask: Any) -> Tensor:
    chosen = tensor(mask)
    if chosen.shape != x.shape and chosen.size != x.size:
        raise ValueError(f"{user_line()}: a mask of shape {chosen.shape} does not fit the shape {x.shape}")
    return Tensor(build.reshape(build.cast(node_of(chosen), BOOL), x.shape))


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Where `mask` holds, set each element to the one at its place in `values`, which repeat as needed."""

    def write(x: Tensor) -> None:
        chosen = _mask_for(x, mask)
        if isinstance(values, Tensor | np.ndarray) and not python_kind(values):
            check_cast(values.dtype, x.dtype, "safe")
        if (found := _cycled(values, x, x.shape)) is not None:
            copyto(x, found, where=chosen)

    write_to(a, write)


def place(arr: Any, mask: Any, vals: Any) -> None:
    """Set the elements where `mask` holds to the first of `vals` in turn, which repeat as needed."""

    def write(x: Tensor) -> None:
        chosen, given = _mask_for(x, mask), Tensor(flattened(assigned(vals, x)))
        if given.size:
            copyto(x, given[(chosen.cumsum() - 1) % given.size].reshape(x.shape), where=chosen)
        elif chosen.any():
            raise ValueError(f"{user_line()}: cannot insert from an empty array")

    write_to(arr, write)


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Set the elements at the positions `ind` in C order to `v`, which repeats as needed."""
    require("put", "mode", mode, "raise", "wrap", "clip")

    def write(x: Tensor) -> None:
        given = tensor(ind)
        if isinstance(ind, Tensor | np.ndarray):
            check_cast(given.dtype, INT64, "same_kind")
        places = Tensor(flattened(build.cast(node_of(given), INT64)))
        if mode != "raise" and x.size:
            places = places % x.size if mode == "wrap" else places.clip(0, x.size - 1)
        Flat(x)[places] = v

    write_to(a, write)


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """In each line along `axis`, set the elements that the matching line of `indices` names."""

    def write(x: Tensor) -> None:
        x, chosen = _line(x) if axis is None else x, tensor(indices)
        if chosen.dtype.kind not in "iu":
            raise IndexError(f"{user_line()}: put_along_axis needs integer indices, not {chosen.dtype}")
        if chosen.ndim != x.ndim:
            raise ValueError(
                f"{user_line()}: put_along_axis needs the same number of axes, but has an array of shape "
                f"{x.shape} and indices of shape {chosen.shape}"
            )
        key = [
            Tensor(build.reshape(build.iota(size), build.resized((1,) * x.ndim, each, size)))
            for each, size in enumerate(x.shape)
        ]
        key[one_axis(axis or 0, x.ndim)] = chosen
        x[tuple(key)] = values

    write_to(arr, write)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Set the main diagonal to `val`, which repeats as needed. With `wrap`, a tall matrix has several."""

    def write(x: Tensor) -> None:
        if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
            raise ValueError(
                f"{user_line()}: fill_diagonal needs a matrix, or more axes of one size, not shape {x.shape}"
            )
        if wrap and x.ndim == 2:
            Flat(x)[:: int(x.shape[1]) + 1] = val
            return
        places = Tensor(build.iota(min(map(int, x.shape))))
        if (found := _cycled(val, x, places.shape)) is not None:
            x[(places,) * x.ndim] = found

    write_to(a, write)
