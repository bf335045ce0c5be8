"""A loaded write runs in parallel just where the file proves that it names no place twice."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.graph.nodes import Scatter
from tests.serialize.editing import opened, sealed

X = np.array([[3.0, 1, 4, 15], [9, 2, 6, 5], [8, 7, 0, 11]])
HELD = lt.asarray(X > 4)

KEYS = {
    "fixed": (lambda x: np.array([2, 0]), True),
    "from the end": (lambda x: (slice(None), np.array([-1, 0, 1])), True),
    "pairs": (lambda x: (np.array([0, 0, 1]), np.array([1, 2, 1])), True),
    "beside a step": (lambda x: (np.array([2, 0]), slice(None, None, 2)), True),
    "mask": (lambda x: X > 4, True),
    "held mask": (lambda x: HELD if isinstance(x, lt.Tensor) else X > 4, True),
    "order": (lambda x: np.argsort(x[:, 0])[:2], True),
    "repeated": (lambda x: np.array([1, 1]), False),
    "both ends": (lambda x: np.array([2, -1]), False),
    "repeated pairs": (lambda x: (np.array([0, 1, 0]), np.array([3, 2, -1])), False),
    "orders of columns": (lambda x: np.argsort(x, axis=0), False),
    "orders of rows": (lambda x: (slice(None), np.argsort(x, axis=1)), False),
    "computed": (lambda x: (x[0] > 2).astype(int), False),
}


@pytest.mark.parametrize("name", KEYS)
def test_what_is_proved(name, tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    key, is_distinct = KEYS[name]

    def function(x):
        y, read = x.copy(), x[key(x)]
        y[key(x)] = read * np.arange(read.size).reshape(read.shape)
        return y

    lt.jit(function).program(X).save(tmp_path / "model.lt")
    loaded = lt.load(tmp_path / "model.lt")
    assert [x.distinct for x in loaded._computation.graph.nodes if isinstance(x, Scatter)] == [is_distinct]
    assert_array_equal(loaded(X), function(X))
    assert_array_equal(*[lt.grad(lambda x, f=f: f(x).sum())(X) for f in (loaded, function)])


def test_a_proof_takes_no_more_memory_than_the_file_backs(tmp_path):
    x, index = lt.placeholder((5,), lt.float64), lt.arange(5)
    y = x.copy()
    y[index] = -x
    lt.compile([x], y).save(tmp_path / "model.lt")
    document, arrays = opened(tmp_path / "model.lt")
    for row in document["nodes"]:
        row["shape"] = [2**50 if size == 5 else size for size in row["shape"]]
    loaded = lt.load(sealed(tmp_path / "model.lt", document, arrays))
    assert [x.distinct for x in loaded._computation.graph.nodes if isinstance(x, Scatter)] == [False]
