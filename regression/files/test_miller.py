"""cctbx.miller arrays get the same treatment as files."""

import numpy as np
import pytest
from cctbx import miller
from cctbx.array_family import flex
from numpy.testing import assert_allclose, assert_array_equal

from infophase.core.errors import InfophaseError
from infophase.core.reflections import Reflections
from infophase.files.miller import as_miller_array, intensities_from_array, observations_from_array
from infophase.files.reflections import read_intensities
from reflection_files import merged_sample, unmerged_sample, write_xds

SAMPLE, UNMERGED = merged_sample(), unmerged_sample()


def array_of(sample):
    indices = miller.set(sample.symmetry.as_cctbx(), flex.miller_index(sample.hkl.tolist()), True)
    array = indices.array(flex.double(sample.intensity), flex.double(sample.sigma))
    return array.set_observation_type_xray_intensity()


@pytest.mark.parametrize("sample", [SAMPLE.shuffled(), UNMERGED], ids=["merged", "unmerged"])
def test_an_array_gives_what_a_file_gives(sample):
    sample = sample.rows(np.arange(len(sample.hkl)))
    sample.sigma[:3] = -1
    ours, expected = (
        intensities_from_array(array_of(sample)),
        read_intensities(write_xds("x", sample)),
    )
    assert ours.rejected == expected.rejected == {"sigma_not_positive": 3}
    assert_allclose(ours.data.intensity, expected.data.intensity, atol=1e-3)


def test_an_anomalous_array_gives_both_mates():
    merged = array_of(UNMERGED).merge_equivalents().array()
    data, differences = intensities_from_array(merged).data, merged.anomalous_differences()
    row = data.reflections.find(np.array(differences.indices()))
    assert_allclose((data.plus.value - data.minus.value)[row], differences.data(), atol=1e-9)


def test_amplitudes_are_not_taken_for_intensities():
    source = intensities_from_array(array_of(SAMPLE).f_sq_as_f())
    assert [warning.code for warning in source.warnings] == ["amplitudes_only"]


def test_observations_keep_their_indices_and_angles():
    batches = flex.int(UNMERGED.frame.astype(np.int32))
    read = observations_from_array(array_of(UNMERGED), batches, UNMERGED.frame).observations
    assert_array_equal(read.hkl, UNMERGED.hkl)
    assert_allclose(read.angle, UNMERGED.frame, rtol=1e-6)


def test_arrays_that_cannot_be_used():
    with pytest.raises(InfophaseError, match="with sigmas"):
        intensities_from_array(array_of(SAMPLE).customized_copy(sigmas=None))
    with pytest.raises(InfophaseError, match="already merged"):
        observations_from_array(array_of(SAMPLE))
    with pytest.raises(InfophaseError, match="for each row"):
        observations_from_array(array_of(UNMERGED), [1, 2])


@pytest.mark.parametrize("dtype", [float, complex, bool, int])
def test_values_become_an_array_of_their_own_type(dtype):
    values = SAMPLE.intensity.astype(dtype)
    array = as_miller_array(Reflections(SAMPLE.symmetry, SAMPLE.hkl), values)
    assert_array_equal(np.array(array.indices()), SAMPLE.hkl)
    assert list(array.data()) == values.tolist() and isinstance(array.data()[0], dtype)
