"""A function with no source. It runs as it is on Tensors, among real objects in the trace's state."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from lazytensor.capture import attributes, bytecode, contents, native, sharing
from lazytensor.capture.callables import Kind, is_users, kind_of, module_of, package_of
from lazytensor.capture.definitions import definition_of
from lazytensor.capture.plain import Plain
from lazytensor.capture.reaching import Reach
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS, PLACEHOLDER, Restart
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.tensor import effects, scopes, unknown
from lazytensor.tensor.attempts import Attempts
from lazytensor.tensor.tensor import Tensor

_STATELESS = frozenset(
    "lazytensor numpy scipy math cmath operator itertools functools collections builtins copy "  # noqa: SIM905
    "dataclasses enum types typing numbers heapq bisect einops".split()
)
_BARE = ("abc", "typing", "types", "argparse")  # their classes keep no state of their own
_OBJECTS_OF_SCIPY = ("scipy.sparse.linalg", "scipy.sparse._lil", "scipy.sparse._dok")  # not arrays alone
_HARMLESS = ("numpy", "random", "time", "datetime")  # draws are undone, and a second `np.save` overwrites
_CACHED = type(functools.lru_cache(len))


class _Running:
    def __init__(self, session: Session, roots: list[Any]) -> None:
        self.name, self.depth, self._roots = roots[0].__name__, len(session.journal.regions), roots
        self.reach, self._installed = Reach(roots), list[native.Installed]()

    def resume(self, looks_again: bool = True) -> None:
        self.reach = Reach(self._roots) if looks_again else self.reach
        self._installed.append(native.Installed(self.reach))

    def pause(self, keeps: bool = True) -> bool:
        return bool(self._installed) and self._installed.pop().remove(keeps)


def call(session: Session, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    plain = Plain()
    args = [
        native.present(x) if isinstance(x, list | dict) or attributes.has_own_state(x) else plain.of(x)
        for x in args
    ]
    kwargs = {key: native.present(session.present(x)) for key, x in kwargs.items()}
    running = _Running(session, [function, *args, *kwargs.values()])
    reach, callee = running.reach, function
    if any(x is print for x in reach.impure) and not bytecode.assigns_globals(function.__code__):
        reach.impure = [x for x in reach.impure if x is not print]
        callee = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
        callee.__kwdefaults__ = function.__kwdefaults__
    if reach.impure:
        _trace_each_call(
            session, running, getattr(reach.impure[0], "__name__", type(reach.impure[0]).__name__)
        )
    for opaque in [x for x in reach.seen.values() if _is_opaque(session, x)][:1]:
        name = getattr(opaque, "__name__", type(opaque).__name__)
        session.outer.volatile = f"{running.name} has no source, and no guard can see into {name}"
    if session.outer.volatile:  # starting again later would repeat its effects
        session.outer.pin_inputs([x for x in session.outer.inputs if type(x.value) is int])
    if lasting := [x for x in reach.impure if not _is_undone(x)]:
        session.check_repeat = functools.partial(_check_repeat, running.name, user_line(), lasting, reach)
    session.drawn.append(states := sharing.GeneratorStates([*reach.impure, *reach.objects]))
    outer, session.unwalked = session.unwalked, running
    try:
        with scopes.child("unwalked", running.name, attempts=(attempts := Attempts())):
            running.resume(looks_again=False)
            if callee is not function:
                callee.__globals__.update(function.__globals__, print=lambda *a, **k: _print(session, a, k))
            with sharing.fresh_seeds() as seeds:
                result = session.run(callee, *args, **kwargs)
    except Restart:
        running.pause(keeps=False)
        raise
    except Exception as error:
        running.pause()
        if getattr(error, "request", None) == unknown.PLAIN_WRITE or isinstance(error, ValueError):
            for copy in [session.outer.copies[key] for key in reach.arrays if key in session.outer.copies]:
                session.outer.make_input(copy.source)
        raise
    finally:
        session.unwalked = outer
        running.pause()
    if seeds or states.have_changed():
        _trace_each_call(session, running, "random numbers")
    # Its handlers are not compiled, so what they guard must raise even if nothing reads it.
    effects.performed([Tensor(node) for node in attempts.fallible()])
    return session.made(result)


@contextlib.contextmanager
def paused(session: Session) -> Iterator[None]:
    """Around a walk that such a function starts, so that each sees what the other writes."""
    if (running := session.unwalked) is None:
        yield
        return
    is_inside, writes = len(session.journal.regions) > running.depth, session.outer_writes
    session.unwalked = None
    try:
        if running.pause() and is_inside:
            _refuse(running, "writes to an object before one of lt's loops or branches")
        yield
        if is_inside and session.outer_writes > writes:
            _refuse(running, "would miss what one of lt's loops or branches writes to outer state")
    finally:
        session.unwalked = running
        running.resume()


def _check_repeat(name: str, line: Origin | None, lasting: list[Any], reach: Reach) -> None:
    """Of the functions with effects that it can reach, only those count that code with no source names."""
    own = [x for x in reach.seen.values() if type(x) is FunctionType and kind_of(x) is Kind.WALKED]
    names = {each for x in own if definition_of(x) is None for each in bytecode.names_in(x.__code__)[1]}
    for used in lasting:
        if not (inspect.isroutine(used) or isinstance(used, type)) or used.__name__ in names:
            raise LazyTensorError(
                f"{line}: {name} would have to be traced twice, and so use "
                f"{getattr(used, '__name__', type(used).__name__)} twice, since its source cannot be found. "
                "Put the function in a file"
            ) from None


def _is_undone(impure: Any) -> bool:
    """Whether a trace that is given up leaves no mark through it."""
    return package_of(impure) in _HARMLESS or effects.is_generator(impure)


def _is_opaque(session: Session, value: Any) -> bool:
    """Whether it may give something else at a later call, though all that was read from it is the same."""
    kind = type(value)
    if isinstance(value, ModuleType):
        is_walked = kind_of(value) is Kind.WALKED and "__getattr__" not in vars(value)
        return not is_walked and package_of(value) not in _STATELESS
    if (
        kind is _CACHED
        or value is vars
        or value is dir
        or (kind is FunctionType and "dispatch" in vars(value))
    ):
        return True
    is_open = (
        kind in (list, set, dict, collections.deque, collections.defaultdict, collections.Counter)
        or isinstance(value, (*CONSTANTS, tuple, frozenset, np.ndarray))
        or inspect.isroutine(value)
        or kind_of(value) is Kind.OURS
        or (contents.is_compiled(value) and not module_of(value).startswith(_OBJECTS_OF_SCIPY))
        or (
            attributes.has_own_state(value)
            and all(is_users(x) or package_of(x) in _BARE for x in kind.__mro__[:-1])
        )
    )
    return session.is_outer(value) and not is_open


def _print(session: Session, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    if any(type(x) is str and PLACEHOLDER in x for x in args):
        _refuse(session.unwalked, "formats a traced value")
    with paused(session):
        session.call(print, args, kwargs)


def _trace_each_call(session: Session, running: _Running, name: str) -> None:
    if session.journal.regions or scopes.current.scope.positions:
        _refuse(running, f"may use {name} at each step")
    session.outer.volatile = f"{running.name} has no source, and may use {name}"


def _refuse(running: _Running, what: str) -> NoReturn:
    raise LazyTensorError(
        f"{user_line()}: {running.name} {what}, but its source cannot be found, so that cannot be compiled. "
        "Put the function in a file"
    )
