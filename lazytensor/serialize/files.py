"""The `.lt` file format, which docs/file-format.md specifies. A file once written must load for good."""

import os
from typing import Any

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.serialize import container, interface
from lazytensor.serialize.blueprint import Blueprint
from lazytensor.serialize.records import Refused, parsed, rendered


def save(blueprint: Blueprint, path: str | os.PathLike[Any]) -> None:
    try:
        document, arrays = interface.written(blueprint)
        text = rendered(document)
        interface.read(parsed(text), arrays, trusted=True)  # so that no file is written that would not load
    except Refused as refusal:
        raise LazyTensorError(f"{user_line()}: cannot save this program: {refusal}") from None
    container.write(os.fsdecode(path), text, arrays)


def load(path: str | os.PathLike[Any], trusted: bool) -> Blueprint:
    name = os.fsdecode(path)
    try:
        text, arrays = container.read(name)
        return interface.read(parsed(text), arrays, trusted)
    except Refused as refusal:
        raise LazyTensorError(f"{user_line()}: {name!r} {refusal.verdict}: {refusal}") from None
    except MemoryError:
        raise MemoryError(f"{user_line()}: there is not enough memory to load {name!r}") from None
