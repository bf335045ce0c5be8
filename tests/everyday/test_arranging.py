import numpy as np
import pytest

import lazytensor as lt


def stacks(a, v):
    deep = np.dstack([a, -a])
    return [
        [np.atleast_1d(v[0], a), np.atleast_2d(v), np.atleast_3d(v[0], v, a), deep, np.dstack([v, v])],
        [np.hstack([v, 1]), np.hstack([a, a]), np.vstack([a, v]), np.column_stack([v, a.T])],
        [
            np.block([[a, a], [v, 1, v[1:]]]),
            np.block([v, 2]),
            np.block(a),
            np.append(a, v),
            np.append(a, a, 1),
        ],
        [np.array_split(v, 3), np.array_split(a, [1, 9], 1), np.hsplit(v, 2), np.hsplit(a, [3])],
        [np.vsplit(a, 3), np.dsplit(deep, 2), np.fliplr(a), np.flipud(a)],
        [np.rot90(deep, k, (2, 0)) for k in range(-1, 3)],
    ]


def edits(a, v):
    place = np.argmax(v)
    return [
        [np.delete(a, 1, 0), np.delete(a, [0, -1], 1), np.delete(a, np.s_[::2]), np.delete(v, [])],
        [
            np.delete(v, np.array([True, False, False, True])),
            np.delete(a, place - 4, 1),
            np.delete(v, np.s_[:]),
        ],
        [np.insert(a, 1, v, 0), np.insert(a, 1, v[:3], 1)],
        [
            np.insert(a, [3, 0, 3], v[:3], 1),
            np.insert(a, np.s_[1::4], 7),
            np.insert(v, -1, a[0]),
            np.insert(a, [2], a, 1),
        ],
        [np.insert(v, place, [8, 9]), np.insert(a, place, v[:3], 1)],
    ]


def choices(a, v):
    order = np.argsort(a, 0)
    return [
        [np.select([a > 0.5, v < 0], [a * a, v], 3), np.select([v > 0], [1])],
        [
            np.choose(order, [a, v, 2]),
            np.choose(order + 2, a, mode="wrap"),
            np.choose(order, [v, a], mode="clip"),
        ],
        [np.piecewise(a, [a < 0, a < -0.5], [np.sin, 4, lambda x: x * x]), np.piecewise(v, v > 0, [np.exp])],
        [np.piecewise(v, [v > 0], [lambda x, k: k * x], 3)],
        [np.apply_along_axis(lambda r, k: k * r @ r, 0, a, 2), np.apply_along_axis(np.cumsum, 0, v)],
        [np.apply_along_axis(lambda r: np.outer(r, v), 1, np.stack([a, -a]))],
        [np.unravel_index(order * 4, (2, 5)), np.unravel_index(order[0, 0], (2, 3), order="F")],
        [
            np.ravel_multi_index((order, order[0]), (3, 4)),
            np.ravel_multi_index(order, (2, 2, 3), ("clip", "wrap", "raise"), "F"),
        ],
    ]


FAMILIES = [stacks, edits, choices]


@pytest.mark.parametrize("family", FAMILIES)
def test_values(agree, normal, family):
    agree(family, normal(3, 4), normal(4))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_narrow_dtypes_on_lazy_arrays(agree_lazily, normal, family):
    agree_lazily(family, normal(3, 4).astype(np.float32), np.array([1, -2, 3, 0], np.int16))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients(slopes_agree, normal, family):
    slopes_agree(family, normal(3, 4), normal(4))


def test_piecewise_refuses_a_function_that_would_see_other_elements(normal):
    with pytest.raises(lt.LazyTensorError, match="elementwise"):
        lt.jit(lambda x: np.piecewise(x, [x > 0], [lambda part: part - part.mean()]))(normal(5))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: np.vstack([a, a.T]),
        lambda a: np.block([a, [a]]),
        lambda a: np.block([(a, a)]),
        lambda a: np.block([[a], []]),
        lambda a: np.array_split(a, 0),
        lambda a: np.dsplit(a, 2),
        lambda a: np.fliplr(a[0]),
        lambda a: np.rot90(a, 1, (0, 0)),
        lambda a: np.delete(a, 3, 0),
        lambda a: np.delete(a, np.argmax(a) + 3, 0),
        lambda a: np.insert(a, 4, 0, 0),
        lambda a: np.select([a], [a]),
        lambda a: np.select([a > 0], [a, a]),
        lambda a: np.choose(np.argsort(a), [a, a]),
        lambda a: np.choose(a, [a, a]),
        lambda a: np.piecewise(a, [a > 0], [1, 2, 3]),
        lambda a: np.unravel_index(np.argsort(a), (1, 3)),
        lambda a: np.ravel_multi_index(np.argsort(a), (4, 4, 3)),
        lambda a: np.ravel_multi_index(np.argsort(a), (4, 4)),
    ],
)
def test_errors(same_error, normal, mistake):
    same_error(mistake, normal(3, 4))
