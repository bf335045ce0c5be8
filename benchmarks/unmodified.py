"""NumPy programs as people write them, with `lt.jit` added and nothing else changed."""

from functools import partial

import numpy as np

from benchmarks.measuring import in_turns, target
from benchmarks.overheads import milliseconds

SIDE, SWEEPS = 1000, 50
SYSTEMS, UNKNOWNS = 10_000, 6


def jacobi(a, b):
    for _ in range(SWEEPS):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def jacobi_by_hand():
    import numba

    @numba.njit(parallel=True)
    def sweep(a, b):
        for i in numba.prange(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])

    @numba.njit
    def solver(a, b):
        for _ in range(SWEEPS):
            sweep(a, b)
            sweep(b, a)

    return solver


def compiled(fn):
    import lazytensor as lt

    return lt.jit(fn)


def jacobi_call(engine):
    solver = jacobi_by_hand() if engine == "numba" else compiled(jacobi) if engine == "ours" else jacobi
    grids = [np.random.default_rng(seed).random((SIDE, SIDE)) for seed in range(2)]
    expected = [grid.copy() for grid in grids]
    jacobi(*expected)
    solver(*grids)
    np.testing.assert_array_equal(grids, expected)
    return partial(solver, *grids)


def solve_call(engine):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((SYSTEMS, UNKNOWNS, UNKNOWNS)), rng.standard_normal((SYSTEMS, UNKNOWNS, 1))

    def solve(a, b):
        return np.linalg.solve(a, b)

    solver = compiled(solve) if engine == "ours" else solve
    np.testing.assert_allclose(solver(a, b), solve(a, b), rtol=1e-6)
    return partial(solver, a, b)


def unmodified(options):
    """a Jacobi solver that assigns slices, and a batch of small linear systems"""
    ours, numpy, numba = in_turns(jacobi_call, ["ours", "numpy", "numba"], options)
    name = f"Jacobi, {2 * SWEEPS} sweeps of {SIDE} x {SIDE}"
    targets = [
        target(f"{name}: NumPy / ours", numpy / ours, milliseconds(ours=ours, NumPy=numpy), at_least=10),
        target(f"{name}: parallel Numba / ours", numba / ours, milliseconds(Numba=numba), at_least=0.85),
    ]
    ours, numpy = in_turns(solve_call, ["ours", "numpy"], options)
    name = f"{SYSTEMS:,} solves of {UNKNOWNS} x {UNKNOWNS}: NumPy / ours"
    targets.append(target(name, numpy / ours, milliseconds(ours=ours, NumPy=numpy), at_least=1))
    return {"targets": targets}
