"""Phasing from helices and its parts, against simulated truth and known geometry."""

import json
from dataclasses import replace

import gemmi
import numpy as np
import pytest
from cctbx.array_family import flex
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from infophase.core.errors import InfophaseError
from infophase.core.phases import StructureFactors
from infophase.core.reflections import in_space_group
from infophase.core.symmetry import Symmetry
from infophase.crystal.alignment import Aligner
from infophase.crystal.origins import allowed_origins, other_hand
from infophase.files.miller import as_miller_array
from infophase.files.models import read_model, write_model
from infophase.files.mtz import Column, write_mtz
from infophase.likelihood.prepared import prepare_data
from infophase.likelihood.targets import RiceTarget
from infophase.maps.structure_factors import structure_factors
from infophase.maps.translation import SymmetryCopies
from infophase.phasing.ab_initio.helices import problem as problems
from infophase.phasing.ab_initio.helices import result as results
from infophase.phasing.ab_initio.helices.breeding import Breadth
from infophase.phasing.ab_initio.helices.fragments import Fragments, Gene, Individual, encoded
from infophase.phasing.ab_initio.helices.hand import helix_hand_z_score
from infophase.phasing.ab_initio.helices.ideal import (
    along_screw,
    distinct_axes,
    ideal_helix,
    screw_step,
)
from infophase.phasing.ab_initio.helices.mean_helix import PSEUDO_ATOMS, MeanHelix
from infophase.phasing.ab_initio.helices.pool import GenePool
from infophase.phasing.ab_initio.helices.positions import PositionSearch
from infophase.phasing.ab_initio.helices.problem import HelixOptions, Problem
from infophase.phasing.ab_initio.helices.scoring import Scorer, Telling
from infophase.phasing.ab_initio.helices.screening import Screen
from infophase.phasing.ab_initio.helices.search import phase_by_helices
from infophase.phasing.ab_initio.helices.texture import without_texture
from infophase.phasing.ab_initio.helices.tracing import HelixFinder
from infophase.phasing.control import Budget, Control
from infophase.phasing.density.evidence import Evidence
from infophase.phasing.replacement.data import SearchData
from infophase.phasing.replacement.packing import clashing_points
from infophase.phasing.replacement.rotation import cartesian_rotations
from infophase.phasing.result import DECISIVE_HAND_Z, Handedness
from infophase.simulation.merged import CrystalOptions, complete_reflections, simulate_merged
from infophase.simulation.protein import simulate_protein
from infophase.wilson.prior import fit_prior
from infophase.workflows.ga_phase.arrays import ga_phase
from infophase.workflows.ga_phase.inputs import gather_evidence
from infophase.workflows.ga_phase.plan import PhasingOptions, make_plan

SYMMETRY, D_MIN = Symmetry((34, 34, 30, 90, 90, 90), "P 41"), 1.7
FRAGMENTS = Fragments((), SYMMETRY, 1.6, 0.5)
HELICES = [
    Gene(14, Rotation.from_rotvec(turn).as_matrix(), np.array(at))
    for turn, at in [((0.3, 0.1, 1), (9.0, 2, 5)), ((3, 0.3, 0), (15.0, 9, 9))]
]
PAIR = Individual("P 41", tuple(HELICES))


@pytest.fixture(autouse=True)
def narrow_search(monkeypatch):
    monkeypatch.setattr(problems, "_QUICK", Breadth(2.2, 2000, 0.1, 100, 12, 2, 2))


@pytest.fixture(scope="module")
def crystal():
    """Two ideal helices, and as many atoms again around them."""
    helices = FRAGMENTS.model(PAIR)
    rest = simulate_protein(SYMMETRY, 0.6, seed=1, b_iso=20)
    mates = helices.fractional @ SYMMETRY.rotations.mT + SYMMETRY.translations[:, None]
    near = [SYMMETRY.lattice_distances(mates.reshape(-1, 3) - x).min() for x in rest.fractional]
    model = helices.joined(rest.select(np.array(near) > 3))
    truth = structure_factors(model, complete_reflections(SYMMETRY, D_MIN))
    noise = CrystalOptions(edge_i_over_sigma=5)
    return fit_prior(simulate_merged(SYMMETRY, D_MIN, noise, 0, np.abs(truth) ** 2).data), truth


