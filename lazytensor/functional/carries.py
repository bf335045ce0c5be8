"""The values that enter and leave a body: their nesting and types, and how Python numbers get a dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import shapes_may_agree
from lazytensor.tensor.arguments import PYTHON_NUMBERS, node_as, promoted, tensor
from lazytensor.tensor.arrays import is_array_like
from lazytensor.tensor.streams import is_numpy_generator, refuse_numpy_generator
from lazytensor.tensor.tensor import Tensor, is_scalar, is_weak, node_of


def as_leaf(value: Any) -> Any:
    """Arrays and numbers as Tensors, weak for a Python int or float. All else is static, and stays."""
    if type(value) in PYTHON_NUMBERS:
        node = node_of(tensor(value))
        return Tensor(node, weak=node.dtype.kind in "fic", scalar=True)
    return tensor(value) if isinstance(value, int | float | complex) or is_array_like(value) else value


class Values:
    """A nested value as Tensors, apart from the static leaves that pass through. Errors call it `name`."""

    def __init__(self, value: Any, name: str) -> None:
        leaves, self.structure = tree.flatten(value)
        self.name = name
        self._leaves = [as_leaf(leaf) for leaf in leaves]
        self._paths = [name + path for path in self.structure.paths()]
        for path, leaf in zip(self._paths, leaves, strict=True):
            if is_numpy_generator(leaf):
                refuse_numpy_generator(path)
        self.tensors = [leaf for leaf in self._leaves if isinstance(leaf, Tensor)]
        pairs = zip(self._paths, self._leaves, strict=True)
        self.names = [path for path, leaf in pairs if isinstance(leaf, Tensor)]

    @property
    def nodes(self) -> list[Node]:
        return [node_of(x) for x in self.tensors]

    def nest(self, tensors: Sequence[Tensor]) -> Any:
        """The nested value, with these in place of its Tensors."""
        supply = iter(tensors)
        return self.structure.unflatten(next(supply) if isinstance(x, Tensor) else x for x in self._leaves)

    def refuse_static(self) -> None:
        for path, leaf in zip(self._paths, self._leaves, strict=True):
            if not isinstance(leaf, Tensor):
                raise UnsupportedError(f"{user_line()}: {path} must be an array, not a {type(leaf).__name__}")

    def check_like(self, other: Values, rule: str, sides: tuple[str, str]) -> None:
        """Raise unless `other` has the same nesting, static leaves and shapes, and dtypes that can agree."""
        first, second = sides
        if other.structure != self.structure:
            try:
                self.structure.flatten_up_to(other.nest(other.tensors), self.name)
                where = _first_difference(self._paths, other._paths)
            except ValueError as error:
                where = str(error)
            raise UnsupportedError(
                f"{user_line()}: {rule}, but the nesting is {self.structure} {first} and {other.structure} "
                f"{second}: {where}"
            )
        for path, a, b in zip(self._paths, self._leaves, other._leaves, strict=True):
            if fix := _disagreement(a, b):
                raise UnsupportedError(
                    f"{user_line()}: {rule}, but {path} is {_describe(a)} {first} and {_describe(b)} "
                    f"{second}. {fix}"
                )


def _first_difference(paths: Sequence[str], others: Sequence[str]) -> str:
    kept = set(others)
    return next(f"{path} is no longer one value" for path in paths if path not in kept)


def _disagreement(a: Any, b: Any) -> str | None:
    """How to make two leaves agree, if they do not."""
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        same = a is b or (type(a) is type(b) and bool(np.all(a == b)))
        return None if same else "Only arrays and numbers can differ"
    if not shapes_may_agree(a.shape, b.shape):
        return "Give both one shape, as with np.zeros(shape) or np.broadcast_to"
    dtype = promoted([a, b])
    if any(not is_weak(x) and x.dtype != dtype for x in (a, b)):
        return "Cast one of them, as with .astype"
    return None


def _describe(leaf: Any) -> str:
    if not isinstance(leaf, Tensor):
        return repr(leaf)
    if is_weak(leaf):
        return "a Python " + {"f": "float", "c": "complex"}.get(leaf.dtype.kind, "int")
    return f"{leaf.dtype}{list(leaf.shape)}"


def settled(x: Tensor, beside: Tensor) -> Tensor:
    """`x` in the type that it shares with `beside`. It is `x` itself if it has that type already."""
    dtype, weak = promoted([x, beside]), is_weak(x) and is_weak(beside)
    if (dtype, weak) == (x.dtype, is_weak(x)):
        return x
    return Tensor(node_as(x, dtype, ()), weak, is_scalar(x))
