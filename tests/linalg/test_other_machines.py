"""The routines as they are shaped for other vector registers, and as each compiler builds them."""

import shutil

import pytest
from numpy import fft
from numpy import linalg as la

from lazytensor.runtime import target
from tests.linalg.matrices import agree, drawn, positive

REGISTER_FILES = {"avx2": (32, 16), "neon": (16, 32), "avx512": (64, 32)}


@pytest.mark.slow
@pytest.mark.parametrize("compiler", [name for name in ("gcc", "clang") if shutil.which(name)])
@pytest.mark.parametrize("register_file", REGISTER_FILES)
def test_each_routine(register_file, compiler, monkeypatch):
    vector_bytes, registers = REGISTER_FILES[register_file]
    machine = target.host()._replace(vector_bytes=vector_bytes, vector_registers=registers, cores=5)
    monkeypatch.setattr(target, "host", lambda: machine)
    monkeypatch.setenv("CC", compiler)

    def algebra(a, p, small):
        return la.solve(a, p), la.inv(a), la.cholesky(p), la.eigvalsh(small), a.T @ a, a @ a.T

    def transforms(z, long):
        return (
            fft.fft2(z),
            fft.irfft2(z),
            fft.rfft(z.real, axis=0),
            fft.irfft(fft.rfft(long)),
            fft.rfft(long[:1111]),
        )

    agree(algebra, drawn((203, 203)), positive(203), drawn((11, 4, 4)))
    for dtype, real in (("c16", "f8"), ("c8", "f4")):
        agree(transforms, drawn((77, 120), dtype), drawn((30_030,), real))
