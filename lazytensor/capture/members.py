"""The places in objects and dicts, whether the trace has made those or they are outer."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from lazytensor.capture import private, records
from lazytensor.capture.branches import Undecided, definite
from lazytensor.capture.journal import Attribute, Entry, Place, Variable, dict_class
from lazytensor.capture.session import active
from lazytensor.capture.values import ATOMS, CONSTANTS, UNBOUND, Choice, RunTimeObject, is_number
from lazytensor.errors import LazyTensorError, Refusal, user_line
from lazytensor.tensor.evaluation import read_value
from lazytensor.tensor.tensor import Tensor, is_scalar, is_weak


def attribute(owner: Any, name: str) -> Place:
    session = active()
    if isinstance(owner, ModuleType):
        return session.outer.variable(vars(owner), name)
    owner = session.outer.holder(owner)
    is_outer = session.is_outer(owner) or (isinstance(owner, CONSTANTS) and not session.journal.knows(owner))
    return session.outer.shadows.attribute(owner, name) if is_outer else Attribute(owner, name)


def entry(owner: dict[Any, Any], key: Any) -> Place:
    session = active()
    if session.is_outer(owner):
        return session.outer.shadows.entry(owner, key)
    holder = session.namespaces.get(id(owner)) if type(key) is str else None
    return Entry(owner, key) if holder is None else Attribute(holder, key)


def cell(found: Any, name: str) -> Place:
    session = active()
    variable: Variable | None = session.cells.get(id(found))
    return variable or session.outer.shadows.cell(found, name)


def bound(value: Any) -> Any:
    """The value of a place, which is either UNBOUND or surely not."""
    value = active().present(value)
    if type(value) is Choice and any(option is UNBOUND for option in value.options):
        raise Undecided(value)
    return value


def decided(place: Place) -> Any:
    """As `bound`. A list that is there on this path stays in the place, so that a merge keeps the two one."""
    found = bound(held := place.get())
    if type(held) is Choice and type(found) is list and any(x is UNBOUND for x in held.options):
        active().journal.write(place, found)
    return found


def keys(owner: dict[Any, Any]) -> list[Any]:
    found, arrivals = unordered_keys(owner), active().orders.open(owner)
    return list(definite(arrivals.order(found))) if arrivals else found


def unordered_keys(owner: dict[Any, Any]) -> list[Any]:
    session = active()
    if session.is_outer(owner):
        candidates, written = session.outer.listings.keys(owner), session.outer.shadows.written_items(owner)
        return [
            key for key in candidates if key not in written or bound(entry(owner, key).get()) is not UNBOUND
        ]
    found = dict_class(owner).items(owner)
    return [key for key, value in found if type(value) is not Choice or bound(value) is not UNBOUND]


def copy_undecided(source: dict[Any, Any], target: dict[Any, Any]) -> bool:
    """Fill a new dict from one whose keys only the run knows, with no branch on them. Tell if it could."""
    session, arrivals = active(), active().orders.open(source)
    if arrivals is None or len(target) or session.is_outer(target) or session.journal.is_older(target):
        return False
    names = (
        session.outer.listings.keys(source)
        if session.is_outer(source)
        else list(dict_class(source).keys(source))
    )
    for key in names:
        Entry(target, key).set(entry(source, key).get())
    session.orders.of(target).adopt(names, arrivals.stamps(names))
    return True


def factory_of(owner: dict[Any, Any]) -> Any:
    if not isinstance(owner, collections.defaultdict):
        return None
    source = active().outer.sources.get(id(owner))
    return active().outer.part(owner, source, "default_factory") if source else owner.default_factory


def pairs(owner: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return [(key, entry(owner, key).get()) for key in keys(owner)]


def set_keys(owner: Any, items: Callable[[], Any]) -> list[Any]:
    """Items for a set, as Python's own values. If no unrolling would tell them, the set becomes a Table."""
    try:
        return list(map(hashable, items()))
    except Refusal as error:
        if not active().unrollable.issuperset(getattr(error, "unknown", None) or [None]):
            active().make_table(owner)
        raise


def hashable(key: Any) -> Any:
    """A key of a dict or a set, which Python must be able to read."""
    if type(key) in ATOMS:
        return key
    key = definite(key)
    if isinstance(key, Tensor) and is_scalar(key):
        value = read_value(key, "a key of a dict or set")
        return value.item() if is_weak(key) else value[()]
    if isinstance(key, tuple):
        parts = list(map(hashable, key))
        return key if all(map(operator.is_, parts, key)) else tuple.__new__(type(key), parts)
    session = active()
    if isinstance(key, RunTimeObject):
        raise LazyTensorError(
            f"{user_line()}: what a host call gives is known only at run time, so it cannot be a key. Make "
            "that call outside the function, and pass the key in"
        )
    if getattr(type(key), "__hash__", None) is object.__hash__:  # so that a copy is another key
        session.take_by_reference(key := private.behind(session, key))
        private.refuse_identity(session, key)
        session.merges.check_identity(session.owner(key))
    if session.is_outer(key):
        session.outer.pin(key)
        _guard_hash(key)
    return key


def _guard_hash(key: Any) -> None:
    """Python will hash the real object, so the attributes that decide that must be as the trace has them."""
    own = set(records.attribute_names(key))
    for method in (type(key).__hash__, type(key).__eq__):
        if names := own.intersection(method.__code__.co_names if type(method) is FunctionType else ()):
            for place in [attribute(key, name) for name in sorted(names)]:
                if getattr(place, "is_written", False):
                    raise LazyTensorError(
                        f"{user_line()}: this key's hash would miss the earlier write to {place.label}. Use "
                        "a tuple of its values as the key"
                    )
                if is_number(value := place.get()):
                    hashable(value)
            return
