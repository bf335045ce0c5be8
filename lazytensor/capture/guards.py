"""The one function that checks all that a trace read, and fetches what has become a run-time input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lazytensor.capture.journal import own_attribute
from lazytensor.capture.values import UNBOUND, Restart, is_same

State = tuple[tuple[Any, ...], tuple[Any, ...]]  # the inputs, and the objects that effects need
Check = Callable[..., State | None]  # of a call's static arguments. It gives None if a guard fails

_HELPERS = {"UNBOUND": UNBOUND, "is_same": is_same, "own_attribute": own_attribute, "array": np.array}


class Source(NamedTuple):
    """Where an outer value comes from."""

    name: str  # of its variable in the checking function
    path: Hashable  # the same in every trace
    label: str  # as the user would write it
    varies: bool = False  # it is expected to differ from call to call


@dataclass
class Lessons:
    """What the traces of one function have learnt about outer values, by their paths."""

    seen: dict[Hashable, Any] = field(default_factory=dict)
    changes: Counter[Hashable] = field(default_factory=Counter)
    inputs: set[Hashable] = field(default_factory=set)
    pinned: set[Hashable] = field(default_factory=set)  # Python needs their values
    copied: set[Hashable] = field(
        default_factory=set
    )  # lists that are changed in other ways than by appending
    overlapping: set[Hashable] = field(default_factory=set)  # views of memory that is written
    conditional: set[Hashable] = field(default_factory=set)  # numbers that some paths do not assign to
    by_reference: set[str] = field(
        default_factory=set
    )  # the parameters whose containers are written to or kept
    returned: set[str] = field(default_factory=set)  # and those whose containers are returned
    # The parameters that get the user's objects with `__array__`, and whether those have to be converted.
    array_likes: dict[str, bool] = field(default_factory=dict)
    needs_layout: bool = False  # it writes through a reshape, which only some arguments' layouts allow
    passes_writes: bool = False  # between an array and its merged copies
    tags: int = 0  # OBJECTS or VIEWS, if it stores copies that may stand for those
    unrolls: bool = False  # its user cannot take the loops that it compiles
    changed: list[tuple[Hashable, str]] = field(default_factory=list)  # since the last trace, with labels

    def try_object(self, parameter: str) -> None:
        """Start again with the object itself, unless that has failed."""
        if parameter not in self.array_likes:
            self.array_likes[parameter] = False
            self.by_reference.add(parameter)
            raise Restart

    def convert_objects(self) -> None:
        """Start again with the arrays of those objects, if the function may have taken them for arrays."""
        if parameters := [name for name, is_converted in self.array_likes.items() if not is_converted]:
            self.array_likes |= dict.fromkeys(parameters, True)
            self.by_reference.difference_update(parameters)
            raise Restart

    def cause(self) -> str:
        """Why there was a new trace. What has become an input will not cause another."""
        lasting = [x for x in self.changed if x[0] in self.pinned] or self.changed
        path, label = lasting[-1] if lasting else (0, "outer state that it reads")
        return label if path is None else f"{label} changed"

    def observe(self, source: Source, fingerprint: Any) -> int:
        """Note a value, and give the number of times that it has changed."""
        if not is_same(self.seen.setdefault(source.path, fingerprint), fingerprint):
            self.seen[source.path] = fingerprint
            self.changes[source.path] += 1
            self.changed.append((source.path, source.label))
        return self.changes[source.path]


class Guards:
    """The checking function as it is being written. Users' names and values reach it only as constants."""

    def __init__(self, arguments: int) -> None:
        self._parameters = [f"a{position}" for position in range(arguments)]
        self._static: set[int] = set()
        self._lines: dict[str, None] = {}
        self._constants: dict[int, tuple[str, Any]] = {}
        self._inputs: list[tuple[str, Any]] = []
        self._references: dict[str, tuple[int, Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines or self._references)

    def argument(self, position: int, label: str, varies: bool) -> Source:
        if label:  # which only a static one is given
            self._static.add(position)
        return Source(self._parameters[position], ("argument", label), label, varies)

    def run_time_argument(self, position: int, label: str) -> Source:
        """`position` counts only those that are not static."""
        names = [name for at, name in enumerate(self._parameters) if at not in self._static]
        return Source(names[position], ("argument", label), label, True)

    def constant(self, value: Any) -> str:
        return self._constants.setdefault(id(value), (f"c{len(self._constants)}", value))[0]

    def root(self, value: Any, label: str) -> Source:
        return Source(self.constant(value), id(value), label)

    def read(self, parent: Source, expression: str, step: Hashable, label: str) -> Source:
        """The source of `expression`, in which `{}` is the parent."""
        name = f"v{len(self._lines)}"
        self._lines[f"{name} = {expression.replace('{}', parent.name)}"] = None
        return Source(name, (parent.path, step), label, parent.varies)

    def require(self, condition: str) -> None:
        self._lines[f"if not ({condition}): return None"] = None

    def require_same(self, source: Source, value: Any) -> None:
        name = self.constant(value)
        self.require(f"{source.name} is {name} or is_same({source.name}, {name})")

    def require_entry(self, table: Mapping[Any, Any], key: Any) -> None:
        """That it stays the object that it is now, or missing."""
        self.require("{}.get({}) is {}".format(*map(self.constant, (table, key, table.get(key)))))

    def require_type(self, source: Source, kind: type) -> None:
        self.require(f"type({source.name}) is {self.constant(kind)}")

    def add_input(self, expression: str, value: Any) -> None:
        self._inputs.append((expression, value))

    def reference(self, source: Source, value: Any) -> int:
        """The position at which the check gives this value."""
        return self._references.setdefault(source.name, (len(self._references), value))[0]

    @property
    def state(self) -> State:
        """What the check would give for the call being traced."""
        return tuple([x for _, x in self._inputs]), tuple([x for _, x in self._references.values()])

    def compiled(self) -> Check:
        lines = [
            f"def check({', '.join(self._parameters)}):",
            "    try:",
            *[f"        {line}" for line in self._lines],
            f"        return {_tuple([x for x, _ in self._inputs])}, {_tuple(list(self._references))}",
            "    except Exception:",  # the new trace will meet it, at the user's line
            "        return None",
        ]
        namespace: dict[str, Any] = {**_HELPERS, **dict(self._constants.values())}
        exec(compile("\n".join(lines), __file__ + ":check", "exec"), namespace)
        check: Check = namespace.pop("check")
        return check


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
