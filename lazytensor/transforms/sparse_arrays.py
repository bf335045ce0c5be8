"""The arrays of which a loop's step touches only a part, so that a gradient must not keep them whole."""

from __future__ import annotations

from collections.abc import Sequence

from lazytensor.graph import nodes, ranges
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import SymbolicSize
from lazytensor.graph.size_classes import EXACT, HUGE
from lazytensor.transforms.accesses import WRITES, Access, accesses, box_of, later_step, overwritten, versions

_PARTS = 4  # an access to less than this share of an array is sparse


class Arrays:
    """Those of one loop. `around` has those of the loop around it, which knows this one as `original`."""

    def __init__(self, loop: Loop, around: Arrays | None, original: Loop | None = None) -> None:
        self.loop, self._around, self._original = loop, around, original or loop
        self.ranges: ranges.Ranges = (around.ranges if around else ranges.traced).inside(loop)
        self._later: dict[Node, list[Access] | None] = {}
        _, carries, _, invariants = loop.split(loop.body.inputs)
        self._operands = dict[Node, Node](zip(loop.body.inputs, loop.operands, strict=True))
        # What a branch overwrites can be had from outside, and a segment is run again from its start.
        changing = carries if loop.length != 1 and loop.kind != "segments" else ()
        roots = [
            x
            for x in (*carries, *invariants)
            if (x in changing or self.is_sparse_outside(x)) and _size(x) > EXACT
        ]
        self.root_of: dict[Node, Node] = {x: x for x in roots}  # for each version of such an array
        dense = set()
        for node in loop.body.nodes if roots else ():
            if (earlier := overwritten(node)) in self.root_of:
                self.root_of[node] = self.root_of[earlier]
            for slot, operand in enumerate(node.operands):
                if operand in self.root_of and not _is_sparse_use(node, slot):
                    dense.add(self.root_of[operand])
        self.root_of = {x: root for x, root in self.root_of.items() if root not in dense}

    def is_sparse_outside(self, parameter: Node) -> bool:
        return self._around is not None and self._operands[parameter] in self._around.root_of

    def is_final(self, read: Node) -> bool:
        """Whether nothing overwrites the elements that a gather reads, until the outermost loop ends."""
        writes = self.writes_after(read.operands[0])
        own = Access(read, box_of(read, self.ranges), False, 0)
        return writes is not None and not any(map(own.may_meet, writes))

    def writes_after(self, version: Node) -> list[Access] | None:
        """All that is still to be written to an array. None if it does not stay in place until the end."""
        root = self.root_of[version]
        counts = versions(self.loop, root)
        if counts is None or version not in counts:
            return None
        if root not in self._later:
            outside = self._writes_outside(root)
            steps = _writes(accesses(later_step(self.ranges), root)) if self.loop.length != 1 else []
            self._later[root] = None if outside is None else outside + steps
        later = self._later[root]
        own = [x for x in _writes(accesses(self.ranges, root)) if x.rank > 2 * counts[version]]
        return None if later is None else later + own

    def _writes_outside(self, root: Node) -> list[Access] | None:
        if self._around is None or not self.is_sparse_outside(root):
            return []
        operand, position = self._operands[root], self.loop.body.inputs.index(root)
        if position > self.loop.carries:
            return self._around.writes_after(operand)
        ours = (self._original, position - 1)
        results = [
            x for x in self._around.root_of if isinstance(x, Result) and (*x.operands, x.position) == ours
        ]
        return self._around.writes_after(results[0]) if results else None


def _writes(found: Sequence[Access]) -> list[Access]:
    return [access for access in found if access.is_write]


def _size(node: Node) -> int:
    size = 1
    for each in node.shape:
        size *= HUGE if isinstance(each, SymbolicSize) else each
    return size


def _is_sparse_use(user: Node, slot: int) -> bool:
    if isinstance(user, Loop):
        return not user.carries < slot <= user.carries + user.sequences
    if isinstance(user, nodes.Length | nodes.Resize):
        return True
    if slot or not isinstance(user, (*WRITES, nodes.Gather, nodes.Slice)):
        return False
    part = user.operands[1] if isinstance(user, WRITES) else user
    return bool(part.lengths) or _PARTS * _size(part) < _size(user.operands[0])
