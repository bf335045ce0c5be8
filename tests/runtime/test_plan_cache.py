"""A graph that any process has met is only traced, hashed and run, and a stored plan is never wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.backends import c_plan, plan_cache

# A module, since a plan's key has the file and line of each operation that can raise.
PROGRAMS = """
import numpy as np
import pytest
from numpy.testing import assert_allclose
import lazytensor as lt

def pick(x, at):
    return x[at]

def check():
    x, matrix = np.arange(1.0, 5.0), np.eye(40) * 2 + 0.01
    assert_allclose(lt.jit(lambda x: np.exp(x) / np.exp(x).sum())(x), np.exp(x) / np.exp(x).sum())
    assert_allclose(lt.jit(lambda a: np.linalg.eigvalsh(a) + 1)(matrix), np.linalg.eigvalsh(matrix) + 1)
    assert_allclose(lt.jit(lambda z: z * z.conj() + 1j)(x + 2j), x * x + 4 + 1j)
    assert_allclose(lt.jit(lambda x: lt.fori_loop(0, 5, lambda i, y: 2 * y + i, x))(x), 32 * x + 26)
    assert lt.jit(pick)(x, np.int64(2)) == 3
    with pytest.raises(IndexError, match=r"programs\\.py:8\\b"):
        lt.jit(pick)(x, np.int64(9))
    for c, meaning in [("a + a", lambda a: a + a), ("a * a", lambda a: a * a)]:
        assert_allclose(lt.jit(lt.custom_op("same_name", c, meaning))(x), meaning(x))
"""


def test_a_warm_process_imports_no_compiler(sandbox):
    (sandbox.folder / "programs.py").write_text(PROGRAMS)
    code = """
        import programs
        programs.check()
        heavy = ["networkx", "jinja2", "lazytensor.schedule.schedule", "lazytensor.passes.pipeline"]
        print(*[name for name in heavy if name in sys.modules])
    """
    assert "lazytensor.passes.pipeline" in sandbox.run_on_shared_cache(code, LAZYTENSOR_BACKEND="c")
    assert sandbox.run_on_shared_cache(code, LAZYTENSOR_BACKEND="c") == ""


@pytest.fixture
def schedules(monkeypatch):
    """A list that grows with each graph that is scheduled."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    found, planned = [], c_plan.Planned
    monkeypatch.setattr(c_plan, "Planned", lambda *args: found.append(args) or planned(*args))
    return found


def from_the_disk(function, *args):
    plan_cache.forget()
    return lt.jit(function)(*args)


@pytest.mark.parametrize("size", [4, 40], ids=["small", "large"])
@pytest.mark.parametrize(
    "use",
    [lambda x, w: x[:, :1] + w[0], lambda x, w: x + (2 * w + 1).sum(0), lambda x, w: x @ w],
    ids=["read", "folded", "packed"],
)
def test_constants_follow_their_values(use, size, schedules):
    rng = np.random.default_rng(0)
    x, first, second = rng.normal(size=(24, size)), *rng.normal(size=(2, size, size))
    for weights in (first, second, first):
        schedules.clear()
        assert_allclose(from_the_disk(lambda x, w=weights: use(x, lt.constant(w)), x), use(x, weights))
    assert not schedules


def test_new_values_of_a_large_constant_reuse_the_plan(schedules):
    x = np.ones((24, 40))
    for weights in np.random.default_rng().random((2, 40, 40)):
        schedules.clear()
        assert_allclose(from_the_disk(lambda x, w=weights: x @ lt.constant(w), x), x @ weights)
    assert not schedules


def test_other_strides_get_other_plans(schedules):
    square = np.arange(36.0).reshape(6, 6)
    for _ in range(2):
        schedules.clear()
        for x in (square, square.T, square[::-1]):
            assert_array_equal(from_the_disk(lambda x: x + 1, x), x + 1)
    assert not schedules


def test_the_rules_of_the_folder_hold_for_plans(sandbox):
    sandbox.run(
        """
        from pathlib import Path
        import lazytensor as lt
        from lazytensor.backends import c_plan, plan_cache
        from lazytensor.runtime import loader

        folder, schedules, planned = Path("cache/kernels"), [], c_plan.Planned
        c_plan.Planned = lambda *args: schedules.append(1) or planned(*args)

        def misses(size=100):
            schedules.clear()
            plan_cache.forget()
            x = np.arange(float(size))
            assert np.array_equal(lt.jit(lambda x: x + x)(x), 2 * x)
            return bool(schedules)

        def evict_kernels():
            loader.forget()
            for entry in folder.glob("*.entry"):
                entry.unlink()

        assert misses() and not misses()
        [plan] = folder.glob("*.plan")
        sound = plan.read_bytes()
        assert b"100" in sound
        faults = {
            "altered": lambda: plan.write_bytes(sound.replace(b"100", b"101")),
            "truncated": lambda: plan.write_bytes(sound[:-9]),
            "empty": lambda: plan.write_bytes(b""),
            "writable by others": lambda: plan.chmod(0o666),
            "without its kernel": evict_kernels,
        }
        if os.geteuid() == 0:  # only root may give a file away
            faults["foreign"] = lambda: os.chown(plan, 12345, -1)
        for name, fault in faults.items():
            fault()
            assert misses() and not misses(), name

        assert misses(101)
        [other] = set(folder.glob("*.plan")) - {plan}
        plan.write_bytes(other.read_bytes())
        assert misses(), "a plan under the name of another"

        held = sum(file.stat().st_size for file in folder.iterdir())
        assert lt.cache.info().bytes == held
        os.environ["LAZYTENSOR_CACHE_BYTES"] = str(held)
        os.utime(other, (0, 0))
        assert misses(102) and not other.exists() and lt.cache.info().bytes <= held

        assert list(folder.glob("*.plan"))
        lt.cache.clear()
        assert not list(folder.iterdir())
        """,
        LAZYTENSOR_BACKEND="c",
    )


PRODUCT = """
    import lazytensor as lt
    from lazytensor.backends import c_plan
    from lazytensor.runtime import loader

    def planned(*arguments, real=c_plan.Planned):
        print(len(loader._ahead))
        return real(*arguments)

    c_plan.Planned = planned
    x = np.arange(900.0).reshape(30, 30)
    assert (lt.jit(lambda x: x @ x)(x) == x @ x).all() and not loader._ahead
"""


def test_the_runtime_and_the_product_are_built_while_the_graph_is_scheduled(sandbox):
    assert sandbox.run(PRODUCT) == "2"
    assert sandbox.compiler_runs() == 3
    assert sandbox.run(PRODUCT.replace("30, 30)", "30, 30)[1:, 1:]")) == "0"
    assert not list(sandbox.temporary.iterdir())


def test_a_later_process_parses_no_template(sandbox):
    code = """
        import jinja2
        import lazytensor as lt

        parsed, parse = [], jinja2.Environment._parse
        jinja2.Environment._parse = lambda *arguments: parsed.append(1) or parse(*arguments)
        assert "launch" in lt.jit(lambda x: x + 1).program(np.ones(3)).kernels[0].source
        print(bool(parsed))
    """
    sandbox.kernels.mkdir(0o700, parents=True)
    assert [sandbox.run(code), sandbox.run(code)] == ["True", "False"]
    for path in sandbox.kernels.glob("*.template"):
        path.write_bytes(path.read_bytes()[:-9])
    assert sandbox.run(code) == "True"
