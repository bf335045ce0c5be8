"""A call of a transformed function, split into run-time values and the static ones that a trace fixes."""

from __future__ import annotations

import enum
import inspect
import operator
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from types import BuiltinFunctionType, EllipsisType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from lazytensor import tree
from lazytensor.capture import copied
from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph.dtypes import COMPLEX128, FLOAT64
from lazytensor.statics import Static, StaticFunction, is_hashable, static_key, static_parts
from lazytensor.tensor.arrays import class_with_arithmetic, is_array_like, readable, to_array
from lazytensor.tensor.streams import KEY, RandomSource
from lazytensor.tensor.tensor import Tensor, is_scalar, is_weak

# The Python numbers that are run-time values, and the dtypes in which a program receives them.
WEAK_DTYPES = {float: FLOAT64, complex: COMPLEX128}

_ALWAYS_STATIC = (
    int,
    str,
    bytes,
    range,
    type,
    np.dtype,
    np.ufunc,
    type(np.sum),
    enum.Enum,
    ModuleType,
    FunctionType,
    BuiltinFunctionType,
    StaticFunction,
    EllipsisType,
)


class Signature:
    """A function's parameter names, and which of its parameters are static."""

    def __init__(self, function: Callable[..., Any], positions: Any = (), names: Any = ()) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-in functions have no signature
            parameters = list(inspect.signature(lambda *args, **kwargs: None).parameters.values())
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
        known = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

        self.static_names = {names} if isinstance(names, str) else set(names or ())
        self.static_positions = set(as_positions(() if positions is None else positions, "static_argnums"))
        for name in self.static_names - set(known):
            if not isinstance(name, str) or not any(p.kind == p.VAR_KEYWORD for p in parameters):
                raise ValueError(f"static_argnames has {name!r}, but the function's parameters are {known}")
        # A static parameter is static whether it is passed by position or by name.
        count = len(self._positional)
        for position in list(self.static_positions) if self._rest is None else ():
            if not -count <= position < count:
                raise ValueError(f"static_argnums has {position}, but the function's parameters are {known}")
            self.static_positions.remove(position)
            self.static_positions.add(position % count)
        for position, name in enumerate(self._positional):
            if name in self.static_names or position in self.static_positions:
                self.static_names.add(name)
                self.static_positions.add(position)

    def name_of(self, position: int) -> str:
        extra = position - len(self._positional)
        return self._positional[position] if extra < 0 else f"{self._rest or 'args'}[{extra}]"

    def is_static(self, position: int, count: int) -> bool:
        return position in self.static_positions or position - count in self.static_positions


def as_positions(value: Any, option: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, value if isinstance(value, Iterable) else (value,)))
    except TypeError:
        raise TypeError(f"{option} must be an integer or a sequence of integers, not {value!r}") from None


def _key_of(leaf: Any) -> Hashable:
    """That of a static leaf. An object goes by its class, since guards check what a trace reads from it."""
    kind: Any = type(leaf)
    return (kind, leaf) if issubclass(kind, _ALWAYS_STATIC) else kind


def about_argument(label: str, error: TypeError) -> TypeError:
    """The error again, naming the argument that caused it, and the user's line once."""
    place = f"{user_line()}: "
    return type(error)(f"{place}argument {label}: {str(error).removeprefix(place)}")


def _refuse_unhashable(problem: str) -> NoReturn:
    raise UnsupportedError(
        f"{user_line()}: {problem}. Pass a tuple for a list, and do not mark arrays as static"
    )


