"""The one path from a call to its executable, for jitted functions and for Programs.

A call first tries the last one's `shortcut`. Otherwise its arguments are bound to a Computation, which has a
Variant for their strides and sizes.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lazytensor import tree
from lazytensor.capture import lost_writes
from lazytensor.error_state import QUIET, numpy_state, raised_errors
from lazytensor.graph.dtypes import Array
from lazytensor.programs import turns, write_back
from lazytensor.programs.computation import Computation, RunFailed, Shortcut, Variant
from lazytensor.programs.shortcut import as_leaves, no_shortcut, shortcut
from lazytensor.statics import StaticFunction
from lazytensor.tensor.scopes import current


class Binding(NamedTuple):
    """A call's computation, with a value for each of its arguments and named sizes."""

    computation: Computation
    values: list[Any]
    sizes: dict[str, Any]
    given: list[Any]  # the values before any was converted, if one is written to
    layout: tree.Layout  # which the list of arguments must have for a shortcut to be made
    static: Sequence[int] = ()  # the positions of the static ones among that list's leaves
    references: Sequence[Any] = ()  # the outer objects that the computation's check has found
    by_reference: Sequence[int] = ()  # the positions of the containers that are one leaf each


class Dispatcher(StaticFunction):
    """A subclass says how arguments are bound. `names` are parameters that can also go by position."""

    def __init__(self, names: tuple[str, ...] = ()) -> None:
        self._names = names
        self._shortcut: tuple[Shortcut, Callable[..., Any]] = no_shortcut, tuple
        self._keyword_shortcut: tuple[tuple[str, ...], Shortcut, Callable[..., Any]] = (), no_shortcut, tuple

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if (scope := current.scope).trace is not None or scope.in_body:  # `is_traced`, without a call
                return self._inlined(args, kwargs)
            if numpy_state() is not QUIET and raised_errors():
                return self._dispatched(args, kwargs)
            if kwargs:
                if self._names and sorted(kwargs) == sorted(rest := self._names[len(args) :]):
                    args, kwargs = (*args, *[kwargs[name] for name in rest]), {}
                else:
                    keywords, attempt, pack = self._keyword_shortcut
                    if (
                        keywords == tuple(kwargs)
                        and (results := attempt(*args, *kwargs.values())) is not None
                    ):
                        return pack(results)
                    return self._dispatched(args, kwargs)
            attempt, pack = self._shortcut
            if (results := attempt(*args)) is not None:
                return pack(results)
            return self._dispatched(args, kwargs)
        except RunFailed as failed:
            error, computation = failed.error, failed.computation
        captured = computation.captured
        is_lost = lost_writes.may_follow(error, computation.recorded.nodes, captured.first_write)
        if is_lost and not (captured.is_repeatable and self._store_until(error, args, kwargs)):
            if captured.effect:
                raise lost_writes.refusal(error, captured.effect) from error
            written = " and ".join(map(computation.describe, computation.written))
            error.add_note(f"The function's writes to {written} may have stopped elsewhere than in Python")
        raise error

    def _store_until(self, error: Exception, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Make the writes to outer state that came before `error`, if that can be done."""
        return False

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Binding:
        raise NotImplementedError

    def _select(self, computation: Computation, arrays: list[Array], sizes: Mapping[str, int]) -> Variant:
        return computation.variant(arrays, sizes)

    def _dispatched(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        ended, binding = turns.at_state.ended, self._bind(args, kwargs)
        captured = binding.computation.captured
        keys = captured.renewed(binding.references) if turns.other_threads() and not captured.may_wait else ()
        with turns.at_state.taken(keys, ended) if keys else contextlib.nullcontext() as is_stale:
            binding = self._bind(args, kwargs) if is_stale and not captured.is_volatile else binding
            with binding.computation.captured.replay:
                return self._run(binding, args, kwargs)

    def _run(self, binding: Binding, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        computation, values, sizes, given, layout, static, references, by_reference = binding
        epilogue = computation.captured.epilogue
        targets = computation.targets(given, references) if computation.written else {}
        if current.scope.trace is not None or computation.must_record(values):
            result = computation.record(values, targets, sizes)
            return epilogue(result, references, given) if epilogue else result
        with turns.at_arrays(() if computation.captured.may_wait else targets.values()):
            arrays = computation.inputs(values)
            variant = self._select(computation, arrays, sizes)
            results = computation.run(variant.executable.run, arrays)
            write_back.copy_back(targets, arrays)
        if layout is not None and not raised_errors() and not computation.captured.failure:
            args = (*args, *kwargs.values())
            # The layouts differ where a container stands for one leaf: a static value, or a list of numbers.
            if variant.shortcut is None and tree.structure(as_leaves(args, by_reference))._layout == layout:
                variant.shortcut = shortcut(
                    computation, variant.executable, args, arrays, static, by_reference
                )
            pack = operator.itemgetter(0) if epilogue else computation.pack
            if kwargs:
                self._keyword_shortcut = tuple(kwargs), variant.shortcut or no_shortcut, pack
            else:
                self._shortcut = variant.shortcut or no_shortcut, pack
        result = computation.returned(results, arrays, sizes)
        return epilogue(results, references, given) if epilogue else result

    def _inlined(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call from a function, or a loop's body, that is being traced."""
        return self._dispatched(args, kwargs)
