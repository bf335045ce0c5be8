"""What must hold for every program. A program is a function of a namespace and its inputs."""

import contextlib
import functools
import itertools
import os
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import lazytensor as lt
from lazytensor import settings
from lazytensor.backends import c_plan, plan_cache
from lazytensor.passes import pipeline
from lazytensor.runtime import target
from tests.export import harness
from tests.fuzz import shaken
from tests.fuzz.arrays import plain
from tests.fuzz.bounded import Bounded
from tests.fuzz.namespaces import Dispatched, Lazy, Library, Plain
from tests.fuzz.reference import Reference, exactly
from tests.fuzz.stepwise import Copying, Stepwise

THREADS = (1, 2, 3)
STEP = 1e-6
NUDGE = 1e-13
SHAKEN_PAIRS = 8
ADVISED_BUILD = harness.BUILDS["gcc-O3-native"]


class Disagreement(AssertionError):
    """A property does not hold."""


def check_values(program, inputs, way="jit", named=(), cores=2, unoptimized=None):
    """The results are NumPy's, also without the passes on the backend that `unoptimized` names."""
    with np.errstate(all="ignore"):
        expected = program(Reference(), *map(exactly, inputs))
    _check_against(
        expected, functools.partial(_WAYS[way], program, inputs, named), inputs, cores, unoptimized
    )


def _check_against(expected, prepare, inputs, cores, unoptimized):
    with _machine(cores), _steady_results(prepare(), inputs) as results:
        _compare("optimised", results, expected)
    if unoptimized:
        with _machine(cores), _without_passes(unoptimized):
            _compare("unoptimised", prepare()(), expected)


def check_gradients(program, inputs, cores=2, unoptimized=None):
    """The gradient of a random weighting of the results matches finite differences, input by input."""
    random, arrays = np.random.default_rng(0), [exactly(given).value for given in inputs]
    weights = [random.standard_normal(np.shape(y)) for y in _on_numpy(program, arrays)]
    varied = [position for position, array in enumerate(arrays) if array.dtype.kind == "f"]
    if not varied:
        return

    def loss(*values):
        outputs = program(Library(), *values[: len(inputs)])
        return sum(lt.sum(y * weight) for y, weight in zip(outputs, values[len(inputs) :], strict=True))

    def gradient():
        return functools.partial(lt.grad(loss, argnums=varied), *inputs, *weights)

    with _machine(cores), _steady_results(gradient(), inputs) as slopes:
        for position, slope in zip(varied, slopes, strict=True):
            _require(slope.shape == arrays[position].shape, f"gradient {position} has shape {slope.shape}")
            direction = _direction(random, plain(inputs[position]))
            wanted, doubt = _finite_difference(
                functools.partial(_on_numpy, program), arrays, weights, {position: direction}
            )
            found, scale = np.sum(slope * direction), np.sum(np.abs(slope * direction))
            message = f"the slope along input {position} is {found}, but differences give {wanted} ± {doubt}"
            _require(abs(found - wanted) <= doubt + 1e-8 * scale, message)
        if unoptimized:
            with _without_passes(unoptimized):
                others = gradient()()
            scale = max(np.max(np.abs(slope), initial=1) for slope in slopes)
            for position, slope, other in zip(varied, slopes, others, strict=True):
                apart = np.max(np.abs(slope - other), initial=0)
                _require(apart <= 1e-7 * scale, f"unoptimised, gradient {position} differs by {apart}")


def check_nesting(program, inputs, way="jit", derivative=None, cores=2, unoptimized=None):
    """The results are those of Python loops, and their slope by `derivative` that of finite differences."""
    expected, sloped = _stepwise(lambda arrays: program(Stepwise(), *arrays), program, inputs, derivative)
    _check_against(expected, functools.partial(_WAYS[way], sloped, inputs, ()), inputs, cores, unoptimized)


def check_writes(program, inputs, way="jit", cores=2, unoptimized=None):
    """The results, and the final contents of the arguments, are exactly NumPy's."""
    with np.errstate(all="ignore"):
        expected = _with_contents(program, inputs, [exactly(given).value for given in inputs])
    expected = [Bounded(y, loose_zeros=True) for y in expected]
    _check_against(expected, functools.partial(_writing, way, program, inputs), inputs, cores, unoptimized)


def check_nested_writes(program, inputs, way="jit", derivative=None, cores=2, unoptimized=None):
    """As `check_nesting`, with the final contents of the arguments too."""
    arrays = [exactly(given).value for given in inputs]
    expected, sloped = _stepwise(
        lambda arrays: program(Copying(), *map(np.copy, arrays)), program, arrays, derivative
    )
    contents, _ = _stepwise(
        functools.partial(_with_contents, lambda *args: program(*args)[:0], inputs), None, arrays, None
    )
    prepare = functools.partial(_writing, way, sloped, inputs)
    _check_against(expected + contents, prepare, inputs, cores, unoptimized)


