"""Fifty scripted players who choose well play the two-atom puzzle at once, over loopback."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import numpy as np
from game_players import Oracle, Player, check_accounts, query, running_server
from harness import QUICK, print_table, scratch_folder

N_PLAYERS = 5 if QUICK else 50
SIZE, GENERATIONS = (12, 3) if QUICK else (120, 20)


def take_part(pause, player):
    while player.play():
        time.sleep(random.uniform(0, 2 * pause))


def one_game(pause):
    oracle = Oracle()
    settings = f"population_size={SIZE}", f"generations={GENERATIONS}"
    with scratch_folder(), running_server(*settings) as (_, address):
        clients = [
            httpx.Client(base_url=address, timeout=60, trust_env=False) for _ in range(N_PLAYERS)
        ]
        players = [Player(c, f"Player {n}", oracle.best_two) for n, c in enumerate(clients)]
        start = time.perf_counter()
        with ThreadPoolExecutor(N_PLAYERS) as pool:
            list(pool.map(partial(take_part, pause), players))
        seconds = time.perf_counter() - start
        check_accounts(players, SIZE)
        assert query("SELECT count(*) FROM generations WHERE puzzle = 'two_atoms'") == [
            (GENERATIONS + 1,)
        ]
        errors = players[0].state()["puzzles"][0]["mean_phase_error"]
    loads = 1000 * np.concatenate([player.load_seconds for player in players])
    choices = sum(len(player.acknowledged) for player in players)
    milliseconds = np.percentile(loads, [50, 95, 100]).round().astype(int)
    return [pause, choices, round(choices / seconds), *milliseconds, round(errors[-1])]


print_table(
    f"{N_PLAYERS} players at once",
    [
        "mean pause (s)",
        "choices",
        "choices a second",
        "load: median (ms)",
        "95%",
        "slowest",
        "final mean phase error",
    ],
    [one_game(pause) for pause in ([0.0] if QUICK else [0.5, 0.0])],
)