def up_to(generation, **more):
    return Control(Budget(max_generations=generation), **more)


def correlation(reflections, ours, truth):
    return float(Aligner(reflections, hand=False, sign=False).find(ours, truth).correlation)


def test_the_ideal_helix_is_a_right_handed_alpha_helix_of_l_alanine():
    residues = ideal_helix(9).as_gemmi()[0][0]
    angles = np.degrees(gemmi.calculate_phi_psi(residues[3], residues[4], residues[5]))
    assert angles == pytest.approx([-63, -42], abs=0.5)
    n, ca, c, oxygen, cb = ideal_helix(9).xyz.reshape(9, 5, 3).swapaxes(0, 1)
    assert np.linalg.norm(oxygen[:-4] - n[4:], axis=1) == pytest.approx(3.0, abs=0.1)
    assert np.linalg.det(np.stack([n - ca, c - ca, cb - ca], 1)) == pytest.approx(2.5, abs=0.15)
    assert (2 * np.pi / screw_step()[0], screw_step()[1]) == pytest.approx((3.6, 1.5), abs=0.05)


@given(st.integers(-2, 2), st.integers(-2, 2))
def test_a_helix_with_its_ends_moved_keeps_the_residues_between(first, last):
    old, new = (FRAGMENTS.trace(one) for one in (HELICES[0], HELICES[0].stretch(first, 14 + last)))
    assert len(new) == 14 + last - first
    assert new[2 - first :][:10] == pytest.approx(old[2:12], abs=1e-6)


def test_the_mean_helix_is_the_direct_sum_over_its_pseudo_atoms():
    rng, rotation = np.random.default_rng(0), Rotation.random(random_state=0).as_matrix()
    vectors = rng.uniform(-0.33, 0.33, (3, 500)).astype("f4")
    xyz = along_screw(PSEUDO_ATOMS[:, :3], 11).reshape(-1, 3)
    weight, b_factor = np.tile(PSEUDO_ATOMS[:, 3:], (11, 1)).T

    def direct(s):
        return weight @ np.exp(2j * np.pi * xyz @ s - np.outer(b_factor, (s * s).sum(0)) / 4)

    def error(found, true):
        return np.linalg.norm(found - true) / np.linalg.norm(true)

    helix, own = MeanHelix(11, 1.7), rotation.T @ vectors
    values, gradient = helix.with_gradient(vectors, rotation)
    assert error(values, direct(own)) < 0.05
    assert error(helix.roughly(vectors, rotation[None])[:, 0], direct(own)) < 0.15
    slopes = [(direct(own + 1e-5 * axis[:, None]) - direct(own)) / 1e-5 for axis in np.eye(3)]
    assert error(gradient, np.array(slopes)) < 0.3


