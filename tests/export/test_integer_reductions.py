"""Integer and bool reductions at the flags that the manual advises, where gcc 12 has lost terms."""

import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt
from tests.export.harness import exported

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
SLOW = pytest.mark.slow
CASES = [
    ("int32", (16, 32)),
    *[
        pytest.param(dtype, shape, marks=SLOW)
        for dtype, shape in [
            ("bool", (16, 32)),
            ("int8", (5, 300)),
            ("uint8", (64, 64)),
            ("int16", (130, 4)),
            ("uint32", (3, 1100)),
            ("int64", (40, 128)),
        ]
    ],
]


def reductions(a):
    """Each on its own copy, so that it gets a kernel to itself, but for the last two."""
    return [
        a[0].sum(),
        a[1].sum(0),
        a[2].sum(1),
        (a[3] | a.dtype.type(1)).prod(1),
        a[4] @ a[4].T,
        a[5].ravel() @ a[6].ravel(),
        a[6].max(1),
        np.bitwise_xor.reduce(a[7], axis=1),
        np.count_nonzero(a[8]),
        (a[9] > 2).any(1),
        a[10].sum(1),
        (a[10] * 0.5).sum(1),
    ]


def operands(dtype, shape):
    return np.random.default_rng(0).integers(0, 4, (11, *shape)).astype(dtype)


def assert_all_right(found, a):
    for position, (got, wanted) in enumerate(zip(found, reductions(a), strict=True)):
        assert_allclose(got, wanted, rtol=0, err_msg=str(position))
        assert got.dtype.kind == "f" or np.array_equal(got, wanted)


@pytest.mark.parametrize("march", ["x86-64-v3", "native"])
@pytest.mark.parametrize(("dtype", "shape"), CASES)
def test_exported(dtype, shape, march, tmp_path):
    a = operands(dtype, shape)
    model = exported(reductions, [a], tmp_path, ("gcc", "-std=c99", "-O3", f"-march={march}"))
    assert_all_right(model(a), a)


@pytest.mark.parametrize("flags", ["", pytest.param("-O3", marks=SLOW)])
@pytest.mark.parametrize(("dtype", "shape"), CASES)
def test_compiled(dtype, shape, flags, monkeypatch):
    monkeypatch.setenv("CC", f"gcc {flags}")
    a = operands(dtype, shape)
    assert_all_right(lt.jit(reductions)(a), a)


def test_the_counts_of_a_few_columns(tmp_path):
    def means(a, b):
        return [np.nanmean(np.where(b > 1.2, np.nan, a), axis=0)]

    arrays = list(np.random.default_rng(0).normal(1, size=(2, 4097, 4)).astype(np.float32))
    found = exported(means, arrays, tmp_path, ("gcc", "-O3", "-march=native"))(*arrays)
    assert_allclose(found, means(*arrays), rtol=1e-5)
