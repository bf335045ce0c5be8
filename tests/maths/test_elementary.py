"""The elementary functions against wider arithmetic, with and without fused multiply-add."""

import math
import platform
import re
import shutil

import mpmath
import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.scalar_ops import OPS

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
UNARY = [
    *("exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "sigmoid", "cbrt"),
]
BINARY = ["pow", "atan2", "hypot", "logaddexp"]
SPECIAL = ["erfc", "ndtr", "log_ndtr", "log_ndtr_slope", "logit", "gammaln", "digamma"]
CASES = [(name, (dtype,) * (1 + (name in BINARY)), dtype) for name in UNARY + BINARY for dtype in (F32, F64)]
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
X86 = platform.machine() == "x86_64"
NATIVE = "-march=native" if X86 else "-mcpu=native"
BUILDS = {"native": [NATIVE], "unfused": ["-U__FMA__", "-U__ARM_FEATURE_FMA", "-U__FP_FAST_FMA", NATIVE]}
WIDE_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 60

each_dtype = pytest.mark.parametrize("dtype", [F32, F64], ids=str)
each_function = pytest.mark.parametrize("name", UNARY + BINARY)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="module", params=BUILDS)
def run(request, make_loops):
    loops = make_loops(CASES)
    loops.build(COMPILERS[0], *BUILDS[request.param])
    loops.label = request.param
    return loops


def long_erf(x):
    """erf in long doubles, from the series whose terms are all positive."""
    x = np.clip(x, -7, 7)
    term, total = x, x
    for k in range(1, 160):
        term = term * (2 * x * x) / (2 * k + 1)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.atan(np.longdouble(1)))


def reference(name, *operands):
    assert WIDE_LONG_DOUBLE, "these tests need a long double that is wider than a double"
    wide = [operand.astype(np.float64 if operand.dtype == F32 else np.longdouble) for operand in operands]
    if name == "erf" and operands[0].dtype == F64:
        return long_erf(*wide)
    return OPS[name].numpy(*wide)


def ulp_errors(name, got, *operands):
    """Each error in units of the last place. A wrong NaN, infinity or sign of zero counts as infinite."""
    exact, limits = reference(name, *operands), np.finfo(got.dtype)
    size = abs(exact)
    if name == "logaddexp":  # the larger operand plus a logarithm, which may cancel
        larger = np.maximum(*operands)
        size = np.fmax(size, np.fmax(abs(larger), exact - larger))
    _, exponent = np.frexp(np.clip(size, limits.tiny, limits.max))
    overflow = np.ldexp(exact.dtype.type(1), limits.maxexp)
    distance = abs(
        np.clip(got.astype(exact.dtype), -overflow, overflow) - np.clip(exact, -overflow, overflow)
    )
    errors = np.ldexp(distance, limits.nmant + 1 - exponent)
    errors[np.isnan(got) & np.isnan(exact)] = 0
    wrong_zero = (exact == 0) & ((got != 0) | (np.signbit(got) != np.signbit(exact))) & (name != "logaddexp")
    errors[np.isnan(errors) | wrong_zero | (np.isinf(exact) & (got != exact))] = np.inf
    return errors


def with_neighbours(values, dtype, reach):
    bits = np.asarray(values, dtype).view(f"i{dtype.itemsize}")
    near = (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).ravel().view(dtype)
    return np.concatenate([near, -near])


def edges(dtype):
    limits = np.finfo(dtype)
    values = [
        0,
        limits.tiny,
        limits.eps,
        0.5,
        1,
        2,
        3,
        1 / limits.eps,
        2 / limits.eps,
        limits.max,
        np.inf,
        np.nan,
    ]
    return with_neighbours(values, dtype, 1)


