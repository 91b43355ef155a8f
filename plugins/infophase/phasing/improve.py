"""Mode `improve`: better and further phases, with the starting ones kept as a prior."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from infophase.core.arrays import Bools, Complexes, Floats
from infophase.core.errors import InfophaseError
from infophase.core.reflections import Intensities, Reflections
from infophase.phasing.engine import Engine, Genomes, Population, keep_fittest
from infophase.phasing.modification import Modifier
from infophase.phasing.phase_evidence import Belief, PhaseEvidence
from infophase.wilson.prior import Prior

_POPULATION, _CHILDREN, _TOURNAMENT = 4, 2, 3
_N_CYCLES = 5  # of density modification, for each child
_FOUNDERS_SOLVENT = (0.35, 0.75)  # the range that the founders span, if it is not given
_SOLVENT_RANGE = (0.1, 0.92)
_RADIUS_RANGE = (2.0, 8.0)  # A
_WITHHELD, _WITHHELD_RANGE = 0.08, (250, 2000)  # reflections kept back to test the result
_TRUSTS = np.linspace(0, 1, 26)
_PROGRESS = 1.02  # a fitness this many times the best of two generations before is an advance
_MOST_GENERATIONS = 25
_FEWEST_REFLECTIONS = 200
_SOLVED_FOM, _SOLVED_AGREEMENT, _SOLVED_Z, _SOLVED_SKEWNESS = 0.55, 0.5, 4.0, 0.1


@dataclass(frozen=True)
class ImproveOptions:
    solvent_fraction: float | None = None  # None to estimate it
    max_seconds: float = 600.0
    max_generations: int | None = None


@dataclass(frozen=True)
class PhaseGeneration:
    generation: int
    best_fitness: float  # nats
    mean_fitness: float
    diversity: float  # one less the mean correlation with the fittest
    solvent_fraction: float  # of the fittest, as is the rest
    mean_fom: float
    free_agreement: float


@dataclass(frozen=True, eq=False)
class Improvement:
    """Phases for the data's reflections, and the blind evidence for them."""

    reflections: Reflections
    phase: Floats  # radians
    fom: Floats
    coefficients: Complexes  # of the best map, on the scale of the data's amplitudes
    hl: Floats  # (n, 4): the starting probabilities times those from the map
    start_fom: Floats
    solvent_fraction: float
    llg: float  # nats gained by the map's prediction of the data
    free_agreement: float  # the mean cosine of the predicted phases' error, from withheld ones
    free_z: float  # the same over its standard error
    skewness: float
    generations: list[PhaseGeneration]

    @property
    def mean_fom(self) -> float:
        return float(self.fom.mean())

    @property
    def doubts(self) -> list[str]:
        """Each test that the map fails."""
        confirmed = self.free_agreement >= _SOLVED_AGREEMENT and self.free_z >= _SOLVED_Z
        tests = {
            "the map does not predict the withheld phases well": not confirmed,
            "the figure of merit is low": self.mean_fom < _SOLVED_FOM,
            "the density is not skewed as a protein's is": self.skewness < _SOLVED_SKEWNESS,
        }
        return [doubt for doubt, failed in tests.items() if failed]

    @property
    def solved(self) -> bool:
        return not self.doubts

    @property
    def verdict(self) -> str:
        figures = (
            f"mean FOM {self.mean_fom:.2f}, agreement with withheld phases "
            f"{self.free_agreement:.2f} at {self.free_z:.0f} sigma"
        )
        if self.solved:
            return f"Solved: the map should be interpretable ({figures})."
        return f"Not solved: {'; '.join(self.doubts)} ({figures})."


