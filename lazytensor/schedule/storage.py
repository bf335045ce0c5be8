"""Which nodes are stored. Every other node is computed where it is read."""

import math
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import (
    Broadcast,
    Concat,
    Constant,
    Cumulative,
    Gather,
    Iota,
    Map,
    Matmul,
    Node,
    Nonzero,
    Reduce,
    Resize,
    Scatter,
    Update,
)
from lazytensor.graph.nodes import View as ViewNode
from lazytensor.graph.shapes import element_count, known
from lazytensor.graph.size_classes import COSTLY, EXACT, HUGE, LONG_CHAIN, SMALL_WORK, TINY, nominal_count
from lazytensor.graph.structure import can_raise, is_ramp
from lazytensor.passes.windows import Window

CHEAP = 4  # loads and additions that are better repeated than stored
ROUND_TRIP = 16  # what writing an element to memory and reading it back costs
UNROLLED_COST = 8  # the most that each term of a long unrolled reduction may cost
MAX_DEPTH = 40  # nodes in a row within one stage
MAX_NODES = 160  # nodes in one stage, beside the pieces of its concats


class _Read(NamedTuple):
    """One way in which a stage reads a node."""

    stage: Node
    path: Hashable  # equal paths read equal indices
    repeated: bool  # each element is read many times
    copies: int  # how many times unrolling writes its code out
    in_place: bool = False  # it needs the value in memory
    piece: Hashable = None  # of a concat of so many that each gets a loop of its own


def is_unrolled(node: Node) -> bool:
    """Whether a reduction is so short that it is written out, as an elementwise expression."""
    if not isinstance(node, Reduce):
        return False
    shape = known(node.operands[0].shape)
    terms = _terms(node)
    innermost = all(size == 1 for size in node.shape[node.axes[0] :]) if node.axes else True
    return terms <= TINY or (terms <= EXACT and innermost and math.prod(shape) > terms * EXACT)


def _terms(node: Reduce) -> int:
    return element_count(node.operands[0].shape[axis] for axis in node.axes)


def has_own_loop(node: Node) -> bool:
    kinds = Reduce | Matmul | Cumulative | Scatter | Update | Resize | Nonzero | Call | Loop | Result
    return isinstance(node, kinds) and not is_unrolled(node)


def _runs_in_order(node: Node) -> bool:
    """Whether it is a long scatter of single elements that may meet."""
    if (
        not isinstance(node, Scatter)
        or node.distinct
        or node.axis
        or len(node.shape) > len(node.operands) - 2
    ):
        return False
    return nominal_count(known(node.operands[1].shape)) > SMALL_WORK


def _is_costly_on_short_rows(node: Node) -> bool:
    """A broadcast beside it would leave its loop too short to fill vectors."""
    if not (isinstance(node, Map) and node.scalar.cost >= COSTLY and node.shape):
        return False
    return TINY < int(node.shape[-1]) <= EXACT and nominal_count(known(node.shape)) > SMALL_WORK // 8


def _widens_bytes(node: Node) -> bool:
    """Whether it makes a small array of wide elements from one of bytes in memory, such as a mask."""
    if not (isinstance(node, Map) and node.dtype.itemsize >= 4):
        return False
    source = node.operands[0]
    while isinstance(source, ViewNode):
        source = source.operands[0]
    is_small = EXACT < nominal_count(known(node.shape)) <= HUGE
    return is_small and source.dtype.itemsize == 1 and not source.operands and source.shape != ()


def _is_slice(gather: Gather) -> bool:
    return not any(gather.checked) and all(is_ramp(x) or not x.shape for x in gather.operands[1:])


def _may_be_empty(node: Node) -> bool:
    return any(x.lengths for x in (node, *node.operands))


def _costs(graph: Graph) -> dict[Node, int]:
    """What computing an element afresh costs, if the costly values that others need too are stored."""
    costs: dict[Node, int] = {}
    for node in graph.nodes:
        if has_own_loop(node) or not node.operands or is_ramp(node):
            is_free = isinstance(node, Iota | Map | ViewNode) or (
                isinstance(node, Constant) and node.value.size == 1
            )
            costs[node] = 0 if is_free else 1
            continue
        each = []
        # Only a Map reads its operands at one place, and so once each.
        for operand in dict.fromkeys(node.operands) if isinstance(node, Map) else node.operands:
            spread = isinstance(node, Map) and operand.shape != node.shape
            is_stored = costs[operand] > CHEAP and (spread or len(graph.users(operand)) > 1)
            each.append(1 if is_stored else costs[operand])
        if isinstance(node, Map):
            costs[node] = node.scalar.cost + sum(each)
        elif isinstance(node, Gather) and node.shape and _is_slice(node):
            costs[node] = each[0]
        elif isinstance(node, Reduce):
            costs[node] = _terms(node) * (each[0] + 1)
        else:
            costs[node] = max(each) + 1 if isinstance(node, Concat) else sum(each)
    return costs


def _chains(graph: Graph) -> Counter[Node]:
    """For each large elementwise result, the cost of the longest chain of operations that ends in it."""
    chains = Counter[Node]()
    for node in graph.nodes:
        if isinstance(node, Map) and nominal_count(known(node.shape)) > SMALL_WORK:
            chains[node] = node.scalar.cost + max([chains[x] for x in node.operands])
    return chains


