"""A bad index raises even if nothing uses its element, though a graph drops what nothing uses.

Each access that ranges cannot prove safe is followed out through the branches and loops around it. Only one
that no result needs gets a check of its own, so the rest cost nothing more.
"""

from __future__ import annotations

import collections
import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from lazytensor.capture import records
from lazytensor.capture.journal import Data, Region
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import CONSTANTS, Block, Choice
from lazytensor.graph import build, nodes, ranges
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.effects import completed
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.graph.shapes import Shape, Size
from lazytensor.graph.terms import Term
from lazytensor.tensor import effects, ordering
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.effects import Text
from lazytensor.tensor.history import history_of, next_serial
from lazytensor.tensor.tensor import Tensor, held_node, node_of


class _Access(NamedTuple):
    """Computing any of the `witnesses` checks the index, and so does `check()`, which is cheaper."""

    key: Hashable  # the index and the size
    is_view: bool  # then what indexes it further, even in a loop, checks this index again
    witnesses: tuple[Node, ...]
    check: Callable[[], Node]
    shape: Shape = ()  # of an array of indices that is read by. Reading part of the result checks only some


_FALLIBLE = ("cholesky", "inv", "solve")
_CHECKING = (nodes.Gather, nodes.Scatter, nodes.Require, Call)
_ANY = -1  # among the sizes of the axes that are cut


_open: weakref.WeakKeyDictionary[Region | Session, list[_Access]] = weakref.WeakKeyDictionary()
_made: weakref.WeakKeyDictionary[Region | Session, set[Hashable]] = weakref.WeakKeyDictionary()  # checks
_uses: weakref.WeakKeyDictionary[Loop, list[int]] = weakref.WeakKeyDictionary()  # bits, for each operand


def _accesses(session: Session) -> list[_Access]:
    return _open.setdefault(session.journal.regions[-1] if session.journal.regions else session, [])


def _since(start: int, roots: Iterable[Node]) -> list[Node]:
    return topological_order(roots, stops_at=lambda node: history_of(node).serial < start)


def _indices(node: Node) -> Iterator[tuple[Node, Size]]:
    if isinstance(node, nodes.Gather | nodes.Scatter):
        indices, sizes = node.operands[-len(node.checked) :], node.operands[0].shape[node.axis :]
        yield from ((x, size) for x, size, flag in zip(indices, sizes, node.checked, strict=False) if flag)


def _key(index: Node, size: Size) -> Hashable:
    while isinstance(index, nodes.Reshape) or index.op == "astype":
        index = index.operands[0]
    return index, size


def _is_safe(index: Node, size: Size) -> bool:
    form, length = ranges.traced.of(index), ranges.traced.size(size)
    is_guarded = isinstance(_key(index, size)[0], nodes.Require)  # type: ignore[index]
    return not is_guarded and (form + length).low >= 0 and (form - length).high < 0


def _fits_a_mask(node: Node) -> bool:
    """Whether it is the check that a mask is as long as its array, which guards no index of its own."""
    is_index_check = isinstance(node, nodes.Require) and node.error is IndexError
    return is_index_check and isinstance(node.operands[0], nodes.Constant) and not node.shape


def _check(access: Node, index: Node, size: Size) -> Node:
    with attributed_to(access.origin):
        length = Term(build.size_of(size))
        inside = (Term(index) >= -length) & (Term(index) < length)
        axis = f"an axis with size {size}" if isinstance(size, int) else "its axis"
        return completed(
            build.require(index, inside.node, IndexError, f"an index is out of bounds for {axis}")
        )


def note(check: Node) -> None:
    """Follow in the same way another check that Python makes, such as for an int's division by zero."""
    _accesses(active()).append(_Access(check, False, (check,), functools.partial(completed, check)))


def note_solvers(start: int, found: Any) -> None:
    """Follow the factorisations and checks behind a result, since a call may be made only to see it fail."""
    for node in _since(start, _nodes_in(found, set(), roots=False)):
        can_fail = isinstance(node, Call) and node.function.name in _FALLIBLE
        # Of several results, one may have a check that is ours alone, as the residuals of `lstsq` do.
        can_fail |= isinstance(node, nodes.Require) and isinstance(found, Tensor)
        if can_fail and history_of(node).serial >= start:
            note(node)


