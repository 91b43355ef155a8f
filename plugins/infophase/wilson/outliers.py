"""Measurements that Wilson's statistics do not describe: rogues, ice rings and empty shells."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Bools, Floats
from infophase.wilson.posterior import Posterior, ScaledPosterior

OUTLIER_PROBABILITY = 1e-6
# The strong powder lines of hexagonal ice, in A.
ICE_SPACINGS = (3.897, 3.669, 3.441, 2.671, 2.249, 2.072, 1.948, 1.918, 1.883, 1.721, 1.524, 1.473)
_ICE_REACH = 0.0045  # in 1/d, on either side of a line
_ICE_Z_SCORE, _ICE_SHIFT = 5.5, 0.4  # the shift is in standard deviations of one reflection
_SEVERE_ICE_SHIFT = 0.8
_EMPTY_SHELL_NATS = 30.0


@dataclass(frozen=True)
class Band:
    """A range of resolution, in A."""

    d_max: float
    d_min: float

    def holds(self, d_spacing: Floats) -> Bools:
        return (d_spacing <= self.d_max) & (d_spacing >= self.d_min)


@dataclass(frozen=True)
class IceRing(Band):
    severe: bool  # the ice is about as strong as the signal and its noise, or stronger


def in_bands(bands: Iterable[Band], d_spacing: Floats) -> Bools:
    inside = np.zeros(len(d_spacing), dtype=bool)
    for band in bands:
        inside |= band.holds(d_spacing)
    return inside


ICE_ZONES = tuple(Band(1 / (1 / d - _ICE_REACH), 1 / (1 / d + _ICE_REACH)) for d in ICE_SPACINGS)


def improbable(z_obs: Floats, sigma_z: Floats, centric: Bools) -> Bools:
    """Which measurements lie in a tail of equation 4 that holds less than one in a million."""
    suspect = np.flatnonzero((np.abs(z_obs) > 3 * sigma_z) & ((z_obs > 10) | (z_obs < 0)))
    posterior = Posterior(z_obs[suspect], sigma_z[suspect], centric[suspect])
    nu, sigma = posterior.nu, posterior.sigma_z
    signal = np.abs(posterior.z_obs) / sigma
    log_gaussian_tail = ScaledPosterior(signal, False).log_norm - signal**2 / 2
    gaussian_tail = np.exp(log_gaussian_tail) / math.sqrt(2 * math.pi)
    upper = gaussian_tail + np.exp(posterior.log_evidence) / nu  # exact if acentric
    lower = gaussian_tail * (nu * sigma / (nu * sigma + signal)) ** nu  # asymptotic
    flagged = np.zeros(len(z_obs), dtype=bool)
    flagged[suspect] = np.where(posterior.z_obs > 0, upper, lower) < OUTLIER_PROBABILITY
    return flagged


def find_ice_ring(
    d_spacing: Floats, z_obs: Floats, sigma_z: Floats, centric: Bools
) -> IceRing | None:
    """The band at a line of ice whose intensities most stand out, up or down, from those around."""
    step = _ICE_REACH / 9
    n_bins = int(1 / (ICE_SPACINGS[-1] * step)) + 60
    bins = np.minimum(1 / (d_spacing * step), n_bins).astype(np.intp)
    residual = np.clip((z_obs - 1) / np.sqrt(1 + centric + sigma_z**2), -3, 3)
    counts, sums = np.bincount(bins, None, n_bins), np.bincount(bins, residual, n_bins)
    count, total = (np.cumsum(np.append(0, values)) for values in (counts, sums))
    clear = np.flatnonzero(~in_bands(ICE_ZONES, 1 / (step * (np.arange(n_bins) + 0.5))))

    ring, highest = None, _ICE_Z_SCORE
    for spacing in ICE_SPACINGS:
        centre = round(1 / (spacing * step))
        flanks = clear[np.abs(clear - centre) < 44]
        if (n_flanks := counts[flanks].sum()) < 30:
            continue
        starts, ends = np.meshgrid(centre + np.arange(-20, 2), centre + np.arange(-1, 21))
        n = np.maximum(count[ends] - count[starts], 1e-9)
        shift = np.abs((total[ends] - total[starts]) / n - sums[flanks].sum() / n_flanks)
        z_score = np.where(n >= 5, shift / np.sqrt(1 / n + 1 / n_flanks), 0)
        # The fullest range that is about as significant as the best, so as to cover its edges.
        best = np.argmax((n - 1e-3 * (ends - starts)) * (z_score >= 0.97 * z_score.max()))
        if z_score.max() > highest and shift.flat[best] > _ICE_SHIFT:
            d_max, d_min = 1 / (step * starts.flat[best]), 1 / (step * ends.flat[best])
            ring = IceRing(d_max, d_min, bool(shift.flat[best] > _SEVERE_ICE_SHIFT))
            highest = z_score.max()
    return ring


def find_empty_shell(d_spacing: Floats, posterior: Posterior) -> Band | None:
    """The range of resolution that no signal at all explains much better than the prior does."""
    order = np.argsort(d_spacing)
    sigma = posterior.sigma_z
    noise_only = -0.5 * (posterior.z_obs / sigma) ** 2 - np.log(math.sqrt(2 * math.pi) * sigma)
    gain = np.append(0, np.cumsum(np.clip(noise_only - posterior.log_evidence, -10, 3)[order]))
    end = int(np.argmax(gain - np.minimum.accumulate(gain)))
    start = int(np.argmin(gain[: end + 1]))
    if gain[end] - gain[start] < _EMPTY_SHELL_NATS:
        return None
    return Band(d_spacing[order[end - 1]] * (1 + 1e-7), d_spacing[order[start]] * (1 - 1e-7))
