"""cctbx reading unmerged intensities, merging I(+) and I(-) apart, and running French-Wilson."""

import io
import sys

from iotbx.reflection_file_reader import any_reflection_file

arrays = any_reflection_file(sys.argv[1]).as_miller_arrays(merge_equivalents=False)
unmerged = next(array for array in arrays if array.is_xray_intensity_array())
merged = unmerged.merge_equivalents().array().set_observation_type_xray_intensity()
print(merged.french_wilson(log=io.StringIO()).anomalous_differences().size())
