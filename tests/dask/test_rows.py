"""Functions cut along the rows, against NumPy, or against one process where NumPy has no such function."""

import dask
import dask.array as da
import numpy as np
import pytest

import lazytensor as lt

ROWS = 12
UNEVEN = (5, 0, 1, 6)
RNG = np.random.default_rng(0)


def spread(fn, *arrays, others=(), chunks=UNEVEN, scheduler="sync"):
    lazy = [da.from_array(x, (chunks, *x.shape[1:])) for x in arrays]
    results = lt.dask.jit(fn)(*lazy, *others)
    [values] = dask.compute(results, scheduler=scheduler)
    for result, value in zip(lt.tree.leaves(results), lt.tree.leaves(values), strict=True):
        assert isinstance(result, da.Array)
        assert (result.shape, result.dtype) == (value.shape, value.dtype)
    return values


def assert_alike(got, expected):
    assert got.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(got[name], expected[name], 1e-11, 1e-12, err_msg=name, strict=True)


@pytest.fixture(params=["numpy", pytest.param("c", marks=pytest.mark.slow)])
def backend(request, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)


def row_wise(x, labels, w, given):
    columns = x.shape[1]
    changed = x.copy()
    changed[:, 1] = labels
    one_hot = np.zeros_like(x)
    one_hot[np.arange(len(x)), labels] = 1
    return {
        "itself": x,
        "softmax": np.exp(x) / np.exp(x).sum(1, keepdims=True),
        "product": x @ w + w[0],
        "transposed": w @ x.T,
        "columns": np.concatenate([x[:, ::-2], np.ones((len(x), 1))], axis=1),
        "sorted": np.sort(x, axis=1).cumsum(1),
        "outer": np.einsum("ni,nj->nij", x, x),
        "merged": np.tanh(x.reshape(-1, 2)).reshape(len(x), columns),
        "flat": x.ravel(),
        "stacked": np.stack([labels, -labels]),
        "table": w[labels],
        "picked": x[np.arange(len(x)), labels],
        "along": np.take_along_axis(x, labels[:, None], 1),
        "diagonal": x[np.arange(len(x)), np.arange(len(x)) % columns],
        "numbered": x[:, 0] * np.arange(len(x)) + np.linspace(0, 1, len(x)),
        "beside": x * given[:, None] + np.cumsum(given)[:, None],
        "changed": changed,
        "one hot": one_hot,
        "blank": np.zeros_like(x),
        "solved": np.linalg.solve(w, x.T).T,
        "bins": np.searchsorted(np.sort(w[0]), x),
        "spectrum": np.fft.rfft(x),
    }


def reductions(x, labels, w, given):
    sums, tops = np.zeros_like(w), np.full_like(w, -1)
    np.add.at(sums, labels, x)
    np.maximum.at(tops, labels, x)
    return {
        "sum": x.sum(0),
        "mean": x.mean(),
        "by length": x.sum(0) / len(x) + x.sum() / x.size,
        "var": x.var(0, ddof=1) + x.std() + labels.var(),
        "masked": x.mean(0, where=x > -1),
        "prod": x.prod(0),
        "extremes": np.stack([x.max(0), x.min(0), np.ptp(x, 0)]),
        "arg": np.stack([x.argmax(0), x.argmin(0)]),
        "flat arg": np.stack([x.argmax(), x.T.argmin(), labels.argmax(), (x > 0).T.argmax()]),
        "truth": np.stack([(x > 1).any(0), (x > -1).all(0)]),
        "count": (x > 0).sum(),
        "gram": x.T @ x,
        "weighted": given @ x,
        "norm": np.linalg.norm(x),
        "inner": np.einsum("ij,ij->", x, x),
        "cov": np.cov(x, rowvar=False),
        "sums": sums,
        "tops": tops,
        "complex": (x * 1j + 1).mean(0),
        "no rows": w @ w,
    }


