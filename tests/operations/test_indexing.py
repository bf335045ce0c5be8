import random

import numpy as np
import pytest

import lazytensor as lt

X = np.arange(120.0).reshape(2, 3, 4, 5)
ROWS, COLUMN = np.array([1, 0, -1]), np.array([[0], [-2]], np.int8)


def test_basic_indices(agree):
    s = np.s_
    keys = [(), 1, s[..., -1], s[::-1, 1:, None, -9:9:3], s[0, ..., None, 3:0:-2], s[1, 2, 3, 4], s[:, 5:]]
    agree(lambda xp, x: [x[key] for key in [*keys, np.int8(-1)]] + list(x[0]), X)


def test_where_the_axes_of_index_arrays_go(agree):
    def every(xp, x, i, j, k):
        return [
            *[x[i], x[:, i, j], x[:, i, :, j], x[0, :, i], x[:, 0, i], x[:, i, ..., i, i], x[:, i, None, i]],
            *[x[k], x[:, k, i], x[k, :, i], x[[1, 0]], x[[]], x[:, [k, 0]], x[ROWS, COLUMN]],
        ]

    agree(every, X, ROWS, COLUMN, np.int64(1))


def test_concrete_masks_under_a_trace(agree):
    mask = np.arange(12).reshape(3, 4) % 5 == 0
    agree(lambda xp, x: [x[:, mask], x[[True, False]], x[1, mask, ROWS], x[True], x[:, False], x[X > 200]], X)


@pytest.mark.filterwarnings("error:Out of bound index found")
def test_random_keys_mean_what_they_do_in_numpy(monkeypatch):
    """A key is read the same way for every backend, so this many need no kernels."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    choices = [
        0,
        -2,
        3,
        None,
        ...,
        slice(None),
        slice(1, None),
        slice(None, None, -2),
        ROWS,
        COLUMN,
        [1],
        [4],
    ]
    choices += [True, False, np.array(1), np.array([True, False, True]), np.ones((3, 4), bool), slice(0)]
    generator, x = random.Random(0), lt.asarray(X)
    for _ in range(2000):
        key = tuple(generator.choices(choices, k=generator.randint(1, 5)))
        try:
            want = X[key]
        except (IndexError, DeprecationWarning):  # older NumPy only warns if the result is empty
            with pytest.raises(IndexError):
                x[key]
        else:
            np.testing.assert_array_equal(x[key].numpy(), want, str(key), strict=True)


def test_a_lazy_mask_is_evaluated():
    x = lt.asarray(X)
    np.testing.assert_array_equal(x[x % 7 == 0].numpy(), X[X % 7 == 0])


def test_a_changed_mask_retraces():
    masks = {"rows": np.array([True, False])}
    chosen = lt.jit(lambda x: x[masks["rows"]])
    np.testing.assert_array_equal(chosen(X), X[:1])
    masks["rows"][:] = [False, True]
    np.testing.assert_array_equal(chosen(X), X[1:])


def test_take(agree):
    def every(xp, x, i, order):
        return [
            *[
                xp.take(x, i),
                x.take(COLUMN, axis=2),
                xp.take(x, 1, axis=-1),
                xp.take(x, i * 7, 1, mode="wrap"),
            ],
            *[xp.take(x, i * 7, 1, mode="clip"), xp.take_along_axis(x, order, 1)],
            *[xp.take_along_axis(x[:1], order, -1), xp.take_along_axis(x, i, None)],
        ]

    agree(every, X, ROWS, np.array([2, -1, 0, 1, 1, -3]).reshape(2, 3, 1, 1))


def test_an_index_found_out_of_range_at_run_time():
    pick = lt.jit(lambda x, i: x[:, i])
    for position in (3, -4):
        with pytest.raises(IndexError):
            pick(X, np.array([0, position]))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: x[2],
        lambda xp, x: x[:, [0, -4]],
        lambda xp, x: x[0, 0, 0],
        lambda xp, x: x[..., ...],
        lambda xp, x: x[0.0],
        lambda xp, x: x["a"],
        lambda xp, x: x[x],
        lambda xp, x: x[::0],
        lambda xp, x: x[0.5:],
        lambda xp, x: x[[0, 1], [0, 1, 2]],
        lambda xp, x: x[np.ones(3, bool)],
        lambda xp, x: xp.take(x, [6]),
        lambda xp, x: xp.take(x, x),
        lambda xp, x: xp.take_along_axis(x, np.array([0]), 1),
        lambda xp, x: xp.take_along_axis(x, np.array([[3]]), 1),
        lambda xp, x: len(x[0, 0]),
        lambda xp, x: iter(x[0, 0]),
    ],
)
def test_mistakes_raise_numpys_error(same_error, mistake):
    same_error(mistake, np.ones((2, 3)))
