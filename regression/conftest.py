"""Fixtures for the whole suite."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import infophase.programs  # noqa: F401  (cctbx loads before scipy and gemmi; one BLAS thread)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

_DATA = os.environ.get("INFOPHASE_DATA")
_DATA_FOLDER = Path(_DATA).resolve() if _DATA else None


@pytest.fixture(scope="session")
def data_dir():
    """The folder of reference data sets."""
    if _DATA_FOLDER is None:
        pytest.skip("needs the reference data sets: set INFOPHASE_DATA (see docs/architecture.md)")
    return _DATA_FOLDER


@pytest.fixture(scope="session")
def reference_dir():
    """The folder of exact values from independent integration."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def command():
    """Runs a program as a user would, and returns the finished process."""

    def run(program, *arguments, **options):
        line = [sys.executable, "-m", f"infophase.programs.{program}", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def small_mtz(tmp_path_factory):
    """About 5,000 simulated, anisotropic intensities with a test set."""
    from infophase.core.symmetry import Symmetry
    from infophase.files.mtz import Column, write_mtz
    from infophase.simulation.merged import CrystalOptions, simulate_merged

    symmetry = Symmetry((40, 50, 60, 90, 90, 90), "P 21 21 21")
    options = CrystalOptions(b_iso=50, delta_b=30, edge_i_over_sigma=0.2)
    data = simulate_merged(symmetry, 2.4, options).data
    path = tmp_path_factory.mktemp("input") / "small.mtz"
    columns = [Column("I", "J", data.intensity), Column("SIGI", "Q", data.sigma)]
    write_mtz(path, data.reflections, columns, free=data.free)
    return path


@pytest.fixture(autouse=True)
def _work_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
