"""Functions under `functools.cache` and `lru_cache`. The check asks the real cache, before each run."""

from __future__ import annotations

import collections
import functools
from types import FunctionType
from typing import Any, NoReturn

from lazytensor.capture import foreign
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.journal import Place
from lazytensor.capture.plain import Plain
from lazytensor.capture.reaching import Reach
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import Restart, is_frozen
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import effects, scopes, versions
from lazytensor.tensor.draws import is_generator

_Wrapper: Any = type(functools.lru_cache(len))
_WHOLE = ("__init__", "__post_init__", "__call__", "__repr__", "__str__", "__setstate__")


@rule(_Wrapper.cache_clear)
def _clear(function: Any) -> Any:
    trials, key = active().trials, ("cleared", id(function))
    was_asked, trials[key] = trials.get(key) is False, True
    if was_asked:
        raise Restart
    return NotImplemented


@rule(_Wrapper.__call__)
def _cached(function: Any, *args: Any, **kwargs: Any) -> Any:
    session, plain, label = active(), Plain(), f"the result of {function.__name__}"
    if not session.is_outer(function) and not session.journal.knows(function):  # as a property holds it
        session.outer.rooted(function, function.__name__)
    if not session.is_outer(function):
        given, named = plain.of(args), plain.of(kwargs)
        if plain.has_tensors or plain.objects:
            return session.call(function.__wrapped__, args, kwargs)
        return session.outer.rooted(session.run(function, *given, **named), label)
    if session.trials.setdefault(("cleared", id(function)), False):
        function.cache_clear()  # a recursion on concrete values runs as it is, and would find old results
        return _uncached(session, function, args, kwargs)

    def key(value: Any) -> Any:
        session.take_by_reference(value := definite(value))
        return value if session.is_outer(value) else plain.of(value)

    given, named = tuple(map(key, args)), {name: key(x) for name, x in kwargs.items()}
    parts = [*plain.objects, *[getattr(x, "__self__", x) for x in plain.functions]]
    if plain.has_tensors or plain.has_text or plain.has_handles or not all(map(session.is_outer, parts)):
        return _uncached(session, function, args, kwargs)
    _check_order(session, function, given, named)
    (listed, given), (keywords, named) = foreign.spelled(given), foreign.spelled(named)
    with scopes.outside():  # the cache outlives the trace, so it must get no traced value
        result = session.run(function, *given, **named)
    asking = f"{{}}(*{listed}, **{keywords})"  # the cache may be cleared
    step: Any = tuple([x if is_frozen(x) else type(x) for x in (*given, *named.items())])
    return session.outer.adopt(
        result, session.outer.guards.read(session.outer.sources[id(function)], asking, step, label)
    )


class _Uses(Reach):
    """What a cached function may use. Of its `self`, that is not all that `__init__` sets."""

    def __init__(self, function: Any, args: list[Any]) -> None:
        self._skipped = {id(vars(kind).get(x)) for arg in args for kind in type(arg).__mro__ for x in _WHOLE}
        super().__init__([function, *args], peeks=True)

    def uses(self, place: Place) -> bool:
        """An attribute may be new, and hide that of the class."""
        return place.key in self.places or (id(place.owner) in self.seen and place.name in self._names)

    def _function(self, function: FunctionType) -> list[Any]:
        return [] if id(function) in self._skipped else super()._function(function)


def _check_order(session: Session, function: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """A miss comes before the run, so it must not depend on anything that this call has done."""
    if not session.draws and not session.outer_writes:
        return
    outer, reach = session.outer, _Uses(function.__wrapped__, [*args, *kwargs.values()])
    changed = [x.label for x in outer.shadows.writes() if reach.uses(x)]
    changed += [
        x.label
        for x in outer.changes.values()
        if isinstance(x.owner, list | dict | set | collections.deque)
        and any(id(seen) in reach.seen for seen in (x.owner, outer.objects.get(id(x.owner), (x.owner,))[-1]))
    ]
    changed += [
        x.source.label
        for x in outer.inputs
        if versions.stamp(x.tensor) and (id(x.value) in reach.seen or id(x.tensor) in reach.seen)
    ]
    if changed:
        _refuse(function, f"uses {changed[0]}, which this call has changed")
    if session.draws and any(is_generator(x) or effects.is_draw(x) for x in reach.seen.values()):
        _refuse(function, "may draw random numbers, as this call has")


def _uncached(session: Session, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Compile it with its caller, which is right only if a hit would have skipped nothing."""
    before = session.outer_writes, session.draws
    result = session.call(function.__wrapped__, args, kwargs)
    if (session.outer_writes, session.draws) != before:
        _refuse(function, "draws or changes state, but compiled code cannot tell a hit from a miss here")
    return result


def _refuse(function: Any, reason: str) -> NoReturn:
    raise LazyTensorError(
        f"{user_line()}: {function.__name__} is cached and {reason}. Remove its cache, or call it outside "
        "the compiled function and pass the result in"
    )
