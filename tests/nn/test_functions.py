"""`lt.nn` against plain NumPy and SciPy, under the transforms, and with mistakes."""

import numpy as np
import pytest
from scipy import signal, special

import lazytensor as lt
from lazytensor import nn

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def close(found, expected):
    assert found.dtype == np.float32
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-5)


def test_values():
    x, w, b, classes = normal(2, 3, 6, 8), normal(4, 3, 3, 3), normal(4), np.array([2, 0, 7])
    rows, framed = x[0, :, 0], np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    correlated = np.array([[signal.correlate(image, taps, "valid")[0] for taps in w] for image in framed])
    scores = np.where(np.tri(6, dtype=bool), x @ x.mT / np.sqrt(8), -np.inf)
    pairs = [
        (nn.conv2d(x, w, b, stride=2, padding=1), correlated[..., ::2, ::2] + b[:, None, None]),
        (nn.max_pool2d(x, 2), x.reshape(2, 3, 3, 2, 4, 2).max((3, 5))),
        (nn.avg_pool1d(rows, 2, 1), (rows[:, 1:] + rows[:, :-1]) / 2),
        (
            nn.adaptive_avg_pool1d(rows, 3),
            np.stack([rows[:, i:j].mean(1) for i, j in [(0, 3), (2, 6), (5, 8)]], 1),
        ),
        (nn.gelu(x), x * special.ndtr(x)),
        (nn.hardsigmoid(3 * x), np.clip(x / 2 + 0.5, 0, 1)),
        (nn.layer_norm(x, 8, eps=np.float64(0)), (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)),
        (nn.scaled_dot_product_attention(x, x, x, is_causal=True), special.softmax(scores, -1) @ x),
        (nn.scaled_dot_product_attention(x, x, x, np.full((6, 6), -np.inf)), 0 * x),
        (nn.embedding([[2, 0]], rows), rows[[[2, 0]], :]),
        (nn.cross_entropy(rows, classes), -special.log_softmax(rows, 1)[range(3), classes].mean()),
        (nn.cross_entropy(np.float32([[0, -np.inf, 0]]), [0]), np.log(2)),
        (nn.binary_cross_entropy(np.float32([0, 1, 0]), [1, 1, 0], reduction="none"), [100, 0, 0]),
        (nn.kl_div(np.log(np.float32([[0.5, 0.5]])), [[1, 0]], reduction="batchmean"), np.log(2)),
    ]
    for found, (_, expected) in zip(lt.evaluate(*[found for found, _ in pairs]), pairs, strict=True):
        close(found, expected)
    np.testing.assert_array_equal(nn.one_hot(classes), np.eye(8, dtype=np.int64)[classes], strict=True)


WEIGHTS = normal(4, 1, 3, 3), normal(4), normal(5, 6), normal(5, 5)


def network(images, labels):
    """The loss of each image, by way of most kinds of layer."""
    taps, gain, dense, table = WEIGHTS
    x = nn.conv2d(nn.pad(images, (1, 0), "reflect"), taps, gain, padding="same", groups=2)
    x = nn.batch_norm(nn.group_norm(x, 2, gain), gain, gain * gain)
    x = nn.avg_pool2d(nn.max_pool2d(nn.silu(x), 2, ceil_mode=True), 2, 1, 1, count_include_pad=False)
    x = nn.adaptive_avg_pool2d(x, (2, 3))
    x = nn.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)
    x = nn.linear(nn.rms_norm(x.reshape(x.shape[0], 4, 6), 6).mean(1), dense)
    x = nn.normalize(x + nn.embedding(labels, table) + nn.one_hot(labels, 5).astype(x.dtype))
    return nn.cross_entropy(x, labels, reduction="none", label_smoothing=0.1)


