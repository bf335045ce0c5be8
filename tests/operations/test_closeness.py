import numpy as np
import pytest

import lazytensor as lt

EDGES = np.array([0, 1e-9, 1e-7, 1, 1 + 5e-6, 1 + 5e-5, -1, np.inf, -np.inf, np.nan])


def test_isclose_is_numpys(agree):
    def pairs(xp, x, narrow, whole):
        column = x[:, None]
        return [
            np.isclose(column, x),
            np.isclose(column, narrow, equal_nan=True),
            np.isclose(narrow, 1, rtol=1e-4),
            np.isclose(np.inf, narrow),
            np.isclose(column, 0.0, 0, EDGES[:3].tolist()),
            np.isclose(whole[:, None], whole, atol=1),
            np.isclose(whole > 0, whole < 2),
            xp.isclose(1, 1.000001),
        ]

    agree(pairs, EDGES, EDGES.astype(np.float32), np.array([-128, 0, 1, 127], np.int8))


def test_allclose_and_array_equal_are_numpys(agree):
    def verdicts(xp, x):
        pairs = [(x, x), (x[:-1], x[:-1]), (x[3:5], x[3]), (x[3:4], 1), (x[:0], x[:0]), (x[3:5], [1, 1])]
        return [
            compare(a, b, equal_nan=equal_nan)
            for compare in (np.allclose, np.array_equal)
            for a, b in pairs
            for equal_nan in (False, True)
        ]

    agree(verdicts, EDGES)
    assert np.allclose(lt.asarray([1.0]), 1) and not np.array_equal(lt.asarray([1.0]), [1.0, 1.0])


def test_a_named_size_is_not_taken_to_differ():
    x = lt.placeholder("n")
    assert lt.compile([x], lt.array_equal(x, abs(x)))(np.ones(3))
    with pytest.raises(lt.LazyTensorError, match="named size 'n'"):
        lt.array_equal(x, np.ones(3))
