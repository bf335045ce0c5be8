import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.dtypes import SUPPORTED


def sample(*shape, dtype=np.float64):
    """Small positive whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(1, 9, shape).astype(dtype)


def test_matmul_ranks_and_broadcasting(agree):
    def every(xp, v, m, stack, other):
        return [v @ v, m @ v, v @ m.T, m @ m.mT, stack @ v, v @ other, stack @ other, m[:, :0] @ m.T[:0]]

    agree(every, sample(4), sample(3, 4), sample(2, 1, 3, 4), sample(5, 4, 2))


def test_matmul_in_every_dtype(agree):
    arrays = [(sample(3, 4, dtype=int) // 6 * 101).astype(dtype) for dtype in SUPPORTED]
    agree(lambda xp, *xs: [x @ x.T for x in xs] + [xs[1] @ xs[-2].T, np.ones((2, 3)) @ xs[0]], *arrays)


def test_other_products(agree):
    def every(xp, v, a, b):
        return [
            *[xp.dot(v, v), a.dot(v), xp.dot(a, b), xp.dot(2, v), xp.outer(a[0], v)],
            *[xp.tensordot(a, b, ([2, 0], [1, 2])), xp.tensordot(a, b[:3]), xp.tensordot(v, v, 0)],
            *[xp.vecdot(a, v), xp.vecdot(b, v[:, None], axis=-2), xp.vecdot(v * 30, v)],
        ]

    agree(every, sample(4, dtype=np.int8), sample(2, 3, 4), sample(5, 4, 2, dtype=np.float32))


def test_named_sizes_pass_through():
    x, w = lt.placeholder(("n", 4)), lt.placeholder((4, 3))
    assert (x @ w).shape == lt.tensordot(x, w, 1).shape == ("n", 3)
    assert (x.T @ x).shape == (4, 4)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, a, b: a @ b,
        lambda xp, a, b: xp.dot(a, b),
        lambda xp, a, b: xp.vecdot(a, b),
        lambda xp, a, b: xp.tensordot(a, b, 1),
    ],
)
def test_a_mismatch_gives_both_shapes(same_error, mistake):
    assert "(2, 3) and (4,)" in same_error(mistake, np.ones((2, 3)), np.ones(4))


def test_matmul_refuses_scalars_and_unequal_stacks(same_error):
    same_error(lambda xp, a: a @ 2, np.ones((2, 2)))
    assert "(2, 1, 1) and (3, 1, 1)" in same_error(
        lambda xp, a, b: a @ b, np.ones((2, 1, 1)), np.ones((3, 1, 1))
    )
