import numpy as np
import pytest

import lazytensor as lt


def planar_cross(a, b):
    """NumPy 2.5 refuses vectors of two components, so it gets their zero third written out."""
    if isinstance(a, lt.Tensor) or isinstance(b, lt.Tensor):
        return np.cross(a, b)
    full = np.cross(*[np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 3 - x.shape[-1])]) for x in (a, b)])
    return full[..., 2] if a.shape[-1] == b.shape[-1] == 2 else full


def results(a, c, v):
    return [
        [np.diagonal(c, offset, 2, 0) for offset in (-1, 0, 1, 5)],
        [
            np.trace(c),
            np.trace(a, -1),
            np.diag(a, 1),
            np.diag(v),
            np.diag(v, 2),
            np.diag(v, -1),
            np.diagflat(a[:2]),
        ],
        [np.cross(a, v), np.cross(a.T, a.T[::-1], axis=0), np.cross(c, v, axisc=0)],
        [planar_cross(a[:, :2], v), planar_cross(v, a[:, 1:]), planar_cross(a[:, 1:], v[:2])],
        [np.inner(c, a), np.inner(v, v), np.inner(v, 2), np.kron(a, v), np.kron(c, a), np.kron(2, v)],
        [np.vander(v), np.vander(v, 5, increasing=True), np.vander(v, 0)],
    ]


def test_values(agree, normal):
    agree(results, normal(4, 3), normal(2, 4, 3), normal(3))


@pytest.mark.slow
def test_narrow_dtypes(agree, normal):
    agree(results, (9 * normal(4, 3)).astype(np.int8), normal(2, 4, 3) > 0, normal(3).astype(np.float32))


@pytest.mark.slow
def test_gradients(slopes_agree, normal):
    slopes_agree(results, normal(4, 3), normal(2, 4, 3), normal(3))


def test_indices(agree, normal):
    def indices(a):
        xp = lt if isinstance(a, lt.Tensor) else np
        return [
            [xp.diag_indices(2, 3), xp.tril_indices(3, -1), xp.triu_indices(2, 1, 4)],
            [np.diag_indices_from(a[:3]), np.tril_indices_from(a), a[np.triu_indices_from(a, 1)]],
        ]

    agree(indices, normal(4, 3))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: np.diagonal(a[0]),
        lambda a: np.diagonal(a, 0, 1, -1),
        lambda a: np.trace(a, 0, 0, 2),
        lambda a: np.diag(a[None]),
        lambda a: np.cross(a.T, a.T),
        lambda a: np.inner(a, a.T),
        np.vander,
        np.diag_indices_from,
    ],
)
def test_errors(same_error, normal, mistake):
    same_error(mistake, normal(4, 3))
