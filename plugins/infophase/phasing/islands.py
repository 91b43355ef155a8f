"""Several populations that evolve apart, and now and then pass on their best."""

from collections.abc import Sequence

import numpy as np

from infophase.phasing.engine import Population, keep_fittest

_MIGRATION_INTERVAL = 5  # generations


def island_seed(seed: int, island: int) -> int:
    """A seed for each island, which no other run's island shares."""
    return int(np.random.SeedSequence([seed, island]).generate_state(1, np.uint64)[0])


def migrate(islands: Sequence[Population]) -> list[Population]:
    """When it is due, the best of each island joins the next in a ring, if fit enough."""
    if len(islands) == 1 or (islands[0].generation + 1) % _MIGRATION_INTERVAL:
        return list(islands)
    return [
        keep_fittest(here, Population(there.genomes[best], there.fitness[best], here.generation))
        for here, there in zip(islands, [islands[-1], *islands[:-1]], strict=True)
        for best in [[there.best]]
    ]