def several_passes(x, labels, w, given):
    z = (x - x.mean(0)) / x.std(0)
    fit = np.linalg.solve(z.T @ z + np.eye(x.shape[1]), z.T @ labels)
    errors = z @ fit - labels
    return {"z": z, "fit": fit, "errors": errors, "share": np.exp(errors) / np.exp(errors).sum()}


@pytest.mark.parametrize("columns", [4, ROWS])
@pytest.mark.parametrize("fn", [row_wise, reductions, several_passes])
def test_results_are_numpys(fn, columns, backend):
    x, labels = RNG.normal(size=(ROWS, columns)), RNG.integers(0, 4, ROWS)
    others = RNG.normal(size=(columns, columns)) + 4 * np.eye(columns), RNG.normal(size=ROWS)
    assert_alike(spread(fn, x, labels, others=others), fn(x, labels, *others))


def derivatives(x, labels, w):
    def entropy(w):
        scores = np.tanh(x @ w) @ w
        return np.mean(lt.special.logsumexp(scores, axis=1) - scores[np.arange(len(x)), labels])

    def normalised(w):
        h = x @ w
        return (((h - h.mean(0)) / h.std(0)) ** 3).max()

    def logistic(v):
        return np.logaddexp(0, x @ v).mean()

    return {
        "entropy": lt.grad(entropy)(w),
        "normalised": lt.grad(normalised)(w),
        "embedding": lt.grad(lambda w: (w[labels] * x).sum())(w),
        "hessian": lt.hessian(logistic)(w[0]),
        "by rows": lt.grad(lambda x: (x @ w).sum())(x),
        "each row's": lt.vmap(lt.grad(lambda v, row: np.sin(row @ v)), (None, 0))(w[0], x),
        "stacked": lt.grad(lambda w: np.sin(np.stack([x, 2 * x]) @ w).sum())(w),
    }


def loops(x, labels, w):
    def recurrent(w, row):
        return lt.scan(lambda h, v: (np.tanh(h @ w + v), h.sum()), np.zeros(len(w)), row)

    def halvings(v):
        return lt.while_loop(lambda s: s[0] > 0.1, lambda s: (s[0] / 2, s[1] + 1), (abs(v), 0))[1]

    def branch(w, row, label):
        return lt.cond(label < 2, lambda: w[label + len(w) - 2] @ row, lambda: np.sin(row @ w).sum())

    def total(fn, *rows):
        return lt.grad(lambda w: lt.vmap(lambda *each: fn(w, *each))(*rows).sum())(w)

    return {
        "scan": lt.vmap(recurrent, (None, 0))(w, x)[1],
        "fori": lt.fori_loop(0, 3, lambda i, h: np.tanh(h @ w) + i, x),
        "while": lt.vmap(halvings)(x[:, 0]),
        "counted": lt.vmap(lambda n, v: lt.fori_loop(0, n, lambda _, s: s * v, 1.0))(labels, x[:, 0]),
        "cond": lt.vmap(branch, (None, 0, 0))(w, x, labels),
        "shared cond": lt.cond(x.mean() > 0, lambda: x + 1, lambda: x - 1),
        "scan's gradient": total(lambda w, row: recurrent(w, row)[0].sum(), x),
        "cond's gradient": total(branch, x, labels),
    }


@pytest.mark.parametrize("columns", [4, ROWS])
@pytest.mark.parametrize("fn", [derivatives, loops])
def test_transforms_give_what_one_process_gives(fn, columns, backend):
    x, labels = RNG.normal(size=(ROWS, columns)), RNG.integers(0, 4, ROWS)
    w = RNG.normal(size=(columns, columns)) / 2
    assert_alike(spread(fn, x, labels, others=[w]), lt.jit(fn)(x, labels, w))


def test_random_draws_are_those_of_one_process(backend):
    def noisy(x, rng):
        return {"normal": x + rng.standard_normal(x.shape), "kept": (x * (rng.random(x.shape) < 0.5)).sum(0)}

    x = RNG.normal(size=(ROWS, 3))
    ours, theirs = lt.random.default_rng(1), lt.random.default_rng(1)
    for _ in range(2):
        assert_alike(spread(noisy, x, others=[ours]), lt.jit(noisy)(x, theirs))


