"""Values that pending nodes keep, so that reading as a program goes does not repeat its work.

The graph stays whole for gradients. A run only starts from the kept values, which changes no result.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.graph.evaluate import value_of
from lazytensor.graph.graph import Graph, substitute, topological_order
from lazytensor.graph.nodes import Concat, Constant, Input, Iota, Map, Node, Reshape, Update, View
from lazytensor.graph.shapes import element_count
from lazytensor.tensor.arrays import fresh
from lazytensor.tensor.history import SHARED, UNKNOWN, Cell, history_of, sources_of
from lazytensor.tensor.lazy import compute, held_value
from lazytensor.tensor.scopes import current
from lazytensor.tensor.snapshots import Snapshot, snapshot_of

# A chain that grows through this many runs without being part of one holds on to a value from each.
_MAX_LAG = 4
# The most that is spent on an array that fusion would never store, or on a copy of shared memory.
_MAX_EXTRA_BYTES = 256 << 20
_CHEAP = (Map, View, Input, Constant, Iota, Concat, Update)


class _Runs(threading.local):
    count = 0  # how many times this thread has computed lazy arrays


_runs = _Runs()


def _cell(node: Node) -> Cell | None:
    reference = history_of(node).cell
    return None if reference is None else reference()


def cell_for(node: Node) -> Cell | None:
    """The cell for a new Tensor to hold, if its node is pending."""
    if not node.operands or current.scope.trace is not None or history_of(node).depends_on & UNKNOWN:
        return None
    cells: dict[Node, Cell] = {}

    def has_cell(other: Node) -> bool:
        if (cell := _cell(other)) is not None:
            cells[other] = cell
        return cell is not None

    is_next = not has_cell(node) and all(has_cell(x) for x in node.needs if x.operands)  # as is usual
    for new in [node] if is_next else topological_order([node], stops_at=has_cell):
        if new.operands and new not in cells:
            cells[new] = Cell([cells[operand] for operand in new.operands if operand.operands], _runs.count)
            history_of(new).cell = weakref.ref(cells[new])
    return cells[node]


def catch_up(node: Node, cell: Cell) -> None:
    """Fill the cell of state that a loop updates but never reads, so that its steps repeat one structure."""
    if cell.lag >= _MAX_LAG and not is_view(node) and not current.scope.keeps_history:
        cell.lag = 0
        if _bytes(node) <= _MAX_EXTRA_BYTES or all(x.shape in (node.shape, ()) for x in node.operands):
            run([], [node])


def is_view(node: Node) -> bool:
    return isinstance(node, View) or (isinstance(node, Map) and node.op == "copy")


def _bytes(node: Node) -> int:
    return _MAX_EXTRA_BYTES + 1 if node.lengths else element_count(node.shape) * node.dtype.itemsize


def _is_current(cell: Cell, checked: dict[Snapshot, bool]) -> bool:
    for snapshot, array in cell.shared.items():
        if snapshot not in checked:
            checked[snapshot] = snapshot.matches(array)
        if not checked[snapshot]:
            cell.value, cell.shared = None, {}
    return cell.value is not None


def at_hand(node: Node) -> Array | None:
    """The value, not a copy, if it is held or kept, or is a view of one that is."""
    steps = []
    while node.operands and current.scope.trace is None:
        if (cell := _cell(node)) is not None and _is_current(cell, {}):
            value = cell.value
            break
        if not is_view(node):
            return None
        steps.append(node)
        node = node.operands[0]
    else:
        value = held_value(node)
    if value is None:
        return None
    for step in reversed(steps):
        if isinstance(step, View):
            base, value = value, value_of(step, [value])
            is_copy = isinstance(step, Reshape) and not np.may_share_memory(base, value)
            if is_copy and not history_of(step).depends_on & SHARED:
                remember(step, value)
    return value


def remember(node: Node, value: Array) -> None:
    """Give the node's value to the users that wait for it."""
    if (cell := _cell(node)) is not None and not history_of(node).depends_on & SHARED:
        cell.value, cell.operands = value, ()


