"""Whether arrays are equal, or nearly so."""

from typing import Any

from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, FLOAT64, is_inexact
from lazytensor.graph.shapes import has_run_time_size, may_agree, shapes_may_agree
from lazytensor.numpy import reductions, ufuncs
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.arguments import operands, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["allclose", "array_equal", "array_equiv", "isclose"]


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    given: list[Any] = operands((a, b, rtol, atol))
    x, y, relative, absolute = given
    if not isinstance(y, Tensor):
        y = y if isinstance(y, complex) else float(y)
    elif not is_inexact(y.dtype):
        y = y.astype(FLOAT64)
    within = ufuncs.less_equal(abs(x - y), absolute + relative * abs(y))
    return (within & ufuncs.isfinite(y)) | _equal(x, y, equal_nan)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether every element is close, as a 0-d Tensor."""
    return reductions.all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Tensor:
    """Whether the shapes and all the elements are equal, as a 0-d Tensor."""
    x, y = tensor(a1), tensor(a2)
    if has_run_time_size((*x.shape, *y.shape)) and shapes_may_agree(x.shape, y.shape):
        same = reductions.all(_equal(x, Tensor(build.resize(node_of(y), x.shape)), equal_nan))
        for m, n in zip(x.shape, y.shape, strict=True):
            same = same & (Tensor(build.size_of(m)) == Tensor(build.size_of(n)))
        return same
    # A named size may turn out to equal another size, so int() refuses it.
    if x.ndim != y.ndim or any(
        not may_agree(m, n) and int(m) != int(n) for m, n in zip(x.shape, y.shape, strict=True)
    ):
        return scalar_if_0d(Tensor(build.constant(False, BOOL)))
    return reductions.all(_equal(x, y, equal_nan))


def array_equiv(a1: Any, a2: Any) -> Tensor:
    """Whether the shapes broadcast and all the elements are then equal, as a 0-d Tensor."""
    x, y = tensor(a1), tensor(a2)
    if any(
        m != n and 1 not in (m, n) and int(m) != int(n)
        for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False)
    ):
        return scalar_if_0d(Tensor(build.constant(False, BOOL)))
    return reductions.all(x == y)


def _equal(x: Any, y: Any, equal_nan: bool) -> Tensor:
    equal = ufuncs.equal(x, y)
    return equal | (ufuncs.isnan(x) & ufuncs.isnan(y)) if equal_nan else equal
