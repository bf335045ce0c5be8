"""Python's operators, comparisons and truth tests, on any values that a trace holds."""

from __future__ import annotations

import ast
import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import (
    blocks,
    buffers,
    caught,
    classes,
    direct,
    foreign,
    host,
    lists,
    members,
    numbers,
    prelude,
    searches,
    texts,
    widening,
)
from lazytensor.capture.aliases import Shared
from lazytensor.capture.branches import branch, decided, definite, distributed
from lazytensor.capture.callables import is_foreign, is_users, package_of
from lazytensor.capture.catching import attempt
from lazytensor.capture.identity import identical
from lazytensor.capture.plain import Handle, Plain, Symbolic, has_operands
from lazytensor.capture.session import active
from lazytensor.capture.tables import Table, refuse_table
from lazytensor.capture.values import ATOMS, CONSTANTS, NUMBERS, UNBOUND, Substitute, is_number
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL
from lazytensor.tensor.arguments import python_kind
from lazytensor.tensor.effects import Text
from lazytensor.tensor.tensor import Tensor, is_known, is_scalar, node_of

Operator = Callable[..., Any]

_NAMES = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt",
    ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip
FUNCTIONS: dict[type, Operator] = {node: getattr(operator, f"__{name}__") for node, name in _NAMES.items()}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_REPLACED = Shared(
    "compiled code makes a new object for {}, which this other name for the old one would miss. Use the "
    "result of that line, as in a = a + b"
)
_ARRAYS = NUMBERS | {Tensor, np.ndarray}


def _name(function: Operator) -> str:
    return function.__name__.strip("_")


@distributed
def unary(function: Operator, x: Any) -> Any:
    x = definite(x)
    if function is operator.invert and isinstance(x, Tensor) and python_kind(x) is bool:
        raise LazyTensorError(
            f"{user_line()}: `~` of a Python bool is -1 or -2, and both are true. Write `not x` or "
            "np.logical_not(x), or for the integer ~int(x)"
        )
    if isinstance(x, Tensor) and python_kind(x):
        return widening.operated(function, (x,), numbers.operate(function, x))
    if type(x) in _ARRAYS:
        return widening.operated(function, (x,), active().made(function(x)))
    found = classes.call_special(x, f"__{_name(function)}__")
    return direct.simply(function, x) if found is NotImplemented else found


@distributed
def binary(function: Operator, a: Any, b: Any) -> Any:
    if type(a) in ATOMS and type(b) in ATOMS:
        return function(a, b)
    a, b = definite(a), definite(b)
    if (type(a) in _ARRAYS or isinstance(a, np.generic)) and (
        type(b) in _ARRAYS or isinstance(b, np.generic)
    ):
        if python_kind(a) and python_kind(b):
            found = attempt(lambda: numbers.operate(function, a, b), function, (a, b))
            return widening.operated(function, (a, b), found)
        if Tensor in (type(a), type(b)):
            return widening.operated(function, (a, b), active().made(attempt(lambda: function(a, b))))
        if has_operands(a) or has_operands(b):
            return direct.simply(function, a, b)
        return active().made(active().run(function, a, b))
    if function in (operator.eq, operator.ne) and (caught.is_part(a) or caught.is_part(b)):
        return caught.asked(function, a, b)
    if (is_users(type(a)) or is_users(type(b))) and (found := _special(function, a, b)) is not NotImplemented:
        return found
    if (
        function in (operator.eq, operator.ne)
        and is_users(type(a))
        and type(a) is type(b)
        and classes.lookup(type(a).__mro__, "__eq__", peeks=True) is object.__eq__
    ):
        return identical(a, b) if function is operator.eq else negated(identical(a, b))
    if (isinstance(a, str | Text) and function in (operator.mod, operator.add)) or (
        isinstance(b, Text) and function is operator.add
    ):
        return texts.text(function, (a, b), {})
    if (
        Tensor in (type(a), type(b))
        and (arrays := list(map(direct.as_array, (a, b))))
        and not all(map(operator.is_, arrays, (a, b)))
    ):
        return binary(function, *arrays)
    if np.ndarray in (type(a), type(b)) and isinstance(b if type(a) is np.ndarray else a, list | tuple):
        operands = (plain := Plain(stacks=True)).of((a, b))
        if plain.has_tensors:  # which NumPy's own conversion of the list would ask for
            return binary(function, *[active().call(np.asarray, (x,), {}) for x in operands])
    if (found := _of_sequences(function, a, b)) is not NotImplemented:
        return active().made(found)
    if function in (operator.eq, operator.ne) and Tensor in (type(a), type(b)):
        other = b if isinstance(a, Tensor) else a
        if other is None or isinstance(other, str):
            mine = a if other is b else b
            return function is operator.ne if is_scalar(mine) else function(mine, None)
    if function is operator.mul and {type(a), type(b)} == {str, Tensor} and _is_run_time_count(a, b):
        return texts.text(function, (a, b), {})
    if function is operator.mul and any(
        isinstance(x, list | tuple | str) and is_number(count) for x, count in ((a, b), (b, a))
    ):
        a, b = (operator.index(x) if isinstance(x, Tensor) else x for x in (a, b))
    return direct.simply(function, a, b)


