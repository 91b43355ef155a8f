"""The prior: each reflection's expected intensity, fitted by likelihood to all the data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from infophase.core.arrays import Bools, Floats, Ints
from infophase.core.errors import InfophaseError
from infophase.core.reflections import Intensities, Reflections
from infophase.core.shells import Shells
from infophase.wilson import outliers
from infophase.wilson.anisotropy import measured_anisotropy
from infophase.wilson.falloff import RadialSpline
from infophase.wilson.model import Geometry, WilsonModel
from infophase.wilson.outliers import Band, IceRing, in_bands
from infophase.wilson.patterson import PattersonPeak, patterson_peaks
from infophase.wilson.posterior import Posterior
from infophase.wilson.refinement import Fit, FitData, refine
from infophase.wilson.tncs import Translation, first_mate, mate_phases

_SAMPLE_SIZE = 24000  # reflections that choose the model's terms; all of them refine it
_ROGUE_SHARE = 1e-5
_SMALL_SET = 500  # below this, anisotropy has to earn its parameters
_FEWEST_FOR_TNCS = 200
_TNCS_NATS = 25.0


@dataclass(frozen=True)
class PriorOptions:
    anisotropy: bool = True
    tncs: bool = True


@dataclass(frozen=True, eq=False)
class Prior:
    """A fitted model, and what it says of each of the data's reflections."""

    data: Intensities
    model: WilsonModel
    resn: Floats  # the root of epsilon x fall-off x anisotropy
    teps: Floats  # the tNCS factor
    outlier: Bools  # rogues, and everything in a severe ice ring
    ice_rings: tuple[IceRing, ...]
    empty_shells: tuple[Band, ...]
    patterson_peak: PattersonPeak | None  # the highest one, whether or not it is tNCS

    @cached_property
    def expected(self) -> Floats:
        return self.resn**2 * self.teps

    @cached_property
    def posterior(self) -> Posterior:
        return self.posterior_given(self.expected)

    @property
    def delta_b(self) -> float:
        """The largest eigenvalue of B less the smallest, in A^2."""
        return float(np.ptp(np.linalg.eigvalsh(self.model.b_anisotropic)))

    @property
    def tncs(self) -> tuple[Translation, ...]:
        return self.model.translations

    @property
    def tncs_vectors(self) -> list[tuple[float, ...]]:
        """The fractional vectors, each as the first of its symmetry mates."""
        return [first_mate(self.model.symmetry, term.vector) for term in self.tncs]

    @property
    def n_copies(self) -> int:
        """How many copies tNCS relates: 1 without it."""
        return 1 + max(bool(self.tncs), round(sum(term.correlation(10.0) for term in self.tncs)))

    def posterior_given(self, expected: Floats) -> Posterior:
        data = self.data
        return Posterior(data.intensity / expected, data.sigma / expected, data.reflections.centric)

    def expected_at(self, reflections: Reflections) -> Floats:
        """The expected intensities of any reflections, measured or not."""
        return self.model.expected(self.model.geometry(reflections))

    def refitted(self, model: WilsonModel) -> "Prior":
        """The prior under a simpler model, refined against the same rows."""
        spoilt = in_bands((*self.empty_shells, *self.ice_rings), self.data.reflections.d_spacing)
        data = _fit_data(self.data, model, np.full(len(self.data), -np.inf))
        fit = refine(model, data.select(_sample(data, _unless_most(self.outlier | spoilt))))
        resn, teps = _factors(self.data, fit.model, data.geometry, self.empty_shells)
        return replace(self, model=fit.model, resn=resn, teps=teps)