@pytest.mark.parametrize(
    ("symbol", "cell"),
    [
        ("P 1 21 1", (24, 20, 27, 90, 107, 90)),
        ("C 1 2 1", (44, 20, 27, 90, 121, 90)),
        ("P 21 21 21", (24, 30, 37, 90, 90, 90)),
        ("I 21 21 21", (34, 40, 47, 90, 90, 90)),
        ("F 2 2 2", (44, 50, 57, 90, 90, 90)),
        ("P 43 21 2", (40, 40, 27, 90, 90, 90)),
        ("I 41 2 2", (50, 50, 37, 90, 90, 90)),
        ("P 31 1 2", (36, 36, 37, 90, 90, 120)),
        ("R 3 2:H", (50, 50, 57, 90, 90, 120)),
        ("R 3 2:R", (36, 36, 36, 75, 75, 75)),
        ("P 61 2 2", (40, 40, 57, 90, 90, 120)),
        ("I 21 3", (55, 55, 55, 90, 90, 90)),
        ("P 41 3 2", (55, 55, 55, 90, 90, 90)),
    ],
)
def test_the_position_search_agrees_with_a_direct_sum_and_reaches_the_true_height(symbol, cell):
    symmetry, rng = Symmetry(cell, symbol), np.random.default_rng(0)
    reflections = complete_reflections(symmetry, 3.0)
    copies = SymmetryCopies(reflections)
    parts = copies.point * np.exp(2j * np.pi * copies.mates @ rng.normal(0, 0.1, (3, 12))).sum(2)
    parts /= np.sqrt(reflections.epsilon)

    def intensities(fractional):
        return np.abs(copies.shifted(parts, fractional).sum(axis=0)) ** 2

    true = intensities(rng.random(3))
    weights = true / true.mean() - 1
    _, heights, places = PositionSearch(reflections, weights).peaks(
        parts[..., None].astype("c8"), 3
    )
    found = intensities(symmetry.fractionalization @ places[0])
    assert weights @ found > 0.75 * weights @ true  # a grid point is not the very top
    assert heights[0] == pytest.approx(weights @ found, rel=0.1)


def test_a_displaced_helix_of_the_wrong_length_is_refined_to_the_true_one(crystal):
    telling = Telling(Scorer(SearchData.of(prepare_data(crystal[0])), FRAGMENTS), 3000)
    short, beside = HELICES[0].stretch(3, 12), telling.known(HELICES[1])
    tilt = Rotation.from_rotvec([0.05, -0.04, 0.1]).as_matrix()
    [gene] = telling.refined([Gene(9, short.rotation @ tilt, short.position + 0.25)], 5, beside)
    assert np.abs(FRAGMENTS.trace(gene) - FRAGMENTS.trace(short)).max() < 0.15
    grown = FRAGMENTS.trace(telling.with_best_ends(gene, beside))
    assert grown == pytest.approx(FRAGMENTS.trace(HELICES[0]), abs=0.25)


def test_texture_is_taken_out_of_intensities_that_have_it_and_no_others():
    data = SearchData.of(prepare_data(fit_prior(simulate_merged(SYMMETRY, D_MIN).data)))
    assert np.log(without_texture(data).teps).std() < 0.05
    layers = np.exp(0.6 * np.cos(2 * np.pi * 5.4 * data.reflections.hkl[:, 2] / 30))
    target = RiceTarget.of_amplitudes(data.target.e_obs * layers**0.5, data.target.centric)
    found = np.log(without_texture(replace(data, target=target)).teps)
    assert np.polyfit(np.log(layers), found, 1)[0] == pytest.approx(0.9, abs=0.2)


@given(st.sampled_from(["P 1", "P 2 2 2", "P 4 2 2", "P 4 3 2"]), st.integers(0, 1000))
def test_every_line_is_near_a_mate_of_some_axis(symbol, seed):
    operators = cartesian_rotations(Symmetry((50, 50, 50, 90, 90, 90), symbol))
    axes, line = distinct_axes(operators, 0.15), Rotation.random(random_state=seed).as_matrix()[0]
    assert np.abs(axes @ (operators @ line).T).max() > np.cos(0.15)
    assert len(axes) < 1.6 * 2 * np.pi / 0.15**2 / len(operators) + 3


def test_the_helices_of_a_map_are_found_atom_by_atom(crystal):
    prior, truth = crystal
    order = np.argsort(prior.reflections.s_squared)
    factors = (prior.posterior.e_fw * np.exp(1j * np.angle(truth)))[order]
    found = HelixFinder(prior.reflections.select(order)).find(factors, 2)
    genes = map(Gene, found.lengths.tolist(), found.rotations, found.origins)
    traces = np.vstack([FRAGMENTS.trace(one) for one in genes])
    for helix in HELICES:
        assert clashing_points(SYMMETRY, FRAGMENTS.trace(helix), traces, limit=0.5).mean() > 0.9