def hard_points(dtype):
    """Where a reduction or a formula changes, where results overflow, and where they cancel."""
    limits = np.finfo(dtype)
    octaves = np.arange(limits.minexp - limits.nmant, limits.maxexp + 3)
    steps = np.concatenate([np.arange(64) / 4, octaves]) * math.log(2)
    turns = np.concatenate([np.arange(1, 500), 3 ** np.arange(26)]) * (np.pi / 2)
    points = [steps, octaves, turns, np.exp2(octaves), [math.sqrt(2), math.sqrt(0.5), 4, 6, 20, 40]]
    return with_neighbours(np.concatenate([*points, nearest_to_right_angles(dtype)]), dtype, 1)


def nearest_to_right_angles(dtype):
    """In each binade, floats extremely near a multiple of pi / 2, from continued fractions."""
    bits, found = np.finfo(dtype).nmant + 1, []
    with mpmath.workprec(400):
        for exponent in range(1 - bits, 8):
            rest, before, numerator = mpmath.ldexp(mpmath.pi / 2, -exponent), 0, 1
            while numerator < 2**bits:
                found.append(math.ldexp(numerator, exponent))
                before, numerator = numerator, int(rest) * numerator + before
                rest = 1 / mpmath.frac(rest)
    return found


def spread(rng, dtype, count):
    """Random bit patterns, then numbers of everyday sizes, then numbers near 1 and -1."""
    patterns = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    scales = [1, 2, 8, 1.1 * np.log(np.finfo(dtype).max), 1.1 * np.finfo(dtype).maxexp, 2.0**17]
    uniform = [rng.uniform(-scale, scale, count) for scale in scales]
    signs = rng.choice([-1, 1], (3, count))
    sized = signs[0] * np.exp2(rng.uniform(-64, 64, count))
    near_one = signs[1] + signs[2] * np.exp2(rng.uniform(-np.finfo(dtype).nmant, 0, count))
    return np.concatenate([patterns, *uniform, sized, near_one], dtype=dtype)


def samples(name, dtype, rng, count):
    x = spread(rng, dtype, count)
    if name in UNARY:
        return [x]
    y = rng.permutation(spread(rng, dtype, count))
    if name == "pow":  # exponents that take the result anywhere in range, and whole ones
        related = rng.uniform(-1.1, 1.1, x.size) * np.finfo(dtype).maxexp / np.log2(abs(x))
        x, related = np.concatenate([abs(x), x]), np.concatenate([related, np.rint(related)])
        return [np.concatenate([x, x[-y.size :]]), np.concatenate([related, y], dtype=dtype)]
    return [np.tile(x, 2), np.concatenate([y, x * rng.uniform(-3, 3, x.size)], dtype=dtype)]


def worst_error(run, name, *operands):
    errors = ulp_errors(name, run(name, *operands), *operands)
    at = errors.argmax()
    assert errors[at] <= 4, f"{name}{tuple(operand[at] for operand in operands)} is {errors[at]:.2f} ULP out"
    return float(errors[at])


@each_dtype
@each_function
def test_within_four_ulp(run, name, dtype):
    worst_error(run, name, *samples(name, dtype, np.random.default_rng(0), 3000))
    if name in UNARY:
        worst_error(run, name, np.concatenate([edges(dtype), hard_points(dtype)]))
    else:
        worst_error(run, name, *(axis.ravel() for axis in np.meshgrid(edges(dtype), edges(dtype))))


@pytest.mark.slow
@each_dtype
@each_function
def test_within_four_ulp_densely(run, name, dtype):
    rng = np.random.default_rng(1)
    worst = max(worst_error(run, name, *samples(name, dtype, rng, 20_000)) for _ in range(10))
    if dtype == F32 and name in UNARY:
        for start in range(0, 2**32, 2**26):
            patterns = np.arange(start, start + 2**26, 509, dtype=np.uint32)
            worst = max(worst, worst_error(run, name, patterns.view(F32)))
    print(f"\n{name} {dtype} {run.label}: {worst:.2f} ULP")


@pytest.mark.parametrize("name", ["exp", "log", "sin", "tan", "asin", "tanh", "erf"])
def test_the_wide_reference_agrees_with_mpmath(name):
    x = np.random.default_rng(2).uniform(0, 1 if name == "asin" else 6, 50)
    with mpmath.workprec(200):
        for value, wide in zip(x, reference(name, x), strict=True):
            numerator, denominator = wide.as_integer_ratio()
            assert abs(mpmath.mpf(numerator) / denominator / getattr(mpmath, name)(value) - 1) < 2.0**-58


