"""Whether a result holds objects of the caller's, who must then get those and not copies.

A function that only computes from its arguments gives fresh arrays, even where Python's would be views.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import forms, private
from lazytensor.capture.callables import is_users
from lazytensor.capture.recipes import Recipes
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS, Block, Restart, is_number
from lazytensor.tensor.tensor import Tensor


def shared_parts(session: Session, result: Any) -> list[Any]:
    outer, found = session.outer, list[Any]()
    arrays = outer.copies.keys() | {id(x.tensor) for x in outer.inputs if isinstance(x.value, np.ndarray)}
    arrays |= session.arguments.keys() if session.has_visible_writes() else set()

    def is_shared(part: Any) -> bool:
        if type(part) is Block and not isinstance(part.element, forms.Array | forms.Number):
            return True  # its objects may be the caller's, or in another list too
        if isinstance(part, Tensor | np.ndarray | Block):  # a merge may have copied it
            return not is_number(part) and not arrays.isdisjoint(session.aliases.origins(session.owner(part)))
        origins = (
            session.aliases.identities([part]) if type(part) is list else [id(part)]
        )  # as of a table's row
        is_callers = any(x in outer.sources or x in outer.copies or x in session.rebuilt for x in origins)
        return is_callers and _can_change(part)

    def note(part: Any) -> bool:
        found.extend([part] * is_shared(part))
        return bool(found) and found[-1] is part

    leaves = tree.leaves(result, note)
    if objects := [
        x for x in leaves if not isinstance(x, (Tensor, np.ndarray, Block, *CONSTANTS)) and not is_shared(x)
    ]:
        found += filter(is_shared, Recipes(session).parts(objects))
    return found


def has_own_keys(session: Session, result: Any) -> bool:
    """Whether a dict in it has a key or a factory that the trace has made, and each call must make again."""
    dicts = [part for part in private.parts(result) if isinstance(part, dict)]
    held = tree.leaves([(*x, getattr(x, "default_factory", None)) for x in dicts], session.journal.knows)
    return any(map(session.journal.knows, held))


def _can_change(part: Any) -> bool:
    if dataclasses.is_dataclass(kind := type(part)):
        return is_users(kind) and not part.__dataclass_params__.frozen
    return isinstance(part, list | dict)


def take_by_reference(session: Session, parts: list[Any]) -> None:
    """Start again with the caller's own containers, if these are copies of some among the arguments."""
    blocks = [x for x in parts if type(x) is Block]
    parts = [*parts, *[x for block in blocks for x in forms.common_values(block.element)]]
    parts += [x for block in blocks for x, _ in session.aliases.origins(block).values()]
    if names := {session.rebuilt[id(x)] for x in parts if id(x) in session.rebuilt}:
        session.lessons.returned |= names
        raise Restart
