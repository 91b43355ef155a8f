"""The oligomer's point group and orientation, from the self-rotation function."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from infophase.core.arrays import Bools, Floats
from infophase.core.reflections import Reflections
from infophase.core.symmetry import Symmetry
from infophase.maps.density_map import patterson_map
from infophase.phasing.ab_initio.solvent.oligomer.self_rotation import SelfRotation
from infophase.phasing.density.evidence import Evidence
from infophase.phasing.density.ncs.operators import ball, lattice_rotations
from infophase.phasing.replacement.rotation import cartesian_rotations

CLEAR_Z = 6.0  # chance seldom gives more
_ORDERS = range(2, 9)
_D_MAX, _HIGHEST_Z = 10.0, 10.0  # A; of a normalised intensity
_WIDTH = 0.7  # of an oligomer's own Patterson function, over the radius of the asymmetric unit
_N_AXES, _N_SPINS = 6000, 120  # on a hemisphere; twofold axes across each
_APART = np.radians(7)  # a rotation nearer than this to another is part of its peak
_SIGNIFICANT, _DIHEDRAL_LEAD = 4.0, 1.1  # the Z of a ring; its ratio with twofold axes added
_PEAKS_PER_ORDER, _MEAN_OVER_LOWEST = 6, 2.0
_MOST_GROUPS, _SHARE_OF_BEST = 3, 0.6
_N_VECTORS, _SHORTEST_VECTOR = 4000, 5.0  # A
_STEPS = np.radians([1.2, 0.8, 0.5, 0.3, 0.2, 0.1])


@dataclass(frozen=True, eq=False)
class PointGroup:
    order: int  # of the main axis, which is z in the oligomer's own frame
    dihedral: bool  # it has a twofold axis along x too
    frame: Floats  # (3, 3): from that frame to the crystal's Cartesian one
    z_score: float = 0.0

    @property
    def n_copies(self) -> int:
        return self.order * (1 + self.dihedral)

    def __str__(self) -> str:
        return f"{'D' if self.dihedral else 'C'}{self.order}"

    @property
    def own_rotations(self) -> Floats:
        """(n, 3, 3) in its own frame, the identity first."""
        turns = np.arange(self.order)[:, None] / self.order * [0, 0, 2 * np.pi]
        ring = Rotation.from_rotvec(turns).as_matrix()
        return np.concatenate([ring, ring * [1, -1, -1]]) if self.dihedral else ring

    def rotations(self, frames: Floats) -> Floats:
        """(m, n - 1, 3, 3) in the crystal, without the identity, for other frames (m, 3, 3)."""
        return frames[:, None] @ self.own_rotations[1:] @ frames[:, None].mT


def unit_radius(symmetry: Symmetry) -> float:
    """Of a sphere with the volume of the asymmetric unit, in A."""
    return float(np.cbrt(symmetry.cell.volume / len(symmetry.operations) * 3 / (4 * np.pi)))


def point_groups(evidence: Evidence) -> list[PointGroup]:
    """Those that the intensities support, the best first."""
    reflections, symmetry = evidence.reflections, evidence.reflections.symmetry
    weights = evidence.nu * evidence.d_obs**2 * (np.minimum(evidence.e_obs**2, _HIGHEST_Z) - 1)
    weights *= reflections.d_spacing < max(_D_MAX, 3 * reflections.d_spacing[-1])
    width = _WIDTH * unit_radius(symmetry)
    locked = _Locked(SelfRotation(reflections, weights, width), symmetry)
    found = [ring for order in _ORDERS for ring in locked.rings(order)]
    found += filter(None, [locked.with_twofolds(ring) for ring in found])
    kept: list[PointGroup] = []
    for group in sorted(found, key=lambda one: -one.z_score):
        if kept and group.z_score < _SHARE_OF_BEST * kept[0].z_score:
            break
        if not any(locked.includes(group, one) for one in kept):
            kept.append(group)
    return _refined(kept[:_MOST_GROUPS], reflections, weights, width) if kept else []


def _refined(
    groups: list[PointGroup], reflections: Reflections, weights: Floats, width: float
) -> list[PointGroup]:
    """Each is turned in falling steps, to where the Patterson's strongest points match best."""
    patterson = patterson_map(reflections, weights).as_gemmi()
    vectors = ball(1.6 * width, max(reflections.d_spacing[-1] / 2, width / 15))
    lengths = np.linalg.norm(vectors, axis=1)
    heights = patterson.interpolate_position_array(vectors.astype(float))
    heights = heights * np.exp(-((lengths / width) ** 2) / 2)
    heights *= (lengths > _SHORTEST_VECTOR) & (vectors[:, 2] >= 0)
    rows = np.argsort(-np.abs(heights))[:_N_VECTORS]

    def refined(group: PointGroup) -> PointGroup:
        frame, moves = group.frame, np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        for step in np.repeat(_STEPS, 2):
            frames = frame @ Rotation.from_rotvec(step * moves).as_matrix()
            turned = vectors[rows] @ group.rotations(frames)
            values = patterson.interpolate_position_array(turned.reshape(-1, 3))
            frame = frames[(values.reshape(turned.shape[:-1]).sum(axis=1) @ heights[rows]).argmax()]
        return replace(group, frame=frame)

    return [refined(group) for group in groups]


