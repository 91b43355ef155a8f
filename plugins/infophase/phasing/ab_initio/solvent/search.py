"""Mode `solvent`: phases for a crystal of high solvent content, from its amplitudes alone.

Islands of molecular envelopes and maps evolve, and the best map of each generation is tested
blind. One that passes only narrowly is kept as a candidate, and is a solution once a
population with new founders has found the same.
"""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from infophase.core.errors import InfophaseError
from infophase.core.phases import PhasedMap
from infophase.core.reflections import in_space_group
from infophase.phasing.ab_initio.solvent.crystal import Crystal
from infophase.phasing.ab_initio.solvent.genome import SolventGenome
from infophase.phasing.ab_initio.solvent.islands import (
    Founding,
    Island,
    needs_founders,
    since_founders,
)
from infophase.phasing.ab_initio.solvent.judgement import (
    SolventGeneration,
    Status,
    confirming_cc,
    doubtful_map,
    search_checks,
    whole_map,
)
from infophase.phasing.ab_initio.solvent.oligomer.attempts import Attempts
from infophase.phasing.control import UNLIMITED, Budget, Control, SearchState
from infophase.phasing.density.improve import NEXT_STEP, ImproveFigures
from infophase.phasing.density.ncs.search import NcsFigures
from infophase.phasing.engine import Genomes, Population
from infophase.phasing.islands import island_seed, migrate
from infophase.phasing.result import Phasing
from infophase.phasing.verdict import Check, Confidence, Verdict
from infophase.wilson.prior import Prior
from infophase.wilson.screw_axes import plausible_space_groups

FEWEST_REFLECTIONS, MOST_REFLECTIONS = 300, 1_000_000
_COUNTED_D_MIN = 3.3  # A: the limit to which they are counted
_USUAL_SOLVENT_FRACTION = 0.72  # it serves for any crystal that can be solved


@dataclass(frozen=True)
class SolventOptions:
    solvent_fraction: float | None = None
    population_size: int = 6  # of each island
    n_islands: int = 1


@dataclass(frozen=True)
class SolventFigures:
    """Of the generation that the map comes from."""

    intensity_cc: float
    skew_cc: float
    skew_z: float
    helix_z: float | None
    refound_cc: float | None
    independent_cc: float | None
    solvent_fraction: float | None  # as given, or else of a solved map
    ncs: NcsFigures | None = None


_State = SearchState[SolventGeneration]
_KEPT = Status.CANDIDATE, Status.SOLVED  # these generations add to the state's candidates


@dataclass(frozen=True)
class _Problem:
    """What a worker is sent. Its identity lets the worker keep the transforms that it has made."""

    prior: Prior = field(compare=False)
    options: SolventOptions = field(compare=False)
    seed: int
    budget: Budget = field(compare=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)


def phase_by_solvent(
    prior: Prior,
    options: SolventOptions,
    control: Control = UNLIMITED,
    run: Callable[..., Iterable[Population]] = map,
) -> Phasing[SolventFigures]:
    """Evolve envelopes and phase them, until there is blind evidence of a solution, or no budget.

    `run` is `map`, or an executor's: the result does not depend on it.
    """
    _check_size(prior)
    problem = _Problem(prior, options, control.seed, control.budget)
    genome = _genome(problem)
    finished: list[Phasing[ImproveFigures]] = []

    def passes_as_a_map(best: Genomes, found_twice: bool, budget: Budget = control.budget) -> bool:
        crystal, factors, envelope = (
            genome.crystal(best),
            genome.factors(best),
            genome.envelope(best),
        )
        if not best["gain"]:  # an older checkpoint's map is coarser
            refined = crystal.rephased(factors)
            factors, envelope = refined.posterior.mean, refined.envelope
        finished[:] = [
            whole_map(crystal, factors, envelope, options.solvent_fraction, budget, found_twice)
        ]
        return finished[0].solved

    def step(state: _State) -> _State:
        founding = needs_founders(state.records)
        before: Sequence[Population | None] = state.islands if founding else migrate(state.islands)
        before = before or [None] * options.n_islands
        plan = Founding.after(state.records, state.candidates) if founding else None
        next_generation = partial(_advance, problem, len(state.records), plan)
        islands = list(run(next_generation, range(options.n_islands), before))
        if state.records and control.budget.expired:  # a generation that was cut short is dropped
            return state
        judged = _judged(genome, replace(state, islands=islands), founding, passes_as_a_map)
        if not control.budget.expired or judged.records[-1].status == Status.SOLVED:
            return judged
        return state if state.records else _cut_short(judged)

    with threadpool_limits(1):
        control = replace(control, start=_resumable(genome, control.start))
        state = control.run(step, lambda state: state.records[-1].status == Status.SOLVED)
        source = ([one for one in state.records if one.status in _KEPT] or state.records)[-1]
        best = state.candidates[-1] if state.candidates else _best_map(state)
        if source.status == Status.SOLVED and not finished:  # it has been resumed
            passes_as_a_map(best, True, Budget())
    _genome.cache_clear()
    _attempts.cache_clear()

    crystal = genome.crystal(best)
    skew_z = crystal.skew_z(source.skew_cc)
    checks = search_checks(source, skew_z) + _group_checks(genome, best, source)
    if source.status == Status.SOLVED and not best["gain"]:  # by an older release's own tests
        checks = checks[1:]
    figures = SolventFigures(
        source.intensity_cc,
        source.skew_cc,
        skew_z,
        source.helix_z,
        source.refound_cc,
        source.independent_cc,
        options.solvent_fraction,
    )
    phases: PhasedMap
    if source.status == Status.SOLVED:
        phases, of_map = finished[0], finished[0].evidence
        checks += finished[0].verdict.checks
        figures = replace(figures, solvent_fraction=of_map.solvent_fraction, ncs=of_map.ncs)
    else:
        phases = doubtful_map(crystal, genome.factors(best))
    return Phasing(
        phases.reflections,
        phases.centroid,
        phases.coefficients,
        verdict=Verdict.of(checks, NEXT_STEP),
        evidence=figures,
        state=state,
        probabilities=finished[0].probabilities if source.status == Status.SOLVED else None,
    )


