"""Writing by index: `x[key] = value` and `ufunc.at`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.functional.loops import scan
from lazytensor.graph import build
from lazytensor.graph.dtypes import DType
from lazytensor.graph.nodes import Constant, Node
from lazytensor.graph.shapes import Shape, with_rank
from lazytensor.numpy.indexing import Key, common_shape, is_mask
from lazytensor.numpy.outputs import write_to
from lazytensor.numpy.views import merged_size, moved
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.arguments import PYTHON_NUMBERS, tensor
from lazytensor.tensor.lenses import Cut, joined
from lazytensor.tensor.stores import assigned, change, check_writable, fitted, store, trimmed
from lazytensor.tensor.tensor import Tensor, node_of


def assign(x: Tensor, given: Any, value: Any) -> None:
    """`x[key] = value`."""
    check_writable(x)
    key = Key(x.shape, given)
    cut = key.basic
    if cut is not None and _is_there(value, x, cut):
        return
    node = assigned(value, x)
    if cut is not None:
        if key.is_element and node.shape:
            raise ValueError(f"{user_line()}: setting an array element with a sequence of shape {node.shape}")
        common_shape(key.cut.shape, key.arrays(), key.layout)
        node = fitted(node, cut.shape)
        change(x, cut, lambda cut, base: cut.write(base, node), value)
    elif not _assign_by_mask(x, key, node, value):
        _scatter(x, key, node, None, value)


def _is_there(value: Any, x: Tensor, cut: Cut) -> bool:
    """Whether `value` is the very view that it is assigned to, as in the last step of `x[key] += v`."""
    root, lenses = alias_of(x)
    return (
        isinstance(value, Tensor)
        and alias_of(value).root is root
        and alias_of(value).lenses == joined(lenses, cut)
    )


def _assign_by_mask(x: Tensor, key: Key, value: Node, source: Any) -> bool:
    """Write a value that is the same for all that one mask selects. That needs no count of them."""
    masks = [(place, item) for place, item in key.advanced if is_mask(item)]
    picks = {key.layout[place]: item.scalar for place, item in key.advanced if not is_mask(item)}
    if len(masks) != 1 or None in picks.values():
        return False
    [(place, mask)] = masks
    if len(key.items) == 1 and mask.ndim == x.ndim and len(value.shape) > 1:
        raise TypeError(
            f"{user_line()}: x[mask] = v needs a value with at most one axis, but its shape is {value.shape}"
        )
    place -= sum(axis in picks for axis in key.layout[:place])
    runs = [run._replace(pick=picks.get(axis)) for axis, run in enumerate(key.cut.runs)]
    cut = Cut(tuple(runs), tuple([axis for axis in key.layout if axis not in picks]))
    end = place + max(mask.ndim, 1)
    before, covered, after = cut.shape[:place], cut.shape[place:end], cut.shape[end:]
    rank = len(before) + 1 + len(after)
    value = trimmed(value, rank)
    shape = with_rank(value.shape, rank)
    if len(shape) > rank or shape[key.start] != 1 or covered != (mask.shape or (1,)):
        return False
    fitted(value, (*(before + after)[: key.start], 1, *(before + after)[key.start :]))
    others = shape[: key.start] + shape[key.start + 1 :]
    value = build.reshape(value, (*others[:place], *[1] * len(covered), *others[place:]))
    chosen = build.reshape(node_of(mask), (*covered, *[1] * len(after)))

    def write(cut: Cut, base: Node) -> Node:
        return cut.write(base, build.apply("where", chosen, value, cut.read(base)))

    change(x, cut, write, source)
    return True


def _scatter(x: Tensor, key: Key, value: Node, combine: str | None, source: Any) -> None:
    if key.selection is not None:
        return _scatter_by_mask(x, key, value, combine, source)
    arrays = key.arrays()
    common = common_shape(key.cut.shape, arrays, key.layout)
    indices = {place: positions.node for place, positions in arrays}
    others = [size for place, size in enumerate(key.cut.shape) if place not in indices]
    value = fitted(value, (*others[: key.start], *common, *others[key.start :]))
    value = moved(value, range(key.start, key.start + len(common)), range(len(common)))
    distinct = all(size == 1 for size in common) or any(
        positions.node.shape == common
        and (positions.is_distinct or _never_repeats(positions.node, key.cut.shape[place]))
        for place, positions in arrays
    )
    change(x, key.cut, lambda cut, base: cut.scatter(base, value, indices, combine, distinct), source)


def _scatter_by_mask(x: Tensor, key: Key, value: Node, combine: str | None, source: Any) -> None:
    assert key.selection is not None
    shape, place, chosen = key.selection
    others = shape[:place] + shape[place + 1 :]
    value = moved(
        fitted(value, (*others[: key.start], *chosen.shape, *others[key.start :])), [key.start], [0]
    )

    def write(cut: Cut, base: Node) -> Node:
        merged = Cut.whole(shape).scatter(
            build.reshape(cut.read(base), shape), value, {place: chosen}, combine
        )
        return cut.write(base, build.reshape(merged, cut.shape))

    change(x, key.cut, write, source)


def _never_repeats(index: Node, size: Any) -> bool:
    if not isinstance(index, Constant) or not isinstance(size, int) or not size:
        return False
    places = np.sort(index.value % size, axis=None)
    return bool((places[1:] != places[:-1]).all())


def at(function: Callable[..., Tensor], a: Any, indices: Any, b: Any = None, /) -> None:
    """`a[indices] = function(a[indices], b)`, one element after another, so that repeats all count."""
    if not isinstance(a, Tensor):
        write_to(a, lambda copy: at(function, copy, indices, b))
        return
    check_writable(a)
    key = Key(a.shape, indices)
    operands = [] if b is None else [tensor(b)]  # a Python number is not weak here
    dtype = function(a, *[Tensor(build.full((), 0, x.dtype)) for x in operands]).dtype
    if key.basic is not None:
        assign(a, indices, function(a[indices], *operands))
    elif combine := _combination(function.__name__, a.dtype, dtype, b):
        value = assigned(operands[0], a)
        if combine == "subtract":
            combine, value = "add", build.apply("negative", value)
        _scatter(a, key, value, combine, b)
    else:
        _in_turn(function, a, indices, operands)


def _combination(name: str, target: DType, computed: DType, b: Any) -> str | None:
    """The operation with which a Scatter, which computes in the target's dtype, gives the same result."""
    if target.kind == "b":
        return None
    wraps = target.kind in "iu" and computed.kind in "iu"
    # A sum of two floats that is rounded twice, the first time to twice the digits, is still right.
    with np.errstate(all="ignore"):
        fits = (
            target.kind == computed.kind == "f" and type(b) in PYTHON_NUMBERS and float(target.type(b)) == b
        )
    if name in ("add", "subtract") and (computed == target or wraps or fits):
        return name
    if name in ("maximum", "minimum") and (computed == target or fits) and target.kind != "c":
        return name
    return name if name == "multiply" and wraps else None


def _in_turn(function: Callable[..., Tensor], a: Tensor, indices: Any, operands: list[Tensor]) -> None:
    def step(flat: Tensor, row: list[Tensor]) -> tuple[Tensor, None]:
        flat[row[0]] = function(flat[row[0]], *row[1:])
        return flat, None

    places = Tensor(build.reshape(build.iota(merged_size(a.shape)), a.shape))[indices]
    rows = [_line(node, places.shape) for node in (node_of(places), *[node_of(x) for x in operands])]
    store(a, build.reshape(node_of(scan(step, _line(node_of(a), a.shape), rows)[0]), a.shape))


def _line(node: Node, shape: Shape) -> Tensor:
    return Tensor(build.reshape(fitted(node, shape), (merged_size(shape),)))
