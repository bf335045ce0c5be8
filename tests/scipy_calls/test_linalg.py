import numpy as np
import pytest
from scipy import linalg

import lazytensor as lt

rng = np.random.default_rng(0)
A, B, V = rng.normal(size=(5, 5)), rng.normal(size=(5, 2)), rng.normal(size=5)
# Its triangles differ, and each is that of a positive definite matrix.
P = A @ A.T + 5 * np.eye(5) + np.triu(A, 1) / 10
Z = P + 0.3j * (A - A.T)

PROGRAMS = {
    "solve": lambda c, a, b: [
        c(linalg.solve, a, b),
        c(linalg.solve, a, b[:, 0], assume_a="pos"),
        c(linalg.solve, a, b, assume_a="her", lower=True),
        c(linalg.solve, a, b, assume_a="upper triangular"),
    ],
    "triangular": lambda c, a, b: [
        c(linalg.solve_triangular, a, b[:, 0]),
        c(linalg.solve_triangular, a, b, trans="T", lower=True),
        c(linalg.solve_triangular, a, b, trans=2, unit_diagonal=True),
    ],
    "cholesky": lambda c, a, b: [
        c(linalg.cholesky, a),
        c(linalg.cho_factor, a, lower=True)[0],
        c(linalg.cho_solve, c(linalg.cho_factor, a), b),
    ],
    "lu": lambda c, a, b: [
        factors := c(linalg.lu_factor, a[[3, 0, 4, 2, 1]]),
        *[c(linalg.lu_solve, factors, b, trans=trans) for trans in range(3)],
    ],
    "inverse": lambda c, a, b: [
        c(linalg.inv, a),
        c(linalg.det, a / 8),
        c(linalg.norm, b),
        c(linalg.svdvals, b),
    ],
    "expm": lambda c, a, b: c(linalg.expm, np.stack([-a, a / 100, 3 * (a - a.T), 0 * a])),
    "special matrices": lambda c, a, b: [
        c(linalg.block_diag, a, b[0], 2.0, b),
        c(linalg.toeplitz, a[0]),
        c(linalg.toeplitz, a[0], b[0]),
        c(linalg.circulant, a[0]),
    ],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_derivatives(check, name):
    check(PROGRAMS[name], P, B, wrt=(0, 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_other_dtypes(check, name):
    check(PROGRAMS[name], Z, B + 1j, wrt=())
    check(PROGRAMS[name], P.astype("f"), B.astype("f"), rtol=1e-3, atol=1e-5)
    check(PROGRAMS[name], np.rint(P).astype(int), np.rint(3 * B).astype(int))


def test_eigenvectors_have_scipys_signs(check):
    check(lambda c, a: [c(linalg.eigh, a), c(linalg.eigh, a, lower=False)], A)
    check(lambda c, a, b: [c(linalg.eigh, a, b), c(linalg.eigh, a, b, lower=False)], A, P)
    check(lambda c, a, b: [x**2 for x in (*c(linalg.eigh, a), *c(linalg.eigh, a, b))], A, P, wrt=(0, 1))
    check(lambda c, a: c(linalg.eigvalsh, a, subset_by_index=[1, 2]), A)
    check(lambda c, a: c(linalg.eigh, a, subset_by_index=[0, 2]), A)


def test_a_large_lu(check):
    check(lambda c, a: c(linalg.lu_factor, a), rng.normal(size=(70, 70)))


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize(("lower", "upper", "n"), [(1, 1, 30), (2, 0, 7), (0, 0, 3), (3, 2, 9), (3, 4, 2)])
def test_banded_systems_that_need_exchanges(check, monkeypatch, backend, lower, upper, n):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    rng = np.random.default_rng(n)
    band, b = rng.uniform(1, 2, size=(lower + upper + 1, n)), rng.normal(size=(n, 2))
    check(lambda c, ab, b: c(linalg.solve_banded, (lower, upper), ab, b), band, b, wrt=(0, 1))


@pytest.mark.parametrize("lower", [False, True])
def test_symmetric_bands(check, lower):
    band = rng.normal(size=(3, 5))
    band[0 if lower else 2] += 9
    check(lambda c, ab, b: c(linalg.solveh_banded, ab, b, lower=lower), band, V, wrt=(0, 1))


@pytest.mark.parametrize("fastest", [1e3, 1e15, 1e30])
def test_expm_keeps_the_slow_rates_of_a_decay_chain(call, fastest):
    rates = np.array([0.5, fastest, 2.0, 0.01])
    chain = np.diag(-rates) + np.diag(rates[:-1], -1)
    for a in (chain, chain.T, np.diag([-np.inf, 1.0])):
        found = lt.jit(lambda a: call(linalg.expm, a))(a)
        np.testing.assert_allclose(found, linalg.expm(a), rtol=1e-11, atol=1e-14)


def test_failures_are_scipys(call):
    with pytest.raises(ValueError, match="infs or NaNs"):
        lt.jit(lambda a: call(linalg.solve, a, V))(A * np.nan)
    with pytest.raises(linalg.LinAlgError, match="singular"):
        lt.jit(lambda ab: call(linalg.solve_banded, (1, 1), ab, V))(np.zeros((3, 5)))
    with pytest.raises(linalg.LinAlgError, match="positive definite"):
        lt.jit(lambda ab: call(linalg.solveh_banded, ab, V))(-np.ones((2, 5)))
    assert np.isnan(lt.jit(lambda a: call(linalg.expm, a))(A * np.nan)).all()


@pytest.mark.parametrize("keywords", [{"driver": "ev"}, {"type": 2}, {"subset_by_value": (0, 1)}])
def test_no_keyword_is_ignored(call, keywords):
    with pytest.raises(AssertionError, match="eigh went to the host"):
        lt.jit(lambda a: call(linalg.eigh, a, **keywords))(A)


def test_lanes_and_files(call, tmp_path):
    def program(ab, a):
        return call(linalg.lu_solve, call(linalg.lu_factor, a), call(linalg.solve_banded, (1, 1), ab, V))

    bands, matrices = rng.normal(size=(4, 3, 5)), rng.normal(size=(4, 5, 5))
    lt.jit(lt.vmap(program)).program(bands, matrices).save(tmp_path / "p.lt")
    wanted = [
        np.linalg.solve(a, linalg.solve_banded((1, 1), ab, V)) for ab, a in zip(bands, matrices, strict=True)
    ]
    np.testing.assert_allclose(lt.load(tmp_path / "p.lt")(bands, matrices), wanted)


@pytest.mark.parametrize(("sides", "columns"), [((5, 3), ()), ((5, 3), (2,)), ((3, 3), ()), ((2, 4), (2,))])
@pytest.mark.slow
def test_least_squares(check, sides, columns):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=sides), rng.normal(size=(sides[0], *columns))
    check(lambda call, a, b: [call(linalg.lstsq, a, b), call(linalg.pinv, a)], a, b, wrt=(0, 1))


def test_least_squares_of_deficient_rank(check):
    a, b = np.outer([1.0, 2, 3], [1, 2]), np.array([1.0, 0, 2])
    check(lambda call, a, b: [call(linalg.lstsq, a, b, 1e-10)[::2], call(linalg.pinv, a)], a, b)


def test_least_squares_of_the_rows_that_a_mask_keeps(check):
    a, b = np.random.default_rng(0).normal(size=(6, 2)), np.array([1.0, -1, 2, 3, -2, 0.5])
    check(lambda call, a, b: call(linalg.lstsq, a[b > 0], b[b > 0]), a, b, wrt=(0, 1))