def check_whole(program, inputs, way="jit", derivative=None, cores=2):
    """The results are NumPy's, as nearly as shaking allows, and the slopes those of finite differences."""
    arrays = [exactly(given).value for given in inputs]

    def run(xp, values=arrays):
        with shaken.quietly():
            return [np.asarray(y) for y in program(xp, *xp.given(values))]

    expected, random = run(shaken.plain_numpy()), np.random.default_rng(0)
    varied = [at for at, x in enumerate(arrays) if x.dtype.kind == "f"] if derivative else []
    directions = {at: random.standard_normal(arrays[at].shape) for at in varied}
    weights = [random.standard_normal(_parts(np, y).shape) for y in expected]
    extended = _with_slopes(program, derivative, len(inputs), varied) if varied else program
    given = [*inputs, *weights, *directions.values()] if varied else inputs
    with _machine(cores), _results(way, extended, given) as results:
        _compare_shaken(results[: len(expected)], expected, run)
        slopes = [np.sum(slope) for slope in results[len(expected) :]]
        moves = (
            [directions] * bool(varied) if derivative == "jvp" else [{at: directions[at]} for at in varied]
        )
        for slope, move in zip(slopes, moves, strict=True):
            _compare_slope(
                slope,
                lambda xs: [_parts(np, y) for y in run(shaken.plain_numpy(), xs)],
                arrays,
                weights,
                move,
            )


def _parts(xp, y):
    return xp.stack([y.real, y.imag]) if y.dtype.kind == "c" else y


def _with_slopes(program, derivative, count, varied):
    """The program of its inputs, weights and directions, with the terms of its slopes as further results."""

    def extended(xp, *values):
        weights, directions = values[count : -len(varied)], values[-len(varied) :]

        def loss(*moved):
            outputs = program(
                xp, *(dict(enumerate(values[:count])) | dict(zip(varied, moved, strict=True))).values()
            )
            return sum(lt.sum(_parts(lt, y) * w) for y, w in zip(outputs, weights, strict=True)), outputs

        primals = tuple(values[at] for at in varied)
        if derivative == "jvp":
            _, slope, outputs = lt.jvp(loss, primals, directions, has_aux=True)
            return [*outputs, slope]
        _, pull, outputs = lt.vjp(loss, *primals, has_aux=True)
        return [*outputs, *map(lt.multiply, pull(np.float64(1)), directions)]

    return extended


@contextlib.contextmanager
def _results(way, program, inputs):
    if way != "exported":
        with _steady_results(_WAYS[way](program, inputs, ()), inputs) as results:
            yield results
        return
    arrays = [np.array(exactly(given).value, order="C") for given in inputs]
    with tempfile.TemporaryDirectory() as folder:
        function = functools.partial(program, Library())
        yield harness.exported(lambda *xs: function(*xs), arrays, Path(folder), ADVISED_BUILD)(*arrays)


def _compare_shaken(results, expected, run):
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        types = [f"{x.dtype}{list(x.shape)}" for x in (result, wanted)]
        _require(types[0] == types[1], f"result {number} is {types[0]}, but NumPy gives {types[1]}")
    errors, moved = np.array(list(map(shaken.distance, results, expected))), np.zeros(len(expected))
    # One shaken run may happen to move a result little, so a difference must outlast them all.
    for xp in shaken.shadows(SHAKEN_PAIRS):
        with contextlib.suppress(ValueError):  # shaking can put sorted bins out of order
            moved = np.maximum(moved, list(map(shaken.distance, run(xp), expected)))
        if not (wrong := np.flatnonzero(errors > shaken.MARGIN * moved)).size:
            return
    at = wrong[0]
    raise Disagreement(
        f"result {at} is off by {errors[at]}, where shaking moves it by {moved[at]}:\n"
        f"{results[at]!r}\nbut NumPy gives\n{expected[at]!r}"
    )


def _compare_slope(found, run, arrays, weights, directions):
    """A step through a long sort's kinks may misjudge its own error. A wrong slope fails at every step."""
    for step in (STEP, STEP / 3, STEP / 10, STEP / 30, STEP / 100):
        wanted, doubt = _finite_difference(run, arrays, weights, directions, step)
        if np.isfinite(found) and not abs(found - wanted) > doubt + 1e-8 * abs(wanted):
            return
    raise Disagreement(f"the slope along {[*directions]} is {found}, but differences give {wanted} ± {doubt}")


