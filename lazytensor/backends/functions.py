"""Scalars in C: type names, exact literals, the op table's expressions and the functions that they call."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from lazytensor.graph.dtypes import SUPPORTED, DType
from lazytensor.runtime import templates


def c_type(dtype: DType) -> str:
    """The C type that holds `dtype`."""
    if dtype.kind == "b":
        return "bool"
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return f"{'u' if dtype.kind == 'u' else ''}int{8 * dtype.itemsize}_t"


def tag(dtype: DType) -> str:
    """The suffix of the C functions that take `dtype`: b8, i32, f64 and so on."""
    return f"{dtype.kind}{8 * dtype.itemsize}"


def literal(value: Any, dtype: DType) -> str:
    """C for exactly `value` rounded to `dtype`, safe beside any operator."""
    number = dtype.type(value).item()
    if dtype.kind == "b":
        return "true" if number else "false"
    if dtype.kind == "u":
        return f"{number}{'ull' if dtype.itemsize == 8 else 'u'}"
    if dtype.kind == "i":
        if dtype.itemsize >= 4 and number == np.iinfo(dtype).min:
            return f"({number + 1} - 1)"  # its magnitude does not fit the type
        return f"({number})" if number < 0 else str(number)
    magnitude = _float_literal(abs(number), _float_suffix(dtype))
    return f"(-{magnitude})" if math.copysign(1, number) < 0 else magnitude


def _float_literal(magnitude: float, suffix: str) -> str:
    if math.isnan(magnitude):
        return f'__builtin_nan{suffix}("")'
    if math.isinf(magnitude):
        return f"__builtin_inf{suffix}()"
    if magnitude < 1e9 and (magnitude * 64).is_integer():  # its decimal is short and exact
        return repr(magnitude) + suffix
    return re.sub(r"\.?0*p", "p", magnitude.hex()) + suffix


def _float_suffix(dtype: DType) -> str:
    return "f" if dtype.itemsize == 4 else ""


def _wrapping_type(dtype: DType) -> str:
    # A narrower unsigned type would be promoted to int, where overflow is undefined.
    return "uint64_t" if dtype.itemsize == 8 else "uint32_t"


def expression(template: str, operands: Sequence[str], operand_dtype: DType, result_dtype: DType) -> str:
    """One of the op table's C expressions, applied to `operands`, which are plain names or literals."""
    return template.format(
        *operands,
        T=c_type(result_dtype),
        U=_wrapping_type(result_dtype),
        t=tag(operand_dtype),
        r=tag(result_dtype),
    )


_DTYPES = {tag(dtype): dtype for dtype in SUPPORTED}
_CALL = re.compile(rf"\blt_(\w+)_({'|'.join(_DTYPES)})\s*\(")


def definitions(text: str, portable: bool = False) -> str:
    """The C of every `lt_NAME_TAG` function that `text` calls, directly or not, with callees first.

    Each is behind an include guard, so the definitions for several kernels may share a file. The `portable`
    ones are for an exported model: they have no guards and no prelude, and its own forms take precedence.
    """
    seen: set[tuple[str, str]] = set()
    sources: list[str] = []

    def define_callees(caller: str) -> None:
        for call in _CALL.findall(caller):
            if call not in seen:
                seen.add(call)
                source = _definition(*call, portable)
                if source is not None:
                    define_callees(source)
                    sources.append(source)

    define_callees(text)
    return "\n".join([_prelude(), *sources] if sources and not portable else sources)


@lru_cache(maxsize=1)
def _prelude() -> str:
    return templates.render("c/functions/prelude.h.j2")


@lru_cache(maxsize=1024)
def _definition(name: str, dtype_tag: str, portable: bool) -> str | None:
    paths = [f"c/export/functions/{name}.c.j2"] * portable + [f"c/functions/{name}.c.j2"]
    path = next(filter(templates.exists, paths), None)
    if path is None:
        return None
    source = templates.render(path, portable=portable, **_template_names(_DTYPES[dtype_tag]))
    if portable:
        return source
    return templates.render("c/functions/guard.h.j2", name=f"{name}_{dtype_tag}", source=source)


def _template_names(dtype: DType) -> dict[str, Any]:
    """What a function's template may say about its dtype."""
    width = 8 * dtype.itemsize
    names: dict[str, Any] = {
        "T": c_type(dtype),
        "M": "uint8_t" if dtype.kind == "b" else c_type(dtype),  # as an element of an array
        "t": tag(dtype),
        "U": _wrapping_type(dtype),
        "I": f"int{width}_t",
        "kind": dtype.kind,
        "width": width,
        "num": partial(literal, dtype=dtype),
    }
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        names |= {
            "f": _float_suffix(dtype),
            "mantissa": limits.nmant,  # the stored bits, without the leading one
            "bias": limits.maxexp - 1,
            "inf": literal(math.inf, dtype),
            "nan": literal(math.nan, dtype),
        }
    return names