def _is_run_time_count(*values: Any) -> bool:
    return any(isinstance(x, Tensor) and is_number(x) and not is_known(x) for x in values)


def _special(function: Operator, a: Any, b: Any) -> Any:
    name = _name(function)
    attempts = [(a, f"__{name}__", b), (b, f"__{_MIRRORED.get(name) or 'r' + name}__", a)]
    if type(a) is not type(b) and isinstance(b, type(a)):
        attempts.reverse()
    elif isinstance(a, list | tuple) and type(a) is type(b) and name in _MIRRORED:
        del attempts[1]  # the built-in comparison comes before the mirrored one
    for owner, method, other in attempts:
        if (found := classes.call_special(owner, method, other)) is not NotImplemented:
            return found
    is_derived = name == "ne" and not any(is_users(type(x)) and classes.inherits(x, "__ne__") for x in (a, b))
    if is_derived and (found := _special(operator.eq, a, b)) is not NotImplemented:
        return negated(truth(found))
    return NotImplemented


def _of_sequences(function: Operator, a: Any, b: Any) -> Any:
    """Containers are joined without a look into what they hold, and compared item by item."""
    if function is operator.mul:
        sequence, count = (a, b) if isinstance(a, list | tuple) else (b, a)
        if type(sequence) in (list, tuple) and is_number(count):
            return lists.items(sequence) * operator.index(count)  # type: ignore[operator]
    if function is operator.or_ and type(a) is type(b) is dict:
        return in_place(function, active().call(dict, (a,), {}), b)
    if function in (operator.eq, operator.ne) and isinstance(a, dict) and isinstance(b, dict):
        if any(type(x).__eq__ is not dict.__eq__ for x in (a, b)):
            return NotImplemented
        ours, theirs = dict(members.pairs(a)), dict(members.pairs(b))
        if ours.keys() != theirs.keys():
            return function is operator.ne
        return binary(function, tuple(ours.values()), tuple([theirs[key] for key in ours]))
    kind = next((kind for kind in (list, tuple) if isinstance(a, kind) and isinstance(b, kind)), None)
    if kind is None or (function is not operator.add and _name(function) not in _MIRRORED):
        return NotImplemented
    if function is operator.add:
        return kind([*lists.items(a), *lists.items(b)])
    first, second = blocks.expanded(lists.items(a)), blocks.expanded(lists.items(b))
    if all(isinstance(x, CONSTANTS) for x in tree.leaves(([*first], [*second]), active().is_outer)):
        return NotImplemented

    def compared(start: int) -> Any:
        for at in range(start, min(len(first), len(second))):
            if (is_alike := matches(first[at], second[at])) is not True:
                differing = functools.partial(binary, function, first[at], second[at])
                return branch(is_alike, functools.partial(compared, at + 1), differing)
        return function(len(first), len(second))

    return compared(0)


def _stays_itself(value: Any) -> bool:
    """Whether `+=` and its kin surely change it, and give no new object."""
    kinds = (np.ndarray, list, set, dict, collections.deque)
    return isinstance(value, kinds) or is_foreign(value) or buffers.is_buffer(value)


@distributed
def in_place(function: Operator, a: Any, b: Any) -> Any:
    """The value that `a += b` assigns."""
    if type(a) in ATOMS or is_number(a := definite(a)):
        return binary(function, a, b)
    session, name, b = active(), f"__i{_name(function)}__", definite(b)
    if type(a) is np.ndarray or isinstance(a, Tensor):
        if a.dtype.kind in "biu":  # which refuses a wider kind
            widening.reveal(b, by_kind=True)
        plain = Plain(stacks=True)
        b = plain.of(direct.as_array(b))
        b = foreign.numbers_of(b) if plain.foreign else b
        write = functools.partial(getattr(operator, name), a := session.target(a, plain.has_tensors), b)
        return attempt(write) if isinstance(a, Tensor) else session.run(write)
    if (found := classes.call_special(a, name, b)) is not NotImplemented:
        return found
    if isinstance(a, Substitute) and not isinstance(a, Table) and hasattr(type(a), name):
        found = session.call(getattr(a, name), (b,), {})
        return binary(function, a, b) if found is NotImplemented else a
    if type(a) is Handle and hasattr(type(a.example), name) and _stays_itself(a.example):
        host.call(getattr(operator, name), (a, b), {}, discards=True)
    elif type(a) in (list, collections.deque) and function is operator.add:
        session.call(type(a).extend, (a, b), {})
    elif isinstance(a, collections.Counter) and hasattr(a, name):
        found = binary(
            function, a, b if isinstance(b, collections.Counter) else session.call(type(a), (b,), {})
        )
        for key in [key for key, _ in members.pairs(a) if key not in found]:
            session.write(members.entry(a, key), UNBOUND)
        session.call(dict.update, (a, found), {})
    elif isinstance(a, dict) and function is operator.or_:
        session.call(dict.update, (a, b), {})
    elif isinstance(a, list | set | collections.deque) and hasattr(a, name):
        if isinstance(b, Table):
            session.make_table(a)
            refuse_table("change this set by another")
        getattr(lists.writable(a), name)(Plain().of(b))
    else:
        source = session.outer.sources.get(id(a))
        if source and hasattr(type(a), name) and not foreign.is_owned(a):
            raise LazyTensorError(
                f"{user_line()}: compiled code cannot change this {type(a).__name__} in place. Write "
                "a = a + b for a += b"
            )
        if (
            isinstance(a, np.ndarray)
            and not source
            and type(b) in _ARRAYS - {Tensor}
            and not session.journal.regions
        ):
            return session.run(getattr(operator, name), a, b)  # a masked array, which may show another
        found = binary(function, a, b)
        is_declined = package_of(a) == "scipy" and function in (operator.add, operator.sub)  # when sparse
        if hasattr(type(a), name) and not is_declined:
            for missed in (a, *foreign.views_of(a)):
                session.aliases.replace(session.owner(missed), _REPLACED)
        return found
    return a


