"""einops, through its module for the array API."""

import einops
import numpy as np
from einops import array_api
from numpy.testing import assert_allclose

import lazytensor as lt

X = np.random.default_rng(0).normal(size=(2, 4, 6, 3))


def table(library, x):
    packed, shapes = library.pack([x, x[..., 0]], "b h *")
    return [
        library.rearrange(x, "b (h p) (w q) c -> b (h w) (p q c)", p=2, q=3),
        library.rearrange([x[0], x[1]], "n h w c -> h (n w) c"),
        library.repeat(x, "b h w c -> b (h 2) w c k", k=2),
        *(library.reduce(x, "b (h 2) w c -> c b h", kind) for kind in ("sum", "mean", "max", "min", "prod")),
        packed,
        *library.unpack(packed, shapes, "b h *"),
    ]


def test_lazy_and_traced():
    lazy, traced = table(array_api, lt.asarray(X)), lt.jit(lambda x: table(array_api, x))(X)
    assert all(isinstance(result, lt.Tensor) for result in lazy)
    for *found, expected in zip(lt.evaluate(*lazy), traced, table(einops, X), strict=True):
        assert_allclose(found, [expected] * 2, rtol=1e-12, strict=True)


def test_a_gradient_through_pooling():
    slope = lt.grad(lambda x: array_api.reduce(x, "b h w c -> b c", "max").sum())(X)
    assert_allclose(slope, X.max((1, 2), keepdims=True) == X)
