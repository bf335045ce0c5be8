"""Train a two-layer network on scikit-learn's handwritten digits, with the define-then-run API."""

import argparse
import shutil
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

import lazytensor as lt

SHAPES = {"w1": (64, 128), "b1": (128,), "w2": (128, 10), "b2": (10,)}
BATCH, RATE, HELD_OUT = 64, 0.3, 389


def network(images, w1, b1, w2, b2):
    return lt.nn.relu(images @ w1 + b1) @ w2 + b2


def define():
    """Two programs: a step of gradient descent, and predictions for any number of images."""
    images = lt.placeholder((BATCH, 64), lt.float32, name="images")
    onehot = lt.placeholder((BATCH, 10), lt.float32, name="onehot")
    weights = [lt.placeholder(shape, lt.float32, name=name) for name, shape in SHAPES.items()]

    logits = network(images, *weights)
    shifted = logits - lt.stop_gradient(logits.max(axis=1, keepdims=True))
    log_chance = shifted - lt.log(lt.exp(shifted).sum(axis=1, keepdims=True))
    loss = -lt.mean(lt.sum(onehot * log_chance, axis=1))
    updated = [w - RATE * slope for w, slope in zip(weights, lt.gradients(loss, weights), strict=True)]

    unseen = lt.placeholder(("n", 64), lt.float32, name="images")
    digits = lt.argmax(network(unseen, *weights), axis=1)
    return lt.compile([images, onehot, *weights], [loss, *updated]), lt.compile([unseen, *weights], digits)


step, predict = define()


def numpy_step(images, onehot, w1, b1, w2, b2):
    """The same step in plain NumPy, with the gradients worked out on paper."""
    hidden = np.maximum(images @ w1 + b1, 0)
    logits = hidden @ w2 + b2
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_chance = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    loss = -np.mean(np.sum(onehot * log_chance, axis=1))
    d_logits = (np.exp(log_chance) - onehot) / len(images)
    d_hidden = (d_logits @ w2.T) * (hidden > 0)
    slopes = images.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ d_logits, d_logits.sum(axis=0)
    return [loss, *(w - RATE * slope for w, slope in zip((w1, b1, w2, b2), slopes, strict=True))]


def microseconds(fn, arguments):
    return min(timeit.repeat(lambda: fn(*arguments), number=20, repeat=10)) / 20 * 1e6


def draw(folder):
    """Draw `step` with the `lazytensor dot` command, with a box around each kernel."""
    folder.mkdir(parents=True, exist_ok=True)
    dot, svg = folder / "digits.dot", folder / "digits.svg"
    command = [sys.executable, "-m", "lazytensor", "dot", f"{__file__}:step", "--stage", "fused"]
    subprocess.run([*command, "-o", dot], check=True)
    if shutil.which("dot"):
        subprocess.run([*command, "-o", svg], check=True)
        print(f"Fused graph: {dot} and {svg}")
    else:
        print(f"Fused graph: {dot} (install Graphviz to get a picture too)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--epochs", type=int, default=30, help="passes over the training images (%(default)s)"
    )
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the graph (%(default)s)")
    options = parser.parse_args()

    from sklearn.datasets import load_digits  # slow to import, and neither --help nor drawing needs it

    rng, digits = np.random.default_rng(0), load_digits()
    images, labels = (digits.data / 16).astype(np.float32), digits.target
    onehot = np.eye(10, dtype=np.float32)[labels]
    test, train = np.split(rng.permutation(len(images)), [HELD_OUT])
    weights = [0.1 * rng.standard_normal(shape, np.float32) for shape in SHAPES.values()]

    def accuracy():
        return np.mean(predict(images[test], *weights) == labels[test])

    for epoch in range(1, options.epochs + 1):
        losses = []
        for batch in rng.permutation(train).reshape(-1, BATCH):
            loss, *weights = step(images[batch], onehot[batch], *weights)
            losses.append(loss)
        if epoch == 1 or epoch % 5 == 0:
            print(
                f"epoch {epoch:3}   loss {np.mean(losses):.4f}   held-out accuracy {accuracy():.1%}",
                flush=True,
            )
    print(f"\nAccuracy on {HELD_OUT} held-out images: {accuracy():.1%}")

    arguments = images[:BATCH], onehot[:BATCH], *weights
    ours, numpy = microseconds(step, arguments), microseconds(numpy_step, arguments)
    print(f"Time per step: lazytensor {ours:.0f} us, NumPy {numpy:.0f} us ({numpy / ours:.1f} times as long)")
    draw(options.out)
    cache = lt.cache.info()
    print(f"Kernels: {cache.compiled} compiled, {cache.loaded} from the cache in {cache.directory}")


if __name__ == "__main__":
    main()
