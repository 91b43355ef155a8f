"""Real molecules in made-up crystals, for more cases of a chosen solvent fraction than we have."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from infophase.core.symmetry import Symmetry
from infophase.phasing.replacement.packing import clashing_points

RESIDUE_VOLUME = 137.0  # A^3
NEAREST = 5.0  # A, between alpha carbons of two molecules
B_ISO = 45.0
GAP = 6.0  # A, between the ends of two bundles


def cell_volume(n_residues, shape, solvent_fraction):
    return n_residues * RESIDUE_VOLUME * len(shape.operations) / (1 - solvent_fraction)


def packed(model, shape, solvent_fraction, seed=0):
    """A model's first chain, in a cell of this shape and group that leaves so much solvent."""
    labels = model.labels
    model = model.select(~labels["hetero"] & (labels["chain"] == labels["chain"][0]))
    model = model.moved(shift=-model.centre)
    trace = model.xyz[model.labels["atom"] == "CA"]
    volume = cell_volume(len(set(model.labels["number"])), shape, solvent_fraction)
    scale = np.cbrt(volume / shape.cell.volume)
    edges, angles = np.array(shape.parameters[:3]), shape.parameters[3:]
    symmetry = Symmetry((*(scale * edges).tolist(), *angles), shape.symbol)
    rng = np.random.default_rng(seed)

    def clashes(pose):
        return clashing_points(symmetry, pose[0].apply(trace) + pose[1], limit=NEAREST).sum()

    def nudged(pose):
        return Rotation.from_rotvec(rng.normal(0, 0.1, 3)) * pose[0], pose[1] + rng.normal(0, 1, 3)

    for _ in range(40):
        places = rng.random((100, 3)) @ symmetry.orthogonalization.T
        pose = min(zip(Rotation.random(100, rng), places, strict=True), key=clashes)
        for _ in range(100):
            pose = min([nudged(pose), pose], key=clashes)
        if not clashes(pose):
            spread = np.square(model.xyz).sum(axis=1)
            b_iso = B_ISO * (0.6 + 0.4 * spread / spread.mean())
            model = replace(model, b_iso=b_iso, u_aniso=0 * model.u_aniso, symmetry=symmetry)
            return model.moved(pose[0].as_matrix(), pose[1])
    raise ValueError(f"The chain does not pack in {shape.symbol}")


def aligned(model, residues, shape, solvent_fraction, seed=0):
    """These residues of each chain, end to end along c. None if they do not pack."""
    labels = model.labels
    model = model.select(~labels["hetero"] & np.isin(labels["number"].astype(int), residues))
    model = model.moved(shift=-model.centre)
    is_trace = model.labels["atom"] == "CA"
    long_axis = np.linalg.svd(model.xyz[is_trace])[2][0]
    model = model.moved(Rotation.align_vectors([0, 0, 1], long_axis)[0].as_matrix())
    trace, (a, b, c, *angles) = model.xyz[is_trace], shape.parameters
    length = float(np.ptp(trace[:, 2])) + GAP
    volume = cell_volume(len(trace), shape, solvent_fraction)
    scale = float(np.sqrt(volume / (shape.cell.volume * length / c)))
    symmetry = Symmetry((scale * a, scale * b, length, *angles), shape.symbol)
    b_iso = np.full_like(model.b_iso, B_ISO)
    model = replace(model, b_iso=b_iso, u_aniso=0 * model.u_aniso, symmetry=symmetry)
    rng = np.random.default_rng(seed)
    for _ in range(500):
        spin = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)])
        place = symmetry.orthogonalization @ rng.random(3)
        if not clashing_points(symmetry, spin.apply(trace) + place, limit=NEAREST).any():
            return model.moved(spin.as_matrix(), place)
    return None
