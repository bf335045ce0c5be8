"""Untrusted JSON: each field is taken by its type, and none may be left over."""

import json
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")
JsonObject = dict[str, Any]

LARGEST_INTEGER = 2**63 - 1


class Refused(Exception):
    """What the format cannot hold. `verdict` is what that says of a file."""

    def __init__(self, reason: str, verdict: str = "is not a valid lazytensor program") -> None:
        super().__init__(reason)
        self.verdict = verdict


def check(holds: object, reason: str) -> None:
    if not holds:
        raise Refused(reason)


def typed(value: Any, kind: type[T], what: str) -> T:
    """`value`, if it has just that type: a bool is no int."""
    if type(value) is not kind:
        raise Refused(f"{what} must be of type {kind.__name__}, not {reprlib.repr(value)}")
    if isinstance(value, str):
        check(value.encode(errors="replace").decode() == value, f"{what} is not Unicode text")
    return value


def within(value: Any, what: str, end: int = LARGEST_INTEGER + 1, start: int = 0) -> int:
    number = typed(value, int, what)
    if not start <= number < end:
        raise Refused(f"{what} is {reprlib.repr(number)}, which is outside [{start}, {end})")
    return number


def item(items: Sequence[T], position: Any, what: str) -> T:
    return items[within(position, what, len(items))]


class Record:
    """A JSON object, whose fields are removed as they are read."""

    def __init__(self, value: Any, what: str) -> None:
        self._fields, self._what = dict(typed(value, dict, what)), what

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def any(self, name: str) -> Any:
        check(name in self._fields, f"{self._what} lacks {name!r}")
        return self._fields.pop(name)

    def get(self, name: str, kind: type[T]) -> T:
        return typed(self.any(name), kind, name)

    def optional(self, name: str, kind: type[T]) -> T | None:
        value = self.any(name)
        return None if value is None else typed(value, kind, name)

    def within(self, name: str, end: int = LARGEST_INTEGER + 1) -> int:
        return within(self.any(name), name, end)

    def items(self, name: str, among: Sequence[T]) -> list[T]:
        """What a list of positions refers to."""
        return [item(among, position, f"one of {name}") for position in self.get(name, list)]

    def choice(self, name: str, table: Mapping[str, T]) -> T:
        text = self.get(name, str)
        check(text in table, f"the format has no {name} {reprlib.repr(text)}")
        return table[text]

    def one_of(self, name: str, allowed: Iterable[str]) -> str:
        return self.choice(name, {text: text for text in allowed})

    def close(self) -> None:
        if self._fields:
            raise Refused(f"{self._what} has the unknown field {reprlib.repr(next(iter(self._fields)))}")


def parsed(text: bytes) -> Any:
    try:
        return json.loads(text.decode(), object_pairs_hook=_without_repeats, parse_constant=_no_constant)
    except RecursionError:
        raise Refused("its JSON is nested too deeply") from None
    except ValueError as error:
        raise Refused(f"its JSON cannot be read ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    check(len(fields) == len(pairs), "a JSON object has the same field twice")
    return fields


def _no_constant(text: str) -> NoReturn:
    raise Refused(f"{text} is not a JSON number")


def rendered(document: Mapping[str, Any]) -> bytes:
    """The document with each row of its tables on a line, for people and for diffs."""

    def table(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value)

    return ("{\n" + ",\n".join(f'"{name}": {table(x)}' for name, x in document.items()) + "\n}\n").encode()
