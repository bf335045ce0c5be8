"""Rewrites that merge views, and put off broadcasts so that no work is repeated. `simplify` applies them."""

from itertools import accumulate
from weakref import WeakKeyDictionary

from lazytensor.graph import build
from lazytensor.graph.nodes import (
    Broadcast,
    Concat,
    Constant,
    Gather,
    Iota,
    Map,
    Node,
    Permute,
    Reshape,
    Resize,
    Slice,
)
from lazytensor.graph.shapes import Shape, broadcast_shapes, with_rank

# Many slices may ask of one long Concat. An entry goes when its node does.
_pieces_by_start: WeakKeyDictionary[Concat, dict[int, Node]] = WeakKeyDictionary()


def same_shape(node: Node) -> Node | None:
    """Binding a named size to 1 can leave a reshape or broadcast that does nothing."""
    return node.operands[0] if node.operands[0].shape == node.shape else None


def merge_resizes(node: Resize) -> Node | None:
    """Zeros stay zeros at any length."""
    source = _unrepeated(node.operands[0])
    is_zero = isinstance(source, Constant) and not source.shape and not any(source.value.tobytes())
    return source if is_zero and node.zeroed else None


def gather_of_all(node: Gather) -> Node | None:
    """Every position along one axis, in order."""
    source, index, *others = node.operands
    positions = index.operands[0] if isinstance(index, Reshape) else index
    is_all = isinstance(positions, Iota) and index.shape[node.axis :] == positions.shape
    return source if is_all and not others and source.shape == node.shape else None


def merge_reshapes(node: Reshape) -> Node | None:
    [x] = node.operands
    return build.reshape(x.operands[0], node.shape) if isinstance(x, Reshape) else None


def merge_broadcasts(node: Broadcast) -> Node | None:
    [x] = node.operands
    compact = _unrepeated(x)
    return None if compact is x else compact


def merge_permutes(node: Permute) -> Node | None:
    [x] = node.operands
    if not isinstance(x, Permute):
        return None
    return build.permute(x.operands[0], [x.axes[axis] for axis in node.axes])


def merge_slices(node: Slice) -> Node | None:
    [x] = node.operands
    if not isinstance(x, Slice):
        return None
    starts = [first + start * step for first, start, step in zip(x.starts, node.starts, x.steps, strict=True)]
    steps = [inner * outer for inner, outer in zip(x.steps, node.steps, strict=True)]
    return _slice(x.operands[0], node.shape, starts, steps)


def permute_of_unit_axes(node: Permute) -> Node | None:
    """Moving only axes of size 1 keeps the order of the elements."""
    [x] = node.operands
    moved = [axis for axis in node.axes if x.shape[axis] != 1]
    return build.reshape(x, node.shape) if moved == sorted(moved) else None


def piece_of_concat(node: Slice) -> Node | None:
    [x] = node.operands
    if not isinstance(x, Concat) or any(step != 1 for step in node.steps):
        return None
    if x not in _pieces_by_start:
        starts = accumulate((int(piece.shape[x.axis]) for piece in x.operands), initial=0)
        _pieces_by_start[x] = dict(zip(starts, x.operands, strict=False))
    piece = _pieces_by_start[x].get(node.starts[x.axis])
    return piece if piece is not None and piece.shape == node.shape else None


def map_before_broadcast(node: Map) -> Node | None:
    """A map broadcasts its operands itself, and what they all repeat needs computing only once."""
    operands = tuple([_unrepeated(operand) for operand in node.operands])
    # An empty map computes nothing, so it must not come to raise for an operand's value.
    if operands == node.operands or (0 in node.shape and node.scalar.natural_operand is not None):
        return None
    return node.replaced(operands, broadcast_shapes(*[operand.shape for operand in operands]))


def reshape_before_broadcast(node: Reshape) -> Node | None:
    [x] = node.operands
    if not isinstance(x, Broadcast):
        return None
    [source] = x.operands
    if all(size == 1 for size in source.shape):
        return build.reshape(source, ())
    if [size for size in x.shape if size != 1] != [size for size in node.shape if size != 1]:
        return None
    own_sizes = with_rank(source.shape, len(x.shape))
    kept = (own for own, size in zip(own_sizes, x.shape, strict=True) if size != 1)
    return build.reshape(source, tuple([1 if size == 1 else next(kept) for size in node.shape]))


def permute_before_broadcast(node: Permute) -> Node | None:
    [x] = node.operands
    return build.permute(_full_rank_source(x), node.axes) if isinstance(x, Broadcast) else None


def slice_before_broadcast(node: Slice) -> Node | None:
    [x] = node.operands
    if not isinstance(x, Broadcast):
        return None
    source = _full_rank_source(x)
    cuts = zip(source.shape, node.shape, node.starts, node.steps, strict=True)
    shape, starts, steps = zip(*[(1, 0, 1) if own == 1 else cut for own, *cut in cuts], strict=True)
    return _slice(source, shape, list(starts), list(steps))


def _unrepeated(x: Node) -> Node:
    """The least that broadcasts to `x`."""
    if isinstance(x, Broadcast):
        return x.operands[0]
    if isinstance(x, Constant) and x.shape and x.value.size == 1:
        return build.constant(x.value.reshape(()))
    return x


def _full_rank_source(x: Broadcast) -> Node:
    [source] = x.operands
    return build.reshape(source, with_rank(source.shape, len(x.shape)))


def _slice(x: Node, shape: Shape, starts: list[int], steps: list[int]) -> Node:
    """A Slice in the form that `build.sliced` gives, so that equal slices are found equal."""
    starts = [0 if size == 0 else start for size, start in zip(shape, starts, strict=True)]
    steps = [1 if size in (0, 1) else step for size, step in zip(shape, steps, strict=True)]
    if shape == x.shape and all(step == 1 for step in steps):
        return x
    return Slice((x,), shape, x.dtype, tuple(starts), tuple(steps))
