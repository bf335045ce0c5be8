"""The stack of tracing scopes."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.tensor import scopes


def kinds():
    return [scope.kind for scope in scopes.stack()][::-1]


def test_each_transform_pushes_a_scope():
    seen = []

    def branch(x):
        seen.append(tuple(kinds()))
        return x

    def lane(x):
        return lt.fori_loop(0, 2, lambda i, carry: lt.cond(carry > 0, branch, abs, carry), x)

    with lt.Graph():
        lt.jit(lane)(1.0)
    expected = ("root", "recording", "trace", "capture", "loop", "body", "loop", "branch", "internal")
    assert seen == [expected] * 2
    assert kinds() == ["root"]


def test_an_error_pops_every_scope():
    with pytest.raises(ZeroDivisionError), lt.Graph():
        lt.jit(lambda x: lt.fori_loop(0, 2, lambda i, carry: 1 // 0, x))(1.0)
    assert kinds() == ["root"]


def test_recordings_may_end_out_of_order():
    x, first, second = lt.asarray([1.0]), lt.Graph(), lt.Graph()

    def block(graph):
        with graph:
            yield

    outer, inner = block(first), block(second)
    next(outer), next(inner)
    outer.close()
    np.exp(x)
    inner.close()
    np.sin(x)
    assert (len(first.dag), len(second.dag), kinds()) == (0, 2, ["root"])
