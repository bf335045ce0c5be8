"""How loops are laid out in kernels."""

import numpy as np
import pytest

import lazytensor as lt


def test_a_body_may_hold_a_constant_array():
    w = np.arange(9.0).reshape(3, 3)
    got = lt.jit(lambda x: lt.fori_loop(0, 3, lambda i, v: lt.constant(w) @ v, x))(np.ones(3))
    np.testing.assert_array_equal(got, w @ w @ w @ np.ones(3))


@pytest.mark.parametrize(
    ("size", "body", "carried", "part"),
    [
        (3, lambda u: u[::-1] * 2, "in local variables", "written out"),
        (40, lambda u: u * u + 1, "updated in place", "written out"),
        (40, lambda u: u[::-1] * 2, "in two arrays by turns", "written out"),
        (50_021, lambda u: u * u + 1, "updated in place", "launched at each step"),
        (50_021, lambda u: np.roll(u, 1) - u, "in two arrays by turns", "launched at each step"),
    ],
)
def test_where_the_state_is_kept(size, body, carried, part):
    run = lt.jit(lambda u, steps: lt.fori_loop(0, steps, lambda i, u: body(u), u))
    x = expected = np.linspace(0, 1, size)
    for steps in range(4):
        np.testing.assert_array_equal(run(x, np.int64(steps)), expected)
        expected = body(expected)
    text = run.program(x, np.int64(1)).explain()
    assert carried in text
    assert part in text
