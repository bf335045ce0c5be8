"""Bits, views of other dtypes, every padding mode, and rolling by a traced shift."""

import numpy as np
import pytest

import lazytensor as lt
from tests.export.harness import exported

BYTES = np.random.default_rng(0).integers(0, 256, (3, 11), np.uint8)
PADDINGS = [
    *[{"mode": mode} for mode in ("maximum", "minimum", "mean", "median", "linear_ramp")],
    *[{"mode": mode, "stat_length": ((1, 2), (9, 3))} for mode in ("maximum", "mean", "median")],
    *[{"mode": mode, "reflect_type": "odd"} for mode in ("reflect", "symmetric")],
    {"mode": "linear_ramp", "end_values": ((1, 2), (3, 40))},
]


def bits(x):
    return [
        [np.packbits(x > 99, axis, order) for axis in (None, 0, -1) for order in ("big", "little")],
        [np.unpackbits(x, 0, count, "little") for count in (None, 0, 5, -3, 30)],
        [np.unpackbits(x), np.packbits(x[0, 0]), np.packbits(x[:, :0], 1)],
    ]


def padded(x):
    return [np.pad(x, ((2, 0), (1, 9)), **options) for options in PADDINGS]


@pytest.mark.slow
def test_packing_bits(agree):
    agree(bits, BYTES)


@pytest.mark.slow
def test_counting_bits(agree):
    dtypes = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
    rng = np.random.default_rng(0)
    ends = [np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype) for dtype in dtypes]
    arrays = [np.append(end, rng.integers(end[0], end[1], 20, end.dtype)) for end in ends]
    agree(lambda arrays: [np.bitwise_count(x) for x in arrays], [*arrays, BYTES > 99])


@pytest.mark.slow
@pytest.mark.parametrize("x", [BYTES[:, :4], BYTES[:1, :2] / 7, BYTES[:, :3].astype(np.float32)])
def test_padding_modes(agree, x):
    agree(padded, x)


@pytest.mark.slow
def test_slopes_of_padding(slopes_agree, normal):
    slopes_agree(padded, normal(2, 3))


def test_empty_padding_keeps_the_array():
    assert np.array_equal(lt.pad(BYTES, 2, "empty")[2:-2, 2:-2], BYTES)


@pytest.mark.slow
def test_rolling_by_a_traced_shift(agree, slopes_agree, normal):
    def rolled(x, k):
        return [
            [np.roll(x, k[0]), np.roll(x, k[1], 1), np.roll(x, k, (1, 0)), np.roll(x, (k[0], 2), (1, 1))],
            [np.roll(x, k[0], (0, 1)), np.roll(x[:0], k[0], 0), np.roll(x, k[0].astype(np.int8), 1)],
        ]

    agree(rolled, normal(3, 5), np.array([7, -11]))
    slopes_agree(lambda x: np.roll(x, x.argmax()), normal(5))


def viewed(x, z):
    x, z = x.copy(), z.copy()
    signed, parts = x.view(np.int8), z.view(np.float64)
    signed[0] = -3
    x[1] += 200
    parts[:, 1] *= 2
    parts.view(np.complex128)[1] += 1j
    return x, signed, (x > 99).view(np.uint8), z, parts


@pytest.mark.slow
def test_views_of_another_dtype_share_their_elements(agree, agree_lazily, slopes_agree, normal):
    agree(viewed, BYTES, normal(2, 3) + 1j * normal(2, 3))
    agree_lazily(viewed, BYTES, normal(2, 3) + 1j * normal(2, 3))
    slopes_agree(lambda x: (x.view(np.complex128) ** 2).view(np.float64), normal(2, 4))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: np.packbits(x / 2),
        lambda x: np.packbits(x, bitorder="middle"),
        lambda x: np.unpackbits(x > 0),
        lambda x: np.unpackbits(x, count=-999),
        lambda x: np.bitwise_count(x / 2),
        lambda x: np.pad(x, 1, "edge", stat_length=2),
        lambda x: np.pad(x, 1, "maximum", stat_length=0),
        lambda x: np.pad(x[:0], 1, "mean"),
        lambda x: (x / 2).view(np.complex128),
    ],
)
def test_mistakes(same_error, mistake):
    same_error(mistake, BYTES)


def test_long_rows_of_bits_also_in_exported_c(tmp_path):
    def run(mask, x):
        packed = [np.packbits(mask[:, :n], 1, order) for n in (1000, 1003) for order in ("big", "little")]
        return [*packed, np.unpackbits(x), np.unpackbits(x, bitorder="little")]

    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (3, 1003), np.uint8)
    mask = (x * (rng.random(x.shape) < 0.5)).view(bool)  # any byte but 0 is true
    for found in (lt.jit(run)(mask, x), exported(run, [mask, x], tmp_path)(mask, x)):
        for ours, theirs in zip(found, run(mask.view(np.uint8), x), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
