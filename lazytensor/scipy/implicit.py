"""The derivatives of a solution, from the equation that it solves and not from the search for it.

The solution is moved only by `variation`s, which are 0, so a program with no derivative skips this work.
"""

from collections.abc import Callable
from typing import TypeAlias

from lazytensor import numpy as xp
from lazytensor.capture.session import active
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import fori_loop
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, DType
from lazytensor.graph.effects import has_effects
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline
from lazytensor.tensor import ordering, scopes
from lazytensor.tensor.subtrace import body_parameter, enclosed
from lazytensor.tensor.tensor import Tensor, node_of
from lazytensor.transforms.reverse import pullback

Function: TypeAlias = Callable[[Tensor], Tensor]

_ROOT_ORDERS, _LINEAR_ORDERS = 4, 2
_COUPLED = "roots have derivatives only if each value of the function depends on its own element alone"


class Traced:
    """A function of one array, which is traced once and can then be applied anywhere."""

    def __init__(self, function: Function, shape: Shape, dtype: DType) -> None:
        x = body_parameter(shape, dtype, "solution")
        with active().journal.region(), scopes.body("body", x):  # this call's effects are undone
            before = ordering.latest(), active().outer_writes
            y = node_of(function(Tensor(x, scalar=not shape)))
            self.drops_effects = (ordering.latest(), active().outer_writes) != before
        self._graph, self._outer = enclosed([y], [x])
        if any(map(has_effects, self._graph.nodes)):
            decline("a function whose value comes from a host call or a draw")

    def __call__(self, x: Tensor) -> Tensor:
        return self._given(x, self._outer)

    def frozen(self, x: Tensor) -> Tensor:
        """With no derivative by anything but `x`."""
        outer = [node_of(stop_gradient(Tensor(y))) if y.dtype.kind in "fc" else y for y in self._outer]
        return self._given(x, outer)

    def _given(self, x: Tensor, outer: list[Node]) -> Tensor:
        return Tensor(
            spliced(self._graph, dict(zip(self._graph.inputs, [node_of(x), *outer], strict=True)))[0]
        )


def differentiable(function: Function, shape: Shape) -> Function:
    """What gives a root of an elementwise function its derivatives. Each chord step makes one more exact."""
    height = Traced(function, shape, FLOAT64)

    def slope(x: Tensor) -> Tensor:
        def pulled(weights: Tensor) -> Tensor:
            return Tensor(pullback([y], [node_of(weights)], [node_of(x)])[0])

        y = node_of(height(x))
        found = pulled(xp.ones(shape))
        if x.size == 1:
            return found
        weights = 2 + xp.sin(xp.arange(x.size).reshape(shape))
        is_own = ~(abs(pulled(weights) - weights * found) > 1e-5 * abs(found))
        return required(found, is_own, ValueError, _COUPLED)

    def attached(found: Tensor) -> Tensor:
        def step(_: Tensor, shift: Tensor) -> Tensor:
            return shift - _absorbed(_variation(height(root + shift)), reciprocal)

        root = stop_gradient(found)
        reciprocal = stop_gradient(1 / slopes(root))
        return _moved(root, fori_loop(0, _ROOT_ORDERS, step, xp.zeros(shape)), "scipy.optimize", _ROOT_ORDERS)

    slopes = Traced(slope, shape, FLOAT64)
    return attached


def linear_solution(found: Tensor, product: Traced, b: Tensor, solve: Function, name: str) -> Tensor:
    """`found`, which solves the Hermitian system `product(x) = b`. Each derivative calls `solve` anew."""

    def shift(residual: Tensor, orders: int = _LINEAR_ORDERS) -> Tensor:
        def backward(g: Tensor, _: Tensor) -> Tensor:
            return xp.conj(inverse(stop_gradient(xp.conj(g))) + shift(xp.conj(g), orders - 1))

        return _zero_with_rule(name, residual, backward if orders else None)

    x, inverse = stop_gradient(found), Traced(solve, b.shape, b.dtype).frozen
    residual = b - product(x)
    first = shift(residual)
    return _moved(x, shift(residual - (product(first) - product.frozen(first))), name, _LINEAR_ORDERS)


def _moved(x: Tensor, shift: Tensor, name: str, orders: int) -> Tensor:
    """`x` with the derivatives of `shift`, of which so many are exact. The next one raises."""

    def fuse(y: Tensor, left: int) -> Tensor:
        return _zero_with_rule(name, y, (lambda g, y: _absorbed(g, fuse(y, left - 1))) if left else None)

    return xp.add(x, _variation(shift + fuse(shift, orders)))


def _zero_with_rule(name: str, x: Tensor, backward: Callable[[Tensor, Tensor], Tensor] | None) -> Tensor:
    """Zeros with a Hermitian Jacobian by `x`, whose transpose `backward(g, x)` applies to `g`."""
    graph, captured = None, list[Node]()
    if backward:
        with scopes.body("rule"):
            inputs = [body_parameter(x.shape, x.dtype, role) for role in ("cotangent", "result", "argument")]
            graph, captured = enclosed([node_of(backward(Tensor(inputs[0]), Tensor(inputs[2])))], inputs)
    rule = build.rule(name, graph, [node_of(_variation(x))], [node_of(x)], captured, [])
    return Tensor(build.ruled(rule)[0])


def _absorbed(a: Tensor, b: Tensor) -> Tensor:
    return Tensor(build.apply("absorb", node_of(a), node_of(b)))


def _variation(x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return Tensor(build.apply("complex", node_of(_variation(x.real)), node_of(_variation(x.imag))))
    return Tensor(build.apply("variation", node_of(x)))
