"""The main benchmark programs, each written once against an array namespace `xp`."""

import math

import numpy as np

from benchmarks.suite import Suite, f32, f64, normal, row_softmax, uniform

WORKLOADS = Suite()
workload = WORKLOADS.register


def _normal_cdf(xp, x):
    k = 1 / (1 + 0.2316419 * xp.abs(x))
    series = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
    tail = xp.exp(-x * x / 2) / math.sqrt(2 * math.pi) * k * (0.31938153 + k * (-0.356563782 + k * series))
    return xp.where(x > 0, 1 - tail, tail)


@workload("elementwise", normal(f64, 3_000_000, 3_000_000, 3_000_000), memory_bound=True)
def arithmetic(xp, a, b, c):
    return 2 * a + 3 * b - c * a


@workload("elementwise", normal(f32, (2048, 2048), 2048))
def bias_gelu(xp, x, bias):
    x = x + bias
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x**3)))


@workload("elementwise", uniform(f64, 1_000_000, (10, 50), (10, 50), (0.25, 2)))
def black_scholes(xp, spot, strike, years):
    spread = 0.3 * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + 0.065 * years) / spread
    discounted = strike * xp.exp(-0.02 * years)
    call = spot * _normal_cdf(xp, d1) - discounted * _normal_cdf(xp, d1 - spread)
    return call, call - spot + discounted


@workload("elementwise", uniform(f64, 1_000_000, (-1.2, 1.2), (-1, 1), (-1.2, 1.2), (-1, 1)))
def haversine(xp, lat1, lon1, lat2, lon2):
    h = xp.sin((lat2 - lat1) / 2) ** 2 + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return 12742 * xp.asin(xp.sqrt(h))


@workload(
    "strided",
    normal(f32, (2048, 2048), (2048, 2048), (4096, 2048)),
    memory_bound=True,
    unread_bytes=2048 * 2048 * 4,
)
def mixed_views(xp, a, b, c):
    return xp.permute_dims(a, (1, 0)) * xp.flip(b, axis=0) + c[::2]


@workload("strided", normal(f64, (1536, 1536)), memory_bound=True)
def heat_step(xp, u):
    around = xp.roll(u, 1, axis=0) + xp.roll(u, -1, axis=0) + xp.roll(u, 1, axis=1) + xp.roll(u, -1, axis=1)
    return u + 0.1 * (around - 4 * u)


@workload(
    "strided",
    lambda r: tuple(r.integers(0, 256, (224, 224, 3), dtype=np.uint8) for _ in range(32)),
    memory_bound=True,
)
def collate_images(xp, *images):
    batch = xp.permute_dims(xp.stack(images), (0, 3, 1, 2))
    return (xp.astype(batch, xp.float32) / 255 - 0.45) / 0.225


@workload(
    "strided",
    lambda r: (r.standard_normal((1500, 1000)).T, r.standard_normal((2000, 1500))[::2]),
    memory_bound=True,
)
def strided_inputs(xp, transposed, alternate_rows):
    return xp.sum(transposed * alternate_rows, axis=0)


@workload(
    "strided",
    lambda r: (*normal(f32, (20_000, 64), (30_000, 64))(r), r.integers(0, 20_000, 30_000)),
    wrt=(0,),
)
def embedding_grad(xp, table, target, ids):
    return xp.sum((table[ids] - target) ** 2)


@workload("reduction", normal(f32, (4096, 1024)), memory_bound=True)
def softmax(xp, x):
    return row_softmax(xp, x)


@workload("reduction", normal(f32, (4096, 768), 768, 768, (4096, 768)), wrt=(0, 1, 2), memory_bound=True)
def layernorm_grad(xp, x, gain, shift, weight):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    scaled = centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5)
    return xp.sum((scaled * gain + shift) * weight)


@workload("reduction", normal(f32, (32, 64, 48, 48)), memory_bound=True)
def channel_stats(xp, x):
    return xp.mean(x, axis=(0, 2, 3)), xp.var(x, axis=(0, 2, 3))


@workload("reduction", normal(f64, (20_000, 100)), memory_bound=True)
def column_summary(xp, x):
    return xp.min(x, axis=0), xp.max(x, axis=0), xp.sum(x * x, axis=0)


@workload("reduction", normal(f64, (20_000, 16), (32, 16)))
def nearest_centre(xp, points, centres):
    return xp.argmin(xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1), axis=1)


@workload("reduction", normal(f64, (1024, 3), 1024))
def nbody(xp, position, mass):
    d = position[None, :, :] - position[:, None, :]
    r2 = xp.sum(d * d, axis=-1) + 0.01
    return xp.sum(d * (mass / (r2 * xp.sqrt(r2)))[:, :, None], axis=1)


@workload("matmul", normal(f32, (1024, 1024), (1024, 1024)), flops=2 * 1024**3)
def square_matmul(xp, a, b):
    return a @ b


@workload(
    "matmul", normal(f32, (12, 512, 64), (12, 512, 64), (12, 512, 64)), flops=2 * 2 * 12 * 512 * 512 * 64
)
def attention(xp, q, k, v):
    return row_softmax(xp, q @ xp.matrix_transpose(k) / 8) @ v


def _mlp_args(r):
    weights = normal(f32, (784, 512), 512, (512, 256), 256, (256, 10), 10, scale=0.05)(r)
    return (*weights, r.random((128, 784), dtype=f32), np.eye(10, dtype=f32)[r.integers(0, 10, 128)])


@workload(
    "matmul",
    _mlp_args,
    wrt=(0, 1, 2, 3, 4, 5),
    flops=2 * 128 * (2 * 784 * 512 + 3 * 512 * 256 + 3 * 256 * 10),
)
def mlp_grad(xp, w1, b1, w2, b2, w3, b3, x, onehot):
    logits = xp.tanh(xp.tanh(x @ w1 + b1) @ w2 + b2) @ w3 + b3
    return -xp.mean(xp.sum(onehot * xp.log(row_softmax(xp, logits)), axis=-1))


@workload("small", normal(f64, 16, 16))
def tiny_add(xp, a, b):
    return a + b


@workload("small", normal(f64, 100), wrt=(0,))
def rosenbrock_grad(xp, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@workload("small", normal(f64, 20, (1000, 20), 1000, scale=0.5), wrt=(0,))
def logistic_grad(xp, w, x, y):
    return xp.sum(xp.log1p(xp.exp(-xp.sign(y) * (x @ w)))) + xp.sum(w * w) / 2
