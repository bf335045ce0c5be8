"""What is paid around the kernels: starting a process, recording lazy arrays, and collating."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks.engines import OURS, jitted
from benchmarks.measuring import best_of_turns, in_new_process, median_seconds, target
from benchmarks.workloads import WORKLOADS

FIRST_SOFTMAX = """
import time
import numpy as np
{imports}

@jit
def softmax(x):
    e = xp.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

assert np.asarray(softmax(np.ones((4096, 1024), np.float32)))[-1, -1] == 1 / 1024
print(time.time())
"""
IMPORTS = {
    OURS: "import lazytensor as xp; from lazytensor import jit",
    "jax": "import jax.numpy as xp; from jax import jit",
}
IMAGES = {"uint8": (224, 224, 3), "float32": (3, 224, 224)}


def milliseconds(**times):
    return ", ".join(f"{name} {elapsed * 1e3:,.2f} ms" for name, elapsed in times.items())


def warm_start(options):
    """a new process with warm caches, to its first softmax, against JAX"""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": f"{folder}/bytecode",
            "JAX_COMPILATION_CACHE_DIR": f"{folder}/jax",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        }

        def start(engine):
            command = [sys.executable, "-c", FIRST_SOFTMAX.format(imports=IMPORTS[engine])]
            began = time.time()
            return float(subprocess.check_output(command, env=environment)) - began

        for engine in IMPORTS:
            start(engine)
        if not os.listdir(f"{folder}/jax"):
            raise RuntimeError("JAX did not fill its persistent cache")
        ours, theirs = best_of_turns([partial(start, engine) for engine in IMPORTS], 3 * options.rounds)
    detail = milliseconds(ours=ours, JAX=theirs)
    return {"targets": [target("Warm start: ours / JAX", ours / theirs, detail, at_most=1 / 5)]}


def lazy_and_jit_seconds(name, options):
    import lazytensor as lt

    workload, fn = WORKLOADS[name], jitted(WORKLOADS[name])
    batches = itertools.cycle([workload.args(np.random.default_rng(seed)) for seed in range(2)])

    def lazy(*args):
        return workload.fn(lt, *(lt.asarray(a, copy=False) for a in args)).numpy()

    def measure(way):
        return median_seconds(lambda: way(*next(batches)), options.budget)

    for way in (lazy, fn):
        args = next(batches)
        workload.check(args, way(*args))
    return best_of_turns([partial(measure, lazy), partial(measure, fn)], options.rounds)


def lazy_arrays(options):
    """lazy arrays, evaluated again on new data, against jit"""
    rows = []
    for name in ("arithmetic", "softmax"):
        lazy, jit = in_new_process(lazy_and_jit_seconds, name, options)
        rows.append(
            target(f"`{name}`: lazy / jit", lazy / jit, milliseconds(lazy=lazy, jit=jit), at_most=1.2)
        )
    return {"targets": rows}


def collate_seconds(engine, dtype, budget):
    rng = np.random.default_rng(0)
    samples = images = [rng.integers(0, 256, IMAGES[dtype], np.uint8).astype(dtype) for _ in range(256)]
    if engine == OURS:
        from lazytensor import collate
    else:
        import torch

        collate, samples = torch.utils.data.default_collate, [torch.from_numpy(image) for image in images]
    if not np.array_equal(collate(samples), np.stack(images)):
        raise AssertionError(f"{engine} collated wrongly")
    return median_seconds(lambda: collate(samples), budget)


def collating(options):
    """collate of 256 images against PyTorch's default_collate"""
    rows = []
    for dtype in IMAGES:
        turns = [partial(in_new_process, collate_seconds, e, dtype, options.budget) for e in (OURS, "torch")]
        ours, theirs = best_of_turns(turns, options.rounds)
        detail = milliseconds(ours=ours, PyTorch=theirs)
        rows.append(
            target(f"`collate`, 256 {dtype} images: ours / PyTorch", ours / theirs, detail, at_most=1)
        )
    return {"targets": rows}
