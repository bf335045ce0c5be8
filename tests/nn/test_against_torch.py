"""Values and gradients of `lt.nn`, and whole runs of `lt.optim`, against PyTorch.

A case is a function of the module and of arrays, so the same text runs in both libraries.
"""

import itertools

import numpy as np
import pytest

import lazytensor as lt

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]  # PyTorch's advice

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape)


def chances(*shape):
    return rng.uniform(0.05, 0.95, shape)


def call(name, *args, **keywords):
    """A case that gives the function `name` these arguments. Those that are arrays become operands."""
    given = dict(enumerate(args)) | keywords
    arrays = {key: value for key, value in given.items() if isinstance(value, np.ndarray)}

    def apply(module, values):
        now = given | dict(zip(arrays, values, strict=True))
        return getattr(module, name)(*[now.pop(place) for place in range(len(args))], **now)

    label = f"{name}({ {key: getattr(value, 'shape', value) for key, value in given.items()} })"
    return label, apply, list(arrays.values())


def from_torch(apply, arrays, constants):
    import torch

    values = [torch.tensor(array) for array in arrays]
    varied = [
        value.requires_grad_() for value in values[: len(values) - constants] if value.is_floating_point()
    ]
    result = apply(torch.nn.functional, values)
    cotangent = normal(*result.shape)
    slopes = torch.autograd.grad(result, varied, torch.tensor(cotangent))
    return cotangent, [each.detach().numpy() for each in (result, *slopes)]


def from_lazytensor(apply, arrays, constants, cotangent):
    values = [lt.asarray(array) for array in arrays]
    varied = [value for value in values[: len(values) - constants] if value.dtype.kind == "f"]
    result = apply(lt.nn, values)
    return [result, *lt.gradients((result * cotangent).sum(), varied)]


def compare(cases, constants=0):
    """Compare in float64, in one program. The last `constants` arrays of each case get no gradient."""
    references = [from_torch(apply, arrays, constants) for _, apply, arrays in cases]
    pairs = list(zip(cases, references, strict=True))
    lazy = [
        from_lazytensor(apply, arrays, constants, cotangent) for (_, apply, arrays), (cotangent, _) in pairs
    ]
    for ((label, apply, arrays), (_, expected)), found in zip(pairs, lt.evaluate(*lazy), strict=True):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11, err_msg=label, strict=True)
        singles = [array.astype(np.float32) if array.dtype.kind == "f" else array for array in arrays]
        assert apply(lt.nn, singles).dtype == np.float32, label


def test_activations():
    x = np.concatenate([3 * normal(24), [-800, -30, -3, -1, 0, 1, 3, 6, 21, 30, 800, 1e-9]]).reshape(3, 4, 3)
    plain = (
        "relu relu6 hardtanh leaky_relu elu celu selu gelu sigmoid logsigmoid tanh silu hardswish softplus"
    )
    cases = [call(name, x) for name in [*plain.split(), "softsign", "mish"]]
    cases += [call("gelu", x, approximate="tanh"), call("leaky_relu", x, 0.3), call("hardtanh", x, -2.0, 0.5)]
    cases += [call("elu", x, 0.7), call("celu", x, 0.5), call("softplus", x, 2.0, 5.0), call("glu", x, 1)]
    cases += [call("prelu", x, normal(4)), call("prelu", x, normal(1))]
    cases += [call(name, x, dim) for name in ("softmax", "log_softmax") for dim in (0, -1)]
    compare([*cases, call("softmax", x[0]), call("log_softmax", x[0, 0])])


def test_layers():
    x, ids = normal(2, 3, 4, 5), np.array([[0, 3, 3], [4, 1, 0]])
    cases = [call("linear", x, normal(6, 5), normal(6)), call("linear", normal(5), normal(2, 5))]
    cases += [call("linear", x, normal(5)), call("dropout", x, 0.3, False)]
    cases += [call("embedding", ids, normal(5, 4), padding) for padding in (None, 3, -1)]
    cases += [call("pad", x, (1, 2)), call("pad", x, (-1, 2, 0, -2, 1, 0), value=2.5)]
    modes, widths = ("reflect", "replicate", "circular"), [(1, 2, 3, 0), (-1, 2, 1, -1)]
    compare(cases + [call("pad", x, width, mode) for mode in modes for width in widths])


def test_normalization():
    x = normal(3, 6, 4, 5) + 2
    compare(
        [
            call("layer_norm", x, (5,), normal(5), normal(5)),
            call("layer_norm", x, [4, 5], bias=normal(4, 5), eps=0.1),
            call("rms_norm", x, (5,), normal(5)),
            call("rms_norm", x, (4, 5), eps=0.1),
            call("group_norm", x, 2, normal(6), normal(6)),
            call("group_norm", normal(3, 6), 1),
            call("batch_norm", x, None, None, normal(6), normal(6), True),
            call("batch_norm", normal(5, 3), None, None, training=True),
            call("normalize", x),
            call("normalize", x, 1, -1),
            call("normalize", x, 3.0, (1, 2), 5.0),
            call("cosine_similarity", x, normal(6, 1, 5)),
        ]
    )


