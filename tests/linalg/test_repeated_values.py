"""At repeated eigenvalues and singular values, a derivative is right or raises."""

import numpy as np
import pytest
from numpy import linalg as la

import lazytensor as lt

RNG = np.random.default_rng(0)
WEIGHTS, DIRECTION, BASIS = RNG.normal(size=(3, 3)), RNG.normal(size=(3, 3)), la.qr(RNG.normal(size=(3, 3))).Q
MATRICES = {
    "identity": np.eye(3),
    "diagonal": np.diag([1.5, 1.5, 3]),
    "rotated": BASIS * [1.5, 1.5, 3] @ BASIS.T,
    "distinct": BASIS * [1, 2.2, 3] @ BASIS.T,
}


def spectral(function, a):
    w, v = la.eigh(a)
    return v * function(w) @ v.T


def from_triplets(function, a):
    u, s, vh = la.svd(a)
    return u * function(s) @ vh


def exponential(a):
    w, v = la.eig(a)
    return (v * np.exp(w) @ la.inv(v)).real


# All are smooth, whether or not values repeat.
FUNCTIONS = {
    "element of logm": lambda a: spectral(np.log, a)[1, 0],
    "logm by two calls": lambda a: (lambda v: v * np.log(la.eigvalsh(a + 0)) @ v.T)(la.eigh(a + 0)[1])[1, 0],
    "sqrtm": lambda a: (spectral(np.sqrt, a) * WEIGHTS).sum(),
    "flat at the tie": lambda a: spectral(lambda w: (w - 1.5) ** 2, a)[1, 0],
    "element of expm": lambda a: exponential(a)[1, 0],
    "shrunk": lambda a: from_triplets(lambda s: s - 1, a)[1, 0],
    "polar": lambda a: (from_triplets(np.ones_like, a) * WEIGHTS).sum(),
    "energy": lambda a: (np.log(la.eigvalsh(a)) ** 2).sum(),
    "energy by eigh": lambda a: (np.log(la.eigh(a)[0]) ** 2).sum(),
    "energy by eigvals": lambda a: (la.eigvals(a) ** 3).real.sum(),
    "energy by svd": lambda a: ((la.svdvals(a) - 1) ** 2).sum(),
    "energy at rank loss": lambda a: (la.svdvals(a - 1.5 * np.eye(3)) ** 2).sum(),
    "nuclear norm": lambda a: la.norm(a, "nuc"),
}


def forward(f):
    return lambda a: lt.jvp(f, (a,), (DIRECTION,))[1]


def reverse(f):
    return lambda a: (lt.grad(f)(a) * DIRECTION).sum()


def difference(f, step=1e-4):
    return lambda a: (f(a + step * DIRECTION) - f(a - step * DIRECTION)) / (2 * step)


@pytest.mark.parametrize(
    "modes",
    [[forward], [reverse], [forward, forward], [forward, reverse], [reverse, forward], [reverse, reverse]],
    ids=lambda modes: "-".join(mode.__name__ for mode in modes),
)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_right_or_an_error(name, modes, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    derivative = expected = FUNCTIONS[name]
    for mode in modes:
        derivative, expected = mode(derivative), difference(expected)
    derivative = lt.jit(derivative)
    for kind, a in MATRICES.items():
        try:
            found = derivative(a)
        except lt.LazyTensorError as error:
            assert "repeated eigenvalue" in str(error) and kind != "distinct"
            assert len(modes) == 2 or not name.startswith("energy")
        else:
            np.testing.assert_allclose(found, expected(a), rtol=1e-4, atol=1e-5, err_msg=kind)


@pytest.mark.parametrize("mode", [forward, reverse])
def test_kernels_raise_too(mode):
    with pytest.raises(lt.LazyTensorError, match="repeated eigenvalue"):
        lt.jit(mode(FUNCTIONS["element of logm"]))(np.eye(3))


@pytest.mark.parametrize("mode", [forward, reverse])
def test_the_other_vectors_keep_their_derivatives(mode, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")

    def f(a):
        w, v = la.eigh(a)
        return w[2] * v[:, 2] ** 2 @ WEIGHTS[0]

    np.testing.assert_allclose(mode(f)(MATRICES["rotated"]), difference(f)(MATRICES["rotated"]), rtol=1e-6)


@pytest.mark.parametrize("mode", [forward, reverse])
def test_a_defective_matrix_raises(mode, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    with pytest.raises(lt.LazyTensorError, match="defective"):
        lt.jit(mode(FUNCTIONS["energy by eigvals"]))(np.eye(3) + np.eye(3, k=1))


@pytest.mark.parametrize(("outer", "inner"), [(forward, reverse), (reverse, forward), (reverse, reverse)])
@pytest.mark.parametrize("largest", [lambda a: la.eigvalsh(a)[2], lambda a: la.svdvals(a)[0]])
def test_the_other_values_keep_their_second_derivatives(largest, inner, outer, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    a = MATRICES["rotated"]
    np.testing.assert_allclose(outer(inner(largest))(a), difference(difference(largest))(a), rtol=1e-5)
