"""How far the data go: the resolution at which the mean information falls to a threshold."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Bools, Floats
from infophase.core.reflections import Reflections
from infophase.core.shells import Shells

CONE_DEGREES = 20.0


@dataclass(frozen=True, eq=False)
class Limit:
    """The mean bits against resolution, and where they run out."""

    s_squared: Floats
    mean_bits: Floats
    d_min: float | None  # None if there are no data, or none reaches the threshold
    at_edge: bool  # the measurements end first


def resolution_limit(s_squared: Floats, bits: Floats, threshold: float) -> Limit:
    """The outermost crossing of the threshold, so that one poor shell does not end the data."""
    if len(bits) == 0:
        return Limit(s_squared, bits, None, False)
    shells = Shells.of_equal_count(s_squared, most=30, fewest_each=40)
    centres, means = shells.mean(s_squared), shells.mean(bits)
    above = np.flatnonzero(means >= threshold)
    if len(above) == 0:
        return Limit(centres, means, None, False)
    if above[-1] == len(means) - 1:
        return Limit(centres, means, float(shells.d_min[-1]), True)
    pair = [above[-1] + 1, above[-1]]
    crossing = np.interp(np.log(threshold), np.log(means[pair] + 1e-300), centres[pair])
    return Limit(centres, means, float(crossing**-0.5), False)


def in_cone(reflections: Reflections, axis: Floats) -> Bools:
    """Which reflections have a symmetry mate within `CONE_DEGREES` of a Cartesian unit vector."""
    symmetry = reflections.symmetry
    mates = symmetry.rotations @ (symmetry.fractionalization @ axis)
    hkl = reflections.hkl.astype(np.float32)
    reach = np.zeros(len(reflections), dtype=np.float32)
    for mate in np.unique(mates.round(9), axis=0).astype(np.float32):
        np.maximum(reach, np.abs(hkl @ mate), out=reach)
    return reach * reflections.d_spacing > np.cos(np.radians(CONE_DEGREES))
