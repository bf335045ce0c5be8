"""What a trace needs of Python at each call: a check before the run, and an epilogue after it."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lazytensor.capture import copied
from lazytensor.capture.epilogue import Epilogue
from lazytensor.capture.guards import Check, State
from lazytensor.capture.loops import UNDECIDED
from lazytensor.capture.replay import Replay
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.statics import Static


@dataclass
class Captured:
    """The check takes all the leaves of a call's arguments. Its inputs follow those in the graph."""

    check: Check | None = None
    inputs: int = 0
    objects: frozenset[int] = frozenset()  # the positions of the leaves that only the check tells apart
    arrays: tuple[int, ...] = ()  # among its references, those that a written array must not overlap
    # And those that it writes to, with a label and a line, if it has copies of containers that they might be.
    changed: dict[int, tuple[str, Origin | None]] = field(default_factory=dict)
    # From the graph's results, the references and the arguments, it makes the effects and the result.
    epilogue: Epilogue | None = None
    is_fresh: bool | None = None  # if Python would return objects of the caller's: whether this copies them
    effect: tuple[str, Origin | None] | None = None  # the first write to outer state
    first_write: int | None = None  # its place among the serials of the nodes
    is_repeatable: bool = False  # a run that has failed has used up and overwritten nothing
    may_wait: bool = False  # for another thread, which must then not wait for its turn to end
    is_volatile: bool = False  # tracing has made its effects, so it holds for that call alone
    saved: tuple[int, ...] = ()  # the written inputs that each run copies first, to make that so
    failure: Exception | None = None  # that ended the trace, which is then good for one call
    replay: Replay = field(default_factory=Replay)  # for the run of the call that traced it
    loops: dict[Origin | None, dict[str, None]] = field(default_factory=dict)
    references: tuple[Any, ...] = ()  # of a snapshot, which has no check

    def state(self, leaves: Sequence[Any]) -> State | None:
        """What a call on these leaves runs with, or None if the trace no longer holds."""
        if self.check is None:
            return (), self.references
        return self.check(*[leaf.value if type(leaf) is Static else leaf for leaf in leaves])

    def renewed(self, references: Sequence[Any]) -> list[Hashable]:
        """A key for each place that the call reads and then stores."""
        return [(id(references[at]), name) for at, name in self.epilogue.renewed] if self.epilogue else []

    def changes_any(self, containers: Container[int], references: Sequence[Any]) -> bool:
        """Whether a call would write to one of these, given by identity."""
        return any(copied.identity(references[at]) in containers for at in self.changed)

    def refuse_changes(self, containers: Mapping[int, str], holder: str) -> None:
        """For a snapshot, which cannot be traced again."""
        for at, (label, line) in self.changed.items():
            if (parameter := containers.get(copied.identity(self.references[at]))) is not None:
                copied.refuse(label, line, parameter, holder)

    def refuse_effect(self, holder: str) -> None:
        if self.effect is not None:
            label, line = self.effect
            raise LazyTensorError(
                f"{line or user_line()}: this changes {label}, which {holder} cannot do, being a snapshot. "
                "Take it as an argument, and return a new one, as in {**params, 'w': w}"
            )

    def refuse_epilogue(self, holder: str) -> None:
        self.refuse_effect(holder)
        if self.epilogue is not None:
            raise LazyTensorError(
                f"{user_line()}: Python has to finish this function's result, which {holder} cannot do. "
                "Return arrays, numbers and strings that nest alike on every path, and lists as arrays"
            )

    def explain(self, scheduled: Mapping[Origin | None, str] | None) -> str:
        """What became of each Python loop, given what the scheduler made of those that are left."""

        def final(line: Origin, fate: str) -> str:
            if fate != UNDECIDED or scheduled is None:
                return fate
            return scheduled.get(line, "parallel, as array operations")

        rows = [
            f"  {line}: {'; '.join(dict.fromkeys(final(line, fate) for fate in fates))}"
            for line, fates in sorted(self.loops.items())
            if line
        ]
        return "\n".join(["", "", "Python loops:", *rows]) if rows else ""
