"""Libraries' objects that draw, share memory with arrays, or change when they are called."""

import builtins
import ctypes
import decimal
import functools
import sys
import types

import numpy as np
import pytest
import scipy.cluster.hierarchy
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
import scipy.special
import scipy.stats

import lazytensor as lt
from tests.capture.test_library_reach import library_class

X = np.array([1.0, 2.0, 3.0])
Counter = library_class(add=lambda self, x: setattr(self, "total", getattr(self, "total", 0.0) + x.sum()))
Pipeline = library_class(add=lambda self, x: self.last.add(x))


def test_a_table_is_sampled_once_a_call(same_story):
    table = pytest.importorskip("pandas").DataFrame({"v": np.arange(9.0)})

    def story(jit):
        np.random.seed(0)
        pick = jit(lambda a: a * (table.sample(frac=1).index[0] + table["v"].sample(2).iloc[0]))
        return [pick(1.0) for _ in range(6)], np.random.rand()

    same_story(story)


def test_torch_draws_at_each_step(same_story):
    torch = pytest.importorskip("torch")

    def story(jit):
        def walk(a):
            source, total = torch.Generator().manual_seed(0), 0.0
            for _ in range(12):
                total = a * total + torch.rand(1, generator=source).item()
            return total + torch.randint(99, ()).item()

        torch.manual_seed(0)
        return list(map(jit(walk), (0.5, 0.5, 0.5)))

    same_story(story)


def test_a_torch_tensor_cannot_miss_a_write_to_its_memory():
    tensor = pytest.importorskip("torch").from_numpy(array := X.copy())

    def total(x):
        array[:] = 2 * x
        return tensor.sum().item()

    with pytest.raises(lt.LazyTensorError, match="earlier write to array"):
        lt.jit(total)(X)


def test_a_buffer_cannot_miss_a_write_to_its_array():
    array = np.frombuffer(buffer := (ctypes.c_double * 3)())

    @lt.jit
    def first(x):
        array[:] = x
        return buffer[0]

    with pytest.raises(lt.LazyTensorError, match="earlier write to array"):
        first(X)


def test_a_host_call_may_change_what_its_object_holds(same_story):
    def story(jit):
        pipeline, last = Pipeline(), Counter()
        pipeline.last, last.total = last, 0.0
        step = jit(lambda x: add(pipeline, last, x))
        return [step(X * k) for k in (1, 2, 3)]

    def add(pipeline, last, x):
        pipeline.add(x)
        return last.total

    same_story(story)


def test_a_read_in_a_branch_not_taken_repeats_no_call(same_story):
    def story(jit):
        counter = Counter()
        counter.total = 0.0

        def step(a):
            before = counter.total if a > 0 else 0.0
            counter.add(X)
            return before + counter.total

        return list(map(jit(step), (-1.0, 1.0, -1.0)))

    same_story(story)


def test_an_estimator_is_made_fitted_and_used(agrees):
    def fitted(x):
        counter = Counter()
        counter.add(x)
        return counter.total

    agrees(fitted, (X,), (X * 2,))


def test_a_host_call_cannot_write_to_what_it_also_reads():
    shift = library_class(shift=lambda self, a, b: b.__setitem__(slice(1, None), a[:-1]))().shift

    def shifted(x):
        shift(x, x)
        return x

    with pytest.raises(lt.LazyTensorError, match="shares memory with another of its arguments"):
        lt.jit(shifted)(X.copy())


def test_splines_change_in_order(same_story):
    def story(jit):
        pieces, grid = scipy.interpolate.PPoly(np.ones((2, 1)), [0, 1.0]), np.linspace(0, 1, 12)

        @jit
        def step(x):
            pieces.extend(np.ones((2, 1)), [pieces.x[-1] + 1])
            spline = scipy.interpolate.UnivariateSpline(grid, np.sin(9 * grid))
            smooth = spline(x / 4)
            spline.set_smoothing_factor(0)
            return smooth, spline(x / 4)

        return [step(X) for _ in range(4)], pieces.x

    same_story(story)


def test_a_branch_chooses_a_distribution(agrees):
    agrees(lambda a: (scipy.stats.norm(a) if a > 0 else scipy.stats.laplace(a)).pdf(0.3), (1.0,), (-1.0,))


def test_decimals_follow_their_precision():
    third = lt.jit(lambda x: x * float(decimal.Decimal(1) / 3))
    for digits, wanted in ((2, 0.33), (4, 0.3333)):
        with decimal.localcontext(prec=digits):
            assert third(1.0) == wanted


def test_print_may_be_replaced(monkeypatch):
    shown, show = [], lt.jit(lambda x: print(x))
    show(1.0)
    monkeypatch.setattr(builtins, "print", shown.append)
    show(2.0)
    assert shown == [2]


