"""Branches on run-time values: each side is traced in a region, and what the sides wrote is merged."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from lazytensor.capture import forms, joining, raising, unread, widening
from lazytensor.capture.flattening import Flat, Flattener, zeros
from lazytensor.capture.forms import Broken, Form, Slot
from lazytensor.capture.journal import Contents, Data, Place, Region, Variable
from lazytensor.capture.records import Layout
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import DEAD, Choice, Conflict, Unreachable
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Constant, Input, Node
from lazytensor.tensor import scopes, versions
from lazytensor.tensor.evaluation import read_value
from lazytensor.tensor.history import history_of
from lazytensor.tensor.subtrace import body_parameter, dated, enclosed, reshaped_result, with_stand_ins
from lazytensor.tensor.tensor import Tensor, is_known, node_of
from lazytensor.transforms.accesses import overwritten
from lazytensor.transforms.loop_forms import results_of

Action = Callable[[], Any]
_MAX_OPEN_CHOICES = 8  # each doubles the work


class _Side(NamedTuple):
    step: Input
    region: Region
    raises: bool


def decided(test: bool | Tensor) -> bool | Tensor:
    """A bool as Python's own, if it depends on nothing unknown."""
    return bool(read_value(test, "bool()")) if isinstance(test, Tensor) and is_known(test) else test


def branch(test: bool | Tensor, yes: Action, no: Action) -> Any:
    """`yes() if test else no()`."""
    test = decided(test)
    if not isinstance(test, Tensor):
        return yes() if test else no()
    return _branch(test, yes, no, False)


def branch_by_value(test: Tensor, yes: Action, no: Action) -> Any:
    """As `lt.cond` has it: both sides are traced and must not raise, and what they give is copied."""
    return _branch(test, yes, no, True)


def _branch(test: Tensor, yes: Action, no: Action, by_value: bool) -> Any:
    session = active()
    taken, result = build.cast(node_of(test), BOOL), Variable("the result", DEAD)
    history_of(taken)
    sides: list[_Side] = []
    for action in (yes, no):
        known = len(session.aliases.stale)
        session.tests.append((taken, not sides))
        try:
            sides.append(_trace(session, action, result, by_value))
        finally:
            session.tests.pop()
    for key, (owner, _, _) in list(session.aliases.stale.items())[known:]:
        if sides[0].region.start < session.journal.birth(owner) < sides[1].region.start:
            del session.aliases.stale[key]  # what one side makes cannot miss a write of the other
    _merge(session, taken, sides, result if by_value else None)
    if all(side.raises for side in sides) or session.unwinding.get() is True:
        raise Unreachable
    return result.get()


def unless(
    flag: Variable, action: Action, implied: Sequence[Variable] = (), then: Sequence[Variable] = ()
) -> Any:
    """Do `action` where `flag` is false, as the `implied` ones then are. Elsewhere `then` are true."""
    if isinstance(test := flag.get(), bool):
        return DEAD if test else action()
    journal = active().journal

    def side(flags: Sequence[Variable], value: bool) -> Any:
        for each in (flag, *flags):
            journal.write(each, value)
        return DEAD if value else action()

    return branch(test, lambda: side(then, True), lambda: side(implied, False))


def split(choice: Choice, action: Callable[[Any], Any]) -> Any:
    """`action(option)`, for the option that the run has chosen."""
    assumed = active().assumed
    if len(assumed) >= _MAX_OPEN_CHOICES:
        raise LazyTensorError(
            f"{user_line()}: the types of too many values here depend on the path taken at run time. Give "
            "each one type on every path, as with np.nan in place of None"
        )

    def chosen(position: int) -> Any:
        assumed[id(choice)] = choice.options[position]
        try:
            return action(choice.options[position])
        finally:
            del assumed[id(choice)]

    def among(low: int, high: int) -> Any:
        if high - low == 1:
            return chosen(low)
        middle = (low + high) // 2
        return branch(choice.index < middle, lambda: among(low, middle), lambda: among(middle, high))

    session = active()
    outer, session.splitting = session.splitting, session.site
    try:
        return among(0, len(choice.options))
    finally:
        session.splitting = outer


class Undecided(BaseException):
    """An operation has met a Choice, before doing anything. It is tried again for each option."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice


def distributed(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operation that may raise Undecided, as one that takes any Choice."""

    @functools.wraps(function)
    def apply(*args: Any) -> Any:
        try:
            return function(*args)
        except Undecided as undecided:
            choice = undecided.choice
        except (TypeError, IndexError, AttributeError) as error:
            if error is not active().raised:  # it may come of a float that stands for an int
                widening.reveal(*args)
            raise
        return split(choice, lambda _: apply(*args))

    return apply


