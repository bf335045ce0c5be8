"""The places that a loop's body writes. It is traced again until they and their forms stop changing."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lazytensor.capture import forms, joining, paths, widening
from lazytensor.capture.aliases import REPEATED
from lazytensor.capture.branches import assign, explained, form_of
from lazytensor.capture.callables import is_foreign
from lazytensor.capture.flattening import Flat, Flattener, zeros
from lazytensor.capture.forms import Broken, Form, Listed, Nothing, Options, Rows, Same
from lazytensor.capture.journal import Contents, Data, Place, Region
from lazytensor.capture.session import Session
from lazytensor.capture.values import ATOMS, DEAD, Block, Choice, integer_node, is_number
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import is_static
from lazytensor.tensor import versions
from lazytensor.tensor.history import history_of, next_serial
from lazytensor.tensor.scopes import moments
from lazytensor.tensor.subtrace import body_parameter, dated, reshaped_result
from lazytensor.tensor.tensor import Tensor, held_node, node_of

_MAX_ATTEMPTS, _MAX_PERIOD, _MAX_SHIFTS = 24, 4, 12
_MAX_RESERVED_BYTES = 1 << 10  # a list with fixed room is copied wherever a step may lengthen it


class Peel(BaseException):
    """The first step differs in kind from the rest, or the steps repeat only after a `period`."""

    def __init__(self, period: int = 1) -> None:
        self.period = period


@dataclass
class _Carry:
    place: Place
    entry: Any
    entry_form: Form
    form: Form
    given: Any = None  # its value at the start of the step
    # For a list: the most items that a step adds, and how many if that is always the same.
    growth: float = 0
    exact_growth: int | None = None
    growths: int = 0


@dataclass
class Traits:
    """What is known of a loop before its body is traced."""

    count: int | None = None  # the most steps
    is_full: bool = False  # it takes them all
    surely_runs: bool = False
    can_peel: bool = False
    # By key, the variables whose old values no step reads, each with whether a step surely ends that value.
    unread: Mapping[Hashable, bool] = field(default_factory=dict)
    began: int | None = None  # the moment before any steps were peeled


class Carries:
    """After an attempt that leaves it `is_settled`, `parameters`, `starts` and `ends` describe them."""

    def __init__(self, session: Session, traits: Traits) -> None:
        self._session, self.traits, self._site = session, traits, session.site
        self._hint = session.hints[self._site]
        self._start = next(moments)
        self._peeled_since = traits.began if self._hint.is_exact else None
        self._before = Flattener(
            session, self._peeled_since or self._start, next_serial(), self._hint.is_exact, False
        )
        self.arrays: dict[Hashable, Place] = {}
        self.carried: dict[Hashable, _Carry] = {}
        self._dropped: set[Hashable] = set()
        # What each copy among the carries may be: a position among those copies, or an older object.
        self._links: dict[tuple[Hashable, int], dict[Hashable, Any]] = {}
        self._attempts, self.is_settled = 0, False
        self.parameters: list[Input] = []
        self.starts: list[Node] = []
        self.ends: list[Node] = []
        self._reachable = paths.reachable(session) if session.journal.regions else {}
        self.is_hinted = self._take_hints()

    def _take_hints(self) -> bool:
        for path, form in self._hint.carries.get(self._session.steps, {}).items():
            if path in self._reachable and (place := paths.place_of(self._session, self._reachable[path])):
                if isinstance(place, Data):
                    self.arrays[place.key] = place
                if isinstance(place, Data) or form is None:  # the path led to an array then
                    continue
                carry = self._new(place, place.get())
                if _choices(joined := joining.join(carry.form, form)) <= _choices(form):
                    carry.form, self.carried[place.key] = joined, carry
        return bool(self.arrays or self.carried)

    def _leave_hints(self) -> None:
        hints = self._hint.carries[self._session.steps] = {}
        for path, found in self._reachable.items():
            key = paths.key_of(self._session, found)
            if key in self.arrays or (key in self.carried and _is_portable(self.carried[key].form)):
                hints[path] = self.carried[key].form if key in self.carried else None

    def _new(self, place: Place, entry: Any) -> _Carry:
        form = form_of(self._before, place, entry)
        return _Carry(place, entry, form, form)

    @property
    def labels(self) -> list[str]:
        return [carry.place.label for carry in self.carried.values() if carry.form.slots]

    @contextlib.contextmanager
    def attempt(self, step: Input) -> Iterator[Region]:
        """Trace one step, from any state that the carries' forms allow."""
        with self._session.tags.within(self._start, step), self._attempt(step) as region:
            yield region

    @contextlib.contextmanager
    def _attempt(self, step: Input) -> Iterator[Region]:
        session = self._session
        self._attempts += 1
        if self._attempts > _MAX_ATTEMPTS:
            raise LazyTensorError(
                f"{user_line()}: the kind of {', '.join(self.labels)} changes at every step, so this loop "
                "cannot be compiled. Keep what it carries in arrays and numbers"
            )
        stale = session.aliases.missed()
        with session.journal.region() as region:
            self._enter(step)
            held = {key: held_node(place.owner) for key, place in self.arrays.items()}
            yield region
        after = Flattener(
            session, self._peeled_since or region.start, history_of(step).serial, self._hint.is_exact, True
        )
        changed = self._discover(region, held) | self._widen(region, after)
        # An older array that has just gone stale may have been read earlier in the step.
        newly_stale = [owner for key, owner in session.aliases.missed().items() if key not in stale]
        changed |= any(session.journal.birth(owner) < self._start for owner in newly_stale)
        self.is_settled = not changed and self._flatten(region, after)

    def _enter(self, step: Node) -> None:
        session, self.parameters = self._session, []

        def parameter(slot: forms.Slot, name: str, example: Any = None) -> Node:
            self.parameters.append(found := body_parameter(*slot, name))
            session.examples[found] = example
            return found

        values = [
            parameter((x.owner.shape, x.owner.dtype), paths.name_of(session, x.owner), held_node(x.owner))
            for x in self.arrays.values()
        ]
        self._copies: dict[tuple[Hashable, int], Any] = {}
        for key, carry in self.carried.items():
            nodes = [parameter(slot, carry.place.label) for slot in carry.form.slots]
            if (first := self._first_length(carry)) is not None:
                nodes[-1] = integer_node(first + Tensor(step, weak=True) * carry.exact_growth)
            made: list[Any] = []
            carry.given = (
                carry.entry
                if carry.form == carry.entry_form and not nodes
                else carry.form.build(iter(nodes), made)
            )
            session.journal.write(carry.place, carry.given)
            self._copies.update({(key, at): copy for at, copy in enumerate(made)})
        self._link(self._copies, self._links)
        for place, value in zip(self.arrays.values(), values, strict=True):
            versions.overwrite(place.owner, value)

    def _link(self, copies: dict[Any, Any], links: dict[Any, dict[Hashable, Any]]) -> None:
        for name, others in links.items():
            for key, (other, sites) in others.items() if name in copies else ():
                if other is not None or key in copies:
                    self._session.aliases.link(
                        copies[name], copies[key] if other is None else other, {self._site, *sites}
                    )

    def _discover(self, region: Region, held: dict[Hashable, Node]) -> bool:
        """Take in the arrays that were written, and let go of what a hint has wrongly named."""
        unused = [key for key, node in held.items() if region.after[key].node is node]
        unused += [
            key
            for key, carry in self.carried.items()
            if carry.form.slots and _is_unchanged(carry.place, region.after[key], carry.given)
        ]
        unused = [key for key in unused if key not in self._dropped]
        new = {key: x for key, x in region.places.items() if isinstance(x, Data) and key not in self.arrays}
        self.arrays.update(new)
        for key in unused:
            self._dropped.add(key)
            for table in (self.arrays, self.carried, region.places):
                table.pop(key, None)
        return bool(new or unused)

    def _widen(self, region: Region, after: Flattener) -> bool:
        places = {key: place for key, place in region.places.items() if not isinstance(place, Data)}
        with region.replayed():
            ends = {key: form_of(after, place, region.after[key]) for key, place in places.items()}
        new = [key for key in places if key not in self.carried]
        if self.traits.can_peel and self.traits.is_full and (period := self._period(region, new)) > 1:
            raise Peel(period)
        changed = False
        for key, end in ends.items():
            if key in new:
                self.carried[key] = self._new(places[key], region.before[key])
                self.carried[key].given = region.before[key]
            carry = self.carried[key]
            if _is_unchanged(carry.place, region.after[key], carry.given) and key in new:
                del self.carried[key]
                continue
            growth = carry.exact_growth
            form = self._joined(carry, end, region)
            changed |= (
                form != carry.form
                or carry.exact_growth != growth
                or (key in new and bool(form.slots or form.copies))
            )
            carry.form = form
        return changed

    def _joined(self, carry: _Carry, end: Form, region: Region) -> Form:
        key, traits = carry.place.key, self.traits
        form = joining.join(carry.form, end)
        if _choices(form) > max(_choices(carry.form), _choices(end)):
            if traits.unread.get(key) and traits.surely_runs and carry.entry is not DEAD:
                carry.entry, carry.entry_form, form = DEAD, Nothing(), end
            elif key not in traits.unread and traits.can_peel:
                raise Peel
            elif self._attempts > _MAX_PERIOD:
                _refuse_foreign(carry.place.label, region.after[key])
        if isinstance(carry.place, Contents) and isinstance(form, Options):
            raise LazyTensorError(
                f"{user_line()}: the size of {carry.place.label} changes in this loop. Use a list"
            )
        if self._attempts > _MAX_SHIFTS:
            form = _as_one_block(form)
        if isinstance(form, Listed) and form.children and isinstance(form.children[-1], Rows):
            return self._grown(carry, form, end, region.after[key])
        return explained(
            _unbounded(form, carry.form), carry.place.label, self._site, [None, region.lines.get(key)]
        )

    def _grown(self, carry: _Carry, form: Listed, end: Form, items: Any) -> Form:
        """The form of a list that changes its length, with room for all that the steps can add."""
        *prefix, rows = form.children
        assert isinstance(rows, Rows)
        before = _capacity(carry.form)
        growth = _capacity(end) - before if math.isfinite(before) else math.inf
        exact = None
        if type(items) in (list, tuple) and type(carry.given) in (list, tuple):
            appends = len(items) >= len(carry.given) and all(map(operator.is_, items, carry.given))
            added = joining.gathered(end.parts()[len(carry.given) :])
            exact = added.length if appends and isinstance(added, Rows) else None
        changed = bool(carry.growths) and exact != carry.exact_growth
        carry.exact_growth = None if changed or not self.traits.is_full else exact
        carry.growths += growth > carry.growth or not carry.growths
        carry.growth = max(carry.growth, growth) if carry.growths <= 3 else math.inf
        steps = math.inf if self.traits.count is None else self.traits.count
        capacity = max(_capacity(carry.entry_form) - _capacity(Listed(tuple(prefix), True)), 0)
        capacity += steps * carry.growth if carry.growth else 0
        if isinstance(carry.place, Contents) and (limit := getattr(carry.place.owner, "maxlen", None)):
            capacity = min(capacity, limit)
        size = sum(
            math.prod(shape) * dtype.itemsize for shape, dtype in rows.element.slots if is_static(shape)
        )
        bound = max(int(capacity), 1) if math.isfinite(capacity) and not rows.is_queue else None
        is_copied = carry.exact_growth is None and capacity * size > _MAX_RESERVED_BYTES
        grows = bound is not None and (rows.grows or is_copied)
        return replace(form, children=(*prefix, replace(rows, capacity=bound, grows=grows)))

    def _first_length(self, carry: _Carry) -> int | None:
        """The length that a list's Block starts with, if that and its growth are fixed."""
        entry = carry.entry_form.loose if isinstance(carry.entry_form, Same) else carry.entry_form
        if carry.exact_growth is None or not isinstance(entry, Listed):
            return None
        rest = joining.gathered(entry.children[len(carry.form.parts()) - 1 :])
        return rest.length if isinstance(rest, Rows) else None

    def _period(self, region: Region, keys: Sequence[Hashable]) -> int:
        """After how many steps the arrays that swap names have their own again."""
        moves = {
            id(before): id(after)
            for before, after in [(region.before[key], region.after[key]) for key in keys]
            if before is not after
            and all(isinstance(x, np.ndarray | Tensor) and x.ndim for x in (before, after))
        }
        period = 1
        for first in moves:
            length, at = 1, moves[first]
            while at != first and at in moves and length <= _MAX_PERIOD:
                length, at = length + 1, moves[at]
            period = math.lcm(period, length) if at == first else period
        is_written = any(isinstance(place, Data) for place in region.places.values())
        return period if period <= _MAX_PERIOD and is_written else 1

    def _flatten(self, region: Region, after: Flattener) -> bool:
        """Find the first and last nodes, and tell whether all that the carries may alias was known."""
        firsts, lasts = {key: Flat() for key in self.carried}, {key: Flat() for key in self.carried}
        aliases = self._session.aliases
        with region.replayed():
            self.ends = [node_of(place.owner) for place in self.arrays.values()]
            for key, carry in self.carried.items():
                after.flatten(carry.form, region.after[key], lasts[key])
        with aliases.before_writes():  # the first values were read before any step
            for key, carry in self.carried.items():
                self._before.flatten(carry.form, carry.entry, firsts[key])
        self.starts = [node_of(place.owner) for place in self.arrays.values()]
        for key, carry in self.carried.items():
            for slot, first, last in zip(carry.form.slots, firsts[key].nodes, lasts[key].nodes, strict=True):
                self.ends.append(last or self.parameters[len(self.starts)])
                self.starts.append(first or zeros(slot))
        self._session.examples.update(zip(self.parameters, self.starts, strict=True))
        self._lasts = region.after
        at_start, self._at_end = self._aliased(firsts), self._aliased(lasts)
        for (key, at), others in self._at_end.items():
            if type(self._copies.get((key, at))) is Block and self._adds_older(lasts[key].sources[at]):
                others[id(REPEATED)] = REPEATED, frozenset()
        known = sum(map(len, self._links.values()))
        for name, others in (*at_start.items(), *self._at_end.items()):
            self._links.setdefault(name, {}).update(others)
        if sum(map(len, self._links.values())) == known:
            return True
        # With nothing written, only the results need to know. A pair of carries can pass it on, though.
        copies = set(map(id, self._copies.values()))
        sources = [x for flat in lasts.values() for each in flat.sources for x in each]
        is_passed_on = not copies.isdisjoint(aliases.origins(*sources))
        linked = [x for others in self._links.values() for x, _ in others.values()] + list(
            self._copies.values()
        )
        return not is_passed_on and not any(aliases.was_written(x, region.start) for x in linked)

    def _adds_older(self, sources: Sequence[Any]) -> bool:
        """Whether a step may append an object that other steps do too."""
        items = self._session.aliases.origins(*[x for x in sources if type(x) is not Block])
        return any(self._session.journal.birth(x) < self._start for x, _ in items.values())

    def _aliased(self, flats: dict[Hashable, Flat]) -> dict[Any, dict[Hashable, Any]]:
        session = self._session
        sources = {(key, at): each for key, flat in flats.items() for at, each in enumerate(flat.sources)}
        found: dict[Any, dict[Hashable, Any]] = {}
        for name, own in sources.items():
            identities = session.aliases.origins(*own)
            found[name] = {
                key: x for key, x in identities.items() if session.journal.birth(x[0]) < self._start
            }
            for other, theirs in sources.items():
                for source in theirs if other != name else ():
                    if id(source) in identities:
                        found[name][other] = None, identities[id(source)][1]
        return found

    def finish(self, results: Sequence[Node]) -> None:
        """Give each place its value after the loop."""
        session, traits, supply = self._session, self.traits, iter(list(map(dated, results)))
        for place in self.arrays.values():
            versions.overwrite(place.owner, reshaped_result(next(supply), place.owner.shape))
        copies: dict[tuple[Hashable, int], Any] = {}
        shared: dict[int, Any] = {}
        for key, carry in self.carried.items():
            nodes = [reshaped_result(next(supply), shape) for shape, _ in carry.form.slots]
            if (first := self._first_length(carry)) is not None:
                assert traits.count is not None and carry.exact_growth is not None
                nodes[-1] = build.size_of(first + traits.count * carry.exact_growth)
            last, made = self._lasts[key], list[Any]()
            if traits.surely_runs and id(last) in shared and carry.form.copies:
                value = shared[id(last)]
            else:
                value = (
                    carry.form.build(iter(nodes), made)
                    if carry.form != carry.entry_form or nodes
                    else carry.entry
                )
                shared[id(last)] = value
            if traits.surely_runs and nodes and isinstance(carry.form, forms.Number) and is_number(last):
                value = widening.like(last, value)
            copies.update({(key, at): copy for at, copy in enumerate(made)})
            assign(session, carry.place, value)
        self._link(copies, self._at_end if traits.surely_runs else self._links)
        self._leave_hints()


