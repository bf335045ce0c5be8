"""The rows of the op table that promise NumPy's very bits, and the literals that feed them."""

import itertools
import platform
import shutil

import numpy as np
import pytest

from lazytensor.backends import functions
from lazytensor.graph.dtypes import BOOL, FLOAT32, FLOAT64, REAL
from lazytensor.graph.scalar_ops import OPS

COMPILER = "gcc" if shutil.which("gcc") else "clang"
NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
BUILDS = {
    "native": [NATIVE],
    "sanitised": ["-O0", "-fsanitize=undefined", "-fno-sanitize=null,alignment,pointer-overflow"],
}


def cases_of(op):
    """Each dtype for which NumPy has a loop of this op that needs no cast."""
    for dtype in REAL:
        dtypes = (dtype,) * op.numpy.nin
        takes_only_bool = op.name.startswith("logical")
        result = BOOL if op.predicate else dtype
        if f"{dtype.char * op.numpy.nin}->{result.char}" in op.numpy.types and (
            dtype == BOOL or not takes_only_bool
        ):
            yield op.name, dtypes, result


CASES = [
    case
    for op in OPS.values()
    if isinstance(op.numpy, np.ufunc)
    for case in cases_of(op)
    if "lt_" in str(op.c) and (op.exact or case[2].kind != "f")
]


def interesting(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    rng = np.random.default_rng(0)
    patterns = np.frombuffer(rng.bytes(60 * dtype.itemsize), dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        values = [
            0,
            limits.smallest_subnormal,
            limits.tiny,
            0.1,
            0.3,
            0.5,
            1,
            1.5,
            2.5,
            3,
            7,
            360,
            limits.max,
        ]
        values += [np.inf, np.nan, *np.exp2(rng.uniform(0, limits.nmant + 3, 60)), *np.arange(30) * 0.1]
        return np.concatenate([values, np.negative(values), patterns[~np.isnan(patterns)]], dtype=dtype)
    limits = np.iinfo(dtype)
    extremes = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    return np.concatenate([np.arange(-9, 67).astype(dtype), extremes, patterns])


def assert_same_bits(got, expected, label):
    np.testing.assert_array_equal(got, expected, label, strict=True)
    numbers = expected == expected
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]), label)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.slow
def test_functions_give_numpys_bits_without_undefined_behaviour(make_loops, capfd, build):
    run = make_loops(CASES)
    run.build(COMPILER, *BUILDS[build])
    for name, dtypes, _ in CASES:
        operands = [axis.ravel() for axis in np.meshgrid(*map(interesting, dtypes))]
        if name == "pow":
            operands = [operand[operands[1] >= 0] for operand in operands]
        if name == "reciprocal" and dtypes[0].kind != "f":  # of zero, it depends on the processor
            operands = [operands[0][operands[0] != 0]]
        with np.errstate(all="ignore"):
            expected = OPS[name].numpy(*operands)
        got = run(name, *operands)
        if name in ("maximum", "minimum"):  # so does the choice between two zeros
            np.testing.assert_array_equal(got, expected)
        else:
            assert_same_bits(got, expected, f"{name} of {dtypes[0]}")
    assert capfd.readouterr().err == ""


def test_casts_match_numpy_for_every_value_in_range(make_loops):
    pairs = list(itertools.product(REAL, repeat=2))
    run = make_loops(("astype", (source,), target) for source, target in pairs)
    run.build(COMPILER, NATIVE)
    for source, target in pairs:
        x = interesting(source)
        if source.kind == "f":
            x = np.concatenate(
                [
                    x,
                    np.nextafter(np.exp2(np.arange(66, dtype=source)), 0),
                    -np.exp2(np.arange(66, dtype=source)),
                ]
            )
        elif source.itemsize == 8:  # rounding these through a double would round them twice
            x = np.concatenate(
                [x, np.array([2**62 + 2**38 + 1, 2**63 + 2**39 + 1], np.uint64).astype(source)]
            )
        if source.kind == "f" and target.kind in "iu":
            limits = np.iinfo(target)
            x = x[[bool(np.isfinite(value)) and limits.min <= int(value) <= limits.max for value in x]]
        with np.errstate(over="ignore"):
            assert_same_bits(run("astype", x, result=target), x.astype(target), f"{source} to {target}")


def test_literals_are_exact(make_loops):
    run = make_loops(("astype", (dtype,), dtype) for dtype in REAL)
    for dtype in REAL:  # each loop now copies from a table of literals
        table = ", ".join(functions.literal(value, dtype) for value in interesting(dtype))
        run.source = run.source.replace("x0[i]", f"(({functions.c_type(dtype)}[]){{{table}}})[i]", 1)
    run.build(COMPILER, "-O0")
    for dtype in REAL:
        values = interesting(dtype)
        assert_same_bits(run("astype", np.zeros_like(values)), values, str(dtype))


def test_simple_literals_are_readable():
    assert [functions.literal(value, FLOAT32) for value in (2, -0.5, -0.0)] == ["2.0f", "(-0.5f)", "(-0.0f)"]
    assert functions.literal(2.0**-40, FLOAT64) == "0x1p-40"


def test_definitions_cover_only_what_is_called_and_may_be_repeated(make_loops):
    assert functions.definitions("lt_launch lt_unknown_f32(x) lt_exp_f32") == ""
    run = make_loops([("tanh", (FLOAT32,), FLOAT32)])
    assert "f64" not in run.source
    run.source = functions.definitions("lt_exp_f32(x) + lt_tanh_f32(x)") + run.source
    run.build(COMPILER)
    assert run("tanh", np.array([np.inf], FLOAT32)) == 1
