"""Mode `solvent`: phases for a crystal of high solvent content, from its amplitudes alone."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from infophase.core.arrays import Complexes
from infophase.core.errors import InfophaseError
from infophase.phasing.bands import Amplitudes
from infophase.phasing.engine import Engine, Population, keep_fittest
from infophase.phasing.islands import island_seed, migrate
from infophase.phasing.judgement import (
    SOLVED_INTENSITY_CC,
    SOLVED_SKEW_CC,
    Judge,
    Judgement,
    phase_all_data,
)
from infophase.phasing.solvent_genome import FINEST_D_MIN, SolventGenome
from infophase.wilson.prior import Prior

FEWEST_REFLECTIONS, MOST_REFLECTIONS = 300, 1_000_000  # to the search's resolution
_AGEING = 0.02  # fitness lost each generation: a lucky score must not keep a parent for ever
_ADVANCE = 0.03  # in the best fitness
_PATIENCE, _MORE_PATIENCE = 12, 4  # generations without one before new founders; more each time


@dataclass(frozen=True)
class SolventOptions:
    solvent_fraction: float
    population_size: int = 6  # of each island
    n_islands: int = 1
    max_seconds: float = 600.0
    max_generations: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class SolventGeneration:
    generation: int
    best_fitness: float  # -ln of the solvent's share of the map's variance
    mean_fitness: float
    diversity: float  # one less the mean map correlation with the fittest
    intensity_cc: float  # of the fittest, as in `Extended`
    skew_cc: float
    solved: bool
    founded: bool  # the generation has no parents


@dataclass(frozen=True, eq=False)
class SolventResult:
    centroid: Complexes  # FOM exp(i PHIB), for each of the data's reflections
    coefficients: Complexes  # FWT and PHWT
    judgement: Judgement
    generations: list[SolventGeneration]

    @property
    def verdict(self) -> str:
        judgement, found = self.judgement, self.judgement.extended
        figures = (
            f"intensity correlation {found.intensity_cc:.2f} and skew correlation "
            f"{found.skew_cc:.2f}, where {SOLVED_INTENSITY_CC} and {SOLVED_SKEW_CC} are needed"
        )
        if judgement.solved:
            return f"Solved: the map should be interpretable ({figures})."
        return f"Not solved: {', and '.join(judgement.doubts)} ({figures})."


@dataclass(frozen=True)
class _Problem:
    """What a worker is sent. Its identity lets the worker keep the transforms that it has made."""

    amplitudes: Amplitudes = field(compare=False)
    options: SolventOptions = field(compare=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)


def phase_by_solvent(
    prior: Prior,
    options: SolventOptions,
    run: Callable[..., Iterable[Population]] = map,
    progress: Callable[[Sequence[Population], SolventGeneration], None] | None = None,
    start: tuple[Sequence[Population], Sequence[SolventGeneration]] | None = None,
) -> SolventResult:
    """Evolve envelopes and phases until the fittest passes its judgement, or the budget is spent.

    `run` is `map`, or an executor's: the result does not depend on it. `start` is the islands that
    `progress` was last given, with all the records up to then.
    """
    deadline = time.monotonic() + options.max_seconds
    problem = _Problem(_amplitudes(prior), options)
    genome = _genome(problem)
    judge = Judge(problem.amplitudes, genome.protein_fraction, genome.d_min)
    islands, records = (list(start[0]), list(start[1])) if start else ([], [])
    last = np.inf if options.max_generations is None else options.max_generations
    judgement = None
    with threadpool_limits(1):
        while not records or not (
            records[-1].solved or records[-1].generation >= last or time.monotonic() > deadline
        ):
            founding = not records or _has_stalled(records)
            before = [None] * options.n_islands if founding else migrate(islands)
            advance = partial(_advance, problem, len(records))
            islands = list(run(advance, range(options.n_islands), before))
            record, judgement = _describe(genome, judge, islands, founding)
            records.append(record)
            if progress:
                progress(islands, record)
        judgement = judgement or _describe(genome, judge, islands, False)[1]
        phases = phase_all_data(prior, judgement, genome.protein_fraction)
    _genome.cache_clear()
    return SolventResult(*phases, judgement, records)


def _amplitudes(prior: Prior) -> Amplitudes:
    measured = prior.data.reflections
    symmetry, d_min = measured.symmetry, max(FINEST_D_MIN, measured.d_spacing.min())
    possible = 2.1 * symmetry.cell.volume / d_min**3 / len(symmetry.operations)
    if possible > MOST_REFLECTIONS:
        raise InfophaseError(
            f"this cell has about {possible:,.0f} reflections to {d_min:.1f} A, and blind phasing "
            f"takes at most {MOST_REFLECTIONS:,}: check the unit cell, or raise d_min."
        )
    usable = (measured.d_spacing >= d_min) & (measured.d_spacing < max(25, 3 * d_min))
    if (count := np.count_nonzero(usable & ~prior.outlier)) < FEWEST_REFLECTIONS:
        raise InfophaseError(
            f"only {count} usable reflections lie below {d_min:.1f} A, and mode=solvent needs "
            f"{FEWEST_REFLECTIONS}: widen d_min and d_max, or use mode=envelope."
        )
    return Amplitudes.of(prior, FINEST_D_MIN)


@lru_cache(maxsize=1)
def _genome(problem: _Problem) -> SolventGenome:
    return SolventGenome(problem.amplitudes, problem.options.solvent_fraction)


def _survive(parents: Population, children: Population) -> Population:
    return keep_fittest(Population(parents.genomes, parents.fitness - _AGEING), children)


def _has_stalled(records: Sequence[SolventGeneration]) -> bool:
    """A population can settle on a wrong envelope, and then only new founders help."""
    foundings = [record.generation for record in records if record.founded]
    fitness = [record.best_fitness for record in records[foundings[-1] :]]
    patience = _PATIENCE + _MORE_PATIENCE * (len(foundings) - 1)
    return (
        len(fitness) > patience and max(fitness[-patience:]) < max(fitness[:-patience]) + _ADVANCE
    )


def _advance(
    problem: _Problem, generation: int, island: int, last: Population | None
) -> Population:
    """One island's next generation: new founders, if it has no last one."""
    genome, size = _genome(problem), problem.options.population_size
    seed = island_seed(problem.options.seed, island)
    engine = Engine(genome, genome.fitness, genome.refine, _survive, size, 3, 2 * size // 3, seed)
    with threadpool_limits(1):
        if last is not None:
            return engine.step(last)
        rng = engine.generator(generation)
        founders = engine.refine(genome.random(size, rng), rng)
        return Population(founders, genome.fitness(founders), generation)


def _describe(
    genome: SolventGenome, judge: Judge, islands: Sequence[Population], founded: bool
) -> tuple[SolventGeneration, Judgement]:
    """The generation's record, and the judgement of the individual that selection favours most."""
    genomes = np.concatenate([island.genomes for island in islands])
    fitness = genome.fitness(genomes)
    row = np.concatenate([island.fitness for island in islands]).argmax()
    judgement = judge(genomes[row]["factors"], genomes[row]["envelope"])
    record = SolventGeneration(
        islands[0].generation,
        float(fitness.max()),
        float(fitness.mean()),
        float(1 - genome.correlations(np.delete(genomes, row), genomes[row]).mean()),
        judgement.extended.intensity_cc,
        judgement.extended.skew_cc,
        judgement.solved,
        founded,
    )
    return record, judgement
