"""The words of the format, and what each accepts. A new word takes a new format, and none ever changes.

An operation's word is also its name in the op tables. Should such a row be renamed, translate it here.
"""

from typing import NamedTuple

from numpy.linalg import LinAlgError

from lazytensor.errors import LazyTensorError
from lazytensor.graph.dtypes import supported

DTYPES = {
    name: supported(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float32", "float64", "complex64", "complex128"),
    )
}
DTYPE_WORDS = {dtype: name for name, dtype in DTYPES.items()}

ALIGNMENT = 16  # of each array in arrays.bin
MAX_AXES = 64
MAX_ELEMENTS = 2**56  # so that no count of bytes overflows
MAX_NESTING = 64  # of graphs within graphs
MAX_SHARING = 256  # how many times its own size a file's graphs may have between them


class Operands(NamedTuple):
    """How many an operation takes. They have one dtype, of one of these NumPy kinds."""

    arity: int
    kinds: str


_ELEMENTWISE = {
    Operands(1, "biufc"): "copy stop_gradient abs isnan isinf isfinite",
    Operands(
        2, "biufc"
    ): "add multiply maximum minimum equal not_equal less less_equal greater greater_equal",
    Operands(3, "biufc"): "where",  # but the first is bool
    Operands(1, "iufc"): "negative positive sign square reciprocal",
    Operands(2, "iufc"): "subtract pow",
    Operands(1, "biuf"): "floor ceil trunc",
    Operands(2, "iuf"): "floor_divide remainder",
    Operands(1, "fc"): "rint sqrt exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan "
    "sinh cosh tanh asinh acosh atanh",
    Operands(2, "fc"): "divide chain absorb",
    Operands(1, "f"): "signbit sigmoid expit erf erfc ndtr log_ndtr log_ndtr_slope logit gammaln digamma",
    Operands(2, "f"): "copysign nextafter logaddexp hypot atan2 complex",
    Operands(1, "c"): "real imag conj",
    Operands(1, "b"): "logical_not",
    Operands(2, "b"): "logical_and logical_or logical_xor",
    Operands(1, "biu"): "bitwise_invert",
    Operands(2, "biu"): "bitwise_and bitwise_or bitwise_xor",
    Operands(2, "iu"): "bitwise_left_shift bitwise_right_shift",
    Operands(2, "u"): "threefry",  # of 64 bits
}
ELEMENTWISE = {name: operands for operands, names in _ELEMENTWISE.items() for name in names.split()}
FOLDS = ("add", "multiply", "maximum", "minimum", "logical_and", "logical_or")
EXTREMES = ("maximum", "minimum")


class Function(NamedTuple):
    """The dtype kinds of a whole-array operation's first operand, and the type of each option."""

    kinds: str
    options: dict[str, type]


FUNCTIONS = {
    "sort": Function("biuf", {}),
    "argsort": Function("biuf", {}),
    "searchsorted": Function("biuf", {"right": bool}),
    "true_positions": Function("b", {"count": int}),
    "fourier": Function("fc", {"kind": str, "n": int, "norm": str}),
    "qr": Function("fc", {"mode": str}),
    "svd": Function("fc", {"mode": str}),
    "eig": Function("fc", {"vectors": bool}),
    "eigh": Function("fc", {"triangle": str, "vectors": bool}),
    "arbitrary_basis": Function("fc", {"source": str}),
    **dict.fromkeys(
        ("solve", "inv", "cholesky", "det", "slogdet", "cofactors", "pinv", "lstsq"), Function("fc", {})
    ),
}

ERRORS: dict[str, type[Exception]] = {
    "ValueError": ValueError,
    "IndexError": IndexError,
    "TypeError": TypeError,
    "OverflowError": OverflowError,
    "ZeroDivisionError": ZeroDivisionError,
    "LinAlgError": LinAlgError,
    "LazyTensorError": LazyTensorError,
}
LOOP_LABELS = ("loop", "scan", "fori_loop", "while_loop", "cond", "shuffle", "sort")
