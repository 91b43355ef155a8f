"""Blind phasing with NCS: the self-rotation function, the subunit's transforms, and the search."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from infophase.core.reflections import Reflections
from infophase.core.symmetry import Symmetry
from infophase.crystal.alignment import Aligner
from infophase.maps.fourier import symmetry_mates
from infophase.maps.solvent import structure_factors_with_solvent
from infophase.phasing.ab_initio.solvent.crystal import PLAUSIBLE_Z, Crystal
from infophase.phasing.ab_initio.solvent.oligomer.attempts import Attempts, clear_oligomer
from infophase.phasing.ab_initio.solvent.oligomer.axes import PointGroup, unit_radius
from infophase.phasing.ab_initio.solvent.oligomer.frame import OligomerFrame, subunit_points
from infophase.phasing.ab_initio.solvent.oligomer.search import OligomerSearch
from infophase.phasing.ab_initio.solvent.search import SolventOptions, phase_by_solvent
from infophase.phasing.agreement import compare
from infophase.phasing.control import Budget
from infophase.phasing.replacement.rotation import cartesian_rotations
from infophase.simulation.copies import Ncs, simulate_copies
from infophase.simulation.merged import CrystalOptions, complete_reflections, simulate_merged
from infophase.simulation.protein import simulate_protein
from infophase.wilson.prior import fit_prior
from infophase.workflows.ga_phase.inputs import gather_evidence
from infophase.workflows.ga_phase.plan import PhasingOptions, make_plan
from sad_crystal import up_to

C2 = Symmetry((110, 60, 75, 90, 105, 90), "C 1 2 1")
P21 = Symmetry((55, 60, 65, 90, 100, 90), "P 1 21 1")
SMALL = [
    Symmetry((40, 45, 50, 80, 95, 100), "P 1"),
    C2,
    Symmetry((70, 70, 80, 90, 90, 120), "P 61"),
    Symmetry((120, 120, 120, 90, 90, 90), "I 21 3"),
]


def measured(model, d_min=2.8):
    truth = structure_factors_with_solvent(model, complete_reflections(model.symmetry, d_min))
    noise = CrystalOptions(edge_i_over_sigma=3)
    return simulate_merged(model.symmetry, d_min, noise, 0, np.abs(truth) ** 2).data, truth


def ring(symmetry, order, seed=1):
    return simulate_copies(symmetry, Ncs(order, proper=True), 0.6, seed, b_iso=45)


@pytest.fixture(scope="module")
def tetramer():
    return measured(ring(C2, 4).model)


groups = st.builds(
    PointGroup,
    st.integers(2, 8),
    st.booleans(),
    st.integers(0, 99).map(lambda seed: Rotation.random(random_state=seed).as_matrix()),
)


@given(groups)
def test_the_copies_of_a_subunit_fill_its_ball_once(group):
    shares = subunit_points(group.own_rotations, 20.0, 2.0)[1]
    assert shares.sum() * group.n_copies * 2.0**3 == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.04)


@settings(max_examples=12)
@given(groups, st.sampled_from(SMALL), st.integers(0, 99))
def test_the_transforms_are_fourier_sums_over_every_copy(group, symmetry, seed):
    rng, reflections = np.random.default_rng(seed), Reflections(symmetry, symmetry.complete_set(12))
    frame, centre = OligomerFrame(reflections, group), rng.uniform(-50, 50, 3)
    radius = 1.15 * unit_radius(symmetry)
    points = subunit_points(group.own_rotations, radius, radius / 8)[0]
    copies = (
        centre + points @ (group.frame @ group.own_rotations).mT
    ) @ symmetry.fractionalization.T
    mates, factors = symmetry_mates(reflections)
    waves = sum(np.exp(2j * np.pi * mates @ copy.T) for copy in copies) / group.n_copies
    waves = (waves * factors.conj()[..., None]).mean(axis=0)  # (reflections, points)

    density = np.exp(-np.sum((points - points[len(points) // 2]) ** 2, axis=1) / 30).astype("f4")
    coefficients = waves @ (density * frame.volumes)
    ours = frame.parts(density, frame.shifts(centre)).sum(axis=0)
    assert np.linalg.norm(ours - coefficients) < 0.1 * np.linalg.norm(coefficients)
    averaged = ((reflections.multiplicity * coefficients) @ waves.conj()).real
    ours = frame.averaged(coefficients.astype("c8"), frame.shifts(centre))
    assert np.linalg.norm(ours - averaged) < 0.1 * np.linalg.norm(averaged)


@pytest.mark.parametrize("order", [2, 3, 4, 6])
def test_the_self_rotation_gives_the_order_and_the_axis(order):
    assembly = ring(P21, order)
    group = clear_oligomer(fit_prior(measured(assembly.model)[0]))
    assert str(group) == f"C{order}"
    axis = Rotation.from_matrix(assembly.rotations[1] @ assembly.rotations[0].T).as_rotvec()
    cosines = cartesian_rotations(P21) @ group.frame[:, 2] @ axis / np.linalg.norm(axis)
    assert np.abs(cosines).max() > np.cos(np.radians(1))


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_the_self_rotation_gives_every_axis_of_a_dihedral_oligomer(order):
    symmetry = Symmetry((65, 70, 75, 90, 100, 90), "P 1 21 1")
    ncs = Ncs(2 * order, proper=True, dihedral=True)
    assembly = simulate_copies(symmetry, ncs, 0.6, 1, b_iso=45)
    group = clear_oligomer(fit_prior(measured(assembly.model)[0]))
    assert str(group) == f"D{order}"
    found = group.rotations(cartesian_rotations(symmetry) @ group.frame)
    traces = np.einsum("mkij,nij->mnk", found, assembly.rotations[1:] @ assembly.rotations[0].T)
    assert traces.max(axis=2).min(axis=1).max() > 1 + 2 * np.cos(np.radians(2))


@pytest.mark.parametrize("symmetry", SMALL[:3])
def test_one_copy_shows_no_oligomer(symmetry):
    assert clear_oligomer(fit_prior(measured(simulate_protein(symmetry, 0.6, 2))[0])) is None


def test_a_twin_law_is_not_taken_for_an_axis():
    symmetry = Symmetry((70, 70, 50, 90, 90, 90), "P 41")
    data = measured(simulate_protein(symmetry, 0.6, 2))[0]
    hkl = data.reflections.hkl
    mate = data.reflections.find(symmetry.reduce(hkl[:, [1, 0, 2]] * [1, 1, -1]).hkl)
    twinned = replace(data, intensity=0.7 * data.intensity + 0.3 * data.intensity[mate])
    assert clear_oligomer(fit_prior(twinned)) is None


def test_a_tetramer_is_solved_at_a_solvent_fraction_that_needs_its_ncs(tetramer, monkeypatch):
    data, truth = tetramer
    result = phase_by_solvent(fit_prior(data), SolventOptions(), up_to(1))
    assert result.solved
    assert result.evidence.solvent_fraction == pytest.approx(0.6, abs=0.08)
    rows = result.reflections.d_spacing <= 20
    aligner = Aligner(result.reflections.select(rows), sign=False)
    assert compare(aligner, result.coefficients[rows], truth[rows]).map_cc > 0.9

    monkeypatch.setattr(Attempts, "made", lambda *_: None)
    assert not phase_by_solvent(fit_prior(data), SolventOptions(), up_to(1)).solved


def test_a_wrong_axis_gives_no_plausible_map(tetramer):
    crystal = Crystal(fit_prior(tetramer[0]), 0.6, Budget())
    wrong = PointGroup(2, False, Rotation.from_euler("xy", [40, 25], degrees=True).as_matrix())
    phased = OligomerSearch(crystal, wrong, 0.6).phased(np.random.default_rng(0))
    assert phased is None or crystal.skew_z(phased.skew_cc) < PLAUSIBLE_Z


@pytest.mark.parametrize(
    ("fraction", "mode"), [(None, "solvent"), (0.6, "solvent"), (0.4, "helices")]
)
def test_auto_takes_an_oligomer_before_helices_if_there_is_solvent_enough(fraction, mode):
    options = PhasingOptions(solvent_fraction=fraction)
    plan = make_plan(gather_evidence(measured(ring(P21, 4).model, 2.1)[0], options), options)
    assert plan.mode == mode
    assert "no_fair_chance" not in [warning.code for warning in plan.warnings]


def test_a_sequence_is_taken_as_often_as_the_oligomer_has_copies(tetramer):
    options = PhasingOptions()
    evidence = replace(gather_evidence(tetramer[0], options), chains=["ADEFGHIKLV" * 9])
    plan = make_plan(evidence, options)
    assert plan.notes[0].startswith("4 x the sequence")
    assert 0.5 < plan.solvent_fraction < 0.7


def test_incomplete_data_are_held_together_by_the_ncs(tetramer):
    data, truth = tetramer
    kept = np.random.default_rng(0).random(len(data)) < 0.7
    result = phase_by_solvent(fit_prior(data.select(kept)), SolventOptions(0.6), up_to(5))
    assert result.solved
    assert result.evidence.ncs.n_copies > 2.5
    aligner = Aligner(result.reflections, sign=False)
    assert compare(aligner, result.coefficients, truth[kept]).map_cc > 0.9
