"""What a new user reads when something is refused or slow says what to do about it."""

import numpy as np
import pytest

import lazytensor as lt


def test_several_arguments_are_named():
    with pytest.raises(lt.LazyTensorError, match=r"the arguments '[ab]', '[ab]', which have none"):
        lt.jit(lambda a, b: [a] * (a < b))(1.0, 2.0)


def test_profile_marks_host_steps_also_in_loops():
    def smooth(x):
        return np.linalg.qr(x)[0]

    x = np.eye(8)
    for function in (smooth, lambda x: lt.fori_loop(0, 3, lambda _, y: smooth(y), x)):
        lines = lt.jit(function).program(x).profile(x).splitlines()
        assert any("(calls NumPy)" in line for line in lines)
    assert "calls NumPy" not in lt.jit(np.sort).program(x).profile(x)


def test_looking_for_the_counterpart_of_load():
    assert not hasattr(lt, "save")
    with pytest.raises(TypeError, match=r"program\.save\(path\)"):
        lt.save("model.lt", np.ones(2))


def test_profile_shows_no_empty_line_for_a_copy_of_an_argument():
    x = np.ones(8)
    assert lt.jit(lambda x: x).program(x).profile(x).splitlines()[1].endswith("  copy")