def test_a_partial_keeps_its_attributes():
    function = functools.partial(np.multiply, 2)
    scaled = lt.jit(lambda x: function(x) * getattr(function, "gain", 1.0))
    for function.gain in (3.0, 4.0):
        assert scaled(1.0) == 2 * function.gain


def test_a_number_is_read_back_from_its_text(agrees):
    agrees(lambda x: float(f"{x:.2f}"), (1.234,), (5.678,))


def test_scipys_solvers_and_sequences_move_on(same_story):
    def story(jit):
        solver, points = scipy.integrate.RK45(lambda t, y: -y, 0, [1.0], 10), scipy.stats.qmc.Sobol(2, seed=1)

        @jit
        def step(a):
            solver.step()
            return a * solver.y + points.random(2)

        return [step(2.0) for _ in range(4)], solver.t

    same_story(story)


def test_a_disjoint_set_grows_in_each_lane():
    groups = scipy.cluster.hierarchy.DisjointSet([0])

    def grow(y):
        groups.add(len(groups))
        return y

    lt.jit(lambda x: lt.vmap(grow)(x))(X)
    assert list(groups) == [0, 1, 2, 3]


def test_the_entries_of_a_sparse_matrix_are_scaled_in_place():
    matrix = scipy.sparse.csr_array(np.eye(3))

    @lt.jit
    def doubled(x):
        matrix.data *= 2
        return matrix @ x

    assert [doubled(X)[0] for _ in range(3)] == [2, 4, 8] and matrix[0, 0] == 8


def test_a_trial_that_the_run_skips_is_undone(same_story):
    def story(jit):
        points = scipy.stats.qmc.Halton(2, seed=1)
        step = jit(lambda a: points.random(1) if a > 0 else np.zeros((1, 2)))
        return list(map(step, (-1.0, 1.0, 1.0)))

    same_story(story)


def test_the_fields_of_a_structure_are_state(same_story):
    class Parameters(ctypes.Structure):
        _fields_ = (("k", ctypes.c_double),)

    def story(jit):
        p = Parameters(1.0)

        @jit
        def grow(x):
            p.k += x
            return x * p.k

        return [grow(x) for x in (1.0, 2.0, 3.0)], p.k

    same_story(story)


def test_a_torch_module_counts_in_a_loop():
    module = type("Net", (pytest.importorskip("torch").nn.Module,), {"__module__": __name__})()
    module.n = 0

    @lt.jit
    def run(x):
        for _ in range(20):
            module.n, x = module.n + 1, x / 2
        return x

    assert [(run(1.0), module.n)[1] for _ in range(3)] == [20, 40, 60]


def test_the_context_of_mpmath_is_state():
    mpmath = pytest.importorskip("mpmath")
    digits = lt.jit(lambda x: x * mpmath.mp.dps + float(mpmath.rand() < 2))
    for count in (20, 30):
        with mpmath.workdps(count):
            assert digits(1.0) == count + 1


def shifted_under_a_mask(a):
    masked = alias = np.ma.masked_less(a, 0)
    masked += 1
    masked[0, 0] = np.ma.masked
    return alias.sum()


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.ma.masked_equal(a, -2).mean(),
        lambda a: np.sum(a * np.ma.masked_less(a, 0)),
        lambda a: np.asarray(np.matrix(a) * np.matrix([[1, a[0, 0]], [0, 1]])),
        shifted_under_a_mask,
    ],
)
def test_a_host_call_keeps_masks_and_matrices(function, agrees):
    a = np.array([[1.0, -2.0], [3.0, 4.0]])
    agrees(function, (a,), (a.T * 2,))


def test_a_masked_array_cannot_write_to_its_data():
    def through_a_row(a):
        np.ma.array(a)[0][0] = 7

    with pytest.raises(lt.LazyTensorError, match="gives a view of its argument"):
        lt.jit(through_a_row)(np.ones((2, 2)))


def test_scipy_fills_an_output_from_concrete_inputs(same_story):
    def story(jit):
        mask, labels = np.eye(3, dtype=bool), np.zeros((3, 3), np.int32)
        return jit(lambda: scipy.ndimage.label(mask, output=labels))(), labels

    same_story(story)


def test_a_module_that_is_dropped_is_imported_again(monkeypatch):
    @lt.jit
    def scaled(x):
        from edited_settings import GAIN

        return x * GAIN

    for gain in (1.0, 2.0):
        monkeypatch.setitem(sys.modules, "edited_settings", module := types.ModuleType("edited_settings"))
        module.GAIN = gain
        assert scaled(1.0) == gain


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.polynomial.polynomial.polyvalfromroots(x, 2),
        lambda x: np.asarray(np.bmat(x)),
        lambda x: scipy.linalg.clarkson_woodruff_transform(np.outer(x, x), 2),
    ],
)
def test_a_librarys_own_code_takes_no_other_way_on_traced_values(function, same_story):
    def story(jit):
        np.random.seed(0)
        return jit(function)(X), np.random.rand()

    same_story(story)


