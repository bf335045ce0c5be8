"""What a loop or branch becomes when it has been traced, before any derivative is taken through it."""

from lazytensor.graph import build, ranges
from lazytensor.graph.control import Loop
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.transforms.indexing import direct_body
from lazytensor.transforms.loop_hoisting import hoist
from lazytensor.transforms.loop_parts import LoopParts
from lazytensor.transforms.selects import as_selects
from lazytensor.transforms.squares import Squares
from lazytensor.transforms.vectorize import in_lanes

MAX_SELECTED_COST = 12  # additions; more work than this is worth a real branch


def results_of(loop: Loop) -> list[Node]:
    """As `build.results`, but from selects or operations on whole arrays where those can give them."""
    with attributed_to(loop.origin):
        loop = direct_body(loop, ranges.traced.inside(loop))
        if (selected := as_selects(loop, MAX_SELECTED_COST)) is not None:
            return selected
        parts = LoopParts.of(loop)
        # A step that does not run must give a derivative of exact zeros, which hoisted work might not.
        hoist(parts, loop, speculate=False, pinned=Squares(loop.body.nodes, ()).roots)
        loop = parts.assembled(loop)
        found = {} if loop.checkpoint else in_lanes(loop, ranges.traced)
        return [found.get(position, result) for position, result in enumerate(build.results(loop))]
