"""Calling a user's Python function: walking its source, or running it as it is where there is none."""

from __future__ import annotations

import dataclasses
import inspect
import operator
from collections.abc import Sequence
from types import CellType, FunctionType
from typing import Any

from lazytensor.capture import attributes, members, native, operators, statements, unwalked
from lazytensor.capture.branches import unless
from lazytensor.capture.definitions import Definition, definition_of
from lazytensor.capture.frames import Frame
from lazytensor.capture.session import Session, active
from lazytensor.errors import LazyTensorError, user_line

_MAX_RECURSION_ON_DATA = 16
_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")


def call(function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    session, code = active(), function.__code__
    if not session.journal.knows(function) and not session.is_outer(function):
        session.outer.rooted(function, function.__name__)
    if (
        code.co_name == "__init__"
        and code.co_filename == "<string>"
        and args
        and dataclasses.is_dataclass(args[0])
    ):
        return _initialise(session, function, args, kwargs)
    if code.co_name in _COMPARISONS and code.co_filename == "<string>" and dataclasses.is_dataclass(args[0]):
        names = [field.name for field in dataclasses.fields(args[0]) if field.compare]
        if type(args[0]) is not type(session.present(args[1])):
            return NotImplemented
        return operators.binary(
            getattr(operator, code.co_name),
            *[tuple([attributes.get(x, name) for name in names]) for x in args],
        )
    if (definition := definition_of(function)) is None:
        return unwalked.call(session, function, args, kwargs)
    depth = _recursion(session, definition)
    if depth == 2 and (reach := native.concrete_reach(function, tuple(args), tuple(kwargs.values()))):
        return native.run(reach, lambda: session.run(function, *args, **kwargs))

    bind = FunctionType(definition.bind, {})
    bind.__defaults__, bind.__kwdefaults__ = (
        session.outer.defaults(function)
        if session.is_outer(function)
        else (function.__defaults__, function.__kwdefaults__)
    )
    values = session.run(bind, *args, **kwargs)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    frame = Frame(
        session, definition, function.__globals__, {name: members.cell(cell, name) for name, cell in cells}
    )
    for name, value in zip(definition.parameters, values, strict=True):
        frame.variables[name].set(value)
    if code.co_flags & inspect.CO_VARKEYWORDS:  # **kwargs is a new dict
        session.journal.note_birth(values[-1])
    if definition.is_generator:
        return session.generator(frame)
    is_callee = session.discarded_callee is function and session.is_discarded
    frame.is_result_dropped, session.discarded_callee = is_callee, None
    statements.block(frame, definition.body)
    if frame.returned.get() is not True:
        frame.at(
            definition.body[-1], unless, frame.returned, lambda: session.journal.write(frame.result, None)
        )
    return frame.result.get()


def _recursion(session: Session, definition: Definition) -> int:
    """How many calls of the function are running. Under run-time conditions, they would have no end."""
    frame, regions = session.position[0], []
    while frame is not None:
        regions += [frame.regions] if frame.definition is definition else []
        frame = frame.caller
    if len(set(regions)) > _MAX_RECURSION_ON_DATA:
        raise LazyTensorError(
            f"{user_line()}: {definition.code.co_name} calls itself to a depth that depends on run-time "
            "values. Write the recursion as a `while` loop"
        )
    return len(regions)


def _initialise(
    session: Session, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    """A dataclass's `__init__`, which has no source. It fills a blank, and `__post_init__` is walked."""
    later: list[tuple[Any, ...]] = []
    blank = type("Blank", (), {"__post_init__": lambda _, *given: later.append(given)})()
    session.run(_walking_factories(session, function, args[0]), blank, *args[1:], **kwargs)
    given = {id(x) for x in (*args, *kwargs.values())}
    for name, value in vars(blank).items():
        attributes.assign_plainly(args[0], name, value if id(value) in given else session.made(value))
    for extra in later:
        session.call(attributes.get(args[0], "__post_init__"), extra, {})


def _walking_factories(session: Session, function: FunctionType, instance: Any) -> FunctionType:
    """That `__init__`, with each `default_factory` called as compiled code would call it."""
    factories = {id(field.default_factory) for field in dataclasses.fields(instance)} - {
        id(dataclasses.MISSING)
    }

    def walking(cell: CellType) -> CellType:
        if id(factory := cell.cell_contents) not in factories:
            return cell
        seen = (
            factory if session.journal.knows(factory) else session.outer.rooted(factory, "a default_factory")
        )
        return CellType(lambda: session.call(seen, (), {}))

    cells = tuple(map(walking, function.__closure__ or ()))
    found = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    found.__kwdefaults__ = function.__kwdefaults__
    return found
