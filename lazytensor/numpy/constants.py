"""NumPy's own dtypes and constants, and those of its helpers that never see an array."""

from numpy import (  # noqa: I001
    False_, True_, bool, bool_, byte, cdouble, complex64, complex128, complexfloating, csingle, double, dtype,
    e, errstate, euler_gamma, float32, float64, floating, generic, get_printoptions, geterr, index_exp,
    inexact, inf, int8, int16, int32, int64, int_, intc, integer, intp, isdtype, issubdtype, long, longlong,
    nan, ndindex, newaxis, number, pi, printoptions, promote_types, s_, set_printoptions, seterr, short,
    signedinteger, single, ubyte, uint, uint8, uint16, uint32, uint64, uintc, uintp, ulong, ulonglong,
    unsignedinteger, ushort,
)  # fmt: skip

__all__ = [
    "False_", "True_", "bool", "bool_", "byte", "cdouble", "complex64", "complex128", "complexfloating",
    "csingle", "double", "dtype", "e", "errstate", "euler_gamma", "float32", "float64", "floating", "generic",
    "get_printoptions", "geterr", "index_exp", "inexact", "inf", "int8", "int16", "int32", "int64", "int_",
    "intc", "integer", "intp", "isdtype", "issubdtype", "long", "longlong", "nan", "ndindex", "newaxis",
    "number", "pi", "printoptions", "promote_types", "s_", "set_printoptions", "seterr", "short",
    "signedinteger", "single", "ubyte", "uint", "uint8", "uint16", "uint32", "uint64", "uintc", "uintp",
    "ulong", "ulonglong", "unsignedinteger", "ushort",
]  # fmt: skip
