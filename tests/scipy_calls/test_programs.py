"""SciPy as people write it, through the Python front end."""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev, legendre
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special, stats
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg, factorized, splu, spsolve

import lazytensor as lt

rng = np.random.default_rng(0)
N = 12
X = rng.uniform(1, 2, N)
SMALL = sparse.diags([-1.0, 3.0, -1.0], [-1, 0, 1], shape=(N, N), format="csr")
LARGE = sparse.random_array((900, N), density=0.5, format="csr", rng=0)
FACTORS, SOLVE = splu(LARGE[:N].tocsc()), factorized(SMALL.tocsc())
PRIOR, SERIES = stats.t(4, loc=X), Chebyshev([1.0, 2.0, 3.0], domain=[0, 3])


def captured(x):
    return np.sum(LARGE.T @ np.tanh(LARGE @ x)) + x @ SMALL @ x + SMALL.dot(x) @ (SMALL * x) + LARGE[3:9] @ x


def built_inside(x):
    laplacian = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(N, N))
    system = sparse.eye(N) - x[0] * laplacian + sparse.diags(x)
    assert sparse.issparse(system) and not sparse.issparse(x) and system.shape == (N, N)
    system *= 2
    return spsolve(system.tocsc(), x) + np.asarray(system.sum(axis=1)).ravel()


def time_steps(x):
    factors, solve, u = splu((SMALL + sparse.diags(x)).tocsc()), factorized(SMALL.tocsc() * x[0]), x
    for _ in range(50):
        u = factors.solve(solve(u) + 1)
    return u


def factors_of_a_constant(x):
    return splu(SMALL.tocsc()).solve(x) + FACTORS.solve(x) + FACTORS.solve(x, "T") + SOLVE(x)


def carried(x):
    a = SMALL * x[0]
    for i in range(30):
        a = a * 0.9 if x[i % N] > 1.5 else a * x[1]
    return a @ x


def assembled(x):
    rows, columns, values = [], [], []
    for i in range(N - 1):
        rows += [i, i, i + 1, i + 1]
        columns += [i, i + 1, i, i + 1]
        values += [x[i], -x[i], -x[i], x[i]]
    springs = sparse.csr_matrix((values, (rows, columns)), shape=(N, N))
    return spsolve(springs[1:, 1:], x[1:]) + np.sum(springs[0, :1])


def matrix_free(x):
    return cg(LinearOperator((N, N), matvec=lambda v: SMALL @ v + x * v), X, rtol=1e-14)[0]


def thresholded(x):
    weights = np.outer(x, x)
    rows, columns = np.nonzero(weights > 2)
    return sparse.coo_matrix((weights[rows, columns], (rows, columns)), shape=(N, N)) @ x


def distributions(x):
    frozen = stats.norm(loc=x[0], scale=2)
    return PRIOR.logpdf(x[::-1]) + frozen.cdf(X) + stats.poisson.logpmf(3, x) + special.gamma(x)


def series(x):
    return SERIES(x) + legendre.legval(0.3, x) + Chebyshev(x[:4]).deriv()(X)


def handled(x):
    try:
        return linalg.cho_solve(linalg.cho_factor(np.diag(x - 1.5)), x)
    except linalg.LinAlgError:
        return x**2


