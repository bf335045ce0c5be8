import numpy as np
import pytest

import lazytensor as lt

X = np.arange(6.0).reshape(2, 3)


def test_numpy_calls_are_traced(agree):
    def every(xp, x):
        e = np.sqrt(x - np.min(x, axis=-1, keepdims=True))
        return [e, np.concatenate([X, x]), np.where(x > 2, x, X), np.matmul(X, x.T), np.clip(x, 1, 4), X - x]

    agree(every, X)
    assert lt.asarray(X).__array_namespace__(api_version="2024.12") is lt


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (np.poly, "numpy.poly"),
        (np.isnat, "isnat"),
        (lambda x: np.exp(x, casting="no"), "casting"),
        (lambda x: np.exp(x, signature="d->d"), "signature"),
        (lambda x: np.matmul(x, x, axes=[]), "axes"),
        (lambda x: np.ravel(x, order="K"), "order"),
        (lambda x: np.pad(x, 1, print), "mode"),
        (lambda x: x + np.ma.masked_array(X), "masked"),
        (lambda x: x[np.ma.masked_array([0])], "masked"),
    ],
)
def test_what_is_not_supported_is_named(call, name):
    with pytest.raises(TypeError, match=name):
        call(lt.asarray(X))


def test_other_classes_get_their_turn():
    class Unit:
        __array_ufunc__ = None

        def __rmul__(self, other):
            return "mine"

    class Duck:
        def __array_ufunc__(self, *args, **kwargs):
            return "mine"

        __array_function__ = __array_ufunc__

    x = lt.asarray(X)
    assert x * Unit() == "mine"
    assert np.add(x, Duck()) == np.exp(x, out=Duck()) == np.concatenate([x, Duck()]) == "mine"
    assert np.exp(x, where=Duck(), out=x) == "mine"
    y = x
    y += Duck()
    assert y == "mine"
    with pytest.raises(TypeError, match="Unit"):  # as for an ndarray, rather than rebinding the name
        x *= Unit()


def test_accumulating_works(agree):
    def accumulate(xp, x, rate):
        total, scalar, narrow, held = 0, x[0, 1], xp.zeros(3, xp.float32), {"sum": x * 2}
        for row in x:
            total += row
            scalar *= row[2]
            narrow -= row / 3
            held["sum"] += row
            rate /= 2
        total *= total
        return [total, scalar, narrow * rate, held["sum"]]

    agree(accumulate, X, 0.5)
    lazy = lt.asarray(X)
    for step in (1, 2):
        lazy += 1
        np.testing.assert_array_equal(lazy.numpy(), X + step)


def with_another_name(x):
    y = x * 2
    before = y
    y += 1
    return before


def with_a_view(x):
    y = x * 2
    row = y.T[0]
    y += 1
    return row


def through_a_view(x):
    y = x * 2
    row = y[0]
    row += 1
    return y


def in_a_list(x):
    layers = [x * 2]
    for layer in layers:
        layer -= 1
    return layers


def on_an_argument(x):
    x += 1
    return x


@pytest.mark.parametrize(
    "update", [with_another_name, with_a_view, through_a_view, in_a_list, on_an_argument]
)
def test_an_update_shows_wherever_it_does_in_numpy(update):
    expected = update(X.copy())
    np.testing.assert_array_equal(lt.evaluate(update(lt.asarray(X)))[0], expected)
    np.testing.assert_array_equal(lt.jit(update)(X.copy()), expected)


def test_an_update_of_a_captured_tensor_happens_at_each_call():
    captured = {"count": lt.zeros(1)}

    def step(x):
        captured["count"] += 1
        return x

    compiled = lt.jit(step)
    for calls in (1, 2, 3):
        compiled(X)
        assert captured["count"].item() == calls


def test_a_mistake_names_its_line():
    x = lt.ones((2, 3))
    for mistake in (
        lambda: x + x.T,
        lambda: x @ x,
        lambda: x.reshape(7),
        lambda: x[5],
        lambda: x.astype("f2"),
    ):
        with pytest.raises((ValueError, IndexError, TypeError), match=r"test_dispatch\.py:\d+: "):
            mistake()
