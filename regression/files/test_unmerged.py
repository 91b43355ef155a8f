"""Sweeps, angles, partials and several files."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from infophase.core.errors import InfophaseError
from infophase.files import xds_reader
from infophase.files.reflections import ReadOptions, read_intensities, read_observations
from reflection_files import (
    TRIGONAL,
    unmerged_columns,
    unmerged_sample,
    write_columns,
    write_unmerged_mtz,
    write_xds,
)

SAMPLE = unmerged_sample()
N = len(SAMPLE.hkl)
HKL, COLUMNS = unmerged_columns(SAMPLE)
BATCH, SECOND = COLUMNS["BATCH B"], np.arange(N) % 2


def write(*datasets, hkl=HKL, batches=()):
    return write_columns("data.mtz", SAMPLE.symmetry, hkl, *datasets, batches=batches)


def test_unmerged_data_are_merged_with_a_note():
    source = read_intensities(write_xds("data.HKL", SAMPLE))
    assert any(f"merged {N:,} observations into {N // 4:,}" in note for note in source.notes)


def test_xds_misfits_are_left_out():
    sigma = np.where(np.arange(N) < 9, -1, 1) * SAMPLE.sigma
    source = read_observations(write_xds("data.HKL", replace(SAMPLE, sigma=sigma)))
    assert source.rejected == {"sigma_not_positive": 9}
    assert_array_equal(source.observations.hkl, SAMPLE.hkl[9:])


def test_xds_angles_follow_the_header():
    scan = ("OSCILLATION_RANGE= 0.25", "STARTING_ANGLE= 30.0", "STARTING_FRAME= 11")
    angle = read_observations(write_xds("data.HKL", SAMPLE, scan=scan)).observations.angle
    assert_allclose(angle, 30 + 0.25 * (SAMPLE.frame - 10), atol=1e-4)


def test_each_iset_is_a_sweep_and_unknown_angles_are_not_guessed():
    read = read_observations(write_xds("a.ahkl", SAMPLE, 1 + SECOND, scan=())).observations
    assert_array_equal(read.sweep, SECOND)
    assert_allclose(read.frame, SAMPLE.frame, atol=1e-4)
    assert read.angle is None
    scan = [" ISET= 2 OSCILLATION_RANGE= 0.5"]
    read = read_observations(write_xds("b.ahkl", SAMPLE, 1 + SECOND, scan)).observations
    assert_allclose(read.angle, np.where(SECOND, SAMPLE.frame / 2, np.nan), atol=1e-4)


def test_xds_items_in_any_order():
    path = write_xds("data.HKL", SAMPLE)
    path.write_text(
        path.read_text().replace("ITEM_H=1", "ITEM_H=2").replace("ITEM_K=2", "ITEM_K=1")
    )
    read = read_observations(path).observations
    assert_array_equal(read.hkl, SAMPLE.hkl[:, [1, 0, 2]])
    assert_allclose(read.angle, SAMPLE.frame, atol=1e-4)


def test_a_long_xds_file_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr("infophase.files.access.BLOCK_BYTES", 1000)
    monkeypatch.setattr(xds_reader, "_PIECE_BYTES", 20_000)
    assert_array_equal(read_observations(write_xds("a", SAMPLE)).observations.hkl, SAMPLE.hkl)


def test_angles_come_from_batch_headers_when_there_is_no_rot():
    batches = [(n, 10 + (n - 1) / 2, 10 + n / 2, 1) for n in range(1, 91)]
    path = write(COLUMNS | {"ROT R": np.zeros(N)}, batches=batches)
    assert_allclose(read_observations(path).observations.angle, 10 + (BATCH - 0.5) / 2)


@pytest.mark.parametrize(
    ("batch", "angle", "sweep"),
    [
        (BATCH + 1000 * SECOND, SAMPLE.frame, SECOND),
        (BATCH + 1000 * SECOND, None, SECOND),
        (BATCH + 90 * SECOND, SAMPLE.frame, SECOND),  # the numbers run on, the angles start again
        (BATCH + 130 * SECOND, SAMPLE.frame + 130 * SECOND, 0),  # images left out of one run
        (BATCH, (SAMPLE.frame + 320) % 360, 0),
    ],
)
def test_runs_of_batches(batch, angle, sweep):
    columns = COLUMNS | {"BATCH B": batch} | ({} if angle is None else {"ROT R": angle})
    assert_array_equal(read_observations(write(columns)).observations.sweep, sweep)


def test_two_wavelengths_in_one_unmerged_file_need_labels():
    batches = [(n + 1000 * s, n - 1.0, float(n), s + 1) for s in (0, 1) for n in range(1, 91)]
    path = write(COLUMNS | {"BATCH B": BATCH + 1000 * SECOND}, {"wavelength": 0.9}, batches=batches)
    with pytest.raises(InfophaseError, match='labels="data1,I,SIGI"'):
        read_observations(path)
    read = read_observations(path, ReadOptions("data1")).observations
    assert (len(read), read.wavelength) == (SECOND.sum(), 0.9)


@pytest.mark.parametrize(("scaled", "label"), [({}, "IPR"), ({"SCALEUSED R": np.full(N, 2)}, "I,")])
def test_profile_fitted_intensities_are_used_only_before_scaling(scaled, label):
    columns = COLUMNS | {"IPR J": SAMPLE.intensity + 1, "SIGIPR Q": SAMPLE.sigma} | scaled
    source = read_observations(write(columns))
    assert f"intensities {label}" in source.notes[0]
    assert_allclose(source.observations.intensity, SAMPLE.intensity + (not scaled), atol=1e-3)
    assert [warning.code for warning in source.warnings] == ([] if scaled else ["unscaled"])


def test_mosflm_partials_are_summed_and_incomplete_ones_left_out():
    rows = [  # l, M/ISYM, batch, I, SIGI, fraction, MPART, FLAG
        (3, 257, 5, 30, 3, 0.3, 201, 0),
        (3, 2, 6, 77, 7, 1.0, 0, 0),
        (3, 257, 6, 70, 4, 0.7, 202, 0),
        (3, 257, 40, 20, 3, 0.4, 201, 0),
        (4, 257, 8, 10, 3, 0.1, 301, 0),
        (4, 257, 9, 99, 3, 0.8, 302, 16),
        (4, 257, 10, 10, 3, 0.1, 303, 0),
    ]
    l, *values = np.array(rows).T
    labels = ["M/ISYM Y", "BATCH B", "I J", "SIGI Q", "FRACTIONCALC R", "MPART I", "FLAG I"]
    hkl = np.array([[1, 2, index] for index in l])
    source = read_observations(write(dict(zip(labels, values, strict=True)), hkl=hkl))
    read = source.observations
    assert sorted(zip(read.intensity, read.sigma, strict=True)) == [(77, 7), (100, 5)]
    assert source.rejected == {"flagged": 1, "incomplete_partial": 3}


@pytest.mark.parametrize("matrix", [np.eye(3, dtype=int), [[0, 1, 0], [1, 0, 0], [0, 0, -1]]])
def test_a_second_file_is_indexed_like_the_first(matrix):
    first, second = (unmerged_sample(TRIGONAL, seed=seed) for seed in (0, 1))
    other_way = replace(second, hkl=second.hkl @ matrix)
    source = read_observations([write_xds("a", first), write_unmerged_mtz("b", other_way)])
    read = source.observations
    found, expected = TRIGONAL.reduce(read.hkl[read.sweep == 1]), TRIGONAL.reduce(second.hkl)
    assert_array_equal([found.index, found.minus], [expected.index, expected.minus])
    assert ("kept as indexed" if np.trace(matrix) == 3 else "reindexed as") in source.notes[-1]


def test_the_file_with_free_flags_is_named():
    plain = write_xds("a", SAMPLE)
    flagged = write(COLUMNS | {"FreeR_flag I": np.abs(HKL).sum(axis=1) % 10})
    assert read_observations(plain).flagged is None
    assert read_observations([plain, flagged]).flagged == flagged


def test_files_that_cannot_be_joined():
    first, other = write_xds("a", SAMPLE), write_xds("b", unmerged_sample(TRIGONAL))
    with pytest.raises(InfophaseError, match=r"^b: its symmetry .* is not that of a"):
        read_observations([first, other])
    with pytest.raises(InfophaseError, match="given twice"):
        read_observations([first, first.absolute()])
