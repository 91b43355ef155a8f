"""mmtbx's density modification with its defaults: MTZ file, solvent fraction, output."""

import io
import sys

import iotbx.phil
from iotbx import mtz
from mmtbx import density_modification

path, solvent_fraction, output = sys.argv[1:]
arrays = {array.info().labels[0]: array for array in mtz.object(path).as_miller_arrays()}
amplitudes, coefficients = arrays["F_FW"].common_sets(arrays["HLA"])
params = iotbx.phil.parse(density_modification.master_params_str, process_includes=True).extract()
params.solvent_fraction = float(solvent_fraction)
result = density_modification.density_modification(
    params, amplitudes, coefficients, log=io.StringIO()
)
dataset = result.map_coeffs_in_original_setting.as_mtz_dataset(
    "FWT", label_decorator=mtz.ccp4_label_decorator()
)
dataset.mtz_object().write(output)