def definite(value: Any) -> Any:
    """The present value, which is no Choice."""
    value = (session := active()).present(value)
    if type(value) is Choice:
        raise Undecided(value)
    if session.views and (view := session.views.get(id(value))) is not None:
        view.refresh()
    return value


def _trace(session: Session, action: Action, result: Variable, is_strict: bool) -> _Side:
    step = body_parameter((), INT64, "step")
    with session.journal.region() as region, scopes.body("branch"):
        raises = raising.raises(session, lambda: session.journal.write(result, action()), is_strict)
    return _Side(step, region, raises)


def explained(form: Form, label: str, site: Hashable, lines: Sequence[Origin | None]) -> Form:
    """`form`, or if the paths clashed, one that says where."""
    if not isinstance(form, Broken) or form.site is not None:
        return form
    first, _, second = form.message.partition("|")
    places = [f"after {line}" if line else f"before {user_line()}" for line in lines]
    if second:
        why = f"{label} is {first} {places[0]} and {second} {places[1]}, which behave differently"
        return Broken(f"{why}. Give both one rank and dtype, as with np.zeros(shape) or .astype", site)
    why = f"{label} holds {first} {places[1]}, which a compiled loop or branch cannot carry"
    return Broken(f"{why}. Keep it in arrays and numbers, and assign a .copy() of another array", site)


def _merge(session: Session, taken: Node, sides: Sequence[_Side], copied: Variable | None) -> None:
    site, start = session.site, sides[0].region.start
    places = {key: place for side in sides for key, place in side.region.places.items()}
    flattener = Flattener(
        session, start, history_of(sides[0].step).serial, session.hints[site].is_exact, False
    )
    loose = Flattener(session, start, history_of(sides[0].step).serial, False, False)
    is_strict = session.splitting != site  # what one operation makes of a Choice is one again
    arrays = [place for place in places.values() if isinstance(place, Data)]
    others = [place for place in places.values() if not isinstance(place, Data)]

    seen: list[list[tuple[Any, Form]]] = []
    for side in sides:
        with side.region.replayed():
            values = [DEAD if side.raises else place.get() for place in others]
            seen.append(
                [
                    (x, form_of(loose if place is copied else flattener, place, x))
                    for place, x in zip(others, values, strict=True)
                ]
            )
    merged: dict[tuple[int, int], tuple[Form, list[Place], list[Any]]] = {}
    for place, (a, first), (b, second) in zip(others, *seen, strict=True):
        lines = [side.region.lines.get(place.key) for side in sides]
        form = explained(joining.join(first, second, is_strict), place.label, site, lines)
        key = (id(a), id(b)) if form.copies and not isinstance(place, Contents) else (id(place), 0)
        merged.setdefault(key, (form, [], [a, b]))[1].append(place)

    flats = [Flat(), Flat()]
    for at, (side, flat) in enumerate(zip(sides, flats, strict=True)):
        with side.region.replayed():
            flat.nodes += [node_of(place.owner) for place in arrays]
            for form, targets, values in merged.values():
                known = len(flat.sources)
                flattener.flatten(form, values[at], flat)
                if targets == [copied]:
                    flat.sources[known:] = [[] for _ in flat.sources[known:]]
    slots = [(x.owner.shape, x.owner.dtype) for x in arrays]
    slots += [slot for form, _, _ in merged.values() for slot in form.slots]
    firsts = [node_of(place.owner) for place in arrays]
    results = iter(_checked(taken, sides, [x.nodes for x in flats], slots, firsts))

    for place in arrays:
        versions.overwrite(place.owner, next(results))
    made: list[Any] = []
    for form, targets, _ in merged.values():
        known = len(made)
        value = form.build(results, made)
        for copy in made[known:] if targets == [copied] else ():
            session.tags.copies.pop(id(copy), None)
            session.tags.merged.pop(id(copy), None)
        for place in targets:
            assign(session, place, value)
    for flat in flats if made else ():
        session.aliases.merge(site, made, flat.sources)


