"""Functions that are traced once for each type of arguments, and then run compiled."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, NoReturn

from lazytensor import tree
from lazytensor.backends.plan_cache import MAX_CACHED_NODES
from lazytensor.bounded_cache import BoundedCache
from lazytensor.capture import entry, lost_writes
from lazytensor.capture.guards import Lessons, State
from lazytensor.error_state import raised_errors
from lazytensor.errors import user_line
from lazytensor.garbage import collected_rarely
from lazytensor.programs import tracing, write_back
from lazytensor.programs.calls import CallArguments, Signature
from lazytensor.programs.computation import Computation
from lazytensor.programs.dispatch import Binding, Dispatcher
from lazytensor.programs.pickling import FunctionWrapper
from lazytensor.programs.program import Program
from lazytensor.programs.retracing import RetraceWatch
from lazytensor.serialize.blueprint import Parameter
from lazytensor.statics import Static, StaticMethod
from lazytensor.tensor.arrays import readable
from lazytensor.tensor.evaluation import lent_value
from lazytensor.tensor.tensor import Tensor

_MAX_TRACES_PER_KEY = 8  # for one type of arguments, and different outer state


class _OnTheProgram:
    """An attribute that is missing, with advice. `__getattr__` would slow down every call."""

    def __init__(self, instead: str) -> None:
        self._instead = instead

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        raise AttributeError(
            f"{user_line()}: a compiled function has a Program for each type of arguments, so name them: "
            f"write f.program(*args){self._instead}"
        )


class _Compiled:
    """What users look for on a compiled function or method, and will find on its Program."""

    graph, kernels = _OnTheProgram(".graph"), _OnTheProgram(".kernels")
    explain, profile = _OnTheProgram(".explain()"), _OnTheProgram(".profile(*args)")
    save, export_c = _OnTheProgram(".save(path)"), _OnTheProgram(".export_c(directory)")
    lower = trace = eval_shape = _OnTheProgram("")  # JAX's

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name[0] == "_" or name not in vars(_Compiled)]


class Jitted(_Compiled, Dispatcher, FunctionWrapper):
    """A function as `jit` and the other transforms return it."""

    __name__: str
    __qualname__: str

    def __init__(
        self,
        function: Callable[..., Any],
        positions: Any = (),
        names: Any = (),
        *,
        private: bool = False,
    ) -> None:
        """With `private`, as under the other transforms, its writes to its arguments stay its own."""
        super().__init__()
        self.__name__ = self.__qualname__ = name_of(function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._is_private = function, private
        self._signature = Signature(function, positions, names)
        # What is static for a transformed function stays so under further transforms.
        inner = function if isinstance(function, Jitted) else getattr(function, "__wrapped__", None)
        if isinstance(inner, Jitted):
            self._signature.static_positions |= inner._signature.static_positions
            self._signature.static_names |= inner._signature.static_names
        self._traces: BoundedCache[list[Computation]] = BoundedCache(128, 2 * MAX_CACHED_NODES)
        self._retraces, self._lessons = RetraceWatch(self.__name__), Lessons()

    @property
    def trace_count(self) -> int:
        """How many times it has been traced. A call that finds a trace which still holds adds none."""
        return self._retraces.traces

    @property
    def _walked_as(self) -> Callable[..., Any] | None:
        """Within another trace, `jit` changes nothing."""
        return None if self._is_private else self._function

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Binding:
        call, computation, (inputs, references) = self._traced(args, kwargs)
        given = [*call.as_given(), *inputs] if computation.written or computation.captured.epilogue else []
        values, layout = call.run_time_values(), call.structure._layout
        if call.classes or Tensor in map(type, inputs):
            layout = None
        if not call.has_tensors and not any(isinstance(given[at], Tensor) for at in computation.written):
            inputs = tuple(map(_array_of, inputs))
        static = [position for position, leaf in enumerate(call.leaves) if type(leaf) is Static]
        return Binding(
            computation, [*values, *inputs], {}, given, layout, static, references, call.by_reference
        )

    def _store_until(self, error: Exception, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """This runs it again, traced as if a handler were waiting. So runs that succeed pay nothing."""
        if lost_writes.is_from_host_call(error):
            return False
        try:
            call, computation, (inputs, references) = self._traced(
                args, kwargs, lost_writes.Awaited.of(error)
            )
            arrays = computation.inputs([*call.run_time_values(), *map(_array_of, inputs)])
            given = [*call.as_given(), *inputs]
            targets = computation.targets(given, references)
            results = computation.variant(arrays, {}).executable.run(*arrays)
        except Exception:  # no handler can wait for it, as in a lane of `vmap`
            return False
        write_back.copy_back(targets, arrays)
        epilogue = computation.captured.epilogue
        return bool(epilogue and epilogue.stored_on_error(results, references, given))

    def _inlined(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = CallArguments(self._signature, args, kwargs)
        return tracing.inlined(self._function, call, self._is_private)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The Program for arguments like these, which may be placeholders. Captured values stay as now."""
        call, traced, state = self._traced(args, kwargs, fresh=True)
        if traced.captured.failure:
            raise traced.captured.failure
        traced.captured.replay.end()
        computation, example = traced.snapshot(state), None
        if not call.has_tensors:
            inputs = map(_array_of, state[0]) if computation.captured.effect else ()
            arrays = computation.inputs([*call.run_time_values(), *inputs], advance=False)
            example = computation.variant(arrays, {}).executable
        # A Program compares static values themselves, and their keys might not pickle.
        leaves = (Static(leaf.value, None) if isinstance(leaf, Static) else None for leaf in call.leaves)
        parameters = [
            Parameter(name, structure, list(itertools.islice(leaves, structure.num_leaves)))
            for name, structure in zip(call.parameter_names(), map(tree.structure, call.values), strict=True)
        ]
        return Program(computation, parameters, example)

    def _traced(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        awaited: lost_writes.Awaited | None = None,
        *,
        fresh: bool = False,
    ) -> tuple[CallArguments, Computation, State]:
        """A trace that is right for this call now: one whose guards hold, or else a new one.

        With `fresh`, as a snapshot needs, its results are never the caller's own objects.
        """
        lessons, fresh = self._lessons, fresh or self._is_private

        def sorted_out() -> CallArguments:
            by_reference = (
                lessons.by_reference
                if fresh or not lessons.returned
                else lessons.by_reference | lessons.returned
            )
            return CallArguments(self._signature, args, kwargs, by_reference)

        call = sorted_out()
        for found in self._traces.get(_key(call, awaited)) or ():
            captured = found.captured
            if captured.is_fresh is (not fresh) or (state := captured.state(call.leaves)) is None:
                continue
            if found.written and found.overlaps(state):
                continue
            if not (captured.changed and captured.changes_any(call.containers(), state[1])):
                return call, found, state

        def trace(attempt: entry.Attempt) -> tuple[CallArguments, Computation, State]:
            call = sorted_out()
            return call, *tracing.traced(
                self._function, self.__name__, call, self._is_private, fresh, attempt
            )

        lessons.changed.clear()
        pinned = set(lessons.pinned)
        with collected_rarely(2):  # the user's code runs too, and its young garbage may be large
            call, found, state = entry.retried(lessons, trace, awaited)
        if found.captured.failure:
            lessons.pinned = pinned
            return call, found, state
        older = self._traces.get(_key(call, awaited)) or []
        if not awaited:
            self._retraces.note(call, lessons.cause() if older else None)
        kept = [found, *older[: _MAX_TRACES_PER_KEY - 1]]
        self._traces.put(_key(call, awaited), kept, sum(len(x.recorded.nodes) for x in kept))
        return call, found, state

    def _unroll_loops(self) -> bool:
        """Unroll Python's loops from now on, where they can be. Tell whether that may change a trace."""
        if self._lessons.unrolls or not any(x.captured.loops for kept in self._traces.values() for x in kept):
            return False
        self._lessons.unrolls = True
        self._traces.clear()
        return True

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __getstate__(self) -> tuple[Any, ...]:
        static = sorted(self._signature.static_positions), sorted(self._signature.static_names)
        return self._function, *static, self._is_private

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Jitted.__init__(self, *state[:3], private=state[3])

    def __repr__(self) -> str:
        return f"<compiled function {self.__qualname__}>"


