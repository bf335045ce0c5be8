"""`lt.nn` in plain NumPy, with the options that the catalogue uses."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

sigmoid, logsigmoid, tanh = special.expit, special.log_expit, np.tanh
_REDUCTIONS = {"mean": np.mean, "sum": np.sum, "none": np.asarray}


def _loss(each):
    return lambda *operands, reduction="mean": _REDUCTIONS[reduction](each(*operands))


def _standard(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def _by_channel(values, x):
    return values.reshape(-1, *[1] * (x.ndim - 2))


def _windows(x, window, stride, padding, dilation=1, fill=0):
    count = x.ndim - 2
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * count, constant_values=fill)
    spans = [(size - 1) * dilation + 1 for size in window]
    every = sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    return every[(..., *[slice(None, None, stride)] * count, *[slice(None, None, dilation)] * count)]


def _conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    places, taps = "xyz"[: x.ndim - 2], "uvw"[: x.ndim - 2]
    windows = _windows(x, weight.shape[2:], stride, padding, dilation)
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    y = np.einsum(f"ngc{places}{taps},goc{taps}->ngo{places}", windows, weight, optimize=True)
    y = y.reshape(len(x), -1, *y.shape[3:])
    return y if bias is None else y + _by_channel(bias, y)


def _conv_transpose(x, weight, stride=1):
    spans = [(size - 1) * stride + 1 for size in x.shape[2:]]
    y = np.zeros((len(x), weight.shape[1], *np.add(spans, weight.shape[2:]) - 1), np.result_type(x, weight))
    for tap in np.ndindex(weight.shape[2:]):
        places = [slice(start, start + span, stride) for start, span in zip(tap, spans, strict=True)]
        y[(..., *places)] += np.einsum("nc...,co->no...", x, weight[(..., *tap)])
    return y


def _pool(reduce, fill):
    def pool(x, size, stride, padding):
        windows = _windows(x, [size] * (x.ndim - 2), stride, padding, fill=fill)
        return reduce(windows, tuple(range(x.ndim, windows.ndim)))

    return pool


def _adaptive(reduce):
    def pool(x, count):
        for axis, size in enumerate(x.shape[2:], 2):
            spans = [range(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
            x = np.stack([reduce(x.take(span, axis), axis) for span in spans], axis)
        return x

    return pool


def batch_norm(x, mean, variance, weight, training=False):
    if training:
        return _standard(x, (0, *range(2, x.ndim))) * _by_channel(weight, x)
    return (x - _by_channel(mean, x)) * _by_channel(weight / np.sqrt(variance + 1e-5), x)


def group_norm(x, groups, weight):
    return _standard(x.reshape(len(x), groups, -1), -1).reshape(x.shape) * _by_channel(weight, x)


def interpolate(x, scale_factor):
    for axis in range(2, x.ndim):
        x = x.repeat(scale_factor, axis)
    return x


def pixel_shuffle(x, by):
    batch, _, height, width = x.shape
    blocks = x.reshape(batch, -1, by, by, height, width)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(batch, -1, height * by, width * by)


def scaled_dot_product_attention(query, key, value, is_causal=False):
    scores = query @ key.T / query.shape[-1] ** 0.5
    if is_causal:
        scores = np.where(np.tri(*scores.shape, dtype=bool), scores, -np.inf)
    return special.softmax(scores, -1) @ value


def glu(x, dim):
    value, gate = np.split(x, 2, dim)
    return value * sigmoid(gate)


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def softplus(x):
    return np.where(x > 20, x, np.logaddexp(x, 0))


def normalize(x, dim, eps=1e-12):
    return x / np.maximum(np.linalg.norm(x, axis=dim, keepdims=True), eps)


def pairwise_distance(x, y):
    return np.linalg.norm(x - y + 1e-6, axis=-1)


FUNCTIONS = {
    **{name: value for name, value in globals().items() if callable(value) and name[0] != "_"},
    **{f"conv{count}d": _conv for count in (1, 2, 3)},
    **{f"conv_transpose{count}d": _conv_transpose for count in (1, 2)},
    **{f"max_pool{count}d": _pool(np.max, -np.inf) for count in (1, 2, 3)},
    **{f"avg_pool{count}d": _pool(np.mean, 0) for count in (1, 2, 3)},
    **{f"adaptive_max_pool{count}d": _adaptive(np.max) for count in (1, 2)},
    **{f"adaptive_avg_pool{count}d": _adaptive(np.mean) for count in (1, 2)},
    "celu": elu,
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * elu(x)),
    "gelu": lambda x: x * special.ndtr(x),
    "hardsigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "hardtanh": lambda x: np.clip(x, -1, 1),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "prelu": lambda x, slopes: np.where(x > 0, x, _by_channel(slopes, x) * x),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "silu": lambda x: x * sigmoid(x),
    "softshrink": lambda x: x - np.clip(x, -0.5, 0.5),
    "softsign": lambda x: x / (1 + abs(x)),
    "softmax": lambda x, dim: special.softmax(x, dim),
    "softmin": lambda x, dim: special.softmax(-x, dim),
    "log_softmax": lambda x, dim: special.log_softmax(x, dim),
    "layer_norm": lambda x, shape, weight, eps: _standard(x, -1, eps) * weight,
    "rms_norm": lambda x, shape, weight, eps: x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight,
    "instance_norm": lambda x: _standard(x, tuple(range(2, x.ndim))),
    "cosine_similarity": lambda x, y, dim: (normalize(x, dim, 1e-8) * normalize(y, dim, 1e-8)).sum(dim),
    "linear": lambda x, weight, bias: x @ weight.T + bias,
    "embedding": lambda at, weight: weight[at],
    "one_hot": lambda at, count: np.eye(count, dtype=np.int64)[at],
    "pad": lambda x, ends, value: np.pad(x, [(0, 0)] * (x.ndim - 1) + [ends], constant_values=value),
    "mse_loss": _loss(lambda x, y: (x - y) ** 2),
    "l1_loss": _loss(lambda x, y: abs(x - y)),
    "huber_loss": _loss(lambda x, y: special.huber(1, x - y)),
    "smooth_l1_loss": _loss(lambda x, y: special.huber(1, x - y)),
    "binary_cross_entropy": _loss(lambda p, y: -y * np.log(p) - (1 - y) * np.log1p(-p)),
    "binary_cross_entropy_with_logits": _loss(lambda x, y: np.logaddexp(x, 0) - x * y),
    "kl_div": _loss(lambda x, y: y * (np.log(y) - x)),
    "gaussian_nll_loss": _loss(lambda x, y, variance: (np.log(variance) + (x - y) ** 2 / variance) / 2),
    "nll_loss": _loss(lambda x, at: -x[np.arange(len(x)), at]),
    "cross_entropy": _loss(lambda x, at: -special.log_softmax(x, 1)[np.arange(len(x)), at]),
    "triplet_margin_loss": _loss(
        lambda x, near, far: np.maximum(pairwise_distance(x, near) - pairwise_distance(x, far) + 1, 0)
    ),
}
