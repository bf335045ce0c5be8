"""The calls of `routines/dense.c.j2`: blocked factorisations and substitution."""

from lazytensor.graph.array_ops import Core, Failure, Routine
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.size_classes import round_up
from lazytensor.linalg.operands import sides

LARGEST_UNBLOCKED = 32
LARGEST_BLOCKED = 1536  # beyond this side, LAPACK's packed products repay a host step
_BLOCK, _BAND = 8, 48  # as in dense.h.j2


def blocked(
    operation: str, a: Core, columns: int, error: Failure | None, *, lower: bool = False, unit: bool = False
) -> Routine | None:
    """`operation` on a square matrix, with that many right-hand sides."""
    n, _ = sides(a)
    factorises = operation != "solve_triangular"
    if a.dtype.kind != "f" or n <= LARGEST_UNBLOCKED or (factorises and n > LARGEST_BLOCKED):
        return None
    rows, band = round_up(n, _BLOCK), min(round_up(columns, _BLOCK), _BAND)
    stride = rows | _BLOCK  # an odd number of cache lines, so that a column spreads over all the cache's sets
    if not factorises and a.dtype == FLOAT64:
        stride = 0  # the triangle is read where it is
    return Routine(
        "dense",
        (("operation", operation), ("element", "double" if a.dtype == FLOAT64 else "float")),
        FLOAT64,
        numbers=(n, columns, stride, band, lower, unit),
        nanoseconds=n * n * (n * factorises + 3 * columns + 32) // 100,
        worker_bytes=8 * rows * (1 + stride),
        thread_bytes=8 * rows * band,
        error=error,
    )
