"""Growing a map anew from the helices that it shows.

A map that is right in only some patches of reciprocal space keeps its faults under refinement. A
helix that is found in it has phases in every patch, and no faults. So the map is thrown away, and
its helices are the start of the next one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from infophase.core.arrays import Complexes
from infophase.phasing.ab_initio.helices.hand import Hand, both_hands, hand_z_score
from infophase.phasing.ab_initio.helices.tracing import Helices
from infophase.phasing.ab_initio.solvent.refinement import Refined, Refiner
from infophase.phasing.control import Budget

# Chosen on half-right maps of eight real crystals. Halving or doubling any changes little.
_VOLUME_PER_HELIX = 2000.0  # A^3 of protein: 15 residues
_FORGOTTEN = 0.35  # of the part of the helices that only repeats the map
_START_SIGMA_A = 0.3
_FEWEST_ROUNDS, _MOST_ROUNDS, _ADVANCE = 2, 10, 1.02  # between these, while the gain rises so much
_MOST_HELICES = 200
_SUSPECT_Z = 3.5  # of the hand: a map that reaches this has real helices, but perhaps turned
# Chosen on made-up crystals of parallel helices.
_TURNS = Rotation.from_rotvec(np.outer([180, 90, 270], [0, 0, 1]), degrees=True).as_matrix()
_MOST_CONTESTS, _CLOSE_RIVAL = 3, 0.92  # a winner has rivals of its own; the share of its gain
_FEWEST_HELICES = 3  # with less room than this, the map may hold nothing but what was put in


@dataclass(frozen=True, eq=False)
class FedBack:
    better: Refined | None  # None if no new map gains more than the given one
    # By how much the helices of the better of the two favour one hand, either one. It is None if
    # that would prove nothing: they were not found, or did not clearly beat their rivals.
    helix_z: float | None


class HelixFeedback:
    def __init__(
        self,
        refiner: Refiner,
        solvent_fraction: float,
        budget: Budget,
        is_same: Callable[[Complexes, Complexes], bool],
    ) -> None:
        reflections, self._is_same = refiner.band.evidence.reflections, is_same
        self._refiner, self._budget, self._hands = refiner, budget, both_hands(reflections)
        self._weight = (reflections.multiplicity / reflections.multiplicity.sum()).astype("f4")
        symmetry = reflections.symmetry
        volume = (1 - solvent_fraction) * symmetry.cell.volume / len(symmetry.operations)
        self._n_helices = int(np.clip(volume / _VOLUME_PER_HELIX, 2, _MOST_HELICES))

    def __call__(self, factors: Complexes, envelope: Complexes, gain: float) -> FedBack:
        """The first round is in both hands, and the rest in the one that gained more."""
        found = self._in_both_hands(factors)
        if not found:
            return FedBack(None, None)
        firsts = {
            hand: self._regrown(hand, helices, factors, envelope)
            for hand, helices in zip(self._hands, found, strict=True)
        }
        hand, better = max(firsts, key=lambda one: firsts[one].gain), None
        best = self._after_rounds(hand, firsts[hand], envelope)
        if best.gain > gain and (in_best := self._in_both_hands(best.posterior.mean)):
            better, found = best, in_best
            factors, envelope, gain = best.posterior.mean, best.envelope, best.gain
        if abs(hand_z_score(*found)) < _SUSPECT_Z:
            return FedBack(better, abs(hand_z_score(*found)))
        for _ in range(_MOST_CONTESTS):
            rivals = self._rivals(found, factors, envelope)
            winner = max(rivals, key=lambda one: one.gain, default=None)
            if winner is None or winner.gain <= gain:
                break
            better, found = winner, self._in_both_hands(winner.posterior.mean)
            factors, envelope, gain = winner.posterior.mean, winner.envelope, winner.gain
        leads = all(one.gain < _CLOSE_RIVAL * gain for one in rivals)
        if not leads or self._budget.expired or self._n_helices < _FEWEST_HELICES:
            return FedBack(better, None)
        return FedBack(better, abs(hand_z_score(*found)))

    def _rivals(
        self, found: list[Helices], factors: Complexes, envelope: Complexes
    ) -> list[Refined]:
        """The other maps that grow from the same helices, each turned about its own axis.

        If they are all parallel, as in a coiled coil, this only changes the phases of their layer
        lines. The wrong ones give flat solvent and clear helices too, but gain less.
        """
        if not found:
            return []
        side = int(hand_z_score(*found) < 0)
        hand, other, helices = self._hands[side], self._hands[1 - side], found[side]
        rivals = []
        for turn in _TURNS:
            turned = replace(helices, rotations=helices.rotations @ turn)
            first = self._regrown(hand, turned, factors, envelope)
            rivals.append(self._after_rounds(hand, first, envelope, factors))
        if hand.symmetry != other.symmetry:
            rivals.append(self._in_enantiomorph(other, helices))
        return [one for one in rivals if not self._is_same(one.posterior.mean, factors)]

    def _in_enantiomorph(self, other: Hand, helices: Helices) -> Refined:
        """The map that grows from the best helix alone, in the other of two enantiomorphic groups.

        Rods along a screw axis look much the same whichever way it turns. So a map in the wrong
        group can have flat solvent and clear helices, and its envelope leads back to it.
        """
        model = self._unit(other.model(helices, 1))
        first = self._refiner.relaxed(_START_SIGMA_A * model, self._refiner.envelope_of(model))
        return self._after_rounds(other, first, first.envelope)

    def _after_rounds(
        self, hand: Hand, first: Refined, envelope: Complexes, known: Complexes | None = None
    ) -> Refined:
        """They stop early if they lead back to a `known` map."""
        best, last, has_advanced = first, first, True
        for number in range(1, _MOST_ROUNDS):
            if known is not None and self._is_same(best.posterior.mean, known):
                return best
            if self._budget.expired or (number >= _FEWEST_ROUNDS and not has_advanced):
                break
            mean, blend = last.posterior.mean, (envelope + last.envelope) / 2
            last = self._regrown(hand, hand.candidates(mean), mean, blend)
            has_advanced, envelope = last.gain > _ADVANCE * best.gain, last.envelope
            best = max(best, last, key=lambda one: one.gain)
        return self._refiner.relaxed(best.posterior.prediction, best.envelope)

    def _in_both_hands(self, factors: Complexes) -> list[Helices]:
        """Nothing if the data are too coarse, or if time runs out."""
        found = [hand.candidates(factors) for hand in self._hands if not self._budget.expired]
        return [] if self._budget.expired else found

    def _regrown(
        self, hand: Hand, helices: Helices, factors: Complexes, envelope: Complexes
    ) -> Refined:
        model, old = self._unit(hand.model(helices, self._n_helices)), self._unit(factors)
        start = model - _FORGOTTEN * (self._weight @ (model * old.conj()).real) * old
        return self._refiner.relaxed(_START_SIGMA_A * self._unit(start), envelope)

    def _unit(self, factors: Complexes) -> Complexes:
        return factors / np.sqrt(self._weight @ np.abs(factors) ** 2 + np.float32(1e-20))