def test_a_parent_finds_its_partner_from_another_origin(crystal):
    telling = Telling(Scorer(SearchData.of(prepare_data(crystal[0])), FRAGMENTS), 3000)
    shift = SYMMETRY.orthogonalization @ (allowed_origins(SYMMETRY).shifts[1] + [0, 0, 0.37])
    pool, rng = GenePool(telling), np.random.default_rng(0)
    decoys = [replace(HELICES[1], position=rng.uniform(0, 30, 3)) for _ in range(20)]
    for gene in *decoys, HELICES[0], replace(HELICES[1], position=HELICES[1].position + shift):
        pool.add(gene)
    [(_, partner)] = pool.partners([telling.known(HELICES[0])], 1)
    assert SYMMETRY.distances(
        partner.position[None] @ SYMMETRY.fractionalization.T,
        SYMMETRY.fractionalization @ HELICES[1].position,
    ) == pytest.approx(0, abs=0.35)


def test_the_screen_picks_one_true_helix_from_among_wrong_ones(crystal):
    prior, truth = crystal
    evidence, rng = Evidence.of(prior), np.random.default_rng(0)
    scorer = Scorer(SearchData.of(prepare_data(prior)), FRAGMENTS)
    true = HELICES[0].stretch(3, 10)
    genes = [replace(true, position=rng.uniform(0, 30, 3)) for _ in range(20)]
    genes[17] = true

    def centroid(number):
        factors = StructureFactors(scorer.data.reflections, scorer.known(genes[number]).centroid)
        return factors.on(evidence.reflections).astype("c8")

    screen, true_map = Screen(evidence), truth[evidence.row] / prior.expected[evidence.row] ** 0.5
    assert screen.promising(centroid, len(genes), Budget())[0] == 17
    before, after = (
        correlation(evidence.reflections, factors, true_map)
        for factors in (centroid(17), screen.prediction(centroid(17)))
    )
    assert after > before + 0.2


def test_helices_tell_a_map_from_its_mirror_image_but_not_noise_from_its_own(crystal):
    prior, truth = crystal
    e_obs, phases = prior.posterior.e_fw, np.exp(1j * np.angle(truth))
    assert helix_hand_z_score(prior.reflections, phases, e_obs) > DECISIVE_HAND_Z
    assert helix_hand_z_score(*other_hand(prior.reflections, phases), e_obs) < -DECISIVE_HAND_Z
    for seed in range(3):
        angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(truth))
        noise = np.exp(1j * prior.reflections.restrict_phases(angles))
        assert abs(helix_hand_z_score(prior.reflections, noise, e_obs)) < DECISIVE_HAND_Z


def test_data_in_the_wrong_enantiomorph_are_solved_in_the_right_one_and_resume_exactly(crystal):
    prior, truth = crystal
    wrong, states = in_space_group(prior, "P 43"), []
    result = phase_by_helices(wrong, HelixOptions(), up_to(1, progress=states.append))
    assert result.solved and result.hand is Handedness.DETERMINED
    assert result.reflections.symmetry.symbol == result.fragments.crystal.symbol == "P 41"
    assert correlation(prior.reflections, result.coefficients, truth) > 0.9
    placed = structure_factors(result.fragments, result.reflections)
    assert np.vdot(placed, result.coefficients).real > 0.5 * np.prod(
        np.linalg.norm([placed, result.coefficients], axis=1)
    )
    resumed = phase_by_helices(wrong, HelixOptions(), up_to(1, start=states[0]))
    assert np.array_equal(resumed.coefficients, result.coefficients)


