"""Print the CPU seconds that one library takes to read a reflection file: LIBRARY FILE."""

import sys
import time

library, path = sys.argv[1:]
if library == "infophase":
    from infophase.files.reflections import read_intensities, read_observations

    read = read_observations if path.endswith(".HKL") else read_intensities
elif library == "gemmi":
    import gemmi

    read = {"mtz": gemmi.read_mtz_file, "HKL": gemmi.read_xds_ascii, "cif": gemmi.cif.read}[
        path[-3:]
    ]
else:
    from iotbx.reflection_file_reader import any_reflection_file

    def read(path):
        return any_reflection_file(path).as_miller_arrays(merge_equivalents=False)


start = time.process_time()
read(path)
print(time.process_time() - start)
