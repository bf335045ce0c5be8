"""Compiles rows of the op table into plain loops, so that each can be tried under any compiler and flags."""

import ctypes
import subprocess

import numpy as np
import pytest

from lazytensor.backends import functions
from lazytensor.graph.scalar_ops import OPS

FLAGS = "-std=c99 -O2 -fopenmp-simd -ffp-contract=off -fno-math-errno -fno-trapping-math -fPIC -Wall -Werror"
FLAGS += " -Wno-pass-failed"  # clang warns of a loop that stays scalar, as an integer power's does


class Loops:
    """One C function for each case, which is an op's name, its operands' dtypes and its result's dtype."""

    def __init__(self, folder, cases, escapes=True):
        self.cases = list(cases)
        self.folder = folder
        loops = "".join(_loop(f"loop{i}", *case, escapes) for i, case in enumerate(self.cases))
        self.source = "#include <stdbool.h>\n#include <stdint.h>\n" + functions.definitions(loops) + loops

    def build(self, compiler, *flags):
        """Returns what the compiler said."""
        (self.folder / "loops.c").write_text(self.source)
        command = [compiler, *FLAGS.split(), *flags, "-shared", "loops.c", "-o", "loops.so", "-lm"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def __call__(self, name, *operands, result=None):
        wanted = (name, tuple(operand.dtype for operand in operands))
        index = next(
            i
            for i, case in enumerate(self.cases)
            if case[:2] == wanted and (result is None or result == case[2])
        )
        arrays = [np.ascontiguousarray(operand) for operand in np.broadcast_arrays(*operands)]
        out = np.empty(arrays[0].shape, self.cases[index][2])
        loop = ctypes.CDLL(str(self.folder / "loops.so"))[f"loop{index}"]
        loop(ctypes.c_int64(out.size), *(ctypes.c_void_p(array.ctypes.data) for array in (out, *arrays)))
        return out


def _loop(symbol, name, dtypes, result, escapes):
    op = OPS[name]
    operands = [f"x{k}[i]" for k in range(len(dtypes))]
    parameters = ", ".join(f"const {functions.c_type(dtype)} *x{k}" for k, dtype in enumerate(dtypes))

    def filled(template):
        return functions.expression(template, operands, dtypes[-1], result)

    text = f"void {symbol}(int64_t n, {functions.c_type(result)} *restrict out, {parameters}) {{\n"
    text += "#pragma omp simd\n"
    text += f"for (int64_t i = 0; i < n; i++) out[i] = {filled(op.expression(dtypes[-1].kind))};\n"
    if escapes and op.escape and dtypes[-1].kind == "f":
        predicate, slow = map(filled, op.escape)
        text += f"for (int64_t i = 0; i < n; i++) if ({predicate}) out[i] = {slow};\n"
    return text + "}\n"


@pytest.fixture(scope="session")
def make_loops(tmp_path_factory):
    return lambda cases, **options: Loops(tmp_path_factory.mktemp("loops"), cases, **options)
