"""The C of sorts and searches, on both sides of each size at which it changes its method."""

import platform

import numpy as np
import pytest

import lazytensor as lt
from tests.export.harness import exported, require
from tests.standard.test_sorting import sample

SLOW = pytest.mark.slow
LENGTHS = [8, 9, 17, 32, 33, 64, 65, 128, 129, 256, 257, 700, 2047, 2049, 32_767, 32_768, 70_001]
DTYPES = [
    "float32",
    "float64",
    *[
        pytest.param(name, marks=SLOW)
        for name in ["bool", "int8", "uint16", "int32", "uint32", "int64", "uint64"]
    ],
]
COMPILERS = ["gcc -march=x86-64-v3", "gcc -march=x86-64-v2", "clang", "clang -march=x86-64-v3"]


def kinds_of_rows(dtype, length):
    """Wide with special values, sorted, reversed, constant, of few values, and of neighbouring values."""
    wide, rng = sample(dtype, length, length), np.random.default_rng(length)
    rows = [wide, np.sort(wide), np.sort(wide)[::-1], wide[:1].repeat(length), rng.choice(wide[:3], length)]
    if wide.itemsize > 1:
        bits = np.array(3, dtype).view(f"u{wide.itemsize}")
        close = (bits + rng.integers(0, 300, length).astype(bits.dtype)).view(dtype)
        rows.append(np.where(rng.random(length) < 0.02, wide, close))
    return np.stack(rows)


def assert_same_bits(found, wanted):
    for position, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        bits = f"u{ours.itemsize}"
        np.testing.assert_array_equal(ours.view(bits), theirs.view(bits), f"result {position}")


def both_sorts(x):
    return [np.sort(x, stable=True), np.argsort(x, stable=True)]


def check_sorts(dtype):
    compiled = lt.jit(both_sorts)
    for length in LENGTHS:
        rows = kinds_of_rows(dtype, length)
        for x in [rows, *(rows if length > 30_000 else [])]:
            assert_same_bits(compiled(x), both_sorts(x))


def searches(row, values):
    return [np.searchsorted(row, values, side) for side in ("left", "right")]


def check_searches(dtype):
    compiled = lt.jit(searches)
    for length, count in [
        (20, 31),
        (24, 32),
        (25, 64),
        (48, 300),
        (49, 300),
        (300, 100),
        (300, 700),
        (300, 20_001),
        (5000, 20_001),
    ]:
        smooth = np.random.default_rng(0).uniform(0, 100, length + count).astype(dtype)
        for row in [*np.sort(kinds_of_rows(dtype, length)), np.sort(smooth[:length])]:
            mixed = np.where(np.arange(count) % 2, np.resize(row, count), sample(dtype, count))
            for values in (mixed, np.sort(mixed), smooth[length:]):
                assert_same_bits(compiled(row, values), searches(row, values))


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorts_keep_every_bit(dtype):
    check_sorts(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_searches_by_table_and_between_extremes(dtype):
    check_searches(dtype)


@SLOW
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
@pytest.mark.parametrize("compiler", COMPILERS)
def test_other_vector_widths_and_compilers(compiler, monkeypatch):
    require(compiler.split()[0])
    monkeypatch.setenv("CC", compiler)
    for dtype in ("float32", "float64"):
        check_sorts(dtype)
        check_searches(dtype)


def test_searching_a_row_that_is_not_sorted_stays_within_it():
    row, values = sample("float64", 300), sample("float64", 20_001)
    for places in lt.jit(searches)(row, values):
        assert places.min() >= 0 and places.max() <= 300


@pytest.mark.parametrize(
    "dtype", ["float64", *[pytest.param(x, marks=SLOW) for x in ["bool", "float32", "uint64"]]]
)
def test_exported(dtype, tmp_path):
    def run(x):
        ends = [part[:, -3:] for part in both_sorts(-x if dtype[0] == "f" else ~x)]
        return [*both_sorts(x), *both_sorts(x[0, :5]), *ends, *searches(np.sort(x[0, :99]), x)]

    x = kinds_of_rows(dtype, 2500)
    assert_same_bits(exported(run, [x], tmp_path)(x), run(x))


def test_interp_beside_infinities():
    knots = np.array([-np.inf, 0, 1, 2, 3, 4, 5, 5, 6, 7, np.inf])
    heights = np.array([1, 2, np.inf, np.inf, 3, -np.inf, np.inf, 4, np.nan, 5, 6])
    at = np.array([*np.arange(-2, 9, 0.5), np.nan, np.inf])
    for part in (slice(None), slice(1, -1), slice(1, 4), slice(2, 6)):
        arguments = at, knots[part], heights[part]
        np.testing.assert_array_equal(lt.jit(np.interp)(*arguments), np.interp(*arguments))


@pytest.mark.parametrize("dtype", ["int16", pytest.param("uint64", marks=SLOW)])
def test_few_labels_are_counted(dtype):
    compiled, rng = lt.jit(both_sorts), np.random.default_rng(0)
    for length, span in [(1023, 5), (1024, 255), (1024, 256), (1024, 257), (40_000, 9), (40_000, 700)]:
        for least in (np.iinfo(dtype).min, np.iinfo(dtype).max - span + 1):
            x = rng.integers(0, span, length).astype(dtype) + np.array(least, dtype)
            assert_same_bits(compiled(x), both_sorts(x))


@pytest.mark.parametrize("dtype", ["int64", *[pytest.param(x, marks=SLOW) for x in ["int8", "uint64"]]])
def test_searching_a_narrow_range_of_integers(dtype):
    compiled, rng, limits = lt.jit(searches), np.random.default_rng(0), np.iinfo(dtype)
    for length, count in [(32, 500), (33, 101), (33, 102), (33, 103), (500, 20_001)]:
        for least in (limits.min, limits.min + 5, limits.max - 99):
            row = np.sort(np.append(rng.integers(0, 100, length - 2), [0, 99])).astype(dtype)
            row += np.array(least, dtype)
            values = np.resize(np.concatenate([row, row - 1, row + 1, sample(dtype, 9)]), count)
            assert_same_bits(compiled(row, values), searches(row, values))
            assert all(0 <= x.min() <= x.max() <= length for x in compiled(rng.permutation(row), values))


def test_the_last_bin_has_its_upper_edge():
    def run(x):
        given = ([0, 1, 2, 2], [-np.inf, 0, np.inf], np.float32([0, 0.1]), [1])
        return [np.histogram(y, edges)[0] for edges in given for y in (x, x[:4].astype(int))]

    x = np.array([0, 1, 2, 3, np.nextafter(2, 3), np.inf, -np.inf, np.nan, 0.1, np.float32(0.1), 0.100000002])
    assert_same_bits(lt.jit(run)(x), run(x))
