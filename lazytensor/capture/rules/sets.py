"""Making and changing sets. One whose members depend on data becomes a Table."""

from __future__ import annotations

import functools
from typing import Any

from lazytensor.capture import iteration, lists, members
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active
from lazytensor.capture.tables import Table
from lazytensor.capture.values import is_frozen


def _keys(owner: set[Any], iterable: Any) -> list[Any]:
    return members.set_keys(owner, lambda: iteration.listed(iterable))


@rule(set)
def _set(iterable: Any = ()) -> Any:
    session, iterable = active(), definite(iterable)
    if session.hints[session.site].is_table:
        is_fixed = type(iterable) is range or (
            type(iterable) in (list, tuple, set)
            and not session.is_outer(iterable)
            and all(map(is_frozen, iterable))
        )
        table = walk(Table, session.made(list(set(iterable))) if is_fixed else iterable)
        session.write(members.attribute(table, "is_ordered"), is_fixed)
        return table
    session.journal.note_birth(found := set[Any]())
    session.sets[id(found)] = session.site
    found.update(_keys(found, iterable))
    return found


def _change(method: Any, owner: Any, *args: Any) -> Any:
    takes_items = method.__name__.endswith("update")
    given = [_keys(owner, x) for x in args] if takes_items else _keys(owner, args)
    return active().present(method(lists.writable(owner), *given))


for _method in (
    *(set.add, set.discard, set.remove, set.pop, set.clear, set.update, set.difference_update),
    *(set.intersection_update, set.symmetric_difference_update),
):
    rule(_method)(functools.partial(_change, _method))
