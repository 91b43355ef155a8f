"""infophase.ga_phase as a user runs it."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np
import pytest
from iotbx.reflection_file_reader import any_reflection_file
from libtbx.utils import Sorry

from infophase.crystal.alignment import Aligner
from infophase.files.mtz import Column, write_mtz
from infophase.files.phases import read_phases, read_structure_factors
from infophase.phasing.verdict import Check, Confidence
from infophase.programs import simulate
from infophase.programs.ga_phase import Program
from infophase.workflows.ga_phase.arrays import ga_phase

CRYSTAL = ["space_group=P61", "unit_cell=60 60 70 90 90 120", "d_min=3", "edge_i_over_sigma=10"]


def made(folder, *arguments):
    prefix = folder / "x"
    simulate.Program.call([*arguments, f"output.prefix={prefix}", "output.html=False", "--quiet"])
    return prefix


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return made(tmp_path_factory.mktemp("native"), *CRYSTAL, "solvent_fraction=0.82")


@pytest.fixture(scope="module")
def selenium(tmp_path_factory):
    folder = tmp_path_factory.mktemp("selenium")
    return made(folder, *CRYSTAL, "solvent_fraction=0.82", "n_heavy=2", "relative_error=0.01")


def run(*arguments, prefix="out"):
    return Program.call([*arguments, f"output.prefix={prefix}", "output.html=False", "--quiet"])


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Wilson's statistics and no structure, so that the search goes on."""
    return made(tmp_path_factory.mktemp("noise"), *CRYSTAL)


def unsolvable(prefix, *arguments):
    return [f"{prefix}.mtz", "solvent_fraction=0.8", "population_size=4", "d_min=4.5", *arguments]


def columns(path):
    return np.array(gemmi.read_mtz_file(str(path)))


def cc_in_this_hand(path, truth_path):
    truth = read_structure_factors(truth_path)
    found = read_structure_factors(path, "FWT,PHWT").on(truth.reflections)
    aligner, used = Aligner(truth.reflections, False, False), truth.reflections.d_spacing < 20
    return aligner.find(found * used, truth.values * used).correlation


def test_a_blind_solution_is_written_in_its_own_hand_and_a_reference_changes_nothing(native):
    blind = Program.call([f"{native}.mtz", "solvent_fraction=0.82", "--quiet"]).summary
    measured = run(f"{native}.mtz", "solvent_fraction=0.82", f"reference={native}.pdb").summary
    assert (blind["mode"], blind["solved"], blind["hand"]) == ("solvent", True, "determined")
    assert "Helices settle the hand" in blind["verdict"]
    assert cc_in_this_hand("out.mtz", f"{native}_truth.mtz") > 0.85
    assert measured["reference"]["map_cc"] > 0.85
    assert np.array_equal(columns("x_ga_phase.mtz"), columns("out.mtz"), equal_nan=True)
    assert "Sections through" in Path("x_ga_phase.html").read_text()
    assert not Path("out_other_hand.mtz").exists()


def test_the_helices_of_an_unconfirmed_blind_map_do_not_settle_its_hand(native, monkeypatch):
    def doubted(result, *_):
        return replace(result, verdict=result.verdict.adding(Check(Confidence.PROMISING, "Doubt.")))

    monkeypatch.setattr("infophase.workflows.ga_phase.run.weigh_tncs_rivals", doubted)
    summary = run(f"{native}.mtz", "solvent_fraction=0.82").summary
    assert (summary["confidence"], summary["hand"]) == ("promising", "undetermined")


def test_both_hands_are_written_while_the_hand_is_open(noise):
    assert run(*unsolvable(noise, "max_generations=0")).summary["hand"] == "undetermined"
    hands = [gemmi.read_mtz_file(name) for name in ("out.mtz", "out_other_hand.mtz")]
    assert [mtz.spacegroup.hm for mtz in hands] == ["P 61", "P 65"]
    grid = gemmi.read_ccp4_map("out.ccp4").grid
    maps = [mtz.transform_f_phi_to_map("FWT", "PHWT", exact_size=grid.shape).array for mtz in hands]
    assert np.corrcoef(maps[0].ravel(), grid.array.ravel())[0, 1] > 0.999
    mirrored = np.roll(maps[1][::-1, ::-1, ::-1], 1, (0, 1, 2))
    assert np.corrcoef(maps[0].ravel(), mirrored.ravel())[0, 1] > 0.999


def test_screw_axes_that_the_data_lack_are_found_and_measured_against_a_reference(native):
    arguments = "mode=solvent", "space_group=P6", f"reference={native}.pdb"
    summary = run(f"{native}.mtz", *arguments).summary
    assert (summary["solved"], summary["space_group"]) == (True, "P 61")
    assert summary["reference"]["map_cc"] > 0.85
    assert summary["solvent_fraction"] == pytest.approx(0.8, abs=0.06)


