"""The individuals of the `solvent` mode: a space group, an envelope and a map."""

from collections.abc import Sequence

import numpy as np

from infophase.core.arrays import Complexes
from infophase.phasing.ab_initio.solvent.crystal import CONCLUSIVE_Z, PLAUSIBLE_Z, Crystal, Phased
from infophase.phasing.ab_initio.solvent.judgement import (
    HELIX_Z,
    PLAUSIBLE_INTENSITY_CC,
    REFOUND_CC,
)
from infophase.phasing.engine import Genomes

_SAME_SPECIES = 0.5  # envelopes that correlate less than this do not mate


class SolventGenome:
    """Arrays are padded to the longest that any of the space groups needs."""

    def __init__(self, crystals: Sequence[Crystal]) -> None:
        self.crystals = crystals
        self._dtype = np.dtype(
            [
                ("group", int),  # a place in `crystals`
                ("envelope", "c8", (max(len(one.band.coarse.reflections) for one in crystals),)),
                ("factors", "c8", (max(len(one.band) for one in crystals),)),  # normalised
                ("gain", float),
                ("skew_cc", float),
                ("intensity_cc", float),
                ("helix_z", float),  # 0 until its helices are sought; NaN if they prove nothing
                ("refound_cc", float),  # if they have one hand: with a child of its envelope
            ]
        )

    def of(self, group: int, phased: Phased) -> Genomes:
        genome, refined = np.zeros(1, self._dtype)[0], phased.refined
        genome["group"], genome["gain"], genome["skew_cc"] = group, refined.gain, phased.skew_cc
        genome["intensity_cc"] = self.crystals[group].fine.intensity_correlation(refined.posterior)
        self.envelope(genome)[:], self.factors(genome)[:] = refined.envelope, refined.posterior.mean
        return genome

    def crystal(self, genome: Genomes) -> Crystal:
        return self.crystals[int(genome["group"])]

    def envelope(self, genome: Genomes) -> Complexes:
        """A view, which may be written to."""
        return genome["envelope"][: len(self.crystal(genome).band.coarse.reflections)]

    def factors(self, genome: Genomes) -> Complexes:
        """A view, likewise."""
        return genome["factors"][: len(self.crystal(genome).band)]

    def skew_z(self, genome: Genomes) -> float:
        return self.crystal(genome).skew_z(float(genome["skew_cc"]))

    def has_helices(self, genome: Genomes) -> bool:
        return bool(genome["helix_z"] >= HELIX_Z)

    def is_plausible(self, genome: Genomes) -> bool:
        return self.has_helices(genome) or self._is_skewed(genome, PLAUSIBLE_Z)

    def is_conclusive(self, genome: Genomes) -> bool:
        """Helices alone are no proof: in a coiled coil, wrong ones can make a map that has them."""
        is_refound = self.has_helices(genome) and genome["refound_cc"] >= REFOUND_CC
        return bool(is_refound) or self._is_skewed(genome, CONCLUSIVE_Z)

    def _is_skewed(self, genome: Genomes, skew_z: float) -> bool:
        predicts = genome["intensity_cc"] >= PLAUSIBLE_INTENSITY_CC
        return bool(predicts and self.skew_z(genome) >= skew_z)

    def mates(self, genomes: Genomes, fixed: Genomes) -> list[Genomes]:
        """Those of the same species as `fixed`, at its origin and in its hand."""
        crystal, mates = self.crystal(fixed), []
        for genome in genomes[genomes["group"] == fixed["group"]]:
            envelope, factors = self.envelope(genome), self.factors(genome)
            move = crystal.envelope_aligner.find(envelope, self.envelope(fixed))
            if move.correlation >= _SAME_SPECIES:
                envelope[:] = crystal.envelope_aligner.apply(move, envelope)
                factors[:] = crystal.phase_aligner.apply(move, factors)
                mates.append(genome)
        return mates

    def mean_envelope(self, mates: Sequence[Genomes]) -> Complexes:
        total = np.sum([self.envelope(one) for one in mates], axis=0)
        return self.crystal(mates[0]).band.unit_envelope(total)

    def correlation(self, first: Genomes, second: Genomes) -> float:
        """Of two maps, once aligned; 0 in different space groups."""
        if first["group"] != second["group"]:
            return 0.0
        return self.crystal(first).correlation(self.factors(first), self.factors(second))

    def migrated(self, genomes: Genomes) -> Genomes:
        """Those of a checkpoint of format 1 have an envelope and coarser phases, in group 0."""
        if genomes.dtype == self._dtype:
            return genomes
        migrated = np.zeros(genomes.shape, self._dtype)
        genes = list(genomes.dtype.names or ())
        if "gain" in genes:  # only the tests by helices are missing
            migrated[genes] = genomes
            return migrated
        for gene in ("envelope", "factors"):
            count = min(genomes[gene].shape[-1], migrated[gene].shape[-1])
            migrated[gene][..., :count] = genomes[gene][..., :count]
        return migrated