def test_a_librarys_own_code_has_a_derivative():
    assert np.isclose(lt.grad(np.polynomial.chebyshev.chebweight)(0.5), 0.5 / 0.75**1.5)


def test_numpy_calls_back_a_method_at_each_call(same_story):
    def story(jit):
        rng, rows, seen = np.random.default_rng(0), np.arange(6.0).reshape(2, 3), []
        matrix = scipy.sparse.csr_array(np.eye(3))

        @jit
        def step(w):
            np.apply_along_axis(lambda row: seen.append(row[0]) or 0, 1, rows)
            shuffled = np.apply_along_axis(rng.permutation, 1, rows)
            return (
                shuffled,
                np.apply_along_axis(matrix.dot, 1, rows),
                np.apply_along_axis(lambda r: r @ w, 1, rows),
            )

        first = step(X)
        matrix.data *= 2
        return first, step(X), seen

    same_story(story)


def test_a_hull_gains_only_the_points_of_each_run(same_story):
    def story(jit):
        rng = np.random.default_rng(0)
        hull = scipy.spatial.ConvexHull(rng.random((4, 2)), incremental=True)

        @jit
        def grow(reach):
            hull.add_points(reach * rng.random((1, 2)))
            hull.add_points(np.array([[-1.0, 0.5]]))
            return hull.volume

        return [grow(reach) for reach in (2.0, 3.0)], hull.points

    same_story(story)


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda a: scipy.sparse.spdiags(a, [0, 1], 2, 2), lambda x: x @ np.ones(2)),
        (lambda a: scipy.stats.multivariate_normal(a[0]), lambda x: x.logpdf(np.ones(2))),
        (scipy.spatial.cKDTree, lambda x: x.query(np.ones(2))),
    ],
)
def test_an_object_cannot_miss_a_write_to_the_array_that_it_shows(make, use):
    def stale(a):
        made = make(a)
        a += 1
        return use(made)

    with pytest.raises(lt.LazyTensorError, match="gives a view of its argument"):
        lt.jit(stale)(np.eye(2))


def test_an_array_of_objects_and_one_of_texts_are_made_at_each_call(same_story):
    def story(jit):
        make = jit(lambda x: (np.array([types.SimpleNamespace(v=v) for v in x]), np.array([f"{x[0]}", "a"])))
        return [(objects[1].v, texts.tolist()) for objects, texts in map(make, (X, X * 2))]

    same_story(story)


def test_an_attribute_that_a_stand_in_would_ignore_is_refused():
    def seeded(x):
        prior = scipy.stats.norm(x)
        prior.random_state = 0
        return prior.rvs()

    with pytest.raises(lt.LazyTensorError, match="cannot assign to the attribute random_state"):
        lt.jit(seeded)(1.0)


def test_a_method_that_is_passed_is_that_of_the_present_object(same_story):
    def story(jit):
        area = jit(lambda end, prior: scipy.integrate.quad(prior.pdf, 0, end)[0])
        solved = jit(lambda k, lu: k * np.apply_along_axis(lu.solve, 1, np.ones((2, 3))))
        factors = [scipy.sparse.linalg.splu(scipy.sparse.diags(X + k).tocsc()) for k in (0, 2)]
        return [round(area(1.0, scipy.stats.norm(k)), 9) for k in (0, 3)], [solved(1.0, x) for x in factors]

    same_story(story)


def test_a_solver_appends_to_a_history_and_keeps_no_buffer():
    history, buffer = [], np.zeros(3)

    def cost(m, y, scratch):
        scratch[:] = m - y
        return scratch @ scratch

    fit = lt.jit(
        lambda y: scipy.optimize.minimize(lambda m: cost(m, y, X * 0), [0.0], callback=history.append).x
    )
    fit(X)
    steps = len(history)
    fit(X)
    assert len(history) == 2 * steps > 0
    with pytest.raises(lt.LazyTensorError, match="has changed a ndarray"):
        lt.jit(lambda y: scipy.optimize.minimize(cost, [0.0], args=(y, buffer)).x)(X)


def test_a_trial_spawns_no_generator(same_story):
    def story(jit):
        rng = np.random.default_rng(0)
        return list(map(jit(lambda k: k * scipy.stats.qmc.Sobol(2, rng=rng).random(2)), (1.0, 1.0)))

    same_story(story)


def test_a_count_that_shapes_a_host_calls_result_may_change():
    settings = types.SimpleNamespace()
    last = lt.jit(lambda x: x * np.polynomial.legendre.leggauss(settings.n)[0].max())
    for settings.n in range(2, 7):
        assert np.isclose(last(1.0), scipy.special.roots_legendre(settings.n)[0].max())
