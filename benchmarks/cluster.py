"""The loss and gradient of a logistic regression over a file, on a local Dask cluster."""

import contextlib
import logging
import resource
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import best_of_turns, seconds, target
from benchmarks.overheads import milliseconds

FEATURES, CHUNK_ROWS, WORKERS = 64, 1 << 16, 2
CHUNK_MEGABYTES = CHUNK_ROWS * FEATURES * 8 >> 20


def read_chunk(path, block_info):
    """The file's chunks, over and over, so that many rows need no large file."""
    chunks = np.load(path, mmap_mode="r")
    return np.asarray(chunks[block_info[None]["chunk-location"][0] % len(chunks)])


def opened(path, count):
    import dask.array as da

    rows, *others = np.load(path, mmap_mode="r").shape[1:]
    chunks = ((rows,) * count, *[(size,) for size in others])
    return da.map_blocks(read_chunk, str(path), chunks=chunks, meta=np.empty((0,) * len(chunks)))


def loss(w, x, y):
    scores = x @ w
    return np.mean(np.logaddexp(0, scores) - y * scores)


def sums(w, x, y):
    """The same mathematics with the gradient written out, for NumPy's arrays and for Dask's."""
    scores = x @ w
    return np.sum(np.logaddexp(0, scores) - y * scores), (1 / (1 + np.exp(-scores)) - y) @ x


def in_dask_array(w, x, y):
    return [total / len(x) for total in sums(w, x, y)]


def chunk_sums(x, y, w):
    return np.hstack(sums(w, x[0], y))[None]


def in_each_chunk(w, x, y):
    import dask.array as da

    shape = {"new_axes": {"k": FEATURES + 1}, "adjust_chunks": {"i": 1}, "meta": np.empty((0, 0))}
    totals = da.blockwise(chunk_sums, "ik", x, "ij", y, "i", w=w, **shape).sum(0) / len(x)
    return totals[0], totals[1:]


@contextlib.contextmanager
def workers():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield client
        client.run(logging.disable)  # a worker that closes during a heartbeat logs a traceback


def peak_megabytes():
    """Of this process. Linux's ru_maxrss would also count the parent's memory at the fork."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def cluster(options):
    """a logistic regression's loss and gradient over a file, on two Dask workers"""
    import dask

    import lazytensor as lt

    stored = max(2, options.megabytes // CHUNK_MEGABYTES)
    rng, ours = np.random.default_rng(0), lt.dask.jit(lt.value_and_grad(loss))
    w = rng.standard_normal(FEATURES) / 8
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "x.npy"), Path(folder, "y.npy")]
        np.save(paths[0], rng.standard_normal((stored, CHUNK_ROWS, FEATURES)))
        np.save(paths[1], rng.integers(0, 2, (stored, CHUNK_ROWS)).astype(float))

        def call(engine, count):
            x, y = (opened(path, count) for path in paths)
            return lambda: dask.compute(*engine(w, x, y))

        few, many, peaks = 2 * stored, 20 * stored, []
        with workers() as client:
            call(ours, few)()  # fills the kernel cache, as compiling takes memory too
            calls = [call(engine, many) for engine in (ours, in_dask_array, in_each_chunk)]
            answer, *others = [np.hstack(each()) for each in calls]
            for other in others:
                np.testing.assert_allclose(answer, other, rtol=1e-9, atol=1e-12)
            times = best_of_turns([lambda each=each: seconds(each) for each in calls], options.rounds)
        with workers() as client:
            for count in (few, many):
                call(ours, count)()
                peaks.append(max(client.run(peak_megabytes).values()))

    time, plain, by_hand = times
    name = f"Loss and gradient, {many * CHUNK_ROWS:,} x {FEATURES}"
    memory = f"{peaks[1]:.0f} MB, against {peaks[0]:.0f} MB"
    targets = [
        target(f"{name}: dask.array / ours", plain / time, milliseconds(ours=time, Dask=plain), at_least=2),
        target(f"{name}: NumPy by chunk / ours", by_hand / time, milliseconds(NumPy=by_hand), at_least=1),
        target("A worker's peak memory at ten times the rows", peaks[1] / peaks[0], memory, at_most=1.1),
    ]
    return {"targets": targets}
