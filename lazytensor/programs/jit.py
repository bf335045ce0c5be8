"""Functions that are traced once for each type of arguments, and then run compiled."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, NoReturn

from lazytensor import tree
from lazytensor.backends.plan_cache import MAX_CACHED_NODES
from lazytensor.bounded_cache import BoundedCache
from lazytensor.error_state import raised_errors
from lazytensor.errors import user_line
from lazytensor.programs import tracing
from lazytensor.programs.calls import CallArguments, Signature
from lazytensor.programs.computation import Computation
from lazytensor.programs.dispatch import Binding, Dispatcher
from lazytensor.programs.pickling import FunctionWrapper
from lazytensor.programs.program import Program
from lazytensor.programs.retracing import RetraceWatch
from lazytensor.serialize.blueprint import Parameter
from lazytensor.statics import Identity, Static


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
        any_arguments: bool = False,
    ) -> None:
        """`any_arguments` is for the other transforms, whose writes to arguments stay private.

        With it, an argument of an unknown type is passed as it is, and then nothing is kept.
        """
        super().__init__()
        self.__name__ = self.__qualname__ = name_of(function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._any_arguments = function, any_arguments
        self._signature = Signature(function, positions, names)
        # What is static for a transformed function stays so under further transforms.
        inner = function if isinstance(function, Jitted) else getattr(function, "__wrapped__", None)
        if isinstance(inner, Jitted):
            self._signature.static_positions |= inner._signature.static_positions
            self._signature.static_names |= inner._signature.static_names
        self._traces: BoundedCache[Computation] = BoundedCache(128, 2 * MAX_CACHED_NODES)
        self._retraces = RetraceWatch(self.__name__)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Binding:
        call = CallArguments(self._signature, args, kwargs)
        computation = self._traced(call)
        given = call.as_given() if computation.written else []
        layout = None if call.is_opaque else call.structure._layout
        static = [position for position, leaf in enumerate(call.leaves) if type(leaf) is Static]
        return Binding(computation, call.run_time_values(), {}, given, layout, static)

    def _inlined(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = CallArguments(self._signature, args, kwargs)
        return tracing.inlined(self._function, call, self._any_arguments)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The Program for arguments like these, which may be placeholders. Captured values stay as now."""
        call = CallArguments(self._signature, args, kwargs)
        computation, example = self._traced(call), None
        if not call.has_tensors:
            arrays = computation.inputs(call.run_time_values(), advance=False)
            example = computation.variant(arrays, {}).executable
        # A Program compares static values themselves, and their keys might not pickle.
        leaves = (Static(leaf.value, None) if isinstance(leaf, Static) else None for leaf in call.leaves)
        parameters = [
            Parameter(name, structure, list(itertools.islice(leaves, structure.num_leaves)))
            for name, structure in zip(call.parameter_names(), map(tree.structure, call.values), strict=True)
        ]
        return Program(computation.snapshot(), parameters, example)

    def _traced(self, call: CallArguments) -> Computation:
        """A trace that is right for this call now: one whose guards hold, or else a new one."""
        if call.is_opaque:
            if not self._any_arguments:
                call.refuse_opaque()
            return tracing.traced(self._function, self.__name__, call, private=True)
        found = self._traces.get(key := (call.nesting, call.kinds, call.scalars(), raised_errors()))
        change = found.captures.change() if found and found.captures else None
        if found and not change:
            if not found.is_stale():
                return found
            if found := found.refreshed(evaluate=not call.has_tensors):
                return self._traces.put(key, found, len(found.recorded.nodes))
            change = "a Tensor whose value it reads was written to"
        self._retraces.note(call, change)
        # A function that counts its calls in a variable must not make its other traces stale.
        valid = [x.captures for x in self._traces.values() if x.captures and not x.captures.rebinding()]
        found = tracing.traced(self._function, self.__name__, call, self._any_arguments)
        for captures in valid:
            captures.accept_bindings()
        return self._traces.put(key, found, len(found.recorded.nodes))

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __getstate__(self) -> tuple[Any, ...]:
        static = sorted(self._signature.static_positions), sorted(self._signature.static_names)
        return self._function, *static, self._any_arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Jitted.__init__(self, *state[:3], any_arguments=state[3])

    def __repr__(self) -> str:
        return f"<compiled function {self.__qualname__}>"


class _Method(_Compiled):
    """A jitted function bound to an instance, which is static by identity unless it is a container."""

    def __init__(self, function: Jitted, instance: Any) -> None:
        self.__wrapped__ = MethodType(function._function, instance)
        self.__name__ = function.__name__
        self._function = function
        opaque = not function._signature.is_static(0, 0) and tree.structure(instance)._layout is None
        self._instance = Static(instance, Identity(instance)) if opaque else instance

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

    A change to an array that `fn` uses, or to a global or closure variable that it names, traces it
    again. All other Python state, such as attributes and containers, is frozen at the time of the trace.
    """
    return Jitted(fn, static_argnums, static_argnames)
