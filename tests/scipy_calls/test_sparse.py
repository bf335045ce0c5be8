import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

import lazytensor as lt
from lazytensor.scipy import table

rng = np.random.default_rng(0)
N = 6
ROWS, COLUMNS = (np.r_[np.arange(N), rng.integers(0, N, 14)] for _ in range(2))  # some places repeat
DATA, X = np.r_[np.full(N, 5.0), rng.normal(size=14)], rng.normal(size=(N, 3))
PICKS = np.array([4, 0, -1, 2])

PROGRAMS = {
    "products": lambda c, a, x, at: [a @ x, a @ x[:, 0], a.T @ x, x.T @ a, a.dot(x), (a.T * 2 - a / 3) @ x],
    "sums": lambda c, a, x, at: [
        a.sum(),
        a.sum(0),
        a.mean(axis=1),
        a.diagonal(),
        a.diagonal(-2),
        a + x[:, 0],
    ],
    "selections": lambda c, a, x, at: [
        a[at, :][:, at].toarray(),
        a[1:5] @ x,
        a[:, ::2].sum(1),
        a[at[:, None], at].toarray(),
        a[at[0], 4],
    ],
    "scaling": lambda c, a, x, at: [
        (c(sparse.diags_array, x[:, 0]) @ a @ c(sparse.diags_array, x[:, 1])).toarray(),
        a.multiply(x[:, :1]).toarray(),
    ],
    "blocks": lambda c, a, x, at: [
        c(sparse.bmat, [[a, None], [a[at], a[at][:, :2]]]).toarray(),
        c(sparse.kron, sparse.eye(2), a).toarray(),
        c(sparse.hstack, [a, x]).toarray(),
    ],
    "solvers": lambda c, a, x, at: [
        c(linalg.spsolve, a, x[:, 0]),
        c(linalg.spsolve, a[at, :][:, at], x[at]),
        c(c(linalg.splu, a.tocsc()).solve, x, "T"),
    ],
}


