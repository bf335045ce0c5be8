"""Objects with arithmetic of their own, such as tables. The check runs their code at each call."""

from __future__ import annotations

import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinFunctionType, MethodType
from typing import Any, NoReturn

import numpy as np

from lazytensor import tree
from lazytensor.capture import bytecode, host, members, native, sharing, writers
from lazytensor.capture.arrays import base_of
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import Kind, is_foreign, kind_of, module_of, package_of
from lazytensor.capture.guards import Source
from lazytensor.capture.plain import Handle, has_effects
from lazytensor.capture.reaching import Reach
from lazytensor.capture.session import active
from lazytensor.capture.values import Block, Choice
from lazytensor.errors import LazyTensorError, UnsupportedError, user_line
from lazytensor.tensor import versions
from lazytensor.tensor.arrays import (
    HOW_TO_CONVERT,
    class_with_arithmetic,
    has_own_arithmetic,
    is_array_like,
    to_array,
)
from lazytensor.tensor.effects import Text
from lazytensor.tensor.host_calls import name_of
from lazytensor.tensor.tensor import Tensor

_SETTERS = ("setitem", "setattr", "delitem", "delattr")
_FORMATS = ("csv", "json", "excel", "parquet", "feather", "pickle", "hdf", "sql", "netcdf", "zarr")
_OUTPUTS = ("plot", "hist", "boxplot", "info", *[f"to_{name}" for name in _FORMATS])
_TABLES = ("pandas", "xarray")  # whose objects a run can make of its own values
_READERS = ("read_", "open_", "load")
_ALL = "foreign objects"  # the site that stands for every call on them


class _MeetsTensor(Exception):
    pass


def spelled(value: Any) -> tuple[str, Any]:
    """How the check writes a value, and the real one."""
    session = active()
    outer, value = session.outer, definite(value)
    guards = outer.guards
    if (source := outer.sources.get(id(value))) is not None:
        return source.name, value
    if (copy := outer.copies.get(id(value))) is not None:
        return copy.source.name, copy.original
    if isinstance(value, Tensor):
        found = next((x for x in outer.inputs if x.tensor is value and not versions.stamp(value)), None)
        if found is None:
            raise _MeetsTensor
        return found.source.name, found.value
    if type(value) in (tuple, list, dict):
        parts = [spelled(part) for part in (members.pairs(value) if type(value) is dict else value)]
        listed = "".join(f"{text}, " for text, _ in parts)
        return f"{type(value).__name__}(({listed}))", type(value)([part for _, part in parts])
    if type(value) is MethodType:
        (function, _), (owner, real) = spelled(value.__func__), spelled(value.__self__)
        return f"{guards.constant(MethodType)}({function}, {owner})", MethodType(value.__func__, real)
    if type(value) is BuiltinFunctionType and session.is_outer(value.__self__):
        return f"getattr({spelled(value.__self__)[0]}, {guards.constant(value.__name__)})", value
    if type(value) is np.ndarray:
        return f"{guards.constant(value.copy())}.copy()", value.copy()
    if any(_is_traced(x) for x in sharing.reached(value)):
        raise _MeetsTensor
    return guards.constant(value), value