def fit_prior(data: Intensities, options: PriorOptions | None = None) -> Prior:
    """Fit fall-off, anisotropy and tNCS, leaving out ice rings, empty shells and rogues."""
    options = options or PriorOptions()
    if len(data) == 0:
        raise InfophaseError("No reflections are left to analyse: widen d_min and d_max.")
    d = data.reflections.d_spacing
    model, floor = _first_guess(data, options.anisotropy)
    everything = _fit_data(data, model, floor)

    # Ice may be anywhere in its zones, so they wait until there is a curve to judge them by.
    usable = _unless_most(in_bands(outliers.ICE_ZONES, d))
    sample = everything.select(_sample(everything, usable))
    fit = _choose_anisotropy(model, sample)
    peaks = []
    if options.tncs and np.count_nonzero(usable) >= _FEWEST_FOR_TNCS:
        peaks = patterson_peaks(data, fit.model, usable)
        fit = _choose_tncs(fit, sample, peaks)

    empty_shells: tuple[Band, ...] = ()
    for _ in range(3):
        trial = everything.select(_sample(everything, ~in_bands(empty_shells, d)))
        posterior = trial.posterior(fit.model.expected(trial.geometry))
        shell = outliers.find_empty_shell(trial.geometry.s_squared**-0.5, posterior)
        if shell is None or np.count_nonzero(usable & ~shell.holds(d)) < 20:
            break
        empty_shells, usable = (*empty_shells, shell), usable & ~shell.holds(d)
        fit = refine(fit.model, everything.select(_sample(everything, usable)))
    empty = in_bands(empty_shells, d)

    def normalised(expected: Floats) -> tuple[Floats, Floats, Bools]:
        return data.intensity / expected, data.sigma / expected, everything.centric

    z_obs, sigma_z, centric = normalised(fit.model.expected(everything.geometry))
    rings = outliers.find_ice_rings(d[~empty], z_obs[~empty], sigma_z[~empty], centric[~empty])
    rogue = outliers.improbable(z_obs, sigma_z, centric)
    usable = _unless_most(in_bands(rings, d) | rogue) & ~empty
    model = refine(fit.model, everything.select(usable)).model if usable.any() else fit.model

    resn, teps = _factors(data, model, everything.geometry, empty_shells)
    iced = in_bands((ring for ring in rings if ring.severe), d)
    outlier = iced | outliers.improbable(*normalised(resn**2 * teps))
    peak = max(peaks, key=lambda peak: peak.height, default=None)
    return Prior(data, model, resn, teps, outlier, rings, empty_shells, peak)


def _factors(
    data: Intensities, model: WilsonModel, geometry: Geometry, empty_shells: tuple[Band, ...]
) -> tuple[Floats, Floats]:
    """RESN and TEPS."""
    smooth = model.smooth(geometry)
    for shell in empty_shells:  # as little signal as so many measurements could hide
        inside = shell.holds(data.reflections.d_spacing)
        smooth[inside] = np.minimum(smooth[inside], data.sigma[inside] / np.sqrt(10 * inside.sum()))
    teps = model.modulation(geometry).factor if model.translations else np.ones(len(data))
    return np.sqrt(smooth), teps


def _unless_most(suspect: Bools) -> Bools:
    """The rows that are not suspect, or all of them if that would leave too few."""
    return ~suspect if suspect.mean() < 0.5 else np.ones_like(suspect)


def _fit_data(data: Intensities, model: WilsonModel, floor: Floats) -> FitData:
    reflections = data.reflections
    geometry = model.geometry(reflections)
    return FitData(geometry, data.intensity, data.sigma, reflections.centric, floor)


def _sample(data: FitData, usable: Bools) -> Ints:
    """About `_SAMPLE_SIZE` usable rows, spread evenly in 1/d so that low resolution is kept."""
    rows = np.flatnonzero(usable)
    if len(rows) <= 1.25 * _SAMPLE_SIZE:
        return rows
    chance = 1 / data.geometry.s_squared[rows]
    chance *= _SAMPLE_SIZE / chance.sum()
    return rows[np.diff(np.floor(np.cumsum(np.minimum(chance, 1))), prepend=0) > 0]