def improve_phases(
    data: Intensities,
    prior: Prior,
    start_hl: Floats,
    options: ImproveOptions | None = None,
    seed: int = 0,
    progress: Callable[[PhaseGeneration], None] | None = None,
    start: Population | None = None,
    save: Callable[[Population], None] | None = None,
    partial: Complexes | None = None,
) -> Improvement:
    """Evolve density-modified phases and their envelope until the likelihood stops rising.

    `start_hl` is (n, 4), zero where nothing is known. `partial` is a known part of the normalised
    structure factors, such as heavy atoms, whose phase information `start_hl` does not hold.
    """
    options = options or ImproveOptions()
    deadline = time.monotonic() + options.max_seconds
    if len(data) < _FEWEST_REFLECTIONS or not start_hl.any():
        raise InfophaseError(
            f"Improving phases needs {_FEWEST_REFLECTIONS} reflections, and starting phases for "
            "some of them: check the phase columns and the resolution limits."
        )
    evidence = PhaseEvidence.of(prior, start_hl, partial)
    withheld = _withhold(evidence, seed)
    working = evidence.without(withheld)
    genome = _PhaseGenome(working, options.solvent_fraction)
    engine = Engine(
        genome,
        genome.fitness,
        genome.refine,
        keep_fittest,
        _POPULATION,
        _TOURNAMENT,
        _CHILDREN,
        seed,
    )
    last = _MOST_GENERATIONS if options.max_generations is None else options.max_generations
    generations: list[PhaseGeneration] = []
    for population in engine.evolve(start):
        best = population.genomes[population.best]
        agreement, free_z = _free_agreement(evidence, best["prediction"], withheld)
        generations.append(genome.describe(population, len(data), agreement))
        if progress is not None:
            progress(generations[-1])
        if save is not None:
            save(population)
        if (
            _has_converged(generations)
            or population.generation >= last
            or time.monotonic() > deadline
        ):
            break

    final = genome.modified(evidence, best, engine.generator(population.generation, stream=1))
    trust = _trust(evidence, working.belief(best["prediction"]), withheld)
    belief, rows = evidence.discounted(evidence.belief(final), trust), slice(len(data))
    first, second = (evidence.first + belief.concentration)[rows], evidence.second[rows]
    return Improvement(
        data.reflections,
        np.angle(belief.centroid[rows]),
        np.abs(belief.centroid[rows]),
        belief.mean[rows] * np.sqrt(prior.expected),
        np.column_stack([first.real, first.imag, second.real, second.imag]),
        np.abs(evidence.belief(evidence.partial).centroid[rows]),
        options.solvent_fraction or genome.modifier.flat_fraction(evidence, belief.mean),
        generations[-1].best_fitness,
        agreement,
        free_z,
        genome.modifier.skewness(evidence, belief.mean),
        generations,
    )