@each_dtype
def test_familiar_values_are_exact(run, dtype):
    pi = math.pi
    for name, operands, expected in [
        *((name, [0], 1) for name in ("exp", "exp2", "cos", "cosh")),
        *((name, [1], 0) for name in ("log", "log2", "log10", "acos", "acosh")),
        *((name, [np.inf], 1) for name in ("tanh", "erf", "sigmoid")),
        *((name, [-np.inf], -1) for name in ("tanh", "erf", "expm1")),
        *((name, [-np.inf], 0) for name in ("exp", "exp2", "sigmoid")),
        ("exp", [-1000], 0),
        ("sigmoid", [0], 0.5),
        ("sin", [pi / 2], 1),
        ("cos", [pi], -1),
        ("cos", [2 * pi], 1),
        ("asin", [1], pi / 2),
        ("acos", [0], pi / 2),
        ("acos", [-1], pi),
        ("atan", [1], pi / 4),
        ("atan", [np.inf], pi / 2),
        ("atan2", [0, -1], pi),
        ("hypot", [3, 4], 5),
        ("logaddexp", [0, 0], math.log(2)),
        ("logaddexp", [3, -np.inf], 3),
    ]:
        assert run(name, *np.array(operands, dtype)[:, None]) == dtype.type(expected), (name, operands)


@each_dtype
def test_powers_of_two_and_ten_are_exact(run, dtype):
    limits = np.finfo(dtype)
    octaves = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(dtype.type(1), octaves)
    np.testing.assert_array_equal(run("exp2", octaves.astype(dtype)), powers)
    np.testing.assert_array_equal(run("log2", powers), octaves)
    np.testing.assert_array_equal(run("pow", np.array([2], dtype), octaves.astype(dtype)), powers)
    most = int(-np.log10(limits.tiny))
    decades = range(-most, most + 1)
    np.testing.assert_array_equal(run("log10", np.array([float(f"1e{k}") for k in decades], dtype)), decades)


@each_dtype
def test_pow_is_exact_where_the_result_is_representable(run, dtype):
    x = spread(np.random.default_rng(3), dtype, 5000)
    np.testing.assert_array_equal(run("pow", x, np.ones(1, dtype)), x)
    most = 2 ** (np.finfo(dtype).nmant + 1)
    powers = [(a, b, a**b) for a in range(-300, 3000) for b in range(40) if abs(a**b) <= most]
    base, exponent, power = np.array(powers, dtype).T
    np.testing.assert_array_equal(run("pow", base, exponent), power)
    np.testing.assert_array_equal(run("pow", base * base, np.array([0.5], dtype)), abs(base))


@each_dtype
def test_ranges_and_symmetries_hold(run, dtype):
    rng = np.random.default_rng(4)
    peaks = rng.integers(0, 8, 50_000) * (np.pi / 2) + rng.normal(0, np.sqrt(np.finfo(dtype).eps), 50_000)
    x = np.concatenate([spread(rng, dtype, 5000), peaks, rng.uniform(3, 25, 100_000)], dtype=dtype)
    for name in ("sin", "cos", "tanh", "erf", "sigmoid"):
        assert not (abs(run(name, x)) > 1).any(), name
    assert not (run("cosh", x) < 1).any()
    assert not (run("exp", -abs(x)) > 1).any()
    for name in ("sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf"):
        np.testing.assert_array_equal(run(name, -x), -run(name, x), name)
    for name in ("cos", "cosh"):
        np.testing.assert_array_equal(run(name, -x), run(name, x), name)


