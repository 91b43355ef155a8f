"""The data in one space group, and how an envelope is found and phased there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from infophase.core.arrays import Complexes
from infophase.crystal.alignment import Aligner
from infophase.phasing.ab_initio.solvent.bands import fine_band, growing_bands, search_bands
from infophase.phasing.ab_initio.solvent.feedback import HelixFeedback
from infophase.phasing.ab_initio.solvent.refinement import Refined, Refiner
from infophase.phasing.ab_initio.solvent.synchronisation import Synchroniser
from infophase.phasing.control import Budget
from infophase.wilson.prior import Prior

# Of `skew_z`. Wrong maps scatter about 0 with a standard deviation of about 4.
PLAUSIBLE_Z, CONCLUSIVE_Z = 7.0, 12.0
AMPLE_Z = 15.0  # a map that reaches this needs no siblings to improve it
SAME_MAP = 0.6  # the correlation of two maps that have found the same thing
_AMPLE_INTENSITY_CC = 0.85
_PROBE_WEIGHT = 0.3  # in the envelope
_HANDICAP, _SAME_KIND = 0.08, (0.6, 0.8)  # of its gain; the correlations across which that sets in
_N_GROWN, _N_RUNS, _N_RIVALS, _N_RELAXATIONS, _N_ATTEMPTS = 3, 8, 2, 2, 3
_START_SIGMA_A = np.float32(0.4)  # of synchronised phases
_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Phased:
    refined: Refined
    skew_cc: float  # how protein-like the synchronised phases were, before they were refined


class Crystal:
    """Once the budget has expired, each method does the least that gives a result."""

    def __init__(self, prior: Prior, solvent_fraction: float, budget: Budget) -> None:
        self.prior, self.solvent_fraction, self.budget = prior, solvent_fraction, budget
        coarse, self.band = search_bands(prior, solvent_fraction)
        self.coarse = Refiner(coarse, solvent_fraction)
        self.fine = Refiner(self.band, solvent_fraction)
        reflections = self.band.evidence.reflections
        self.envelope_aligner = Aligner(self.band.coarse.reflections, sign=False)
        self.phase_aligner = Aligner(reflections, sign=False)
        self._synchronise = Synchroniser(reflections)

    def grown(self, rng: Generator) -> Refined:
        """The best of a few coarse maps that have grown outwards from the lowest resolution.

        They have few patches. With very much solvent, they have only one.
        """
        found = []
        for _ in self.in_time(range(_N_GROWN)):
            refined = None
            for refiner in self._growing:
                refined = refiner.grown(refined, rng)
            found += [refined] if refined else []
        return max(found, key=lambda one: one.gain)

    def at_once(self, grown: Refined, rng: Generator) -> Phased | None:
        """A grown map carried on to the fine band, if its skewness then leaves no doubt.

        One that only predicts the amplitudes very well has a good envelope, and gets one child.
        """
        for _ in range(2):
            grown = self.fine.grown(grown, rng)
        skew_cc = self.fine.skew_correlation(grown.posterior.mean, grown.envelope)
        if abs(self.skew_z(skew_cc)) >= AMPLE_Z:
            start = np.sign(skew_cc, dtype="f4") * grown.posterior.prediction
            return Phased(self.fine.relaxed(start, grown.envelope), abs(skew_cc))
        if self.fine.intensity_correlation(grown.posterior) < _AMPLE_INTENSITY_CC:
            return None
        child = self.phased(grown.envelope, rng)
        return child if self.skew_z(child.skew_cc) >= AMPLE_Z else None

    @cached_property
    def fed_back(self) -> HelixFeedback:
        return HelixFeedback(self.fine, self.solvent_fraction, self.budget, self.is_same)

    @cached_property
    def _growing(self) -> list[Refiner]:
        return [Refiner(band, self.solvent_fraction) for band in growing_bands(self.coarse.band)]

    def founded(
        self,
        count: int,
        grown: Complexes,
        founding: Refiner,
        failed: Complexes | None,
        rng: Generator,
    ) -> tuple[Complexes, float]:
        """The best of so many envelopes, of which one is given, and its gain.

        The better half goes to each next round. Many grow in the solvent, so every second one
        starts from the opposite of the last. A wrong kind can gain a little more than the right
        one, so any that is like the envelope that has just `failed` is marked down.
        """
        envelopes = [grown]
        for number in self.in_time(range(count - 1)):
            envelopes.append(founding.founded(rng, -envelopes[-1] if number % 2 else None))
        n_probes = 1
        while n_probes == 1 or len(envelopes) > 1:
            probed = [self._probed(one, n_probes, rng) for one in self.in_time(envelopes)]
            probed = [(one, gain - abs(gain) * self._handicap(one, failed)) for one, gain in probed]
            probed.sort(key=lambda pair: -pair[1])
            envelopes = [envelope for envelope, _ in probed[: (len(probed) + 1) // 2]]
            n_probes += 1
        return probed[0]

    def phased(self, envelope: Complexes, rng: Generator) -> Phased:
        """From runs that know nothing of any earlier phases, so that `skew_cc` is a fair test."""
        runs = [self.fine.patches(envelope, rng) for _ in self.in_time(range(_N_RUNS))]
        return self.synchronised(runs, envelope)

    def synchronised(self, runs: Sequence[Complexes], envelope: Complexes) -> Phased:
        """The phases that have the runs' local differences, refined. All share one origin."""
        evidence, rivals = self.band.evidence, []
        starts = self._synchronise(runs, _N_RIVALS) * evidence.e_obs * evidence.d_obs
        for factors in self.in_time(list(starts)):
            skew_cc = self.fine.skew_correlation(factors, envelope)
            is_signed = abs(self.skew_z(skew_cc)) >= PLAUSIBLE_Z
            for sign in np.array([np.sign(skew_cc)] if is_signed else [1, -1], "f4"):
                refined = self.fine.relaxed(sign * _START_SIGMA_A * factors, envelope)
                rivals.append(Phased(refined, float(sign * skew_cc)))
            if self.skew_z(rivals[-1].skew_cc) >= CONCLUSIVE_Z:
                break
        best = max(rivals, key=lambda rival: rival.refined.gain)
        for _ in self.in_time(range(_N_RELAXATIONS)):
            refined = self.fine.relaxed(best.refined.posterior.prediction, best.refined.envelope)
            best = replace(best, refined=refined)
        return best

    def rephased(self, factors: Complexes) -> Refined:
        """From a map that is right only in part. Refinement would leave the rest in patches."""
        rng = np.random.default_rng(0)
        tried = [self.fine.relaxed(factors / 2, self.fine.envelope_of(factors))]
        for _ in self.in_time(range(_N_ATTEMPTS)):
            best = max(tried, key=lambda one: one.gain)
            tried.append(self.phased(best.envelope, rng).refined)
        best = max(tried, key=lambda one: one.gain)
        joint = self.synchronised([one.posterior.mean for one in tried], best.envelope).refined
        return max(best, joint, key=lambda one: one.gain)

    def finer(self, d_min: float) -> Refiner:
        return Refiner(fine_band(self.prior, d_min), self.solvent_fraction)

    def skew_z(self, skew_cc: float) -> float:
        """The correlation over its standard error, if the reflections were independent."""
        return skew_cc * float(np.linalg.norm(self.band.evidence.d_obs))

    def correlation(self, first: Complexes, second: Complexes) -> float:
        """Of two maps, once aligned."""
        weight = self.band.scale * (self.band.evidence.d_obs > 0)
        return float(self.phase_aligner.find(first * weight, second * weight).correlation)

    def is_same(self, first: Complexes, second: Complexes) -> bool:
        return self.correlation(first, second) >= SAME_MAP

    def _handicap(self, envelope: Complexes, failed: Complexes | None) -> float:
        if failed is None:
            return 0.0
        likeness = self.envelope_aligner.find(envelope, failed).correlation
        return float(np.interp(likeness, _SAME_KIND, (0, _HANDICAP)))

    def _probed(self, envelope: Complexes, count: int, rng: Generator) -> tuple[Complexes, float]:
        """A better envelope, after so many probes in each band; and their gain, in nats.

        Each probe has new phases, since old ones would only confirm the envelope.
        """
        gain = 0.0
        for refiner in [self.coarse] * count + [self.fine] * count:
            probe = refiner.probe(envelope, rng)
            change = _PROBE_WEIGHT * (probe.envelope - envelope)
            envelope, gain = self.band.unit_envelope(envelope + change), gain + probe.gain / count
        return envelope, gain

    def in_time(self, items: Sequence[_Item]) -> Iterator[_Item]:
        """The first, and then as many as the budget allows."""
        return (one for row, one in enumerate(items) if row == 0 or not self.budget.expired)
