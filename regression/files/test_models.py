"""Reading and writing models."""

import gzip
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from infophase.core.errors import InfophaseError
from infophase.core.symmetry import Symmetry
from infophase.files.models import match_to_data, read_model, write_model

CELL = "CRYST1   40.000   40.000   60.000  90.00  90.00  90.00 P 43 21 2\n"
ATOMS = """\
ATOM      1  CA AALA A  -1       1.000   2.000   3.000  0.60 20.00           C
ANISOU    1  CA AALA A  -1     2500   2600   2700    100    200    300       C
ATOM      2  HA  ALA A  -1B      1.500   2.000   3.800  1.00 22.00           H
HETATM    3 SE   MSE B   7       9.000   8.000   7.000  1.00 30.00          SE
"""
DATA = Symmetry((40.4, 40.4, 60.0, 90.0, 90.0, 90.0), "P 4 2 2")


def model_of(text, name="model.pdb"):
    Path(name).write_text(text)
    return read_model(name)


def assert_same(first, second):
    assert first.symmetry == second.symmetry
    assert (first.labels == second.labels).all() and (first.element == second.element).all()
    for column in ("xyz", "occupancy", "b_iso", "u_aniso"):
        np.testing.assert_allclose(getattr(first, column), getattr(second, column), atol=1e-6)


def test_every_field_is_read():
    model = model_of(CELL + ATOMS)
    assert model.element.tolist() == ["C", "H", "Se"]
    assert model.labels[0].tolist() == ("A", "ALA", -1, "", False, "CA", "A")
    assert model.labels["insertion"][1] == "B" and model.labels["hetero"][2]
    np.testing.assert_allclose(model.u_aniso[0, 2], [0.02, 0.03, 0.27], atol=1e-6)
    np.testing.assert_allclose(model.fractional[2], [9 / 40, 8 / 40, 7 / 60])


def test_formats_and_names_do_not_matter():
    model = model_of(CELL + ATOMS)
    write_model("out.pdb", model, ("a remark\nATOM on one line",))
    assert_same(read_model("out.pdb"), model)
    structure = model.as_gemmi()
    structure.setup_entities()
    Path("é model").write_bytes(gzip.compress(structure.make_mmcif_document().as_string().encode()))
    assert_same(read_model("é model"), model)
    assert_same(model_of((CELL + ATOMS).replace("\n", "\r\n"), "MODEL.CIF"), model)
    assert_same(pickle.loads(pickle.dumps(model)), model)


def test_strict_ncs_copies_are_generated():
    operator = "".join(
        f"MTRIX{i + 1}   2{row[0]:10.6f}{row[1]:10.6f}{row[2]:10.6f}     {shift:10.5f}\n"
        for i, (row, shift) in enumerate(zip(np.diag([-1, -1, 1]), [0, 0, 5], strict=True))
    )
    model = model_of(CELL + operator + ATOMS)
    np.testing.assert_allclose(model.xyz[3:], model.xyz[:3] * [-1, -1, 1] + [0, 0, 5], atol=1e-9)


def test_an_ensemble_shares_its_occupancy():
    members = "".join(f"MODEL        {number}\n{ATOMS}ENDMDL\n" for number in (1, 2))
    assert model_of(CELL + members).occupancy.tolist() == pytest.approx([0.3, 0.5, 0.5] * 2)


def test_the_models_space_group_is_kept_within_the_datas_point_group():
    model = model_of(CELL + ATOMS)
    matched, note = match_to_data(model, DATA, "model.pdb")
    assert matched.symmetry == replace(DATA, symbol="P 43 21 2") and "P 43 21 2" in note
    np.testing.assert_allclose(matched.fractional, model.fractional)
    assert match_to_data(model, replace(DATA, symbol="P 43"), "x")[0].symmetry.symbol == "P 43"


def test_a_model_without_a_cell_keeps_its_coordinates():
    model = model_of(ATOMS)
    matched, note = match_to_data(model, DATA, "model.pdb")
    assert matched.symmetry == DATA and "no cell" in note
    np.testing.assert_array_equal(matched.xyz, model.xyz)


def test_another_cell_is_refused():
    with pytest.raises(InfophaseError, match=r"model\.pdb: its cell \(40 40 60.*does not match"):
        match_to_data(
            model_of(CELL + ATOMS), replace(DATA, parameters=(40, 40, 70, 90, 90, 90)), "model.pdb"
        )


@pytest.mark.parametrize(
    "text",
    [
        "",
        CELL,
        CELL + ATOMS[:40],
        "data_x\nloop_\n_atom_site.id\n_atom_site.Cartn_x\n1",
        ATOMS.replace("   9.000", "     nan"),
        ATOMS.replace(" 30.00", "999999"),
        ATOMS.replace("  0.60", "  0.00").replace("  1.00 ", "  0.00 "),
    ],
)
def test_bad_files_give_one_line(text):
    with pytest.raises(InfophaseError, match=r"\Amodel\.pdb: [^\n]+\Z"):
        model_of(text)