def _check_size(prior: Prior) -> None:
    measured = prior.data.reflections
    d_min = max(_COUNTED_D_MIN, measured.d_spacing.min())
    possible = measured.symmetry.estimated_count(d_min)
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


@lru_cache(maxsize=1)
def _genome(problem: _Problem) -> SolventGenome:
    prior, budget = problem.prior, problem.budget
    fraction = problem.options.solvent_fraction or _USUAL_SOLVENT_FRACTION
    own = prior.reflections.symmetry
    groups = plausible_space_groups(prior)
    groups.sort(key=lambda one: one != own)
    return SolventGenome(
        [Crystal(in_space_group(prior, one.symbol), fraction, budget) for one in groups]
    )


@lru_cache(maxsize=1)
def _attempts(problem: _Problem) -> Attempts:
    return Attempts(_genome(problem).crystals, problem.options.solvent_fraction)


def _advance(
    problem: _Problem,
    generation: int,
    founding: Founding | None,
    number: int,
    last: Population | None,
) -> Population:
    """One island's next generation: new founders, or children of its last one."""
    size = problem.options.population_size
    island = Island(_genome(problem), number, size, problem.budget)
    rng = np.random.default_rng([island_seed(problem.seed, number), generation])
    with threadpool_limits(1):
        if founding:
            bred, group = island.founded(last, founding, rng), founding.group
        else:
            assert last is not None
            bred, group = island.next(last, rng), None
        return island.with_oligomer(island.with_helices(bred), _attempts(problem), group, rng)


def _cut_short(state: _State) -> _State:
    """A first generation must give a map, but is not to be resumed. Its fitness says so."""
    islands = [replace(one, fitness=np.full(len(one), np.nan)) for one in state.islands]
    return replace(state, islands=islands)


def _resumable(genome: SolventGenome, state: _State) -> _State:
    if any(np.isnan(island.fitness).any() for island in state.islands):
        return SearchState()
    islands = [replace(one, genomes=genome.migrated(one.genomes)) for one in state.islands]
    candidates = genome.migrated(np.array(state.candidates)) if state.candidates else ()
    return SearchState(islands, state.records, list(candidates))


def _best_map(state: _State) -> Genomes:
    genomes = np.concatenate([island.genomes for island in state.islands])
    return genomes[genomes["gain"].argmax()]


def _group_checks(genome: SolventGenome, best: Genomes, source: SolventGeneration) -> list[Check]:
    symbols = [one.prior.reflections.symmetry.symbol for one in genome.crystals]
    if len(symbols) == 1 or source.status != Status.SOLVED:
        return []
    own = symbols.pop(best["group"])
    statement = (
        f"Its screw axes are those of {own}, though the absences also allow {', '.join(symbols)}."
    )
    return [Check(Confidence.SOLVED, statement)]


def _judged(
    genome: SolventGenome,
    state: _State,
    founded: bool,
    passes_as_a_map: Callable[[Genomes, bool], bool],
) -> _State:
    """The state with a record of its new generation, and any new candidate."""
    best = _best_map(state)
    status = Status.PLAUSIBLE if genome.is_plausible(best) else Status.SEARCHING
    earlier = [] if founded else [record.status for record in since_founders(state.records)]
    n_chances = 2 if genome.has_helices(best) else 1  # for its children to confirm it
    if status == Status.PLAUSIBLE and earlier.count(Status.PLAUSIBLE) >= n_chances:
        status = Status.CANDIDATE
    agreement, found_twice = None, False
    if state.candidates:
        nearest = max(state.candidates, key=lambda one: genome.correlation(one, best))
        agreement = genome.correlation(nearest, best)
        if agreement >= confirming_cc(len(state.candidates)):
            found_twice, best["skew_cc"] = True, max(best["skew_cc"], nearest["skew_cc"])
    if (genome.is_conclusive(best) or found_twice) and passes_as_a_map(best, found_twice):
        status = Status.SOLVED

    genomes = np.concatenate([island.genomes for island in state.islands])
    fitness = genomes["gain"]
    likeness = [genome.correlation(one, best) for one in np.delete(genomes, fitness.argmax())]
    record = SolventGeneration(
        len(state.records),
        float(fitness.max()),
        float(fitness.mean()),
        float(1 - np.mean(likeness)),
        float(best["intensity_cc"]),
        float(best["skew_cc"]),
        agreement,
        status,
        founded,
        float(best["helix_z"]) if best["helix_z"] > 0 else None,
        float(best["refound_cc"]) or None,
    )
    kept = [best] if status in _KEPT else []
    return SearchState(state.islands, [*state.records, record], [*state.candidates, *kept])
