"""A library's draws are the generator's next numbers, also in the call that traces."""

import random

import numpy as np
import pytest

stats = pytest.importorskip("scipy.stats")

X = np.array([1.0, 2.0, 3.0])


class Noise(random.Random):
    def noise(self):
        return self.gauss(0, 1)


DRAWS = {
    "global": lambda x, s: stats.expon.rvs(),
    "frozen": lambda x, s: s["frozen"].rvs(size=3),
    "seeded": lambda x, s: s["seeded"].rvs(),
    "traced": lambda x, s: stats.norm.rvs(loc=x[0]),
    "given": lambda x, s: stats.gamma.rvs(2.0, size=3, random_state=s["rng"]),
    "twice": lambda x, s: stats.norm.rvs(random_state=s["rng"]) - stats.norm.rvs(random_state=s["rng"]),
    "subclass": lambda x, s: s["noise"].noise(),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_trial_of_a_host_call_uses_no_numbers_up(same_story, name):
    def scenario(jit):
        np.random.seed(0)
        state = {"frozen": stats.norm(0, 2), "seeded": stats.multivariate_normal(X, seed=1)}
        state |= {"rng": np.random.default_rng(0), "noise": Noise(1)}
        f = jit(lambda x: x + DRAWS[name](x, state))
        return [f(X) for _ in range(3)], np.random.rand(), state["rng"].random()

    same_story(scenario)


def test_a_generator_made_inside_spawns_the_same_at_each_call(agrees):
    def design(seed):
        return qmc.LatinHypercube(1, seed=np.random.default_rng(seed)).random(2)

    qmc = pytest.importorskip("scipy.stats.qmc")
    agrees(design, *[(np.int64(seed),) for seed in (5, 0, 5, 9)])
