"""Density modification of one resolution range, from an envelope and few phases or none."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from infophase.core.arrays import Complexes
from infophase.phasing.ab_initio.solvent.envelope import InsideEnvelope
from infophase.phasing.density.band import Band
from infophase.phasing.density.cycle import Caution, Cycle
from infophase.phasing.density.posterior import PhasePosterior

_CAUTION = Caution(explained=(0.09, 0.64), damping=0.35, echo=0.03)
_FOUNDING_CYCLES, _PROBE_CYCLES, _PATCH_CYCLES, _RELAXING_CYCLES = 96, 24, 24, 20
_FOUNDING_RADII = (11.0, 5.0)  # A: a new envelope is smoothed less as it grows
_GROWING_CYCLES, _GROWING_RADIUS = 12, 0.8  # in each band; the smoothing, over its d_min
_INHERITED = 0.5
_OWN_RADIUS = 3.0  # A: the smoothing of the envelope of a given map
_N_SHELLS = 6


@dataclass(frozen=True, eq=False)
class Refined:
    posterior: PhasePosterior
    envelope: Complexes  # the map's own
    gain: float  # nats by which the map predicts the amplitudes


class Refiner:
    """Structure factors are normalised, and in the order of the band's rows."""

    def __init__(self, band: Band, solvent_fraction: float) -> None:
        self.band, self._protein_fraction = band, 1 - solvent_fraction
        self._whole = Cycle(band, np.zeros(1, int), _CAUTION)
        starts = len(band) * (np.arange(_N_SHELLS) / _N_SHELLS) ** 2
        self._by_shell = Cycle(band, np.unique(starts.astype(int)), _CAUTION)
        self._null = self._whole.posterior(np.zeros(len(band), "c8")).log_likelihood.sum()

    def founded(self, rng: Generator, envelope: Complexes | None = None) -> Complexes:
        """A rough envelope, which grows together with phases from this one, or a random one."""
        band, cycle = self.band, self._whole
        if envelope is None:
            envelope = self._random_envelope(rng)
        inside = InsideEnvelope(band, self._protein_fraction, envelope, inherited=0)
        posterior = cycle.posterior(self._random_phases(rng))
        for radius in np.linspace(*_FOUNDING_RADII, _FOUNDING_CYCLES // 8):
            inside.blur = band.blur(radius)
            posterior = _cycled(cycle, posterior, inside, 8)
        return band.unit_envelope(inside.own)

    def grown(self, start: Refined | None, rng: Generator) -> Refined:
        """Phases and envelope together: from those of a lower resolution, or else from noise."""
        band = self.band
        if start is None:
            prediction, envelope = self._random_phases(rng), self._random_envelope(rng)
        else:
            prediction = band.fitted(start.posterior.prediction)
            envelope = np.pad(
                start.envelope, (0, len(band.coarse.reflections) - len(start.envelope))
            )
        inside = InsideEnvelope(band, self._protein_fraction, envelope, inherited=0)
        inside.blur = band.blur(_GROWING_RADIUS * band.evidence.reflections.d_spacing[-1])
        count = _GROWING_CYCLES * (3 if start is None else 1)
        posterior = _cycled(self._whole, self._whole.posterior(prediction), inside, count)
        return self._refined(posterior, inside.own)

    def probe(self, envelope: Complexes, rng: Generator) -> Refined:
        """From random phases, which become patches that are each right up to a phase shift.

        Their sum is no map of the protein, but it is rough where the protein is.
        """
        inside = InsideEnvelope(self.band, self._protein_fraction, envelope, inherited=_INHERITED)
        start = self._whole.posterior(np.float32(1e-3) * self._random_phases(rng))
        return self._refined(_cycled(self._whole, start, inside, _PROBE_CYCLES), inside.own)

    def patches(self, envelope: Complexes, rng: Generator) -> Complexes:
        """The same in a fixed envelope, which keeps the patches of all such runs in register."""
        inside = InsideEnvelope(self.band, self._protein_fraction, envelope, inherited=1)
        start = self._whole.posterior(np.float32(1e-3) * self._random_phases(rng))
        return _cycled(self._whole, start, inside, _PATCH_CYCLES).mean

    def relaxed(self, factors: Complexes, envelope: Complexes) -> Refined:
        """From phases that are roughly right, with a protein's skewness enforced."""
        inside = InsideEnvelope(
            self.band, self._protein_fraction, envelope, inherited=_INHERITED / 2, is_skewed=True
        )
        start = self._by_shell.posterior(factors)
        return self._refined(_cycled(self._by_shell, start, inside, _RELAXING_CYCLES), inside.own)

    def as_it_is(self, prediction: Complexes) -> Refined:
        """A prediction from other constraints than these."""
        posterior = self._by_shell.posterior(prediction)
        return self._refined(posterior, self.envelope_of(posterior.mean))

    def envelope_of(self, factors: Complexes) -> Complexes:
        return self.band.envelope(self.band.to_map(factors), self.band.blur(_OWN_RADIUS))

    def skew_correlation(self, factors: Complexes, envelope: Complexes, n_inner: int = 0) -> float:
        """Of the structure factors with those of their squared map, inside the protein.

        Its sign is the map's. Terms below 7 A are left out, since they outline the envelope,
        and the first `n_inner` are used only to make the map.
        """
        band = self.band
        protein = InsideEnvelope(band, self._protein_fraction, envelope, inherited=1).protein
        detail = factors * (np.arange(len(band)) >= len(band.coarse.reflections))
        density = band.to_map(detail)
        square = np.minimum(density**2, 9 * density.var() / self._protein_fraction)
        detail[:n_inner] = 0
        square = band.to_factors(protein * square) * band.scale * (detail != 0)
        own, weight = detail * band.scale, band.evidence.reflections.multiplicity
        norms = (weight @ np.abs(square) ** 2) * (weight @ np.abs(own) ** 2)
        return float(weight @ (square * own.conj()).real / np.sqrt(norms + 1e-30))

    def intensity_correlation(self, posterior: PhasePosterior) -> float:
        """Of the normalised intensities with their predictions, weighted by their precision."""
        evidence = self.band.evidence
        both = [evidence.e_obs**2, np.abs(posterior.prediction) ** 2]
        covariance = np.cov(both, aweights=evidence.d_obs**4 + 1e-9)
        return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1] + 1e-30))

    def _random_phases(self, rng: Generator) -> Complexes:
        evidence = self.band.evidence
        phases = evidence.reflections.restrict_phases(rng.uniform(0, 2 * np.pi, len(evidence)))
        return evidence.e_obs * evidence.d_obs * np.exp(1j * phases.astype("f4"))

    def _random_envelope(self, rng: Generator) -> Complexes:
        noise = self.band.to_map(self._random_phases(rng))
        return self.band.envelope(noise, self.band.blur(_FOUNDING_RADII[0]))

    def _refined(self, posterior: PhasePosterior, envelope: Complexes) -> Refined:
        gain = float(posterior.log_likelihood.sum() - self._null)
        return Refined(posterior, self.band.unit_envelope(envelope), gain)


def _cycled(
    cycle: Cycle, posterior: PhasePosterior, inside: InsideEnvelope, count: int
) -> PhasePosterior:
    for _ in range(count):
        posterior = cycle.posterior(cycle.step(posterior, [inside]))
    return posterior
