"""What users' merged files hold, and the right result with no option."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from infophase.core.errors import InfophaseError
from infophase.files.reflections import ReadOptions, read_intensities
from reflection_files import (
    CRYSTALS,
    cif_block,
    merged_sample,
    write_columns,
    write_merged_mtz,
)

SAMPLE = merged_sample()
N = len(SAMPLE.hkl)
I, SIGMA, CENTRIC = SAMPLE.intensity, SAMPLE.sigma, SAMPLE.centric
F = np.sqrt(np.maximum(I, 0))
SIGF = np.sqrt(F**2 + SIGMA) - F
MEAN_I = {"IMEAN J": I, "SIGIMEAN Q": SIGMA}
PAIR_I = {"I(+) K": I + 4, "SIGI(+) M": SIGMA, "I(-) K": I + 4 * CENTRIC, "SIGI(-) M": SIGMA}
MEAN_F = {"F F": F, "SIGF Q": SIGF}
PAIR_F = {"F(+) G": F + 1, "SIGF(+) L": SIGF, "F(-) G": F + CENTRIC, "SIGF(-) L": SIGF}


def read(*datasets, **options):
    path = write_columns("data.mtz", SAMPLE.symmetry, SAMPLE.hkl, *datasets)
    return read_intensities(path, ReadOptions(**options))


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        (PAIR_F | MEAN_F | PAIR_I | MEAN_I, "IMEAN,SIGIMEAN"),
        (PAIR_F | MEAN_F | PAIR_I, "I(+),SIGI(+),I(-),SIGI(-)"),
        (PAIR_F | MEAN_F, "F,SIGF"),
        (PAIR_F, "F(+),SIGF(+),F(-),SIGF(-)"),
        ({"FC F": F, "SIGFC Q": SIGF, "F_FW F": F, "SIGF_FW Q": SIGF} | MEAN_F, "F,SIGF"),
        ({"IEMPTY J": I * np.nan, "SIGIEMPTY Q": I * np.nan} | MEAN_F, "F,SIGF"),
        ({"I_CU J": I, "SIGI_CU Q": SIGMA} | MEAN_F, "I_CU,SIGI_CU"),
    ],
)
def test_the_best_columns_are_chosen_and_named(columns, labels):
    assert f" {labels}." in read(columns).notes[0]


@pytest.mark.parametrize("labels", ["F", "f", "F,SIGF", "F SIGF", ["F", "SIGF"], "SIGF"])
def test_labels_override_the_choice(labels):
    assert read(MEAN_I | MEAN_F, labels=labels).observed.labels == "F,SIGF"


def test_labels_can_join_columns_that_are_not_adjacent():
    source = read({"I J": I, "N I": np.ones(N), "SIGI Q": SIGMA}, labels="I,SIGI")
    assert_allclose(source.data.sigma, SIGMA, rtol=1e-7)


def test_two_crystals_need_labels_and_keep_their_own_columns():
    second = {"I2 J": 2 * I, "SIGI2 Q": SIGMA, "wavelength": 0.9}
    with pytest.raises(InfophaseError, match='labels="IMEAN,SIGIMEAN" or labels="I2,SIGI2"'):
        read(MEAN_I | PAIR_I | MEAN_F, second)
    data = read(MEAN_I | PAIR_I | MEAN_F, second, labels="I2").data
    assert (data.wavelength, data.plus, data.amplitudes) == (0.9, None, None)


def test_like_columns_in_one_data_set_give_a_warning():
    source = read(MEAN_I | {"I2 J": 2 * I, "SIGI2 Q": SIGMA})
    assert [warning.code for warning in source.warnings] == ["several_column_sets"]


def test_two_wavelengths_in_one_mmcif_loop_are_not_merged():
    columns = {
        "wavelength_id": np.repeat([1, 2], N),
        "intensity_meas": np.append(I, 2 * I),
        "intensity_sigma": np.tile(SIGMA, 2),
    }
    lines = cif_block("mad", SAMPLE.symmetry, "refln", np.tile(SAMPLE.hkl, (2, 1)), columns)
    Path("sf.cif").write_text("\n".join(lines))
    with pytest.raises(InfophaseError, match=r'labels="mad\.2,IMEAN,SIGIMEAN"'):
        read_intensities("sf.cif")
    source = read_intensities("sf.cif", ReadOptions("mad.2,IMEAN,SIGIMEAN"))
    assert_allclose(source.data.intensity, 2 * I, rtol=1e-7)


def test_friedel_pairs_with_missing_halves_give_one_mean_and_count_centrics_once():
    no_plus, no_minus = np.arange(N) % 5 == 0, np.arange(N) % 7 == 0
    columns = PAIR_I | {
        "I(+) K": np.where(no_plus, np.nan, PAIR_I["I(+) K"]),
        "SIGI(-) M": np.where(no_minus, 0, SIGMA),
    }
    source = read(columns)
    kept, both = ~(no_plus & no_minus), ~(no_plus | no_minus | CENTRIC)
    mean = I + np.where(both, 2, np.where(no_plus & ~CENTRIC, 0, 4))
    assert_allclose(source.data.intensity, mean[kept], atol=1e-3)
    assert_allclose(source.data.sigma, (SIGMA / np.sqrt(1 + both))[kept], rtol=1e-6)
    assert sum(source.rejected.values()) == (~kept).sum()


@pytest.mark.parametrize(
    "labels",
    [
        ("I(+) K", "I(-) K", "SIGI(+) M", "SIGI(-) M"),
        ("I(-) K", "SIGI(-) M", "I(+) K", "SIGI(+) M"),
        ("I(+) J", "SIGI(+) Q", "I(-) J", "SIGI(-) Q"),
    ],
)
def test_friedel_columns_in_unusual_order_or_types(labels):
    by_label = {name.split()[0]: values for name, values in PAIR_I.items()}
    data = read({name: by_label[name.split()[0]] for name in labels}).data
    assert_allclose(data.plus.value - data.minus.value, 4 * ~CENTRIC, atol=1e-3)


def test_amplitudes_give_intensities_and_a_warning():
    source = read(MEAN_F)
    assert [warning.code for warning in source.warnings] == ["amplitudes_only"]
    assert_allclose(source.data.intensity, np.maximum(I, 0), rtol=1e-6)
    assert_allclose(source.data.sigma, SIGMA, rtol=1e-5)
    assert_allclose(source.data.amplitudes.value, F, rtol=1e-7)


def test_anomalous_amplitudes_give_anomalous_intensities():
    data = read(MEAN_F | PAIR_F).data
    assert_allclose(np.sqrt(data.plus.value) - np.sqrt(data.minus.value), ~CENTRIC, atol=1e-4)


def test_amplitudes_without_sigmas_only_on_request():
    with pytest.raises(InfophaseError, match="with sigmas"):
        read({"FP F": F + 1})
    source = read({"FC F": F, "FP F": F + 1}, need_sigmas=False)
    assert_allclose(source.data.intensity, (F + 1) ** 2, rtol=1e-2)
    assert "no_sigmas" in [warning.code for warning in source.warnings]


def test_unusable_rows_are_counted_by_reason():
    intensity, sigma = I.copy(), SIGMA.copy()
    intensity[:2], sigma[2], sigma[3:6], intensity[6] = np.nan, np.nan, (0, -1, -9), np.inf
    source = read({"I J": intensity, "SIGI Q": sigma})
    assert source.rejected == {"missing_value": 4, "sigma_not_positive": 3}
    assert_array_equal(source.reflection_of_row, np.append([-1] * 7, np.arange(N - 7)))


def test_odd_indices_are_mapped_merged_or_left_out():
    first, second = np.flatnonzero(~CENTRIC)[:2]
    extra = [[0, 0, 0], [0, 0, 3], SAMPLE.hkl[first] * [-1, -1, 1], SAMPLE.hkl[second]]
    rows = replace(
        SAMPLE,
        hkl=np.vstack([SAMPLE.hkl, extra]),
        intensity=np.append(I, [9, 9, I[first] + 10, I[second]]),
        sigma=np.append(SIGMA, [1, 1, SIGMA[first], SIGMA[second]]),
    )
    source = read_intensities(write_merged_mtz("data.mtz", rows))
    assert source.rejected == {"origin": 1, "systematically_absent": 1, "repeated": 2}
    assert source.data.intensity[first] == pytest.approx(I[first] + 5, abs=1e-3)
    assert source.data.sigma[first] == pytest.approx(SIGMA[first] / np.sqrt(2))
    assert source.data.sigma[second] == pytest.approx(SIGMA[second])  # a copy is no measurement


@pytest.mark.parametrize("index", [60, 1999])
def test_a_lone_index_far_past_the_data_is_left_out(index):
    hkl = np.vstack([SAMPLE.hkl[:-1], [1, 1, index]])
    source = read_intensities(write_merged_mtz("data.mtz", replace(SAMPLE, hkl=hkl)))
    assert source.rejected == {"stray_index": 1} and len(source.table) == N


def test_resolution_limits_keep_the_rows_in_the_table():
    source = read(MEAN_I, d_min=4.0, d_max=10.0)
    d_spacing = source.data.reflections.d_spacing
    assert 4.0 <= d_spacing.min() < 4.05 and 9.5 < d_spacing.max() <= 10.0
    assert len(source.table) == N == len(source.data) + source.rejected["outside_resolution"]


@pytest.mark.parametrize("symmetry", CRYSTALS, ids=lambda symmetry: symmetry.symbol)
def test_every_setting_is_kept(symmetry):
    sample = merged_sample(symmetry, 6.0)
    data = read_intensities(write_merged_mtz("data.mtz", sample)).data
    assert data.reflections.symmetry == symmetry


@pytest.mark.parametrize("symbol", ["P222", "16", "p 2 2 2"])
def test_the_users_symmetry_replaces_the_files(symbol):
    cell = (32.0, 42.0, 53.0, 90.0, 90.0, 90.0)
    symmetry = read(MEAN_I, space_group=symbol, unit_cell=cell).data.reflections.symmetry
    assert (symmetry.symbol, symmetry.parameters) == ("P 2 2 2", cell)


@pytest.mark.parametrize(
    ("label", "test", "work"),
    [
        ("FreeR_flag", 0, np.arange(N) % 19 + 1),
        ("FreeR_flag", 0, 1),
        ("R-free-flags", 1, 0),
        ("TEST", 1, np.where(np.arange(N) % 9, 0, -1)),
        ("FREE", -1, 1),
    ],
)
def test_free_flags_in_any_convention(label, test, work):
    free = np.arange(N) % 20 == 0
    assert_array_equal(read(MEAN_I | {f"{label} I": np.where(free, test, work)}).data.free, free)


@pytest.mark.parametrize("columns", [{}, {"FreeR_flag I": np.zeros(N)}, {"N I": np.arange(N) % 9}])
def test_free_flags_are_never_invented(columns):
    assert read(MEAN_I | columns).data.free is None
