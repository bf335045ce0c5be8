"""Loops over what another library iterates."""

import io

import numpy as np
import pytest
from sklearn.model_selection import KFold, ShuffleSplit
from tqdm import auto, tqdm, trange

import lazytensor as lt

X = np.arange(10.0)


def with_postfix(x, shown):
    bar = tqdm(range(20), **shown)
    for _ in bar:
        x = x + 1
        bar.set_postfix(loss=x)
    return x


def left_early(x, shown):
    for step in trange(5000, **shown):
        x = x + step
        if x > 600:
            break
    return x


def over_a_generator(x, shown):
    for batch in auto.tqdm((X * k for k in range(4)), **shown):
        x = x + batch.sum()
    return x


def over_arrays(x, shown):
    layers = [X * x, X + x]
    with tqdm(layers, "layers", **shown) as bar:
        for at, layer in enumerate(bar):
            layer += at + len(bar)
    return layers


def zipped(x, shown):
    return sum(a * b * x for a, b in zip(tqdm(X, **shown), X, strict=False))


def not_entered(x, shown):
    return [x * k for k in tqdm([], **shown)]


@pytest.mark.parametrize(
    "program", [with_postfix, left_early, over_a_generator, over_arrays, zipped, not_entered]
)
def test_a_bar_follows_its_loop(program, same_story):
    def story(jit):
        shown = {"file": io.StringIO(), "bar_format": "{desc}{n}/{total}{postfix}"}
        f = jit(lambda x: program(x, shown))
        return [(f(x), shown["file"].getvalue().rpartition("\r")[2].strip()) for x in (1.0, 70.0)]

    same_story(story)


def test_a_bar_from_outside_follows_its_loop():
    @lt.jit
    def f(x):
        for step in bar:
            x = x + step
            bar.set_description(f"{x}")
        return x

    bar = tqdm(range(12), file=(out := io.StringIO()), bar_format="{desc}{n}")
    assert f(1.0) == 67 and out.getvalue().endswith("67.0: 12\n")


def test_a_gradient_passes_through_a_bar():
    assert lt.grad(lambda x: sum(v * v for v in tqdm(x, disable=True)))(X).tolist() == (2 * X).tolist()


@pytest.mark.parametrize("splitter", [ShuffleSplit(3), KFold(3, shuffle=True)])
def test_a_generator_draws_between_the_steps(splitter, same_story):
    def story(jit):
        @jit
        def f(x):
            for _, test in splitter.split(X):
                x = x + X[test].sum() * np.random.rand()
            return x

        np.random.seed(0)
        return [f(0.0), f(1.0), np.random.rand()]

    same_story(story)


def test_a_file_is_not_read_on_after_a_loop_has_left_it(tmp_path):
    @lt.jit
    def f(x):
        with open(path) as file:
            for line in file:
                if line.startswith("#"):
                    break
            return x + sum(map(float, file))

    (path := tmp_path / "data").write_text("# header\n1\n2\n")
    with pytest.raises(lt.LazyTensorError, match="Make a list of its items"):
        f(0.0)
