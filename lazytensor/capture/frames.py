"""A call of a walked function: its variables, and the flags for `continue`, `break` and `return`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any

from lazytensor.capture.definitions import Definition
from lazytensor.capture.journal import Place, Variable
from lazytensor.capture.session import Session
from lazytensor.capture.values import DEAD


class Frame:
    """Each flag is a bool, or a Tensor where it depends on the path. One implies those before it."""

    def __init__(
        self, session: Session, definition: Definition, namespace: dict[str, Any], closure: dict[str, Place]
    ) -> None:
        self.session, self.definition, self.namespace = session, definition, namespace
        self.caller, self.site = session.position[0], session.site
        self.regions = len(session.journal.regions)
        self.variables = {**closure, **{name: Variable(name) for name in definition.variables}}
        self.flags = [Variable(name, False) for name in ("continue", "break", "return")]
        self.skipping, self.broken, self.returned = self.flags
        self.result = Variable("the result", DEAD)
        self.is_result_dropped = False
        self.loops: list[frozenset[str]] = []  # for each that it is within, what is live after a step
        self.consumer: Callable[[Any], None] | None = None  # of what a generator yields
        self._lines: dict[int, Callable[..., Any]] = {}

    def line(self, node: Any) -> Callable[..., Any]:
        number = node.lineno
        if number not in self._lines:
            self._lines[number] = self.definition.line(number, self.namespace)
        return self._lines[number]

    def at(self, node: ast.AST, function: Callable[..., Any], /, *args: Any) -> Any:
        """Call `function` on behalf of `node`."""
        session = self.session
        outer, session.position = session.position, (self, node)
        try:
            return self.line(node)(function, *args)
        finally:
            session.position = outer

    def place(self, name: str) -> Place:
        if name in self.variables and name not in self.definition.globals:
            return self.variables[name]
        return self.session.outer.variable(self.namespace, name)

    def set_flags(self, flags: Iterable[Variable], value: Any) -> None:
        for flag in flags:
            if flag.get() is not value:
                self.session.journal.write(flag, value)

    def forget(self, live: frozenset[str], everything: bool = False) -> None:
        """Spare a merge the variables that are not `live`: those that the region wrote, or else all."""
        journal = self.session.journal
        if len(journal.regions) > self.regions:
            written = journal.regions[-1].places
            for name in self.definition.variables - live - self.definition.shared:
                if everything or self.variables[name].key in written:
                    journal.write(self.variables[name], DEAD)
