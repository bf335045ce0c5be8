"""Exported C for programs whose sizes depend on data."""

import numpy as np
import pytest

import lazytensor as lt
from tests.export.harness import documented, exported
from tests.loops.test_traced_slices import PROGRAMS, python_loop

A = np.random.default_rng(0).standard_normal((6, 6))


def test_a_result_is_padded_and_followed_by_its_length(tmp_path):
    def function(a, n):
        return np.sort(a[a > 0]), a[:n, n:] * 2, a[a < 0].mean()

    call = exported(function, (A, np.int64(0)), tmp_path)
    names = [each.name for each in documented(tmp_path / "model.h")]
    assert names[2:4] == ["result_0", "result_0_length"]
    for n in 0, 2, 9:
        chosen, count, block, rows, columns, mean = call(A, n)
        assert (chosen.shape, block.shape) == ((36,), (6, 6))
        for found, wanted in zip((chosen[:count], block[:rows, :columns], mean), function(A, n), strict=True):
            np.testing.assert_allclose(found, wanted, strict=True)
        assert not chosen[count:].any()


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_loops_over_slices_and_their_gradients(program, tmp_path):
    both = lt.value_and_grad(lambda a, x: np.sin(program(lt.fori_loop, a, x)).sum())
    value, slope = exported(both, (A, A[0]), tmp_path)(A, A[0])
    assert value == pytest.approx(np.sin(program(python_loop, A, A[0])).sum())
    np.testing.assert_allclose(slope, both(A, A[0])[1], atol=1e-12)


@pytest.mark.parametrize("function", [lambda n: np.ones(n), lambda n: np.sort(np.sin(np.arange(n)))[0]])
def test_a_length_with_no_bound_is_refused(function, tmp_path):
    with pytest.raises(lt.LazyTensorError, match=r"test_run_time_sizes.py:\d+: .* nothing bounds"):
        lt.jit(function).program(np.int64(3)).export_c(tmp_path)
    call = exported(lambda n: function(min(n, 40)), (np.int64(3),), tmp_path)
    assert call(7)[0].flat[0] == pytest.approx(function(7).flat[0])
