"""What the passes leave of a loop. Each graph must also keep its values."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.control import Loop
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph
from lazytensor.passes.pipeline import optimize
from lazytensor.tensor.tensor import node_of

V, M = np.array([0.1, 0.5, 0.9]), np.linspace(-1, 1, 15).reshape(5, 3)


def recorded(function, arrays):
    inputs = [lt.placeholder(np.shape(x), np.asarray(x).dtype) for x in arrays]
    return Graph([node_of(y) for y in lt.tree.leaves(function(*inputs))], [node_of(x) for x in inputs])


def optimised(function, *arrays):
    graph, arrays = recorded(function, arrays), [np.asarray(x) for x in arrays]
    lean = optimize(graph)
    for actual, expected in zip(evaluate(lean, arrays), evaluate(graph, arrays), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    return lean


def loops(graph):
    return [node for node in graph.nodes if isinstance(node, Loop)]


def ops(graph):
    return [node.op for node in graph.nodes]


def sizes(loop):
    """How many carries, sequences, invariants and stacks it has."""
    return (*map(len, loop.split(loop.operands)[1:]), len(loop.body.outputs) - loop.carries)


def test_an_endless_loop_is_not_folded():
    def endless(x):
        return lt.while_loop(lambda k: k > 0, lambda k: k | 1, lt.constant(1)) + x

    assert len(loops(optimize(recorded(endless, [1]), lambda graph: evaluate(graph, ())))) == 1


def test_a_loop_of_no_steps_goes():
    assert not loops(optimised(lambda v, m: lt.scan(lambda h, x: (h + x, h), v, m[:0]), V, M))


def test_equal_loops_merge():
    def twice(v):
        return [lt.scan(lambda h, _, f=f: (h * v, f(h)), v, length=4) for f in (np.sin, np.cos, np.sin)]

    [loop] = loops(optimised(twice, V))
    assert sizes(loop) == (1, 0, 1, 2)


def test_loops_that_differ_stay_apart():
    def others(v, m):
        bodies = [lambda h, x: (h - x, h), lambda h, x: (x - h, h)]
        return [lt.scan(body, v, m, reverse=reverse) for body in bodies for reverse in (False, True)]

    assert len(loops(optimised(others, V, M))) == 4


def test_constants_sink_and_bodies_are_simplified():
    def scaled(v):
        one = lt.broadcast_to(lt.constant(1.0), (3,))
        return lt.scan(lambda h, row: (np.sin(h * one) + np.sin(h * row), None), v, lt.ones((5, 3)))[0]

    [loop] = loops(optimised(scaled, V))
    assert sizes(loop) == (1, 0, 0, 0)
    assert ops(loop.body) == ["input", "input", "sin", "add"]


def test_unchanged_carries_and_equal_invariants_become_one_invariant():
    [loop] = loops(
        optimised(lambda v: lt.fori_loop(0, 4, lambda _, c: (c[0] * c[1] + v, c[1] * 1), (v, v)), V)
    )
    assert sizes(loop) == (1, 0, 1, 0)


def test_what_no_result_needs_is_dropped_at_every_depth():
    def wasteful(v, m):
        def step(carry, row):
            a, b, c, d = carry
            a, d = lt.fori_loop(0, 2, lambda _, p: (np.sin(p[0]), p[1] * p[0] * v), (a + b, d + row))
            return (a, c, c * c, d), d

        return lt.scan(step, (v, v, v, v), m)[0][0]

    [outer] = loops(optimised(wasteful, V, M))
    assert sizes(outer) == (3, 0, 0, 0)
    assert sizes(*loops(outer.body)) == (1, 0, 0, 0)


def test_invariant_work_leaves_every_loop_but_views_stay():
    def inner(m, h):
        return lt.fori_loop(0, 2, lambda _, g: g * np.exp(m).T, h)

    graph = optimised(lambda m: lt.fori_loop(0, 3, lambda _, h: inner(m, h), m.T), M)
    assert "exp" in ops(graph)
    assert ops(loops(loops(graph)[0].body)[0].body)[3:] == ["permute", "multiply"]


def test_nothing_leaves_a_branch():
    graph = optimised(lambda v: lt.cond(v[0] > 1, lambda: np.exp(v), lambda: v), V)
    assert "exp" not in ops(graph)


@pytest.mark.parametrize("risky", [lambda table, k: table[k], lambda table, k: table[0] ** k])
def test_work_that_can_raise_leaves_only_a_loop_that_surely_runs(risky):
    table = np.arange(3)

    def total(n, table, k):
        return lt.fori_loop(0, n, lambda _, h: h + risky(table, k), k)

    optimised(total, 0, table, -9)
    [loop] = loops(optimised(lambda table, k: total(2, table, k), table, 1))
    assert ops(loop.body)[3:] == ["add"]


def test_rows_picked_by_the_step_become_a_sequence_if_they_fit():
    def total(hi):
        return lambda v, m: lt.fori_loop(1, hi, lambda i, h: h + m[i], v)

    assert sizes(*loops(optimised(total(5), V, M))) == (1, 1, 0, 0)
    with pytest.raises(IndexError):
        evaluate(optimize(recorded(total(6), [V, M])), [V, M])


def with_gradient(loss):
    def both(x, *others):
        y = loss(x, *others)
        return y, lt.gradients(y, x)

    return both


def test_a_recurrent_gradient_keeps_one_stack_and_computes_nothing_again():
    def loss(w, m):
        return lt.fori_loop(0, 5, lambda i, h: np.tanh(w @ h + m[i]), m[0]).sum()

    forward, backward = loops(optimised(with_gradient(loss), M[:3], M))
    assert sizes(forward) == (1, 1, 1, 1)
    assert "tanh" not in ops(backward.body)
    assert ops(backward.body).count("matmul") == 2


def test_a_linear_loop_needs_no_states_and_its_rows_no_scatter():
    def loss(m, v):
        return lt.fori_loop(0, 5, lambda i, h: h * v + m[i], v).sum()

    forward, backward = loops(optimised(with_gradient(loss), M, V))
    assert sizes(forward) == (1, 1, 1, 0)
    assert sizes(backward) == (1, 0, 1, 1)


def test_the_cotangent_of_a_gather_is_scattered_onto_its_total():
    def loss(m, v):
        return lt.fori_loop(0, 9, lambda i, h: h * v + m[i % 5], v).sum()

    _, backward = loops(optimised(with_gradient(loss), M, V))
    [scatter] = [node for node in backward.body.outputs if node.op == "scatter"]
    assert scatter.operands[0] in backward.split(backward.body.inputs)[1]


def test_a_checkpointed_loop_runs_forward_once_beside_its_gradient():
    def loss(v, m):
        return (lt.scan(lambda h, x: (np.sin(h * x), None), v, m, checkpoint=True)[0] ** 2).sum()

    forward, backward = loops(optimised(with_gradient(loss), V, M))
    assert (len(loops(forward.body)), len(loops(backward.body))) == (1, 2)


def test_the_forward_loop_runs_once_after_batching_too():
    def loss(v):
        return lt.fori_loop(0, 4, lambda _, h: h * h * v, v).sum()

    assert len(loops(optimised(lt.vmap(lt.value_and_grad(loss)), M))) == 2