def test_a_screw_axis_that_tncs_mimics_is_not_believed(tmp_path):
    crystal = "space_group=P21212", "unit_cell=60,60,90,90,90,90", "d_min=3", "edge_i_over_sigma=5"
    prefix = made(tmp_path, *crystal, "solvent_fraction=0.8", "tncs_vector=0.03,0.02,0.5")
    summary = run(f"{prefix}.mtz", "solvent_fraction=0.8", "space_group=P212121").summary
    assert (summary["solved"], summary["space_group"]) == (True, "P 21 21 2")


def test_the_local_axes_of_tncs_are_not_taken_for_the_crystals(tmp_path):
    crystal = "space_group=P212121", "unit_cell=60,60,90,90,90,90", "d_min=3", "edge_i_over_sigma=5"
    prefix = made(tmp_path, *crystal, "solvent_fraction=0.8", "tncs_vector=0.02,0.02,0.5", "seed=3")
    summary = run(f"{prefix}.mtz", "solvent_fraction=0.8", f"reference={prefix}.pdb").summary
    assert summary["solved"]
    assert summary["reference"]["map_cc"] > 0.9


def test_a_first_generation_that_was_cut_short_is_made_again(noise):
    run(*unsolvable(noise, "max_minutes=0"), prefix="cut")
    resumed = run(*unsolvable(noise, "max_generations=0", "resume=True"), prefix="cut").summary
    assert (
        resumed["generations"]
        == run(*unsolvable(noise, "max_generations=0")).summary["generations"]
    )


@pytest.mark.parametrize("given", ["P61", "P65"])
def test_anomalous_differences_settle_the_hand_and_the_space_group(selenium, given):
    summary = run(f"{selenium}.mtz", "solvent_fraction=0.82", f"space_group={given}").summary
    assert (summary["hand"], summary["space_group"]) == ("determined", "P 61")
    assert cc_in_this_hand("out.mtz", f"{selenium}_truth.mtz") > 0.85


def test_a_killed_run_resumes_to_the_same_result(noise):
    arguments = [*unsolvable(noise), "output.prefix=killed", "output.html=False"]
    line = [sys.executable, "-m", "infophase.programs.ga_phase", *arguments]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("killed_checkpoint.npz").exists():
            time.sleep(0.01)
        process.kill()
    with np.load("killed_checkpoint.npz") as saved:
        last = f"max_generations={json.loads(saved['header'].tobytes())['generation'] + 2}"
    with pytest.raises(Sorry, match="resume=True"):
        run(*unsolvable(noise), prefix="killed")
    with pytest.raises(Sorry, match="made with seed=0"):
        run(*unsolvable(noise, "resume=True", "seed=1"), prefix="killed")
    resumed = run(*unsolvable(noise, last, "resume=True"), prefix="killed")
    whole = run(*unsolvable(noise, last))
    assert "Resumed after generation" in resumed.log
    assert resumed.summary["generations"] == whole.summary["generations"]
    assert np.array_equal(columns("killed.mtz"), columns("out.mtz"), equal_nan=True)


def test_islands_do_not_depend_on_the_number_of_processes(noise):
    arguments = unsolvable(noise, "islands=2", "max_generations=5")
    serial, parallel = (run(*arguments, f"nproc={n}", prefix=f"n{n}").summary for n in (1, 2))
    assert serial["generations"] == parallel["generations"]
    assert np.array_equal(columns("n1.mtz"), columns("n2.mtz"), equal_nan=True)


def test_a_hopeless_case_warns_keeps_to_its_budget_and_is_not_taken_up_as_phases(noise):
    summary = run(f"{noise}.mtz", "solvent_fraction=0.4", "max_minutes=0").summary
    assert not summary["solved"]
    assert len(summary["generations"]) == 1
    assert "no_fair_chance" in [warning["code"] for warning in summary["warnings"]]
    assert run("out.mtz", "max_minutes=0", prefix="again").summary["mode"] == "solvent"


def test_a_sequence_gives_the_solvent_fraction(native):
    n_residues = len(gemmi.read_structure(f"{native}.pdb")[0][0])
    Path("protein.fasta").write_text(f">made up\n{'L' * n_residues}\n")
    summary = run("protein.fasta", f"{native}.mtz", "max_generations=0").summary
    assert summary["solvent_fraction"] == pytest.approx(0.82, abs=0.01)


def test_auto_finds_sites_and_phases_each_hand_of_them(selenium):
    summary = run(f"{selenium}.mtz", f"reference={selenium}_sites.pdb").summary
    assert (summary["mode"], summary["solved"]) == ("atoms", True)
    assert summary["reference"]["n_sites_found"] == 2
    assert gemmi.read_structure("out_other_hand.pdb").spacegroup_hm == "P 65"
    assert cc_in_this_hand("out.mtz", f"{selenium}_truth.mtz") > 0.4


def test_auto_improves_starting_phases(native):
    truth = read_structure_factors(f"{native}_truth.mtz")
    acentric, n = ~truth.reflections.centric, len(truth.values)
    phase = np.angle(truth.values) + acentric * np.random.default_rng(0).vonmises(0, 1, n)
    start = [Column("PHIB", "P", np.degrees(phase)), Column("FOM", "W", np.full(n, 0.45))]
    write_mtz("start.mtz", truth.reflections, start)
    summary = run(f"{native}.mtz", "phases=start.mtz", f"reference={native}.pdb").summary
    assert (summary["mode"], summary["hand"]) == ("improve", "as_given")
    assert summary["reference"]["map_cc"] > 0.85
    assert not Path("out_other_hand.mtz").exists()