@pytest.mark.parametrize(
    "is_traced", [pytest.param(False, marks=pytest.mark.slow), True], ids=["known places", "run-time places"]
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_matrix_of_traced_values(check, name, is_traced):
    def program(call, data, x, *given):
        rows, columns, picks = given or (ROWS, COLUMNS, PICKS)
        return PROGRAMS[name](call, call(sparse.coo_array, (data, (rows, columns)), (N, N)).tocsr(), x, picks)

    check(program, DATA, X, *(ROWS, COLUMNS, PICKS) * is_traced, wrt=(0, 1))


def test_what_needs_known_places(check):
    def program(call, data):
        a = call(sparse.csr_matrix, (data, (ROWS, COLUMNS)))
        made = [a * a, a**2, a.power(2), abs(a), a.multiply(a.T), a[[1, 1, 3]], a[2], a[np.arange(N) > 2]]
        return [x.toarray() for x in made], a.data, a.indices, a.indptr, a.nnz, a.sum(1).A1, a.tocoo().row

    check(program, DATA, wrt=(0,))


@pytest.mark.parametrize("shape", [(6, 6), (4, 7), (7, 4)])
@pytest.mark.parametrize("format", ["dia", "csr"])
def test_a_band_with_holes_meets_no_infinity_there(check, shape, format):
    band = rng.normal(size=(3, shape[1]))
    band[1, 2] = 0
    a, x = sparse.dia_array((band, [2, 0, -1]), shape).asformat(format), rng.normal(size=(shape[1], 2))
    check(lambda call, x: [a @ x, (a * x[0, 0]).T.toarray(), (a * x[0, 0]).sum()], x, wrt=(0,))
    check(lambda call, x: a @ x, np.where(np.arange(shape[1]) == 2, np.inf, 1))


def test_diagonals(check):
    def program(call, x):
        return [
            call(sparse.diags, [x[1:], -2 * x, x[0]], [-1, 0, 2]).toarray(),
            call(sparse.diags, [x[0], 1.0], [0, 1], shape=(3, 5), format="csr") @ x[:5],
            call(sparse.spdiags, np.stack([x, 2 * x, -x]), [-1, 0, 2], 5, 6).toarray(),
        ]

    check(program, X[:, 0], wrt=(0,))


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil"])
def test_a_large_matrix_from_outside(check, monkeypatch, backend, format):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    a = sparse.random_array((3001, 700), density=0.04, format=format, rng=0)
    check(lambda call, x: a.dot(x), rng.normal(size=700), wrt=(0,))


def test_a_matrix_that_is_no_band_and_a_complex_one(check):
    a = (sparse.random_array((400, 400), density=0.01, rng=0) + 4 * sparse.eye_array(400)).tocsr()

    def program(call, data, b, turn):
        return call(linalg.spsolve, call(sparse.csr_array, (data * turn, a.indices, a.indptr)), b)

    for turn in (1.0, 1 + 2j):
        check(program, a.data, rng.normal(size=400), turn, wrt=(0, 1))


def test_conjugate_gradients_take_scipys_steps(check):
    def program(call, d, b, rtol):
        a = call(sparse.diags, [-1, d, -1], [-1, 0, 1], shape=(30, 30))
        jacobi = call(sparse.diags, 1 / d)
        return call(linalg.cg, a, b, rtol=rtol), call(linalg.cg, a, b, b, maxiter=3, M=jacobi)

    check(program, rng.uniform(2, 3, 30), np.zeros(30), 1e-3)
    check(program, rng.uniform(2, 3, 30), rng.normal(size=30), 1e-3)
    check(program, rng.uniform(2, 3, 30), rng.normal(size=30), 1e-13, wrt=(0, 1))


def test_lanes_second_derivatives_and_files(call, tmp_path):
    def dense(data, x):
        a = lt.zeros((N, N))
        np.add.at(a, (ROWS, COLUMNS), data)
        return np.sum(np.linalg.solve(a.T, np.sin(a @ x)))

    def program(data, x):
        a = call(sparse.csr_array, (data, (ROWS, COLUMNS)))
        return np.sum(call(linalg.spsolve, a.T, np.sin(a @ x)))

    for axes, args in [((None, 1), (DATA, X)), ((0, None), (np.stack([DATA, 2 * DATA]), X[:, 0]))]:
        lt.jit(lt.vmap(program, axes)).program(*args).save(tmp_path / "p.lt")
        np.testing.assert_allclose(lt.load(tmp_path / "p.lt")(*args), lt.vmap(dense, axes)(*args))
    np.testing.assert_allclose(
        lt.hessian(program)(DATA, X[:, 0]), lt.hessian(dense)(DATA, X[:, 0]), atol=1e-12
    )


def test_failures(call):
    def matrix(data, rows=ROWS):
        return call(sparse.csc_array, (data, (rows, COLUMNS)), shape=(N, N))

    with pytest.warns(linalg.MatrixRankWarning):
        assert np.isnan(lt.jit(lambda data: call(linalg.spsolve, matrix(data), X))(0 * DATA)).all()
    with pytest.raises(RuntimeError, match="exactly singular"):
        lt.jit(lambda data: call(linalg.splu, matrix(data)).solve(X))(0 * DATA)
    with pytest.raises(ValueError, match="exceeds"):
        lt.jit(lambda rows: matrix(DATA, rows) @ X)(ROWS - 1)
    with pytest.raises(lt.LazyTensorError, match="must differ"):
        lt.jit(lambda at: matrix(DATA)[at] @ X)(np.array([1, 1]))
    with pytest.raises(TypeError, match="changed in place"):
        lt.jit(lambda x: call(sparse.eye_array(N).tocsr().setdiag, x))(X[:, 0])
    with pytest.raises(TypeError, match="not merged"):
        lt.jit(lambda rows: matrix(DATA, rows).data)(ROWS)
    broken = sparse.eye_array(N).tocsr()
    broken.indices[2] = N
    with pytest.raises(ValueError, match="out of range"):
        lt.jit(lambda x: table.stand_in(broken) @ x)(X)


FROM_DENSE = {
    "itself": lambda a: a,
    "transposed": lambda a: a.T,
    "converted": lambda a: a.tocsc().tocoo(),
    "times zero": lambda a: a * 0.0,
    "times infinity": lambda a: a * np.inf,
    "sum": lambda a: a + sparse.eye_array(3),
    "difference": lambda a: a - a,
    "product": lambda a: a @ (a * np.inf),
    "elementwise": lambda a: a.multiply(a.T),
    "by a dense array": lambda a: a.multiply(np.array([1, np.inf, 2])),
    "rows": lambda a: abs(a)[[2, 0]],
    "stacked": lambda a: sparse.vstack([a, sparse.eye_array(3)]),
    "kron": lambda a: sparse.kron(sparse.csr_array([[np.inf], [0]]), a, format="csr"),
}


@pytest.mark.parametrize("name", FROM_DENSE)
def test_the_zeros_of_a_traced_dense_array_meet_no_infinity(name):
    def product(dense, v):
        return FROM_DENSE[name](sparse.csr_array(dense)) @ v

    dense, compiled = np.array([[1.0, 0, 2], [0, 3, 0], [4, 0, 0]]), lt.jit(product)
    for v in np.array([[1, np.inf, 2], [np.nan, 1, 1], [1, 0, 3]]):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(compiled(dense, v), product(dense, v))


def test_those_zeros_keep_their_slopes_but_scipy_never_sees_them():
    dense, v = np.array([[1.0, 0], [0, 3]]), np.array([2.0, 5])
    slope = lt.grad(lambda dense: (sparse.csr_array(dense) @ v).sum())(dense)
    np.testing.assert_array_equal(slope, [v, v])
    assert lt.jit(lambda dense: sparse.csr_array(dense))(dense).nnz == 2
