"""Blind phasing and its parts, against simulated truth and one real crystal."""

from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infophase.core.phases import StructureFactors
from infophase.core.reflections import Intensities, in_space_group
from infophase.core.symmetry import Symmetry
from infophase.crystal.alignment import Aligner
from infophase.crystal.contents import occupied_fraction
from infophase.files.phases import read_structure_factors
from infophase.files.reflections import read_intensities
from infophase.maps.solvent import solvent_mask, structure_factors_with_solvent
from infophase.phasing.ab_initio.solvent import genome
from infophase.phasing.ab_initio.solvent.bands import search_bands
from infophase.phasing.ab_initio.solvent.envelope import protein_mask
from infophase.phasing.ab_initio.solvent.islands import Founding
from infophase.phasing.ab_initio.solvent.judgement import SolventGeneration, Status
from infophase.phasing.ab_initio.solvent.search import SolventOptions, phase_by_solvent
from infophase.phasing.ab_initio.solvent.synchronisation import Synchroniser
from infophase.phasing.agreement import compare
from infophase.phasing.control import Budget, Control
from infophase.phasing.engine import Population
from infophase.phasing.islands import migrate
from infophase.simulation.merged import CrystalOptions, complete_reflections, simulate_merged
from infophase.simulation.protein import simulate_protein
from infophase.wilson.prior import fit_prior
from sad_crystal import up_to

SYMMETRY = Symmetry((70, 70, 80, 90, 90, 120), "P 61")
SYNCHRONISED = [
    Symmetry((40, 45, 50, 80, 95, 100), "P 1"),
    Symmetry((90, 50, 55, 90, 110, 90), "C 1 2 1"),
    SYMMETRY,
    Symmetry((130, 130, 130, 90, 90, 90), "I 21 3"),
]


@pytest.fixture(scope="module")
def crystal():
    model = simulate_protein(SYMMETRY, 0.8, seed=1, b_iso=45)
    truth = structure_factors_with_solvent(model, complete_reflections(SYMMETRY, 2.8))
    noise = CrystalOptions(edge_i_over_sigma=2, delta_b=20)
    return simulate_merged(SYMMETRY, 2.8, noise, 0, np.abs(truth) ** 2).data, truth


@pytest.fixture(scope="module")
def solution(crystal):
    return phase_by_solvent(fit_prior(crystal[0]), SolventOptions(0.8), up_to(12))


def agreement(reflections, factors, truth, d_min):
    rows = (reflections.d_spacing >= d_min) & (reflections.d_spacing <= 20)
    return compare(Aligner(reflections.select(rows), sign=False), factors[rows], truth[rows])


def test_a_simulated_crystal_is_solved_to_its_resolution_limit(crystal, solution):
    data, truth = crystal
    assert solution.solved
    assert len(solution.generations) < 13
    assert agreement(data.reflections, solution.coefficients, truth, 0).map_cc > 0.85


def test_figures_of_merit_are_about_the_mean_cosine_of_the_error(crystal, solution):
    data, truth = crystal
    aligner = Aligner(data.reflections, sign=False)
    centroid = aligner.apply(aligner.find(solution.coefficients, truth), solution.centroid)
    cosine = np.cos(np.angle(centroid * truth.conj()))
    for rows in np.array_split(np.argsort(np.abs(centroid)), 3):
        assert np.abs(centroid[rows]).mean() == pytest.approx(cosine[rows].mean(), abs=0.12)


def test_shuffled_intensities_are_not_solved_and_get_low_figures_of_merit(crystal):
    data, rng = crystal[0], np.random.default_rng(0)
    donor = np.arange(len(data))
    for shell in np.array_split(np.argsort(data.reflections.s_squared), 30):
        donor[shell] = rng.permutation(shell)
    shuffled = replace(data, intensity=data.intensity[donor], sigma=data.sigma[donor])
    result = phase_by_solvent(fit_prior(shuffled), SolventOptions(0.8), up_to(1))
    assert not result.solved
    assert result.verdict.text.startswith("Not solved")
    assert np.abs(result.centroid).mean() < 0.25


def test_the_search_sees_the_same_whatever_the_scale_and_row_order(crystal):
    data = crystal[0]
    moved = data.select(np.random.default_rng(0).permutation(len(data)))
    moved = Intensities(moved.reflections, 1e6 * moved.intensity, 1e6 * moved.sigma)
    first, second = (search_bands(fit_prior(one), 0.8)[1].evidence for one in (data, moved))
    assert np.array_equal(first.reflections.hkl, second.reflections.hkl)
    for name in ("e_obs", "rms_amplitude", "d_obs"):
        assert getattr(first, name) == pytest.approx(getattr(second, name), abs=2e-3)


@pytest.mark.parametrize("symmetry", SYNCHRONISED, ids=attrgetter("symbol"))
def test_phases_that_are_right_only_in_patches_are_synchronised(symmetry):
    """Each run has the true phases, with the sign changed outside a sphere of its own."""
    reflections, rng = complete_reflections(symmetry, 4.0), np.random.default_rng(0)
    truth = np.exp(1j * reflections.restrict_phases(rng.uniform(0, 7, len(reflections))))
    radii = np.quantile(reflections.d_spacing, np.linspace(0.1, 0.9, 12))
    runs = [
        (truth * rng.choice([-1, 1]) * np.where(reflections.d_spacing > d, 1, -1)).astype("c8")
        for d in radii
    ]
    found = Synchroniser(reflections)(runs, 2)[0]
    assert abs(np.mean(found * truth.conj())) > 0.97
    assert max(abs(np.mean(run * truth.conj())) for run in runs) < 0.85