def check_so_far(session: Session) -> None:
    """Call this before an effect, which Python would not reach after a failure."""
    regions: list[Region | Session] = [session, *session.journal.regions]
    for region in regions:
        waiting = [x for x in _open.get(region, ()) if x.key not in _made.get(region, ())]
        if region is regions[-1]:
            _made.setdefault(region, set()).update(x.key for x in waiting)
        for access in {x.key: x for x in waiting}.values():
            effects.performed(Tensor(access.check()))


def watched(action: Callable[[], Any], written: Any = None) -> Any:
    """Do `action`, which reads by index, or writes by index to `written`."""
    start, found = next_serial(), action()
    x = alias_of(written).root if isinstance(written, Tensor) else found
    for node in _since(start, _nodes_in(x, set())):
        if history_of(node).serial >= start and _fits_a_mask(node):
            note(node)
        elif history_of(node).serial >= start and 0 not in node.shape:
            is_view = isinstance(found, Tensor) and alias_of(found).root is not found
            _accesses(active()).extend(
                _Access(_key(*pair), is_view, (node,), functools.partial(_check, node, *pair), pair[0].shape)
                for pair in _indices(node)
                if not _is_safe(*pair)
            )
    return found


class Body:
    """The accesses of a branch's side or a loop's step. `check` is one more output, if any is unused.

    With `parameters`, the first outputs are their next values. With `stops`, the first decides all others.
    """

    def __init__(
        self,
        accesses: Sequence[_Access],
        start: int,
        outputs: Sequence[Node | None],
        parameters: Sequence[Node] = (),
        stops: bool = False,
    ) -> None:
        self._used: list[tuple[_Access, int]] = []
        self.check: Node | None = None
        if not accesses:
            return
        order = [x for x in _since(start, filter(None, outputs)) if history_of(x).serial >= start]
        needed = _needed_by(order, outputs, parameters, stops)
        keys, within = collections.Counter[Hashable](), collections.Counter[Hashable]()
        for node, bits in needed.items():
            for pair in _indices(node):
                keys[_key(*pair)] |= bits
        own = [functools.reduce(int.__or__, [needed.get(x, 0) for x in each.witnesses]) for each in accesses]
        for access, bits in zip(accesses, own, strict=True):
            within[access.key] |= bits
        cuts = _cuts(start, outputs) if any(access.shape for access in accesses) else {}
        for access, bits in zip(accesses, own, strict=True):
            bits |= keys[access.key] | (within[access.key] if access.is_view else 0)
            if bits and not _is_cut(access, cuts):
                self._used.append((access, bits))
            else:
                check = access.check()
                self.check = build.apply("logical_and", self.check, check) if self.check else check

    @classmethod
    def of(cls, region: Region, *args: Any) -> Body:
        return cls(_open.pop(region, []), *args)

    def finish(self, results: Sequence[Node], checked: Node | None) -> None:
        """Hand on to the code around it. `results` come of the outputs, and `checked` of `check`."""
        found = [
            (access.key, access.is_view, tuple([x for at, x in enumerate(results) if bits >> at & 1]))
            for access, bits in self._used
        ]
        found += [(checked, False, (checked,))] if self.check and checked else []
        for key, is_view, witnesses in dict.fromkeys(found):
            least = min(witnesses, key=lambda x: len(x.shape))
            history_of(least)  # dates it now, or a later body that checks it would take it for its own
            _accesses(active()).append(_Access(key, is_view, witnesses, functools.partial(completed, least)))


def _needed_by(
    order: Sequence[Node], outputs: Sequence[Node | None], parameters: Sequence[Node], stops: bool
) -> dict[Node, int]:
    """For each node, a bit for each output that needs it."""
    bits = [-1 if stops and not at else 1 << at for at in range(len(outputs))]
    while True:
        needed: dict[Node, int] = {}
        for node, own in zip(outputs, bits, strict=True):
            if node is not None:
                needed[node] = needed.get(node, 0) | own
        for node in reversed(order):
            for operand in _needs(node) if node in needed else ():
                needed[operand] = needed.get(operand, 0) | needed[node]
        later = [own | needed.get(x, 0) for own, x in zip(bits, parameters, strict=False)]
        if later == bits[: len(later)]:
            return needed
        bits[: len(later)] = later