PROGRAMS = [
    captured,
    built_inside,
    time_steps,
    factors_of_a_constant,
    carried,
    thresholded,
    assembled,
    matrix_free,
    distributions,
    series,
    handled,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients(program):
    compiled = lt.jit(program)
    for x in (X, X + 1):
        assert_allclose(compiled(x), program(x), rtol=1e-11)
    slopes = [np.sum(program(X + h) - program(X - h)) / 2e-6 for h in 1e-6 * np.eye(N)]
    assert_allclose(lt.grad(lambda x: np.sum(program(x)))(X), slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "program",
    [
        lambda x: linalg.eigh(np.diag(x), subset_by_value=(0, 9), eigvals_only=True),
        lambda x: special.gamma(x + 1j),
        lambda x: stats.gamma.ppf(0.3, x),
        lambda x: stats.norm(x, 2).entropy() + stats.gamma(x).mean(),
        lambda x: (SMALL * x[0]).max() + sparse.tril(SMALL * x[0]) @ x,
        lambda x: (Chebyshev(x[:3]) * Chebyshev(x[3:6]))(x),
    ],
)
def test_what_has_no_rule_is_a_host_call(program):
    compiled = lt.jit(program)
    for x in (X, X + 1):
        assert_allclose(compiled(x), program(x))


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dia_matrix])
def test_a_matrix_as_an_argument(kind):
    compiled = lt.jit(lambda a, x: (a + a.T) @ x + a.diagonal() + a.data.sum())
    for a in (SMALL, 2 * SMALL, SMALL[::-1], sparse.eye(N)):
        a = kind(a)
        assert_allclose(compiled(a, X), (a + a.T) @ X + a.diagonal() + a.data.sum())
    assert_allclose(lt.grad(lambda x, a: np.sum(a @ x))(X, kind(SMALL)), SMALL.toarray().sum(0))


@pytest.mark.parametrize("original", [SMALL, LARGE, SMALL.tolil()])
def test_changes_to_a_captured_matrix_are_seen(original):
    a = original.copy()
    compiled = lt.jit(lambda x: a @ x)
    for _ in range(3):
        assert_allclose(compiled(X), a @ X)
        a[0, a[[0]].nonzero()[1][0]] += 1


def test_changes_to_a_frozen_distribution_are_seen():
    prior = stats.norm(loc=np.zeros(N))
    compiled = lt.jit(lambda x: prior.logpdf(x))
    for step in range(3):
        assert_allclose(compiled(X), prior.logpdf(X))
        prior.kwds["loc"] += 1
        assert_allclose(compiled(X), prior.logpdf(X))
        prior = stats.norm(np.ones(N), step + 1.0) if step == 2 else stats.norm(loc=np.ones(N))


def test_a_result_is_scipys_own_object():
    found = lt.jit(lambda x: sparse.diags(x, format="csr") @ SMALL)(X)
    assert type(found) is sparse.csr_matrix
    assert_allclose(found.toarray(), X[:, None] * SMALL.toarray())


def test_type_tests():
    assert lt.jit(lambda x: x * isinstance(sparse.diags(x), sparse.spmatrix))(X) == pytest.approx(X)


def test_a_method_that_is_kept_is_that_of_scipys_object():
    kept = {}

    @lt.jit
    def prepare(k):
        kept["solve"], kept["density"] = factorized(SMALL.tocsc() * k), stats.norm(k).pdf

    for k in (2.0, 3.0):
        prepare(k)
        assert_allclose(kept["solve"](X), np.linalg.solve(SMALL.toarray() * k, X))
        assert type(kept["solve"](X)) is np.ndarray
        assert_allclose(kept["density"](X), stats.norm.pdf(X, k))


def test_a_matrix_is_factored_at_the_first_call_and_kept():
    kept = {}

    @lt.jit
    def step(u):
        if "factors" not in kept:
            kept["factors"] = splu(SMALL.tocsc())
        return kept["factors"].solve(u)

    for u in (X, X * 2, X + 1):
        assert_allclose(step(u), np.linalg.solve(SMALL.toarray(), u))
    assert_allclose(kept["factors"].solve(X), np.linalg.solve(SMALL.toarray(), X))


@pytest.mark.parametrize(
    "use", [lambda A, x: A @ x, lambda A, x: A * x, lambda A, x: x @ A, lambda A, x: A.T @ x]
)
def test_an_operator_that_was_made_outside_is_applied_as_it_is_now(use):
    matrix = LARGE[:N].toarray()
    operator = aslinearoperator(matrix)
    compiled = lt.jit(lambda x: use(operator, x))
    for _ in range(3):
        assert_allclose(compiled(X), use(operator, X))
        matrix[0] += 1