def negated(test: bool | Tensor) -> bool | Tensor:
    return (
        Tensor(build.apply("logical_not", node_of(test)), weak=True) if isinstance(test, Tensor) else not test
    )


@distributed
def truth(value: Any) -> Any:
    """`bool(value)`: Python's own, or a Tensor."""
    if type(value) in ATOMS:
        return bool(value)
    session, value = active(), definite(value)
    if caught.is_class(value):
        return True
    if isinstance(value, Tensor):
        if value.ndim and value.size != 1:
            raise ValueError(
                "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()"
            )
        return decided(numbers.as_python(value if value.dtype == BOOL else value != 0))
    if isinstance(value, np.ndarray | np.generic) and type(value).__module__ == "numpy":
        return session.run(bool, value)
    for name in ("__bool__", "__len__"):
        if (found := classes.call_special(value, name)) is not NotImplemented:
            return truth(found)
        if classes.inherits(value, name):
            break
    if isinstance(value, list | tuple | collections.deque):
        return truth(lists.length(value))
    if isinstance(value, dict):
        return bool(members.unordered_keys(value))
    if not any(hasattr(type(value), name) for name in ("__bool__", "__len__")):
        return not isinstance(value, Handle) or truth(direct.simply(operator.truth, value))
    if isinstance(value, Symbolic):
        return truth(session.call(len, (value,), {}))
    return truth(direct.simply(operator.truth, value))


def matches(a: Any, b: Any) -> Any:
    """`a is b or a == b`, as containers compare their items."""
    is_value = is_number(a) or isinstance(a, tuple)
    return branch(
        a is b if is_value else identical(a, b), lambda: True, lambda: truth(binary(operator.eq, a, b))
    )


@distributed
def contains(container: Any, item: Any) -> Any:
    container, item = definite(container), definite(item)
    if (found := classes.call_special(container, "__contains__", item)) is not NotImplemented:
        return truth(found)
    is_fixed = isinstance(container, dict | set | frozenset) and id(container) not in active().sets
    if is_fixed and searches.is_searched(container, item):
        return truth(searches.holds(container, item))
    if isinstance(container, dict) and not isinstance(item, Tensor):
        return members.bound(members.entry(container, members.hashable(item)).get()) is not UNBOUND
    if type(container) is collections.deque:
        container = list(container)
    if isinstance(container, list) and blocks.has_blocks(lists.items(container)):
        if not is_number(item):
            return active().call(prelude.holds, (container, item), {})
        container = blocks.stacked(lists.items(container))
    if isinstance(container, Tensor) or (isinstance(container, np.ndarray) and isinstance(item, Tensor)):
        return truth((container == item).any())
    if isinstance(container, range) and isinstance(item, Tensor):
        offset = item - container.start
        return truth(
            (offset % container.step == 0)
            & (offset // container.step >= 0)
            & (offset // container.step < len(container))
        )
    if isinstance(container, list | tuple | set | frozenset | dict):
        found = members.unordered_keys(container) if isinstance(container, dict) else lists.items(container)  # type: ignore[arg-type]
        if isinstance(container, list | tuple) or isinstance(item, Tensor):
            tests = (matches(x, item) for x in found)
            return _any(tests)
        return members.set_keys(container, lambda: [item])[0] in container
    return direct.simply(operator.contains, container, item)


def _any(tests: Any) -> Any:
    traced = []
    for test in tests:
        if test is True:
            return True
        traced += [] if test is False else [test]
    return functools.reduce(functools.partial(numbers.operate, operator.or_), traced) if traced else False


def compare(kind: type, a: Any, b: Any) -> Any:
    if kind in FUNCTIONS:
        return binary(FUNCTIONS[kind], a, b)
    found = identical(a, b) if kind in (ast.Is, ast.IsNot) else contains(b, a)
    return found if kind in (ast.Is, ast.In) else negated(found)
