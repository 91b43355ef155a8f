"""The data do not depend on the format, the order of rows, the symmetry mate or the scale."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from infophase.files.reflections import ReadOptions, read_intensities, read_observations
from reflection_files import (
    CRYSTALS,
    MERGED_WRITERS,
    UNMERGED_WRITERS,
    merged_sample,
    unmerged_sample,
    write_columns,
    write_unmerged_mtz,
)

every_crystal = pytest.mark.parametrize("symmetry", CRYSTALS, ids=lambda symmetry: symmetry.symbol)
crystals, seeds = st.sampled_from(CRYSTALS), st.integers(0, 10_000)


def options_for(sample, format_name):
    """XDS has only a number for the space group, which cannot tell an unusual setting."""
    unusual = sample.symmetry.symbol in ("I 1 2 1", "P 21 2 21")
    lacks_cell = format_name == "scalepack" and sample.frame is not None
    needed = format_name in ("shelx", "xdsconv") or lacks_cell or (format_name == "xds" and unusual)
    return sample.options if needed else ReadOptions()


@every_crystal
@pytest.mark.parametrize("format_name", MERGED_WRITERS)
def test_merged_data_in_any_order_and_as_any_mate(symmetry, format_name):
    sample = merged_sample(symmetry, 5.0)
    path = MERGED_WRITERS[format_name]("data", sample.shuffled())
    data = read_intensities(path, options_for(sample, format_name)).data
    assert data.reflections.symmetry == symmetry
    assert_array_equal(data.reflections.hkl, sample.hkl)
    assert_allclose([data.intensity, data.sigma], [sample.intensity, sample.sigma], rtol=1e-7)


@given(crystals, st.sampled_from(list(UNMERGED_WRITERS)), seeds)
def test_merging_agrees_with_cctbx(symmetry, format_name, seed):
    from cctbx import miller
    from cctbx.array_family import flex

    sample = unmerged_sample(symmetry, 7.0, seed)
    path = UNMERGED_WRITERS[format_name](f"{format_name}.data", sample)
    data = read_intensities(path, options_for(sample, format_name)).data
    indices = miller.set(symmetry.as_cctbx(), flex.miller_index(sample.hkl.tolist()), True)
    array = indices.array(flex.double(sample.intensity), flex.double(sample.sigma))
    expected = array.merge_equivalents(use_internal_variance=False).array()
    hkl = np.array(expected.indices())
    row, is_minus = data.reflections.find(hkl), symmetry.reduce(hkl).minus
    plus, minus = (data.plus, data.minus) if data.plus else (None, None)
    ours = np.where(is_minus, minus.value[row], plus.value[row]) if plus else data.intensity[row]
    assert_allclose(ours, expected.data(), atol=1e-3)


@every_crystal
def test_original_indices_agree_with_iotbx(symmetry):
    import iotbx.mtz

    sample = unmerged_sample(symmetry, 7.0)
    path = write_unmerged_mtz("data.mtz", sample)
    expected = iotbx.mtz.object(str(path)).extract_original_index_miller_indices()
    assert_array_equal(read_observations(path).observations.hkl, np.array(expected))


@given(crystals, seeds, st.sampled_from([1e-6, 1.0, 1e9]))
def test_friedel_mates_follow_their_indices_at_any_scale(symmetry, seed, scale):
    sample = merged_sample(symmetry, 7.0)
    difference = np.random.default_rng(seed).normal(0, 10, len(sample.hkl)) * ~sample.centric
    moved = replace(sample, intensity=difference).shuffled(seed)
    moved_difference = np.where(symmetry.reduce(moved.hkl).minus, -1, 1) * moved.intensity
    columns = {
        "I(+) K": scale * (100 + moved_difference / 2),
        "SIGI(+) M": scale * moved.sigma,
        "I(-) K": scale * (100 - moved_difference / 2),
        "SIGI(-) M": scale * moved.sigma,
    }
    data = read_intensities(write_columns("data.mtz", symmetry, moved.hkl, columns)).data
    found = data.plus.value - data.minus.value if data.plus else np.zeros(len(data))
    assert_allclose(found / scale, difference, atol=1e-4)
    assert_allclose(data.sigma / scale, sample.sigma / np.sqrt(2 - sample.centric), rtol=1e-6)
