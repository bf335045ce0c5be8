"""Single calls and short programs: a function, and what makes its arguments."""

import numpy as np

rng = np.random.default_rng(0)
N = 1_000_003


def real(*shape, dtype=np.float64):
    return rng.standard_normal(shape).astype(dtype)


def whole(top, *shape, dtype=np.int64):
    return rng.integers(0, top, shape).astype(dtype)


def wavy(*shape):
    return real(*shape) + 1j * real(*shape)


def positive_definite(n):
    a = real(n, n)
    return a @ a.T + n * np.eye(n)


def add_at(i, v):
    out = np.zeros_like(v, shape=1000)
    np.add.at(out, i, v)
    return out


EVERYDAY = {
    "sort": (np.sort, lambda: [real(N)]),
    "sort_rows": (np.sort, lambda: [real(4000, 250, dtype=np.float32)]),
    "argsort": (np.argsort, lambda: [real(N)]),
    "median": (np.median, lambda: [real(N)]),
    "percentile_rows": (lambda x: np.percentile(x, [5, 95], axis=1), lambda: [real(1000, 999)]),
    "top_10": (lambda x: np.sort(np.partition(x, -10)[:, -10:]), lambda: [real(100, 10_000)]),
    "searchsorted": (np.searchsorted, lambda: [np.sort(real(10_000)), real(N)]),
    "interp": (np.interp, lambda: [np.sort(real(N)), np.sort(real(1000)), real(1000)]),
    "histogram": (lambda x: np.histogram(x, 100, (-4, 4))[0], lambda: [real(N)]),
    "bincount": (lambda i, w: np.bincount(i, w, 1000), lambda: [whole(1000, N), real(N)]),
    "add_at": (add_at, lambda: [whole(1000, N), real(N)]),
    "isin": (np.isin, lambda: [whole(100_000, N), whole(100_000, 5000)]),
    "argmax": (np.argmax, lambda: [real(N)]),
    "argmin_columns": (lambda x: x.argmin(0), lambda: [real(1000, 1000, dtype=np.float32)]),
    "any": (lambda x: (x > 3).any(), lambda: [real(N)]),
    "count_nonzero": (np.count_nonzero, lambda: [real(4 * N) > 0]),
    "cumsum": (np.cumsum, lambda: [real(N)]),
    "running_max": (np.maximum.accumulate, lambda: [real(N)]),
    "nanmean": (np.nanmean, lambda: [real(N)]),
    "take_rows": (lambda x, i: x[i], lambda: [real(50_000, 16), whole(50_000, 100_000)]),
    "lookup_bytes": (
        lambda t, i: t[i],
        lambda: [whole(256, 256, dtype=np.uint8), whole(256, N, dtype=np.uint8)],
    ),
    "integer_division": (lambda i: i // 7, lambda: [whole(10**9, N)]),
    "float_remainder": (lambda x: x % 0.37, lambda: [real(N)]),
    "convolve": (lambda x, k: np.convolve(x, k, "same"), lambda: [real(100_000), real(101)]),
    "dot": (np.dot, lambda: [real(N), real(N)]),
    "matrix_by_vector": (np.matmul, lambda: [real(1000, 1000), real(1000)]),
    "matmul_100": (np.matmul, lambda: [real(100, 100), real(100, 100)]),
    "matmul_1000": (np.matmul, lambda: [real(1000, 1000), real(1000, 1000)]),
    "gram": (lambda x: x.T @ x, lambda: [real(5000, 300)]),
    "tall_by_thin": (np.matmul, lambda: [real(100_000, 20), real(20, 3)]),
    "stacked_8_by_8": (np.matmul, lambda: [real(10_000, 8, 8), real(10_000, 8, 8)]),
    "complex_matmul": (np.matmul, lambda: [wavy(300, 300), wavy(300, 300)]),
    "complex_product": (np.multiply, lambda: [wavy(N), wavy(N)]),
    "complex_exp": (np.exp, lambda: [wavy(N)]),
    "solve_50": (np.linalg.solve, lambda: [positive_definite(50), real(50)]),
    "cholesky_500": (np.linalg.cholesky, lambda: [positive_definite(500)]),
    "eigvalsh_3_by_3": (np.linalg.eigvalsh, lambda: [real(20_000, 3, 3)]),
    "fft": (np.fft.fft, lambda: [wavy(2**18)]),
    "fft2_filter": (lambda x, h: np.fft.ifft2(np.fft.fft2(x) * h), lambda: [wavy(512, 512), wavy(512, 512)]),
    "rfft_rows": (np.fft.rfft, lambda: [real(2000, 400)]),
}


def single(*shape):
    return real(*shape, dtype=np.float32)


def image(*shape):
    return whole(256, *shape, dtype=np.uint8)


def holed(*shape):
    return np.where(rng.random(shape) < 0.05, np.nan, real(*shape))


def ranks(x):
    return np.argsort(np.argsort(x, axis=1), axis=1)


def pair_distances(a, b):
    return np.sqrt(((a[:, None] - b) ** 2).sum(-1))


def run_lengths(x):
    return np.diff(np.flatnonzero(x[1:] != x[:-1]))


def group_means(labels, x):
    return np.bincount(labels, x, 50) / np.bincount(labels, minlength=50)


FURTHER = {
    "clip_int16": (lambda x: np.clip(x, 100, 900), lambda: [whole(1000, 700_001, dtype=np.int16)]),
    "round_single": (lambda x: np.round(x, 2), lambda: [single(300_007)]),
    "arctan2": (np.arctan2, lambda: [real(50_000), real(50_000)]),
    "power_single": (lambda x, y: abs(x) ** y, lambda: [single(200_000), single(200_000)]),
    "gcd": (np.gcd, lambda: [whole(10**6, 30_000), whole(10**6, 30_000)]),
    "nan_to_num": (np.nan_to_num, lambda: [holed(300, 700)]),
    "isclose": (np.isclose, lambda: [real(40_000), real(40_000)]),
    "angle_unwrap": (lambda z: np.unwrap(np.angle(z)), lambda: [wavy(60_000)]),
    "grey_image": (lambda x: (x @ [0.25, 0.5, 0.25]).astype(np.uint8), lambda: [image(480, 640, 3)]),
    "turn_image": (lambda x: np.rot90(x).copy(), lambda: [image(480, 640, 3)]),
    "pad_reflect": (lambda x: np.pad(x, 7, "reflect"), lambda: [single(600, 400)]),
    "tile": (lambda x: np.tile(x, (9, 11)), lambda: [real(60, 50)]),
    "repeat_counts": (np.repeat, lambda: [real(40_000), whole(6, 40_000)]),
    "roll": (lambda x: np.roll(x, (3, -5), (0, 1)), lambda: [whole(99, 700, 300, dtype=np.int32)]),
    "column_stack": (lambda x: np.column_stack([x, x**2, x + 1]), lambda: [real(90_000)]),
    "kron": (np.kron, lambda: [real(30, 20), real(25, 15)]),
    "outer_single": (np.outer, lambda: [single(700), single(500)]),
    "cross": (np.cross, lambda: [real(30_000, 3), real(30_000, 3)]),
    "trace_stack": (lambda x: np.trace(x, axis1=1, axis2=2), lambda: [real(5000, 6, 6)]),
    "tensordot": (
        lambda a, b: np.tensordot(a, b, ([1, 2], [1, 0])),
        lambda: [real(90, 20, 30), real(30, 20, 70)],
    ),
    "quadratic_forms": (
        lambda x, a: np.einsum("ni,ij,nj->n", x, a, x),
        lambda: [real(4000, 12), real(12, 12)],
    ),
    "matmul_int": (np.matmul, lambda: [whole(9, 120, 150), whole(9, 150, 90)]),
    "matmul_thin_single": (np.matmul, lambda: [single(40, 3000), single(3000, 50)]),
    "matrix_power": (lambda a: np.linalg.matrix_power(a / 12, 9), lambda: [real(130, 130)]),
    "inv_120": (np.linalg.inv, lambda: [positive_definite(120)]),
    "det_4_by_4": (np.linalg.det, lambda: [real(8000, 4, 4)]),
    "lstsq": (lambda a, b: np.linalg.lstsq(a, b)[0], lambda: [real(3000, 12), real(3000)]),
    "svdvals": (np.linalg.svdvals, lambda: [real(90, 60)]),
    "row_norms": (lambda x: np.linalg.norm(x, axis=1), lambda: [single(20_000, 7)]),
    "corrcoef": (np.corrcoef, lambda: [real(60, 2500)]),
    "polyfit": (lambda x, y: np.polyfit(x, y, 4), lambda: [real(8000), real(8000)]),
    "polyval": (np.polyval, lambda: [real(9), real(70_000)]),
    "gradient_3d": (lambda x: np.gradient(x, axis=1), lambda: [single(60, 70, 80)]),
    "trapezoid": (lambda y, x: np.trapezoid(y, x), lambda: [real(200, 900), np.sort(real(900))]),
    "cumprod_columns": (lambda x: np.cumprod(1 + x / 99, 0), lambda: [real(2500, 40)]),
    "cumsum_int32": (lambda x: np.cumsum(x, 1), lambda: [whole(99, 300, 800, dtype=np.int32)]),
    "nanstd_columns": (lambda x: np.nanstd(x, 0), lambda: [holed(3000, 45)]),
    "nanmedian_rows": (lambda x: np.nanmedian(x, 1), lambda: [holed(400, 300)]),
    "ptp_bytes": (lambda x: np.ptp(x, (0, 1)), lambda: [image(300, 400, 4)]),
    "digitize": (np.digitize, lambda: [single(100_000), np.linspace(-3, 3, 17)]),
    "histogram2d": (lambda x, y: np.histogram2d(x, y, 40)[0], lambda: [real(80_000), real(80_000)]),
    "group_means": (group_means, lambda: [whole(50, 150_000), real(150_000)]),
    "unique_int32": (np.unique, lambda: [whole(3000, 120_000, dtype=np.int32)]),
    "intersect1d": (np.intersect1d, lambda: [whole(10**5, 30_000), whole(10**5, 20_000)]),
    "lexsort": (np.lexsort, lambda: [whole(40, 3, 30_000)]),
    "ranks": (ranks, lambda: [real(500, 90)]),
    "mask_rows": (lambda x: x[x[:, 0] > 0], lambda: [real(40_000, 5)]),
    "argwhere": (lambda x: np.argwhere(x > 2), lambda: [single(500, 600)]),
    "run_lengths": (run_lengths, lambda: [whole(2, 250_000, dtype=np.int8)]),
    "pair_distances": (pair_distances, lambda: [real(300, 3), real(350, 3)]),
    "fft_prime": (np.fft.fft, lambda: [wavy(10_007)]),
    "irfft_columns": (lambda z: np.fft.irfft(z, axis=0), lambda: [wavy(181, 250)]),
}
