"""A file damaged at random gives a result or a one-line error: no crash, hang or NaN."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from reflection_files import (
    MERGED_WRITERS,
    UNMERGED_WRITERS,
    merged_sample,
    unmerged_sample,
    write_merged_mtz,
)

N_TRIALS = int(os.environ.get("INFOPHASE_DAMAGE_TRIALS", "100"))
HERE = Path(__file__).parent
MERGED, UNMERGED = merged_sample(d_min=8.0), unmerged_sample(d_min=10.0)


def survives(path):
    """Whether some damaged versions were read and some refused. Anything else fails the test."""
    command = [sys.executable, HERE / "damage.py", path, str(N_TRIALS)]
    environment = os.environ | {"PYTHONPATH": str(HERE.parent)}
    run = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr[-3000:]
    n_results, n_refusals = map(int, run.stdout.split())
    return n_results > 0 and n_refusals > 0


@pytest.mark.parametrize("format_name", MERGED_WRITERS)
def test_merged_files(format_name):
    name = "bare" if format_name in ("shelx", "xdsconv") else "data"
    assert survives(MERGED_WRITERS[format_name](name, MERGED))


@pytest.mark.parametrize("format_name", UNMERGED_WRITERS)
def test_unmerged_files(format_name):
    name = "bare" if format_name in ("shelx", "scalepack") else "data"
    assert survives(UNMERGED_WRITERS[format_name](name, UNMERGED))


def test_an_mtz_file_with_many_kinds_of_column():
    names = "FREE I,F F,SIGF Q,DANO D,SIGDANO Q,FC F,PHIC P,FOM W,HLA A,HLB A,HLC A,HLD A"
    assert survives(
        write_merged_mtz("data", MERGED, **dict.fromkeys(names.split(","), MERGED.sigma))
    )
