"""Work on the elements that a mask selects, as work on all of them, so that nothing is compacted."""

from lazytensor.graph import build, nodes
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, Size
from lazytensor.graph.structure import can_raise


def keep_masks(graph: Graph) -> Graph:
    """Reductions of selected elements, and writes to them, choose with `where`."""
    counted = {n: x.operands[0] for x in graph.nodes if type(x) is nodes.Nonzero for n in x.lengths}
    if not counted:
        return graph
    new: dict[Node, Node] = {}
    masks: dict[Size, Node] = {}  # by the count of each
    whole: dict[Node, Node] = {}  # for an array with one axis of selected elements, that of all

    def axis_of(shape: Shape) -> int | None:
        axes = [axis for axis, size in enumerate(shape) if size in masks]
        return axes[0] if len(axes) == 1 else None

    def chosen(x: Node, selected: Node, others: Node) -> Node:
        axis = axis_of(x.shape) or 0
        mask = masks[x.shape[axis]]
        mask = build.reshape(mask, mask.shape + (1,) * (len(x.shape) - axis - 1))
        return build.apply("where", mask, selected, others)

    def rule(old: Node, node: Node) -> Node:
        new[old] = node
        if old in counted:
            masks[build.run_time_size(node)] = new.get(counted[old], counted[old])
        if isinstance(node, nodes.Nonzero) and node.lengths:
            whole[node] = build.iota(node.operands[0].shape[0])
        elif (
            isinstance(node, nodes.Reduce)
            and (x := node.operands[0]) in whole
            and axis_of(x.shape) in node.axes
        ):
            identity = build.constant(node.combine.identity(x.dtype), x.dtype)
            return node.replaced([chosen(x, whole[x], identity)])
        elif isinstance(node, nodes.Scatter) and node.operands[1] in whole and _is_at_mask(node, masks):
            base, x = node.operands[:2]
            return chosen(x, build.apply(node.combine, base, whole[x]) if node.combine else whole[x], base)
        elif node.lengths and (axis := axis_of(node.shape)) is not None and _is_pointwise(node, masks):
            size = node.shape[axis]
            if all(x in whole or size not in x.shape for x in node.operands):
                shape = build.resized(node.shape, axis, masks[size].shape[0])
                whole[node] = node.replaced([whole.get(x, x) for x in node.operands], shape)
        return node

    found = graph.rewritten(rule)
    return graph if found is graph else Graph(found.outputs, found.inputs)


def _is_pointwise(node: Node, masks: dict[Size, Node]) -> bool:
    if isinstance(node, nodes.Gather):
        return _is_at_mask(node, masks) and not any(size in masks for size in node.operands[0].shape)
    return isinstance(node, nodes.Map | nodes.View | nodes.Reduce) and not can_raise(node)


def _is_at_mask(node: nodes.Gather | nodes.Scatter, masks: dict[Size, Node]) -> bool:
    """Whether its one index is the true positions of a mask as long as that axis."""
    index = node.operands[-1]
    positions = index.operands[0] if isinstance(index, nodes.Reshape) else index
    if (
        len(node.checked) > 1
        or not isinstance(positions, nodes.Nonzero)
        or index.shape[node.axis :] != positions.shape
    ):
        return False
    return bool(positions.lengths) and masks[positions.shape[0]].shape[0] == node.operands[0].shape[node.axis]
