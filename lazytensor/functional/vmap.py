"""Mapping a function over an axis of its arguments."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from lazytensor import tree
from lazytensor.capture import entry, lost_writes, private
from lazytensor.capture.journal import Data
from lazytensor.capture.session import active
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.loops import scan
from lazytensor.functional.ordered_lanes import OrderedLanes
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, Size
from lazytensor.programs.calls import Signature
from lazytensor.programs.computation import output_leaves
from lazytensor.programs.jit import Jitted, name_of
from lazytensor.tensor import effects, scopes, subtrace
from lazytensor.tensor.aliasing import read_only
from lazytensor.tensor.arrays import refuse_own_arithmetic
from lazytensor.tensor.handlers import watched
from lazytensor.tensor.tensor import Tensor, is_weak, node_of
from lazytensor.transforms.batch_rules import Lanes, moved

Lane = Callable[[Sequence[Node]], Any]
_IS_A_LANE = "it is one lane of a mapped argument. Write to a copy, as in x = x.copy()"


class _Mapped:
    """The function that `vmap` traces."""

    def __init__(self, function: Callable[..., Any], in_axes: Any, out_axes: Any) -> None:
        self.__name__ = self.__qualname__ = name_of(function)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._in_axes = _checked(tuple(in_axes) if isinstance(in_axes, list) else in_axes, "in_axes")
        self._out_axes = _checked(out_axes, "out_axes")
        if not isinstance(self._in_axes, int | tuple | None):
            raise TypeError(
                f"{user_line()}: in_axes must be an integer, None, or a tuple with an item for each "
                f"positional argument. For one nested argument, write in_axes=({in_axes!r},)"
            )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        mapped = self._mapped(args, kwargs)
        size = self._size(mapped)
        for position, leaf in enumerate(leaves):
            if position not in mapped and isinstance(leaf, Tensor):
                read_only(leaf, "all the lanes share it. Write to a copy, as in x = x.copy()")

        def lane(nodes: Sequence[Node]) -> Any:
            rows = {
                at: read_only(Tensor(x, scalar=not x.shape), _IS_A_LANE)
                for at, x in zip(mapped, nodes, strict=True)
            }
            own = structure.unflatten([rows.get(at, leaf) for at, leaf in enumerate(leaves)])
            start, containers = next(scopes.moments), _containers(own, rows.values())
            with private.standing_for(own, (args, kwargs)):
                found = entry.call_apart(self._function, *own[0], **own[1])
            for part, is_shared in containers:
                if (is_shared or found is None) and active().aliases.was_written(part, start):
                    advice = "Close over it, so that the lanes run in turn" if is_shared else "Return it"
                    raise LazyTensorError(
                        f"{user_line()}: {self.__name__} changes a {type(part).__name__} among its "
                        f"arguments, of which each lane of vmap has only a copy. {advice}"
                    )
            return found

        result, values = _at_once(lane, mapped, size) or _in_turn(lane, mapped, size)
        leaves, structure = output_leaves(result)
        axes = _leaf_axes(self._out_axes, result, "out_axes", "the result")
        return structure.unflatten(
            _placed(next(values), is_weak(leaf), size, axis, f"result{path}")
            if isinstance(leaf, Tensor)
            else leaf
            for leaf, axis, path in zip(leaves, axes, structure.paths(), strict=True)
        )

    def _mapped(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[int, tuple[str, Node]]:
        """By its place among the leaves, each mapped array's name, and its node with the lanes first."""
        if isinstance(self._in_axes, tuple) and len(self._in_axes) != len(args):
            raise ValueError(
                f"{user_line()}: in_axes has {len(self._in_axes)} items, but {self.__name__} got {len(args)} "
                "positional arguments. Give an axis or None for each; keywords are mapped over axis 0"
            )
        axes = _leaf_axes(self._in_axes, args, "in_axes", "args") + [0] * len(tree.leaves(kwargs))
        name_at = Signature(self._function).name_of
        named = [*[(name_at(position), arg) for position, arg in enumerate(args)], *sorted(kwargs.items())]
        names = [name + path for name, value in named for path in tree.structure(value).paths()]
        found = {}
        for position, (leaf, axis) in enumerate(zip(tree.leaves((args, kwargs)), axes, strict=True)):
            if axis is not None:
                refuse_own_arithmetic(leaf)
            # What is neither array nor number, such as a random generator, goes to every lane as it is.
            if axis is not None and isinstance(leaf, Tensor | numbers.Number):
                node = node_of(leaf)
                advice = "To share it between the lanes, pass it by position with None in in_axes"
                axis = _within(axis, node.shape, f"argument {names[position]!r}", advice)
                found[position] = names[position], moved(node, axis, 0)
        return found

    def _size(self, mapped: dict[int, tuple[str, Node]]) -> Size:
        sizes = {node.shape[0]: name for name, node in reversed(mapped.values())}
        if not sizes:
            raise ValueError(
                f"{user_line()}: vmap of {self.__name__} has nothing to map over. Pass at least one array "
                "whose in_axes is not None, such as np.arange(lanes)"
            )
        if len(sizes) > 1:
            listed = ", ".join(f"{name!r} has {size}" for size, name in reversed(sizes.items()))
            raise ValueError(
                f"{user_line()}: vmap needs mapped axes of one size, but {listed}. To share an argument "
                "between the lanes, give it None in in_axes"
            )
        return next(iter(sizes))