def _writable(inputs):
    return [at for at, x in enumerate(inputs) if isinstance(x, np.ndarray) and x.ndim and x.flags.writeable]


def _with_contents(program, inputs, arrays):
    """NumPy's results on copies of the arrays, and then what the writable ones hold."""
    copies = list(map(np.copy, arrays))
    return [*program(Copying(), *copies), *[copies[at] for at in _writable(inputs)]]


def _writing(way, program, inputs):
    """A call that gives the results and then what the writable arguments hold, and puts those back."""
    writable = _writable(inputs)

    def lazily():
        tensors = [lt.asarray(given) for given in inputs]
        return lt.evaluate(*program(Lazy(), *tensors), *[tensors[at] for at in writable])

    def apart(results):
        """A function that writes, and returns an argument, gives the objects that Python would."""
        arrays = list(map(np.asarray, results))
        if not any(np.may_share_memory(y, plain(x)) or not y.size for x in inputs for y in arrays):
            return results
        return [y.astype(y.dtype.newbyteorder("="), order="C")[()] for y in arrays]

    def restoring(call):
        arrays = [inputs[at] for at in writable]
        before = list(map(np.copy, arrays))
        around = [x.base.tobytes() for x in arrays if isinstance(x.base, np.ndarray)]
        results = [*apart(call()), *[exactly(x).value for x in arrays]]
        for x, old in zip(arrays, before, strict=True):
            x[...] = old
        after = [x.base.tobytes() for x in arrays if isinstance(x.base, np.ndarray)]
        _require(after == around, "memory between an argument's elements changed")
        return results

    return lazily if way == "lazy" else functools.partial(restoring, _WAYS[way](program, inputs, ()))


def _stepwise(run, program, inputs, derivative):
    """What `run` gives, with bounds, and the program to compare. A derivative adds a result to both."""
    random = np.random.default_rng(0)
    directions = {at: random.standard_normal(x.shape) for at, x in enumerate(inputs) if x.dtype.kind == "f"}
    expected = run(inputs)
    # A long recurrence magnifies rounding, about as much as it magnifies a nudge to the inputs.
    nudged = run([x + NUDGE * directions[at] if at in directions else x for at, x in enumerate(inputs)])
    doubts = [10 * np.max(np.abs(a - b), initial=0) for a, b in zip(expected, nudged, strict=True)]
    if derivative:
        weights = [random.standard_normal(np.shape(y)) for y in expected]
        slope, doubt = _finite_difference(run, inputs, weights, directions)
        if doubt > max(abs(slope), 1):  # the recurrence is chaotic, so the step says nothing of the slope
            doubt = np.inf
        program = _with_slope(program, derivative, weights, directions)
        expected, doubts = [*expected, slope], [*doubts, doubt]
    expected = [
        Bounded(np.asarray(y), np.full(np.shape(y), doubt + 1e-10 * np.max(np.abs(y), initial=1)))
        for y, doubt in zip(expected, doubts, strict=True)
    ]
    return expected, program


def _with_slope(program, derivative, weights, directions):
    """The program with one more result: the slope of the weighted others along `directions`."""

    def extended(xp, *inputs):
        def loss(*varied):
            values = dict(enumerate(inputs)) | dict(zip(directions, varied, strict=True))
            outputs = program(xp, *values.values())
            return sum(lt.sum(y * weight) for y, weight in zip(outputs, weights, strict=True))

        along = xp.jvp if derivative == "jvp" else xp.grad_along
        primals, tangents = [inputs[at] for at in directions], map(lt.constant, directions.values())
        slope = along(loss, tuple(primals), tuple(tangents))[1]  # before the program writes to its inputs
        return [*program(xp, *inputs), slope]

    return extended


def _direction(random, x):
    """Elements that a zero stride makes equal move together: parting them would break ties."""
    shape = [size if stride else min(size, 1) for size, stride in zip(x.shape, x.strides, strict=True)]
    return np.broadcast_to(random.standard_normal(shape), x.shape)


def _finite_difference(run, arrays, weights, directions, step=STEP):
    """The weighted slope, and how far off it may be. Higher differences show up kinks, jumps and rounding."""
    samples = []
    for steps in range(-2, 3):
        moved = [x + steps * step * directions[at] if at in directions else x for at, x in enumerate(arrays)]
        samples.append(run(moved))
    with np.errstate(all="ignore"):
        slope = doubt = 0.0
        for weight, *values in zip(weights, *samples, strict=True):
            values = np.array(values, np.float64)
            slope += np.sum(weight * (values[3] - values[1])) / (2 * step)
            roughness = np.abs(np.diff(values, 3, axis=0)).sum(axis=0) + 1e-14 * (1 + np.abs(values[2]))
            doubt += 2 * np.sum(np.abs(weight) * roughness) / step
    return slope, doubt


