"""One attempt at capturing a function: its journal, the outer state that it has met, and where it is."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Container, Hashable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lazytensor.capture import copied
from lazytensor.capture.aliases import Aliases
from lazytensor.capture.ambient import Ambient
from lazytensor.capture.arrays import Arrays, base_of
from lazytensor.capture.arrivals import Orders
from lazytensor.capture.callables import is_users
from lazytensor.capture.guards import Lessons, Source
from lazytensor.capture.journal import Attribute, Data, Entry, Journal, Place, Variable
from lazytensor.capture.merges import Hint, Hints, Merges
from lazytensor.capture.outer import Change, Outer
from lazytensor.capture.replay import Replay
from lazytensor.capture.shadows import Shadow
from lazytensor.capture.tags import Tags
from lazytensor.capture.values import (
    ATOMS,
    CONSTANTS,
    UNBOUND,
    Choice,
    Conflict,
    Restart,
    View,
    is_frozen,
)
from lazytensor.errors import LazyTensorError, Origin, Refusal, user_line
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import is_static
from lazytensor.tensor import ordering, versions
from lazytensor.tensor.history import next_serial
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor

_PASSED_ON = (Attribute, Entry, Shadow)


class Walker(NamedTuple):
    """The links up, which an interpreter needs since calls, statements and writes nest in each other."""

    call: Callable[..., Any]  # of any callable, with its args and kwargs
    generator: Callable[..., Any]  # of a frame
    pass_on: Callable[..., None]  # a write to an array
    assign_twins: Callable[..., None]  # and one to an attribute or an item


class Session:
    def __init__(self, outer: Outer, hints: Hints, start: int, walker: Walker) -> None:
        self.outer, self.hints, self.start = outer, hints, start
        self.call, self.generator, self.pass_on, self.assign_twins = walker
        self.journal = Journal()
        self.arrays, self.aliases = Arrays(self.journal, start), Aliases()
        self.tags, self.orders = Tags(self.journal, self.arrays), Orders(self.journal)
        self.merges = Merges(hints, outer.lessons, self.aliases, self.tags, self.journal)
        self.position: tuple[Any, ast.AST | None] = None, None  # the frame and the node being walked
        self.cells: dict[int, Variable] = {}  # the variables that closures share, by cell
        self.assumed: dict[int, Any] = {}  # by Choice, the option of the branch being traced
        self.splitting: Hashable = None  # the site of the innermost operation on a Choice
        self.arguments: dict[int, Any] = {}  # by id, the arrays that the caller will see written
        self.positions: dict[int, int] = {}  # of those among the call's run-time values
        self.given: dict[int, tuple[Any, Any]] = {}  # the placeholder of each, and its value in this call
        self.subclassed: dict[int, tuple[Any, str, Any]] = {}  # by id, an argument, its name and the caller's
        self.converted: dict[int, tuple[Any, str, Any]] = {}  # likewise, one that came through `__array__`
        self.rebuilt: dict[int, str] = {}  # by id, the copies of containers among the arguments, and whose
        self.copied: dict[int, str] = {}  # by identity, the originals of those, and whose
        self.frozen: dict[int, str] = {}  # likewise, those that a running transform has copied
        self.private: dict[
            int, tuple[Any, Any]
        ] = {}  # by id, those copies and their arrays, and the originals
        self.rewritten: set[int] = set()  # the ids of those whose own copies have been written to
        self.looked_at: set[int] = set()  # the ids of the arrays that are used beside such copies
        self.unseen: dict[int, str] = {}  # the ids of those whose originals are the caller's, and whose
        self.replaced: dict[int, tuple[Any, Any]] = {}  # by id, the arrays whose shape was assigned to
        self.namespaces: dict[int, Any] = {}  # by the id of what `vars` has given, the trace's own object
        self.borrowed: dict[int, tuple[Any, str]] = {}  # by id, copies to read, and why
        self.views: dict[int, View] = {}  # of dicts, by the id of what stands for each
        self.iterators: dict[int, Any] = {}  # by id, the sources of those that libraries have made
        self.tuples: dict[int, tuple[Any, str | None]] = {}  # by id, those among the arguments, and whose
        self.sets: dict[int, Hashable] = {}  # by id, the site that made each
        self.makers: dict[int, Hashable] = {}  # likewise for SciPy's objects and for buffers
        self.loans: dict[int, Any] = {}  # by id, what each was like when a host call last had it
        self.lent: set[int] = set()  # the ids of those that host calls hold
        self.examples: dict[Node, Any] = {}  # a value, or a node, that each input or parameter may have
        self.trials: dict[Hashable, Any] = {}  # what each host call gave when it was tried
        self.untried: str | None = None  # the last of those that was not
        self.has_logged = False  # perhaps to a file
        self.guesses = 0  # arguments of trials that had to be made up
        self.replay = Replay()
        self.afterwards = contextlib.ExitStack()  # undoes those trials, when the last attempt has ended
        self.tended: set[int] = set()  # the ids of the queues that it fills or polls
        self.fetched: list[tuple[Any, str, Origin | None]] = []  # objects among those, and the call
        self.writers: list[Any] = []  # the Handles of the files that it opens for writing
        self.outlasting: set[int] = set()  # the ids of the Handles whose values are stored or returned
        self.unfinished: dict[Hashable, Origin | None] = {}  # each `try` in which a generator waits
        self.influences: dict[Hashable, tuple[Variable, Any]] = {}  # by the id of a host object
        self.snapshots: dict[int, Any] = {}  # by id, what outer objects of libraries hold
        self.unrollable: set[Node] = set()  # the parameters of loops that could be unrolled instead
        self.unrolled_steps = 1  # the product of the counts of the loops being unrolled
        self.steps: tuple[int, ...] = ()  # the present step of each of those
        self.level: tuple[int, ...] = ()  # which of the loops that one statement makes
        self.compiled_loops = 0
        self.resizing: list[Hint] = []  # of the loops whose results have lost their fixed shapes
        self.raised: BaseException | None = None  # by the last `raise` or `assert`
        self.failure: Exception | None = None  # any other that has ended the trace, after writes or effects
        self.first_write: int | None = None  # to outer state or an argument, among the serials of the nodes
        self.outer_writes = self.changes = 0  # and those to any object
        self.tests: list[tuple[Node, bool]] = []  # of the branches being traced, and the side of each
        self.draws = 0  # from generators that are older than the call
        self.is_repeatable = True  # it draws nothing, and uses no host call's result
        self.may_wait = False  # a host call of its may, for another thread
        self.is_repeat = False  # of a run that failed, and has made its host calls
        self.discarded: ast.AST | None = None  # the call whose result the running statement drops
        self.discarded_callee: Any = None  # its function, which may return another call's result
        self.loops: dict[Origin | None, dict[str, None]] = {}  # what became of each, for `explain`
        self.widened: dict[int, Any] = {}  # by id, each such number, its nature and the merges behind it
        self.has_blocks = self.has_warned = self.has_widened = False
        self.known_failure: str | None = None  # a message with the line at which a repeated run will fail
        self.handlers: list[Any] = []  # the exception classes of each `try` being walked; None is a barrier
        self.handled: list[BaseException] = []  # by the `except` clauses being walked
        self.ambient, self._classes = Ambient(), set[type]()
        self.unwalked: Any = None  # the function with no source that is running, if the innermost has none
        self.check_repeat: Callable[[], None] = lambda: None  # that starting again repeats no effect
        self.drawn: list[Any] = []  # the states of the generators from before each such function
        self.entered: Any = None  # the context managers that each run is within
        self.clean_ups = 0  # the `finally` clauses and context managers that a `raise` would pass
        # An exception that has been raised on some paths, and whether this is such a path.
        self.pending, self.unwinding = Variable("an exception", None), Variable("an exception", False)

    @property
    def lessons(self) -> Lessons:
        return self.outer.lessons

    @property
    def site(self) -> Hashable:
        """The node being walked, and the calls that led to it."""
        frame, node = self.position
        return frame and frame.site, node, self.level

    @property
    def loop_depth(self) -> int:
        return len(self.journal.regions) - len(self.tests)

    @property
    def is_discarded(self) -> bool:
        """Whether the running statement drops the result of the call being walked."""
        return self.discarded is self.position[1] is not None

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call it as it is, from the user's line."""
        frame, node = self.position
        return frame.line(node)(function, *args, **kwargs) if frame else function(*args, **kwargs)

    @contextlib.contextmanager
    def handling(self, error: BaseException) -> Iterator[None]:
        self.handled.append(error)
        try:
            yield
        finally:
            self.handled.remove(error)  # a generator's may not be the last

    @contextlib.contextmanager
    def discarding(self, call: ast.AST | None) -> Iterator[None]:
        """With None, results are needed, even within a call that drops its own."""
        outer, self.discarded = self.discarded, call
        try:
            yield
        finally:
            self.discarded = outer

    def present(self, value: Any) -> Any:
        """What a value that was stored earlier stands for now."""
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is Choice:
            return self.present(self.assumed[id(value)]) if id(value) in self.assumed else value
        if kind is Conflict:
            self.merges.refuse({value.site}, value.message, can_be_exact=False)
        if self.replaced and id(value) in self.replaced:
            return self.present(self.replaced[id(value)][1])
        if self.aliases.stale or self.aliases.doubted:
            self.merges.check_fresh(self.owner(value))
        if self.private and kind in (np.ndarray, Tensor):
            self.looked_at.add(id(self.owner(value)))
        return self.arrays.present(value) if kind is np.ndarray and self.arrays.lifted else value

    def owner(self, value: Any) -> Any:
        return self.arrays.owner(value) if isinstance(value, np.ndarray | Tensor) else value

    def make_table(self, members: Any) -> None:
        """Start again with a table in place of this set, if the walk has made it."""
        if id(members) in self.sets:
            self.hints[self.sets[id(members)]].is_table = True
            raise Restart

    def made(self, value: Any, depth: int = 0) -> Any:
        """Note the objects in `value` that are new."""
        kind = type(value)
        if kind is np.ndarray:
            if id(base := base_of(value)) not in self.outer.copies:
                self.journal.note_birth(base)
        elif kind is Tensor:
            if self.outer.inputs and not is_static(value.shape):
                self.outer.pin_sizes(value)
        elif not isinstance(value, CONSTANTS) and not self.is_outer(value):
            if not isinstance(value, tuple):
                if self.journal.knows(value) or id(value) in self.outer.copies:
                    return value
                self.journal.note_birth(value)
            if depth < 3 and isinstance(value, tuple | list | dict):
                for item in value.values() if isinstance(value, dict) else value:
                    if type(item) not in ATOMS:
                        self.made(item, depth + 1)
        return value

    def guard_class(self, kind: type) -> None:
        """A notebook may add a method or a property to a class, where the trace found none."""
        if kind not in self._classes and is_users(kind) and not self.journal.knows(kind):
            self._classes.add(kind)
            self.outer.guards.require(f"len({self.outer.guards.constant(vars(kind))}) == {len(vars(kind))}")

    def note_host_use(self, value: Any) -> None:
        """A host call may change this outer object, so its numbers cannot be read before the run."""
        key = "on the host", id(value)
        was_read, self.trials[key] = self.trials.get(key) is False, True
        if was_read:
            raise Restart

    def is_on_host(self, value: Any) -> bool:
        return bool(self.trials.setdefault(("on the host", id(value)), False))

    def is_outer(self, value: Any) -> bool:
        return id(value) in self.outer.sources

    def write(self, place: Place, value: Any) -> None:
        twins = self.merges.twins(place.owner) if type(place) in _PASSED_ON else {}
        old = place.get() if twins else value
        self.write_alone(place, value, twins)
        if old is not value and not (type(old) is np.ndarray and self.arrays.present(old) is value):  # +=
            self.assign_twins(self, place, value, twins.values())

    def write_alone(self, place: Place, value: Any, twins: Container[int]) -> None:
        """The objects with the ids `twins` get their own write."""
        self.changing(place, twins)
        if self.journal.regions or self.orders:
            self.orders.note(place, value, repeats=self.loop_depth > 0)
        if type(place) is Shadow:
            self._note_order(place, value)
            self._note_assigned(place)
        elif type(place) is Entry and self.journal.is_older(place.owner):
            region = self.journal.regions[-1]
            if value is UNBOUND:
                for each in self.journal.regions:
                    each.orders.setdefault(id(place.owner), (place.owner, list(place.owner)))
            elif place.get() is UNBOUND and region.before[place.key] is not UNBOUND:
                _refuse_reordering(repr(place.name))
        place.set(value)

    def _note_assigned(self, shadow: Shadow) -> None:
        """A merge copies, so a path that assigns nothing must not replace an object with its copy."""
        is_conditional = (shadow.source.path, shadow.name) in self.lessons.conditional
        if shadow.assigned is None and (is_conditional or not is_frozen(shadow.real.get())):
            shadow.assigned = Variable(f"whether {shadow.label} is assigned to", False)
            shadow.assigned.born = 0
        if shadow.assigned is not None and shadow.assigned.get() is not True:
            self.journal.write(shadow.assigned, True)

    def _note_order(self, shadow: Shadow, value: Any) -> None:
        if value is not UNBOUND and shadow.is_written and shadow.peek() is UNBOUND:
            if self.journal.regions and type(shadow.real) is Entry and shadow.real.get() is not UNBOUND:
                _refuse_reordering(shadow.label)
            shadow.order, shadow.is_moved = 0, not self.journal.regions
        shadow.order = shadow.order or self.outer_writes

    def take_by_reference(self, value: Any) -> None:
        """Start again with the caller's own container, if `value` is the copy of one among the arguments."""
        if (parameter := self.rebuilt.get(id(value))) is not None:
            self.lessons.by_reference.add(parameter)
            raise Restart

    def ask_object(self, value: Any, name: str, is_assigned: bool = False) -> None:
        """Start again with the caller's object in place of its array, if that has its own `name`."""
        if id(value) in self.converted:
            _, parameter, real = self.converted[id(value)]
            is_alike = name in ("shape", "ndim", "size", "dtype") and getattr(real, name, None) == getattr(
                value, name
            )
            if is_assigned or (hasattr(real, name) and not hasattr(object, name) and not is_alike):
                self.lessons.by_reference.add(parameter)
                raise Restart

    def original(self, value: Any) -> tuple[Source, Any] | None:
        """The outer object, or the NumPy array among the arguments, that `value` is or stands for."""
        if id(value) not in self.given:
            return self.outer.original(value)
        node, given = self.given[id(value)]
        source = self.outer.guards.run_time_argument(self.positions[id(value)], node.name or "an argument")
        return (source, given) if isinstance(given, np.ndarray) else None

    def changing(self, place: Place, twins: Container[int] = ()) -> None:
        """Call this before an object changes."""
        if type(place) is not Variable:
            self.changes += 1
            self.take_by_reference(place.owner)
            if id(place.owner) in self.borrowed:
                raise LazyTensorError(f"{user_line()}: {self.borrowed[id(place.owner)][1]}")
            self.aliases.note_write(place.owner, twins)
            if type(place) is Shadow or self._stands_for_outer(place.owner):
                self._check_copied(self.outer.note_change(place))
                self._count_outer_write()
            self._check_frozen(place.owner, place.label)
        self.journal.note(place)

    def _check_frozen(self, owner: Any, label: str) -> None:
        if self.frozen and (parameter := self.frozen.get(copied.identity(owner))) is not None:
            copied.refuse(label, user_line(), parameter, "A transform such as grad or vmap")

    def _check_copied(self, change: Change) -> None:
        """Start again with the caller's own container, if an argument has a copy of the one that changes."""
        self._check_frozen(change.owner, change.label)
        if self.copied and (parameter := self.copied.get(copied.identity(change.owner))) is not None:
            self.lessons.by_reference.add(parameter)
            raise Restart

    def _count_outer_write(self) -> None:
        self.outer_writes += 1
        self.first_write = self.first_write or next_serial()

    def callers_objects(self) -> set[int]:
        """The ids of what stands for them."""
        outer = self.outer
        return outer.input_tensors | outer.copies.keys() | outer.sources.keys() | self.arguments.keys()

    def is_visible(self, place: Place) -> bool:
        """Whether the caller would see a write to it."""
        is_callers = id(place.owner) in self.outer.input_tensors or id(place.owner) in self.arguments
        return type(place) is Shadow or is_callers or self._stands_for_outer(place.owner)

    def _stands_for_outer(self, container: Any) -> bool:
        return id(container) in self.outer.copies or any(
            container is x for x in self.outer.listings.tails.values()
        )

    def note_write(self, root: Tensor) -> None:
        """The hook that a Tensor calls before it is written."""
        owner = self.arrays.owner(root)
        if (copy := self.outer.copies.get(id(owner))) is not None:
            self.outer.make_input(copy.source)
            # It may have been pinned only in the hope of getting past another error.
            raise self.trials.get(Refusal) or LazyTensorError(
                f"{user_line()}: this writes to {copy.source.label}, whose values Python also needs, as a "
                "size or an index. Keep those values in an array that is not written"
            )
        self.aliases.note_write(owner, self.merges.twins(owner))
        if id(root) in self.outer.input_tensors:
            self._count_outer_write()
        elif id(root) in self.arguments:
            self.first_write = self.first_write or next_serial()
        self.journal.note(Data(root))

    def note_outer_write(self, root: Tensor) -> None:
        """The hook for a write to a lazy array from before the call."""
        if (source := self.outer.sources.get(id(root))) is not None:
            self.outer.make_input(source)

    def target(self, array: Any, is_traced: bool) -> Any:
        """What a write to `array` must go to. With `is_traced`, its value or place is a Tensor."""
        if type(array) is not np.ndarray:
            return array
        base = base_of(array)
        if not array.flags.writeable:
            raise ValueError("assignment destination is read-only")
        is_guarded = id(base) in self.outer.copies or id(base) in self.arrays.lifted
        if is_traced or is_guarded or self.journal.is_older(base) or self.merges.twins(base):
            return self.arrays.lift(array)
        if self.journal.birth(base) < current.scope.writable_from > self.start:  # which then refuses
            return self.arrays.lift(array)
        self.aliases.note_write(base)
        return array

    def activity(self) -> tuple[Any, ...]:
        """It changes with each draw, host call, `raise` and write to outer state."""
        return self.outer_writes, self.draws, id(ordering.latest())

    def has_effects(self) -> bool:
        """Whether there is more to do after a run than to write to arrays."""
        outer = self.outer
        is_changed = any(outer.listings.tails.values()) or any(key in outer.lines for key in outer.copies)
        return (
            is_changed or any(x.is_written for x in outer.shadows.values()) or self.pending.get() is not None
        )

    def has_visible_writes(self) -> bool:
        """Whether the caller would see something of this call, if it raised now."""
        arrays = [*self.arguments.values(), *[x.tensor for x in self.outer.inputs]]
        return self.has_effects() or any(map(versions.stamp, arrays))


def _refuse_reordering(label: str) -> NoReturn:
    raise LazyTensorError(
        f"{user_line()}: {label} is removed and put back in a compiled loop or branch, which cannot change "
        "the order of a dict. Assign to it without removing it"
    )


def active() -> Session:
    session: Session = current.scope.session
    return session