def _containers(arguments: Any, rows: Iterable[Tensor]) -> list[tuple[Any, bool]]:
    """Each, and whether it holds no mapped array, so that a loop over the lanes would have only one."""
    mapped, leaves = set(map(id, rows)), set(map(id, tree.leaves(arguments)))
    found = [part for part in private.parts(arguments) if id(part) not in leaves]
    return [(part, mapped.isdisjoint(map(id, tree.leaves(part)))) for part in found]


def _at_once(
    lane: Lane, mapped: dict[int, tuple[str, Node]], size: Size
) -> tuple[Any, Iterator[Lanes]] | None:
    """One lane's result, and its Tensors in all the lanes. None if it writes to state that they share."""
    number = subtrace.body_parameter((), INT64)
    rows = [subtrace.body_parameter(node.shape[1:], node.dtype, name) for name, node in mapped.values()]
    given: dict[Node, Node] = {
        number: build.iota(size),
        **dict(zip(rows, [x for _, x in mapped.values()], strict=True)),
    }
    token, journal, lanes = Data(effects.token()), active().journal, OrderedLanes()
    with lost_writes.watched(), journal.region() as region, watched(scopes.body("vmap", number)):
        result = lane(rows)
        outputs = [node_of(leaf) for leaf in output_leaves(result)[0] if isinstance(leaf, Tensor)]
    if set(region.places) - {token.key}:
        return None
    if region.places:
        journal.write(token, region.after[token.key])
    return result, iter(lanes.of(outputs, given, size))


def _in_turn(lane: Lane, mapped: dict[int, tuple[str, Node]], size: Size) -> tuple[Any, Iterator[Lanes]]:
    """As `_at_once`, with each lane after the one before, so that it sees what that has written."""
    results = []

    def step(_: None, rows: list[Tensor]) -> tuple[None, list[Tensor]]:
        results.append(lane(list(map(node_of, rows))))
        return None, [leaf for leaf in output_leaves(results[-1])[0] if isinstance(leaf, Tensor)]

    stacks = scan(step, None, [Tensor(node) for _, node in mapped.values()], length=size)[1]
    return results[-1], iter([Lanes(node_of(stack), True) for stack in stacks])


def _is_none(value: Any) -> bool:
    return value is None


def _checked(axes: Any, option: str) -> Any:
    def as_axis(axis: Any) -> int | None:
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, numbers.Integral)):
            raise TypeError(f"{user_line()}: {option} must hold integers and None, not {axis!r}")
        return None if axis is None else int(axis)

    return tree.map(as_axis, axes, is_leaf=_is_none)


def _leaf_axes(axes: Any, value: Any, option: str, name: str) -> list[int | None]:
    """The axis for each leaf of `value`. One axis may stand for a whole subtree."""
    leaves, structure = tree.flatten(axes, _is_none)
    try:
        subtrees = structure.flatten_up_to(value, name)
    except ValueError as error:
        raise ValueError(f"{user_line()}: {option}={axes!r} does not fit: {error}") from None
    return [axis for axis, subtree in zip(leaves, subtrees, strict=True) for _ in tree.leaves(subtree)]


def _within(axis: int, shape: Shape, name: str, advice: str) -> int:
    if not -len(shape) <= axis < len(shape):
        raise ValueError(
            f"{user_line()}: vmap needs axis {axis} of {name}, which has shape {shape}. {advice}"
        )
    return axis % len(shape)


def _placed(value: Lanes, weak: bool, size: Size, axis: int | None, name: str) -> Tensor:
    """A result with its lanes along `axis`."""
    if axis is None:
        if value.batched:
            raise ValueError(f"{user_line()}: out_axes is None for {name}, but it differs between the lanes")
        return Tensor(value.node, weak)
    node = value.spread(size)
    return Tensor(moved(node, 0, _within(axis, node.shape, name, "Change out_axes")))


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Jitted:
    """The function that applies `fn` to each slice of its arguments, and stacks the results.

    `in_axes` is the axis to map over, or None for a value that all the lanes share. It is one for all the
    positional arguments or a tuple with an item for each, which may be nested as far as that argument is.
    Keyword arguments are mapped over axis 0. `out_axes` says likewise where the lanes go in the result.

    `fn` is traced once, for one lane, and compiled as by `jit`.
    """
    return Jitted(_Mapped(fn, in_axes, out_axes), private=True)
