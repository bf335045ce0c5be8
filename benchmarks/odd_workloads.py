"""Other programs, at odd sizes and in both float widths, to show whether the speed is general."""

import numpy as np

from benchmarks.suite import Suite, Workload, f32, f64, normal, row_softmax

WORKLOADS = Suite()


def workload(group, *shapes, scale=1.0, **details):
    """Register a program of normally distributed inputs once for each width."""

    def add(fn):
        for dtype in (f32, f64):
            name = f"{fn.__name__}_f{np.finfo(dtype).bits}"
            WORKLOADS[name] = Workload(group, fn, normal(dtype, *shapes, scale=scale), **details)
        return fn

    return add


def _sigmoid(xp, x):
    return 1 / (1 + xp.exp(-x))


@workload("elementwise", *[1_300_021] * 4, memory_bound=True)
def adam_update(xp, weight, slope, mean, spread):
    mean = 0.9 * mean + 0.1 * slope
    square = 0.999 * spread * spread + 0.001 * slope * slope
    return weight - 0.001 * mean / (xp.sqrt(square) + 0.01), mean, square


@workload("elementwise", (1021, 4 * 333), (1021, 333))
def lstm_gates(xp, gates, cell):
    write, keep, new, read = (gates[:, i * 333 : (i + 1) * 333] for i in range(4))
    cell = _sigmoid(xp, keep) * cell + _sigmoid(xp, write) * xp.tanh(new)
    return cell, _sigmoid(xp, read) * xp.tanh(cell)


@workload("strided", (1237, 1511))
def sobel(xp, image):
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    return xp.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


@workload("strided", (1699, 1699), memory_bound=True)
def symmetrise(xp, a):
    return (a + xp.matrix_transpose(a)) / 2


@workload("strided", (7, 509, 13, 54), (509, 1, 27))
def rotary(xp, x, angle):
    first, second, cos, sin = x[..., :27], x[..., 27:], xp.cos(angle), xp.sin(angle)
    return xp.concat([first * cos - second * sin, first * sin + second * cos], axis=-1)


@workload("reduction", (3001, 1003), (3001, 1003), wrt=(0,))
def cross_entropy_grad(xp, logits, weight):
    shifted = logits - xp.max(logits, axis=1, keepdims=True)
    log_total = xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))
    return -xp.mean(xp.sum(xp.abs(weight) * (shifted - log_total), axis=1))


@workload("reduction", (5003, 641), 641, memory_bound=True)
def rms_norm(xp, x, gain):
    return x * gain / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


@workload("reduction", (30_011, 97), memory_bound=True)
def standardise_columns(xp, x):
    centred = x - xp.mean(x, axis=0)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=0))


@workload("reduction", (11, 37, 86, 94), memory_bound=True)
def max_pool(xp, x):
    return xp.max(xp.reshape(x, (11, 37, 43, 2, 47, 2)), axis=(3, 5))


@workload("reduction", (1201, 5), (907, 5))
def kernel_density(xp, queries, samples):
    return xp.mean(xp.exp(-xp.sum((queries[:, None, :] - samples[None, :, :]) ** 2, axis=-1) / 2), axis=1)


@workload("matmul", (2503, 301), (2503, 187), flops=2 * 2503 * 301 * 187)
def cross_covariance(xp, x, y):
    return xp.matrix_transpose(x) @ y / 2503


@workload("matmul", (333, 517), (1031, 517), 1031, scale=0.2, flops=2 * 333 * 517 * 1031)
def linear_softmax(xp, x, weight, bias):
    return row_softmax(xp, x @ xp.matrix_transpose(weight) + bias)


@workload("matmul", (611, 45), (45, 797), (611, 797), wrt=(0, 1), flops=3 * 2 * 611 * 45 * 797)
def factorisation_grad(xp, left, right, target):
    return xp.mean((left @ right - target) ** 2)


@workload("small", (37, 3), wrt=(0,))
def spring_chain_grad(xp, position):
    length = xp.sqrt(xp.sum((position[1:] - position[:-1]) ** 2, axis=1))
    return xp.sum((length - 1) ** 2)
