import itertools

import numpy as np
import pytest

import lazytensor as lt

X = np.arange(24.0).reshape(2, 3, 4)


def test_views(agree):
    def every(xp, x):
        return [
            *[
                x.reshape(4, -1),
                x.reshape((6, 4), order="F"),
                x.ravel("F"),
                x.flatten(),
                x[:0].reshape(-1, 6),
            ],
            *[x.T, x.mT, x.transpose(1, -1, 0), xp.permute_dims(x, (0, 1, 2)), x.swapaxes(0, -1)],
            *[xp.moveaxis(x, (0, 1), (-1, 0)), xp.flip(x), xp.flip(x, (0, -1)), x[:1, :, :1].squeeze()],
            *[xp.squeeze(x[:1, :1], 1), xp.expand_dims(x, (0, -1)), xp.broadcast_to(x[:, :1], (2, 2, 5, 4))],
            *xp.broadcast_arrays(x[0, 0], x[0, :, :1]),
        ]

    agree(every, X)


def test_joining_and_splitting(agree):
    def every(xp, x, i):
        return [
            *[xp.concat([x, i, x[:, :0]], axis=1), xp.concatenate([x, i], None), xp.concat([i], dtype="f4")],
            *[xp.stack([x, i], axis=-2), xp.stack(x[0], 1), xp.stack([1, 2.5]), *xp.unstack(x, axis=1)],
            *[*xp.split(x, 2, axis=-1), *xp.split(x, [1, -1, 9], axis=2)],
        ]

    agree(every, X, X.astype(np.int8))


def test_rolling_and_repeating(agree):
    def every(xp, x):
        return [
            *[xp.roll(x, 5), xp.roll(x, (1, -7, 1), (1, 2, 1)), xp.roll(x, 1, (0, 2)), xp.roll(x[:0], 1, 0)],
            *[xp.tile(x, 2), xp.tile(x[0], (2, 1, 3)), xp.tile(x, (0, 1)), xp.tile(x[0, 0, 0], 3)],
            *[xp.repeat(x, 2), x.repeat(3, axis=1), xp.repeat(x, [2, 0, 1], axis=1), xp.repeat(x, [0], 0)],
        ]

    agree(every, X)


def test_padding(agree):
    def every(xp, x, fill):
        found = [xp.pad(x, ((1, 0), (2, 9)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
        found += [xp.pad(x, 1), xp.pad(x, (0, 2), constant_values=fill), xp.pad(x[:0], [[1], [0]])]
        return [*found, xp.pad(x.astype(xp.int8), 1, constant_values=((1, 2.5), (3, 4)))]

    agree(every, X[0], 0.5)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_of_every_width(monkeypatch, mode):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    for size, before, after in itertools.product([1, 2, 3, 4], [0, 1, 3, 4, 11], [0, 2, 4, 7]):
        x = np.arange(size)
        np.testing.assert_array_equal(
            lt.pad(x, (before, after), mode).numpy(), np.pad(x, (before, after), mode)
        )


def test_a_reshape_may_keep_a_named_size():
    x = lt.placeholder(("n", 2, 3))
    assert x.reshape(x.shape[0], -1).shape == x.reshape(-1, 6).shape == ("n", 6)
    assert lt.stack([x, lt.ones_like(x)], axis=1).shape == ("n", 2, 2, 3)
    assert lt.pad(x[:, ::-1, 0], ((0, 0), (1, 1)), "edge").shape == ("n", 4)
    for needs_value in (lt.ravel, lt.flip, lt.squeeze, len, lambda x: x.reshape(-1, 3), lambda x: x[0]):
        with pytest.raises(lt.LazyTensorError, match="named size 'n'"):
            needs_value(x)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: x.reshape(-1, -1),
        lambda xp, x: x.reshape(5, -1),
        lambda xp, x: x.reshape(5, 5),
        lambda xp, x: x.reshape(0, -1),
        lambda xp, x: x.reshape(2.0, 12),
        lambda xp, x: x.transpose(0, 1),
        lambda xp, x: x.transpose(0, 1, 1),
        lambda xp, x: x.swapaxes(0, 3),
        lambda xp, x: x[0, 0].mT,
        lambda xp, x: x.squeeze(0),
        lambda xp, x: xp.moveaxis(x, (0, 1), 0),
        lambda xp, x: xp.expand_dims(x, 4),
        lambda xp, x: xp.broadcast_to(x, (3, 4)),
        lambda xp, x: xp.concat([]),
        lambda xp, x: xp.concat([x, x.T]),
        lambda xp, x: xp.concat([x.sum(), x.sum()]),
        lambda xp, x: xp.concat([x], dtype=int),
        lambda xp, x: xp.stack([x, x[1:]]),
        lambda xp, x: xp.split(x, 2, axis=1),
        lambda xp, x: xp.repeat(x, -1),
        lambda xp, x: xp.repeat(x, [1, 2], axis=1),
        lambda xp, x: xp.tile(x, -1),
        lambda xp, x: xp.pad(x, -1),
        lambda xp, x: xp.pad(x, 1.5),
        lambda xp, x: xp.pad(x[:0], 1, "wrap"),
        lambda xp, x: xp.pad(x, 1, "edge", constant_values=1),
    ],
)
def test_mistakes_raise_numpys_error(same_error, mistake):
    same_error(mistake, X)


def test_the_only_negative_size_is_minus_one():
    with pytest.raises(ValueError, match=r"\(2, 3, 4\) into shape \(-2, 12\)"):
        lt.reshape(X, (-2, 12))