def test_the_screw_axes_and_the_solvent_fraction_are_found():
    symmetry = Symmetry((60, 60, 65, 90, 90, 90), "P 41")
    reflections = complete_reflections(symmetry, 2.8)
    truth = structure_factors_with_solvent(
        simulate_protein(symmetry, 0.78, 2, b_iso=40), reflections
    )
    data = simulate_merged(
        symmetry, 2.8, CrystalOptions(edge_i_over_sigma=5), 0, abs(truth) ** 2
    ).data
    unmeasured = (reflections.hkl[:, 0] == 0) & (reflections.hkl[:, 1] == 0)
    prior = fit_prior(in_space_group(data.select(~unmeasured), "P 4"))
    result = phase_by_solvent(prior, SolventOptions(), up_to(20))
    assert result.solved
    assert result.reflections.symmetry.symbol == "P 41"
    assert result.evidence.solvent_fraction == pytest.approx(0.76, abs=0.06)
    known = StructureFactors(reflections, truth).on(result.reflections)
    assert agreement(result.reflections, result.coefficients, known, 0).map_cc > 0.85


def test_a_real_crystal_is_solved(data_dir):
    path = data_dir / "2w4m" / "2w4m-sf_plus_calculated_phases.mtz"
    data = read_intensities(path).data
    result = phase_by_solvent(fit_prior(data), SolventOptions(0.77), up_to(15))
    truth = read_structure_factors(path).on(data.reflections)
    assert result.solved
    assert agreement(data.reflections, result.coefficients, truth, 4.0).map_cc > 0.8


@given(st.floats(0.1, 0.45), st.integers(0, 100))
def test_a_mask_holds_the_highest_points_and_a_little_more_than_the_protein(fraction, seed):
    envelope = np.random.default_rng(seed).random(50_000, "f4")
    protein = protein_mask(envelope, fraction)
    assert protein.mean() == pytest.approx(1.15 * fraction, abs=0.02)
    assert (np.diff(protein[np.argsort(envelope)]) >= 0).all()


def test_the_best_of_each_island_moves_to_the_next():
    islands = [Population(np.arange(3) + 10 * i, np.array([1, 2, 3.0 + i]), 4) for i in range(3)]
    assert [set(island.genomes) for island in migrate(islands)] == [
        {22, 2, 1},
        {12, 2, 11},
        {22, 12, 21},
    ]


def test_lysozyme_has_its_known_solvent_fraction():
    chain = (
        "KVFGRCELAAAMKRHGLDNYRGYSLGNWVCAAKFESNFNTQATNRNTDGSTDYGILQINSRWWCNDGRTPGSRNLCNIPCSALLSSDITASV"
        "NCAKKIVSDGNGMNAWVAWRNRCKGTDVQAWIRGCRL"
    )
    symmetry = Symmetry((79.1, 79.1, 37.9, 90, 90, 90), "P 43 21 2")
    assert 1 - occupied_fraction([chain], symmetry) == pytest.approx(0.405, abs=0.01)


@pytest.mark.parametrize("fraction", [0.5, 0.8])
def test_a_made_up_protein_leaves_the_solvent_asked_for(fraction):
    symmetry = Symmetry((60, 40, 45, 90, 100, 90), "C 1 2 1")
    model = simulate_protein(symmetry, fraction, n_heavy=2)
    assert solvent_mask(model, symmetry).mean() == pytest.approx(fraction - 0.05, abs=0.06)
    assert list(model.element[-2:]) == ["Se", "Se"]


def test_a_narrow_pass_is_solved_only_when_new_founders_agree(crystal, monkeypatch):
    monkeypatch.setattr(genome, "CONCLUSIVE_Z", np.inf)
    monkeypatch.setattr(genome, "HELIX_Z", np.inf)
    (data, truth), states = crystal, []
    prior, options = fit_prior(data), SolventOptions(0.8)
    result = phase_by_solvent(prior, options, up_to(25, progress=states.append))
    assert result.solved
    assert result.evidence.independent_cc > 0.75
    assert agreement(data.reflections, result.coefficients, truth, 4).map_cc > 0.85

    first = next(state for state in states if state.candidates)
    assert result.generations[len(first.records)].founded
    stopped = phase_by_solvent(prior, options, Control(Budget.of(0), start=first))
    assert not stopped.solved
    assert "plausible" in stopped.verdict.text
    assert stopped.verdict.confidence == "promising"


def test_a_candidate_gets_one_founding_in_its_own_group_and_no_more():
    def after(*statuses):
        records = [SolventGeneration(0, 0, 0, 0, 0, 0, None, one, founded=True) for one in statuses]
        return Founding.after(records, [{"group": 2}])

    assert after(Status.SEARCHING) == Founding(1, None)
    assert after(Status.SEARCHING, Status.CANDIDATE) == Founding(1, 2)
    assert after(Status.SEARCHING, Status.CANDIDATE, Status.CANDIDATE) == Founding(2, None)
