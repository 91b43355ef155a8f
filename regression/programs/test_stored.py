"""Checkpoints and games: those of release 0.1 resume, and no run spoils another's."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import gemmi
import numpy as np
import pytest
from libtbx.utils import Sorry

from infophase.game.board import built_in_puzzle
from infophase.game.play import Game
from infophase.game.rules import Rules
from infophase.game.store import Store
from infophase.programs.ga_phase import Program
from infophase.workflows.ga_phase.run import Search

STORED = Path(__file__).parents[1] / "stored"
RUNS = {
    "solvent": ["mode=solvent", "solvent_fraction=0.5", "population_size=4"],
    "atoms": ["mode=atoms"],
    "improve_hl": ["mode=improve", "phase_labels=HLA,HLB,HLC,HLD"],
    "improve_fom": ["mode=improve", "phase_labels=PHIB,FOM"],
}


def run(name, *arguments, data=STORED / "crystal.mtz", prefix="x"):
    quiet = f"output.prefix={prefix}", "output.html=False", "--quiet"
    return Program.call([data, *RUNS[name], *arguments, *quiet])


def with_columns_reversed(*labels):
    mtz = gemmi.read_mtz_file(str(STORED / "crystal.mtz"))
    for label in labels:
        values = mtz.column_with_label(label).array
        values[:] = values[::-1].copy()
    mtz.write_to_file("changed.mtz")
    return "changed.mtz"


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_of_the_first_release_resumes_with_its_history(name):
    shutil.copy(STORED / f"{name}_checkpoint.npz", "x_checkpoint.npz")
    with np.load("x_checkpoint.npz") as saved:
        history = json.loads(saved["header"].tobytes())["records"]
    results = run(name, "resume=True", "max_generations=2")
    assert "Resumed after generation 1" in results.log
    for now, then in zip(results.summary["generations"][:2], history, strict=True):
        assert now.items() >= then.items()
    assert results.summary["generations"][2]["generation"] == 2


@pytest.mark.parametrize(("name", "label"), [("atoms", "IMEAN"), ("improve_fom", "PHIB")])
def test_a_checkpoint_of_the_first_release_refuses_other_data(name, label):
    shutil.copy(STORED / f"{name}_checkpoint.npz", "x_checkpoint.npz")
    with pytest.raises(Sorry, match="made with other data"):
        run(name, "resume=True", data=with_columns_reversed(label))


def test_a_game_of_the_first_release_goes_on():
    shutil.copy(STORED / "game.sqlite", "game.sqlite")
    puzzles = [built_in_puzzle(kind, 0) for kind in ("two_atoms", "protein")]
    with closing(Store(Path("game.sqlite"))) as store:
        game = Game(store, puzzles, Rules(population_size=12, n_generations=3))
        (player,) = store.players()
        assert (game.resumed, player.children, game.finished("two_atoms")) == (True, 15, False)
        described = game.boards["two_atoms"].describe(store.genomes("two_atoms", 2), 2)
        assert vars(described) == pytest.approx(store.records("two_atoms")[2], rel=1e-3)
        for _ in range(9):
            game.choose(player, game.tournament(player, "two_atoms")["id"], (0, 1))
        assert game.finished("two_atoms")


@pytest.mark.parametrize("name", ["atoms", "improve_hl"])
def test_a_resumed_search_stops_where_an_unbroken_one_does(name):
    whole = run(name, prefix="whole").summary
    run(name, f"max_generations={len(whole['generations']) - 2}")
    resumed = run(name, "resume=True").summary
    assert resumed["generations"] == whole["generations"]
    assert resumed["verdict"] == whole["verdict"]


@pytest.mark.parametrize(
    ("name", "labels", "arguments", "message"),
    [
        ("atoms", ["I(+)"], [], r"other I\(\+\) and I\(-\)"),
        ("atoms", [], ["anisotropy=False"], "anisotropy=True"),
        ("atoms", [], ["tncs=False"], "tncs=True"),
        ("improve_fom", ["PHIB"], [], "other starting phases"),
    ],
)
def test_resuming_needs_the_same_inputs(name, labels, arguments, message):
    run(name, "max_generations=0")
    with pytest.raises(Sorry, match=message):
        run(name, "resume=True", *arguments, data=with_columns_reversed(*labels))


def test_of_two_runs_that_begin_together_only_one_writes_the_checkpoint(monkeypatch):
    phase, written = Search.phase, []

    def after_another_run(search, *arguments):
        monkeypatch.setattr(Search, "phase", phase)
        run("improve_hl", "max_generations=0")
        written.append(Path("x_checkpoint.npz").read_bytes())
        return phase(search, *arguments)

    monkeypatch.setattr(Search, "phase", after_another_run)
    with pytest.raises(Sorry, match="Another run"):
        run("atoms", "max_generations=0")
    assert [Path("x_checkpoint.npz").read_bytes()] == written
