"""Fixtures for the whole suite."""

import os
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


@pytest.fixture(autouse=True)
def _work_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