@each_dtype
def test_kernels_keep_the_bound_and_take_their_escapes(dtype):
    rng = np.random.default_rng(5)
    x = np.concatenate([spread(rng, dtype, 1000), edges(dtype)])
    y = rng.permutation(x)
    names = ["exp", "log", "sin", "cos", "tan", "asin", "tanh"]
    results, power, rest = lt.jit(lambda x, y: ([getattr(np, name)(x) for name in names], x**y, x % y))(x, y)
    for name, got in zip(names, results, strict=True):
        assert ulp_errors(name, got, x).max() <= 4, name
    quiet_operands = ~np.isnan(x) & ~np.isnan(y)  # libm's pow treats a signalling NaN apart
    assert ulp_errors("pow", power, x, y)[quiet_operands].max() <= 4
    np.testing.assert_array_equal(rest, x % y)


@pytest.mark.slow
@each_dtype
def test_literal_powers(dtype):
    exponents = [-31.5, -31, -12, -3, -2, -1.5, -0.5, 1.5, 2.5, 5, 6, 7, 16, 31, 31.5, 32]
    rng = np.random.default_rng(6)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, 4]
    for exponent in exponents:
        limits = np.finfo(dtype)
        in_range = np.exp2(
            rng.uniform(limits.minexp - limits.nmant - 2, limits.maxexp + 2, 20_000) / exponent
        )
        x = np.concatenate([edges, in_range, -in_range, spread(rng, dtype, 5000)], dtype=dtype)
        got, y = lt.jit(lambda x, exponent=exponent: x**exponent)(x), np.full_like(x, exponent)
        assert ulp_errors("pow", got, x, y).max() <= 4, exponent
        expected = np.power(x, y)[: len(edges)]
        np.testing.assert_array_equal(got[: len(edges) - 3], expected[:-3])
        assert np.array_equal(np.signbit(got[:2]), np.signbit(expected[:2])) and got[9] == expected[9]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_wide_integers_become_the_nearest_double(dtype):
    bits = np.random.default_rng(7).integers(0, 2**64, 20_000, np.uint64)
    ties = (bits | np.uint64(1 << 10)) >> np.uint64(10) << np.uint64(10)
    x = np.concatenate([bits, ties, np.uint64([0, 2**63 - 1, 2**63, 2**64 - 1])]).view(dtype)
    x = np.concatenate([x, x >> (np.arange(x.size) % 64).astype(dtype)])
    assert lt.jit(lambda x: x.astype(float))(x).tobytes() == x.astype(float).tobytes()


@each_dtype
def test_floats_become_wide_integers_as_in_numpy(dtype):
    rng = np.random.default_rng(8)
    x = rng.standard_normal(20_000) * np.exp2(rng.integers(-3, 61, 20_000))
    x = np.concatenate([[0, -0.0, -0.5, 2**32, -(2**32), 1 - 2**32, 2**62, -(2**63)], x], dtype=dtype)
    np.testing.assert_array_equal(lt.jit(lambda x: x.astype(np.int64))(x), x.astype(np.int64))


VECTOR_TARGETS = [
    (compiler, target)
    for compiler in COMPILERS
    for target in (["-march=haswell", "-march=skylake-avx512"] if X86 else [NATIVE])
] + [("clang", "--target=aarch64-linux-gnu -ffreestanding")] * ("clang" in COMPILERS)


@pytest.mark.parametrize(("compiler", "target"), VECTOR_TARGETS)
@pytest.mark.slow
def test_every_function_vectorises(make_loops, compiler, target):
    cases = CASES + [
        (name, (dtype, dtype), dtype) for name in ("remainder", "floor_divide") for dtype in (F32, F64)
    ]
    cases += [(name, (dtype,), dtype) for name in SPECIAL for dtype in (F32, F64)]
    loops = make_loops(cases, escapes=False)
    report = loops.build(
        compiler,
        "-S",
        "-w",
        *target.split(),
        "-fopt-info-vec" if compiler == "gcc" else "-Rpass=loop-vectorize",
    )
    vectorised = {int(line) for line in re.findall(r"loops\.c:(\d+):.*vectorized", report)}
    starts = [i for i, line in enumerate(loops.source.splitlines(), 1) if line.startswith("#pragma omp simd")]
    assert [case for case, i in zip(cases, starts, strict=True) if not vectorised & {i, i + 1}] == []
