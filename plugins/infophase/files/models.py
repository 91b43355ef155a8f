"""Atomic models in PDB and mmCIF files."""

import gzip
import zlib
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np

from infophase.core.errors import InfophaseError
from infophase.core.model import Model
from infophase.core.symmetry import Symmetry

_LENGTH_TOLERANCE = 0.03  # relative
_ANGLE_TOLERANCE = 2.0  # degrees
_LARGEST_COORDINATE = 1e5  # A


def read_model(path: str | Path) -> Model:
    """The file's first model, with any strict NCS copies generated."""
    structure = _read_structure(path)
    if len(structure) == 0 or structure[0].count_atom_sites() == 0:
        raise InfophaseError(f"{path}: no atoms found. Give a model in PDB or mmCIF format.")
    structure.expand_ncs(gemmi.HowToNameCopiedChain.Short)
    model = Model.from_gemmi(structure[0], _symmetry_of(structure))
    numbers = (model.xyz, model.occupancy, model.b_iso, model.u_aniso)
    if not all((np.abs(column) < _LARGEST_COORDINATE).all() for column in numbers):
        raise InfophaseError(
            f"{path}: some coordinates, occupancies or B-factors are missing or absurd. "
            "Repair or remove those atoms."
        )
    model = model.select(model.element != "X")  # dummy and unknown atoms have no form factor
    if not (model.occupancy > 0).any():
        raise InfophaseError(
            f"{path}: no atom has a known element and a positive occupancy. Fill in those columns."
        )
    if model.symmetry is None:
        return model
    # SCALE records may define other axes than the standard ones.
    to_fractional, matrix = structure.cell.frac, model.symmetry.orthogonalization
    return model.moved(matrix @ to_fractional.mat.tolist(), matrix @ to_fractional.vec.tolist())


def _read_structure(path: str | Path) -> gemmi.Structure:
    try:
        content = Path(path).read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        return gemmi.read_structure_string(content, False, gemmi.CoorFormat.Detect)
    except (OSError, EOFError, zlib.error, RuntimeError, ValueError, IndexError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InfophaseError(
            f"{path}: cannot be read as a model ({cause}). Give a complete PDB or mmCIF file."
        ) from None


def _symmetry_of(structure: gemmi.Structure) -> Symmetry | None:
    if not structure.cell.is_crystal() or not structure.cell.volume > 0:
        return None
    return Symmetry.from_gemmi(structure.cell, structure.find_spacegroup() or gemmi.SpaceGroup(1))


def cells_match(first: Symmetry, second: Symmetry) -> bool:
    """Whether two cells are close enough for one model to describe both crystals."""
    a, b = np.array(first.parameters), np.array(second.parameters)
    return bool(
        (np.abs(a[:3] / b[:3] - 1) <= _LENGTH_TOLERANCE).all()
        and (np.abs(a[3:] - b[3:]) <= _ANGLE_TOLERANCE).all()
    )


def match_to_data(model: Model, symmetry: Symmetry, path: str | Path) -> tuple[Model, str]:
    """The model in the data's cell, and a line for the log on which symmetry it now has.

    A model keeps its own space group if that is of the data's point group and lattice, since data
    are often merged in the point group alone. Otherwise it takes the data's.
    """
    own = model.symmetry
    if own is None:
        note = f"{path} has no cell: using the data's cell and space group, {symmetry.symbol}."
        return model.in_crystal(symmetry), note
    if not cells_match(own, symmetry):
        cells = [" ".join(f"{value:.1f}" for value in s.parameters) for s in (own, symmetry)]
        raise InfophaseError(
            f"{path}: its cell ({cells[0]}) does not match the data's ({cells[1]}). "
            "Give a model that was placed in this crystal, or reindex the data."
        )
    if own.symbol != symmetry.symbol and _point_group(own) == _point_group(symmetry):
        note = f"{path}: using its space group, {own.symbol}; the data say {symmetry.symbol}."
        return model.in_crystal(replace(symmetry, symbol=own.symbol)), note
    note = f"{path}: using the data's cell and space group, {symmetry.symbol}"
    difference = "" if own.symbol == symmetry.symbol else f"; the model says {own.symbol}"
    return model.in_crystal(symmetry), f"{note}{difference}."


def _point_group(symmetry: Symmetry) -> tuple[list[list[int]], list[list[float]]]:
    return sorted(symmetry.rotations.reshape(-1, 9).tolist()), sorted(symmetry.centring.tolist())


def write_model(path: str | Path, model: Model, remarks: tuple[str, ...] = ()) -> None:
    """Write a PDB file, with each remark as a line of its header."""
    structure = model.as_gemmi()
    structure.shorten_chain_names()
    structure.shorten_ccd_codes()
    structure.setup_entities()
    structure.raw_remarks = [f"REMARK  99 {' '.join(remark.split())}" for remark in remarks]
    Path(path).write_text(structure.make_pdb_string(), encoding="utf-8")
