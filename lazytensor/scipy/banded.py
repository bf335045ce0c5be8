"""Banded systems. Elimination is an operation of its own, so that a loop or derivative does it once."""

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, InC, registered
from lazytensor.graph.dtypes import FLOAT64, Array
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.formulas import as_pullback, called, joined
from lazytensor.linalg.operands import check_dtype, quietly, sides

_FAILURES = {False: (LinAlgError, "singular matrix"), True: (LinAlgError, "Matrix is not positive definite")}
_BAD_STEPS = (ValueError, "a banded matrix's pivot is out of range")


def solved_banded(diagonals: Term, b: Term, lower: int, upper: int, definite: bool = False) -> Term:
    steps = called(BAND_LU, f.stop_gradient(diagonals), lower=lower, upper=upper, definite=definite)
    return called(BAND_SOLVE, diagonals, steps, b, lower=lower, upper=upper, transposed=False)


def _steps_core(diagonals: Core, *, lower: int, upper: int, definite: bool = False) -> Core:
    count, n = sides(diagonals)
    if min(lower, upper) < 0 or count != lower + upper + 1:
        raise ValueError(
            f"{user_line()}: invalid values for the number of lower and upper diagonals: "
            f"l+u+1 ({lower + upper + 1}) does not equal ab.shape[0] ({count})"
        )
    return Core((n, 2 * lower + upper + 2), FLOAT64)


def _steps_in_c(diagonals: Core, *, lower: int, upper: int, definite: bool) -> InC:
    count, n = sides(diagonals)
    numbers, nanoseconds = (n, lower, upper, int(definite)), n * (15 + lower * count // 2)
    return InC("band_lu", numbers, 8 * n * (count + lower + 1), nanoseconds, _FAILURES[definite])


def _steps_on_host(diagonals: Array, *, lower: int, upper: int, definite: bool) -> Array:
    *batch, count, n = diagonals.shape
    steps = np.zeros((*batch, n, count + lower + 1))
    for at in np.ndindex(*batch):
        window = np.zeros((lower + 1, count))  # the rows that step k may change, from column k on
        for k in range(-lower, n):
            window = np.pad(window[1:, 1:], (0, 1))
            columns = np.arange(max(k, 0), min(k + count, n) if k + lower < n else 0)
            window[-1, columns - k] = diagonals[at][count - 1 + k - columns, columns]
            if k >= 0:
                best = 0 if definite else int(np.argmax(abs(window[:, 0])))
                window[[0, best]] = window[[best, 0]]
                if (pivot := window[0, 0]) == 0 or (definite and pivot < 0):
                    raise LinAlgError(_FAILURES[definite][1])
                steps[at][k] = [*window[1:, 0] / pivot, 1 / pivot, *window[0, 1:] / pivot, best]
                window[1:] -= window[1:, :1] / pivot * window[0]
    return steps


def _solution_core(
    diagonals: Core, steps: Core, b: Core, *, lower: int, upper: int, transposed: bool
) -> Core:
    check_dtype(b, diagonals.dtype)
    if steps != _steps_core(diagonals, lower=lower, upper=upper) or sides(b)[0] != steps.shape[0]:
        raise ValueError(f"{user_line()}: shapes of ab and b are not compatible")
    return b


def _solution_in_c(diagonals: Core, steps: Core, b: Core, *, lower: int, upper: int, transposed: bool) -> InC:
    (n, columns), count = sides(b), lower + upper + 1
    numbers = (n, columns, lower, upper, int(transposed))
    return InC("band_solve", numbers, 8 * (n + 2 * count), n * columns * (5 + count), _BAD_STEPS)


def _solution_on_host(
    diagonals: Array, steps: Array, b: Array, *, lower: int, upper: int, transposed: bool
) -> Array:
    x, n = b.astype(FLOAT64), b.shape[-2]
    for at in np.ndindex(*b.shape[:-2]):
        y, down, across = x[at], steps[at][:, :lower], steps[at][:, lower + 1 : -1]
        first, second = (across, down) if transposed else (down, across)
        exchanges = [[k, k + int(offset)] for k, offset in enumerate(steps[at][:, -1])]
        for k in range(n):
            if not transposed:
                y[exchanges[k]] = y[exchanges[k][::-1]]
            y[k + 1 :][: first.shape[1]] -= first[k, : n - 1 - k, None] * y[k]
            y[k] *= steps[at][k, lower]
        for k in reversed(range(n)):
            y[k] -= second[k, : n - 1 - k] @ y[k + 1 :][: second.shape[1]]
            if transposed:
                y[exchanges[k]] = y[exchanges[k][::-1]]
    return x.astype(b.dtype)


def _solution_gradient(
    g: Term, x: Term, diagonals: Term, steps: Term, b: Term, *, lower: int, upper: int, transposed: bool
) -> list[Term | None]:
    by_b = called(BAND_SOLVE, diagonals, steps, g, lower=lower, upper=upper, transposed=not transposed)
    left, right = (x, by_b) if transposed else (by_b, x)
    n, padded = b.sides[0], Term(build.pad(left.node, len(b.shape) - 2, upper, lower))
    rows = [f.absorb(padded[d : d + n, :], right).reduced("add", -1).T for d in range(lower + upper + 1)]
    return [-joined(rows, -2), None, by_b]


BAND_LU = registered(ArrayOp("band_lu", (2,), quietly(_steps_on_host), _steps_core, _steps_in_c))
BAND_SOLVE = registered(
    ArrayOp(
        "band_solve",
        (2, 2, 2),
        quietly(_solution_on_host),
        _solution_core,
        _solution_in_c,
        as_pullback(_solution_gradient),
    )
)