def test_running_statistics():
    import torch

    arrays = [normal(4, 3, 5), normal(3), chances(3), normal(3), normal(3)]
    theirs = [torch.tensor(array) for array in arrays]
    for training in (True, True, False):
        expected = torch.nn.functional.batch_norm(*theirs, training, 0.3)
        np.testing.assert_allclose(lt.nn.batch_norm(*arrays, training, 0.3), expected, rtol=1e-10)
        np.testing.assert_allclose(arrays[1:3], [each.numpy() for each in theirs[1:3]], rtol=1e-10)


def test_running_statistics_of_instances():
    import torch

    x, statistics = normal(3, 4, 5), [normal(4), chances(4)]
    ours, theirs = [lt.asarray(each) for each in statistics], [torch.tensor(each) for each in statistics]
    for training in (True, False):
        expected = torch.nn.functional.instance_norm(torch.tensor(x), *theirs, use_input_stats=training)
        np.testing.assert_allclose(
            lt.nn.instance_norm(x, *ours, use_input_stats=training), expected, rtol=1e-9
        )


def test_attention():
    q, k, v = normal(2, 4, 5, 8), normal(2, 4, 7, 8), normal(2, 4, 7, 3)
    seen = rng.random((2, 1, 5, 7)) < 0.6
    seen[0, 0, 2] = False
    name = "scaled_dot_product_attention"
    compare(
        [
            call(name, q, k, v),
            call(name, q[0, 0], k[0, 0], v[0, 0], scale=0.7),
            call(name, q, k, v, is_causal=True),
            call(name, k, q, q, is_causal=True),
            call(name, q, k, v, seen),
            call(name, q, k, v, np.where(seen, normal(5, 7), -np.inf)),
            call(name, q, k[:, :2], v[:, :2], enable_gqa=True),
            call(name, q, k[:1, :1], v[:1, :1]),
        ]
    )


def test_convolutions():
    x, line = normal(2, 4, 9, 8), normal(2, 4, 11)
    compare(
        [
            call("conv2d", x, normal(6, 4, 3, 3), normal(6), 1, 1),
            call("conv2d", x, normal(6, 2, 3, 2), normal(6), (2, 1), (0, 2), (1, 2), 2),
            call("conv2d", x, normal(8, 1, 2, 4), padding="same", dilation=(3, 1), groups=4),
            call("conv2d", x[0], normal(3, 4, 2, 3), normal(3), (2, 3), "valid"),
            call("conv2d", x, normal(6, 2, 1, 1), None, 2, 1, 1, 2),
            call("conv2d", x, normal(5, 4, 9, 8)),
            call("conv1d", line, normal(6, 2, 3), normal(6), 2, 3, 2, 2),
            call("conv1d", line[0], normal(3, 4, 4), padding="same"),
            call("conv1d", line, normal(3, 4, 1)),
        ]
    )


def test_transposed_and_solid_convolutions():
    x, solid = normal(2, 4, 3, 5), normal(2, 2, 4, 5, 4)
    compare(
        [
            call("conv_transpose2d", x, normal(4, 3, 3, 2), normal(6), (2, 3), 1, (1, 0), 2, (1, 2)),
            call("conv_transpose1d", x[0, :, 0], normal(4, 2, 2), None, 4, 3),
            call("conv3d", solid, normal(3, 2, 2, 3, 2), normal(3), (1, 2, 1), 1),
            call("max_pool3d", solid, 2),
            call("avg_pool3d", solid, 3, 2, 1, True, False),
        ]
    )


def test_resizing():
    x = normal(1, 4, 3, 5)
    sizes = [
        {"size": (7, 3)},
        {"scale_factor": 1.7},
        {"scale_factor": (2, 0.5), "recompute_scale_factor": True},
    ]
    modes = [{}, {"mode": "nearest-exact"}, {"mode": "bilinear"}, {"mode": "bilinear", "align_corners": True}]
    cases = [call("interpolate", x, **size, **mode) for size in sizes for mode in modes]
    cases.append(call("interpolate", x, scale_factor=(1.1, 1.3), mode="bilinear"))
    compare([*cases, call("interpolate", x[0], 9, mode="linear"), call("pixel_shuffle", x, 2)])


def test_distances_and_the_rest():
    x, y, z = normal(3, 4, 5), normal(3, 4, 5), normal(3, 4, 5)
    compare(
        [
            call("instance_norm", x, weight=normal(4), bias=normal(4)),
            call("softmin", x, 1),
            call("softshrink", x, 0.7),
            call("pairwise_distance", x, y, 3.0, keepdim=True),
            call("triplet_margin_loss", x, y, z, 0.5, swap=True),
            call("gaussian_nll_loss", x, y, chances(3, 4), True, 0.3),
        ]
    )


