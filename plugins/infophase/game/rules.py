"""The rules of CrowdPhase (Jorda, Sawaya & Yeates 2014, sections 2.5 and 3.2)."""

import math
from dataclasses import dataclass
from http import HTTPStatus

import numpy as np

from infophase.core.arrays import Floats
from infophase.core.errors import InfophaseError

TOURNAMENT_SIZE = 12
QUALIFYING_SCORE = 5.0
MOST_PLAYERS = 2000
LONGEST_NAME = 24
PRACTICE = -1  # the generation number of the maps that level 0 plays with


@dataclass(frozen=True)
class Rules:
    population_size: int = 120
    n_generations: int = 20  # the first of them is automatic
    automatic_share: float = 0.0  # of each generation, chosen by the blind fitness
    refine: bool = False  # whether density constraints refine each child
    solvent_fraction: float = 0.75
    seed: int = 0

    @property
    def n_automatic(self) -> int:
        """Children of automatic players in each generation. A share below 1 leaves people one."""
        return math.floor(self.automatic_share * self.population_size + 1e-9)


class Refused(InfophaseError):
    """A request that the rules do not allow. It has changed nothing."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def score_choice(errors: Floats, picks: tuple[int, int]) -> float:
    """log2(2p), where p is the chance that a random pair would be poorer (section 3.2.4).

    Pairs are ranked by their total phase error, and a tie counts half, so p is never 0.
    """
    first, second = np.triu_indices(len(errors), 1)
    margin = errors[first] + errors[second] - (errors[picks[0]] + errors[picks[1]])
    return float(np.log2(1 + np.sign(margin).mean()))
