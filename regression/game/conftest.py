"""A small game in this process."""

from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from benchmarks.game_players import Oracle
from infophase.game.application import create_application
from infophase.game.board import built_in_puzzle
from infophase.game.play import Game
from infophase.game.rules import Rules
from infophase.game.store import Store


@pytest.fixture
def open_game():
    """Call it with any of the rules, and get a client of the game in g.sqlite."""
    stores = []

    def open_game(puzzle=None, requests_per_second=1e6, **rules):
        stores.append(Store(Path("g.sqlite")))
        rules = Rules(**{"population_size": 12, "n_generations": 3, **rules})
        game = Game(stores[-1], [puzzle or built_in_puzzle("two_atoms")], rules)
        return TestClient(create_application(game, requests_per_second))

    yield open_game
    for store in stores:
        store.close()


@pytest.fixture
def oracle():
    return Oracle()
