"""Functions whose result has a shape that depends on values."""

import numpy as np
import pytest

import lazytensor as lt

RNG = np.random.default_rng(0)
GRID = RNG.integers(-1, 2, (4, 3, 6)) * 1.5
GRID[1, 1, 1] = np.nan
COUNTS = RNG.integers(0, 9, 90)

FUNCTIONS = {
    "nonzero": lambda x: [np.nonzero(x), np.where(x > 0), np.argwhere(x), np.flatnonzero(x)],
    "none found": lambda x: [np.nonzero(x > 9), np.argwhere(x[:0]), np.argwhere(x[1, 1, 1])],
    "compress": lambda x: [np.compress(x[0, 0, :3] >= 0, x, 1), np.extract(x > 0, x)],
    "repeat": lambda x: np.repeat(x, (x > 0).sum((0, 2)), 1),
    "trim_zeros": lambda x: [np.trim_zeros(np.pad(x.ravel(), 2), trim) for trim in ("f", "b", "fb")],
    "unique": lambda x: np.unique(x, True, True, True),
    "unique slices": lambda x: np.unique(x[:, :2, 0] > 0, True, True, True, axis=0),
    "unique_all": lambda x: tuple(np.unique_all(x)),
}
if np.lib.NumpyVersion(np.__version__) >= "2.2.0":  # before, trim_zeros took only vectors
    FUNCTIONS["trim_zeros of several axes"] = lambda x: [
        np.trim_zeros(np.pad(x, 1), "f"),
        np.trim_zeros(np.pad(x[0], 2), axis=1),
    ]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_lazy_arrays_agree_with_numpy(name, same):
    same(FUNCTIONS[name](lt.asarray(GRID)), FUNCTIONS[name](GRID))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_traces_agree_with_numpy(name, same):
    same(lt.jit(FUNCTIONS[name])(GRID), FUNCTIONS[name](GRID))


def test_a_captured_mask_is_known_to_a_trace_and_watched():
    mask = np.array([True, False, True])
    pick = lt.jit(lambda x: np.compress(mask, x))
    assert pick(np.arange(3.0)).tolist() == [0, 2]
    mask[1] = True
    assert pick(np.arange(3.0)).tolist() == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "x",
    [COUNTS, COUNTS[:0], COUNTS[3], COUNTS > 3, np.array([np.nan, 2j, 1, 2j, complex(1, np.nan), np.nan])],
    ids=["integers", "empty", "scalar", "bools", "complex"],
)
def test_unique_of_each_kind(x, same):
    same(lt.unique(x, True, True, True), np.unique(x, True, True, True))
    same(lt.unique_values(x), np.sort(np.unique_values(x)))
    same([*lt.unique_counts(x), *lt.unique_inverse(x)], [*np.unique_counts(x), *np.unique_inverse(x)])


@pytest.mark.slow
def test_operations_on_two_sets(same):
    def run(a, b):
        return [
            np.union1d(a, b),
            np.intersect1d(a, b, return_indices=True),
            np.setdiff1d(a, b),
            np.setxor1d(a, b),
        ]

    a, b = COUNTS.reshape(9, 10), np.array([np.nan, 3, 11, 3, 0.5, 8])
    same(run(lt.asarray(a), lt.asarray(b)), run(a, b))


def test_gradients_reach_the_selected_elements():
    x = lt.asarray([3.0, 0, 1, 3])
    total = (lt.unique(x) ** 2).sum() + x[lt.nonzero(x)].sum()
    assert lt.gradients(total, [x])[0].tolist() == [7, 0, 3, 1]


def test_isin_and_count_nonzero_trace(same):
    def run(x, many):
        members = [np.isin(x, y, invert=flip) for y in (many, many[:3], many[:0]) for flip in (False, True)]
        return [*members, np.count_nonzero(x), np.count_nonzero(x, (0, 2), keepdims=True)]

    many = np.append(COUNTS / 2, np.nan)
    same(lt.jit(run)(GRID, many), run(GRID, many))


def test_isin_tells_large_integers_of_either_sign_apart():
    members = np.append(2**62 + 2 * np.arange(20), -1)
    x = np.array([2**62 + 1, 2**62 + 6, 2**64 - 1], np.uint64)
    assert lt.isin(x, members).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: xp.nonzero(x[0]),
        lambda xp, x: xp.compress([0, 0, 0, 1], x),
        lambda xp, x: xp.compress([[1]], x),
        lambda xp, x: xp.repeat(x, [1, -1, 2]),
        lambda xp, x: xp.repeat(x, x),
        lambda xp, x: xp.unique(x, axis=1),
    ],
)
def test_mistakes_raise_as_in_numpy(mistake):
    with pytest.raises((TypeError, ValueError, IndexError)) as theirs:
        mistake(np, np.ones(3))
    with pytest.raises(theirs.type):
        mistake(lt, lt.ones(3))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99, 1])
def test_nonzero_finds_every_set_of_eight(share, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    mask = np.random.default_rng(0).random(20_003) < share
    for given in (mask, mask[::-1], mask[3:16]):
        np.testing.assert_array_equal(lt.jit(np.flatnonzero)(given), np.flatnonzero(given))
        np.testing.assert_array_equal(lt.flatnonzero(lt.asarray(given)).numpy(), np.flatnonzero(given))


def test_repeats_whose_sum_overflows_are_refused():
    x, counts = np.arange(4.0), np.array([2**62] * 4)
    for repeat in (lt.jit(lambda x, counts: np.repeat(x, counts)), lt.repeat):
        with pytest.raises(ValueError, match="add up"):
            repeat(x, counts)
