"""Methods and functions take what NumPy's take."""

import array
import collections
import inspect

import numpy as np
import pytest

import lazytensor as lt


def test_methods_and_ufuncs_show_their_parameters():
    x = lt.ones(2)
    for name in dir(x):
        if not name.startswith("_") and inspect.isfunction(getattr(lt.Tensor, name)):
            assert not {"args", "kwargs"} & set(inspect.signature(getattr(x, name)).parameters), name
    assert list(inspect.signature(x.sum).parameters)[:4] == ["axis", "dtype", "out", "keepdims"]
    assert list(inspect.signature(x.astype).parameters) == ["dtype", "order", "casting", "subok", "copy"]
    assert list(inspect.signature(lt.add).parameters)[:4] == ["x1", "x2", "out", "where"]


@pytest.mark.slow
def test_rarer_keywords(agree, normal):
    def every(x):
        pixels, whole, rest = np.zeros_like(x, np.uint8), np.ones_like(x), np.ones_like(x)
        np.clip(x * 200, 0, 255, out=pixels, casting="unsafe")
        np.divmod(x[0], 0.3, whole, rest, where=x > 0)
        turned = x.astype(np.float32, "F")
        turned.T.reshape(-1)[1] = 5
        turned.put(indices=[0], values=[7])
        return [
            [pixels, whole, rest, turned, x.clip(0, x[0], dtype=np.float32), np.copy(x, "A", subok=True)],
            [np.add(x, 1, order="C", subok=False), np.conj(x, dtype=np.complex64), x.ravel(None)],
            [np.vecdot(x, x, axis=0, keepdims=True), np.broadcast_to(x, (2, 3, 4), subok=True)],
        ]

    agree(every, normal(3, 4))


@pytest.mark.slow
def test_rarer_functions(agree, normal):
    def every(x):
        path, _ = np.einsum_path("ij,kj,kl", x, x, x)
        return [
            [np.einsum("ij,kj,kl", x, x, x, optimize=path), np.polymul(x[0], [0, 1, 2])],
            [np.apply_over_axes(np.sum, x, [0, -1]), np.apply_over_axes(np.cumsum, x, 1)],
            np.fromiter((row.sum() for row in x), np.float32, 2, like=x),
        ]

    agree(every, normal(3, 4))


@pytest.mark.slow
def test_polymul_never_keeps_a_leading_zero(agree_lazily):
    agree_lazily(lambda p: [np.polymul(p, p), np.polymul(p * 0, p)], np.array([0.0, 1, 2]))
    with pytest.raises(ValueError, match="convolve"):
        lt.jit(np.polymul)(np.array([0.0, 1]), np.ones(2))


def test_a_wrapper_may_pass_on_the_defaults_of_numpy():
    defaults = {name: p.default for name, p in list(inspect.signature(np.max).parameters.items())[1:]}
    assert np.max(lt.asarray([[1, 2]]), **defaults).tolist() == 2


def test_operators_take_any_sequence_of_numbers():
    assert (array.array("d", [1, 2]) - lt.ones(2) * collections.deque([3, 5])).tolist() == [-2, -3]


def test_mistakes(same_error):
    same_error(lambda x: np.fromiter(x, float, 3, like=x), np.ones(2))
    same_error(lambda x: np.apply_over_axes(lambda x, axis: x.sum(), x, 0), np.ones((2, 2)))
    same_error(lambda x: pow(x, 2, 3), np.arange(4))
