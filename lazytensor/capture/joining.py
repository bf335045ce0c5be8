"""The form that fits the values of two paths, or of all the items of a list."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazytensor.capture import widening
from lazytensor.capture.forms import (
    Array,
    Broken,
    Form,
    Listed,
    Nothing,
    Number,
    Options,
    Record,
    Rows,
    Same,
    Window,
)
from lazytensor.capture.session import active
from lazytensor.capture.values import UNBOUND, is_frozen
from lazytensor.graph.dtypes import DType
from lazytensor.graph.shapes import ANY_LENGTH

_MAX_OPTIONS = 64


def options_of(form: Form) -> tuple[Form, ...]:
    if isinstance(form, Same) and isinstance(form.loose, Options):
        form = form.loose
    return form.forms if isinstance(form, Options) else () if isinstance(form, Nothing) else (form,)


def join(a: Form, b: Form, is_strict: bool = True) -> Form:
    """The form that fits the values of both. If `is_strict`, two types that behave differently have none."""
    if (a == b and not isinstance(a, Number)) or isinstance(b, Nothing):
        return a
    if isinstance(a, Nothing | Broken) or isinstance(b, Broken):
        return a if isinstance(a, Broken) else b
    forms, others = list(options_of(a)), options_of(b)
    if is_strict and len(forms) == len(others) == 1:
        return united(a, b) or Options((a, b))
    for form in others:
        at, found = fitting(forms, form) or (len(forms), form)
        forms[at : at + 1] = [found]
    if len(forms) > _MAX_OPTIONS:
        return Broken("too many different kinds of value")
    return forms[0] if len(forms) == 1 else Options(tuple(forms))


def fitting(options: Sequence[Form], form: Form) -> tuple[int, Form] | None:
    """The position of the option that takes `form` with the least change, and what it then becomes."""
    if form in options and not isinstance(form, Number):
        return options.index(form), form
    fits = [(at, united(option, form)) for at, option in enumerate(options)]
    found = [(at, x) for at, x in fits if x is not None and not isinstance(x, Broken)]

    def change(pair: tuple[int, Form]) -> tuple[bool, ...]:
        old, new = options[pair[0]], pair[1]
        return new.slots != old.slots, old != form, new != old  # a Number's bound may grow all the same

    return min(found, key=change, default=None)


def united(a: Form, b: Form) -> Form | None:
    """As `join`, or None if that takes a Choice."""
    if isinstance(a, Broken) or isinstance(b, Broken):
        return a if isinstance(a, Broken) else b
    if isinstance(a, Number) and isinstance(b, Number):
        return _numbers(a, b)
    if a == b:
        return a
    for kind in (Same, Window):
        if isinstance(a, kind) or isinstance(b, kind):
            first, second = (x.loose if isinstance(x, kind) else x for x in (a, b))
            return first and second and united(first, second)
    if isinstance(a, Number | Array) and isinstance(b, Number | Array):
        return _arrays(a, b)
    if isinstance(a, Record) and isinstance(b, Record) and a.layout == b.layout:
        return replace(a, children=tuple(map(join, a.children, b.children)))
    if isinstance(a, Listed) and isinstance(b, Listed):
        return _lists(a, b)
    if isinstance(a, Rows) and isinstance(b, Rows):
        capacity = None if a.capacity is None or b.capacity is None else max(a.capacity, b.capacity)
        length = a.length if a.length == b.length else None
        return _checked(
            Rows(join(a.element, b.element), capacity, length, a.is_queue or b.is_queue, a.grows or b.grows)
        )
    return None


def described(form: Form) -> str:
    if isinstance(form, Same | Window) and form.loose:
        return described(form.loose)
    if isinstance(form, Same):
        shown = repr(form.value)[:40] if is_frozen(form.value) else f"a {type(form.value).__name__}"
        return "unbound" if form.value is UNBOUND else shown
    if isinstance(form, Number):
        return f"a Python {type(form.dtype.type().item()).__name__}" if form.is_weak else str(form.dtype)
    return f"{form.dtype}{list(form.shape)}" if isinstance(form, Array) else "a container"


def _clash(a: Form, b: Form) -> Broken:
    return Broken(f"{described(a)}|{described(b)}")


def _is_narrow(a: DType, b: DType) -> bool:
    """Whether one wraps round so soon that it cannot be meant to stand for the other."""
    return any(x.kind in "iu" and x.itemsize < 4 and y.kind in "fc" for x, y in ((a, b), (b, a)))


def _numbers(a: Number, b: Number) -> Form | None:
    # What took a type in by way of a third still takes it, though the two alone would not unite.
    wider = next((x for x, y in ((a, b), (b, a)) if x.mixed and y.nature.types <= x.mixed.types), None)
    found, session = _widest(a, b) or wider, active()
    nature = a.nature.joined(b.nature)
    if not isinstance(found, Number) or len(nature.types) == 1:
        return replace(found, largest=max(a.largest, b.largest)) if isinstance(found, Number) else found
    sites = a.sites | b.sites
    if a.nature.types != b.nature.types:
        if session.hints[session.site].keeps_types:
            return None
        sites |= {session.site}
    limit = widening.largest_in(found.dtype)
    if found.dtype.kind in "fc" and any(x.example is not None and x.nature.largest > limit for x in (a, b)):
        return None
    session.has_widened = True
    is_counted = found.dtype.kind == "i" and found.dtype.itemsize >= 4  # which no bound would hold for long
    largest = limit if is_counted else min(nature.largest, limit)
    grown = 0 if int not in nature.types else nature.grown if is_counted else largest
    return Number(found.dtype, found.is_weak, None, nature._replace(largest=largest, grown=grown), sites)


def _widest(a: Number, b: Number) -> Form | None:
    if a.is_weak == b.is_weak and (a.is_weak or a.dtype == b.dtype):
        return Number(np.promote_types(a.dtype, b.dtype), a.is_weak)
    if _is_narrow(a.dtype, b.dtype) and not (a.is_weak or b.is_weak):
        return _clash(a, b)
    if a.is_weak == b.is_weak:
        return None
    python, fixed = (a, b) if a.is_weak else (b, a)
    dtype = np.result_type(python.dtype.type().item(), fixed.dtype)
    if (dtype.kind in "iu" and dtype.itemsize < 4) or dtype.kind == "u":
        limits = np.iinfo(dtype)
        if python.dtype.kind != "b" and not (
            python.example is not None and limits.min <= python.example <= limits.max
        ):
            return None
    if python.dtype.kind in "fc" and np.finfo(dtype).bits < 64 and not _holds(dtype, python.example):
        return None
    return None if _is_narrow(dtype, fixed.dtype) else Number(dtype, False)


def _holds(dtype: DType, number: Any) -> bool:
    with np.errstate(over="ignore"):
        return number is not None and bool(dtype.type(number).item() == number or number != number)


def _arrays(a: Number | Array, b: Number | Array) -> Form | None:
    first, second = (getattr(x, "shape", ()) for x in (a, b))
    if getattr(a, "is_weak", False) or getattr(b, "is_weak", False):
        if first or second:
            return None
        first_number, second_number = (x if isinstance(x, Number) else Number(x.dtype, False) for x in (a, b))
        return _numbers(first_number, second_number)
    if len(first) != len(second) or _is_narrow(a.dtype, b.dtype):
        return _clash(a, b)
    if a.dtype != b.dtype:
        return None
    if not (isinstance(a, Array) and isinstance(b, Array)):
        return Number(a.dtype, False)
    shape = tuple([x if x == y else ANY_LENGTH for x, y in zip(first, second, strict=True)])
    return Array(shape, a.dtype, a.in_c_order and b.in_c_order, a.tags)


def _checked(rows: Rows) -> Form:
    if any(ANY_LENGTH in shape for shape, _ in rows.element.slots):
        return Broken("a list of arrays whose lengths differ")
    return rows.element if isinstance(rows.element, Broken) else rows


def as_rows(form: Form) -> Rows | None:
    form = form.loose if isinstance(form, Same) and form.loose else form
    return form if isinstance(form, Rows) else None


def gathered(children: Sequence[Form]) -> Form:
    """The form of one Block for all these items of a list."""
    rows = [as_rows(child) or Rows(child, 1, 1) for child in children]
    capacities: list[Any] = [x.capacity for x in rows]
    lengths: list[Any] = [x.length for x in rows]
    found = Rows(
        functools.reduce(join, [Nothing(), *[x.element for x in rows]]),
        None if None in capacities else sum(capacities),
        None if None in lengths else sum(lengths),
        bool(rows) and rows[0].is_queue,
        any(x.grows for x in rows),
    )
    return _checked(found)


def _lists(a: Listed, b: Listed) -> Form:
    pairs = list(zip(a.children, b.children, strict=False))
    if len(a.children) == len(b.children) and all(
        (as_rows(x) is None) == (as_rows(y) is None) for x, y in pairs
    ):
        return replace(a, children=tuple([join(x, y) for x, y in pairs]))
    shared = next((at for at, (x, y) in enumerate(pairs) if x != y or isinstance(x, Rows)), len(pairs))
    rest = join(gathered(a.children[shared:]), gathered(b.children[shared:]))
    return replace(a, children=(*a.children[:shared], rest))