def run(outputs: Sequence[Node], to_keep: Sequence[Node] = ()) -> Sequence[Array]:
    """Fresh arrays for `outputs`. The same run fills the cells of `to_keep`, and others that will pay."""
    if current.scope.trace is not None:  # which must see all the data that is read
        return compute(Graph(outputs))
    starts: dict[Node, Node] = {}
    checked: dict[Snapshot, bool] = {}
    shared: dict[Snapshot, Array] = {}

    def is_kept(node: Node) -> bool:
        if (cell := _cell(node)) is not None and _is_current(cell, checked) and cell.value is not None:
            starts[node] = build.data(cell.value)
            shared.update(cell.shared)
        return node in starts

    order = topological_order([*outputs, *to_keep], stops_at=is_kept)
    cells = {node: cell for node in order if node not in starts and (cell := _cell(node)) is not None}
    extra = [node for node in to_keep if node in cells] + _worth_keeping([*outputs, *to_keep], order, cells)
    if any(history_of(node).depends_on & SHARED for node in extra):
        leaves = [node for node in order if isinstance(node, Input) and history_of(node).depends_on & SHARED]
        if sum(map(_bytes, leaves)) > _MAX_EXTRA_BYTES:
            extra = [node for node in extra if not history_of(node).depends_on & SHARED]
        else:
            shared.update({snapshot_of(x.value): x.value for x in leaves if x.value is not None})
    new = substitute(order, starts) if starts else starts
    wanted = [new.get(node, node) for node in (*outputs, *extra)]
    values = compute(Graph(wanted)) if wanted else []
    _runs.count += 1
    for cell in cells.values():
        cell.was_computed = True
    for node, value, sources in zip(extra, values[len(outputs) :], sources_of(extra), strict=True):
        cell, history = cells[node], history_of(node)
        cell.shared = shared if history.depends_on & SHARED else {}
        cell.value, cell.operands, history.summary = value, (), sources
    return values[: len(outputs)]


def value_kept(node: Node) -> Array:
    """The value, which the caller must not hand on, with the history left as it is."""
    if (value := at_hand(node)) is None:
        remember(node, value := run([node])[0])
    return value


def copies(nodes: Sequence[Node]) -> list[Array]:
    """Fresh arrays for the nodes, from one run at most."""
    ready = [at_hand(node) for node in nodes]
    pending = [node for node, value in zip(nodes, ready, strict=True) if value is None]
    computed = iter(run(pending) if pending else ())
    return [next(computed) if value is None else fresh(value) for value in ready]


def _worth_keeping(outputs: Sequence[Node], order: Sequence[Node], cells: dict[Node, Cell]) -> list[Node]:
    """Tensors' nodes that are needed a second time, and living ones that are costly or a loop's state."""
    inner = [(history_of(node), cells.get(node)) for node in order if node.operands and node not in outputs]
    if all(cell and not cell.was_computed and history.variable is None for history, cell in inner):
        return []  # one new expression, whose parts have no names
    stored = max(
        [_bytes(x) for x in order if not x.lengths and (x not in cells or not isinstance(x, Map | View))],
        default=0,
    )

    def needed_again(ends: set[Node]) -> list[Node]:
        found, reached = [], set(outputs)
        for node in reversed(order):
            if node in reached and node.operands and node not in ends:
                cell = cells.get(node)
                is_named = history_of(node)._variable is not None and node not in outputs
                fits = _bytes(node) <= max(stored, _MAX_EXTRA_BYTES) and not is_view(node)
                if cell is None or (cell.was_computed and is_named and fits):
                    found.append(node)
                else:
                    reached.update(node.operands)
        return found

    # A value that outlives its Tensor is the state of an earlier step.
    iterates = any(history_of(node).variable is None for node in needed_again(set()))
    costly: set[Node] = set()
    living: set[Node] = set()
    viewed: set[Node] = set()
    for node in reversed(order):
        if node in cells and is_view(node) and (node in viewed or history_of(node).variable is not None):
            viewed.update(() if node in outputs else node.operands)
    for node in cells:
        history = history_of(node)
        if not isinstance(node, _CHEAP) or not costly.isdisjoint(node.operands):
            costly.add(node)
        is_living = history.variable is not None or (iterates and node in viewed)
        pays = iterates or (node in costly and not history.depends_on & SHARED)
        if is_living and pays and _bytes(node) <= stored and not is_view(node) and node not in outputs:
            living.add(node)
            costly.discard(node)
    chosen = living.union(needed_again(living))
    return [node for node in cells if node in chosen]