def _is_traced(part: Any) -> bool:
    if type(part) is np.ndarray:
        return active().present(part) is not part
    return type(part) in (Block, Choice, Text) or (
        type(part) is Tensor and versions.birth(part) >= active().start
    )


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], label: str = "") -> Any:
    session = active()
    if any(type(x) is Handle for x in tree.leaves((args, kwargs), session.is_outer)):
        return host.call(function, args, kwargs)
    is_table = isinstance(function, type) and package_of(function) in _TABLES
    if is_table and sharing.first_written(session, (args, kwargs)):
        return host.call(function, args, kwargs)
    try:
        (callee, function), (listed, real), (named, keywords) = map(
            spelled, (function, tuple(args), dict(kwargs))
        )
    except _MeetsTensor:
        met = next((x for x in (*args, *kwargs.values(), function) if has_own_arithmetic(type(x))), function)
        is_statement = inspect.isfunction(function) and session.is_discarded  # as `torch.save` is
        if met is function and (is_statement or is_table):
            return host.call(function, args, kwargs)
        raise refusal(met) from None
    if _needs_its_turn(function, real, keywords):
        return host.call(function, args, kwargs)
    sharing.check_unwritten(session, (function, real, keywords))
    label = label or f"the result of {getattr(function, '__name__', 'a call')} at {user_line()}"
    origin = Source("", (session.site[1], session.steps), label, varies=True)  # type: ignore[index]
    states = sharing.GeneratorStates((function, real, keywords))
    arrays = [(x, x.copy()) for x in (*real, *keywords.values()) if type(x) is np.ndarray]
    try:
        result = session.run(function, *real, **keywords)
    except Exception as error:  # which a handler may catch
        fails, kind = map(session.outer.guards.constant, (_fails, type(error)))
        session.outer.guards.require(f"{fails}({kind}, {callee}, {listed}, {named})")
        raise
    for array, before in [pair for pair in arrays if pair[0].tobytes() != pair[1].tobytes()]:
        array[...] = before  # it wrote through an argument that no table lists
        _refuse_write(function, (real, keywords))
    if states.have_changed():
        states.restore()
        return host.call(function, args, kwargs)
    source = session.outer.guards.read(origin, f"{callee}(*{listed}, **{named})", callee, label)
    session.outer.derived[source.name] = getattr(function, "__self__", None), real, keywords
    found = session.outer.adopt(result, source)
    for arg, copy in zip(args, real, strict=True):
        if type(arg) is type(copy) is np.ndarray and copy is not arg and sharing.shows(result, copy):
            sharing.link_view(session, found, arg, name_of(function))
    if isinstance(result, np.ndarray) and _is_traces(base := base_of(result)):  # from within a masked array
        sharing.link_view(session, found, base, label if function is getattr else name_of(function))
    return found


def _is_traces(array: Any) -> bool:
    return id(array) in active().outer.copies or active().journal.knows(array)


def _needs_its_turn(function: Any, real: Sequence[Any], keywords: dict[str, Any]) -> bool:
    """A check may run more or less often than the call, so it must have no effect."""
    session = active()
    owner, name = getattr(function, "__self__", function), getattr(function, "__name__", "")
    is_setter = bool(keywords.get("inplace")) or name.strip("_") in _SETTERS
    if is_setter:
        is_method = keywords.get("inplace") or type(function) is MethodType
        _check_owned(getattr(function, "__self__", None) if is_method else real[0])
    if _changes_its_owner(function):
        _check_owned(function.__self__)
    _check_outputs(function, real, keywords)
    if name in ("query", "eval") and real and "@" in str(real[0]):
        raise LazyTensorError(
            f"{user_line()}: pandas cannot see names after @ here. Select with a mask, as in df[df.a > k]"
        )
    is_method = type(function) in (MethodType, BuiltinFunctionType) and is_foreign(owner)
    is_statement = is_method and session.is_discarded and not (is_setter or _changes_its_owner(function))
    if (_ALL, "host") in session.trials or name in host.CLOCKS or _is_output(owner, name, is_statement):
        return True
    if name.startswith(_READERS) and (
        session.untried or (session.journal.regions and session.is_on_host(open))
    ):
        return True  # this call, or an earlier step, may have written the file
    reach, given = _callbacks(real, keywords), (*real, *keywords.values())
    calls_back = reach.impure or reach.may_write() or any(map(has_effects, given))
    if is_statement or _keeps_count(owner) or calls_back or bytecode.may_change_its_owner(function):
        native.leave_to_host(_ALL)  # since other calls may read what this one changes
    return _misses_this_call(reach)


def _check_outputs(function: Any, real: Sequence[Any], keywords: dict[str, Any]) -> None:
    """A check's write would miss the trace's arrays, and take no notice of loops and branches."""
    owner, targets = getattr(function, "__self__", None), [keywords.get("out"), keywords.get("output")]
    if package_of(function) in ("numpy", "scipy"):
        positions, _, is_owner = writers.written(function, owner, real, keywords)
        targets += [*[real[at] for at in positions], owner if is_owner and not is_foreign(owner) else None]
    for target in tree.leaves(targets):
        if is_foreign(target):
            _check_owned(target)
        elif type(target) is np.ndarray:
            _refuse_write(function, (owner, real, keywords))


def _refuse_write(function: Any, given: Any) -> NoReturn:
    other = next(filter(is_foreign, tree.leaves(given)), function)
    raise UnsupportedError(
        f"{user_line()}: {name_of(function)} cannot write to an array while it is given this "
        f"{type(other).__name__}. Take its plain numbers first, {HOW_TO_CONVERT}"
    )