class CallArguments:
    """The arguments of one call. Each leaf is an ndarray, Tensor, float, complex, generator or Static.

    Calls with equal `nesting`, `kinds`, `classes` and `scalars()` share a trace. A run-time leaf's kind is
    its shape, its dtype, and whether it is weak or else what makes a generator. A static leaf's is its key.
    """

    __slots__ = (
        "by_reference",
        "classes",
        "keywords",
        "kinds",
        "leaves",
        "nesting",
        "signature",
        "structure",
        "values",
    )

    BY_REFERENCE = "a container that the function writes to, and so takes as an object"

    def __init__(
        self,
        signature: Signature,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        by_reference: Container[str] = (),
    ) -> None:
        self.signature, self.keywords = signature, tuple(kwargs)
        self.values = [*args, *kwargs.values()]
        if signature.static_positions or signature.static_names:
            self._mark_static(len(args))
        self.by_reference = (
            [at for at, x in enumerate(self.parameter_names()) if x in by_reference] if by_reference else []
        )
        for position in self.by_reference:
            self.values[position] = Static(self.values[position], self.BY_REFERENCE)
        self.leaves, self.structure = tree.flatten(self.values)
        layout = self.structure._layout
        if (parts := static_parts(layout)) and not is_hashable(parts):
            _refuse_unhashable("the static fields of a dataclass must be hashable")
        self.nesting = (parts, layout, self.keywords)
        self.classes: tuple[tuple[int, type], ...] = ()  # of the leaves that are converted to plain arrays
        self.kinds: tuple[Any, ...] = tuple(map(self._classify, range(len(self.leaves))))

    def _mark_static(self, count: int) -> None:
        marks = [self.signature.is_static(position, count) for position in range(count)]
        marks += [name in self.signature.static_names for name in self.keywords]
        for position, (value, static) in enumerate(zip(self.values, marks, strict=True)):
            if static and not isinstance(value, Static):
                if not is_hashable(value):
                    name, kind = self.parameter_names()[position], type(value).__name__
                    _refuse_unhashable(f"the static argument {name!r} must be hashable, and a {kind} is not")
                self.values[position] = Static(value, static_key(value))

    def _classify(self, position: int) -> Hashable:
        """Put a leaf in its standard form, and give its kind."""
        leaf = self.leaves[position]
        kind = type(leaf)
        if kind in WEAK_DTYPES:
            return (), WEAK_DTYPES[kind], True
        if isinstance(leaf, Tensor):
            return leaf.shape, leaf.dtype, is_weak(leaf)
        if kind is np.ndarray or (is_array_like(leaf) and not class_with_arithmetic(leaf)):
            try:
                array = self.leaves[position] = readable(to_array(leaf))
                self.classes += (
                    () if kind is np.ndarray or isinstance(leaf, np.generic) else ((position, kind),)
                )
            except TypeError as error:
                raise about_argument(repr(self.leaf_names()[position]), error) from None
            return array.shape, array.dtype, False
        if isinstance(leaf, RandomSource):
            return (), KEY, leaf._of
        if kind is not Static:
            leaf = self.leaves[position] = Static(leaf, _key_of(leaf))
        key: Hashable = leaf.key
        return key

    def parameter_names(self) -> list[str]:
        count = len(self.values) - len(self.keywords)
        return [*map(self.signature.name_of, range(count)), *self.keywords]

    def leaf_names(self) -> list[str]:
        pairs = zip(self.parameter_names(), self.values, strict=True)
        return [name + path for name, value in pairs for path in tree.structure(value).paths()]

    def containers(self) -> dict[int, str]:
        """By identity, those that a trace has copies of, and the parameter that each is in."""
        return copied.containers(zip(self.parameter_names(), self.values, strict=True))

    def run_time_values(self) -> list[Any]:
        return [leaf for leaf in self.leaves if type(leaf) is not Static]

    def converted(self) -> dict[int, str]:
        """By id, the objects that are taken for their arrays, and the parameter that each is in."""
        pairs = zip(self.parameter_names(), self.values, strict=True) if self.classes else ()
        found = [(id(x), name) for name, value in pairs for x in tree.leaves(value)]
        return dict([found[position] for position, kind in self.classes if not issubclass(kind, np.ndarray)])

    def as_given(self) -> list[Any]:
        """The run-time values before any was converted."""
        pairs = zip(tree.leaves(self.values), self.leaves, strict=True)
        return [given for given, leaf in pairs if type(leaf) is not Static]

    def scalars(self) -> tuple[int, ...]:
        """The positions of the run-time values that are scalars, which `+=` rebinds, and not 0-d arrays."""
        if all(isinstance(x, np.ndarray | Tensor) and x.shape for x in self.run_time_values()):
            return ()
        return tuple(
            [
                position
                for position, x in enumerate(self.as_given())
                if (is_scalar(x) if isinstance(x, Tensor) else isinstance(x, np.generic | float | complex))
            ]
        )

    @property
    def has_tensors(self) -> bool:
        return Tensor in map(type, self.leaves)

    def apply(self, function: Callable[..., Any], tensors: Sequence[Tensor | RandomSource]) -> Any:
        """Call `function` with `tensors` in place of the run-time values."""
        supply = iter(tensors)
        values = self.structure.unflatten(
            [leaf.value if isinstance(leaf, Static) else next(supply) for leaf in self.leaves]
        )
        count = len(values) - len(self.keywords)
        return function(*values[:count], **dict(zip(self.keywords, values[count:], strict=True)))
