"""What a new user reads when something is refused or slow says what to do about it."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

import lazytensor as lt


def test_scipy_asking_for_a_value_is_not_blamed_on_the_users_arrays():
    with pytest.raises(lt.LazyTensorError, match=r"test_advice\.py.*call SciPy outside") as raised:
        lt.jit(lambda a: scipy.linalg.cho_factor(a)[0])(np.eye(2))
    assert "np.zeros" not in str(raised.value)


def test_a_function_that_scipy_calls_gets_the_usual_advice():
    with pytest.raises(lt.LazyTensorError, match=r"lt\.asarray for np\.asarray"):
        scipy.optimize.minimize(lt.jit(lambda x: np.asarray(x).sum()), np.ones(2))


def test_several_arguments_are_named():
    with pytest.raises(lt.LazyTensorError, match=r"the arguments '[ab]', '[ab]', which have none"):
        lt.jit(lambda a, b: bool(a < b))(1.0, 2.0)


def test_profile_marks_host_steps_also_in_loops():
    def smooth(x):
        return np.fft.irfft(np.fft.rfft(x))

    x = np.ones(8)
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