def _on_numpy(program, arrays):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return program(Plain(), *arrays)


def _jitted(namespace, program, inputs, named):
    return functools.partial(lt.jit(lambda *values: program(namespace, *values)), *inputs)


def _lazy(program, inputs, named):
    def tensor(given):
        is_sharable = isinstance(given, np.ndarray) and given.flags.aligned and given.dtype.isnative
        return lt.asarray(given, copy=False if is_sharable else None)

    return lambda: lt.evaluate(*program(Library(), *map(tensor, inputs)))


def _placeholders(program, inputs, named):
    blanks = [
        lt.placeholder([f"n{size}" if size in named else size for size in x.shape], x.dtype.name)
        for x in map(plain, inputs)
    ]
    return functools.partial(lt.compile(blanks, program(Library(), *blanks)), *inputs)


_WAYS = {
    "jit": functools.partial(_jitted, Library()),
    "dispatch": functools.partial(_jitted, Dispatched()),
    "lazy": _lazy,
    "placeholders": _placeholders,
}


def _without_inputs(results, inputs):
    """As in Python, an object with `__array__` comes back as itself, and then so do the arrays beside it."""
    has_object = any(x is given and not isinstance(x, np.ndarray) for x in results for given in inputs)
    return [plain(x).copy() if has_object and not isinstance(x, np.generic) else x for x in results]


@contextlib.contextmanager
def _steady_results(call, inputs):
    """The results, which are fresh and the same at every thread count, from inputs that stay as they were."""
    arrays = [plain(given) for given in inputs]
    before, runs, chosen = [array.tobytes() for array in arrays], [], settings.chosen_threads()
    try:
        for threads in THREADS:
            lt.set_num_threads(threads)
            runs.append(_without_inputs(call(), inputs))
    finally:
        lt.set_num_threads(chosen or None)
    _require([array.tobytes() for array in arrays] == before, "an input changed")
    fresh = [result for run in runs for result in run if not isinstance(result, np.generic)]
    for result in fresh:
        _require(
            type(result) is np.ndarray and result.ndim,
            f"a result is a {type(result).__name__} of shape {result.shape}",
        )
        _require(result.flags.c_contiguous and result.flags.writeable, "a result is strided or read-only")
    for a, b in itertools.chain(itertools.combinations(fresh, 2), itertools.product(fresh, arrays)):
        _require(not np.may_share_memory(a, b), "a result shares memory")
    yield runs[0]
    for threads, run in zip(THREADS, runs, strict=True):
        for number, (a, b) in enumerate(zip(runs[0], run, strict=True)):
            _require(a.tobytes() == b.tobytes(), f"result {number} has other bits on {threads} threads")
    for result in fresh:  # or recycled memory could hold the right answer where a later kernel writes none
        result.view(np.uint8)[...] = 0x5A


@contextlib.contextmanager
def _own_plans():
    """The compiler may be patched, so no plan comes from a cache or stays in one."""
    salt = os.urandom(8).hex()
    plan_cache.forget()
    try:
        with mock.patch.object(plan_cache, "_code_fingerprint", lambda: salt):
            yield
    finally:
        plan_cache.forget()


@contextlib.contextmanager
def _machine(cores):
    with _own_plans(), mock.patch.object(target, "host", return_value=target.host()._replace(cores=cores)):
        yield


@contextlib.contextmanager
def _without_passes(backend):
    with (
        _own_plans(),
        mock.patch.object(pipeline, "optimize", lambda graph, run=None: graph),
        mock.patch.object(c_plan, "optimize", pipeline.optimize),
        mock.patch.dict(os.environ, LAZYTENSOR_BACKEND=backend),
    ):
        yield


def _compare(label, results, expected):
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        result, what = np.asarray(result), f"{label} result {number}"
        types = [f"{x.dtype}{list(x.shape)}" for x in (result, wanted)]
        _require(types[0] == types[1], f"{what} is {types[0]}, but NumPy gives {types[1]}")
        wrong = np.argwhere(wanted.rejects(result))
        if len(wrong):
            at, last = tuple(wrong[0].tolist()), tuple(wrong[-1].tolist())
            raise Disagreement(
                f"{what} is wrong in {len(wrong)} of {result.size} places, from {at} to {last}. "
                f"The first is {result[at]!r}, but NumPy gives {wanted.value[at]!r} ± {wanted.error[at]}"
            )


def _require(holds, message):
    if not holds:
        raise Disagreement(message)
