import numpy as np
import pytest

import lazytensor as lt

SPECIAL = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-40, -1e-40, 1.0]


def sample(dtype, shape, seed=0):
    """Values over the whole range, with many ties."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        x = np.empty(shape, dtype)
        x.real, x.imag = rng.choice(SPECIAL, (2, *x.shape))
        return x
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        wide, ties = rng.normal(size=shape), rng.choice(SPECIAL, shape)
    else:
        limits = np.iinfo(dtype)
        wide = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        ties = rng.choice(np.array([limits.min, limits.max, 0, 1, 2], dtype), shape)
    return np.where(rng.random(shape) < 0.7, wide, ties).astype(dtype)


QUICK, SLOW = (
    ["bool", "int8", "uint64", "float32", "float64"],
    ["uint8", "int16", "uint16", "int32", "uint32", "int64"],
)
DTYPES = [
    *QUICK,
    *[pytest.param(dtype, marks=pytest.mark.slow) for dtype in [*SLOW, "complex64"]],
    "complex128",
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_short_and_long_rows_sort_stably(dtype, same):
    def run(arrays):
        return [(np.sort(x, stable=True), np.argsort(x, stable=True)) for x in arrays]

    arrays = [sample(dtype, shape) for shape in [(9, 5), (3, 64), (3, 65), (20_001,)]]
    same(lt.jit(run)(arrays), run(arrays))


def test_awkward_distributions(same):
    rng, n = np.random.default_rng(1), 5000
    rows = np.stack(
        [
            np.arange(n),
            -np.arange(n),
            np.zeros(n, int),
            1 << rng.integers(0, 63, n),
            (1 << rng.integers(0, 62, n)) + rng.integers(0, 3, n),
            rng.permutation(np.arange(n) // 17) << 40 | rng.integers(0, 99, n),
            np.append(rng.integers(0, 1000, n - 1), 2**62),
        ]
    )
    same([lt.sort(rows), lt.argsort(rows)], [np.sort(rows), np.argsort(rows, stable=True)])


def test_axes_and_empty_arrays(same):
    def run(x):
        parts = [(x, 0), (x, 1), (x, None), (x.T[::-1], -1), (x[:0], 0), (x[:0], 1), (x[:1], 0)]
        return [f(part, axis, kind="stable") for part, axis in parts for f in (np.sort, np.argsort)]

    x = sample("float64", (4, 3, 70))
    same(lt.jit(run)(x), run(x))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float64"])
def test_descending_is_stable_and_keeps_nan_last(dtype, same):
    x = sample(dtype, 300)
    order = np.array(sorted(range(300), key=lambda i: (1, 0) if np.isnan(x[i]) else (0, -float(x[i]))))
    same([lt.sort(x, descending=True), lt.argsort(x, descending=True)], [x[order], order])


def test_lexsort_and_partition(same):
    keys = np.random.default_rng(2).integers(0, 3, (3, 4, 80))
    same([lt.lexsort(keys), lt.lexsort(tuple(keys), 0)], [np.lexsort(keys), np.lexsort(keys, 0)])
    x = np.random.default_rng(3).normal(size=100)
    values, order = lt.jit(lambda x: (np.partition(x, [7, -1]), np.argpartition(x, 7)))(x)
    for found in (values, x[order]):
        assert found[:7].max() <= found[7] == np.partition(x, 7)[7] <= found[8:].min()


@pytest.mark.parametrize("dtype", DTYPES)
def test_searchsorted(dtype, same):
    def run(row, values):
        return [np.searchsorted(row[:n], values, side) for n in (0, 1, 201) for side in ("left", "right")]

    row = np.sort(sample(dtype, 201))
    values = np.stack([row[::2], sample(dtype, 101, 1)])
    same(lt.jit(run)(row, values), run(row, values))


def test_searchsorted_promotes_and_takes_a_sorter(same):
    x = np.array([200, 3, 77], np.uint8)
    order = np.argsort(x)
    values = [-1, 300, 76.5]
    same(
        [lt.searchsorted(x, v, sorter=order) for v in values],
        [x.searchsorted(v, sorter=order) for v in values],
    )


def test_vmap_and_named_sizes(same):
    rows, values = np.sort(sample("float64", (3, 20))), sample("float64", (3, 5))
    same(lt.vmap(np.searchsorted)(rows, values), np.stack(list(map(np.searchsorted, rows, values))))
    same(lt.vmap(np.searchsorted, (None, 0))(rows[0], values), np.searchsorted(rows[0], values))
    x = lt.placeholder(("n", 5))
    program = lt.compile([x], [lt.argsort(x, 0), lt.searchsorted(rows[0], x)])
    same(program(values), [np.argsort(values, 0, stable=True), np.searchsorted(rows[0], values)])


def test_many_searches_are_shared_among_threads(same):
    rows, values = np.sort(sample("float64", (2, 99))), sample("float64", (2, 20_001))
    same(lt.searchsorted(rows[0], values), np.searchsorted(rows[0], values))
    same(lt.vmap(np.searchsorted)(rows, values), np.stack(list(map(np.searchsorted, rows, values))))


def test_the_gradient_of_sort_matches_central_differences_with_ties_broken_in_order():
    x, weights = np.array([[3.0, 1, 2, 1], [0, -2, 5, 4], [7, 7, 8, 8]]), np.arange(12.0).reshape(3, 4) ** 2

    def loss(x):
        return (np.sort(x) * weights).sum()

    steps, apart = np.eye(12).reshape(12, 3, 4) / 32, x + np.arange(4) / 8
    expected = np.reshape([16 * (loss(apart + step) - loss(apart - step)) for step in steps], x.shape)
    np.testing.assert_array_equal(lt.grad(loss)(x), expected)
    assert lt.jvp(loss, (x,), (weights,))[1] == (expected * weights).sum()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: xp.sort(x, 2),
        lambda xp, x: xp.sort(x[0, 0]),
        lambda xp, x: xp.sort(x, kind="bubble"),
        lambda xp, x: xp.argsort(x, kind="stable", stable=True),
        lambda xp, x: xp.partition(x, 3),
        lambda xp, x: xp.partition(x, 1.0),
        lambda xp, x: xp.lexsort([]),
        lambda xp, x: xp.lexsort([x[0], x[:, 0]]),
        lambda xp, x: xp.searchsorted(x, 1),
        lambda xp, x: xp.searchsorted(x[0], 1, "middle"),
        lambda xp, x: xp.searchsorted(x[0], 1, sorter=[0]),
    ],
)
def test_mistakes_raise_as_in_numpy(mistake):
    x = np.ones((2, 3))
    with pytest.raises((TypeError, ValueError)) as theirs:
        mistake(np, x)
    with pytest.raises(theirs.type):
        mistake(lt, lt.asarray(x))
