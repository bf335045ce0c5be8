"""Views: the Tensors that would share memory in NumPy, so that a write to one shows in the other."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lazytensor.graph import nodes
from lazytensor.graph.graph import substituted
from lazytensor.graph.nodes import Node
from lazytensor.tensor import layouts
from lazytensor.tensor.arguments import distinct
from lazytensor.tensor.lenses import Cut, Derived, Lens, Reshaped, Stretched, joined
from lazytensor.tensor.memory import Memory
from lazytensor.tensor.scopes import current, stack
from lazytensor.tensor.tensor import Alias, Tensor, memory_of


def view_of(
    base: Tensor,
    node: Node,
    write: Callable[[Node, Node], Node] | None = None,
    in_numpy: Callable[[Any], Any] | None = None,
    *,
    contiguous: bool = False,
) -> Tensor:
    """The result of an operation that gives a view of `base` in NumPy. `node` is made from `base._node`.

    Slices, permutations and reshapes can be written through. Any other view is read-only, unless
    `write(base, value)` gives the base's new value. With `contiguous`, a reshape copies what is not.
    """
    if base._is_scalar and not node.shape:
        return scalar_if_0d(distinct(node, base))
    steps, step, source = [], node, base._node
    while step is not source and isinstance(step, nodes.View):
        steps.append(step)
        step = step.operands[0]
    if step is not source:
        return seen_through(base, node, [Derived(node.shape, _replay(source, node), write, in_numpy)])
    root, lenses = alias_of(base)
    added: list[Lens] = [_lens(step) for step in reversed(steps)]
    if 0 not in node.shape and (contiguous or Reshaped in map(type, added)):
        is_dense = memory_of(root).in_c_order
        for count, lens in enumerate(added):
            if isinstance(lens, Reshaped):
                layout = layouts.layout_of(root.shape, is_dense, [*lenses, *added[:count]])
                if layouts.reshaped(layout, lens.shape) is None:
                    return _copy_or_view(
                        base, node, is_dense or any(n > 1 and not step for n, step in layout)
                    )
        if contiguous and not layouts.is_contiguous(
            layouts.layout_of(root.shape, is_dense, [*lenses, *added])
        ):
            return _copy_or_view(base, node, is_dense)
    return seen_through(base, node, added)


def reshaped_view(base: Tensor, node: Node, contiguous: bool = False) -> Tensor:
    """As `view_of`, for a reshape in C order, which may split or join run-time sizes."""
    if node is base._node or not isinstance(node, nodes.Gather):
        return view_of(base, node, contiguous=contiguous)
    root, lenses = alias_of(base)
    is_dense = memory_of(root).in_c_order and all(
        isinstance(lens, Reshaped) or (isinstance(lens, Cut) and lens.is_block(root.shape) and not position)
        for position, lens in enumerate(lenses)
    )
    if is_dense or (base.ndim == 1 and not contiguous):
        return seen_through(base, node, [Reshaped(node.shape)])
    return _copy_or_view(base, node, is_copy=False)


def read_only_view(base: Tensor, node: Node, in_numpy: Callable[[Any], Any] | None = None) -> Tensor:
    """As `view_of`, for a view that NumPy makes read-only."""
    read: Lens = Derived(node.shape, _replay(base._node, node), None, in_numpy)
    if node is base._node or (isinstance(node, nodes.Broadcast) and node.operands[0] is base._node):
        read = Stretched(node.shape)
    return seen_through(base, node, [read])


def seen_through(base: Tensor, node: Node, added: Sequence[Lens]) -> Tensor:
    """The view of `base` through some lenses, whose present value is `node`."""
    view = distinct(node, base)
    view._is_scalar = False
    if not base._is_scalar:  # NumPy makes a new array of a scalar
        root, lenses = alias_of(base)
        for lens in added:
            lenses = joined(lenses, lens)
        view._alias, view._writes = Alias(root, lenses), root._writes
    return view


def alias_of(x: Tensor) -> Alias:
    return x._alias or Alias(x, ())


def cut_of_root(x: Tensor, cut: Cut, is_gather: bool) -> tuple[Node, Cut]:
    """A cut of a view as one of the array behind it, so that a step touches only what it uses."""
    node, (root, lenses) = x._node, alias_of(x)
    if not current.scope.in_body or len(lenses) != 1 or not isinstance(lenses[0], Cut):
        return node, cut
    # An older view of an unwritten array costs a step nothing, and may be a variable of `gradients`.
    starts = [scope.start for scope in stack() if scope.kind in ("body", "branch")]
    if starts and (x._born > starts[-1] or root._writes):
        both = lenses[0].then(cut)
        if both is not None and (is_gather or both.is_traced(root.shape)):
            x._identity.is_bypassed = True
            return root._node, both
    return node, cut


def scalar_if_0d(x: Tensor) -> Tensor:
    """Note that NumPy gives the new `x` as a scalar if it has no axes, which `x += v` does not write to."""
    x._is_scalar = not x.shape
    return x


def never_scalar(x: Tensor) -> Tensor:
    """Note that NumPy gives the new `x` as an array, even if it has no axes."""
    x._is_scalar = False
    return x


def in_c_order(x: Tensor) -> Tensor:
    """Note that NumPy would lay the new array `x` out in C order, so that its reshapes are views."""
    memory_of(x).in_c_order = True
    return never_scalar(x)


def read_only(x: Tensor, reason: str) -> Tensor:
    """Make the new array `x` refuse writes. `reason` says why, and what to do."""
    memory_of(x).read_only = reason
    return x


def may_overlap(a: Tensor, b: Tensor) -> bool:
    (root, lenses), (other_root, others) = alias_of(a), alias_of(b)
    if root is not other_root:
        return id(other_root) in (memory_of(root).may_alias or ())
    first, second = lenses[:1], others[:1]
    return not any(
        isinstance(x, Cut) and isinstance(y, Cut) and x.misses(y) for x, y in zip(first, second, strict=False)
    )


def _copy_or_view(base: Tensor, node: Node, is_copy: bool) -> Tensor:
    """A reshape that copies, or that does so for some layouts of `base` and not for others."""
    result, root = distinct(node, base), alias_of(base).root
    if is_copy or base._is_scalar:
        return in_c_order(result)
    memory = memory_of(root)
    if memory.may_alias is None:
        memory.may_alias = weakref.WeakValueDictionary({id(root): root})
    memory.may_alias[id(result)] = result
    result._memory = Memory(read_only=memory.read_only, may_alias=memory.may_alias)
    return result


def _lens(step: Node) -> Lens:
    old = step.operands[0].shape
    if isinstance(step, nodes.Slice):
        return Cut.of_slice(step)
    if isinstance(step, nodes.Permute):
        return Cut(Cut.whole(old).runs, step.axes)
    if isinstance(step, nodes.Broadcast):
        return Stretched(step.shape)
    kept = [axis for axis, size in enumerate(old) if size != 1]
    if [old[axis] for axis in kept] != [size for size in step.shape if size != 1]:
        return Reshaped(step.shape)
    axes = iter(kept)
    return Cut(Cut.whole(old).runs, tuple([None if size == 1 else next(axes) for size in step.shape]))


def _replay(source: Node, node: Node) -> Callable[[Node], Node]:
    """The function that does to another node what was done to `source` to give `node`."""
    return lambda base: substituted([node], {source: base})[0]
