"""Numbers whose type depends on the path taken, such as `total = 0` after a loop that adds floats to it.

One Tensor of the widest type stands for such a number while that makes no difference. Where it would,
tracing starts again, and the merges behind it keep the types apart, as a Choice.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor.capture.raising import is_awaited
from lazytensor.capture.session import active
from lazytensor.capture.values import NUMBERS, Block, Choice, Restart, is_number, python_type
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build, ranges
from lazytensor.graph.dtypes import DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.terms import Term
from lazytensor.tensor import integers
from lazytensor.tensor.arguments import node_as, tensor
from lazytensor.tensor.tensor import Tensor, is_weak, node_of

_BOUNDS = (0, 1, 2**6, 2**16, 2**32, 2**53, 2**64)  # so few that a loop soon settles on one
_MAX_DEPTH = 4
_WRAPPING = {"add": "add", "sub": "subtract", "mul": "multiply", "neg": "negative", "abs": "abs"}


class Nature(NamedTuple):
    """The types that a number may have in Python, and the largest that it may be as an integer."""

    types: frozenset[type] = frozenset()
    largest: int = 0
    grown: int = 0  # the largest on the paths where it is Python's int, if there are others

    @property
    def as_int(self) -> int:
        return self.largest if self.types <= {bool, int} else self.grown

    @property
    def kinds(self) -> set[str]:
        return {_kind(x) for x in self.types}

    def joined(self, other: Nature) -> Nature:
        largest = max(self.largest, other.largest)
        bound = next(x for x in (*_BOUNDS, largest) if x >= largest)
        grown = 2**16 if max(self.as_int, other.as_int) <= 2**16 else 2**64
        return Nature(self.types | other.types, bound, grown)


def _kind(dtype: Any) -> str:
    return str(np.dtype(dtype).kind.replace("u", "i"))


def largest_in(dtype: DType) -> int:
    """The bound within which it holds every integer."""
    return 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind in "fc" else ranges.limits(dtype)[1]


def nature_of(x: Any) -> Nature:
    if (found := active().widened.get(id(x))) is not None:
        return found[1]  # type: ignore[no-any-return]
    kind = python_type(x) if isinstance(x, Tensor) else x.dtype.type if isinstance(x, np.ndarray) else type(x)
    kind = x.dtype.type if kind is np.ndarray else kind
    if _kind(kind) not in "bi" or not is_number(x):
        return Nature(frozenset([kind]))
    ends = ranges.interval(node_of(x)) if isinstance(x, Tensor) else [int(x)]
    return Nature(frozenset([kind]), max(map(abs, ends)))


def sites_of(x: Any) -> frozenset[Hashable]:
    """The merges that have widened it."""
    return found[2] if (found := active().widened.get(id(x))) else frozenset()


def note(x: Tensor, nature: Nature, sites: frozenset[Hashable]) -> Tensor:
    active().has_widened |= bool(sites)
    if sites and nature.types != {python_type(x)}:
        active().widened[id(x)] = x, nature._replace(types=nature.types | {python_type(x)}), sites
    return x


def like(model: Any, x: Tensor) -> Tensor:
    """`x`, a new Tensor for a number that Python gives the type of `model`."""
    sites = sites_of(model) | sites_of(x)
    active().widened.pop(id(x), None)
    return note(x, nature_of(model), sites)


def exactly(x: Tensor, dtype: DType) -> Node:
    """An integer as the float that another path gives."""
    node, limit = node_of(x), largest_in(dtype)
    if is_number(x) and nature_of(x).largest <= limit:
        return build.cast(node, dtype)
    message = (
        f"this is an integer on one path and {dtype} on another, which cannot hold so large a one. Give it "
        "one type on every path, as with int() or float()"
    )
    fits = (Term(node) <= limit) & (Term(node) >= -limit) if x.dtype.kind == "i" else Term(node) <= limit
    return build.require(build.cast(node, dtype), fits.node, OverflowError, message)


def is_among_numbers(value: Any) -> bool:
    return type(value) is Choice and all(map(is_number, value.options))


def widest(value: Any) -> Any:
    """A Choice among numbers, or among arrays of one shape, as the one array that a transform needs."""
    if type(value) is not Choice:
        return value
    options = list(map(active().present, value.options))
    if not all(is_number(x) or isinstance(x, Tensor | np.ndarray) for x in options):
        return value
    given = list(map(tensor, options))
    if len({x.shape for x in given}) > 1:
        return value
    dtype = np.result_type(*[x.dtype for x in given])
    found, *others = [
        exactly(x, dtype) if x.dtype.kind in "iu" and dtype.kind in "fc" else build.cast(node_of(x), dtype)
        for x in given
    ]
    for at, node in enumerate(others, 1):
        found = build.apply("where", node_of(value.index == at), node, found)
    return Tensor(found)


def _within(value: Any, depth: int = 0) -> Iterator[tuple[Nature, frozenset[Hashable], int]]:
    session = active()
    value = session.assumed.get(id(value), value)
    if (found := session.widened.get(id(value))) is not None:
        yield found[1], found[2], depth
    elif type(value) is Choice:
        yield from (found for option in value.options for found in _within(option, depth))
    elif type(value) is Block:
        yield from ((form.nature, form.sites, depth) for form in value.element.widened())
    elif depth < _MAX_DEPTH and isinstance(value, tuple | list | dict | slice):
        parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
        for part in parts.values() if isinstance(parts, dict) else parts:
            yield from _within(part, depth + 1)


def reveal(*values: Any, by_kind: bool = False) -> None:
    """Say that the types in these values matter. With `by_kind`, a lone float is as good as NumPy's."""
    session = active()
    found = [x for value in values for x in _within(value)] if session.has_widened else []
    sites = [
        at for nature, each, depth in found if not by_kind or depth or len(nature.kinds) > 1 for at in each
    ]
    if not sites:
        return
    if all(session.hints[site].keeps_types for site in sites):
        raise LazyTensorError(
            f"{user_line()}: this needs the type of a number, which depends on the path taken at run time. "
            "Give it one type on every path, as with int() or float()"
        )
    for site in sites:
        session.hints[site].keeps_types = True
    for hint in session.hints.values():
        hint.carries = {}
    raise Restart


