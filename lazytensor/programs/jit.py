"""Functions that are traced once for each type of arguments, and then run compiled.

A call first tries the last one's `shortcut`. Otherwise its arguments are sorted into a `Call`, which finds a
`Routine` among the function's traces or has `tracing` make one. That gives an Executable for the strides.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from types import MethodType
from typing import Any, NoReturn

from lazytensor import tree
from lazytensor.backends import Executable
from lazytensor.backends.plan_cache import MAX_CACHED_NODES
from lazytensor.bounded_cache import BoundedCache
from lazytensor.errors import user_line
from lazytensor.graph.dtypes import Array
from lazytensor.programs import tracing
from lazytensor.programs.calls import Call, Signature
from lazytensor.programs.parameters import Parameter
from lazytensor.programs.program import Program
from lazytensor.programs.retracing import RetraceWatch
from lazytensor.programs.shortcut import NO_SHORTCUT, Shortcut, shortcut
from lazytensor.programs.tracing import Traced
from lazytensor.statics import Identity, Static, StaticFunction
from lazytensor.tensor.scopes import current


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


class Jitted(_Compiled, StaticFunction):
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
        self.__name__ = self.__qualname__ = name_of(function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._any_arguments = function, any_arguments
        self._signature = Signature(function, positions, names)
        # What is static for a transformed function stays so under further transforms.
        inner = function if isinstance(function, Jitted) else getattr(function, "__wrapped__", None)
        if isinstance(inner, Jitted):
            self._signature.static_positions |= inner._signature.static_positions
            self._signature.static_names |= inner._signature.static_names
        self._traces: BoundedCache[Traced] = BoundedCache(128, 2 * MAX_CACHED_NODES)
        self._retraces = RetraceWatch(self.__name__)
        self._shortcut = NO_SHORTCUT
        self._keyword_shortcut: tuple[tuple[str, ...], Shortcut] = (), NO_SHORTCUT
        self._pickler: str | None = None  # the module that brought this copy here

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        attempt, pack = self._shortcut
        inline = current.scope.is_traced
        if not kwargs and not inline and (results := attempt(*args)) is not None:
            return pack(results)
        given = (*args, *kwargs.values())
        if kwargs and not inline:
            keywords, (attempt, pack) = self._keyword_shortcut
            if keywords == tuple(kwargs) and (results := attempt(*given)) is not None:
                return pack(results)
        call = Call(self._signature, args, kwargs)
        if inline:
            return tracing.inlined(self._function, call, self._any_arguments)
        traced = self._traced(call)
        routine, values = traced.routine, call.run_time_values()
        targets = routine.targets(call.as_given(), traced.captures.arrays) if routine.written else {}
        if routine.must_record(values):
            return routine.record(values, targets)
        arrays = routine.inputs(call.arrays())
        executable = routine.executable(arrays, {})
        results = routine.run(executable, arrays, targets)
        if not call.is_opaque:
            found = _shortcut_for(call, given, traced, executable, arrays)
            if kwargs:
                self._keyword_shortcut = call.keywords, found
            else:
                self._shortcut = found
        return routine.returned(results, arrays)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The Program for arguments like these, which may be placeholders. Captured values stay as now."""
        call = Call(self._signature, args, kwargs)
        routine = self._traced(call).routine
        if routine.readings and self._pickler_of(call):  # it must read its own Tensors, not a twin's
            routine = self._traced(call, may_borrow=False).routine
        example = None
        if not call.has_tensors:
            example = routine.executable(routine.inputs(call.arrays(), advance=False), {})
        inputs = iter(routine.arguments)
        leaves = iter([leaf if isinstance(leaf, Static) else next(inputs) for leaf in call.leaves])
        parameters = []
        for name, value in zip(call.parameter_names(), call.values, strict=True):
            structure = tree.structure(value)
            parameters.append(
                Parameter(name, structure, tuple(itertools.islice(leaves, structure.num_leaves)))
            )
        return Program(routine, parameters, example)

    def _traced(self, call: Call, *, may_borrow: bool = True) -> Traced:
        """A trace that is right for this call now."""
        if call.is_opaque:
            if not self._any_arguments:
                call.refuse_opaque()
            return tracing.traced(self._function, self.__name__, call, private=True)
        # Gradients must reach this copy's own Tensors, so only a call on arrays shares a twin's trace.
        pickler = self._pickler_of(call) if may_borrow and not call.has_tensors else None
        key = (call.nesting, call.kinds, call.scalars(), pickler)
        traced = self._traces.get(key)
        change = traced.captures.change() if traced else None
        if traced and not change:
            if not traced.routine.is_stale():
                return traced
            if routine := traced.routine.refreshed(evaluate=not call.has_tensors):
                return self._traces.put(key, Traced(routine, traced.captures), len(routine.recorded.nodes))
            change = "a Tensor whose value it reads was written to"
        if pickler:
            from lazytensor.programs import twins

            traced = twins.shared(self, call, pickler, lambda: self._retraced(call, change))
        else:
            traced = self._retraced(call, change)
        return self._traces.put(key, traced, len(traced.routine.recorded.nodes))

    def _pickler_of(self, call: Call) -> str | None:
        """The module that brought this copy of the function here, or of the instance that it is bound to."""
        return call.kinds[0].pickler if call.kinds and type(call.kinds[0]) is _Received else self._pickler

    def _retraced(self, call: Call, change: str | None) -> Traced:
        self._retraces.note(call, change)
        # A function that counts its calls in a variable must not make its other traces stale.
        valid = [other.captures for other in self._traces.values() if not other.captures.rebinding()]
        traced = tracing.traced(self._function, self.__name__, call, self._any_arguments)
        for captures in valid:
            captures.accept_bindings()
        return traced

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle a decorated function by its name, and any other by what it wraps."""
        from lazytensor.serialize import pickling

        caller = sys._getframe(1)
        if pickling.has_importable_name(self, caller):
            return str(self.__qualname__)
        static = sorted(self._signature.static_positions), sorted(self._signature.static_names)
        rebuild = functools.partial(Jitted, any_arguments=self._any_arguments)
        return rebuild, (self._function, *static), {"_pickler": pickling.pickler_in(caller).__name__}

    def __repr__(self) -> str:
        return f"<compiled function {self.__qualname__}>"


def _shortcut_for(
    call: Call, given: tuple[Any, ...], traced: Traced, executable: Executable, arrays: Sequence[Array]
) -> Shortcut:
    if found := traced.shortcuts.get(executable):
        return found
    # A static argument is one leaf of the call, so the two differ if one of them is a container.
    if tree.structure(list(given))._layout != call.structure._layout:
        return NO_SHORTCUT
    static = [position for position, leaf in enumerate(call.leaves) if type(leaf) is Static]
    found = shortcut(traced.routine, executable, given, arrays, static, traced.captures)
    return traced.shortcuts.put(executable, found)


class _Received(Identity):
    """The key of an instance that came in a pickle, with its method."""

    __slots__ = ("pickler",)

    def __init__(self, value: Any, pickler: str) -> None:
        super().__init__(value)
        self.pickler = pickler


class _Method(_Compiled):
    """A jitted function bound to an instance, which is static by identity unless it is a container."""

    def __init__(self, function: Jitted, instance: Any, pickler: str | None = None) -> None:
        self.__wrapped__ = MethodType(function._function, instance)
        self.__name__ = function.__name__
        self._function = function
        opaque = not function._signature.is_static(0, 0) and tree.structure(instance)._layout is None
        key = _Received(instance, pickler) if pickler else Identity(instance)
        self._instance = Static(instance, key) if opaque else instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(self._instance, *args, **kwargs)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The Program for arguments like these. An instance that holds arrays is its first argument."""
        program = self._function.program(self._instance, *args, **kwargs)
        if program._parameters[0].is_static:
            return Program(program._routine, program._parameters[1:], program._last)
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        from lazytensor.serialize import pickling

        pickler = pickling.pickler_in(sys._getframe(1)).__name__
        return _Method, (self._function, self.__wrapped__.__self__, pickler)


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
