"""Helices in the solvent search, on real crystals whose structures are known."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.lib.recfunctions import drop_fields

from benchmarks.repacked import aligned
from infophase.core.reflections import Reflections
from infophase.core.symmetry import Symmetry
from infophase.files.models import read_model
from infophase.files.reflections import ReadOptions, read_intensities
from infophase.maps.solvent import structure_factors_with_solvent
from infophase.phasing.ab_initio.helices.hand import both_hands, hand_z_score
from infophase.phasing.ab_initio.solvent.crystal import Crystal, Phased
from infophase.phasing.ab_initio.solvent.genome import SolventGenome
from infophase.phasing.ab_initio.solvent.islands import Island
from infophase.phasing.ab_initio.solvent.judgement import HELIX_Z
from infophase.phasing.control import Budget
from infophase.phasing.engine import Population
from infophase.simulation.merged import CrystalOptions, simulate_merged
from infophase.wilson.prior import fit_prior


@dataclass
class Known:
    crystal: Crystal
    truth: np.ndarray  # normalised, on the band

    @classmethod
    def read(cls, data, labels, model, solvent_fraction):
        prior = fit_prior(read_intensities(data, ReadOptions(labels)).data)
        return cls.of(prior, read_model(model), solvent_fraction)

    @classmethod
    def of(cls, prior, model, solvent_fraction):
        crystal = Crystal(prior, solvent_fraction, Budget())
        evidence = crystal.band.evidence
        factors = structure_factors_with_solvent(model, evidence.reflections)
        truth = evidence.e_obs * evidence.d_obs * np.exp(1j * np.angle(factors))
        return cls(crystal, truth.astype("c8"))

    def relaxed(self, signs=1):
        fine = self.crystal.fine
        return fine.relaxed((0.4 * signs * self.truth).astype("c8"), fine.envelope_of(self.truth))

    def wrong_along_b(self, limit):
        """The map that has the wrong sign past this height in reciprocal space, in 1/A."""
        reflections = self.crystal.band.evidence.reflections
        height = np.abs(reflections.hkl[:, 1]) / reflections.symmetry.parameters[1]
        return self.relaxed(np.where(height < limit, 1, -1))

    def fed_back(self, refined):
        return self.crystal.fed_back(refined.posterior.mean, refined.envelope, refined.gain)

    def correlation(self, refined):
        return self.crystal.correlation(refined.posterior.mean, self.truth)


@pytest.fixture(scope="module")
def bundle(data_dir):
    folder = data_dir / "poli67"
    return Known.read(folder / "poli67_R.mtz", None, folder / "poli67_edit12_refmac1.pdb", 0.65)


@pytest.fixture(scope="module")
def coil(data_dir):
    folder = data_dir / "1d7m"
    return Known.read(folder / "1D7M-cad.mtz", "FP", folder / "1D7M.pdb", 0.72)


def half_turned(coil):
    """Its helices lie near b, so this changes the sign of their layer lines."""
    return coil.wrong_along_b(0.12)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_map_with_a_patch_of_the_wrong_sign_is_cured_in_either_hand(bundle, is_mirrored):
    known = Known(bundle.crystal, bundle.truth.conj()) if is_mirrored else bundle
    start = known.wrong_along_b(0.17)
    found = known.fed_back(start)
    assert known.correlation(start) < 0.6
    assert known.correlation(found.better) > 0.78
    assert found.helix_z > HELIX_Z


def test_no_helices_are_grown_from_random_phases(bundle):
    rng, reflections = np.random.default_rng(0), bundle.crystal.band.evidence.reflections
    for _ in range(2):
        turns = np.where(reflections.centric, np.pi, 0.1) * rng.integers(0, 63, len(reflections))
        assert bundle.fed_back(bundle.relaxed(np.exp(1j * turns))).helix_z < 4


def test_a_coiled_coil_whose_helices_are_half_a_turn_out_is_put_right(coil):
    start = half_turned(coil)
    assert coil.correlation(start) < 0.2
    assert coil.correlation(coil.fed_back(start).better) > 0.78


def test_a_coiled_coil_along_a_screw_axis_is_not_trusted_in_the_enantiomorph(data_dir):
    model = read_model(data_dir / "1d7m" / "1D7M.pdb")
    first, shape = int(model.labels["number"][0]) + 10, Symmetry((50, 50, 50, 90, 90, 120), "P 31")
    model = aligned(model, range(first, first + 30), shape, 0.78)
    reflections = Reflections(model.symmetry, model.symmetry.complete_set(3.0))
    intensities = np.abs(structure_factors_with_solvent(model, reflections)) ** 2
    data = simulate_merged(model.symmetry, 3.0, CrystalOptions(edge_i_over_sigma=3), 0, intensities)
    known = Known.of(fit_prior(data.data), model, 0.78)
    own, other = both_hands(known.crystal.band.evidence.reflections)
    decoy = known.crystal.fed_back._in_enantiomorph(other, own.candidates(known.truth))
    z_score = hand_z_score(*(hand.candidates(decoy.posterior.mean) for hand in (own, other)))
    assert known.correlation(decoy) < 0.5
    assert z_score < -HELIX_Z  # its helices are as clear as a right map's
    assert known.correlation(known.fed_back(decoy).better) > 0.78


def test_helices_confirm_only_a_map_that_its_children_find_again(coil):
    genome = SolventGenome([coil.crystal])

    def challenged(refined):
        parent = genome.of(0, Phased(refined, skew_cc=0))
        parent["helix_z"] = 2 * HELIX_Z
        assert genome.is_plausible(parent)
        assert not genome.is_conclusive(parent)
        population = Population(np.full(6, parent), np.full(6, parent["gain"]), 0)
        genomes = Island(genome, 0, 6, Budget()).next(population, np.random.default_rng(0)).genomes
        return genomes[genomes["gain"].argmax()]

    right = challenged(coil.relaxed())
    assert genome.has_helices(right)
    assert right["refound_cc"] > 0.8
    assert not genome.has_helices(challenged(half_turned(coil)))


def test_no_map_has_helices_once_time_has_run_out(coil):
    crystal, start = Crystal(coil.crystal.prior, 0.72, Budget.of(0)), coil.relaxed()
    found = crystal.fed_back(start.posterior.mean, start.envelope, start.gain)
    assert (found.better, found.helix_z) == (None, None)


def test_individuals_that_were_stored_without_the_tests_by_helices_lose_nothing(coil):
    genome = SolventGenome([coil.crystal])
    genomes = np.array([genome.of(0, Phased(coil.relaxed(), 0.1))])
    assert genome.migrated(drop_fields(genomes, ["helix_z", "refound_cc"])) == genomes