def choose_stored(graph: Graph) -> dict[Node, str]:
    """The nodes to store, each with the reason. One pass from the outputs back, in linear time."""
    costs, behind, ahead = _costs(graph), _chains(graph), Counter[Node]()
    stored = dict.fromkeys(graph.outputs, "it is a result")
    reads: dict[Node, dict[_Read, None]] = {node: {} for node in graph.nodes}
    depths: dict[Node, int] = {}
    sizes: Counter[tuple[Node, Hashable]] = Counter()
    for node in reversed(graph.nodes):
        own = list(reads.pop(node))
        stored.update({x: "it is a length" for x in node.lengths if x.operands and x not in stored})
        if not node.operands:
            continue
        reason = stored.get(node) or _why_store(node, own, costs)
        if not reason and (
            depths[node] > MAX_DEPTH or any(sizes[read.stage, read.piece] > MAX_NODES for read in own)
        ):
            # A view costs nothing to repeat, but an endless chain of them must be cut somewhere.
            is_free = (isinstance(node, ViewNode) or is_ramp(node)) and depths[node] <= MAX_DEPTH + 8
            reason = None if is_free else "the expression is too long for one loop"
        is_alike = all(read.path is None and isinstance(read.stage, Map) for read in own)  # so they will fuse
        if not reason and is_alike and min(behind[node], ahead[node]) >= LONG_CHAIN:
            reason = "two short loops keep the processor busier than one long chain"
        if reason:
            stored[node] = reason
            own, depths[node], ahead[node] = [_Read(node, None, False, 1)], 0, 0
        if isinstance(node, Map) and behind[node]:
            for operand in node.operands:
                ahead[operand] = max(ahead[operand], ahead[node] + node.scalar.cost)
        for read in own:
            sizes[read.stage, read.piece] += read.copies
            for slot, operand in enumerate(node.operands):
                reads[operand][_passed_on(read, node, slot)] = None
                depths[operand] = max(depths.get(operand, 0), depths[node] + 1)
    return stored


def _why_store(node: Node, reads: list[_Read], costs: dict[Node, int]) -> str | None:
    if has_own_loop(node):
        return f"{node.op} has a loop of its own"
    if isinstance(node, ViewNode):
        return None
    if any(isinstance(read.stage, Matmul) for read in reads):
        return "a matrix product reads it"
    if reader := next((read.stage for read in reads if read.in_place), None):
        return f"{'a loop' if isinstance(reader, Loop) else reader.op} reads it"
    if is_ramp(node):
        return None
    if can_raise(node) and not node.lengths and any(_may_be_empty(read.stage) for read in reads):
        return "it must raise even if its reader has no elements"
    if (
        isinstance(node, Gather)
        and not _is_slice(node)
        and any(costs[read.stage] > 4 * CHEAP for read in reads)
    ):
        trailing = node.operands[0].shape[node.axis + len(node.operands) - 1 :]
        if element_count(trailing) == 1:
            return "looking elements up would keep the arithmetic from being vectorised"
    if any(read.path is None and _is_costly_on_short_rows(read.stage) for read in reads):
        return "the costly function of it then runs over many short rows as one"
    if _widens_bytes(node) and any(read.repeated for read in reads):
        return "bytes would keep the loops that read it many times from filling their vectors"
    if costs[node] <= CHEAP:
        return None
    if costs[node] > ROUND_TRIP and node.shape and any(_runs_in_order(read.stage) for read in reads):
        return "a scatter reads it, whose loop has neither vectors nor threads"
    if _is_costly_on_short_rows(node):
        return "alone, it runs over many short rows as one"
    if len(reads) > 1:
        # A stencil cannot fuse with what it reads at several offsets, so that would go through memory.
        is_stencil = all(
            read.stage is reads[0].stage and not read.repeated and read.copies == 1 for read in reads
        )
        if is_stencil and not isinstance(node, Gather) and costs[node] * (len(reads) - 1) <= ROUND_TRIP:
            return None
        return "it is needed in several places, and costs more to repeat than to store"
    [read] = reads
    if read.repeated and element_count(node.shape) > 1:
        return "each element is read many times"
    if read.copies > TINY and costs[node] > UNROLLED_COST:
        return "it costs too much to write out for each term of a short reduction"
    if isinstance(node, Map) and node.scalar.escapes(node.dtype) and has_own_loop(read.stage):
        return f"{node.op} may have to run its loop again, which a fold cannot do"
    return None


def _passed_on(read: _Read, node: Node, slot: int) -> _Read:
    """How a stage that reads `node` in this way reads one of its operands."""
    operand = node.operands[slot]
    if isinstance(node, Map) and operand.shape == node.shape:
        return read
    if isinstance(node, Loop):
        return _Read(node, slot, False, 1, in_place=not 0 < slot <= node.carries)
    if isinstance(node, Call | Nonzero):
        return _Read(node, slot, False, 1, in_place=True)
    spread = nominal_count(known(node.shape)) > nominal_count(known(operand.shape))
    if isinstance(node, Map):
        return read._replace(path=hash((read.path, node.shape)), repeated=read.repeated or spread)
    if isinstance(node, Concat) and len(node.operands) > EXACT:
        read = read._replace(piece=(node, slot))
    repeats = isinstance(node, Gather | Window | Broadcast)
    how = (node.op, node.shape, node.attributes(), slot)
    copies = _terms(node) if isinstance(node, Reduce) and is_unrolled(node) else 1
    repeated = read.repeated or (repeats and spread)
    return read._replace(path=hash((read.path, how)), repeated=repeated, copies=read.copies * copies)
