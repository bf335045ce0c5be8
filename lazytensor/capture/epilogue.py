"""What follows each run: the stores to outer state, and the result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from lazytensor.capture import journal, tags
from lazytensor.capture.arrivals import in_order
from lazytensor.capture.outer import Outer
from lazytensor.capture.plain import Handle
from lazytensor.capture.recipes import Recipe, Recipes, Run
from lazytensor.capture.session import Session
from lazytensor.capture.values import UNBOUND, is_frozen
from lazytensor.errors import Origin
from lazytensor.tensor.tensor import Tensor


class Epilogue:
    """`effect` names the first write to outer state, and its line, if there is any."""

    def __init__(self, session: Session, result: Any) -> None:
        recipes = self._with_stores(session, Recipes(session))
        recipes.of(result)
        if shared := recipes.shared_memory():
            recipes = self._with_stores(session, Recipes(session, shared=shared))
        self._originals, self._has_views = recipes.originals(), session.lessons.tags == tags.VIEWS
        self._error, self._result = recipes.of(session.pending.get()), recipes.of(result)
        self.tensors, self._failure = recipes.tensors, session.failure
        session.outlasting.update(id(x) for x in recipes.parts(result) if type(x) is Handle)
        self.renewed = _renewed(session.outer)

    def _with_stores(self, session: Session, recipes: Recipes) -> Recipes:
        outer = session.outer
        self.effect: tuple[str, Origin | None] | None = None
        self._stores: list[tuple[Recipe, Callable[[Any, Any, Any], None], Any, Recipe]] = []

        def store(
            source: Any, owner: Any, how: Any, name: Any, value: Any, label: str, line: Origin | None
        ) -> None:
            if not is_frozen(name):  # a key that the call makes is another object at each
                how, name, value = functools.partial(_store_pair, how), None, (name, value)
            self._stores.append((recipes.reference(source, owner), how, name, recipes.of(value)))
            self.effect = self.effect or (label, line)

        added: set[int] = set()
        for shadow in outer.shadows.writes():
            arrivals = session.orders.open(shadow.owner) if id(shadow.owner) not in added else None
            if arrivals and type(shadow.real) is journal.Entry:
                added.add(id(shadow.owner))
                new = {key: x.get() for key, x in outer.shadows.written_items(shadow.owner).items()}
                pairs = tuple(new.items()), arrivals.stamps(list(new))
                store(shadow.source, shadow.owner, _add_in_order, None, pairs, shadow.label, shadow.line)
            how = _STORES[type(shadow.real)]
            values = [UNBOUND] * shadow.is_moved + [shadow.get()]
            if shadow.assigned and isinstance(assigned := shadow.assigned.get(), Tensor):
                how, values = functools.partial(_store_if, how), [(assigned, x) for x in values]
            for value in values:
                store(shadow.source, shadow.owner, how, shadow.name, value, shadow.label, shadow.line)
        for key, tail in [pair for pair in outer.listings.tails.items() if pair[1]]:
            owner, source, _ = outer.objects[key]
            store(source, owner, _extend, None, tail, source.label, outer.lines.get(id(tail)))
        for source, owner, now, items in [
            x for x in outer.copies.values() if not isinstance(x.copy, np.ndarray)
        ]:
            if len(now) != len(items) or any(a is not b for a, b in zip(now, items, strict=True)):
                store(
                    source, owner, _store_items, len(items), list(now), source.label, outer.lines.get(id(now))
                )
        return recipes

    def _run(self, values: Sequence[Any], references: Sequence[Any], arguments: Sequence[Any]) -> Run:
        run = Run(values, references, arguments, {}, {})
        run.tagged.update({tag: original(run) for tag, original in self._originals})
        if self._has_views:  # the arrays that they show must be made first
            for *_, value in self._stores:
                value(run)
            whole = {
                tag: x for tag, x in run.tagged.items() if type(tag) is int and isinstance(x, np.ndarray)
            }
            kept = set(map(id, whole.values()))
            run = run._replace(made={key: x for key, x in run.made.items() if id(x) in kept}, tagged=whole)
            run.tagged.update({tag: original(run) for tag, original in self._originals})
        return run

    def __call__(self, values: Sequence[Any], references: Sequence[Any], arguments: Sequence[Any]) -> Any:
        run = self._run(values, references, arguments)
        for owner, store, name, value in self._stores:
            store(owner(run), name, value(run))
        if (error := self._error(run)) is not None or (error := self._failure) is not None:
            raise error
        return self._result(run)

    def stored_on_error(self, *parts: Sequence[Any]) -> bool:
        """Make the stores only if the run has ended with an exception, and tell whether it has."""
        run = self._run(*parts)
        if self._error(run) is None and self._failure is None:
            return False
        for owner, store, name, value in self._stores:
            store(owner(run), name, value(run))
        return True


def _renewed(outer: Outer) -> list[tuple[int, Hashable]]:
    """What is read and then stored: the position of its owner among the references, and its name."""
    places = [
        (x.source, x.owner, None if outer.listings.has_listed(x.owner) else x.name)
        for x in outer.shadows.writes()
        if x.is_read or outer.listings.has_listed(x.owner)
    ]
    places += [(x.source, x.original, None) for x in outer.copies.values() if id(x.copy) in outer.lines]
    return [(outer.guards.reference(source, owner), name) for source, owner, name in places]


def _store_items(owner: Any, count: int, items: list[Any]) -> None:
    """In place of the `count` that the call has read. Another thread may have appended since."""
    later = () if isinstance(owner, set) or len(owner) <= count else list(owner)[count:]
    journal.store_contents(owner, None, [*items, *later] if later else items)


def _store_if(store: Callable[[Any, Any, Any], None], owner: Any, name: Any, pair: tuple[bool, Any]) -> None:
    if pair[0]:
        store(owner, name, pair[1])


def _store_pair(store: Callable[[Any, Any, Any], None], owner: Any, _: None, pair: tuple[Any, Any]) -> None:
    store(owner, *pair)


def _add_in_order(owner: dict[Any, Any], _: None, parts: tuple[Any, Any]) -> None:
    for key, value in in_order(*parts):
        if not dict.__contains__(owner, key):
            journal.store_entry(owner, key, value)


def _extend(owner: list[Any], _: None, items: list[Any]) -> None:
    list.extend(owner, items)


_STORES: dict[type, Callable[[Any, Any, Any], None]] = {
    journal.Attribute: journal.store_attribute,
    journal.Entry: journal.store_entry,
    journal.Cell: lambda cell, _, value: journal.Cell(cell).set(value),
}
