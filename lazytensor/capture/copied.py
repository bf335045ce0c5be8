"""A trace has copies of the containers among its arguments, which would miss a write by another name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from lazytensor import tree
from lazytensor.capture.journal import namespace_of
from lazytensor.errors import LazyTensorError, Origin


def identity(value: Any) -> int:
    """The same for an object and its `__dict__`, since a write to one shows in the other."""
    return id(namespace if type(namespace := namespace_of(value)) is dict else value)


def can_change(container: Any) -> bool:
    """A subclass of tuple may take attributes."""
    return not isinstance(container, tuple) or bool(type(container).__dictoffset__)


def flatten(value: Any) -> tuple[list[Any], tree.Structure, set[int]]:
    """As `tree.flatten`, with the identities of the containers that can change."""
    parts: list[Any] = []

    def note(part: Any) -> bool:
        parts.append(part)
        return False

    leaves, structure = tree.flatten(value, note)
    others = {id(None), *map(id, leaves)}
    return leaves, structure, {identity(x) for x in parts if id(x) not in others and can_change(x)}


def containers(arguments: Iterable[tuple[str, Any]]) -> dict[int, str]:
    """By identity, the name of the argument that each is in."""
    return {key: name for name, value in arguments for key in flatten(value)[2]}


def refuse(label: str, line: Origin | None, parameter: str, holder: str) -> NoReturn:
    raise LazyTensorError(
        f"{line}: this changes {label}, which is in the argument {parameter!r}, by another name. "
        f"{holder} has a copy of that argument, which would miss the change. Pass a copy, or make the "
        "change outside the function"
    )
