"""A list that a loop has built, on its way to a host call, which gets a list again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from lazytensor import tree
from lazytensor.capture import blocks, forms
from lazytensor.capture.values import Block, integer_node
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.deferred import Text, holds_tensors
from lazytensor.tensor.tensor import Tensor


class Packed(NamedTuple):
    """`make(parts)` gives the list, once the Tensors among the parts are arrays."""

    make: Callable[[Any], Any]
    parts: list[Any]


def packed(items: Sequence[Any], plain: Callable[[Any], Any]) -> Packed:
    elements, parts = list[forms.Form | None](), list[Any]()
    for item in items:
        if type(item) is Block:
            _check((block := blocks.with_columns(item)).element)
            elements.append(block.element)
            parts.append([*map(Tensor, block.columns), Tensor(integer_node(block.length))])
        else:
            elements.append(None)
            parts.append(plain(item))
    return Packed(functools.partial(_list, elements), parts)


def _check(form: forms.Form) -> None:
    if isinstance(form, forms.Window | forms.Broken) or (
        isinstance(form, forms.Same) and holds_tensors(form.value)
    ):
        raise LazyTensorError(
            f"{user_line()}: a host call cannot take the items that a loop has put in this list. Append "
            "numbers, or copies of arrays"
        )
    for part in [form.element] if isinstance(form, forms.Rows) else form.parts():
        _check(part)


def unpacked(value: Any) -> Any:
    def is_packed(x: Any) -> bool:
        return type(x) is Packed

    leaves, structure = tree.flatten(value, is_packed)
    if not any(map(is_packed, leaves)):
        return value
    return structure.unflatten([x.make(unpacked(x.parts)) if is_packed(x) else x for x in leaves])


def _list(elements: Sequence[forms.Form | None], parts: Sequence[Any]) -> list[Any]:
    pairs = zip(elements, parts, strict=True)
    return [x for element, part in pairs for x in ([part] if element is None else _rows(element, part))]


def _rows(element: forms.Form, arrays: Sequence[Any]) -> list[Any]:
    *columns, length = arrays
    count = min([int(length), *map(len, columns)])  # a trial's length is only a guess
    return [_value(element, iter([column[at] for column in columns])) for at in range(count)]


def _value(form: forms.Form, row: Iterator[Any]) -> Any:
    for _ in range(form.tags):
        next(row)
    if isinstance(form, forms.Number | forms.Array):
        return next(row).item() if isinstance(form, forms.Number) and form.is_weak else next(row)
    if isinstance(form, forms.Rows):
        return _rows(form.element, [next(row) for _ in form.slots])
    if isinstance(form, forms.Options):
        chosen = int(next(row))
        return [_value(option, row) for option in form.forms][chosen]
    parts = [_value(part, row) for part in form.parts()]
    if isinstance(form, forms.Listed):
        pairs = zip(form.children, parts, strict=True)
        return [x for child, part in pairs for x in (part if isinstance(child, forms.Rows) else [part])]
    found = form.layout.build(parts) if isinstance(form, forms.Record) else getattr(form, "value", None)
    return found.of(found.tensors) if type(found) is Text else found
