"""A Map that reads or makes complex numbers, as real nodes."""

from collections.abc import Sequence
from typing import TypeAlias

from lazytensor.errors import UnsupportedError
from lazytensor.graph import build
from lazytensor.graph.complex_arithmetic import ARITHMETIC
from lazytensor.graph.complex_elementary import ELEMENTARY, FOR_COMPLEX64
from lazytensor.graph.dtypes import BOOL, COMPLEX64, FLOAT64, DType, real_dtype
from lazytensor.graph.nodes import Map, Node
from lazytensor.graph.terms import Term

# The real and imaginary parts of a complex value, or any other value by itself.
Parts: TypeAlias = tuple[Node, ...]


def map_in_parts(node: Map, operands: Sequence[Parts]) -> Parts:
    if node.op == "astype":
        return _cast(operands[0], node.dtype)
    formula = (FOR_COMPLEX64 if node.dtype == COMPLEX64 else ELEMENTARY).get(node.op) or ARITHMETIC.get(
        node.op
    )
    if formula is None:
        raise UnsupportedError(
            f"{node.origin}: {node.op} takes no complex numbers: pass x.real, x.imag or abs(x)"
        )
    dtype = FLOAT64 if node.op in ELEMENTARY else operands[-1][0].dtype
    given = [tuple([Term(part).cast(dtype) for part in x]) if len(x) == 2 else Term(x[0]) for x in operands]
    found = formula(*given)
    terms = found if isinstance(found, tuple) else (found,)
    return tuple(
        [build.broadcast(build.cast(term.node, real_dtype(node.dtype)), node.shape) for term in terms]
    )


def _cast(x: Parts, dtype: DType) -> Parts:
    cast = [build.cast(part, real_dtype(dtype)) for part in x]
    if dtype == BOOL:
        return (build.apply("logical_or", *cast),)
    if dtype.kind != "c":
        return (cast[0],)
    return cast[0], cast[1] if len(x) == 2 else build.imag(cast[0])
