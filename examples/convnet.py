"""Train a small convolutional network on scikit-learn's handwritten digits, and plot its loss."""

import argparse
import math
import sys
from pathlib import Path

import numpy as np

import lazytensor as lt
from lazytensor import nn, optim

SHAPES = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 32 * 4 * 4)}
BATCH, HELD_OUT = 64, 389


def initial(shape, rng):
    """A layer's weight, scaled as He et al. advise, and its bias."""
    weight = rng.standard_normal(shape, np.float32) * math.sqrt(2 / math.prod(shape[1:]))
    return weight, np.zeros(shape[0], np.float32)


def network(params, images, noise=None):
    """The logits of the ten digits. `noise` is the generator for dropout, in training."""
    x = nn.relu(nn.conv2d(images, *params["conv1"], padding="same"))
    x = nn.max_pool2d(nn.relu(nn.conv2d(x, *params["conv2"], padding="same")), 2)
    x = nn.dropout(x.reshape(len(x), -1), 0.25, training=noise is not None, rng=noise)
    return nn.linear(x, *params["dense"])


@lt.jit
def accuracy(params, images, labels):
    return np.mean(network(params, images).argmax(axis=1) == labels)


def train(images, labels, epochs):
    """Train on all but some held-out images, and return the loss of each batch in each epoch."""
    rng, noise = np.random.default_rng(0), lt.random.default_rng(0)
    unseen, seen = np.split(rng.permutation(len(images)), [HELD_OUT])
    steps = epochs * len(seen) // BATCH
    rate = optim.warmup_cosine_decay_schedule(0.0, 0.01, steps // 10, steps)
    optimizer = optim.chain(optim.clip_by_global_norm(1.0), optim.adamw(rate, weight_decay=0.01))

    @lt.jit
    def step(params, state, images, labels):
        loss, slopes = lt.value_and_grad(lambda p: nn.cross_entropy(network(p, images, noise), labels))(
            params
        )
        updates, state = optimizer.update(slopes, state, params)
        return optim.apply_updates(params, updates), state, loss

    params = {name: initial(shape, rng) for name, shape in SHAPES.items()}
    state, losses = optimizer.init(params), np.empty((epochs, len(seen) // BATCH))
    for epoch in range(epochs):
        for i, batch in enumerate(rng.permutation(seen).reshape(-1, BATCH)):
            params, state, losses[epoch, i] = step(params, state, images[batch], labels[batch])
        score = accuracy(params, images[unseen], labels[unseen])
        print(
            f"epoch {epoch + 1:3}   loss {losses[epoch].mean():.4f}   held-out accuracy {score:.1%}",
            flush=True,
        )
    return losses


def plot(figure, losses):
    axes = figure.subplots()
    axes.semilogy(np.arange(losses.size) / losses.shape[1], losses.ravel(), alpha=0.4, label="each batch")
    axes.semilogy(np.arange(len(losses)) + 0.5, losses.mean(axis=1), "o-", label="mean of the epoch")
    axes.set(xlabel="epoch", ylabel="cross-entropy", title="Training loss on the digits")
    axes.legend()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--epochs", type=int, default=15, help="passes over the training images (%(default)s)"
    )
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the plot (%(default)s)")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:  # slow to import, and --help needs neither
        from matplotlib.figure import Figure
        from sklearn.datasets import load_digits
    except ImportError as error:
        sys.exit(f"{error}. This example needs: pip install scikit-learn matplotlib")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {options.out}: {error.strerror}")

    digits = load_digits()
    print("Training. The first run also compiles the step, which takes some seconds.", flush=True)
    losses = train((digits.images[:, None] / 16).astype(np.float32), digits.target, options.epochs)
    figure, path = Figure(layout="constrained"), options.out / "convnet_loss.png"
    plot(figure, losses)
    figure.savefig(path)
    print(f"Plot of the loss: {path}")


if __name__ == "__main__":
    main()
