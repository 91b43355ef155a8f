"""The published model in PyMC, sampled as in the paper: 100,000 Metropolis steps, a tenth kept.

The argument is a reflection's pairs, as "plus,minus plus,minus ...". Prints DANO and SIGDANO.
"""

import sys

import numpy as np
import pymc as pm

pairs = np.array([pair.split(",") for pair in sys.argv[1].split()], dtype=float)
with pm.Model():
    start = np.sqrt(np.maximum(pairs.mean(axis=0), 1))
    amplitudes = pm.Uniform("amplitudes", 0, 1e8, shape=2, initval=start)
    sigma, rho = pm.LogNormal("sigma", 0, 1, shape=2), pm.Uniform("rho", -1, 1)
    covariance = sigma[:, None] * sigma * (np.eye(2) + rho * (1 - np.eye(2)))
    pm.MvNormal("pairs", amplitudes**2, covariance, observed=pairs)
    trace = pm.sample(
        10_000, tune=90_000, step=pm.Metropolis(), chains=1, random_seed=0, progressbar=False
    )
dano = trace.posterior["amplitudes"].values[0] @ [1, -1]
print(dano.mean(), dano.std())
