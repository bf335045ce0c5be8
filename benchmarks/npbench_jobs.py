"""One port of one NPBench kernel, timed in a process of its own with an empty cache.

Our results, and the final contents of every array argument, are held against NumPy's. A gradient is that of
the outputs' squares by every float array, and its slope along one direction must equal NumPy's central
difference or, where that is unsteady, JAX's.
"""

import copy
import importlib
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings

import numpy as np

from benchmarks.engines import OURS

PORTS = {OURS: ["numpy"], "numpy": ["numpy"], "numba": ["numba_n", "numba_np", "numba_npr"], "jax": ["jax"]}
NO_REAL_GRADIENT = {
    "compute",
    "contour_integral",
    "crc16",
    "floyd_warshall",
    "mandelbrot1",
    "mandelbrot2",
    "nussinov",
    "scattering_self_energies",
    "stockham_fft",
    "channel_flow",
}


def module_of(info, port=""):
    folder = info["relative_path"].replace("/", ".")
    return f"npbench.benchmarks.{folder}.{info['module_name']}{'_' + port if port else ''}"


def kernel_of(info, port):
    return getattr(importlib.import_module(module_of(info, port)), info["func_name"])


def arguments(info, preset):
    np.random.seed(0)
    data = dict(info["parameters"][preset])
    if init := info.get("init"):
        made = getattr(importlib.import_module(module_of(info)), init["func_name"])(
            *map(data.get, init["input_args"])
        )
        data.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made], strict=False))
    return [data[name] for name in info["input_args"]]


def outcome(fn, args):
    args = copy.deepcopy(args)
    result = fn(*args)
    results = [] if result is None else list(result) if isinstance(result, tuple) else [result]
    return [np.asarray(x) for x in results + [a for a in args if isinstance(a, np.ndarray)]]


def check(got, want, info):
    assert [(g.shape, g.dtype) for g in got] == [(w.shape, w.dtype) for w in want], "wrong shape or dtype"
    for g, w in zip(got, want, strict=False):
        if w.dtype.kind in "biu":
            assert np.array_equal(g, w), "wrong integers"
        elif not np.allclose(g, w, rtol=info.get("rtol", 1e-5), atol=info.get("atol", 1e-8), equal_nan=True):
            error = np.linalg.norm(g - w) / np.linalg.norm(w)
            assert error < info.get("norm_error", 1e-5), f"wrong values, off by {error:.1e}"


def forward_job(engine, port, info, args):
    """What to time, on which arguments, and what to report besides."""
    fn = plain = kernel_of(info, port)
    if engine != OURS:
        return fn, args, dict
    fn = importlib.import_module(OURS).jit(plain)
    return fn, args, lambda: check(outcome(fn, args), outcome(plain, args), info) or {}


def gradient_job(engine, port, info, args):
    kernel, rng = kernel_of(info, port), np.random.default_rng(0)
    floats = [i for i, a in enumerate(args) if isinstance(a, np.ndarray) and a.dtype.kind == "f"]
    for i in floats:  # some of the suite's inputs are fixed points, or sit on a kink
        args[i] *= 1 + 1e-6 * rng.random(args[i].shape)
    after = copy.deepcopy(args)
    kernel_of(info, "numpy")(*after)
    written = [i for i in floats if not np.array_equal(args[i], after[i])]

    def loss(*arrays):
        given = list(args)
        for i, array in zip(floats, arrays, strict=False):
            given[i] = array.copy()
        result = kernel(*given)
        outputs = (
            [given[i] for i in written]
            if result is None
            else result
            if isinstance(result, tuple)
            else [result]
        )
        return sum(out.reshape(-1)[::3].sum() + (out * out).sum() for out in outputs)

    arrays = [args[i] for i in floats]
    direction = [rng.uniform(0.5, 1, a.shape) * (abs(a).mean() or 1) for a in arrays]

    def difference(h):
        return float(
            np.subtract(
                *(loss(*(a + s * d for a, d in zip(arrays, direction, strict=False))) for s in (h, -h))
            )
        ) / (2 * h)

    if engine == "numpy":
        coarse, fine = difference(1e-6), difference(1e-7)
        return loss, arrays, lambda: {"slope": coarse} if math.isclose(coarse, fine, rel_tol=1e-4) else {}
    library = importlib.import_module(engine)
    fn = library.jit(library.grad(loss, argnums=tuple(range(len(arrays)))))
    return (
        fn,
        arrays,
        lambda: {
            "slope": float(
                sum((np.asarray(g) * d).sum() for g, d in zip(fn(*arrays), direction, strict=False))
            )
        },
    )


def judge_slopes(row):
    """Drop a peer that did another job, and fail a slope that nothing bears out."""
    slopes = {engine: answer.get("slope") for engine, answer in row.items()}
    row["numpy"] = {}  # it only supplies the difference
    right = slopes["numpy"] if slopes["numpy"] is not None else slopes.get("jax")
    for engine in (OURS, "jax"):
        if slopes.get(engine) is not None and right is not None and math.isfinite(right):
            if not math.isclose(slopes[engine], right, rel_tol=1e-3, abs_tol=1e-6):
                row[engine] = {"error": f"slope {slopes[engine]:.6g}, not {right:.6g}"}
        elif engine in row:
            row[engine]["unchecked"] = True


def serve(options, info, engine, port, pipe):
    warnings.showwarning = lambda *_, **__: None  # Numba's advice would bury the table
    try:
        sys.path.insert(0, str(options.suite))
        prepare, finish = copy.deepcopy, lambda result: result
        if engine == "jax":
            import jax

            jax.config.update("jax_enable_x64", True)
            finish = jax.block_until_ready

            def prepare(args):
                return finish([jax.numpy.array(a) if isinstance(a, np.ndarray) else a for a in args])

        job = gradient_job if options.grad else forward_job
        fn, args, report = job(engine, port, info, arguments(info, options.preset))
        pipe.send("started")
        times = []
        while len(times) < 3 or (len(times) < 12 and sum(times[1:]) < 0.5):
            fresh = prepare(args)
            start = time.perf_counter()
            finish(fn(*fresh))
            times.append(time.perf_counter() - start)
        pipe.send({"first": times[0], "run": statistics.median(times[1:]), **report()})
    except Exception as error:
        pipe.send({"error": f"{type(error).__name__}: {error}".replace("\n", " ")[:200]})


def measure(options, info, engine, port):
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ["LAZYTENSOR_CACHE_DIR"] = cache
        child = spawn.Process(target=serve, args=(options, info, engine, port, theirs))
        child.start()
        theirs.close()
        try:
            answer = ours.recv()  # making the inputs is not on the clock
            if answer == "started":
                answer = (
                    ours.recv()
                    if ours.poll(options.timeout)
                    else {"error": f"no answer in {options.timeout} s"}
                )
            return answer
        except EOFError:
            return {"error": "crashed"}
        finally:
            child.kill()
            child.join()
