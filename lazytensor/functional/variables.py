"""What all derivatives of a function share: choosing its variables, and checking what goes in and out."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import entry, private
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import is_inexact
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import ANY_LENGTH, shapes_may_agree
from lazytensor.programs.calls import WEAK_DTYPES, as_positions
from lazytensor.programs.jit import name_of
from lazytensor.tensor.arrays import is_array_like, refuse_own_arithmetic
from lazytensor.tensor.tensor import Tensor, as_tensor, is_weak, node_of

# Whether work that only a derivative needs is worth tracing.
is_differentiating = ContextVar("is_differentiating", default=False)


class Differentiated(ABC):
    """A function that stands for a derivative of `function` by the arguments at `argnums`."""

    def __init__(self, function: Callable[..., Any], argnums: Any, has_aux: bool) -> None:
        self.__name__ = self.__qualname__ = name_of(function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._has_aux = function, has_aux
        self._positions = as_positions(argnums, "argnums")
        self._single = not isinstance(argnums, Iterable)

    @abstractmethod
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    def _run(self, args: tuple[Any, ...], kwargs: Any) -> tuple[list[Node], tree.Structure, Any, Any]:
        """Call the function. This gives its variables, how they are nested, its value and its aux."""
        arguments = list(args)
        chosen = self._chosen(len(args))
        for position in chosen:
            arguments[position] = fresh_variables(args[position], position)
        picked = tuple([arguments[position] for position in chosen])
        variables, structure = tree.flatten(picked[0] if self._single else picked)
        nodes = [node_of(variable) for variable in variables]
        token = is_differentiating.set(True)
        try:
            with private.standing_for(arguments, list(args)):
                result = entry.call_to_derive(self._function, *arguments, **kwargs)
        finally:
            is_differentiating.reset(token)
        value, aux = without_aux(result, self._has_aux, self.__name__)
        return nodes, structure, entry.differentiable(value, nodes), aux

    def _chosen(self, count: int) -> list[int]:
        for position in self._positions:
            if not -count <= position < count:
                raise TypeError(
                    f"{user_line()}: argnums has {position}, but {self.__name__} got {count} positional "
                    "arguments. Pass those to differentiate by position"
                )
        chosen = [position % count for position in self._positions]
        if len(set(chosen)) < len(chosen):
            raise ValueError(f"{user_line()}: argnums names an argument twice: {self._positions}")
        return chosen


def _refuse_caches(part: Any) -> bool:
    for name in getattr(part, "__dict__", ()) if dataclasses.is_dataclass(part) else ():
        if tree.is_cached(type(part), name):
            raise LazyTensorError(
                f"{user_line()}: this {type(part).__name__} has cached .{name}, which would not follow its "
                "fields in a derivative. Make it a plain property, or pass dataclasses.replace(x)"
            )
    return False


def fresh_variables(argument: Any, position: int) -> Any:
    """Copies, so that the function's other uses of the same Tensors do not count."""
    leaves, structure = tree.flatten(argument, _refuse_caches)
    for path, leaf in zip(structure.paths(), leaves, strict=True):
        if not isinstance(leaf, Tensor):
            refuse_own_arithmetic(leaf)
            raise TypeError(
                f"{user_line()}: cannot differentiate by argument {position}{path}, which is a static "
                f"{type(leaf).__name__}. Pass a float (3.0, not 3) or a floating-point array"
            )
        check_float(leaf, f"argument {position}{path}")
    return structure.unflatten([Tensor(build.apply("copy", node_of(leaf)), is_weak(leaf)) for leaf in leaves])


def check_float(x: Tensor, name: str) -> None:
    if not is_inexact(x.dtype):
        raise TypeError(
            f"{user_line()}: gradients need floating-point values, but {name} has dtype {x.dtype}. "
            "Cast it, as with .astype(float)"
        )


def check_real(y: Tensor, name: str) -> None:
    check_float(y, name)
    if y.dtype.kind == "c":
        raise TypeError(
            f"{user_line()}: a gradient is that of a real number, but {name} has dtype {y.dtype}. Take its "
            ".real or abs, or use lt.jvp or lt.vjp. For a holomorphic f, the gradient of f(z).real is f'(z)"
        )


def without_aux(result: Any, has_aux: bool, name: str) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"{user_line()}: with has_aux=True, {name} must return a pair (value, aux)")
    return result[0], result[1]


def result_tensors(value: Any, name: str) -> tuple[list[Tensor], tree.Structure]:
    """The leaves of what the function `name` returned, which must be arrays or numbers."""
    leaves, structure = tree.flatten(value)
    for path, leaf in zip(structure.paths(), leaves, strict=True):
        if not isinstance(leaf, Tensor | int | float | complex) and not is_array_like(leaf):
            raise TypeError(
                f"{user_line()}: result{path} of {name} is a {type(leaf).__name__}, which has no "
                "derivative. Return only arrays and numbers"
            )
    return [_as_number(leaf) for leaf in leaves], structure


def direction(given: Any, primal: Node, name: str, owner: str, any_float: bool = False) -> Node:
    """The tangent or cotangent `name`, which must have the shape and dtype of its `owner`, `primal`."""
    if not isinstance(given, Tensor | float | complex) and not is_array_like(given):
        raise TypeError(
            f"{user_line()}: {name} has type {type(given).__name__}. "
            "Pass a float (1.0, not 1) or a floating-point array"
        )
    tensor = _as_number(given)
    if not shapes_may_agree(tensor.shape, primal.shape):
        raise ValueError(
            f"{user_line()}: {name} has shape {tensor.shape}, but must have that of {owner}, {primal.shape}"
        )
    fits = is_inexact(tensor.dtype) and np.can_cast(tensor.dtype, primal.dtype, "same_kind")
    if tensor.dtype != primal.dtype and not (fits and (is_weak(tensor) or any_float)):
        raise TypeError(
            f"{user_line()}: {name} has dtype {tensor.dtype}, but must have that of {owner}. "
            f"Cast it, as with .astype(np.{primal.dtype})"
        )
    pairs = zip(tensor.shape, primal.open_shape, strict=True)
    shape = tuple([own if size is ANY_LENGTH else size for own, size in pairs])
    return build.with_sizes(build.cast(node_of(tensor), primal.dtype), shape)


def _as_number(leaf: Any) -> Tensor:
    return Tensor(node_of(leaf), weak=True) if type(leaf) in WEAK_DTYPES else as_tensor(leaf)
