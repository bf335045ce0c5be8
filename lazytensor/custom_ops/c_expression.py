"""Checking the C of a custom op, so that a mistake in it never reaches the compiler."""

import importlib
import math
import re
from collections.abc import Sequence
from typing import Any

from lazytensor.errors import LazyTensorError

_REAL_FUNCTIONS = {
    1: "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lgamma log "
    "log10 log1p log2 logb nearbyint rint round sin sinh sqrt tan tanh tgamma trunc",
    2: "atan2 copysign fdim fmax fmin fmod hypot ldexp nextafter pow remainder scalbn",
    3: "fma",
}
_INTEGER_FUNCTIONS = {1: "ilogb llrint llround lrint lround"}
# These macros give integers, and need floating-point arguments.
_TESTS = {
    1: "isfinite isinf isnan isnormal signbit",
    2: "isgreater isgreaterequal isless islessequal islessgreater isunordered",
}
# Each function's number of arguments, and whether it gives a float.
_FUNCTIONS = {
    name + suffix: (arity, table is _REAL_FUNCTIONS)
    for table in (_REAL_FUNCTIONS, _INTEGER_FUNCTIONS, _TESTS)
    for arity, names in table.items()
    for name in names.split()
    for suffix in ([""] if table is _TESTS else ["", "f"])
}
_FLOAT_MACROS = ("INFINITY", "NAN", "HUGE_VAL", "HUGE_VALF")
# Strict C99 does not define these, so they are written out.
_CONSTANTS = {
    "M_E": math.e,
    "M_LN2": math.log(2),
    "M_LN10": math.log(10),
    "M_LOG2E": math.log2(math.e),
    "M_LOG10E": math.log10(math.e),
    "M_PI": math.pi,
    "M_PI_2": math.pi / 2,
    "M_PI_4": math.pi / 4,
    "M_1_PI": 1 / math.pi,
    "M_2_PI": 2 / math.pi,
    "M_2_SQRTPI": 2 / math.sqrt(math.pi),
    "M_SQRT2": math.sqrt(2),
    "M_SQRT1_2": math.sqrt(0.5),
}
_SIZED_TYPES = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES = {"float", "double", "int", "long", "long long", "unsigned", "unsigned int", *_SIZED_TYPES}
_TYPE_WORDS = {word for name in _TYPES for word in name.split()}

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_WORD = re.compile(r"(?P<number>\.?\d(?:[eEpP][+-]|[\w.])*)|\w+")
_STRAY = re.compile(r"[^\w .,()?:+\-*/%<>=!&|^~]")


class CExpression:
    """One C expression of named operands, which may call `<math.h>` and has no side effect.

    `template` is its text with `{0}`, `{1}`, ... for the operands.
    """

    def __init__(self, owner: str, source: str, operands: Sequence[str]) -> None:
        self._owner, self._source, self._operands = owner, source, list(operands)
        text = " ".join(_COMMENT.sub(" ", source).split())
        if stray := _STRAY.search(text):
            raise self._error(f"holds {stray[0]!r}, but must be one arithmetic expression")
        self.template = _WORD.sub(self._translated, text)
        self._tree = self._parsed(self.template.format(*["operand"] * len(operands)))
        self.check(floats=None)

    def check(self, floats: bool | None) -> None:
        """Raise unless the expression is valid for float operands, integer ones, or (None) one of them."""
        self._is_float(self._tree, floats)

    def _error(self, problem: str) -> LazyTensorError:
        return LazyTensorError(f"custom_op {self._owner!r}: the C expression {self._source!r} {problem}")

    def _translated(self, match: re.Match[str]) -> str:
        word = match[0]
        if word in self._operands:
            return f"({{{self._operands.index(word)}}})"
        if word in _CONSTANTS:
            return _CONSTANTS[word].hex()
        if match["number"] or word in _FUNCTIONS or word in _FLOAT_MACROS or word in _TYPE_WORDS:
            return word
        hint = f": write f{word}" if f"f{word}" in _FUNCTIONS else ""
        operands = ", ".join(self._operands)
        raise self._error(f"uses {word!r}, which is neither an operand ({operands}) nor in <math.h>{hint}")

    def _parsed(self, text: str) -> Any:
        c_parser = importlib.import_module("pycparser.c_parser")  # only custom ops need it

        types = "".join(f"typedef int {name};" for name in _SIZED_TYPES)
        try:
            unit = c_parser.CParser().parse(f"{types} double f(void) {{ return {text}; }}")
        except (c_parser.ParseError, ValueError):
            raise self._error("is not valid C: check its operators and brackets") from None
        except RecursionError:
            raise self._error("is nested too deeply: split it into several ops") from None
        return unit.ext[-1].body.block_items[0].expr

    def _is_float(self, part: Any, floats: bool | None) -> bool | None:
        """Whether a part of the expression is a float. None if that depends on the operands."""
        kind = type(part).__name__
        if kind == "Constant":
            return "int" not in part.type
        if kind == "ID" and part.name not in _FUNCTIONS:
            return floats if part.name == "operand" else True
        if kind == "Cast" and (name := _type_name(part.to_type)) in _TYPES:
            self._is_float(part.expr, floats)
            return name in ("float", "double")
        if kind == "FuncCall" and getattr(part.name, "name", None) in _FUNCTIONS:
            return self._call_is_float(part.name.name, part.args.exprs if part.args else [], floats)
        if kind == "TernaryOp":
            self._is_float(part.cond, floats)
            return self._operation_is_float("?", [part.iftrue, part.iffalse], floats)
        if kind == "BinaryOp":
            return self._operation_is_float(part.op, [part.left, part.right], floats)
        if kind == "UnaryOp" and part.op in ("+", "-", "!", "~"):
            return self._operation_is_float(part.op, [part.expr], floats)
        hint = ": write pow(a, b) for a ** b" if "**" in self._source else ""
        raise self._error(f"may only compute a value with C's operators and calls to <math.h>{hint}")

    def _call_is_float(self, name: str, arguments: Sequence[Any], floats: bool | None) -> bool:
        arity, gives_float = _FUNCTIONS[name]
        if len(arguments) != arity:
            raise self._error(f"calls {name} with {len(arguments)} arguments, but it takes {arity}")
        kinds = [self._is_float(argument, floats) for argument in arguments]
        if False in kinds and name in _TESTS.get(arity, "").split():
            raise self._error(f"calls {name} on an integer: cast it, as in (double)a")
        return gives_float

    def _operation_is_float(self, symbol: str, parts: Sequence[Any], floats: bool | None) -> bool | None:
        kinds = [self._is_float(part, floats) for part in parts]
        if symbol in ("+", "-", "*", "/", "?"):
            return True if True in kinds else None if None in kinds else False
        if True in kinds and symbol in ("%", "&", "|", "^", "~", "<<", ">>"):
            fix = {"%": "write fmod(a, b)", "^": "write pow(a, b)"}.get(symbol, "pass integer arrays")
            raise self._error(f"applies {symbol} to a float: {fix}")
        return False


def _type_name(declared: Any) -> str | None:
    """The type in a cast, unless it is a pointer or a function."""
    plain = type(declared.type).__name__ == "TypeDecl"
    return " ".join(declared.type.type.names) if plain else None
