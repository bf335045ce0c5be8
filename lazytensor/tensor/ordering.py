"""The effects of a trace: the table of what they do, and the token that keeps them in order."""

from __future__ import annotations

import itertools
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build, effects
from lazytensor.graph.array_ops import ArrayOp, Core, Option
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph, substituted
from lazytensor.graph.nodes import Node
from lazytensor.runtime.effects import Action, Run, Shared
from lazytensor.tensor import scopes, unknown
from lazytensor.tensor.history import UNKNOWN, history_of
from lazytensor.tensor.lazy import compute_compiled
from lazytensor.tensor.scopes import Scope
from lazytensor.tensor.tensor import Tensor

_kept = threading.local()


class Effects:
    """`run` is the input for the address of a Run. `token` is written by each effect, like an array."""

    def __init__(self, scope: Scope, outer: Effects | None = None) -> None:
        self.run: Any = outer.run if outer else build.placeholder((), INT64, unknown.RUN)
        self.actions: list[Action] = outer.actions if outer else []
        self.shared: dict[int, Shared] = outer.shared if outer else {}
        self.slots: dict[Hashable, int] = outer.slots if outer else {}  # of the actions that serve many steps
        self.locks: list[Any] = outer.locks if outer else []  # held for the whole of a run
        self.endings: list[Callable[[], None]] = outer.endings if outer else []  # called after each run
        self.is_ordered = outer is None
        self.is_kept = False  # the run's results are replayed after the call
        self._sites: itertools.count[int] = outer._sites if outer else itertools.count()
        self.first = build.constant(effects.UNORDERED if outer else 0, INT64)
        with scopes.child("internal", attempts=None, recorders=()):
            self.token = Tensor(self.first)
        self.token._born = scope.start

    @property
    def last(self) -> Node:
        return self.token._node

    def advance(self, token: Node) -> None:
        self.token._write(token)

    def slot(self, action: Action) -> int:
        self.actions.append(action)
        return len(self.actions) - 1

    def step(self, op: ArrayOp, operands: Sequence[Node], result: Core, **options: Any) -> Node:
        """Record an effect as the next one, and give its result."""
        site: Option = next(self._sites)
        value, token = effects.effect(op, self.run, self.last, operands, result, site=site, **options)
        self.advance(token)
        return value

    def start(self, logs: bool) -> Run:
        shared = sorted(self.shared.values(), key=operator.attrgetter("rank"))
        run = Run(self.actions, shared, self.locks, self.endings, logs or self.is_kept)
        if self.is_kept:
            _kept.run = run
        return run

    def made_now(self, outputs: Sequence[Node], token: Node) -> list[Node]:
        """Make the effects behind `token`. The lazy outputs that this gives replay them."""
        if self.actions and scopes.current.scope.is_traced:
            advice = "Call the jitted function there, not its Program"
            effects.refuse_effects(Graph([token]), "a Program within traced code", advice)
        run = self.start(logs=True)
        *outputs, token = substituted([*outputs, token], {self.run: build.data(run.held())})
        if history_of(token).depends_on & UNKNOWN:
            effects.refuse_effects(Graph([token]), "a graph of placeholders", "Put this code under lt.jit")
            holds = effects.completed(token)
            return [build.require(x, holds, ValueError, "a check failed") for x in outputs]
        with run:
            compute_compiled(Graph([token]))
        return outputs


def current() -> Effects:
    """Those of the function that is being traced, or of the outermost loop if there is none."""
    owners: list[Scope] = []
    loop = None
    for scope in scopes.stack():
        loop = scope if scope.kind == "loop" else loop
        if scope.kind in ("rule", "trace"):
            owners.append(scope)
        if scope.kind == "trace":
            break
    else:
        if loop is None:
            raise LazyTensorError(f"{user_line()}: an effect can be recorded only while code is traced")
        owners.append(loop)
    found = None
    for scope in reversed(owners):
        found = scope.effects = scope.effects or Effects(scope, found)
    assert found is not None
    return found


def of(scope: Scope) -> Effects | None:
    """The effects of a trace, an outermost loop or a rule that has ended, if it had any."""
    found: Effects | None = scope.effects
    return found if found and (found.actions or found.last is not found.first) else None


def keep_run() -> None:
    """Say that work which is done after the call replays its effects, as the function from `vjp` does."""
    for scope in scopes.stack():
        if scope.effects:
            scope.effects.is_kept = True


def take_kept_run() -> Run | None:
    """The run of this thread's last call, if that is replayed later. Whoever does that must hold it."""
    run: Run | None = vars(_kept).pop("run", None)
    return run


def latest() -> Node | None:
    """The token as it is now, which tells whether there have been effects since. This makes none."""
    owner = next(
        (scope for scope in scopes.stack() if scope.effects or scope.kind in ("rule", "trace")), None
    )
    return owner.effects.last if owner and owner.effects else None


def token() -> Tensor:
    return current().token


def closed(scope: Scope, outputs: Sequence[Node]) -> list[Node]:
    """A rule's outputs, which wait for its effects."""
    if (found := of(scope)) is None:
        return list(outputs)
    holds = effects.completed(found.last)
    return [build.require(x, holds, ValueError, "an effect failed") for x in outputs]