def _needs(node: Node) -> Sequence[Node]:
    """One result of a loop needs only some of its operands, and the passes drop the others."""
    if not isinstance(node, Result):
        return node.needs
    loop = cast(Loop, node.operands[0])
    if loop not in _uses:
        body = loop.body
        needed = _needed_by(body.nodes, body.outputs, loop.split(body.inputs)[1], loop.stops)
        firsts = [-1 if loop.stops and not at else 1 << at for at in range(loop.carries)]
        pairs = zip(body.inputs[1:], itertools.chain(firsts, itertools.repeat(0)), strict=False)
        _uses[loop] = [-1, *[needed.get(x, 0) | own for x, own in pairs]]
    used = [x for x, bits in zip(loop.operands, _uses[loop], strict=True) if bits >> node.position & 1]
    return [*used, *node.needs[1:]]


def _cuts(start: int, outputs: Sequence[Node | None]) -> dict[Node, frozenset[Size]]:
    """For each node, the sizes of the axes along which every user may read only a part."""
    found = dict.fromkeys(filter(None, outputs), frozenset[Size]())
    for node in reversed([x for x in _since(start, list(found)) if history_of(x).serial >= start]):
        for position, operand in enumerate(node.needs):
            sizes = found[node]
            if isinstance(node, nodes.Slice) and not position:
                sizes |= {old for old, new in zip(operand.shape, node.shape, strict=True) if old != new}
            elif isinstance(node, nodes.Gather) and not position:
                indexed = operand.shape[node.axis :][: len(node.checked)]
                # One run-time length is fitted to another by a Gather that takes it whole.
                sizes |= {size for size in indexed if isinstance(size, int) or not node.lengths}
            elif isinstance(node, nodes.Reshape) and not sizes.issubset((*operand.shape, 1)):
                sizes |= {_ANY}
            known = found.get(operand, sizes)
            found[operand] = known if _ANY in sizes else sizes if _ANY in known else sizes & known
    return found


def _is_cut(access: _Access, cuts: Mapping[Node, frozenset[Size]]) -> bool:
    sizes = set(access.shape) - {1}
    return bool(sizes) and not cuts.get(access.witnesses[0], frozenset()).isdisjoint((*sizes, _ANY))


def called(session: Session, action: Callable[[], Any], args: Any = (), may_drop: bool = False) -> Any:
    """Do `action`, a transform's call of a function, and check the indices that it leaves unused.

    With `may_drop`, as under `grad`, the result may go unused too. Then the code around follows the checks,
    except those within loops and branches, which would have to run once more.
    """
    start, accesses = next_serial(), _accesses(session)
    known = len(accesses)
    try:
        result = action()
    except Exception as error:
        if error is session.raised and (check := Body(accesses[known:], start, [ordering.latest()]).check):
            effects.performed(Tensor(check))  # since Python would not have come as far as that `raise`
        raise
    own = accesses[known:]
    accesses[known:] = [x for x in own if may_drop and isinstance(x.witnesses[0], _CHECKING)]
    if own:
        outer, regions = session.outer, session.journal.regions
        places = [*(regions[-1].places.values() if regions else ()), *outer.shadows.values()]
        kept = [
            *(args, session.pending.get(), session.arguments, outer.listings.tails),
            *[x.tensor for x in outer.inputs],
            *[x.copy for x in outer.copies.values()],
            *[x.owner if isinstance(x, Data) else x.get() for x in places if getattr(x, "is_written", True)],
        ]
        outputs = [ordering.latest(), *_nodes_in(kept, set()), *_nodes_in(result, set(), roots=False)]
        if check := Body(own, start, outputs).check:
            effects.performed(Tensor(check))
    return result


def _nodes_in(value: Any, seen: set[int], roots: bool = True) -> list[Node]:
    """With `roots`, those of the arrays behind its views too."""
    if isinstance(value, CONSTANTS) or id(value) in seen or active().is_outer(value):
        return []
    if type(value) is np.ndarray:
        value = active().arrays.present(value)
    if isinstance(value, Tensor):
        return [held_node(value), held_node(alias_of(value).root)] if roots else [node_of(value)]
    seen.add(id(value))
    if isinstance(value, Block):
        return [*value.stored, *_nodes_in(value.length, seen), *_nodes_in(value.head, seen)]
    if isinstance(value, Choice | Text):
        parts: Iterable[Any] = (value.index, *value.options) if isinstance(value, Choice) else value.tensors
    elif isinstance(value, list | tuple | collections.deque | dict):
        parts = value.values() if isinstance(value, dict) else value
    else:
        parts = opened[1] if (opened := records.opened(value)) else ()
    return [node for part in parts for node in _nodes_in(part, seen, roots)]