def test_the_papers_puzzle_is_solved_blind_and_its_control_is_not_called_a_solution(tmp_path):
    puzzle = made(tmp_path, "kind=two_atoms")
    arguments = f"{puzzle}.mtz", f"reference={puzzle}_truth.mtz"
    blind = run(*arguments).summary
    assert (blind["mode"], blind["solved"]) == ("envelope", True)
    assert blind["reference"]["phase_error"] < 15
    control = run(*arguments, "mode=published", "fitness=phase_error", prefix="control").summary
    assert not control["solved"]
    assert control["generations"][-1]["best_phase_error"] < 35


def test_the_python_api_takes_and_gives_cctbx_arrays(native):
    arrays = any_reflection_file(f"{native}.mtz").as_miller_arrays()
    intensities = next(array for array in arrays if array.is_xray_intensity_array())
    found = ga_phase(intensities, solvent_fraction=0.82)
    assert found.solved
    assert found.map_coefficients.is_complex_array()
    assert str(found.other_hand.space_group_info()) == "P 65"
    assert found.map_coefficients.fft_map().statistics().sigma() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mode=improve"], "lacks Hendrickson-Lattman"),
        (["mode=atoms"], "no anomalous differences"),
        (["mode=solvent", "d_min=15"], "mode=solvent needs 300"),
        (["mode=published", "fitness=phase_error"], "give a reference"),
        (["fitness=phase_error"], "set mode=published"),
        (["{}.pdb"], "is a model"),
        (["{}_truth.mtz"], "2 reflection files"),
        (["long.fasta"], "check the sequence"),
        (["resume=True"], "damaged, or is not a checkpoint"),
    ],
)
def test_mistakes_are_refused_in_one_line(native, arguments, message):
    Path("long.fasta").write_text(f">long\n{'W' * 5000}\n")
    if "resume=True" in arguments:
        Path("out_checkpoint.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(Sorry, match=message) as refusal:
        run(f"{native}.mtz", *(argument.format(native) for argument in arguments))
    assert "\n" not in str(refusal.value)
    assert not Path("out.mtz").exists()


def test_mpi_gives_what_local_processes_give(noise):
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if launcher is None:
        pytest.skip("needs mpiexec")
    arguments = unsolvable(noise, "max_generations=1", "output.html=False")
    line = [launcher, "-n", "3", sys.executable, "-m", "infophase.programs.ga_phase", *arguments]
    subprocess.run([*line, "output.prefix=mpi"], check=True, capture_output=True, timeout=300)
    run(*arguments, "nproc=2")
    assert np.array_equal(columns("mpi.mtz"), columns("out.mtz"), equal_nan=True)


def test_a_centrosymmetric_group_has_one_hand(tmp_path):
    prefix = made(tmp_path, "space_group=P21/c", "unit_cell=40 45 50 90 100 90", "d_min=3")
    results = run(*unsolvable(prefix, "max_generations=0"))
    assert results.summary["hand"] == "determined" and "only one hand" in results.log
    assert not list(Path().glob("*other_hand*"))


@pytest.mark.parametrize(("fraction", "group"), [(0, "P4"), (0.5, "P4"), (0.5, "P422")])
def test_blind_phasing_warns_of_a_twin(tmp_path, fraction, group):
    crystal = "space_group=P4", "unit_cell=60 60 70 90 90 90", "d_min=3", "edge_i_over_sigma=10"
    prefix = made(tmp_path, *crystal, f"twin_fraction={fraction}")
    summary = run(f"{prefix}.mtz", "mode=solvent", f"space_group={group}", "max_minutes=0").summary
    assert ("twinned" in [one["code"] for one in summary["warnings"]]) == (fraction > 0)


@pytest.mark.parametrize("name", ["fragment", "model"])
def test_reflections_given_as_a_model_are_not_called_damaged(native, name):
    with pytest.raises(Sorry, match=r"x\.mtz: it holds reflections, and is not a model"):
        run(f"{native}.mtz", f"{name}={native}.mtz")


def test_sites_come_with_phase_probabilities_in_each_hand(selenium):
    assert run(f"{selenium}.mtz", "mode=atoms", "n_sites=2").summary["solved"]
    for path in "out.mtz", "out_other_hand.mtz":
        full, best = (read_phases(path, x).probabilities for x in ("HLA,HLB,HLC,HLD", "PHIB,FOM"))
        assert np.abs(full.second).any()
        assert full.centroid == pytest.approx(best.on(full.reflections).centroid, abs=0.01)


def test_a_reference_in_the_files_other_enantiomorph_is_matched_in_its_own_hand(native):
    arguments = f"{native}.mtz", "solvent_fraction=0.82", "space_group=P65"
    summary = run(*arguments, f"reference={native}.pdb").summary
    assert summary["space_group"] == "P 61"
    assert summary["reference"]["map_cc"] > 0.85
    assert not summary["reference"]["inverted"]
