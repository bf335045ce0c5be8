"""The derivatives of a root, from the equation that it solves and not from the search for it."""

from collections.abc import Callable

from lazytensor import numpy as xp
from lazytensor.capture.session import active
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import fori_loop
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.effects import has_effects
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape
from lazytensor.scipy.arguments import decline
from lazytensor.tensor import scopes
from lazytensor.tensor.subtrace import body_parameter, enclosed
from lazytensor.tensor.tensor import Tensor, node_of
from lazytensor.transforms.reverse import pullback

_ORDERS = 4


def differentiable(height: Callable[[Tensor], Tensor], shape: Shape) -> Callable[[Tensor], Tensor]:
    """What gives a root of the elementwise function `height` its derivatives, up to the fourth.

    Each step of the chord method makes one more order exact. The steps move the root only by `variation`s,
    which are 0, so that a program with no derivative has none of this work.
    """
    x = body_parameter(shape, FLOAT64, "root")
    with active().journal.region(), scopes.body("body", x):  # this call's effects are undone
        y = node_of(height(Tensor(x, scalar=not shape)))
        [slope] = pullback([y], [build.full(shape, 1, FLOAT64)], [x])
    graph, outer = enclosed([y, slope], [x])
    if any(map(has_effects, graph.nodes)):
        decline("a function whose value comes from a host call or a draw")

    def at(point: Tensor) -> list[Node]:
        return spliced(graph, dict(zip(graph.inputs, [node_of(point), *outer], strict=True)))

    def attached(found: Tensor) -> Tensor:
        def step(_: Tensor, shift: Tensor) -> Tensor:
            return shift - Tensor(build.apply("absorb", _variation(at(root + shift)[0]), node_of(reciprocal)))

        root = stop_gradient(found)
        reciprocal = stop_gradient(1 / Tensor(at(root)[1]))
        shift = node_of(fori_loop(0, _ORDERS, step, xp.zeros(shape)))
        return xp.add(root, Tensor(_variation(shift)))

    return attached


def _variation(x: Node) -> Node:
    return build.apply("variation", x)
