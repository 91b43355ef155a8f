"""Sigma-A the usual cctbx way: cctbx_sigmaa.py DATA.mtz MODEL.pdb"""

import io
import sys

import iotbx.mtz
import iotbx.pdb
import mmtbx.f_model

arrays = iotbx.mtz.object(sys.argv[1]).as_miller_arrays()
intensities = next(a for a in arrays if a.is_xray_intensity_array() and not a.anomalous_flag())
flags = next(a for a in arrays if "free" in a.info().label_string().lower())
f_obs, flags = intensities.french_wilson(log=io.StringIO()).common_sets(flags)
flags = flags.array(flags.data() == 0)
structure = iotbx.pdb.input(sys.argv[2]).xray_structure_simple(f_obs.crystal_symmetry())
model = mmtbx.f_model.manager(f_obs=f_obs, r_free_flags=flags, xray_structure=structure)
model.update_all_scales(remove_outliers=False)  # its outlier search would double the time
print(f"mean sigma-A {model.sigmaa().sigmaa().mean():.3f}")
