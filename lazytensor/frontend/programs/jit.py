"""Functions that are traced once for each type of arguments, and then run compiled."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.frontend.programs import write_back
from lazytensor.frontend.programs.calls import WEAK_DTYPES, Call, Signature
from lazytensor.frontend.programs.parameters import Parameter
from lazytensor.frontend.programs.program import Program
from lazytensor.frontend.programs.retracing import RetraceWatch
from lazytensor.frontend.programs.routine import Routine, output_leaves
from lazytensor.frontend.programs.shortcut import NO_SHORTCUT, Shortcut, shortcut
from lazytensor.frontend.statics import Identity, Static
from lazytensor.frontend.tensors import context, unknown
from lazytensor.frontend.tensors.aliasing import read_only
from lazytensor.frontend.tensors.bounded import BoundedCache
from lazytensor.frontend.tensors.captures import Captures, Trace, outer_arrays_kept
from lazytensor.frontend.tensors.context import current
from lazytensor.frontend.tensors.executables import MAX_CACHED_NODES
from lazytensor.frontend.tensors.history import history_of
from lazytensor.frontend.tensors.memory import memory_of
from lazytensor.frontend.tensors.streams import RandomSource, Stream, stand_in
from lazytensor.frontend.tensors.tensor import Tensor, node_of
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Input


class _Traced(NamedTuple):
    routine: Routine
    captures: Captures
    shortcuts: BoundedCache[Shortcut]


class Jitted:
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
        self._traces: BoundedCache[_Traced] = BoundedCache(128, 2 * MAX_CACHED_NODES)
        self._retraces = RetraceWatch(self.__name__)
        self._shortcut = NO_SHORTCUT
        self._keyword_shortcut: tuple[tuple[str, ...], Shortcut] = (), NO_SHORTCUT
        self._pickler: str | None = None  # the module that brought this copy here

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        attempt, pack = self._shortcut
        inline = current.trace is not None or current.nested
        if not kwargs and not inline and (results := attempt(*args)) is not None:
            return pack(results)
        given = (*args, *kwargs.values())
        if kwargs and not inline:
            keywords, (attempt, pack) = self._keyword_shortcut
            if keywords == tuple(kwargs) and (results := attempt(*given)) is not None:
                return pack(results)
        call = Call(self._signature, args, kwargs)
        if inline:
            return self._inline(call, current.trace)
        routine, captures, shortcuts = self._traced(call)
        values = call.run_time_values()
        targets = routine.targets(_as_given(call), captures.arrays) if routine.written else {}
        if routine.must_record(values):
            return routine.record(values, targets)
        arrays = routine.inputs(_as_arrays(values))
        executable = routine.executable(tuple([array.strides for array in arrays]), {})
        results = routine.run(executable, arrays, targets)
        if None not in call.key[2]:
            found = shortcuts.get(executable)
            # A static argument is one leaf of the call, so the two differ if one of them is a container.
            if found is None and tree.structure(list(given))._layout == call.structure._layout:
                static = [position for position, leaf in enumerate(call.leaves) if type(leaf) is Static]
                found = shortcuts.put(
                    executable, shortcut(routine, executable, given, arrays, static, captures)
                )
            if kwargs:
                self._keyword_shortcut = call.keywords, found or NO_SHORTCUT
            else:
                self._shortcut = found or NO_SHORTCUT
        return routine.pack(results)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The Program for arguments like these, which may be placeholders. Captured values stay as now."""
        call = Call(self._signature, args, kwargs)
        routine, values = self._traced(call).routine, call.run_time_values()
        if routine.readings and self._pickler_of(call):
            routine = self._traced(call, on_tensors=True).routine
        example = None
        if Tensor not in map(type, values):
            arrays = routine.inputs(_as_arrays(values), advance=False)
            example = routine.executable(tuple([array.strides for array in arrays]), {})
        inputs = iter(routine.arguments)
        leaves = iter([leaf if isinstance(leaf, Static) else next(inputs) for leaf in call.leaves])
        parameters = []
        for name, value in zip(call.parameter_names(), call.values, strict=True):
            structure = tree.structure(value)
            parameters.append(
                Parameter(name, structure, tuple(itertools.islice(leaves, structure.num_leaves)))
            )
        return Program(routine, parameters, example)

    def _traced(self, call: Call, *, on_tensors: bool = False) -> _Traced:
        if None in call.key[2]:
            if not self._any_arguments:
                call.refuse_opaque()
            return self._trace(call)
        # Gradients must reach this copy's own Tensors, so only a call on arrays shares a twin's trace.
        pickler = self._pickler_of(call)
        if pickler and (on_tensors or Tensor in map(type, call.leaves)):
            pickler = None
        key = (call.key, _scalars(call), pickler)
        traced = self._traces.get(key)
        change = traced.captures.change() if traced else None
        if traced and not change and traced.routine.is_stale():
            if routine := traced.routine.refreshed(evaluate=Tensor not in map(type, call.leaves)):
                traced = _Traced(routine, traced.captures, BoundedCache(8))
                self._traces.put(key, traced, len(routine.recorded.nodes))
            else:
                change = "a Tensor whose value it reads was written to"
        if traced is None or change:
            traced = self._shared(call, change, pickler) if pickler else self._retrace(call, change)
            self._traces.put(key, traced, len(traced.routine.recorded.nodes))
        return traced

    def _pickler_of(self, call: Call) -> str | None:
        """The module that brought this copy of the function here, or of the instance that it is bound to."""
        kinds = call.key[2]
        return kinds[0].pickler if kinds and type(kinds[0]) is _Received else self._pickler

    def _shared(self, call: Call, change: str | None, pickler: str) -> _Traced:
        from lazytensor.frontend.programs.twins import Twin

        twin = Twin(self, call, _scalars(call), pickler)
        if found := twin.borrow():
            return _Traced(*found, BoundedCache(8))
        traced = self._retrace(call, change)
        twin.lend(traced.routine, traced.captures)
        return traced

    def _retrace(self, call: Call, change: str | None) -> _Traced:
        self._retraces.note(call, change)
        # A function that counts its calls in a variable must not make its other traces stale.
        valid = [other.captures for other in self._traces.values() if not other.captures.rebinding()]
        traced = self._trace(call)
        for captures in valid:
            captures.accept_bindings()
        return traced

    def _trace(self, call: Call) -> _Traced:
        trace = Trace(self.__name__)
        trace.watch_function(self._function)
        try:
            with (
                context.changed(trace=trace, recorders=(), positions=(), scope=trace.start),
                unknown.advice_shown(),
                outer_arrays_kept(self._function),
            ):
                rows: Iterable[Any] = zip(call.leaves, call.key[2], call.leaf_names(), strict=True)
                types: list[Any] = [
                    (*kind, name) for leaf, kind, name in rows if not isinstance(leaf, Static)
                ]
                inputs = [build.placeholder(shape, dtype, name) for shape, dtype, _, name in types]
                values = [_traced_argument(node, row[2]) for node, row in zip(inputs, types, strict=True)]
                tensors = {at: v for at, v in enumerate(values) if isinstance(v, Tensor)}
                scalars = _scalars(call)
                for at, tensor in tensors.items():
                    memory_of(tensor).in_c_order = False  # one trace serves every layout
                    tensor._is_scalar = at in scalars
                    if at in scalars and not self._any_arguments:
                        read_only(tensor, "it is a NumPy scalar. Pass a 0-d array")
                outputs = call.apply(self._function, values)
                written = {at: v._node for at, v in tensors.items() if v._writes and not self._any_arguments}
                keys = {at: v._stream.used for at, v in enumerate(values) if isinstance(v, RandomSource)}
                routine = Routine(inputs, outputs, trace, keys, written)
        finally:
            captures = trace.finish()
        for blank in routine.unbound:
            if history_of(blank).trace is not None and current.trace is None:
                unknown.refuse_foreign(blank)
        return _Traced(routine, captures, BoundedCache(8))

    def _inline(self, call: Call, trace: Trace | None) -> Any:
        """Within another trace or a loop's body, run the function as a part of that one."""
        if trace is not None:
            trace.watch_function(self._function)
        scalars = _scalars(call)
        with contextlib.ExitStack() as rules:
            if self._any_arguments:
                rules.enter_context(context.own_scope())
                rules.enter_context(outer_arrays_kept(self._function))
            tensors = [self._inlined(value, at in scalars) for at, value in enumerate(call.run_time_values())]
            leaves, structure = output_leaves(call.apply(self._function, tensors))
        return structure.unflatten(leaves)

    def _inlined(self, value: Any, is_scalar: bool) -> Tensor | RandomSource:
        if isinstance(value, RandomSource) or (isinstance(value, Tensor) and not self._any_arguments):
            return value
        if isinstance(value, Tensor):
            return value._like(value._node)
        tensor = Tensor(node_of(value), weak=type(value) in WEAK_DTYPES)
        tensor._is_scalar = is_scalar
        return tensor if self._any_arguments else read_only(tensor, write_back.NOT_TRACED)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle a decorated function by its name, and any other by what it wraps."""
        from lazytensor.frontend.saving import pickling

        caller = sys._getframe(1)
        if pickling.has_importable_name(self, caller):
            return str(self.__qualname__)
        static = sorted(self._signature.static_positions), sorted(self._signature.static_names)
        rebuild = functools.partial(Jitted, any_arguments=self._any_arguments)
        return rebuild, (self._function, *static), {"_pickler": pickling.pickler_in(caller).__name__}

    def __repr__(self) -> str:
        return f"<compiled function {self.__qualname__}>"


class _Received(Identity):
    """The key of an instance that came in a pickle, with its method."""

    __slots__ = ("pickler",)

    def __init__(self, value: Any, pickler: str) -> None:
        super().__init__(value)
        self.pickler = pickler


class _Method:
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
        from lazytensor.frontend.saving import pickling

        pickler = pickling.pickler_in(sys._getframe(1)).__name__
        return _Method, (self._function, self.__wrapped__.__self__, pickler)


def _traced_argument(node: Input, kind: bool | Callable[[Stream], RandomSource]) -> Tensor | RandomSource:
    """What a traced function gets for an argument: `kind` makes a generator, or says if it is weak."""
    return Tensor(node, kind) if isinstance(kind, bool) else kind(stand_in(node))


def _as_given(call: Call) -> list[Any]:
    """The run-time values before any was converted."""
    pairs = zip(tree.leaves(call.values), call.leaves, strict=True)
    return [given for given, leaf in pairs if type(leaf) is not Static]


def _scalars(call: Call) -> tuple[int, ...]:
    """The positions of the run-time values that are scalars, which `+=` rebinds, and not 0-d arrays."""
    if all(isinstance(x, np.ndarray | Tensor) and x.shape for x in call.run_time_values()):
        return ()
    return tuple(
        [
            position
            for position, x in enumerate(_as_given(call))
            if (x._is_scalar if isinstance(x, Tensor) else isinstance(x, np.generic | float | complex))
        ]
    )


def _as_arrays(values: list[Any]) -> list[Array]:
    return [np.array(value) if type(value) in WEAK_DTYPES else value for value in values]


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
