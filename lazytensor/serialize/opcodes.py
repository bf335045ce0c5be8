"""The format's opcodes, with what each accepts. A new opcode takes a new format, and none changes.

An operation's opcode is also its name in the op tables. Should such a row be renamed, translate it here.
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
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

ALIGNMENT = 16  # of each array in arrays.bin
MAX_AXES = 64
MAX_ELEMENTS = 2**56  # so that no count of bytes overflows
MAX_NESTING = 64  # of graphs within graphs
MAX_SHARING = 256  # how many times its own size a file's graphs may have between them


class ScalarOpcode(NamedTuple):
    """How many operands an operation takes. They have one dtype, of one of these NumPy kinds."""

    arity: int
    kinds: str


_ELEMENTWISE = {
    ScalarOpcode(1, "biufc"): "copy stop_gradient abs isnan isinf isfinite",
    ScalarOpcode(
        2, "biufc"
    ): "add multiply maximum minimum equal not_equal less less_equal greater greater_equal",
    ScalarOpcode(3, "biufc"): "where",  # but the first is bool
    ScalarOpcode(1, "iufc"): "negative positive sign square reciprocal",
    ScalarOpcode(2, "iufc"): "subtract pow",
    ScalarOpcode(1, "biuf"): "floor ceil trunc",
    ScalarOpcode(2, "iuf"): "floor_divide remainder",
    ScalarOpcode(1, "fc"): "rint sqrt exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan "
    "sinh cosh tanh asinh acosh atanh",
    ScalarOpcode(2, "fc"): "divide chain absorb",
    ScalarOpcode(1, "f"): "signbit sigmoid expit erf erfc ndtr log_ndtr log_ndtr_slope logit gammaln digamma "
    "cbrt exponent mantissa variation",
    ScalarOpcode(2, "f"): "copysign nextafter logaddexp hypot atan2 ldexp complex",
    ScalarOpcode(1, "c"): "real imag conj",
    ScalarOpcode(1, "b"): "logical_not",
    ScalarOpcode(2, "b"): "logical_and logical_or logical_xor",
    ScalarOpcode(1, "biu"): "bitwise_invert",
    ScalarOpcode(2, "biu"): "bitwise_and bitwise_or bitwise_xor",
    ScalarOpcode(2, "iu"): "bitwise_left_shift bitwise_right_shift",
    ScalarOpcode(2, "u"): "threefry",  # of 64 bits
}
ELEMENTWISE = {name: operands for operands, names in _ELEMENTWISE.items() for name in names.split()}
FOLDS = ("add", "multiply", "maximum", "minimum", "logical_and", "logical_or")
EXTREMES = ("maximum", "minimum")


class ArrayOpcode(NamedTuple):
    """The dtype kinds of a whole-array operation's first operand, and the type of each option."""

    kinds: str
    options: dict[str, type]


FUNCTIONS = {
    "sort": ArrayOpcode("biuf", {}),
    "argsort": ArrayOpcode("biuf", {}),
    "searchsorted": ArrayOpcode("biuf", {"right": bool}),
    "true_positions": ArrayOpcode("b", {"count": int}),
    "packbits": ArrayOpcode("b", {"little": bool}),
    "unpackbits": ArrayOpcode("u", {"little": bool}),
    "fourier": ArrayOpcode("fc", {"kind": str, "n": int, "norm": str}),
    "qr": ArrayOpcode("fc", {"mode": str}),
    "svd": ArrayOpcode("fc", {"mode": str}),
    "eig": ArrayOpcode("fc", {"vectors": bool}),
    "eigh": ArrayOpcode("fc", {"triangle": str, "vectors": bool}),
    "solve_triangular": ArrayOpcode("fc", {"lower": bool, "unit": bool}),
    "eigh_evr": ArrayOpcode("fc", {"triangle": str, "vectors": bool}),
    "lu": ArrayOpcode("fc", {}),
    "band_lu": ArrayOpcode("f", {"lower": int, "upper": int, "definite": bool}),
    "band_solve": ArrayOpcode("f", {"lower": int, "upper": int, "transposed": bool}),
    "csr_product": ArrayOpcode("f", {}),
    "sparse_factor": ArrayOpcode("fc", {"n": int}),
    "sparse_solve": ArrayOpcode("fc", {"transposed": bool, "raises": bool}),
    "column_basis": ArrayOpcode("fc", {}),
    "arbitrary_basis": ArrayOpcode("fc", {"source": str}),
    **dict.fromkeys(
        ("solve", "inv", "cholesky", "det", "slogdet", "cofactors", "pinv", "lstsq"), ArrayOpcode("fc", {})
    ),
}

ERRORS: dict[str, type[Exception]] = {
    "ValueError": ValueError,
    "IndexError": IndexError,
    "TypeError": TypeError,
    "OverflowError": OverflowError,
    "ZeroDivisionError": ZeroDivisionError,
    "FloatingPointError": FloatingPointError,
    "RuntimeError": RuntimeError,
    "LinAlgError": LinAlgError,
    "LazyTensorError": LazyTensorError,
}
LOOP_LABELS = ("loop", "scan", "fori_loop", "while_loop", "cond", "shuffle", "sort")