def test_a_map_that_grew_as_the_mirror_image_is_inverted(crystal, monkeypatch):
    prior, truth = crystal
    improve = results.improve_phases
    monkeypatch.setattr(results, "improve_phases", lambda *given: improve(*given).mirrored())
    genome = encoded([PAIR]).tobytes()
    result = results.tested(Problem(prior, HelixOptions(), 0), genome, fitness=1.0)
    assert result.reflections.symmetry == SYMMETRY and result.hand is Handedness.DETERMINED
    assert correlation(prior.reflections, result.coefficients, truth) > 0.9


def test_shuffled_intensities_are_not_solved(crystal):
    data, rng = crystal[0].data, np.random.default_rng(0)
    donor = np.arange(len(data))
    for shell in np.array_split(np.argsort(data.reflections.s_squared), 20):
        donor[shell] = rng.permutation(shell)
    prior = fit_prior(replace(data, intensity=data.intensity[donor], sigma=data.sigma[donor]))
    result = phase_by_helices(prior, HelixOptions(), up_to(0))
    assert result.verdict.confidence == "unsolved" and result.generations[-1].best_fitness < 0.15


def test_an_expired_budget_still_gives_a_result_and_coarse_data_are_refused(crystal):
    prior = crystal[0]
    assert len(phase_by_helices(prior, HelixOptions(), Control(Budget(0))).generations) == 1
    with pytest.raises(InfophaseError, match="choose another mode"):
        phase_by_helices(prior.select(prior.reflections.d_spacing > 3.2), HelixOptions())


def test_the_command_places_a_users_fragment_and_writes_one_hand(crystal, command, tmp_path):
    data = crystal[0].data
    columns = [Column("I", "J", data.intensity), Column("SIGI", "Q", data.sigma)]
    write_mtz(tmp_path / "data.mtz", data.reflections, columns)
    pair = FRAGMENTS.model(PAIR)
    write_model(tmp_path / "pair.pdb", pair.moved(Rotation.random(random_state=1).as_matrix(), 7))
    given = "data.mtz", "fragment=pair.pdb", "output.prefix=x", "max_generations=0"
    assert command("ga_phase", *given, cwd=tmp_path).returncode == 0
    found = json.loads((tmp_path / "x.json").read_text())
    assert (found["mode"], found["solved"], found["space_group"]) == ("helices", True, "P 41")
    assert len(read_model(tmp_path / "x.pdb")) >= len(pair)
    assert not list(tmp_path.glob("*other_hand*"))
    refused = command("ga_phase", *given[::2], "resume=True", "mode=helices", cwd=tmp_path)
    assert refused.returncode and "other fragments" in refused.stderr


def test_the_python_call_takes_a_fragment_and_returns_it_placed(crystal):
    prior, truth = crystal
    array = as_miller_array(prior.reflections, prior.data.intensity)
    array = array.customized_copy(sigmas=flex.double(prior.data.sigma))
    array.set_observation_type_xray_intensity()
    pair = FRAGMENTS.model(PAIR).moved(Rotation.random(random_state=2).as_matrix(), -40)
    found = ga_phase(array, fragments=pair, max_generations=0)
    assert found.solved and found.summary["mode"] == "helices"
    placed = structure_factors(found.fragments, prior.reflections)
    assert correlation(prior.reflections, placed, truth) > 0.5
    with pytest.raises(InfophaseError, match=r"fragment.* has only 10 atoms"):
        ga_phase(array, fragments=[ideal_helix(2)])


@pytest.mark.parametrize(
    ("d_min", "fraction", "mode"),
    [
        (2.0, None, "helices"),
        (2.4, None, "solvent"),
        (2.4, 0.5, "helices"),
        (2.0, 0.8, "solvent"),
        (2.0, 0.68, "solvent"),
        (2.0, 0.62, "helices"),
    ],
)
def test_auto_takes_helices_for_fine_data_of_ordinary_solvent_content(d_min, fraction, mode):
    data = simulate_merged(Symmetry((40, 50, 60, 90, 90, 90), "P 21 21 21"), d_min).data
    options = PhasingOptions(solvent_fraction=fraction)
    assert make_plan(gather_evidence(data, options), options).mode == mode