def test_pools():
    x, line = normal(2, 3, 9, 8), normal(2, 3, 11)
    cases = [
        call("max_pool2d", x, 2),
        call("max_pool2d", x[0], 3, 2, 1),
        call("max_pool2d", x, (3, 2), (2, 3), (1, 0), (1, 2), True),
        call("max_pool1d", line, 3, ceil_mode=True),
        call("avg_pool2d", x, (2, 3)),
        call("avg_pool2d", x, 3, 2, 1, True),
        call("avg_pool2d", x[0], 3, 2, 1, True, False),
        call("avg_pool2d", x, 2, divisor_override=3),
        call("avg_pool1d", line, 4, 3, 2, True, False),
    ]
    for kind in ("avg", "max"):
        cases += [
            call(f"adaptive_{kind}_pool2d", x, size) for size in (1, (4, 3), (None, 4), (2, 2), (3, 11))
        ]
        cases.append(call(f"adaptive_{kind}_pool1d", line[0], 4))
    compare(cases)


def test_where_the_windows_of_pools_lie(monkeypatch):
    import torch

    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    for size, kernel, stride, padding, ceil in itertools.product(
        range(1, 8), *[(1, 2, 3)] * 2, (0, 1), (0, 1)
    ):
        x, window = normal(1, 1, size, 4), (kernel, stride, padding)
        for name, rest in [
            ("avg_pool2d", (bool(ceil), True)),
            ("avg_pool2d", (bool(ceil), False)),
            ("max_pool2d", (1, bool(ceil), True)),
        ]:
            try:
                expected = getattr(torch.nn.functional, name)(torch.tensor(x), *window, *rest)
            except RuntimeError:
                with pytest.raises(ValueError, match=r"does not fit|more than half"):
                    getattr(lt.nn, name)(x, *window, *rest)
                continue
            found = getattr(lt.nn, name)(x, *window, *rest)
            for ours, theirs in zip(lt.tree.leaves(found), lt.tree.leaves(expected), strict=True):
                np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-14, strict=True)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction):
    def loss(*args, **keywords):
        return call(*args, reduction=reduction, **keywords)

    x, y, p, classes = 2 * normal(6, 4), normal(6, 4), chances(6, 4), np.array([0, 3, 1, 1, 2, 0])
    grid, labels, gaps = normal(2, 4, 3, 5), rng.integers(0, 4, (2, 3, 5)), np.array([0, -100, 1, 3, -100, 2])
    compare(
        [
            loss("cross_entropy", x, gaps),
            loss("cross_entropy", x[0], np.array(2), label_smoothing=0.2),
            loss("cross_entropy", x, p),
            loss("nll_loss", grid, labels),
            *[loss(name, x, y) for name in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")],
            *[loss("smooth_l1_loss", x, y, beta=beta) for beta in (0.0, 2.5)],
            loss("binary_cross_entropy", p, chances(6, 4)),
            loss("binary_cross_entropy_with_logits", np.array([-900.0, 0, 2, 900]), p[0]),
            loss("kl_div", x, p),
            loss("kl_div", x, y, log_target=True),
            call("kl_div", x, p, reduction="batchmean"),
        ]
    )
    weighted = [
        loss("cross_entropy", x, classes, chances(4), ignore_index=1, label_smoothing=0.1),
        loss("cross_entropy", grid, labels, chances(4), label_smoothing=0.3),
        loss("cross_entropy", grid, chances(*grid.shape), chances(4), label_smoothing=0.3),
        loss("nll_loss", x, gaps, chances(4)),
        *[loss(name, x, y, weight=p) for name in ("mse_loss", "l1_loss")],
        loss("huber_loss", x, y, delta=0.5, weight=p),
        loss("binary_cross_entropy", p, chances(6, 4), chances(4)),
        loss("binary_cross_entropy_with_logits", x, p, chances(6, 1)),
        loss("binary_cross_entropy_with_logits", x, p, pos_weight=3 * chances(4)),
    ]
    compare(weighted, constants=1)


@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        ("sgd", "SGD", {}),
        ("sgd", "SGD", {"momentum": 0.9}),
        ("sgd", "SGD", {"momentum": 0.9, "nesterov": True}),
        ("adam", "Adam", {"eps": 1e-3}),
        ("adamw", "AdamW", {"weight_decay": 0.2}),
    ],
)
def test_optimizers(ours, theirs, settings):
    import torch

    weights, optimizer = normal(3, 4), getattr(lt.optim, ours)(0.05, **settings)
    reference = torch.tensor(weights, requires_grad=True)
    peer, state = getattr(torch.optim, theirs)([reference], 0.05, **settings), optimizer.init(weights)

    @lt.jit
    def step(weights, state):
        updates, state = optimizer.update(np.sin(3 * weights), state, weights)
        return lt.optim.apply_updates(weights, updates), state

    for _ in range(10):
        weights, state = step(weights, state)
        reference.grad = torch.sin(3 * reference.detach())
        peer.step()
    np.testing.assert_allclose(weights, reference.detach().numpy(), rtol=1e-10)
