"""Models that no example has, written once and run by both lazytensor and PyTorch."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor import nn, optim

pytestmark = pytest.mark.slow
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)


def assert_close(found, expected, tolerance=2e-5):
    expected = np.asarray(expected)
    atol = tolerance * abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol, strict=True)


def compare(model, *arrays):
    """The value of `model(xp, nn, *arrays)`, and its gradient by each array."""
    import torch

    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    expected = model(torch, torch.nn.functional, *tensors)
    seed = normal(*expected.shape)
    expected.backward(torch.tensor(seed))

    def loss(arrays):
        value = model(np, nn, *arrays)
        return (value * seed).sum(), value

    (_, value), slopes = lt.jit(lt.value_and_grad(loss, has_aux=True))(arrays)
    assert_close(value, expected.detach())
    for slope, tensor in zip(slopes, tensors, strict=True):
        assert_close(slope, tensor.grad)


def llama(xp, nn, x, angles, gain, qkv, out, up, down, attend=None):
    def rotated(heads):
        a, b, cos, sin = heads[..., :6], heads[..., 6:], xp.cos(angles), xp.sin(angles)
        return xp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    heads = nn.linear(nn.rms_norm(x, (72,), gain, 1e-6), qkv).reshape(*x.shape[:2], 10, 12).swapaxes(1, 2)
    q, k, v = rotated(heads[:, :6]), rotated(heads[:, 6:8]), heads[:, 8:]
    if attend:
        seen = attend(q, k, v)
    else:
        seen = nn.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    x = x + nn.linear(seen.swapaxes(1, 2).reshape(x.shape), out)
    hidden = nn.linear(nn.rms_norm(x, (72,), None, 1e-6), up)
    return x + nn.linear(nn.silu(hidden[..., :99]) * hidden[..., 99:], down)


LLAMA = normal(2, 37, 72), 9 * normal(37, 6), 8 * normal(72)
LLAMA += normal(120, 72), normal(72, 72), normal(198, 72), normal(72, 99)


def test_llama_block():
    compare(llama, *LLAMA)


def test_llama_block_with_a_cache():
    import torch

    x, angles, *weights = LLAMA
    weights = [lt.constant(weight) for weight in weights]

    @lt.jit
    def step(x, start, keys, values):
        positions = start + lt.arange(x.shape[1])

        def attend(q, k, v):
            keys[:, :, positions], values[:, :, positions] = k, v
            earlier = lt.arange(40) <= positions[:, None]
            return nn.scaled_dot_product_attention(q, keys, values, earlier, enable_gqa=True)

        return llama(np, nn, x, lt.constant(angles)[positions], *weights, attend)

    cache = [np.zeros((2, 2, 40, 12), np.float32) for _ in "kv"]
    spans = [(0, 21), *((at, at + 1) for at in range(21, 37))]
    found = np.concatenate([step(x[:, a:b].copy(), np.int64(a), *cache) for a, b in spans], 1)
    assert_close(found, llama(torch, torch.nn.functional, *map(torch.tensor, LLAMA)))
    assert step.trace_count == 2


def test_patch_embedding():
    def model(xp, nn, images, kernel, bias, token):
        patches = nn.conv2d(images, kernel, bias, stride=8).reshape(3, 50, -1).swapaxes(1, 2)
        return nn.layer_norm(xp.concatenate([xp.broadcast_to(token, (3, 1, 50)), patches], 1), (50,))

    compare(model, normal(3, 3, 43, 56), normal(50, 3, 8, 8), normal(50), normal(50))


def test_depthwise_dilated_and_grouped_convolutions():
    def model(xp, nn, x, depthwise, dilated, grouped, line):
        x = nn.silu(nn.conv2d(x, depthwise, padding=2, groups=6))
        x = nn.conv2d(x, dilated, stride=(2, 1), padding=(1, 3), dilation=(2, 3))
        x = nn.conv2d(xp.tanh(x), grouped, stride=2, groups=2)
        return nn.conv1d(x.reshape(2, 34, -1), line, padding="same", dilation=4, groups=34)

    kernels = normal(12, 1, 5, 5), normal(22, 12, 3, 2), normal(34, 11, 2, 3), normal(34, 1, 3)
    compare(model, normal(2, 6, 23, 19), *kernels)


def test_lstm_trained_in_scan():
    import torch

    xs, labels = 3 * normal(11, 13, 7), rng.integers(5, size=13)
    peers = torch.nn.LSTM(7, 19), torch.nn.Linear(19, 5)
    tensors = [tensor for peer in peers for tensor in peer.parameters()]
    params = [normal(*tensor.shape) for tensor in tensors]
    for tensor, param in zip(tensors, params, strict=True):
        tensor.data = torch.tensor(param)

    def loss(params):
        def cell(carry, x):
            h, c = carry
            gates = nn.linear(x, params[0], params[2]) + nn.linear(h, params[1], params[3])
            i, f, g, o = np.split(gates, 4, -1)
            c = nn.sigmoid(f) * c + nn.sigmoid(i) * np.tanh(g)
            return (nn.sigmoid(o) * np.tanh(c), c), None

        (h, _), _ = lt.scan(cell, (np.zeros((13, 19), np.float32),) * 2, xs)
        return nn.cross_entropy(nn.linear(h, *params[4:]), labels)

    rate = optim.cosine_decay_schedule(0.02, 8)
    optimizer = optim.chain(optim.clip_by_global_norm(0.3), optim.adamw(rate, eps=1e-4, weight_decay=0.1))

    def step(carry, _):
        updates, state = optimizer.update(lt.grad(loss)(carry[0]), carry[1], carry[0])
        return (optim.apply_updates(carry[0], updates), state), None

    trained = lt.jit(lambda params: lt.scan(step, (params, optimizer.init(params)), length=6)[0][0])(params)
    adamw = torch.optim.AdamW(tensors, 0.02, eps=1e-4, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adamw, 8)
    for _ in range(6):
        adamw.zero_grad()
        logits = peers[1](peers[0](torch.tensor(xs))[0][-1])
        torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).backward()
        torch.nn.utils.clip_grad_norm_(tensors, 0.3)
        adamw.step()
        schedule.step()
    for found, tensor in zip(trained, tensors, strict=True):
        assert_close(found, tensor.detach())
