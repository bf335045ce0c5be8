"""One draw's arguments: their shapes, and the conditions on their values."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, broadcast_shapes
from lazytensor.graph.terms import Term
from lazytensor.random.variates import Noise
from lazytensor.tensor.arguments import new_shape, tensor
from lazytensor.tensor.streams import Stream
from lazytensor.tensor.tensor import Tensor, node_of


def parameter(value: Any) -> Any:
    """A Tensor, or else something that NumPy can check at once."""
    if isinstance(value, list | tuple) and any(isinstance(parameter(item), Tensor) for item in value):
        return tensor(value)
    return value


def real(value: Any) -> Term:
    given = Term(node_of(tensor(float(value) if isinstance(value, int) else value)))
    if given.is_complex:
        raise TypeError(f"{user_line()}: the parameters of a distribution must be real, not {given.dtype}")
    return given.cast(FLOAT64)


class Draw:
    """The result's shape, and the key, which is taken only when the arguments have passed their checks."""

    def __init__(self, stream: Stream, size: Any, *parameters: Any) -> None:
        self._stream, self._parameters = stream, [real(each) for each in parameters]
        self._conditions: list[tuple[Node, type[Exception], str]] = []
        self._is_number = size is None
        shapes = [each.shape for each in self._parameters]
        self.shape: Shape = broadcast_shapes((), *shapes) if size is None else new_shape(size)
        if broadcast_shapes(self.shape, *shapes) != self.shape:
            raise ValueError(f"{user_line()}: parameters of shapes {shapes} do not fit in size {self.shape}")

    def require(
        self, holds: Callable[..., Any], values: list[Any], message: str, error: type[Exception] = ValueError
    ) -> None:
        """Raise unless `holds(*values)` everywhere: now if NumPy can tell, and else when the draw runs."""
        values = [parameter(value) for value in values]
        if any(isinstance(value, Tensor) for value in values):
            self._conditions.append((node_of(holds(*values).all()), error, message))
            return
        with np.errstate(all="ignore"):
            if not np.all(holds(*map(np.asarray, values))):
                raise error(f"{user_line()}: {message}")

    def not_negative(self, **parameters: Any) -> Self:
        return self._all(lambda x: ~(x < 0), "{} < 0", parameters)

    def positive(self, **parameters: Any) -> Self:
        return self._all(lambda x: ~(x <= 0), "{} <= 0", parameters)

    def chances(self, **parameters: Any) -> Self:
        return self._all(lambda x: (x >= 0) & (x <= 1), "{} must be between 0 and 1", parameters)

    def _all(self, holds: Callable[[Any], Any], message: str, parameters: dict[str, Any]) -> Self:
        for name, value in parameters.items():
            self.require(holds, [value], message.format(name))
        return self

    def key(self, *others: Node) -> Term:
        """`others` are the draw's inputs that do not broadcast."""
        inputs = [*[each.node for each in self._parameters], *others, *map(build.size_of, self.shape)]
        key = self._stream.record(1, inputs)
        for condition in self._conditions:
            key = build.require(key, *condition)
        return Term(key)

    def of(self, variate: Callable[..., Term]) -> Tensor:
        """`variate(noise, *parameters)`. Where NumPy gives a Python float, the Tensor promotes as one."""
        node = variate(Noise(self.key(), self.shape), *self._parameters).node
        return Tensor(node, weak=self._is_number and not node.shape and node.dtype == FLOAT64)
