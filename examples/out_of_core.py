"""Fit a logistic regression to a file that is larger than the workers' memory, on a Dask cluster."""

import argparse
import contextlib
import logging
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import lazytensor as lt

TRUE_WEIGHTS = np.linspace(-0.5, 0.5, 32)  # of the made-up data; the last is the intercept
CHUNK_BYTES, PENALTY = 8 << 20, 1e-6


def loss(w, table):
    scores = table[:, :-1] @ w[:-1] + w[-1]
    return np.mean(np.logaddexp(0, scores) - table[:, -1] * scores) + PENALTY * (w @ w)


@lt.dask.jit
def newton_step(w, table):
    """One pass over the table gives the loss, its two derivatives, and whether the labels are labels."""
    value, gradient = lt.value_and_grad(loss)(w, table)
    is_valid = np.all((table[:, -1] == 0) | (table[:, -1] == 1)) & np.isfinite(value)
    return value, np.linalg.solve(lt.hessian(loss)(w, table), gradient), is_valid


def make_up(path, rows):
    print(f"Writing {rows:,} rows to {path}", flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    rng, table = np.random.default_rng(0), np.lib.format.open_memmap(path, "w+", np.float32, (rows, 32))
    for start in range(0, rows, 100_000):
        block = rng.standard_normal(table[start : start + 100_000].shape, np.float32)
        block[:, -1] = rng.logistic(size=len(block)) < block[:, :-1] @ TRUE_WEIGHTS[:-1] + TRUE_WEIGHTS[-1]
        table[start : start + len(block)] = block


def read_chunk(path, block_info):
    start, stop = block_info[None]["array-location"][0]
    return np.load(path, mmap_mode="r")[start:stop]


def open_table(path):
    """A Dask array whose chunks the workers open themselves, so that only the path is sent to them."""
    try:
        table = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {path} as a .npy file: {error}") from None
    if table.ndim != 2 or table.dtype.kind not in "biuf" or len(table) < 1 or table.shape[1] < 2:
        raise SystemExit(f"{path} holds {table.dtype}{list(table.shape)}, not rows of features and a label")
    chunks = da.core.normalize_chunks((max(1, CHUNK_BYTES // table[0].nbytes), -1), table.shape)
    return da.map_blocks(read_chunk, str(path.resolve()), chunks=chunks, meta=np.empty((0, 0), table.dtype))


def fit(table, steps):
    w = np.zeros(table.shape[1], np.promote_types(table.dtype, np.float32))
    for number in range(1, steps + 1):
        start = time.perf_counter()
        value, step, is_valid = dask.compute(*newton_step(w, table))
        if not is_valid:
            raise SystemExit("the features must be finite, and the last column must hold only 0 and 1")
        print(f"pass {number}: loss {value:.6f} ({time.perf_counter() - start:.1f} s)", flush=True)
        w = w - step
        if np.abs(step).max() < 1e-4:
            break
    return w


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", type=Path, help="a .npy table whose last column is 0 or 1 (default: make one up)")
    add("--scheduler", metavar="ADDRESS", help="a cluster whose workers see the file (default: a local one)")
    add("--workers", type=int, default=2, help="processes in the local cluster (%(default)s)")
    add("--memory", default="300MB", help="the limit for each of those (%(default)s)")
    add("--rows", type=int, default=16_000_000, help="of the made-up table, 128 bytes each (%(default)s)")
    add("--out", type=Path, default=Path("out/table.npy"), help="where that is written (%(default)s)")
    add("--steps", type=int, default=10, help="the most passes over the file (%(default)s)")
    options = parser.parse_args()
    if min(options.workers, options.rows, options.steps) < 1:
        parser.error("--workers, --rows and --steps must be at least 1")
    if not options.file:
        make_up(options.out, options.rows)
    table = open_table(options.file or options.out)
    print(f"{len(table):,} rows, {table.nbytes / 1e6:,.0f} MB, {table.numblocks[0]} chunks", flush=True)

    with contextlib.ExitStack() as stack:
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=options.workers,
                threads_per_worker=1,
                memory_limit=options.memory,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # else its status page takes port 8787
            )
        )
        try:
            client = stack.enter_context(Client(cluster))
        except (OSError, ValueError) as error:
            raise SystemExit(f"cannot reach the scheduler {options.scheduler}: {error}") from None
        w = fit(table, options.steps)
        if not options.scheduler:
            client.run(logging.disable)  # a worker that closes during a heartbeat logs a traceback
    print("weights, then intercept:", np.array2string(w, precision=3, suppress_small=True))
    if not options.file:
        print(f"largest error: {np.abs(w - TRUE_WEIGHTS).max():.4f}")


if __name__ == "__main__":
    main()