class _JittedObject(Jitted):
    """For a callable with attributes, such as a model. They are read and set through this."""

    def _holder(self, name: str) -> Any:
        return self if name.startswith("_") or hasattr(Jitted, name) else self._function

    def __getattr__(self, name: str) -> Any:
        if (holder := self._holder(name)) is not self and hasattr(holder, name):
            return getattr(holder, name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        holder = self._holder(name)
        (object.__setattr__ if holder is self else setattr)(holder, name, value)


class _Method(_Compiled, StaticMethod):
    """A jitted function bound to an instance."""

    def __init__(self, function: Jitted, instance: Any) -> None:
        self.__wrapped__ = MethodType(function._function, instance)
        self.__name__ = function.__name__
        self._function: Jitted = function
        self._instance = instance

    @property
    def trace_count(self) -> int:
        """That of the function, over all instances."""
        return self._function.trace_count

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(self._instance, *args, **kwargs)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The Program for arguments like these. An instance that holds arrays is its first argument."""
        program = self._function.program(self._instance, *args, **kwargs)
        if program._parameters[0].is_static:
            return Program(program._computation, program._parameters[1:], program._last)
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        return _Method, (self._function, self.__wrapped__.__self__)


def _key(call: CallArguments, awaited: lost_writes.Awaited | None) -> tuple[Any, ...]:
    return call.nesting, call.kinds, call.classes, call.scalars(), raised_errors(), awaited


def _array_of(value: Any) -> Any:
    return readable(lent_value(value) if isinstance(value, Tensor) else value)


def name_of(function: Any) -> str:
    if not callable(function):
        raise TypeError(
            f"expected a function, but got a {type(function).__name__}. Pass the function itself, "
            "as in lt.jit(f)(x) or lt.grad(f)(x), not its result"
        )
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def jit(
    fn: Callable[..., Any],
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Jitted:
    """Compile `fn`. It is traced once for each combination of shapes, dtypes and static values.

    Arrays, NumPy scalars and Python floats are run-time values. Python ints, bools, strings and None are
    static, as are the parameters in `static_argnums` and `static_argnames`, which must be hashable.
    A generator from `lt.random`, passed in or captured, advances at each call. A write to an argument
    updates the caller's array.

    Loops and branches are compiled from its source. Each call sees the present globals, attributes and
    items, and makes the function's writes to them.
    """
    is_bare = type(fn) is Jitted or (
        inspect.isroutine(fn) and all(x[0] == "_" for x in getattr(fn, "__dict__", ()))
    )
    return (Jitted if is_bare else _JittedObject)(fn, static_argnums, static_argnames)
