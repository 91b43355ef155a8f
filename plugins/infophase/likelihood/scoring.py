"""The scores of a model, and its map coefficients."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from infophase.core.arrays import Complexes, Floats
from infophase.core.model import Model
from infophase.likelihood.calibration import (
    Calibration,
    calibrate,
    calibrate_full,
    calibrate_partial,
)
from infophase.likelihood.expected_gain import expected_llg
from infophase.likelihood.prepared import PreparedData
from infophase.maps.solvent import mask_structure_factors
from infophase.maps.structure_factors import Radiation, structure_factors

Treatment = Literal["auto", "full", "partial"]


@dataclass(frozen=True)
class ModelOptions:
    """What is known of the models. Giving `rms` or `fraction` makes them partial."""

    rms: float | None = None  # A
    fraction: float | None = None  # of the scattering
    treatment: Treatment = "auto"
    radiation: Radiation = "xray"

    @property
    def partial(self) -> bool:
        return self.treatment == "partial" or self.rms is not None or self.fraction is not None


@dataclass(frozen=True, eq=False)
class Score:
    """Each reflection's share of a model's totals, in nats: zero for one that is not used."""

    calibration: Calibration
    llgi: Floats
    llg_fw: Floats
    llg_exact: Floats
    ellg: Floats


@dataclass(frozen=True, eq=False)
class MapCoefficients:
    """On the scale of the observed amplitudes."""

    f_model: Complexes
    best: Complexes  # 2mFo - DFc, or mFo for a centric reflection
    difference: Complexes  # mFo - DFc
    figure_of_merit: Floats


def calibrate_structure_factors(
    data: PreparedData, f_calc: Complexes, options: ModelOptions, f_mask: Complexes | None = None
) -> Calibration:
    if options.partial:
        return calibrate_partial(data, f_calc, options.rms, options.fraction)
    return (calibrate_full if options.treatment == "full" else calibrate)(data, f_calc, f_mask)


def calibrate_model(
    data: PreparedData, model: Model, options: ModelOptions, fixed: Model | None = None
) -> Calibration:
    """A model in the data's cell. Beside a fixed one, `rms` and `fraction` are of `model` alone."""
    if fixed is not None and options.partial:
        f_calc = structure_factors(model, data.reflections, options.radiation)
        known = calibrate_fixed(data, fixed, options.radiation).model
        return calibrate_partial(data, f_calc, options.rms, options.fraction, known)
    whole = model if fixed is None else fixed.joined(model)
    f_calc = structure_factors(whole, data.reflections, options.radiation)
    f_mask = None if options.partial else mask_structure_factors(whole, data.reflections)
    return calibrate_structure_factors(data, f_calc, options, f_mask)


def calibrate_fixed(data: PreparedData, fixed: Model, radiation: Radiation) -> Calibration:
    """A model that is already placed, with an r.m.s. error and a fraction of its own."""
    return calibrate_partial(data, structure_factors(fixed, data.reflections, radiation))


def score(data: PreparedData, calibration: Calibration) -> Score:
    model = calibration.model
    gains = [model.gain(target) for target in (data.llgi, data.llg_fw, data.exact)]
    gains.append(expected_llg(data.llgi.d_obs * model.sigma_a, data.llgi.centric))
    return Score(calibration, *(np.where(data.used, gain, 0.0) for gain in gains))


def map_coefficients(data: PreparedData, calibration: Calibration) -> MapCoefficients:
    """Read's (1986) coefficients, with LLGI's Ee for Eo and Dobs sigma_A for sigma-A.

    A reflection fades from both maps as its Dobs falls, and one that is not used adds nothing.
    """
    model, target = calibration.model, data.llgi
    amplitude, phase = np.abs(model.e_calc), np.exp(1j * np.angle(model.e_calc))
    figure_of_merit = data.used * target.figure_of_merit(amplitude, model.sigma_a)
    observed = figure_of_merit * target.e_obs
    difference = observed - data.used * target.d_obs * model.sigma_a * amplitude
    best = np.where(target.centric, observed, observed + difference)
    scale = np.sqrt(data.expected) * phase
    return MapCoefficients(amplitude * scale, best * scale, difference * scale, figure_of_merit)
