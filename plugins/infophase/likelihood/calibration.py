"""From a model's structure factors to Ec and sigma-A."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Bools, Complexes, Floats
from infophase.likelihood.prepared import FEWEST_REFLECTIONS, PreparedData
from infophase.likelihood.search_model import Component, fit_rms_and_fraction, search_sigma_a
from infophase.likelihood.sigma_a import fit_sigma_a
from infophase.likelihood.solvent_fit import Solvent, fit_solvent

_LOW_RESOLUTION = 4.0  # A
_FEWEST_LOW = 100  # reflections, if there are fewer than that below the resolution above
_MOST_FOR_SOLVENT = 3000  # reflections
_FULL_SIGMA_A = 0.7  # at low resolution: half of the scattering
_SIGNIFICANT_GAIN = 10.0  # nats
_OVERFIT = 4.0  # standard errors between the work and the free set's mean gain


@dataclass(frozen=True, eq=False)
class Calibration:
    """A model as the targets take it. A full model has no `rms` or `fraction`."""

    model: Component
    expected: Floats  # the mean of |Fcalc|^2, solvent included, that makes Fcalc into Ec
    on_free_set: bool = False  # sigma-A was fitted to the free set alone
    solvent: Solvent | None = None
    rms: float | None = None
    fraction: float | None = None

    @property
    def is_full(self) -> bool:
        return self.rms is None


def calibrate(data: PreparedData, f_calc: Complexes, f_mask: Complexes | None) -> Calibration:
    """As full if it explains half of the scattering or has been refined; otherwise as partial."""
    full = calibrate_full(data, f_calc, f_mask)
    rows = _fitted_rows(data)
    low = _lowest(data, rows, max(_FEWEST_LOW, _count_low(data, rows)))
    gain = full.model.select(rows).gain(data.llgi.select(rows)).sum()
    if full.model.sigma_a[low].mean() >= _FULL_SIGMA_A and gain >= _SIGNIFICANT_GAIN:
        return full
    partial = calibrate_partial(data, f_calc)
    return full if _is_overfitted(data, partial.model.gain(data.llgi)) else partial


def calibrate_full(data: PreparedData, f_calc: Complexes, f_mask: Complexes | None) -> Calibration:
    """Bulk solvent, if there is a mask, and a smooth sigma-A, from the free set if there is one."""
    s_squared, solvent = data.reflections.s_squared, None
    if f_mask is not None:
        solvent = _fit_solvent(data, f_calc, f_mask)
        f_calc = f_calc + solvent.scale(s_squared) * f_mask
    expected = data.normaliser.expected(np.abs(f_calc) ** 2)
    e_calc = f_calc / np.sqrt(expected)
    rows = _fitted_rows(data)
    curve = fit_sigma_a(data.llgi.select(rows), np.abs(e_calc[rows]), s_squared[rows])
    return Calibration(Component(e_calc, curve.at(s_squared)), expected, data.has_test_set, solvent)


def calibrate_partial(
    data: PreparedData,
    f_calc: Complexes,
    rms: float | None = None,
    fraction: float | None = None,
    fixed: Component | None = None,
) -> Calibration:
    """Sigma-A from an r.m.s. error and a fraction, each refined on all the data if not given."""
    s_squared, used = data.reflections.s_squared, data.used
    expected = data.normaliser.expected(np.abs(f_calc) ** 2)
    e_calc = f_calc / np.sqrt(expected)
    known = None if fixed is None else fixed.select(used)
    target = data.llgi.select(used)
    rms, fraction = fit_rms_and_fraction(
        target, e_calc[used], s_squared[used], rms, fraction, known
    )
    alone = Component(e_calc, search_sigma_a(s_squared, rms, fraction))
    return Calibration(alone.beside(fixed), expected, rms=rms, fraction=fraction)


def _fitted_rows(data: PreparedData) -> Bools:
    return data.used & data.free if data.has_test_set else data.used


def _count_low(data: PreparedData, rows: Bools) -> int:
    return int((data.reflections.d_spacing[rows] > _LOW_RESOLUTION).sum())


def _lowest(data: PreparedData, rows: Bools, count: int) -> Bools:
    """About `count` of the rows, those of the lowest resolution."""
    s_squared = data.reflections.s_squared
    limit = np.quantile(s_squared[rows], min(count / rows.sum(), 1), method="lower")
    return rows & (s_squared <= limit * (1 + 1e-9))


def _fit_solvent(data: PreparedData, f_calc: Complexes, f_mask: Complexes) -> Solvent:
    s_squared = data.reflections.s_squared
    rows = _lowest(data, data.used, _MOST_FOR_SOLVENT)
    low = data.select(rows)
    typical = f_calc[rows] + Solvent().scale(s_squared[rows]) * f_mask[rows]
    scale = low.normaliser.rough(np.abs(typical) ** 2) ** -0.5
    return fit_solvent(low.llgi, scale * f_calc[rows], scale * f_mask[rows], s_squared[rows])


def _is_overfitted(data: PreparedData, gains: Floats) -> bool:
    work, free = gains[data.used & ~data.free], gains[data.used & data.free]
    if not data.has_test_set or len(work) < FEWEST_REFLECTIONS:
        return False
    error = gains[data.used].std() * np.sqrt(1 / len(work) + 1 / len(free))
    return bool(work.mean() - free.mean() > _OVERFIT * error)
