"""Fifty scripted players who choose well play the two-atom puzzle at once, over loopback."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from game_players import Oracle, Player, check_accounts, running_server
from harness import QUICK, print_table, scratch_folder

N_PLAYERS = 5 if QUICK else 50
SIZE, GENERATIONS = (12, 3) if QUICK else (120, 20)


class LeanClient:
    """As much of httpx as a player needs. Fifty of httpx's own cost more CPU than the server."""

    def __init__(self, url):
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=60)

    def post(self, path, **request):
        headers = {"Content-Type": "application/json", **request.get("headers", {})}
        self._connection.request("POST", path, json.dumps(request["json"]).encode(), headers)
        response = self._connection.getresponse()
        self.status_code, self._body = response.status, response.read()
        return self

    def raise_for_status(self):
        assert self.status_code == 200, self._body
        return self

    def json(self):
        return json.loads(self._body)


def take_part(pause, player):
    while player.play():
        time.sleep(random.uniform(0, 2 * pause))


def one_game(pause):
    oracle, cpu_before = Oracle(), children_cpu()
    with scratch_folder():
        with running_server(f"population_size={SIZE}", f"generations={GENERATIONS}") as (_, url):
            players = [Player(LeanClient(url), f"P{n}", oracle.best_two) for n in range(N_PLAYERS)]
            start = time.perf_counter()
            with ThreadPoolExecutor(N_PLAYERS) as pool:
                list(pool.map(partial(take_part, pause), players))
            seconds = time.perf_counter() - start
        check_accounts(players, SIZE)
        last = json.loads(Path("g.json").read_text())["puzzles"][0]["generations"][GENERATIONS]
    loads = 1000 * np.concatenate([player.load_seconds for player in players])
    answers = 1000 * np.concatenate([player.choice_seconds for player in players])
    choices = sum(len(player.acknowledged) for player in players)
    cpu_each = 1000 * (children_cpu() - cpu_before) / choices
    figures = [
        choices / seconds,
        cpu_each,
        *np.percentile(loads, [50, 95]),
        np.percentile(answers, 95),
    ]
    return [pause, choices, *map(round, figures), round(last["mean_phase_error"])]


def children_cpu():
    return os.times().children_user + os.times().children_system


HEADINGS = [
    *("mean pause (s)", "choices", "a second", "server CPU each (ms)"),
    *("load: median (ms)", "95%", "answer to a choice: 95%", "final mean phase error"),
]
rows = [one_game(pause) for pause in ([0.0] if QUICK else [1.0, 0.0])]
print_table(f"{N_PLAYERS} players at once", HEADINGS, rows)
