"""Elementwise operations that users define by a C expression. They fuse like the built-in ones."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazytensor.custom_ops.c_expression import CExpression
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT32, Array, DType, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import OPS, ScalarOp
from lazytensor.graph.shapes import Shape
from lazytensor.tensor.arguments import node_as, operands, promoted
from lazytensor.tensor.tensor import Tensor

_COST_OF_A_LIBM_CALL = 40


def custom_op(
    name: str, c: str, numpy: Callable[..., Any], partials: Callable[..., Any] | None = None
) -> Callable[..., Tensor]:
    """Define an elementwise function.

    `numpy` is its meaning on NumPy arrays, and names the operands. `c` is the same as one C
    expression, which may call `<math.h>`. `partials` takes the operands as Tensors and gives the
    slope by each, None where there is none; without it, asking for a gradient raises.

    The operands are promoted to one dtype, and the result has the dtype that `numpy` gives for it.
    """
    if not isinstance(name, str) or not isinstance(c, str):
        raise TypeError("custom_op needs its name and its C expression as strings")
    if partials is not None and not callable(partials):
        raise TypeError(f"custom_op {name!r}: `partials` must be a function, as in lambda a, b: (b, a)")
    signature = _signature(name, numpy)
    definition = Definition(name, c, list(signature.parameters), numpy, partials)

    def function(*args: Any, **kwargs: Any) -> Tensor:
        if kwargs or len(args) != len(definition.operands):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        return definition.applied(args)

    function.__name__ = function.__qualname__ = name
    function.__module__ = sys._getframe(1).f_globals.get("__name__", __name__)  # where pickle will look
    function.__doc__ = f"The custom elementwise operation `{c}`."
    return function


@dataclass(frozen=True, eq=False, repr=False)
class CustomScalarOp(ScalarOp):
    definition: Definition = field(kw_only=True)

    def __repr__(self) -> str:
        return f"{self.name}: {self.c}"  # a cached plan is found by this

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.definition, "scalar")


class Definition:
    """What the user gave `custom_op`, and the row of the op table that is made of it."""

    def __init__(
        self,
        name: str,
        c: str,
        operands: Sequence[str],
        numpy: Callable[..., Any],
        partials: Callable[..., Any] | None,
    ) -> None:
        self.name, self.c, self.operands, self.numpy, self._partials = name, c, operands, numpy, partials
        self.expression = expression = CExpression(name, c, operands)
        self._dtypes: dict[DType, tuple[DType, DType]] = {}
        self.scalar = CustomScalarOp(
            # Passes know built-in ops by name, and must not take this for one.
            f"custom_{name}" if name in OPS else name,
            self._evaluate,
            {"fiu": f"({{T}})({expression.template})", "b": f"({expression.template}) != 0"},
            lambda _, result, *terms: self.slopes([Tensor(term.node) for term in terms], result.node.shape),
            cost=_COST_OF_A_LIBM_CALL,
            exact=False,
            definition=self,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The functions come afterwards, because they may name the op itself.
        return Definition, (self.name, self.c, self.operands, None, None), (self.numpy, self._partials)

    def __setstate__(self, functions: tuple[Any, Any]) -> None:
        self.numpy, self._partials = functions

    def applied(self, values: Sequence[Any]) -> Tensor:
        given = operands(values)
        working, result = self._dtypes_for(promoted(given))
        node = build.apply(self.scalar, *[node_as(x, working, given) for x in given])
        return Tensor(build.cast(node, result))

    def slopes(self, inputs: Sequence[Tensor], shape: Shape) -> tuple[Node | None, ...]:
        return _slopes(self.name, self._partials, inputs, shape)

    def _evaluate(self, *arrays: Array) -> Array:
        result = np.asarray(self.numpy(*arrays)).astype(arrays[-1].dtype)
        return np.broadcast_to(result, np.broadcast(*arrays).shape)

    def _dtypes_for(self, common: DType) -> tuple[DType, DType]:
        """The dtype to compute in, and the result's."""
        if common not in self._dtypes:
            _refuse_complex(self.name, common)
            with np.errstate(all="ignore"):
                result = np.asarray(self.numpy(*[np.ones(2, common) for _ in self.operands])).dtype
            result = FLOAT32 if result == np.float16 else supported(result)
            _refuse_complex(self.name, result)
            working = supported(np.promote_types(common, result))
            self.expression.check(floats=working.kind == "f")
            self._dtypes[common] = working, result
        return self._dtypes[common]


def _refuse_complex(name: str, dtype: DType) -> None:
    if dtype.kind == "c":
        raise TypeError(
            f"{user_line()}: custom_op {name!r} computes with real numbers, not {dtype}: "
            "define one operation for each part, and pass x.real and x.imag"
        )


def _signature(name: str, numpy: Callable[..., Any]) -> inspect.Signature:
    try:
        signature = inspect.signature(numpy)
    except (TypeError, ValueError):
        signature = inspect.Signature()
    parameters = signature.parameters.values()
    if not parameters or any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters):
        raise TypeError(
            f"custom_op {name!r}: `numpy` must be a function whose parameters name the operands, "
            "as in numpy=lambda a, b: np.hypot(a, b)"
        )
    return signature


def _slopes(
    name: str, partials: Callable[..., Any] | None, inputs: Sequence[Tensor], shape: Shape
) -> tuple[Node | None, ...]:
    if partials is None:
        raise LazyTensorError(
            f"custom_op {name!r} has no gradient: give it partials=, or wrap its operands in lt.stop_gradient"
        )
    given = partials(*inputs)
    given = given if isinstance(given, tuple | list) else (given,)
    if len(given) != len(inputs):
        raise LazyTensorError(
            f"custom_op {name!r}: partials gave {len(given)} slopes for {len(inputs)} operands"
        )
    dtype = inputs[0].dtype
    return tuple(
        None if slope is None else build.broadcast(node_as(operands([slope])[0], dtype, inputs), shape)
        for slope in given
    )
