"""Made-up crystals with several copies of one molecule: NCS, proper or not, and tNCS.

The copies' operators are chosen first, to leave as much room as they can. The molecule then takes
the shape of the space that is nearer to its own centre than to any other, in every copy.
"""

from dataclasses import dataclass, replace
from functools import reduce
from string import ascii_letters

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from infophase.core.arrays import Floats
from infophase.core.errors import InfophaseError
from infophase.core.model import Model
from infophase.core.symmetry import Symmetry
from infophase.simulation import protein

_N_STARTS, _N_MOVES = 60, 500  # of the search for room
_N_PROBES, _PROBED = 300, 3  # points in that search, and the molecular volumes that they fill
_TRESPASS_COST = 20.0  # A from the molecule's centre, for each A into a neighbour's space
_MOST_OVERLAP = 0.35  # of the molecule's volume


@dataclass(frozen=True)
class Ncs:
    """How copies are related: by unrelated operators, unless `proper` or `translation` is set."""

    n_copies: int = 2
    rms: float = 0.3  # A, between the atoms of any two superposed copies
    proper: bool = False  # a ring about an n-fold axis
    translation: tuple[float, ...] | None = None  # fractional: tNCS, with centres at 0, t, 2t ...
    angle: float = 2.0  # degrees, by which each translated copy is turned from the first
    dihedral: bool = False  # with `proper`: two rings of half the copies, related by twofold axes


@dataclass(frozen=True, eq=False)
class Assembly:
    """An asymmetric unit: copy i is `molecule.moved(rotations[i], translations[i])`, shaken."""

    molecule: Model  # about the origin; its heavy atoms are its last rows, and hetero atoms
    rotations: Floats  # (n, 3, 3), Cartesian
    translations: Floats  # (n, 3), in A
    copies: list[Model]  # chains A, B ...

    @property
    def model(self) -> Model:
        return reduce(Model.joined, self.copies)

    @property
    def sites(self) -> Model:
        """The heavy atoms of all the copies."""
        return self.model.select(self.model.labels["hetero"])


def simulate_copies(
    symmetry: Symmetry,
    ncs: Ncs,
    solvent_fraction: float = 0.5,
    seed: int = 0,
    n_heavy: int = 0,
    heavy_element: str = "Se",
    b_iso: float = 30.0,
) -> Assembly:
    """As `simulate_protein`, with several copies that each have `n_heavy` heavy atoms."""
    volume = protein.molecule_volume(symmetry, solvent_fraction, n_heavy, ncs.n_copies)
    rng, radius = np.random.default_rng(seed), protein.sphere_radius(volume)
    operators = _roomy_operators(symmetry, ncs, radius, rng)
    voxels = protein.voxels_within(2 * radius)
    cost = _TRESPASS_COST * _trespass(symmetry, *operators, voxels)
    region = protein.lumpy_body(voxels, volume, rng, cost)
    if np.mean(_trespass(symmetry, *operators, region) > 0) > _MOST_OVERLAP:
        raise InfophaseError(
            f"{ncs.n_copies} copies would overlap in this arrangement: raise solvent_fraction, "
            "or change the cell or the tNCS vector."
        )
    molecule = protein.fill_region(region, volume, symmetry, rng, [heavy_element] * n_heavy, b_iso)
    copies = []
    for index, (rotation, translation) in enumerate(zip(*operators, strict=True)):
        labels = molecule.labels.copy()
        labels["chain"] = ascii_letters.swapcase()[index]
        copy = replace(molecule, labels=labels).moved(rotation, translation)
        copies.append(protein.shaken(copy, ncs.rms / np.sqrt(2), rng))
    return Assembly(molecule, *operators, copies)


def _roomy_operators(
    symmetry: Symmetry, ncs: Ncs, radius: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Rotations and translations, from a random walk that lessens the overlap of the copies."""
    index = np.arange(ncs.n_copies)[:, None]
    axes = Rotation.random(ncs.n_copies, rng).apply([0, 0, 1]) * (index > 0)
    tilts = Rotation.from_rotvec(ncs.angle * axes, degrees=True).as_matrix()
    order = ncs.n_copies // (1 + ncs.dihedral)
    ring = Rotation.from_rotvec(2 * np.pi * index / order * [0, 0, 1]).as_matrix()
    ring[order:] *= [1, -1, -1]
    probes = Rotation.random(_N_PROBES, rng).apply([0, 0, radius])
    probes *= np.linspace(0.05, _PROBED, _N_PROBES)[:, None] ** (1 / 3)

    def operators(state: Floats) -> tuple[Floats, Floats]:
        """`state` (2, n, 3) holds rotation vectors in turns, and fractional centres."""
        turns = Rotation.from_rotvec(2 * np.pi * state[0]).as_matrix()
        centres = state[1] @ symmetry.orthogonalization.T
        if ncs.translation is not None:
            return tilts, centres[0] + index * (symmetry.orthogonalization @ ncs.translation)
        if ncs.proper:  # the last centre serves to set the ring's radius
            arm = radius / np.sin(np.pi / max(order, 2)) * (0.4 + 0.7 * state[1, -1, 0])
            stagger = ncs.dihedral * radius * np.array([0, state[1, -1, 1], 0.8])
            return turns[0] @ ring, centres[0] + turns[0] @ ring @ np.add(stagger, [arm, 0, 0])
        return turns, centres

    def overlap(state: Floats) -> float:
        cost = _TRESPASS_COST * _trespass(symmetry, *operators(state), probes)
        return np.sort(np.linalg.norm(probes, axis=1) + cost)[: _N_PROBES // _PROBED].mean()

    state = min(rng.random((_N_STARTS, 2, ncs.n_copies, 3)), key=overlap)
    least = overlap(state)
    for size in np.geomspace(0.15, 0.01, _N_MOVES):
        moving = rng.random((2, ncs.n_copies, 1)) < max(0.3, 1 / ncs.n_copies)
        trial = (state + moving * rng.normal(0, size, state.shape)) % 1
        if (value := overlap(trial)) < least:
            state, least = trial, value
    return operators(state)


def _trespass(symmetry: Symmetry, rotations: Floats, centres: Floats, points: Floats) -> Floats:
    """How much nearer (A) each of the molecule's points is to another centre, in its worst copy."""
    sites = centres @ symmetry.fractionalization.T % 1
    images = np.concatenate([protein.crystal_images(symmetry, site) for site in sites])
    own, distance = sites @ symmetry.orthogonalization.T, np.linalg.norm(points, axis=1)
    reach = 2 * distance.max()
    near = ((images > own.min(axis=0) - reach) & (images < own.max(axis=0) + reach)).all(axis=1)
    nearest = KDTree(images[near]).query(points @ rotations.mT + own[:, None])[0]
    return np.maximum(distance - nearest.min(axis=0) - 1e-6, 0)