def _is_output(owner: Any, name: str, is_statement: bool) -> bool:
    if name == "save" or module_of(owner).startswith(("pandas.plotting", "xarray.plot")):
        return True
    return is_foreign(owner) and (name in _OUTPUTS or (is_statement and name.startswith(("to_", "write_"))))


def _keeps_count(owner: Any) -> bool:
    """As a reader of chunks does of its place, and a layer that is training of its running statistics."""
    if not is_foreign(owner) or isinstance(owner, Iterator):
        return is_foreign(owner)
    return (
        hasattr(type(owner), "buffers")
        and getattr(owner, "training", False)
        and any(True for _ in owner.buffers())
    )


def _callbacks(args: Sequence[Any], kwargs: dict[str, Any]) -> Reach:
    given = [x for x in (*args, *kwargs.values()) if callable(x) and kind_of(x) is Kind.WALKED]
    return Reach(given, peeks=True)


def _fails(kind: type[Exception], function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    try:
        function(*args, **kwargs)
    except kind:
        return True
    return False


def _misses_this_call(reach: Reach) -> bool:
    """Whether callbacks that ran before the run would miss its values, or its writes so far."""
    outer = active().outer
    changed = [x.owner for x in outer.changes.values() if isinstance(x.owner, list | dict | set | deque)]
    changed += [outer.objects[id(x)][-1] for x in changed if id(x) in outer.objects]
    is_assigned = any(x.key in reach.places for x in outer.shadows.writes())
    return reach.has_run_time_values or is_assigned or any(id(x) in reach.seen for x in changed)


def _changes_its_owner(function: Any) -> bool:
    """By pandas's and xarray's names, or by PyTorch's trailing underscore."""
    name = function.__name__ if type(function) is MethodType else ""
    return name in ("update", "insert", "pop") or (name.endswith("_") and not name.startswith("_"))


def is_owned(value: Any) -> bool:
    """Whether the check makes it, and a write to it would reach nothing of the caller's."""
    outer = active().outer

    def operands(x: Any) -> Any:
        return outer.derived.get(source.name) if (source := outer.sources.get(id(x))) else None

    if operands(value) is None:
        return False
    if _copies_on_write(value):
        return True
    pending, seen = [value], {id(value)}
    for each in pending:
        parts = tree.leaves(operands(each), lambda x: id(x) in outer.sources)
        pending += [x for x in parts if id(x) not in seen]
        seen.update(map(id, parts))
    theirs = [x for x in sharing.reached([x for x in pending if operands(x) is None]) if x is not None]
    arrays = [array for x in theirs if (array := sharing.memory(x)) is not None]
    return not any(x is value for x in theirs) and not any(sharing.shows(value, array) for array in arrays)


def views_of(value: Any) -> list[Any]:
    """What stands for each other result of the check that a write to this one would show in."""
    outer = active().outer
    parts = () if _copies_on_write(value) else sharing.reached(value)
    arrays = [array for x in parts if (array := sharing.memory(x)) is not None]
    made = [row for row in outer.objects.values() if row[1].name in outer.derived]
    return [seen for real, _, seen in made if any(sharing.shows(real, array) for array in arrays)]


def _copies_on_write(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    is_table = pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)
    return is_table and int(pandas.__version__.partition(".")[0]) >= 3  # type: ignore[union-attr]


def _check_owned(target: Any) -> None:
    session = active()
    if "Indexer" in type(target).__name__:  # pandas's `loc` and its kin write to their table
        target = getattr(target, "obj", target)
    if not is_owned(target) or session.journal.regions:
        raise UnsupportedError(
            f"{user_line()}: compiled code cannot change this {type(target).__name__}. Return the numbers, "
            "and put them into it outside the compiled function"
        )
    if id(target) in session.lent:
        raise LazyTensorError(
            f"{user_line()}: an earlier host call would see this change to its {type(target).__name__}. "
            "Change a copy"
        )
    session.aliases.note_write(target)


def refusal(value: Any) -> UnsupportedError:
    owner = getattr(value, "__self__", value)
    name = value.__name__ if isinstance(value, type) or owner is None else type(owner).__name__
    return UnsupportedError(
        f"{user_line()}: this {name} has arithmetic of its own, which cannot take traced values. Take its "
        f"plain numbers first, {HOW_TO_CONVERT}"
    )


def numbers_of(value: Any) -> Any:
    """Another library's plain array as ours, to meet a traced value."""
    if class_with_arithmetic(value) or not is_array_like(value):
        raise refusal(value)
    return call(to_array, (value,), {})
