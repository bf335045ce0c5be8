"""Real worker processes on loopback, and the example that uses them."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LogisticRegression

import lazytensor as lt

ROOT = Path(__file__).parents[2]
RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(4000, 6)), RNG.integers(0, 2, 4000).astype(float), RNG.normal(size=6)
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def analysis(w, x, y):
    def loss(w):
        scores = z @ w
        return np.mean(np.logaddexp(0, scores) - y * scores)

    z = (x - x.mean(0)) / x.std(0)
    return *lt.value_and_grad(loss)(w), z, x.argmax(0)


@pytest.mark.parametrize("where", ["graph", "workers"])
def test_results_are_those_of_one_process(client, where):
    x, y = da.from_array(X, ((1500, 0, 1000, 1500), 6)), da.from_array(Y, 700)
    expected = dask.compute(*lt.dask.jit(analysis)(W, x, y), scheduler="sync")
    if where == "workers":
        x, y = dask.persist(x * 1, y * 1)
    results = dask.compute(*lt.dask.jit(analysis)(W, x, y))
    for got, same_bits, whole in zip(results, expected, lt.jit(analysis)(W, X, Y), strict=True):
        np.testing.assert_array_equal(got, same_bits)
        np.testing.assert_allclose(got, whole, rtol=1e-11, atol=1e-13)


def test_each_worker_builds_a_program_once(client):
    def count_builds():
        from lazytensor import backends

        prepare, backends.builds = backends.prepare, []
        backends.prepare = lambda *args: backends.builds.append(1) or prepare(*args)

    client.run(count_builds)
    fn, x = lt.dask.jit(lambda x, w: np.sin(x @ w)), da.ones((4000, 6), chunks=(100, 6)) * 2
    for w in (W, -W):
        np.testing.assert_allclose(fn(x, w).compute(), np.sin(2 * w.sum()))
    counts = client.run(lambda: len(sys.modules["lazytensor.backends"].builds))
    assert max(counts.values()) == 1


def test_custom_ops_and_map_blocks(client):
    axpy = lt.custom_op("axpy", c="2 * a + b", numpy=lambda a, b: 2 * a + b)
    x = da.from_array(X, (1000, 6))
    np.testing.assert_array_equal(lt.dask.jit(lambda x: axpy(x, 1.0))(x).compute(), 2 * X + 1)
    np.testing.assert_array_equal(x.map_blocks(lt.jit(lambda x: x * x), dtype=float).compute(), X * X)


def test_an_error_in_a_chunk_reaches_the_caller(client):
    with pytest.raises(IndexError):
        lt.dask.jit(lambda places, w: w[places].sum())(da.arange(8, chunks=2), W).compute()


def example(*arguments, cwd):
    command = [sys.executable, ROOT / "examples" / "out_of_core.py", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_the_example_finds_the_weights_that_made_its_data(tmp_path):
    done = example("--rows", "150000", cwd=tmp_path)
    assert "pass 2: loss" in done.stdout, done.stderr
    assert float(done.stdout.split("largest error:")[1]) < 0.03


def test_the_example_fits_a_file_on_a_given_cluster(client, tmp_path):
    labels = RNG.logistic(size=len(X)) < X @ W + 1
    np.save(tmp_path / "table.npy", np.column_stack([X, labels]))
    done = example("table.npy", "--scheduler", client.scheduler.address, cwd=tmp_path)
    peer = LogisticRegression(C=1 / (2e-6 * len(X)), tol=1e-8).fit(X, labels)
    weights = np.array(done.stdout.split("[")[1].strip("]\n").split(), float)
    np.testing.assert_allclose(weights, [*peer.coef_[0], *peer.intercept_], atol=2e-3)

    np.save(tmp_path / "unlabelled.npy", X)
    np.save(tmp_path / "flat.npy", Y)
    (tmp_path / "text.npy").write_text("1, 2, 3\n")
    for name, message in [("unlabelled", "only 0 and 1"), ("flat", "not rows"), ("text", "cannot read")]:
        done = example(f"{name}.npy", "--scheduler", client.scheduler.address, cwd=tmp_path)
        assert done.returncode == 1
        assert message in done.stderr
        assert "Traceback" not in done.stderr


def test_a_worker_may_be_killed_mid_run(client, tmp_path):
    def read(block, block_id=None):
        """The first worker to read one chunk for the second pass dies, with what it holds."""
        if block_id[0] == 25:
            with open(tmp_path / "reads", "a") as file:
                print(os.getpid(), file=file)
            if len((tmp_path / "reads").read_text().split()) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    x, y = da.from_array(X, (100, 6)), da.from_array(Y, 100)
    expected = dask.compute(*lt.dask.jit(analysis)(W, x, y), scheduler="sync")
    results = dask.compute(*lt.dask.jit(analysis)(W, x.map_blocks(read, meta=X[:0]), y))
    for got, same_bits in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, same_bits)
    _, killed, *later = (tmp_path / "reads").read_text().split()
    assert later
    assert killed not in later
