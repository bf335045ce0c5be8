"""DLPack to and from PyTorch, which only the slow tests install."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt

pytestmark = pytest.mark.slow
X = np.arange(24).reshape(4, 6)


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "float64", "complex64"])
def test_both_ways(torch, dtype):
    x = X.astype(dtype)
    ours = lt.from_dlpack(torch.from_numpy(x).T[::2])
    assert_array_equal(ours.numpy(), x.T[::2], strict=True)
    assert_array_equal(torch.from_dlpack(ours + ours).numpy(), (x + x).T[::2], strict=True)


def test_a_compiled_gradient_takes_torchs_tensors(torch):
    x = torch.linspace(-30, 5, 8, dtype=torch.float64, requires_grad=True)
    torch.special.log_ndtr(x).sum().backward()
    ours = lt.grad(lambda x: lt.special.log_ndtr(x).sum())(x.detach())
    torch.testing.assert_close(torch.from_dlpack(ours), x.grad)


def test_copy_decides_whether_memory_is_shared(torch):
    theirs = torch.zeros(3)
    shared, copied = lt.from_dlpack(theirs, copy=False), lt.from_dlpack(theirs, copy=True)
    theirs += 1
    assert_array_equal(lt.evaluate(shared + 1, copied + 1), [[2] * 3, [1] * 3])