def _is_unchanged(place: Place, now: Any, before: Any) -> bool:
    if isinstance(place, Contents):
        return len(now) == len(before) and all(map(operator.is_, now, before))
    return now is before


def _as_one_block(form: Form) -> Form:
    """In a delay line, each attempt would find only one more item that varies."""
    if isinstance(form, Options):
        return Options(tuple(map(_as_one_block, form.forms)))
    if not isinstance(form, Listed) or len(form.children) <= _MAX_SHIFTS:
        return form
    rows = joining.gathered(form.children)
    return replace(form, children=(rows,)) if _choices(rows) <= _choices(form) else form


def _refuse_foreign(label: str, value: Any) -> None:
    """Each attempt would add one more option, at a cost that doubles."""
    for option in filter(is_foreign, value.options if isinstance(value, Choice) else [value]):
        raise LazyTensorError(
            f"{user_line()}: {label} is a new {type(option).__name__} at each step of this loop. Loop on its "
            "plain numbers"
        )


def _choices(form: Form) -> float:
    """How far it is from one fixed type."""
    if isinstance(form, Same) and isinstance(form.loose, Options):
        form = form.loose
    parts = [form.element] if isinstance(form, Rows) else form.parts()
    own = math.inf if isinstance(form, Broken) else len(parts) - 1 if isinstance(form, Options) else 0
    return own + sum(map(_choices, parts))


def _is_portable(form: Form) -> bool:
    """Whether it names no object or node of this attempt."""
    if isinstance(form, Same):
        return type(form.value) in ATOMS
    if isinstance(form, forms.Window | Listed | Broken) or (
        isinstance(form, forms.Array) and not is_static(form.shape)
    ):
        return False
    return all(map(_is_portable, form.parts()))


def _capacity(form: Form) -> float:
    """The most items that a list of this form has."""
    form = form.loose if isinstance(form, Same) and form.loose else form
    rows = [joining.as_rows(child) for child in form.parts()]
    return sum(1 if x is None else math.inf if x.capacity is None else x.capacity for x in rows)


def _unbounded(form: Form, before: Form) -> Form:
    """`form`, with no bound on the lists within it, which would otherwise grow at each attempt."""
    if form == before:
        return form
    if isinstance(form, Rows):
        return replace(form, capacity=None)
    parts = tuple([_unbounded(part, Nothing()) for part in form.parts()])
    if isinstance(form, Options):
        return Options(parts)
    return replace(form, children=parts) if isinstance(form, forms.Record | Listed) else form