def _withhold(evidence: PhaseEvidence, seed: int) -> Bools:
    """A random few of the reflections that have a starting phase."""
    phased = np.flatnonzero(np.abs(evidence.start_centroid) > 1e-3)
    phased = phased[np.lexsort(evidence.reflections.hkl[phased].T)]
    count = min(int(np.clip(_WITHHELD * len(phased), *_WITHHELD_RANGE)), len(phased) // 4)
    withheld = np.zeros(len(evidence.reflections), dtype=bool)
    withheld[np.random.default_rng(seed).choice(phased, count, replace=False)] = True
    return withheld


def _free_agreement(
    evidence: PhaseEvidence, prediction: Complexes, withheld: Bools
) -> tuple[float, float]:
    """The mean cosine of the predicted phases' error, and its Z-score.

    A starting centroid c, if honest, has <c . true direction> = <|c|^2>, which sets the scale.
    """
    centroid = evidence.start_centroid[withheld]
    products = (centroid * np.exp(-1j * np.angle(prediction[withheld]))).real
    if not products.any():
        return 0.0, 0.0
    agreement = products.sum() / np.sum(np.abs(centroid) ** 2)
    return float(np.clip(agreement, -1, 1)), float(products.sum() / np.linalg.norm(products))


def _trust(evidence: PhaseEvidence, tested: Belief, withheld: Bools) -> float:
    """The share of a prediction that the withheld reflections bear out: its posterior mean."""
    trials = (evidence.discounted(tested, trust) for trust in _TRUSTS)
    gains = np.array([trial.log_likelihood[withheld].sum() for trial in trials])
    return float(np.average(_TRUSTS, weights=np.exp(gains - gains.max())))


def _has_converged(generations: list[PhaseGeneration]) -> bool:
    return (
        len(generations) > 3
        and generations[-1].best_fitness < _PROGRESS * generations[-3].best_fitness + 1
    )


class _PhaseGenome:
    """An individual is a prediction of every structure factor, and the envelope that made it.

    The starting phases fix the origin and the hand, so there is nothing to align.
    """

    def __init__(self, evidence: PhaseEvidence, solvent_fraction: float | None) -> None:
        self._evidence, self._solvent_fraction = evidence, solvent_fraction
        self.modifier = Modifier(evidence.reflections)
        self._null = evidence.belief(evidence.partial).log_likelihood.sum()
        genes = [("solvent_fraction", float), ("radius", float)]
        self._dtype = np.dtype([("prediction", np.complex64, len(evidence.partial)), *genes])

    def random(self, count: int, rng: Generator) -> Genomes:
        genomes = np.zeros(count, self._dtype)
        genomes["prediction"] = self._evidence.partial
        genomes["solvent_fraction"] = self._solvent_fraction or np.linspace(
            *_FOUNDERS_SOLVENT, count
        )
        usual = max(3.5, 1.3 * self._evidence.reflections.d_spacing.min())
        genomes["radius"] = usual * np.exp(0.1 * rng.normal(size=count))
        return genomes

    def align(self, moving: Genomes, fixed: Genomes) -> Genomes:
        return moving

    def cross(self, first: Genomes, second: Genomes, rng: Generator) -> Genomes:
        """A blend that leans to the fitter parent."""
        children, share = first.copy(), rng.uniform(0, 0.5, len(first))
        for gene in self._dtype.names or ():
            children[gene] += (share * (second[gene] - first[gene]).T).T
        return children

    def mutate(self, genomes: Genomes, rng: Generator) -> Genomes:
        """Change the envelope, with successive children on opposite sides of their parents."""
        mutants, side = genomes.copy(), (-1) ** np.arange(len(genomes))
        radius = mutants["radius"] * np.exp(rng.normal(-0.08, 0.15, len(mutants)))
        mutants["radius"] = np.clip(radius, *_RADIUS_RANGE)
        if self._solvent_fraction is None:
            moved = mutants["solvent_fraction"] + side * rng.uniform(0.01, 0.07, len(mutants))
            mutants["solvent_fraction"] = np.clip(moved, *_SOLVENT_RANGE)
        return mutants

    def refine(self, genomes: Genomes, rng: Generator) -> Genomes:
        refined = genomes.copy()
        for genome in refined:
            genome["prediction"] = self.modified(self._evidence, genome, rng)
        return refined

    def modified(self, evidence: PhaseEvidence, genome: Genomes, rng: Generator) -> Complexes:
        """The individual's prediction after some cycles of density modification."""
        prediction = genome["prediction"]
        envelope = float(genome["solvent_fraction"]), float(genome["radius"])
        for _ in range(_N_CYCLES):
            prediction = self.modifier.cycle(evidence, prediction, *envelope, rng)
        return prediction

    def fitness(self, genomes: Genomes) -> Floats:
        beliefs = map(self._evidence.belief, genomes["prediction"])
        return np.array([belief.log_likelihood.sum() for belief in beliefs]) - self._null

    def describe(
        self, population: Population, n_measured: int, agreement: float
    ) -> PhaseGeneration:
        predictions = population.genomes["prediction"]
        unit = predictions / np.linalg.norm(predictions, axis=1)[:, None]
        centroid = self._evidence.belief(predictions[population.best]).centroid
        return PhaseGeneration(
            population.generation,
            float(population.fitness.max()),
            float(population.fitness.mean()),
            float(1 - (unit @ unit[population.best].conj()).real.mean()),
            float(population.genomes["solvent_fraction"][population.best]),
            float(np.abs(centroid[:n_measured]).mean()),
            agreement,
        )
