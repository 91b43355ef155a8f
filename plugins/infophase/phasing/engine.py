"""One genetic algorithm, for any genome, fitness and refinement.

The scheme is that of Jorda, Sawaya & Yeates (2014), sections 2.2 to 2.6. Every operator works on
a stack of individuals: an array of any dtype whose first axis counts them. A structured dtype can
carry by-products of refinement to the fitness function.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from infophase.core.arrays import Floats, Ints

Genomes = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Population:
    """One generation. With the engine's seed, it is the whole state of a search."""

    genomes: Genomes
    fitness: Floats  # higher is better
    generation: int = 0

    def __len__(self) -> int:
        return len(self.fitness)

    @property
    def best(self) -> int:
        """The row of the fittest individual."""
        return int(np.argmax(self.fitness))


class Genome(Protocol):
    """How one kind of individual is made and mated. No method changes its arguments."""

    def random(self, count: int, rng: Generator, /) -> Genomes:
        """New individuals with no parents."""

    def align(self, moving: Genomes, fixed: Genomes, /) -> Genomes:
        """Each of `moving`, in the origin, hand and sign of its partner in `fixed`."""

    def cross(self, first: Genomes, second: Genomes, rng: Generator, /) -> Genomes:
        """One child of each aligned pair."""

    def mutate(self, genomes: Genomes, rng: Generator, /) -> Genomes:
        """The same individuals, with random changes."""


Fitness = Callable[[Genomes], Floats]
Refinement = Callable[[Genomes, Generator], Genomes]
Survival = Callable[[Population, Population], Population]  # (parents, children) -> the next


def replace_all(parents: Population, children: Population) -> Population:
    """Whole generations, as in the paper: no parent survives."""
    return children


def keep_fittest(parents: Population, children: Population) -> Population:
    """Steady state: children displace the least fit."""
    fitness = np.concatenate([parents.fitness, children.fitness])
    rows = np.argsort(-fitness, kind="stable")[: len(parents)]
    genomes = np.concatenate([parents.genomes, children.genomes])
    return Population(genomes[rows], fitness[rows], children.generation)


def draw_tournaments(population_size: int, size: int, count: int, rng: Generator) -> Ints:
    """(count, size) rows of a population, with no individual twice in one tournament."""
    return np.argsort(rng.random((count, population_size)), axis=1)[:, :size]


def tournament_winners(tournaments: Ints, fitness: Floats) -> Ints:
    """(count, 2): the two fittest of each tournament, the fitter first."""
    order = np.argsort(-fitness[tournaments], axis=1, kind="stable")
    return np.take_along_axis(tournaments, order[:, :2], axis=1)


@dataclass(frozen=True)
class Engine:
    """A genetic algorithm. It holds no state, so a saved `Population` resumes a search exactly."""

    genome: Genome
    fitness: Fitness
    refinement: Refinement | None = None  # applied to the founders and to every child
    survival: Survival = replace_all
    population_size: int = 120
    tournament_size: int = 12
    n_children: int | None = None  # each generation; None for as many as the population
    seed: int = 0

    def generator(self, generation: int, stream: int = 0) -> Generator:
        """The random numbers that make one generation. Stream 0 is the engine's own."""
        return np.random.default_rng([self.seed, generation, stream])

    def start(self) -> Population:
        """Generation 0, at random."""
        rng = self.generator(0)
        genomes = self.refine(self.genome.random(self.population_size, rng), rng)
        return Population(genomes, self.fitness(genomes))

    def select(self, population: Population, count: int, rng: Generator) -> Ints:
        """(count, 2) rows of parents, chosen by fitness in tournaments."""
        tournaments = draw_tournaments(len(population), self.tournament_size, count, rng)
        return tournament_winners(tournaments, population.fitness)

    def breed(self, genomes: Genomes, pairs: Ints, rng: Generator) -> Genomes:
        """A child for each pair of rows, whoever chose them: align, cross, mutate and refine."""
        first = genomes[pairs[:, 0]]
        second = self.genome.align(genomes[pairs[:, 1]], first)
        return self.refine(self.genome.mutate(self.genome.cross(first, second, rng), rng), rng)

    def refine(self, genomes: Genomes, rng: Generator) -> Genomes:
        return genomes if self.refinement is None else self.refinement(genomes, rng)

    def advance(self, population: Population, children: Genomes) -> Population:
        """The next generation, given its children."""
        born = Population(children, self.fitness(children), population.generation + 1)
        return self.survival(population, born)

    def step(self, population: Population) -> Population:
        """The next generation, selected by fitness."""
        rng = self.generator(population.generation + 1)
        pairs = self.select(population, self.n_children or len(population), rng)
        return self.advance(population, self.breed(population.genomes, pairs, rng))

    def evolve(self, population: Population | None = None) -> Iterator[Population]:
        """Generations without end: from 0, or from the one after a saved population."""
        current = self.start() if population is None else self.step(population)
        while True:
            yield current
            current = self.step(current)