def operated(function: Callable[..., Any], operands: tuple[Any, ...], result: Any) -> Any:
    """`result`, of an operator on numbers and arrays, if it is right for each type that they may have."""
    sites = frozenset().union(*map(sites_of, operands))
    if not sites or not isinstance(result, Tensor):
        return result
    name, natures = function.__name__.strip("_"), list(map(nature_of, operands))
    try:
        with np.errstate(all="ignore"):
            cases = itertools.product(*[nature.types for nature in natures])
            types = frozenset([_result_type(function, case) for case in cases])
    except TypeError:
        types = frozenset()
    nature = Nature(types)
    if "i" in nature.kinds:
        grown = _largest(name, *[x.as_int for x in natures]) if int in types else 0
        nature = Nature(types, _largest(name, *[x.largest for x in natures]), grown)
    if not types or _differs(name, nature, result):
        reveal(*operands)
    if not is_number(result):
        return result
    if name in _WRAPPING and result.dtype.kind == "i" and nature.grown > largest_in(result.dtype):
        result = _unwrapped(_WRAPPING[name], operands, result)
    return note(result, nature, sites)


def _unwrapped(name: str, operands: tuple[Any, ...], result: Tensor) -> Tensor:
    """A NumPy integer that may stand for Python's, which would grow where this wraps."""
    if is_weak(result):  # checked already
        return result
    message = (
        f"this is a Python int on one path and {result.dtype} on another, which cannot hold so large a one. "
        "Give it one type on every path, as with int() or float()"
    )
    nodes = [node_as(x if isinstance(x, Tensor) else int(x), result.dtype, ()) for x in operands]
    return Tensor(integers.unwrapped(name, nodes, node_of(result), message), False, True)


def called(function: Callable[[Sequence[Any]], Any], args: Sequence[Any]) -> Any:
    """`function(args)`, a call of NumPy's, if it is right for the narrowest types of those numbers too."""
    mixed = [x for x in args if sites_of(x) and len(nature_of(x).kinds) > 1]
    if not mixed:
        return function(args)
    with active().journal.region():
        try:
            other = function([_narrowest(x) if any(x is y for y in mixed) else x for x in args])
        except (TypeError, ValueError):
            other = None
    result = function(args)
    if not isinstance(result, Tensor):
        return result
    if not isinstance(other, Tensor) or (_kind(other.dtype) != _kind(result.dtype) and not is_number(result)):
        reveal(*mixed)
    if other.dtype == result.dtype or not is_number(result):
        return result
    nature = Nature(frozenset([other.dtype.type]), max([nature_of(x).largest for x in mixed]))
    return note(result, nature, frozenset().union(*map(sites_of, mixed)))


def _narrowest(x: Tensor) -> Tensor:
    kind = min(nature_of(x).types, key=lambda kind: ("bifc".index(_kind(kind)), kind.__name__))
    return Tensor(build.cast(node_of(x), np.dtype(kind)), kind in NUMBERS, True)


def _result_type(function: Callable[..., Any], types: tuple[type, ...]) -> type:
    if function is operator.__invert__ and types == (bool,):
        return int  # without Python's warning
    return type(function(*[kind(1) for kind in types]))


def _largest(name: str, a: int, b: int = 0) -> int:
    if name in ("pow", "lshift"):
        return int(a ** min(b, 65)) if name == "pow" else a << min(b, 65)
    return a * b if name == "mul" else a + b + (name == "invert")


def _differs(name: str, nature: Nature, result: Tensor) -> bool:
    dtype, kinds = result.dtype, nature.kinds
    if not is_number(result):
        return kinds != {_kind(dtype)}
    if name in ("truediv", "floordiv", "mod") and is_awaited(active(), ZeroDivisionError):
        return True  # only Python's numbers raise it
    if name in ("add", "invert") and "b" in (*kinds, dtype.kind):  # NumPy's bools stay bools
        return kinds != {dtype.kind}
    if dtype.kind in "fc":
        return nature.largest > largest_in(dtype) or (name in ("floordiv", "mod") and "i" in kinds)
    if dtype.kind == "i" and dtype.itemsize >= 4:  # counting seldom gets so far, and is checked
        is_large = dtype.itemsize == 4 or nature.largest > largest_in(dtype) * 2**32  # unlike `2 * i`
        grows = name in ("pow", "lshift") or (name == "mul" and is_large)
        return grows and int in nature.types and nature.largest > largest_in(dtype)
    is_negative = dtype.kind == "u" and name in ("sub", "neg", "invert")
    return int in nature.types and (is_negative or nature.largest > largest_in(dtype))
