"""The engine, on a problem that has nothing to do with crystals."""

from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from infophase.phasing.engine import (
    Engine,
    Population,
    draw_tournaments,
    keep_fittest,
    tournament_winners,
)


class Signs:
    """Rows of +1 and -1, where a row and its opposite mean the same."""

    def random(self, count, rng):
        return rng.choice([-1, 1], (count, 41))

    def align(self, moving, fixed):
        return moving * np.sign((moving * fixed).sum(axis=1, keepdims=True))

    def cross(self, first, second, rng):
        return np.where(rng.random(first.shape) < 0.5, first, second)

    def mutate(self, genomes, rng):
        return np.where(rng.random(genomes.shape) < 0.01, -genomes, genomes)


def unanimity(genomes):
    return np.abs(genomes.mean(axis=1))


def test_finds_the_optimum():
    *_, last = islice(Engine(Signs(), unanimity).evolve(), 15)
    assert (last.generation, len(last), last.fitness.max()) == (14, 120, 1)


def test_a_saved_population_resumes_exactly():
    engine = Engine(Signs(), unanimity, seed=5)
    history = list(islice(engine.evolve(), 5))
    np.savez("state.npz", **vars(history[2]))
    with np.load("state.npz", allow_pickle=False) as state:
        saved = Population(state["genomes"], state["fitness"], int(state["generation"]))
    _, resumed = islice(engine.evolve(saved), 2)
    np.testing.assert_array_equal(resumed.genomes, history[4].genomes)
    assert (Engine(Signs(), unanimity, seed=6).start().genomes != history[0].genomes).any()


def test_steady_state_never_loses_its_best():
    engine = Engine(Signs(), unanimity, None, keep_fittest, 10, 3, n_children=2)
    history = list(islice(engine.evolve(), 40))
    best = [population.fitness.max() for population in history]
    assert best == sorted(best)
    assert best[-1] > best[0]
    assert {len(population) for population in history} == {10}


def test_outside_selection_aligns_parents_and_refines_children():
    engine = Engine(Signs(), unanimity, refinement=lambda genomes, rng: 2 * genomes)
    parents = np.array([[1] * 41, [-1] * 41])
    children = engine.breed(parents, np.array([[0, 1], [1, 0]]), engine.generator(1))
    np.testing.assert_allclose(children.mean(axis=1), [2, -2], atol=0.3)


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 999))
def test_tournaments_are_won_by_the_two_fittest(population_size, size, seed):
    rng = np.random.default_rng(seed)
    fitness = rng.random(population_size)
    tournaments = draw_tournaments(population_size, size, 5, rng)
    for entrants, winners in zip(
        tournaments, tournament_winners(tournaments, fitness), strict=True
    ):
        assert len(set(entrants)) == min(size, population_size)
        assert list(fitness[winners]) == sorted(fitness[entrants])[:-3:-1]
