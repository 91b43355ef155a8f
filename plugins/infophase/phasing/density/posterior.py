"""The reciprocal-space half of density modification: a prediction meets the measurements.

The map predicts each normalised structure factor E as a Gaussian of mean M and variance v. With
LLGI's Ee and Dobs, and T = 1 - Dobs^2 (1 - v), the phase then has Rice's distribution, whose
Hendrickson-Lattman coefficients are A + iB = 2 nu Ee Dobs M / T (nu is 1, or 1/2 if centric).
Any experimental ones are added. With c = FOM exp(i PHIB) and g = Dobs v / T,

    <E> = M + g (Ee c - Dobs M),    var(E) = v (1 - g Dobs) + (g Ee)^2 (1 - |c|^2).
"""

from functools import cache, cached_property

import numpy as np
from scipy.special import erf, i0e, i1e

from infophase.core.arrays import Bools, Complexes, Floats
from infophase.core.bessel import Bessel
from infophase.core.phase_integral import integrate_phase
from infophase.core.phases import PhaseProbabilities
from infophase.phasing.density.evidence import Evidence

_TABLE_SIZE = 4096


@cache
def _fom_table() -> Floats:
    """FOM / u at even steps of u = x / (x + 2), for x = |A + iB|; acentric, then centric.

    The nearest entry is good to 2e-4, and three times as fast as `Bessel`.
    """
    u = np.minimum(np.arange(_TABLE_SIZE + 1) + 0.5, _TABLE_SIZE - 0.5) / _TABLE_SIZE
    both = [Bessel(2 * u / (1 - u), centric).ratio / u for centric in (False, True)]
    return np.concatenate(both, dtype="f4")


def _two_point_rule(concentration: Floats, centric: Bools) -> tuple[Floats, Floats]:
    """Two cosines of the phase error and their weights, each (2, n), that match three moments."""
    x = np.clip(concentration.astype("f8"), 1e-4, 1e4)  # past these, rounding spoils the moments
    mean = i1e(x) / i0e(x)
    square = 1 - mean / x
    cube = mean - (2 * square - 1) / x
    variance = square - mean**2
    skew = (cube - 3 * mean * variance - mean**3) / (2 * variance)
    reach, side = np.sqrt(variance + skew**2), np.array([[1], [-1]])
    cosine = np.where(centric, side, np.clip(mean + skew + side * reach, -1, 1))
    return cosine, (1 + side * np.where(centric, np.tanh(x), -skew / reach)) / 2


class PhasePosterior:
    """The posterior of every structure factor. All arrays are (n,), in the evidence's order."""

    def __init__(self, evidence: Evidence, prediction: Complexes, error: Floats) -> None:
        self.evidence, self.prediction, self.error = evidence, prediction, error  # M and v
        e_obs, d_obs, phases = evidence.e_obs, evidence.d_obs, evidence.probabilities
        reflections = evidence.reflections
        self._total = 1 - d_obs * d_obs * (1 - error)
        self.concentration = prediction * (2 * evidence.nu * e_obs * d_obs / self._total)  # A + iB
        if phases is None:
            inverse = 1 / (np.abs(self.concentration) + 2)
            place = _TABLE_SIZE * (1 - 2 * inverse) + (_TABLE_SIZE + 1) * (2 - 2 * evidence.nu)
            self.centroid = self.concentration * (
                inverse * _fom_table().take(place.astype(np.intp))
            )
        else:
            first = phases.first + self.concentration
            self._integral = integrate_phase(first, phases.second, reflections.centric_phase)
            self.centroid = self._integral.centroid.astype(np.complex64)
        gain = d_obs * error / self._total
        self.mean = prediction + gain * (e_obs * self.centroid - d_obs * prediction)
        doubt = 1 - np.abs(self.centroid) ** 2
        self.variance = error * (1 - gain * d_obs) + (gain * e_obs) ** 2 * doubt

    @cached_property
    def log_likelihood(self) -> Floats:
        """Of each reflection's measurements under the prediction, in nats, less a constant."""
        evidence = self.evidence
        if evidence.probabilities is None:
            size = np.abs(self.concentration)
            log_mean = Bessel(size, evidence.reflections.centric).log_scaled + size
        else:
            log_mean = self._integral.log_mean
        squares = evidence.e_obs**2 + np.abs(evidence.d_obs * self.prediction) ** 2
        return log_mean - evidence.nu * (squares / self._total + np.log(self._total))

    @property
    def score(self) -> Complexes:
        """The gradient of `log_likelihood` by the real and imaginary parts of the prediction."""
        return (self.mean - self.prediction) * (2 * self.evidence.nu / self.error)

    @property
    def from_map(self) -> PhaseProbabilities:
        """What the prediction and the amplitude say of the true phase, without any experiment's.

        `centroid` is that of Ee, and a badly measured reflection's own phase may be better known.
        Given Ee's phase, E is Gaussian, and Gauss's two-point rule averages over that phase.
        """
        evidence, centric = self.evidence, self.evidence.reflections.centric
        cosine, chance = _two_point_rule(np.abs(self.concentration), centric)
        gain = evidence.d_obs * self.error / self._total
        variance = np.maximum(self.error * (1 - gain * evidence.d_obs), 1e-9)
        # Phases are measured from the prediction's, about which the answer is symmetric.
        observed = evidence.e_obs * (cosine + 1j * np.sqrt(1 - cosine**2))
        mean = (1 - gain * evidence.d_obs) * np.abs(self.prediction) + gain * observed
        x = np.abs(mean) ** 2 / (2 * variance)
        given = np.where(centric, erf(np.sqrt(x)), np.sqrt(np.pi * x / 2) * (i0e(x) + i1e(x)))
        fom = (chance * given * np.cos(np.angle(mean))).sum(axis=0)
        centroid = fom * np.exp(1j * np.angle(self.prediction))
        return PhaseProbabilities.from_centroids(evidence.reflections, centroid)