def _checked(
    taken: Node,
    sides: Sequence[_Side],
    outputs: Sequence[Sequence[Node | None]],
    slots: Sequence[Slot],
    firsts: Sequence[Node],
) -> list[Node]:
    """As `selected`, with the indices that the sides leave unused checked too."""
    bodies = [
        unread.Body.of(side.region, history_of(side.step).serial, nodes)
        for side, nodes in zip(sides, outputs, strict=True)
    ]
    outputs = [[*nodes, body.check] for nodes, body in zip(outputs, bodies, strict=True)]
    *results, checked = selected(taken, [x.step for x in sides], outputs, [*slots, ((), BOOL)], firsts)
    for body in bodies:
        body.finish(results, checked)
    return results


def form_of(flattener: Flattener, place: Place, value: Any) -> Form:
    if not isinstance(place, Contents) or value is DEAD:
        return flattener.of(value)
    if not isinstance(place.owner, set):
        return flattener.contents(value)
    return forms.Record(Layout(tuple, tuple(range(len(value)))), tuple(map(flattener.of, value)))


def assign(session: Session, place: Place, value: Any) -> None:
    """Give a place its merged value."""
    if isinstance(place, Contents):
        if value is DEAD:
            return
        if isinstance(value, Choice):
            if not session.hints[session.site].can_unroll:
                session.make_table(place.owner)
            value = Conflict(
                f"the size of {place.label} depends on a run-time value. Use a list", session.site
            )
        for conflict in [
            x for x in (value if isinstance(value, list | tuple) else [value]) if isinstance(x, Conflict)
        ]:
            session.present(conflict)
    if value is not place.get() and (value is not DEAD or isinstance(place, Variable)):
        session.journal.write(place, value)


def selected(
    taken: Node,
    steps: Sequence[Input],
    outputs: Sequence[Sequence[Node | None]],
    slots: Sequence[Slot],
    firsts: Sequence[Node] = (),
) -> list[Node]:
    """Each slot's output on the side taken. The first are arrays, whose values were `firsts`.

    Each side is a loop of one step or none, and those arrays pass through both, so they stay in place.
    """
    start = history_of(steps[0]).serial

    def is_ready(node: Node | None) -> bool:
        return node is None or isinstance(node, Constant | Input) or history_of(node).serial < start

    def original(node: Node | None, slot: Slot) -> Node | None:
        """The growing array that a side has written to."""
        while node and not is_ready(node):
            node = overwritten(node)
        return node if node and node.lengths and build.opened(node.shape) == slot[0] else None

    results: list[Node] = []
    pending: list[int] = []
    for at, (a, b, slot) in enumerate(zip(*outputs, slots, strict=True)):
        if (
            at >= len(firsts)
            and is_ready(a)
            and is_ready(b)
            and (not slot[0] or a is None or b is None or a is b)
        ):
            results.append(_chosen(taken, a, b) if a and b else a or b or zeros(slot))
        else:
            olds = [x for x in (b, a, original(a, slot), original(b, slot)) if x and is_ready(x)]
            results.append(firsts[at] if at < len(firsts) else next(iter(olds), None) or zeros(slot))
            pending.append(at)
    before = list(results)
    for runs, step, nodes in zip((taken, build.apply("logical_not", taken)), steps, outputs, strict=True):
        changed = {at: node for at in pending if (node := nodes[at]) is not None and node is not before[at]}
        if not changed:
            continue
        # What the first side may have written is passed on, since reading its old value would take a copy.
        written = [at for at in pending if slots[at][0] and results[at] is not before[at]]
        read = set(topological_order(changed.values(), stops_at=is_ready) if written else ())
        carries = {
            at: body_parameter(*slots[at])
            for at in pending
            if at in changed or (at in written and before[at] in read)
        }
        # Where this side runs the other has not, so each carry still has its first value.
        standing = {
            before[at]: build.resize(x, before[at].shape, zeroed=False)
            for at, x in carries.items()
            if x.shape and bool(before[at].lengths) == bool(x.lengths)
        }
        ends = with_stand_ins([changed.get(at, x) for at, x in carries.items()], standing, step)
        body, outer = enclosed(ends, [step, *carries.values()])
        loop = build.loop(
            "cond", body, build.cast(runs, INT64), [results[at] for at in carries], (), outer, length=1
        )
        for at, node in zip(carries, results_of(loop), strict=True):
            results[at] = reshaped_result(dated(node), slots[at][0])
    return results


def _chosen(taken: Node, a: Node, b: Node) -> Node:
    if isinstance(a, Constant) and isinstance(b, Constant) and a.dtype == BOOL and a.value != b.value:
        return taken if a.value else build.apply("logical_not", taken)
    return a if a is b else build.apply("where", taken, a, b)