def test_a_long_search_is_row_wise(backend):
    x, edges = RNG.normal(size=100_003), np.linspace(-2, 2, 9)
    got = spread(lambda x: np.searchsorted(edges, x), x, chunks=40_000)
    np.testing.assert_array_equal(got, np.searchsorted(edges, x))


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_the_first_nan_or_extreme_wins_across_many_chunks(scheduler):
    x = RNG.integers(0, 3, (200, 3)).astype(float)
    x[[77, 150], 1], x[90, 2] = np.nan, np.inf

    def summary(x):
        return {"argmax": x.argmax(0), "argmin": x.argmin(0), "max": x.max(0), "var": x.var(0)}

    with np.errstate(invalid="ignore"):
        assert_alike(spread(summary, x, chunks=2, scheduler=scheduler), summary(x))


def test_variance_keeps_its_digits_far_from_zero():
    x = (1e4 + RNG.normal(size=3000)).astype(np.float32)
    got = spread(lambda x: x.var(), x, chunks=30)
    assert got.dtype == np.float32
    assert got == pytest.approx(x.astype(float).var(), rel=5e-6)


def test_a_variance_that_overflows_is_infinite(backend):
    x = RNG.normal(size=(ROWS, 20)) * 1e200
    x[3, 0], x[7, 1] = np.nan, np.inf
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(spread(lambda x: x.var(0), x), x.var(0))


@pytest.mark.parametrize("chunks", [(0,), (0, 0), (1,), (0, 1), (1, 1)])
def test_hardly_any_rows(chunks, backend):
    def fn(x):
        return {"rows": x * 2 - x.sum(0), "gram": x.T @ x}

    x = RNG.normal(size=(sum(chunks), 3))
    assert_alike(spread(fn, x, chunks=chunks), fn(x))


def assigned(x):
    x = x.copy()
    x[0] = 1
    return x


def written(x):
    x[:, 0] = 1


def last_wins(x):
    table = np.zeros(3, like=x)
    table[(x[:, 0] > 0).astype(int)] = x[:, 1]
    return table


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda x: x[1:], "slic"),
        (lambda x: x[0], "slic"),
        (lambda x: x[::-1], "slic"),
        (lambda x: x[np.array([0, 5])], "gather"),
        (lambda x: x[np.arange(ROWS)[::-1], np.arange(ROWS)], "gather"),
        (lambda x: np.sort(x, axis=0), "sort"),
        (lambda x: np.median(x, axis=0), "sort"),
        (lambda x: x.cumsum(0), "cumsum"),
        (lambda x: x @ x.T, "matmul"),
        (lambda x: x - x.T, "subtract"),
        (lambda x: np.concatenate([x, x]), "concatenate"),
        (lambda x: x.reshape(3, 4, -1), "reshape"),
        (lambda x: x.T.ravel(), "reshape"),
        (lambda x: np.linalg.qr(x), "qr"),
        (lambda x: np.fft.fft(x, axis=0), "fft"),
        (lambda x: lt.scan(lambda s, row: (s + row, s), np.zeros(ROWS), x), "scan"),
        (lambda x: lt.fori_loop(0, 3, lambda _, h: h - h.mean(0), x), "loop"),
        (lambda x: lt.while_loop(lambda h: (h > 1).any(), lambda h: h / 2, x), "loop"),
        (lambda x: lt.fori_loop(0, 3, lambda _, s: (s * x).sum(), 1.0), "loop"),
        (assigned, "assignment"),
        (written, "assignment"),
        (last_wins, "assignment"),
    ],
)
def test_other_uses_of_the_rows_raise_with_the_operation_and_line(fn, name):
    with pytest.raises(lt.LazyTensorError, match=rf"^test_rows\.py:\d+: .*{name}") as caught:
        lt.dask.jit(fn)(da.ones((ROWS, ROWS), chunks=(5, ROWS)))
    line = int(str(caught.value).split(":")[1])
    assert line in [number for _, _, number in fn.__code__.co_lines()]
