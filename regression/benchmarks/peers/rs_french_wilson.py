"""French-Wilson with reciprocalspaceship's anisotropic prior."""

import sys

import reciprocalspaceship as rs

data = rs.read_mtz(sys.argv[1])
scaled = rs.algorithms.scale_merged_intensities(
    data, "I", "SIGI", mean_intensity_method="anisotropic"
)
scaled.write_mtz("peer.mtz")
