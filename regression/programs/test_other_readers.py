"""Other people's programs read what ours write."""

import subprocess
import sys

import gemmi
import numpy as np
import pytest
from iotbx.reflection_file_reader import any_reflection_file

from infophase.programs import anomalous, ga_phase, info_gain, llg, sad, simulate

WANTED = {
    "info_gain": ["F_FW", "SIGF_FW"],
    "llg": ["FWT", "PHWT"],
    "anomalous": ["I(+)", "SIGI(+)", "I(-)", "SIGI(-)"],
    "ga_phase": ["FWT", "PHWT"],
    "sad": ["HLA", "HLB", "HLC", "HLD"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")

    def run(program, name, *arguments):
        settings = ["--quiet", "output.html=False", f"output.prefix={folder / name}"]
        program.Program.call([*arguments, *settings])

    cell, signal = "unit_cell=32 36 42 90 90 90", "edge_i_over_sigma=10"
    run(simulate, "se", "n_heavy=2", cell, signal)
    run(simulate, "sweep", folder / "se.pdb", "kind=rotation", "n_crystals=1", signal)
    run(info_gain, "info_gain", folder / "se.mtz")
    run(llg, "llg", folder / "se.mtz", folder / "se.pdb")
    run(anomalous, "anomalous", folder / "sweep.HKL", "free_fraction=0.05")
    run(sad, "sad", folder / "se.mtz", folder / "se_sites.pdb")
    run(
        ga_phase, "ga_phase", folder / "se.mtz", f"phases={folder / 'llg.mtz'}", "max_generations=0"
    )
    return folder


@pytest.mark.parametrize("name", WANTED)
def test_iotbx_groups_the_columns_and_gemmi_agrees(folder, name):
    path = str(folder / f"{name}.mtz")
    arrays = any_reflection_file(path).as_miller_arrays()
    (array,) = [array for array in arrays if array.info().labels == WANTED[name]]
    mtz = gemmi.read_mtz_file(path)
    assert array.space_group_info().type().number() == mtz.spacegroup.number
    assert array.size() >= np.isfinite(mtz.column_with_label(WANTED[name][0]).array).sum() > 1000


@pytest.mark.parametrize("name", WANTED)
def test_reciprocalspaceship(folder, name):
    rs = pytest.importorskip("reciprocalspaceship", reason="install the dev extra")
    path = str(folder / f"{name}.mtz")
    data, mtz = rs.read_mtz(path), gemmi.read_mtz_file(path)
    assert data.merged
    for label in WANTED[name]:
        np.testing.assert_array_equal(data[label].to_numpy(), mtz.column_with_label(label).array)


@pytest.mark.parametrize(
    ("name", "labels"), [("info_gain", "F_FW,SIGF_FW"), ("anomalous", "IMEAN,SIGIMEAN")]
)
def test_servalcat_finds_that_the_true_model_fits(folder, name, labels):
    pytest.importorskip("servalcat", reason="install the dev extra")
    inputs = ["--hklin", folder / f"{name}.mtz", "--labin", labels, "--model", folder / "se.pdb"]
    command = [sys.executable, "-m", "servalcat", "sigmaa", "-s", "xray", *inputs]
    subprocess.run(command, check=True, capture_output=True)
    mtz = gemmi.read_mtz_file("sigmaa.mtz")
    assert np.nanmean(mtz.column_with_label("FOM").array) > 0.8
