"""A small transformer's training step with Adam: one definition of the model, and a step for each engine."""

import os
from types import SimpleNamespace

import numpy as np

from benchmarks.engines import OURS

BATCH, LENGTH, WIDTH, HEADS, LAYERS, VOCABULARY = 16, 64, 128, 4, 4, 256
RATE = 1e-3


def initial():
    """Parameters by name, and a batch of tokens with the ones that follow them."""
    rng = np.random.default_rng(0)
    matrices = {"head": (VOCABULARY, WIDTH)}
    norms = ["norm"]
    for i in range(LAYERS):
        matrices |= {f"{i}.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value", "out")}
        matrices |= {f"{i}.up": (4 * WIDTH, WIDTH), f"{i}.down": (WIDTH, 4 * WIDTH)}
        norms += [f"{i}.norm1", f"{i}.norm2"]
    drawn = matrices | {"tokens": (VOCABULARY, WIDTH), "positions": (LENGTH, WIDTH)}
    params = {name: 0.05 * rng.standard_normal(shape, np.float32) for name, shape in drawn.items()}
    params |= {f"{name}.bias": np.zeros(shape[0], np.float32) for name, shape in matrices.items()}
    params |= {name: np.ones(WIDTH, np.float32) for name in norms}
    params |= {f"{name}.bias": np.zeros(WIDTH, np.float32) for name in norms}
    text = rng.integers(0, VOCABULARY, (BATCH, LENGTH + 1))
    return params, text[:, :-1].copy(), text[:, 1:].flatten()


def loss(nn, params, ids, targets):
    """A causal language model's loss, over any module with the names of `torch.nn.functional`."""

    def linear(x, name):
        return nn.linear(x, params[name], params[f"{name}.bias"])

    def norm(x, name):
        return nn.layer_norm(x, (WIDTH,), params[name], params[f"{name}.bias"])

    x = nn.embedding(ids, params["tokens"]) + params["positions"]
    for i in range(LAYERS):
        normal = norm(x, f"{i}.norm1")
        q, k, v = (
            linear(normal, f"{i}.{name}").reshape(BATCH, LENGTH, HEADS, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        seen = nn.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(seen.swapaxes(1, 2).reshape(x.shape), f"{i}.out")
        hidden = nn.gelu(linear(norm(x, f"{i}.norm2"), f"{i}.up"), approximate="tanh")
        x = x + linear(hidden, f"{i}.down")
    return nn.cross_entropy(linear(norm(x, "norm"), "head").reshape(-1, VOCABULARY), targets)


def functional_step(nn, optim, value_and_grad):
    """Adam's first state and its step, as functions, from `lt.optim` or Optax."""
    adam = optim.adam(RATE)

    def step(params, state, ids, targets):
        value, slopes = value_and_grad(lambda params: loss(nn, params, ids, targets))(params)
        updates, state = adam.update(slopes, state, params)
        return optim.apply_updates(params, updates), state, value

    return adam.init, step


def lazytensor_steps(params, *batch):
    import lazytensor as lt

    init, step = functional_step(lt.nn, lt.optim, lt.value_and_grad)
    step, state = lt.jit(step), init(params)
    yield
    while True:
        params, state, value = step(params, state, *batch)
        yield value


def jax_steps(params, *batch):
    import jax
    import optax

    def attention(*qkv, is_causal):
        return jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in qkv), is_causal=is_causal).swapaxes(
            1, 2
        )

    nn = SimpleNamespace(
        embedding=lambda ids, table: table[ids],
        linear=lambda x, weight, bias: x @ weight.T + bias,
        layer_norm=lambda x, shape, weight, bias: jax.nn.standardize(x, epsilon=1e-5) * weight + bias,
        gelu=lambda x, approximate: jax.nn.gelu(x, approximate == "tanh"),
        scaled_dot_product_attention=attention,
        cross_entropy=lambda x, targets: optax.softmax_cross_entropy_with_integer_labels(x, targets).mean(),
    )
    init, step = functional_step(nn, optax, jax.value_and_grad)
    params, batch = jax.device_put((params, batch))
    step, state = jax.jit(step, donate_argnums=(0, 1)), init(params)
    yield
    while True:
        params, state, value = jax.block_until_ready(step(params, state, *batch))
        yield value


def torch_steps(params, *batch, compiled):
    import torch

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    params = {name: torch.from_numpy(array).requires_grad_() for name, array in params.items()}
    batch = [torch.from_numpy(array) for array in batch]
    adam = torch.optim.Adam(params.values(), RATE, fused=True)
    forward = torch.compile(loss, fullgraph=True, dynamic=False) if compiled else loss
    yield
    while True:
        adam.zero_grad()
        value = forward(torch.nn.functional, params, *batch)
        value.backward()
        adam.step()
        yield value.item()


def training(engine, folder):
    """A call that takes a step and returns the loss before it."""
    if engine in (OURS, "jax"):
        steps = (lazytensor_steps if engine == OURS else jax_steps)(*initial())
    else:
        steps = torch_steps(*initial(), compiled=engine == "inductor")
    next(steps)  # as far as the first yield, which ends the setting up
    return steps.__next__
