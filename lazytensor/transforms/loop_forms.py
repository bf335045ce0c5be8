"""What a loop or branch becomes when it has been traced, before any derivative is taken through it."""

from lazytensor.graph import build, ranges
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import substituted_shape
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.graph.shapes import Shape
from lazytensor.transforms.indexing import direct_body
from lazytensor.transforms.loop_hoisting import hoist, with_first_values_read
from lazytensor.transforms.loop_parts import LoopParts
from lazytensor.transforms.selects import as_selects
from lazytensor.transforms.squares import Squares
from lazytensor.transforms.vectorize import in_lanes

MAX_SELECTED_COST = 12  # additions; more work than this is worth a real branch


def results_of(loop: Loop) -> list[Node]:
    """As `build.results`, but from selects or operations on whole arrays where those can give them."""
    with attributed_to(loop.origin):
        shapes = _fixed_shapes(loop)
        found = _results(loop)
        return [build.resize(x, shape) if shape else x for x, shape in zip(found, shapes, strict=True)]


def _results(loop: Loop) -> list[Node]:
    loop = direct_body(loop, ranges.traced.inside(loop))
    if (selected := as_selects(loop, MAX_SELECTED_COST)) is not None:
        return selected
    parts = LoopParts.of(loop := with_first_values_read(loop, ranges.traced.inside(loop)))
    # A step that does not run must give a derivative of exact zeros, which hoisted work might not.
    hoist(parts, loop, speculate=False, pinned=Squares(loop.body.nodes, ()).roots)
    loop = parts.assembled(loop)
    found = {} if loop.checkpoint else in_lanes(loop, ranges.traced)
    return [found.get(position, result) for position, result in enumerate(build.results(loop))]


def _fixed_shapes(loop: Loop) -> list[Shape | None]:
    """For each result whose run-time sizes all come from outside the loop, its shape there."""
    first = 1 + loop.carries + loop.sequences
    outer = dict[Node, Node](zip(loop.body.inputs[first:], loop.operands[first:], strict=True))
    inner: list[Node] = [*loop.split(loop.body.inputs)[1], *loop.body.outputs[loop.carries :]]
    shapes: list[Shape | None] = []
    for position, node in enumerate(inner):
        rows = () if position < loop.carries else (loop.length,) if loop.length is not None else None
        is_fixed = node.lengths and all(x in outer for x in node.lengths)
        shapes.append(
            (*rows, *substituted_shape(node.shape, outer)) if is_fixed and rows is not None else None
        )
    return shapes
