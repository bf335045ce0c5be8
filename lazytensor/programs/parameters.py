"""A Program's parameters: matching a call's arguments to them, and checking each against its placeholder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array, is_inexact, supported
from lazytensor.graph.nodes import Input
from lazytensor.graph.shapes import NamedSize, Size
from lazytensor.programs.calls import about_argument
from lazytensor.programs.computation import Computation
from lazytensor.programs.dispatch import Binding
from lazytensor.serialize.blueprint import Parameter
from lazytensor.statics import Described, Static, description, static_key, static_parts
from lazytensor.tensor.arrays import readable, to_array
from lazytensor.tensor.streams import RandomSource
from lazytensor.tensor.tensor import Tensor, is_weak, node_of


def bind(
    computation: Computation, parameters: Sequence[Parameter], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Binding:
    """Match a call to `parameters`. Static ones may be left out, and nested inputs given by their names."""
    layout = None if kwargs else (list, None, tuple([p.structure._layout for p in parameters]), None)
    if len(args) + len(kwargs) < len(parameters):
        parameters = [p for p in parameters if not p.is_static or p.name in kwargs]
    if len(args) > len(parameters):
        raise _misuse(parameters, f"got {len(args)} arguments")
    unused, inputs = dict(kwargs), iter(computation.arguments)
    bound = Binding(computation, [], {}, [], layout)
    setters: dict[str, _Label] = {}
    for position, parameter in enumerate(parameters):
        leaves = [leaf or next(inputs) for leaf in parameter.leaves]
        names = [leaf.name if isinstance(leaf, Input) else None for leaf in leaves]
        if position < len(args) and parameter.name in unused:
            raise _misuse(parameters, f"got two values for {parameter.name!r}")
        if position < len(args) or parameter.name in unused:
            value = args[position] if position < len(args) else unused.pop(parameter.name)
            values = parameter.structure.flatten_up_to(value, f"argument {parameter.name}")
            _check_static_parts(parameter, value)
        elif all(name in unused for name in names):
            values = [unused.pop(str(name)) for name in names]
        else:
            strays = [name for name in unused if name not in [p.name for p in parameters] + names]
            raise _misuse(
                parameters, f"got no {parameter.name!r}" + (f", and got {strays}" if strays else "")
            )
        for index, (leaf, value) in enumerate(zip(leaves, values, strict=True)):
            label = _Label(parameter, index)
            if isinstance(leaf, Static):
                _check_static(leaf, value, label)
                continue
            bound.given.append(value)
            if len(bound.values) in computation.generators:
                bound.values.append(_generator(value, label))
            else:
                bound.values.append(array := _converted(leaf, value, label))
                _match_shape(leaf, array.shape, label, bound.sizes, setters)
    if unused:
        raise _misuse(parameters, f"got the unexpected argument {next(iter(unused))!r}")
    return bound


class _Label(NamedTuple):
    """The name of a leaf, worked out only when an error needs it."""

    parameter: Parameter
    position: int

    def __str__(self) -> str:
        return repr(self.parameter.name + self.parameter.structure.paths()[self.position])


def _misuse(parameters: Sequence[Parameter], problem: str) -> TypeError:
    return TypeError(
        f"{user_line()}: the program takes ({', '.join(p.name for p in parameters)}), but {problem}"
    )


def _check_static(fixed: Static, value: Any, label: _Label) -> None:
    if isinstance(fixed.value, Described):
        is_same = description(value) == fixed.value.text
    else:
        is_same = type(value) is type(fixed.value) and static_key(value) == static_key(fixed.value)
    if value is not fixed.value and not is_same:
        raise ValueError(
            f"{user_line()}: argument {label} is static, and this program was traced for {fixed.value!r}, "
            f"not {value!r}. Call the jitted function, which traces for each value"
        )


def _check_static_parts(parameter: Parameter, value: Any) -> None:
    """Nestings match by equality, to which a static field of 1.0 is one of 1."""
    if fixed := static_parts(parameter.structure._layout, by_identity=False):
        given = tree.structure(value)
        if any(part not in fixed for part in static_parts(given._layout, by_identity=False)):
            raise ValueError(
                f"{user_line()}: argument {parameter.name!r} is {given}, and this program was traced for "
                f"{parameter.structure}. Call the jitted function, which traces for each value"
            )


def _generator(value: Any, label: _Label) -> RandomSource:
    if not isinstance(value, RandomSource):
        raise TypeError(f"{user_line()}: argument {label} must be a generator from lt.random.default_rng")
    return value


def _converted(wanted: Input, value: Any, label: _Label) -> Array | Tensor:
    """Numbers and lists take the input's dtype. An array is never cast behind the caller's back."""
    try:
        given = value if isinstance(value, Tensor) else to_array(value)
    except TypeError as error:
        raise about_argument(str(label), error) from None
    if supported(given.dtype) == wanted.dtype:
        return given if isinstance(given, Tensor) else readable(given)
    if isinstance(given, Tensor):
        if (
            is_weak(given)
            and is_inexact(wanted.dtype)
            and np.can_cast(given.dtype, wanted.dtype, "same_kind")
        ):
            return Tensor(build.cast(node_of(given), wanted.dtype))
    elif isinstance(value, int | float | complex | list | tuple | np.generic):
        rank = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
        if rank[given.dtype.kind] <= rank[wanted.dtype.kind] or not given.size:
            with np.errstate(all="ignore"):
                return np.array(given.tolist(), wanted.dtype)  # through Python, which checks integers' range
    raise TypeError(
        f"{user_line()}: argument {label} has dtype {given.dtype}, but the program takes {wanted.dtype}. "
        f"Cast it, as in x.astype(np.{wanted.dtype})"
    )


def _match_shape(
    wanted: Input, shape: tuple[Size, ...], label: _Label, sizes: dict[str, Size], setters: dict[str, _Label]
) -> None:
    problem = None if len(shape) == len(wanted.shape) else ""
    for size, actual in zip(wanted.shape, shape, strict=False):
        if not isinstance(size, NamedSize):
            problem = problem if size == actual else ""
        elif sizes.setdefault(size.name, actual) != actual:
            problem = f", where {size} is {sizes[size.name]} from {setters[size.name]}"
        else:
            setters.setdefault(size.name, label)
    if problem is not None:
        raise ValueError(
            f"{user_line()}: argument {label} has shape {shape}, "
            f"but the program takes {wanted.shape}{problem}"
        )