def test_named_batch_and_vmap(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    images, labels = normal(3, 2, 7, 6), np.array([4, 0, 2])
    expected = network(images, labels).numpy()
    inputs = [lt.placeholder(("n", 2, 7, 6), lt.float32), lt.placeholder(("n",), lt.int64)]
    losses = network(*inputs)
    program = lt.compile(inputs, [losses, *lt.gradients(losses.sum(), inputs[:1])])
    close(program(images[:2], labels[:2])[0], expected[:2])
    each = lt.vmap(lt.value_and_grad(lambda image, label: network(image[None], label[None])[0]))
    close(each(images, labels)[0], expected)
    close(each(images, labels)[1], program(images, labels)[1])


def test_reductions_over_a_named_batch(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")

    def losses(x, labels):
        y = nn.batch_norm(x, None, None, training=True)
        return [
            nn.cross_entropy(y, labels, [1, 2, 3]),
            nn.mse_loss(x, y),
            nn.kl_div(x, y * y, reduction="batchmean"),
        ]

    inputs = [lt.placeholder(("n", 3), lt.float32), lt.placeholder(("n",), lt.int64)]
    given = normal(4, 3), np.array([0, 2, -100, 1])
    close(np.array(lt.compile(inputs, losses(*inputs))(*given)), lt.evaluate(*losses(*given)))
    dropped = lt.compile(inputs[:1], nn.dropout(inputs[0], rng=lt.random.default_rng(0)))
    assert not np.array_equal(dropped(zeros(50, 3) + 1), dropped(zeros(50, 3) + 1))


@pytest.mark.parametrize(("batch", "heads", "length"), [(8, 12, 128), (1, 4, 2048)])
def test_attention_stores_no_scores(batch, heads, length):
    x, few = zeros(batch, heads, length, 64), zeros(batch, 2, length, 64)
    for arguments, keywords in [
        ((x, x, x), {}),
        ((x, x, x), {"is_causal": True}),
        ((x, x, x, zeros(batch, 1, length, length) == 0), {}),
        ((x, x, x, zeros(length, length)), {}),
        ((x, few, few), {"enable_gqa": True}),
    ]:
        program = lt.jit(nn.scaled_dot_product_attention).program(*arguments, **keywords)
        assert len(program.kernels) == 1
        assert " 0 bytes of temporaries" in program.explain()
        assert "in tiles of" in program.explain()
    padding = zeros(batch, 1, 1, length)  # so small a mask may be stored as floats
    program = lt.jit(nn.scaled_dot_product_attention).program(x, x, x, padding == 0)
    assert len(program.kernels) <= 2
    assert program._executable.planned.plan.arena_bytes < 2 * padding.nbytes


@pytest.mark.parametrize("dtypes", ["fdd", "dff", "ffd", "fdf"])
def test_attention_in_mixed_dtypes_is_as_exact_as_the_widest(dtypes):
    q, k, v = (rng.standard_normal((9, 6)).astype(dtype) for dtype in dtypes)
    seen = np.tri(9, dtype=bool)
    barrier = np.where(seen, 0, -np.inf)
    expected = special.softmax(q.astype(float) @ k.T / np.sqrt(6) + barrier, -1) @ v
    attend = lt.jit(lambda *qkv: [nn.scaled_dot_product_attention(*qkv, mask) for mask in (seen, barrier)])
    for found in attend(q, k, v):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14, strict=True)


def test_identical_layers_share_their_kernels():
    def stack(layers, x):
        for qkv, out, up, down in layers:
            heads = nn.linear(nn.layer_norm(x, 64), qkv).reshape(2, 48, 3, 4, 16).transpose(2, 0, 3, 1, 4)
            seen = nn.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + nn.linear(seen.swapaxes(1, 2).reshape(x.shape), out)
            x = x + nn.linear(nn.gelu(nn.linear(nn.layer_norm(x, 64), up)), down)
        return x

    def distinct_kernels(depth):
        shapes, x = [(192, 64), (64, 64), (256, 64), (64, 256)], zeros(2, 48, 64)
        layers = [[normal(*shape) for shape in shapes] for _ in range(depth)]
        constants = lt.tree.map(lt.constant, layers)
        programs = lt.jit(stack).program(layers, x), lt.jit(lambda x: stack(constants, x)).program(x)
        return [{step.source.digest for step in each._executable.planned.plan.all_steps} for each in programs]

    assert distinct_kernels(12) == distinct_kernels(2)


def test_convolution_unfolds_nothing():
    x = zeros(1, 64, 56, 56)
    program = lt.jit(nn.conv2d).program(x, zeros(64, 64, 3, 3), zeros(64), padding=1)
    assert program._executable.planned.plan.arena_bytes < 1.2 * x.nbytes


def test_dropout():
    x, generator = zeros(200, 100) + 3, lt.random.default_rng(0)
    drop = lt.jit(lambda x, p: nn.dropout(x, p, rng=generator))
    first, second = drop(x, 0.25), drop(x, 0.25)
    assert first.dtype == np.float32
    assert np.unique(first).tolist() == [0, 4]
    assert abs(np.mean(first == 0) - 0.25) < 0.02
    assert abs(np.mean((first == 0) & (second == 0)) - 0.25**2) < 0.01
    assert not drop(x, 1.0).any()
    with pytest.raises(ValueError, match="between 0 and 1"):
        drop(x, 1.5)
    close(nn.dropout(x, training=False).numpy(), x)
    lazy = lt.asarray(x.reshape(20, 10, 10, 10))
    dropped = nn.dropout2d(lazy, rng=generator)
    values, slopes = lt.evaluate(dropped, *lt.gradients(dropped.sum(), [lazy]))
    close(slopes, values / 3)
    assert np.unique(values.mean((2, 3))).tolist() == [0, 6]


def test_running_statistics():
    x = normal(5, 3, 4)
    expected = [0.1 * x.mean((0, 2)), 0.9 + 0.1 * x.var((0, 2), ddof=1)]

    def normalized(x, statistics):
        return nn.batch_norm(x, *statistics, training=True)

    def loss(x, statistics):
        return normalized(x, statistics).max(), statistics

    for update, make in [(normalized, np.array), (normalized, lt.asarray), (lt.jit(normalized), np.array)]:
        statistics = [make(zeros(3)), make(zeros(3) + 1)]
        update(x, statistics)
        close(np.array(statistics), expected)
    start = [zeros(3), zeros(3) + 1]
    close(np.array(lt.grad(loss, has_aux=True)(x, start)[1]), expected)
    for outer in (start, [lt.asarray(each) for each in start]):
        lt.grad(lambda x, outer=outer: loss(x, outer)[0])(x)
        close(np.array(outer), expected)


@pytest.mark.parametrize("index", [-1, 3])
def test_no_index_wraps_around(index):
    for result in (
        nn.embedding([index], zeros(3, 2)),
        nn.one_hot([index], 3),
        nn.nll_loss(zeros(1, 3), [index]),
    ):
        with pytest.raises(IndexError):
            result.numpy()


@pytest.mark.parametrize("target", [-0.1, 1.5])
def test_binary_cross_entropy_refuses_a_target_that_is_no_probability(target):
    def loss(p, y):
        return nn.binary_cross_entropy(p, y)

    for transform in (lt.jit, lt.grad):
        with pytest.raises(ValueError, match="targets from 0 to 1"):
            transform(loss)(np.full(2, 0.5), np.array([1, target]))


IMAGES, ROWS = zeros(2, 3, 5, 5), zeros(4, 3)


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, r"\(4, 3\) and \(3, 2\)", lambda: nn.linear(ROWS, zeros(3, 2))),
        (ValueError, "bias has shape", lambda: nn.linear(ROWS, ROWS, zeros(3))),
        (ValueError, r"\(out_channels, 3, size, size\)", lambda: nn.conv2d(IMAGES, zeros(3, 5, 3, 3))),
        (ValueError, "channels, height, width", lambda: nn.conv2d(ROWS, IMAGES)),
        (ValueError, "does not fit", lambda: nn.conv2d(IMAGES, IMAGES, dilation=2)),
        (ValueError, "stride of 1", lambda: nn.conv2d(IMAGES, IMAGES, stride=2, padding="same")),
        (ValueError, "equal groups", lambda: nn.conv2d(IMAGES, zeros(4, 1, 1, 1), groups=3)),
        (ValueError, "stride must be at least 1", lambda: nn.max_pool2d(IMAGES, 2, 0)),
        (ValueError, "one integer or 2", lambda: nn.avg_pool2d(IMAGES, (2, 2, 2))),
        (ValueError, "normalized_shape", lambda: nn.layer_norm(ROWS, 4)),
        (ValueError, "weight must have shape", lambda: nn.layer_norm(ROWS, 3, zeros(1))),
        (ValueError, "more than one value", lambda: nn.batch_norm(ROWS[:1], None, None, training=True)),
        (ValueError, "unless training", lambda: nn.batch_norm(ROWS, None, None)),
        (ValueError, r"must have shape \(4,\)", lambda: nn.cross_entropy(ROWS, [[0]] * 4)),
        (TypeError, "must hold integers", lambda: nn.cross_entropy(ROWS, zeros(4))),
        (ValueError, "does not broadcast", lambda: nn.mse_loss(zeros(4, 1), zeros(4))),
        (ValueError, "reduction must be", lambda: nn.l1_loss(ROWS, ROWS, reduction="avg")),
        (ValueError, "attention needs", lambda: nn.scaled_dot_product_attention(ROWS, ROWS, ROWS.T)),
        (TypeError, "mask != 0", lambda: nn.scaled_dot_product_attention(ROWS, ROWS, ROWS, [1, 1, 1, 0])),
        (TypeError, "needs rng=", lambda: nn.scaled_dot_product_attention(ROWS, ROWS, ROWS, dropout_p=0.1)),
        (TypeError, "needs rng=", lambda: nn.dropout(ROWS, rng=np.random.default_rng(0))),
        (TypeError, "stride takes integers", lambda: nn.max_pool2d(IMAGES, 2, 1.5)),
        (lt.LazyTensorError, "num_classes", lambda: lt.jit(nn.one_hot)(np.arange(3))),
        (TypeError, "dim=-1", lambda: nn.softmax(IMAGES)),
        (ValueError, "lambd", lambda: nn.softshrink(ROWS, -1)),
        (TypeError, "inplace", lambda: nn.relu(ROWS, inplace=True)),
        (TypeError, "max_norm", lambda: nn.embedding([0], ROWS, max_norm=1.0)),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=rf"^test_functions.py:\d+: .*{message}"):
        mistake()
