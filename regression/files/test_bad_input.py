"""Bad input gives one line that names the file, the cause and the remedy."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from infophase.core.errors import InfophaseError
from infophase.files import access, limits
from infophase.files.reflections import ReadOptions, read_intensities, read_observations
from reflection_files import (
    MERGED_WRITERS,
    merged_sample,
    unmerged_columns,
    unmerged_sample,
    write_columns,
    write_merged_mtz,
    write_scalepack,
    write_shelx,
    write_xds,
)

SAMPLE, UNMERGED = merged_sample(), unmerged_sample()


def refusal(path, read=read_intensities, **options):
    with pytest.raises(InfophaseError) as caught:
        read(path, ReadOptions(**options))
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and message.isprintable()
    return message


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(b"\n"), "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not recognised"),
        (b"<html>404: not found</html>", "not recognised"),
        (b"   1   2   3  100.00   10.00\r" * 9, "CR alone"),
        (b"data_x\n_cell.length_a 10\n", "no _refln"),
        (b"CRYST1   31.000   42.000   53.000  90.00  90.00  90.00 P 1\n", "is a model"),
    ],
)
def test_files_that_are_not_reflections(contents, cause):
    Path("x.mtz").write_bytes(contents)
    assert cause in refusal("x.mtz")


def test_a_missing_file_and_a_folder():
    Path("folder").mkdir()
    assert "No such file" in refusal("absent.mtz")
    assert "directory" in refusal("folder")


@pytest.mark.parametrize("format_name", MERGED_WRITERS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_truncated_files(format_name, pack):
    path = MERGED_WRITERS[format_name]("cut", SAMPLE)
    data = pack(path.read_bytes())
    end = len(data) // 2
    path.write_bytes(data[: data.rfind(b"\n", 0, end) - 10 if pack is bytes else end])
    symmetry = {"space_group": "P212121", "unit_cell": SAMPLE.symmetry.parameters}
    assert "truncated" in refusal(path, **symmetry)


@pytest.mark.parametrize(
    ("write", "cause"), [(write_xds, "end to end"), (write_shelx, "more refl")]
)
def test_files_joined_end_to_end_are_not_read_in_part(write, cause):
    path = write("data", SAMPLE)
    path.write_text(2 * path.read_text())
    assert cause in refusal(path, space_group="P212121", unit_cell=SAMPLE.symmetry.parameters)


def test_calculated_columns_are_not_observations():
    columns = {"FC F": SAMPLE.sigma, "PHIC P": SAMPLE.sigma}
    path = write_columns("map.mtz", SAMPLE.symmetry, SAMPLE.hkl, columns)
    assert "its columns are FC, PHIC" in refusal(path)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"labels": "FOBS"}, 'labels="IMEAN,SIGIMEAN"'),
        ({"d_min": 9.0, "d_max": 4.0}, "smaller than d_max"),
        ({"d_min": 900.0}, "outside resolution"),
        ({"space_group": "P 7"}, "not known"),
        ({"space_group": "P 43 21 2"}, "does not fit"),
        ({"unit_cell": (31, 42, 53, 170, 170, 170)}, "impossible"),
        ({"unit_cell": (31, 42, 1e6, 90, 90, 90)}, "5000 A"),
        ({"unit_cell": (2, 2, 2, 90, 90, 90)}, "limit of 0.2 A"),
    ],
)
def test_options_that_do_not_fit(options, remedy):
    assert remedy in refusal(write_merged_mtz("data.mtz", SAMPLE), **options)


def test_no_cell():
    assert "give unit_cell" in refusal(write_scalepack("data.sca", UNMERGED))
    assert "and space_group=" in refusal(write_shelx("data.hkl", SAMPLE))


@pytest.mark.parametrize("format_name", MERGED_WRITERS)
def test_merged_data_where_unmerged_are_needed(format_name):
    path = MERGED_WRITERS[format_name]("data", SAMPLE)
    symmetry = {"space_group": "P212121", "unit_cell": SAMPLE.symmetry.parameters}
    assert "already merged" in refusal(path, read_observations, **symmetry)


def test_unmerged_data_without_friedel_signs_can_only_be_merged():
    hkl, columns = unmerged_columns(UNMERGED)
    del columns["M/ISYM Y"]
    path = write_columns("data.mtz", UNMERGED.symmetry, hkl, columns)
    assert "Friedel signs" in refusal(path, read_observations)
    assert read_intensities(path).data.plus is None


@pytest.mark.parametrize("index", [2001, np.nan, 1.5])
def test_impossible_indices(index):
    hkl = np.vstack([SAMPLE.hkl[1:], [1, 1, index]])
    assert "Miller index" in refusal(write_merged_mtz("data.mtz", replace(SAMPLE, hkl=hkl)))


@pytest.mark.parametrize("counts", ["5 199999999 0", "99999999 10 0", "5 10 9999999", "5 -1 0"])
def test_counts_in_a_damaged_header_are_not_allocated(counts):
    path = write_merged_mtz("data.mtz", SAMPLE)
    data = path.read_bytes()
    at = data.index(b"NCOL")
    path.write_bytes(data[:at] + f"NCOL {counts}".ljust(80).encode() + data[at + 80 :])
    assert "do not fit its size" in refusal(path)


@pytest.mark.parametrize("write", [write_merged_mtz, write_xds])
def test_the_limit_on_rows(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    assert "over the limit of 100" in refusal(write("data", SAMPLE))


def test_the_limit_on_unpacked_size(monkeypatch):
    monkeypatch.setattr(access, "MAX_FILE_BYTES", 1 << 20)
    Path("bomb").write_bytes(gzip.compress(b"MTZ " + bytes(1 << 23)))
    assert "over the limit" in refusal("bomb")