class _Locked:
    """The self-rotation function, summed over the rotations of a point group."""

    def __init__(self, function: SelfRotation, symmetry: Symmetry) -> None:
        self._function, self._operators = function, cartesian_rotations(symmetry)
        self._of_lattice = lattice_rotations(symmetry)
        place = np.arange(_N_AXES) + 0.5  # along a Fibonacci spiral
        angles = np.c_[np.pi * (1 + np.sqrt(5)) * place, np.arccos(place / _N_AXES)]
        self._frames = Rotation.from_euler("ZY", angles).as_matrix()

    def rings(self, order: int) -> list[PointGroup]:
        heights = self._heights(PointGroup(order, False, np.eye(3)), self._frames)
        found = []
        for _ in range(_PEAKS_PER_ORDER):
            frame = self._frames[heights.argmax()]
            found.append(self._scored(PointGroup(order, False, frame)))
            cosines = self._frames[:, :, 2] @ (self._operators @ frame[:, 2]).T
            heights[np.abs(cosines).max(axis=1) > np.cos(_APART)] = -np.inf
        return [ring for ring in found if ring.z_score > _SIGNIFICANT]

    def with_twofolds(self, ring: PointGroup) -> PointGroup | None:
        """The dihedral group that has this ring, if that is clearly better."""
        spins = np.arange(_N_SPINS)[:, None] / _N_SPINS * [0, 0, np.pi / ring.order]
        frames = ring.frame @ Rotation.from_rotvec(spins).as_matrix()
        heights = self._heights(PointGroup(ring.order, True, np.eye(3)), frames)
        best = self._scored(PointGroup(ring.order, True, frames[heights.argmax()]))
        return best if best.z_score > _DIHEDRAL_LEAD * ring.z_score else None

    def includes(self, group: PointGroup, other: PointGroup) -> bool:
        """Whether it has all the other's rotations, as some operator of the crystal turns them."""
        own = group.rotations(self._operators @ group.frame)
        return bool(_are_near(other.rotations(other.frame[None])[0], own).all(axis=1).any())

    def _heights(self, group: PointGroup, frames: Floats) -> Floats:
        """The sums, but every rotation must have a peak.

        One that keeps the lattice adds nothing: it may be the crystal's, or a twin's.
        """
        rotations = group.rotations(frames)
        is_new = ~_are_near(rotations.reshape(-1, 3, 3), self._of_lattice[None])
        values, is_new = self._function.at(rotations), is_new.reshape(rotations.shape[:2])
        lowest = values.min(axis=1, where=is_new, initial=np.inf).clip(0, 1e9)
        return np.minimum(
            values.sum(axis=1, where=is_new), _MEAN_OVER_LOWEST * lowest * is_new.sum(axis=1)
        )

    def _scored(self, group: PointGroup) -> PointGroup:
        rotations = group.rotations(group.frame[None])[0]
        variance = max(self._function.variance(rotations), len(rotations))
        height = self._heights(group, group.frame[None])[0]
        return replace(group, z_score=float(height / np.sqrt(variance)))


def _are_near(rotations: Floats, sets: Floats) -> Bools:
    """[set, rotation]: whether each of (n, 3, 3) is near any in each set of (m, k, 3, 3)."""
    traces = sets.reshape(*sets.shape[:2], 9) @ rotations.reshape(-1, 9).T
    return traces.max(axis=1) > 1 + 2 * np.cos(_APART)