def _first_guess(data: Intensities, anisotropy: bool) -> tuple[WilsonModel, Floats]:
    """An isotropic model through a quantile of each shell, and each row's likelihood as a rogue."""
    reflections = data.reflections
    symmetry, spline = reflections.symmetry, RadialSpline.covering(reflections.s_squared)
    rows = slice(None, None, max(1, len(data) // _SAMPLE_SIZE))
    s_squared = reflections.s_squared[rows]
    size = np.maximum(data.intensity[rows] / reflections.epsilon[rows], 0.3 * data.sigma[rows])
    shells = Shells.of_equal_count(s_squared, most=24, fewest_each=20)
    by_shell = np.split(size[np.argsort(shells.index, kind="stable")], shells.count().cumsum()[:-1])
    levels = np.log([np.sort(sizes)[int(0.8 * len(sizes))] / 1.6 for sizes in by_shell])

    centres = shells.mean(s_squared)
    design = np.column_stack([spline.basis[spline.locate(centres)[0]], -centres / 2])
    tensors = np.eye(3)[None]
    model = WilsonModel(symmetry, spline, np.zeros(spline.basis.shape[1]), tensors, np.zeros(1))
    precision = 30 * design.T  # each level is good to about 20%
    model = model.with_parameters(
        np.linalg.solve(precision @ design + model.restraints, precision @ levels)
    )
    # Rogues follow a Cauchy distribution, as wide as the shell's intensities.
    width = np.exp(np.interp(reflections.s_squared, centres, levels)) + data.sigma
    floor = np.log(_ROGUE_SHARE / np.pi * width / (width**2 + data.intensity**2))
    if anisotropy:
        tensors = np.concatenate([tensors, measured_anisotropy(reflections)])
    b_values = np.append(model.b_values, np.zeros(len(tensors) - 1))
    return replace(model, tensors=tensors, b_values=b_values), floor


def _choose_anisotropy(model: WilsonModel, data: FitData) -> Fit:
    fit = refine(model, data)
    if len(data) >= _SMALL_SET:
        return fit
    plain = refine(model.isotropic(), data)
    return fit if fit.log_likelihood > plain.log_likelihood + 3 + len(model.tensors) else plain


def _choose_tncs(fit: Fit, data: FitData, peaks: list[PattersonPeak]) -> Fit:
    """Add each Patterson peak that is strong, and that the likelihood of the data supports.

    Phaser asks for 20% of the origin. A vector with many symmetry mates cannot reach that, so a
    lower peak will also do if it means that most of the structure is repeated.
    """
    for peak in peaks:
        further = bool(fit.model.translations)
        if peak.z_score < 5 or (peak.height < 0.17 and peak.strength < (0.2 if further else 0.45)):
            continue
        if further and _score_test(fit.model, data, peak) < 5:
            continue
        # Off any special position, where there would be no gradient to leave it by.
        nudge = fit.model.symmetry.fractionalization @ (0.05, 0.08, 0.11)
        start = Translation(tuple(peak.vector + nudge), min(peak.strength, 0.9), decay=10.0)
        trial = refine(replace(fit.model, translations=(*fit.model.translations, start)), data)
        strength = trial.model.translations[-1].correlation(peak.d_spacing)
        height = strength * peak.height / peak.strength
        strong = strength > 0.1 if further else height > 0.2 or strength > 0.5
        if strong and trial.log_likelihood > fit.log_likelihood + _TNCS_NATS:
            fit = trial
    return fit


def _score_test(model: WilsonModel, data: FitData, peak: PattersonPeak) -> float:
    """The peak's Z-score in what the model leaves unexplained. Strong tNCS brings ripples."""
    data = data.select(data.geometry.s_squared < (1.3 / peak.d_spacing) ** 2)
    posterior = data.posterior(model.expected(data.geometry))
    wave = np.cos(mate_phases(model.symmetry, data.geometry.hkl, peak.vector)).mean(axis=0)
    wave = wave / (model.modulation(data.geometry).factor + 0.1)
    scores = posterior.nu * (np.minimum(posterior.mean_z, 12) - 1) * wave
    return float(scores.sum() / np.sqrt(scores @ scores + 1e-30))
