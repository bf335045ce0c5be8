"""Guards that what a trace writes is not, in a later call, something else that it reads."""

from typing import Any

from lazytensor.capture.arrays import base_of
from lazytensor.capture.copied import identity
from lazytensor.capture.guards import Source
from lazytensor.capture.outer import Outer
from lazytensor.capture.values import Restart


def guard(outer: Outer) -> None:
    _guard_arrays(outer)
    _guard_objects(outer)


def _guard_arrays(outer: Outer) -> None:
    arrays = outer.arrays()
    for source, array, _ in [row for row in arrays if row[2]]:
        for other, value, _ in [row for row in arrays if row[0] is not source]:
            outer.guards.require(f"{source.name} is not {other.name}")
            paths = {x.path for x, y in ((source, array), (other, value)) if y.base is not None}
            if base_of(array) is base_of(value) and paths - outer.lessons.overlapping:
                outer.lessons.overlapping |= paths
                raise Restart


def _guard_objects(outer: Outer) -> None:
    written = {id(x.owner) for x in outer.shadows.values() if x.is_written} | set(outer.listings.tails)
    written |= outer.changes.keys()
    written |= {id(x.original) for x in outer.copies.values() if id(x.copy) in outer.lines}
    for value, source, _ in [outer.objects[key] for key in written if key in outer.objects]:
        for other, theirs, _ in outer.objects.values():
            if type(other) is type(value) and other is not value:
                outer.guards.require(f"{source.name} is not {theirs.name}")
            elif type(other) is dict:
                _guard_namespace(outer, value, source, other, theirs)
            elif type(value) is dict:
                _guard_namespace(outer, other, theirs, value, source)


def _guard_namespace(outer: Outer, owner: Any, source: Source, items: dict[Any, Any], theirs: Source) -> None:
    """Whether a dict is the `__dict__` of an object. That of a module, which is a root, never is."""
    if id(owner) in outer.sources and theirs.path != id(items) and identity(owner) != id(owner):
        outer.guards.require(f"({source.name}.__dict__ is {theirs.name}) is {vars(owner) is items}")
