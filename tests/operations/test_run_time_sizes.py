"""Masks, and functions on arrays whose lengths depend on data, against NumPy."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.backends import prepare
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Nonzero
from lazytensor.tensor.tensor import node_of

X = np.random.default_rng(0).standard_normal(24).round(1)
# Each runs on x, and on the n and the mask m that it decides.
STATEMENTS = {
    "masks": """
        r = x[m], x[m].mean(), x[m] * (x + 1)[m], x[m] + x[x > 0], a[a > 0], a[:, m[:6]], a[m[:4], 1:]
        r += a[1, m[:6]], x[:n][m[:n]], a[:, :n][a[:, :n] > 0], x[m][::2], a.reshape(2, 2, 6)[:, a[:2] > 0]
    """,
    "writes": """
        y, b = x.copy(), a.copy()
        y[m] += 2
        y[~m] = np.sin(x[~m])
        y[:n][m[:n]] = 7
        b[a > 0] *= a[a > 0]
        b[:, m[:6]] -= a[:, :1]
        b[1, m[:6]] = x[:6][m[:6]]
        b.T[1:][a.T[1:] < 0] += 1
        r = y, b
    """,
    "positions": """
        r = *np.nonzero(a > 0), *np.where(m), np.flatnonzero(a > 0), np.argwhere(a > 0), np.extract(m, x)
        r += np.compress(m[:4], a, 0), np.trim_zeros(x * m), a[np.nonzero(a > 0)], *np.nonzero(a[:n] > 0)
    """,
    "sets": "r = *np.unique(x[m], True, True, True), np.unique((x * 2).astype(int)), np.isin(x, x[:n])",
    "more sets": "r = np.union1d(x[:n], x[m]), np.setdiff1d(x, x[m]), np.unique(a > 0, axis=1)",
    "counts": """
        k = (x * m * 2).astype(int)
        r = np.repeat(x, k), np.repeat(x[:2], n), np.bincount(k, x), np.bincount(k, minlength=n)
        r += np.delete(x, m), np.delete(x, np.flatnonzero(m)), np.delete(x[: n + 1], 0), np.tile(x[:n], 2)
        r += (np.insert(x[:n], 0, 1.5),)
    """,
    "creation": """
        r = xp.zeros(n), xp.ones((2, n)), xp.full(n, x[0]), xp.arange(n), xp.arange(9, n, -2), xp.eye(n)
        r += xp.arange(0.5, n, 0.75), xp.linspace(0, x[0], n), xp.linspace(1, 2, n, False), np.ones_like(x[m])
        r += xp.zeros(x[m].shape) + x[m], x[m].size + 1, np.size(a[:n]), np.shape(x[m])[0], xp.tri(n)
    """,
    "orders": """
        r = np.sort(x[m]), np.argsort(x[m], kind="stable"), np.median(x[m]), np.sort(a[:, :n]), x[m].cumsum()
        r += np.searchsorted(np.sort(x[m]), x[:n]), np.percentile(x[: n + 1], 30)
        r += x[m].var(), x[: n + 1].argmax()
    """,
    "products": """
        r = x[m] @ x[x > 0], np.outer(x[m], x[:n]), a[:, :n] @ a[:, :n].T, np.vdot(a[:n], a[:n])
        r += np.einsum("i,i", x[m], x[x > 0]), np.linalg.norm(x[m]), np.tensordot(a[:n], a[:n], 2)
    """,
    "matrices": """
        k, b = n // 3, a[:, :4] @ a[:, :4].T + np.eye(4)
        r = np.linalg.solve(b[:k, :k], x[:k]), np.linalg.inv(b[k:, k:]), np.linalg.det(b[:k, :k])
        r += np.linalg.cholesky(b[m[:4]][:, m[:4]]), np.diagonal(a[:k], 1), np.trace(a[k:, :n]), np.diag(x[m])
    """,
    "windows": """
        u, v = x[: n + 1], x[n : n + 4]
        r = np.convolve(u, v), np.convolve(u, v, "same"), np.convolve(x[:3], u, "valid"), np.correlate(u, v)
        r += np.correlate(u, v, "same"), np.array_equal(x[:n], x[m]), np.array_equal(x[m], x[x > 0])
    """,
    "joins": """
        r = np.concatenate([x[m], x, x[:n]]), np.stack([x[m], x[x > 0]], 1), np.append(x[m], 1), np.diff(x[m])
        r += np.vstack([a[:n], a[0]]), a[:n].ravel(), x[: 2 * n].reshape(-1, 2), np.roll(x[m], 1)
        r += *np.split(x, [n, 20]), a[:, :n].T.flatten(), np.trapezoid(x[m]), x[m].reshape(-1, 1)
    """,
}


def program(statements, xp):
    def function(x):
        m = x > 0
        names = {"np": np, "xp": xp, "x": x, "a": x.reshape(4, 6), "m": m, "n": m.sum() // 2}
        exec("\n".join(line.strip() for line in statements.splitlines()), names)
        return names["r"]

    return function


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STATEMENTS)
def test_values(name):
    compiled = lt.jit(program(STATEMENTS[name], lt))
    for x in X, -abs(X), abs(X) + 1, np.where(np.arange(24) < 2, 1.0, -1.0):
        pairs = zip(compiled(x), program(STATEMENTS[name], np)(x), strict=True)
        for position, (found, wanted) in enumerate(pairs):
            np.testing.assert_allclose(found, wanted, atol=1e-12, strict=True, err_msg=f"result {position}")


@pytest.mark.slow
@pytest.mark.parametrize("name", STATEMENTS)
def test_derivatives(name):
    def loss(xp):
        return lambda x: sum(np.sum(np.sin(y * 1.0)) for y in program(STATEMENTS[name], xp)(x))

    x, v = np.random.default_rng(1).standard_normal((2, 24))
    wanted = (loss(np)(x + 1e-6 * v) - loss(np)(x - 1e-6 * v)) / 2e-6
    assert lt.grad(loss(lt))(x) @ v == pytest.approx(wanted, rel=1e-5)
    assert lt.jvp(loss(lt), (x,), (v,))[1] == pytest.approx(wanted, rel=1e-5)


def test_masked_work_compacts_nothing():
    def function(x):
        x[x > 0] += 1
        x[x < 0] = np.exp(x[x < 0])
        return x[x > 0.5].mean()

    x = lt.placeholder((40, 50), float)
    assert Nonzero not in map(type, prepare(Graph([node_of(function(x.copy()))]), backend="c").graph.nodes)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("r = xp.zeros(-n)", ValueError, "negative dimensions"),
        ("r = x[m[:n]]", IndexError, "same length"),
        ("r = x[:n][m]", IndexError, "same length"),
        ("r = x.copy(); r[m] = x[:n]", ValueError, "same length"),
        ("r = np.stack([x[m], x[:n]])", ValueError, "same length"),
        ("r = x[m] @ x[:1]", ValueError, "same length"),
        ("r = x[: 2 * n + 1].reshape(-1, 2)", ValueError, "cannot reshape"),
        ("r = np.repeat(x, x.astype(int))", ValueError, "negative"),
        ("r = np.bincount(x.astype(int))", ValueError, "negative"),
        ("r = np.fft.fft(x[m])", lt.LazyTensorError, "depends on data"),
    ],
)
def test_errors(statement, error, message):
    with pytest.raises(error, match=message):
        lt.jit(program(statement, lt))(X)


def test_arrays_that_share_a_mask_share_its_positions():
    def f(x, y, m, n):
        keep = x[:m] > 0
        return x[:m][keep], y[:n][keep], y[1 : n + 1][keep]

    x, y = np.array([1.0, -2.0, 3.0, 4.0]), np.arange(8.0).reshape(4, 2)
    args = x, y, np.int64(3), np.int64(3)
    for found, wanted in zip(lt.jit(f)(*args), f(*args), strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert lt.jit(f).program(*args).explain().count("nonzero has a loop") == 1
    slope = lt.grad(lambda y: f(x, y, *args[2:])[1].prod(0).sum())(y)
    assert slope.tolist() == [[4, 5], [0, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("use", [np.copy, np.sum, len])
@pytest.mark.parametrize("limit", [0, 9])
def test_a_mask_of_another_length_raises(use, limit):
    with pytest.raises(IndexError):
        lt.jit(lambda x, m, n: use(x[:m][x[:n] > limit]))(np.ones(4), np.int64(2), np.int64(3))
