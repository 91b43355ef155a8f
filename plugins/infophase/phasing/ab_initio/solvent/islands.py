"""One generation of one island of the blind search, and when an island starts afresh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from infophase.core.arrays import Complexes, Floats
from infophase.phasing.ab_initio.solvent.crystal import AMPLE_Z, CONCLUSIVE_Z, SAME_MAP, Phased
from infophase.phasing.ab_initio.solvent.genome import SolventGenome
from infophase.phasing.ab_initio.solvent.judgement import REFOUND_CC, SolventGeneration, Status
from infophase.phasing.ab_initio.solvent.oligomer.attempts import Attempts
from infophase.phasing.control import Budget
from infophase.phasing.engine import Genomes, Population

# These are empirical. They decide how soon a solution is found, and not what counts as one.
_AGEING = 0.02  # of its fitness, lost each generation: a lucky parent must not stay for ever
_ADVANCE = 0.03  # the rise in the best fitness that counts as progress
_PATIENCE, _MORE_PATIENCE = 3, 0.5  # generations without it before new founders; more each time
_FEWEST_FOUNDERS, _MORE_FOUNDERS, _MOST_FOUNDERS = 4, 6, 16  # envelopes tried; more each time
_N_CHALLENGERS = 4
_N_FED_BACK, _NEW_MAP = 2, 0.5  # in each generation; the correlation below which a map is new


@dataclass(frozen=True)
class Founding:
    turn: int = 0  # how many there have been, besides those that were to confirm a candidate
    group: int | None = None  # of the candidate, if this one is to

    @classmethod
    def after(
        cls, records: Sequence[SolventGeneration], candidates: Sequence[Genomes]
    ) -> "Founding":
        """A candidate gets one founding in its own space group, and then the others have theirs."""
        n_turns, confirming = 0, False
        for record, following in zip(
            records, [*(one.founded for one in records[1:]), True], strict=False
        ):
            if following:
                confirming = record.status == Status.CANDIDATE and not confirming
                n_turns += not confirming
        return cls(n_turns, int(candidates[-1]["group"]) if confirming else None)


@dataclass(frozen=True)
class Island:
    genome: SolventGenome
    number: int
    size: int
    budget: Budget

    def founded(self, last: Population | None, founding: Founding, rng: Generator) -> Population:
        """From the best of some new envelopes. They owe nothing to the last population.

        On even turns they grow in the coarse band, and the space groups compete. On odd ones they
        grow in the fine band, and each group has a turn to itself.
        """
        turn, found, failed = founding.turn + self.number, {}, {}
        generation = last.generation + 1 if last else 0
        if last and founding.group is None:
            best = last.genomes[last.best]
            failed[int(best["group"])] = self.genome.envelope(best)
        count = min(_FEWEST_FOUNDERS + _MORE_FOUNDERS * turn, _MOST_FOUNDERS)
        groups: Sequence[int] = range(len(self.genome.crystals))
        if founding.group is not None:
            groups = [founding.group]
        elif turn % 2:
            groups = [turn // 2 % len(groups)]
        crystals = self.genome.crystals
        grown = {group: crystals[group].grown(rng) for group in crystals[0].in_time(groups)}
        group = max(grown, key=lambda one: grown[one].gain)
        phased = crystals[group].at_once(grown[group], rng)
        if phased and self.genome.is_plausible(child := self.genome.of(group, phased)):
            return self._all_alike(child, generation)
        count = max(count // len(groups), _FEWEST_FOUNDERS)
        for group in crystals[0].in_time(list(grown)):
            refiner = crystals[group].fine if turn % 2 else crystals[group].coarse
            found[group] = crystals[group].founded(
                count, grown[group].envelope, refiner, failed.get(group), rng
            )
        group = max(found, key=lambda one: found[one][1])
        return self._bred(group, found[group][0], [], np.zeros(0), generation, rng)

    def next(self, last: Population, rng: Generator) -> Population:
        order = np.argsort(-last.fitness, kind="stable")
        parents = self.genome.mates(last.genomes[order], last.genomes[order[0]])
        elite = parents[: max(1, self.size // 3)]
        aged = (1 - _AGEING) * last.fitness[order[: len(elite)]]
        if self.genome.has_helices(parents[0]):
            return self._challenged(parents[0], last.generation + 1, rng)
        group, envelope = int(parents[0]["group"]), self.genome.mean_envelope(parents)
        return self._bred(group, envelope, elite, aged, last.generation + 1, rng)

    def with_helices(self, population: Population) -> Population:
        """Its two fittest new maps are grown again from their helices, where that gains more.

        Children often repeat a wrong map that has been tried, so unlike ones come first. Nothing
        delays the judging of a map that has its helices, or of a first one that is conclusive.
        """
        genome, genomes, fitness = self.genome, population.genomes.copy(), population.fitness.copy()

        def priority(one: Genomes) -> tuple[bool, float]:
            tried = genomes[genomes["helix_z"] != 0]
            return all(genome.correlation(one, old) < _NEW_MAP for old in tried), float(one["gain"])

        for _ in range(_N_FED_BACK):
            best, untried = genomes[genomes["gain"].argmax()], genomes[genomes["helix_z"] == 0]
            is_ready = population.generation == 0 and genome.is_conclusive(best)
            if is_ready or genome.has_helices(best) or self.budget.expired or not len(untried):
                break
            parent = max(untried, key=priority)
            rows = genomes["gain"] == parent["gain"]  # a population can hold a map more than once
            genomes[rows] = child = self._fed_back(parent)
            if child["gain"] > parent["gain"]:
                fitness[rows] = child["gain"]
        return Population(genomes, fitness, population.generation)

    def with_oligomer(
        self, population: Population, attempts: Attempts, group: int | None, rng: Generator
    ) -> Population:
        """A plausible map that NCS gives takes the place of its last child.

        A first generation that has a plausible map of its own is judged without this delay.
        """
        genome, genomes = self.genome, population.genomes
        is_early = population.generation == 0
        if self.budget.expired or (
            is_early and genome.is_plausible(genomes[genomes["gain"].argmax()])
        ):
            return population
        found = attempts.made(population.generation + self.number, group, rng)
        if found is None or not genome.is_plausible(newcomer := genome.of(*found)):
            return population
        genomes, fitness = genomes.copy(), population.fitness.copy()
        genomes[-1], fitness[-1] = newcomer, newcomer["gain"]
        return Population(genomes, fitness, population.generation)

    def _fed_back(self, parent: Genomes) -> Genomes:
        genome, child = self.genome, parent.copy()
        crystal, factors = genome.crystal(parent), genome.factors(parent)
        found = crystal.fed_back(factors, genome.envelope(parent), float(parent["gain"]))
        if found.better:
            is_same = crystal.is_same(factors, found.better.posterior.mean)
            phased = Phased(found.better, float(parent["skew_cc"]) * is_same)
            child = genome.of(int(parent["group"]), phased)
        child["helix_z"] = np.nan if found.helix_z is None else found.helix_z
        return child

    def _challenged(self, parent: Genomes, generation: int, rng: Generator) -> Population:
        """A map that has helices, and children that have its envelope but not its phases.

        If it is right, they find it again. If it only fits the helices, they gain more than it.
        """
        genome, crystal, group = self.genome, self.genome.crystal(parent), int(parent["group"])
        envelope = genome.envelope(parent)
        phased = [crystal.phased(envelope, rng) for _ in crystal.in_time(range(_N_CHALLENGERS))]
        joint = crystal.synchronised([one.refined.posterior.mean for one in phased], envelope)
        children = [genome.of(group, one) for one in (replace(joint, skew_cc=0), *phased)]
        rivals = np.array([parent, *children])
        likeness = np.array([genome.correlation(parent, one) for one in rivals])
        same = likeness >= REFOUND_CC
        rivals["helix_z"][same], rivals["refound_cc"][same] = parent["helix_z"], likeness[1:].max()
        rivals["skew_cc"][same] = rivals["skew_cc"][same].max()
        rivals = np.resize(rivals[np.argsort(-rivals["gain"], kind="stable")], self.size)
        return Population(rivals, rivals["gain"].copy(), generation)

    def _all_alike(self, child: Genomes, generation: int) -> Population:
        return Population(np.full(self.size, child), np.full(self.size, child["gain"]), generation)

    def _bred(
        self,
        group: int,
        envelope: Complexes,
        elite: list[Genomes],
        aged: Floats,
        generation: int,
        rng: Generator,
    ) -> Population:
        """Children that inherit only the envelope, then one that has the phases of all."""
        genome, crystal = self.genome, self.genome.crystals[group]
        n_kept, children = max(1, self.size // 3), list[Genomes]()
        while len(children) < self.size - n_kept:
            children.append(child := genome.of(group, crystal.phased(envelope, rng)))
            is_enough = genome.is_plausible(child) and genome.skew_z(child) >= AMPLE_Z
            if self.budget.expired or (is_enough and not elite):
                return self._all_alike(child, generation)
            if len(elite + children) > 1 and max(map(genome.skew_z, children)) >= CONCLUSIVE_Z:
                break
            weight = 1 / (len(children) + (self.size if elite else 1))
            envelope = crystal.band.unit_envelope(
                envelope + weight * (genome.envelope(child) - envelope)
            )

        mates = [*elite, *children]
        joint = crystal.synchronised([*map(genome.factors, mates)], genome.mean_envelope(mates))
        rivals = np.array([genome.of(group, joint), *mates])
        rivals["skew_cc"][0] = 0  # its parents' skewness was enforced, so it proves nothing
        fitness = rivals["gain"].copy()
        fitness[1 : 1 + len(elite)] = aged
        kept = np.argsort(-fitness, kind="stable")[:n_kept]
        for row in kept:
            alike = [one for one in mates if genome.correlation(one, rivals[row]) >= SAME_MAP]
            rivals["skew_cc"][row] = max((one["skew_cc"] for one in alike), default=0)
        rows = np.resize([*kept, *range(1 + len(elite), len(rivals))], self.size)
        return Population(rivals[rows], fitness[rows], generation)


def since_founders(records: Sequence[SolventGeneration]) -> Sequence[SolventGeneration]:
    return records[max((one.generation for one in records if one.founded), default=0) :]


def needs_founders(records: Sequence[SolventGeneration]) -> bool:
    """At the start, to confirm a candidate, or when the maps have stopped improving."""
    if not records or records[-1].status == Status.CANDIDATE:
        return True
    if records[-1].status == Status.PLAUSIBLE:
        return False
    fitness = [record.best_fitness for record in since_founders(records)]
    patience = int(_PATIENCE + _MORE_PATIENCE * (sum(record.founded for record in records) - 1))
    earlier = max(fitness[:-patience], default=-np.inf)
    return len(fitness) > patience and max(fitness[-patience:]) < earlier + _ADVANCE * abs(earlier)
