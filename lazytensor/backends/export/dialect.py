"""From the GNU C that the templates and the op table write to C99 that no compiler warns of."""

import re
import textwrap

import numpy as np

from lazytensor.backends import functions
from lazytensor.backends.c_kernel import as_comment
from lazytensor.graph.dtypes import Array

WIDTH = 110
_STANDARD_FORMS = {
    r"(?m)^ *#pragma (omp|GCC unroll) .*\n": "",
    r'__builtin_nanf\(""\)': "NAN",
    r'__builtin_nan\(""\)': "(double)NAN",
    r"__builtin_inff\(\)": "INFINITY",
    r"__builtin_inf\(\)": "(double)INFINITY",
    r"__builtin_": "",
}
_HEX_FLOAT = re.compile(r"\b(0x[0-9a-f.]+p[+-]\d+)(f?)\b")
_DECLARATION = re.compile(
    r" *(?:const )?(?:bool|char|float|double|u?int\d+_t) (?:\*const )?(\w+)(?:\[\d+\])?(?: = .*)?;"
)
_WORD = re.compile(r"\b[A-Za-z]\w*")


def standard(code: str, model: str) -> str:
    """The code in C99, with the model's name as the prefix of its functions and macros."""
    for pattern, replacement in _STANDARD_FORMS.items():
        code = re.sub(pattern, replacement, code)
    code = _HEX_FLOAT.sub(lambda found: _decimal(float.fromhex(found[1]), found[2]), code)
    return re.sub(r"\b(lt|LT)_", lambda found: f"{model if found[1] == 'lt' else model.upper()}_", code)


def _decimal(number: float, suffix: str) -> str:
    return literals(np.array([number], np.float32 if suffix else np.float64))[0]


def literals(values: Array) -> list[str]:
    """C for each element. A float is the shortest decimal that gives it back."""
    flat = values.reshape(-1)
    if flat.dtype.kind == "b":
        return ["1" if value else "0" for value in flat.tolist()]
    if flat.dtype.kind != "f":
        return [functions.literal(value, flat.dtype) for value in flat.tolist()]
    with np.printoptions(legacy=False):
        texts = flat.astype(str).tolist()
    named = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
    suffix = "f" if flat.itemsize == 4 else ""
    return [named.get(text) or text + suffix for text in texts]


def without_unused(body: str) -> str:
    """A function's body, less the variables that nothing mentions. No initialiser has a side effect."""
    kept: list[str] = []
    later: dict[int, set[str]] = {}  # by indentation, the words in the rest of each open block
    for line in filter(str.strip, reversed(body.splitlines())):
        depth = len(line) - len(line.lstrip())
        mentioned = later.setdefault(depth, set())
        for inner in [each for each in later if each > depth]:
            mentioned |= later.pop(inner)
        declared = _DECLARATION.fullmatch(line)
        if not declared or declared[1] in mentioned:
            kept.append(line)
            mentioned |= words(line)
            mentioned -= set(declared.groups() if declared else ())
    return "\n".join(reversed(kept))


def wrapped(line: str) -> str:
    """A call or a function's head, broken after commas where it is long."""
    indent = " " * (4 + len(line) - len(line.lstrip()))
    lines = [""]
    for piece in re.split(r"(?<=,) ", line):
        if lines[-1] and len(lines[-1]) + len(piece) >= WIDTH:
            lines.append(indent + piece)
        else:
            lines[-1] += f" {piece}" if lines[-1] else piece
    return "\n".join(lines)


def comment(text: str, indent: str = "") -> str:
    """Any text as a comment, over as many lines as it takes."""
    lines = textwrap.wrap(remark(text), WIDTH - 6 - len(indent), break_on_hyphens=False)
    return f"{indent}/* " + f"\n{indent}   ".join(lines) + " */"


def remark(text: str) -> str:
    """The text in ASCII that is safe within a comment."""
    return as_comment(text).encode("ascii", "xmlcharrefreplace").decode()


def words(code: str) -> set[str]:
    return set(_WORD.findall(code))


def string(text: str) -> str:
    """A string literal, in ASCII and free of trigraphs."""
    plain = [
        chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in text.encode(errors="replace")
    ]
    return f'"{"".join(plain)}"'
