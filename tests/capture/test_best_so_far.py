"""Training loops that write their weights in place, and go back to the best ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

pytestmark = pytest.mark.filterwarnings("error:this loop is being unrolled")

RNG = np.random.default_rng(0)
X, HELD_OUT = RNG.normal(size=(2, 30, 20))
Y, HELD_OUT_Y = X[:, 0] + RNG.normal(size=30), HELD_OUT[:, 0] + RNG.normal(size=30)


def slope(w):
    return X.T @ (X @ w - Y) / 30


def error(w):
    return np.mean((HELD_OUT @ w - HELD_OUT_Y) ** 2)


def stops_early(rate):
    w, best, best_w, waited = np.zeros(20), np.inf, None, 0
    for _ in range(300):
        w -= rate * slope(w)
        if (now := error(w)) < best:
            best, best_w, waited = now, w.copy(), 0
        elif (waited := waited + 1) == 5:
            w = best_w
            break
    return w, best


def goes_back(rate):
    """After going back, the two names share one array, and the next step changes both."""
    w, best = np.zeros(20), np.inf
    best_w = w.copy()
    for step in range(100):
        w -= rate * slope(w)
        w[step % 20] *= 0.99
        if (now := error(w)) < best:
            best, best_w = now, w.copy()
        else:
            w = best_w
    return w, best_w


@pytest.mark.parametrize("train", [stops_early, goes_back])
def test_values_and_gradients(agrees, train):
    agrees(train, (0.05,), (1e-4,))

    def loss(rate):
        return np.sum(train(rate)[0] ** 2)

    assert_allclose(lt.grad(loss)(0.05), (loss(0.05 + 1e-7) - loss(0.05 - 1e-7)) / 2e-7, rtol=1e-5)


def in_a_dict(rate):
    weights, best, kept = {"w": np.zeros(20), "b": np.zeros(20)}, np.inf, None
    for _ in range(300):
        for name in weights:
            weights[name] -= rate * slope(weights["w"] + weights["b"])
        if (now := error(weights["w"] + weights["b"])) < best:
            best, kept = now, {name: x.copy() for name, x in weights.items()}
        elif now > best + 0.01:
            weights = kept
            break
    return weights


def test_weights_in_a_dict(agrees):
    agrees(in_a_dict, (0.05,), (1e-4,))


class Model:
    def __init__(self):
        self.w, self.best, self.best_w, self.waited = np.zeros(20), np.inf, None, 0

    def has_stalled(self):
        if (now := error(self.w)) < self.best:
            self.best, self.best_w, self.waited = now, self.w.copy(), 0
            return False
        self.waited += 1
        if self.waited < 5:
            return False
        self.w = self.best_w
        return True

    def fit(self, rate):
        for _ in range(300):
            self.w -= rate * slope(self.w)
            if self.has_stalled():
                break


def test_the_callers_arrays_follow(same_story):
    def scenario(jit):
        fit, seen = jit(Model.fit), []
        for rate in (0.05, 1e-4):
            first = (model := Model()).w
            for _ in range(2):
                fit(model, rate)
                seen += [first.copy(), model.w.copy(), model.best_w.copy(), model.w is model.best_w]
        return seen

    same_story(scenario)
