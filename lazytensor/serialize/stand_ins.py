"""What a loaded Program has in place of its author's classes."""

import collections
import copyreg
import dataclasses
import functools
import keyword
import unicodedata
from typing import Any

from lazytensor.tree import StandIn


@functools.lru_cache(maxsize=256)
def stand_in(name: str, is_tuple: bool, fields: tuple[str, ...], static: tuple[str, ...]) -> Any:
    """A named tuple or dataclass with these fields. Nothing but plain identifiers is let in."""
    names = (*fields, *static)
    for each in names:
        if not _is_plain(each):
            raise ValueError(f"{each!r} is not a plain field name")
    if len(set(names)) < len(names) or not name.isprintable():
        raise ValueError("its name or fields are not valid")
    namespace: dict[str, Any] = {"__recipe__": (name, is_tuple, fields, static), "__module__": __name__}
    if is_tuple:
        # The author's own fields may have been renamed, to _1 and the like.
        base = collections.namedtuple("Fields", fields, rename=True)  # type: ignore[misc]
        return StandIn(name, (base,), {**namespace, "__slots__": ()})
    specs = {each: dataclasses.field(metadata={"static": each in static}) for each in names}
    made = StandIn(name, (), {**specs, **namespace, "__annotations__": dict.fromkeys(names, Any)})
    return dataclasses.dataclass(made)


def _is_plain(name: Any) -> bool:
    """Whether Python reads it as just this identifier, and gives it no special meaning."""
    if not (isinstance(name, str) and name.isidentifier() and unicodedata.is_normalized("NFKC", name)):
        return False
    return not keyword.iskeyword(name) and not name.startswith("__")


def _recipe_of(kind: Any) -> tuple[Any, ...]:
    return stand_in, kind.__recipe__


copyreg.pickle(StandIn, _recipe_of)
