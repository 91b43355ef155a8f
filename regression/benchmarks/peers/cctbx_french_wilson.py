"""Read intensities, fit an anisotropic scale, run French-Wilson and write an MTZ, with cctbx."""

import sys

from iotbx.reflection_file_reader import any_reflection_file
from libtbx.utils import null_out
from mmtbx.scaling import absolute_scaling

arrays = any_reflection_file(sys.argv[1]).as_miller_arrays()
intensities = next(array for array in arrays if array.is_xray_intensity_array())
residues = intensities.unit_cell().volume() / intensities.space_group().order_z() / 280
absolute_scaling.ml_aniso_absolute_scaling(intensities, n_residues=residues)
amplitudes = intensities.french_wilson(log=null_out())
dataset = intensities.as_mtz_dataset("I")
dataset.add_miller_array(amplitudes, "F")
dataset.mtz_object().write("peer.mtz")
