"""One draw's arguments: their shapes, and the conditions on their values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.frontend.tensors.arguments import new_shape, tensor
from lazytensor.frontend.tensors.streams import Stream
from lazytensor.frontend.tensors.tensor import Tensor
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, broadcast_shapes


def parameter(value: Any) -> Any:
    """A Tensor, or else something that NumPy can check at once."""
    if isinstance(value, list | tuple) and any(isinstance(parameter(item), Tensor) for item in value):
        return tensor(value)
    return value


def real(value: Any) -> Node:
    return build.cast(tensor(float(value) if isinstance(value, int) else value)._node, FLOAT64)


class Draw:
    """The result's shape, and the key, which is taken only when the arguments have passed their checks."""

    def __init__(self, stream: Stream, size: Any, *parameters: Node) -> None:
        self._stream, self._parameters = stream, parameters
        self._conditions: list[tuple[Node, type[Exception], str]] = []
        self._is_number = size is None
        shapes = [node.shape for node in parameters]
        self.shape: Shape = broadcast_shapes((), *shapes) if size is None else new_shape(size)
        if broadcast_shapes(self.shape, *shapes) != self.shape:
            raise ValueError(f"size {self.shape} is not compatible with parameters of shapes {shapes}")

    def require(
        self, holds: Callable[..., Any], values: list[Any], message: str, error: type[Exception] = ValueError
    ) -> None:
        """Raise unless `holds(*values)` everywhere: now if NumPy can tell, and else when the draw runs."""
        values = [parameter(value) for value in values]
        if any(isinstance(value, Tensor) for value in values):
            self._conditions.append((holds(*values).all()._node, error, message))
            return
        with np.errstate(all="ignore"):
            if not np.all(holds(*map(np.asarray, values))):
                raise error(message)

    def key(self, *others: Node) -> Node:
        """`others` are the draw's inputs that do not broadcast."""
        key = self._stream.record(1, [*self._parameters, *others, *map(build.size_of, self.shape)])
        for condition in self._conditions:
            key = build.require(key, *condition)
        return key

    def result(self, node: Node) -> Tensor:
        """Where NumPy gives a Python float, the Tensor promotes as one."""
        return Tensor(node, weak=self._is_number and not node.shape and node.dtype == FLOAT64)
