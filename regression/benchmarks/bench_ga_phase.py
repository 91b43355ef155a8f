"""Blind phasing by flat solvent: real and simulated crystals, false solutions, and restarts.

Name sections (real, estimates, false, decoys, bundles, restarts, helices, limits, axes, oligomers,
libraries) or crystals to run only those. All take two and a quarter hours.
"""

import contextlib
import importlib
import json
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import infophase.programs  # noqa: F401  # isort: skip

import numpy as np
import scipy.fft
from cases import Case, cases, factors_of, map_correlation
from harness import QUICK, cpu_seconds, data_file, measure, print_table, program, scratch_folder
from repacked import aligned, packed
from starts import shuffled_in_shells

from infophase.core.phases import StructureFactors
from infophase.core.symmetry import Symmetry
from infophase.files.models import read_model
from infophase.files.phases import read_structure_factors
from infophase.phasing.ab_initio.solvent import search
from infophase.phasing.ab_initio.solvent.crystal import Crystal, Phased
from infophase.phasing.ab_initio.solvent.genome import SolventGenome
from infophase.phasing.ab_initio.solvent.islands import Island
from infophase.phasing.ab_initio.solvent.oligomer.attempts import clear_oligomer
from infophase.phasing.control import Budget, Control
from infophase.phasing.engine import Population
from infophase.phasing.verdict import Confidence
from infophase.simulation.copies import Ncs, simulate_copies
from infophase.simulation.merged import CrystalOptions, simulate_merged
from infophase.simulation.protein import simulate_protein
from infophase.wilson.prior import fit_prior

FURTHER = {  # data, labels, answer, solvent fraction
    "3io0": ("3io0/3io0-sf.mtz", "IOBS", "3io0/3io0.pdb", 0.87),
    "2uxj": ("2uxj/2uxj-sf.mtz", "FOBS", "2uxj/2uxj.pdb.gz", 0.78),
    "2w4m": ("2w4m/2w4m-sf_plus_calculated_phases.mtz", "FP", "FP,Calculated_Phase", 0.77),
    "2r4r": ("2r4r/2R4R.mtz", "FOBS", "2r4r/2R4R.pdb", 0.76),
    "baz2b": ("baz2b/nt5073v16_xBAZ2BAx8392_free.mtz", "IMEAN", "baz2b/BAZ2B.pdb", 0.7),
    "ptp1b": (
        "ptp1b_ssad/PTP1B_TCS401_SSAD_aimless_merged.mtz",
        "IMEAN",
        "ptp1b_ssad/7mm1.pdb.gz",
        0.65,
    ),
    "insulin": ("insulin_ssad/SSADinsulin.mtz", None, "insulin_ssad/insulin_2bn3.pdb", 0.65),
    "poli67": ("poli67/poli67_R.mtz", None, "poli67/poli67_edit12_refmac1.pdb", 0.65),
    "1tj3": ("1tj3/1tj3-unique.mtz", None, "1tj3/1tj3.pdb.gz", 0.64),
    "mdm2": ("mdm2/mdm2_merged.mtz", "IMEAN_NATIVE", "mdm2/mdm2_1-60A.pdb", 0.62),
    "T1054": ("casp_T1054/T1054.mtz", "IMEAN_XDSdataset", "casp_T1054/T1054.pdb", 0.6),
}
CELLS = {
    "P 1": (40, 45, 50, 80, 95, 100),
    "C 1 2 1": (110, 60, 75, 90, 105, 90),
    "P 21 21 21": (65, 75, 90, 90, 90, 90),
    "P 41 21 2": (85, 85, 105, 90, 90, 90),
    "P 61": (85, 85, 100, 90, 90, 120),
}
MOLECULES = {  # none chose a setting
    "gere/gere_molA.pdb": "C 1 2 1",
    "1ujb/1ujb.pdb": "P 21 21 21",
    "hewl_ssad/RTSAD_HEWL_refine_25.pdb": "P 61",
    "hypf/1gxt.pdb": "P 41 21 2",
    "gamma/gamma_model.pdb": "P 21 21 21",
}
OLIGOMERS = {  # the NCS, the solvent fraction, and a seed that chose no setting
    "C4, 60%": (Ncs(4, proper=True), 0.6, 101),
    "C4, 60%, again": (Ncs(4, proper=True), 0.6, 102),
    "D2, 60%": (Ncs(4, proper=True, dihedral=True), 0.6, 101),
    "C2, 60%": (Ncs(2, proper=True), 0.6, 101),
    "C4, 50%": (Ncs(4, proper=True), 0.5, 101),
    "four unrelated, 60%": (Ncs(4), 0.6, 101),
}
ALONG_C = {  # the shape of the cell, and its groups
    (50, 50, 50, 90, 90, 120): ("P 31", "P 32", "P 61", "P 64", "P 63", "P 3", "P 31 2 1", "P 6"),
    (50, 50, 50, 90, 90, 90): ("P 41", "P 43", "P 42", "P 4", "I 41", "P 43 21 2"),
    (50, 60, 50, 90, 90, 90): ("P 1", "P 21 21 21", "P 21 21 2", "C 2 2 21"),
}
RACED, SEEDS = ("5wor", "3nr7", "4d4k"), range(101, 102 if QUICK else 107)
MINUTES, SHORT_SECONDS = (0.1, 3) if QUICK else (3, 30)


def real_cases():
    further = [
        Case(
            "blind", name, data, labels, "", f"solvent_fraction={fraction}", "", answer, "", "", ""
        )
        for name, (data, labels, answer, fraction) in FURTHER.items()
    ]
    return [*cases("blind"), *further]


def chosen(found):
    return [case for case in found if case.name in sys.argv] or found[: 1 if QUICK else None]


def solvent_fraction(case):
    return float(case.parameters.partition("=")[2])


def phased(prior, fraction, seed, seconds=SHORT_SECONDS):
    """The result, and the CPU seconds that it took."""
    began = time.process_time()
    control = Control(Budget.of(seconds), seed)
    result = search.phase_by_solvent(prior, search.SolventOptions(fraction), control)
    return result, time.process_time() - began


def correlation(result, truth):
    ours = StructureFactors(result.reflections, result.coefficients)
    return map_correlation(ours, truth, 4.0, either_hand=True)


def real():
    def hand(case, found):
        if found["hand"] == "undetermined":
            return "open"
        as_written = map_correlation(read_structure_factors("x.mtz", "FWT,PHWT"), case.truth(), 4.0)
        return "right" if as_written > case.correlation("x.mtz") - 0.01 else "wrong"

    def rows():
        for case in chosen(real_cases()):
            arguments = case.write_blind_copy("data.mtz"), "mode=solvent", case.parameters
            line = program("ga_phase", *arguments, f"max_minutes={MINUTES}", "output.prefix=x")
            cpu, found = measure(line, repeats=1).cpu, json.loads(Path("x.json").read_text())
            yield (
                *(
                    case.name,
                    solvent_fraction(case),
                    found["confidence"],
                    case.correlation("x.mtz"),
                ),
                *(found["evidence"]["skew_z"], hand(case, found), len(found["generations"]), cpu),
            )

    headings = "crystal, solvent, verdict, map CC, skew Z, hand, generations, CPU s"
    with scratch_folder():
        print_table("Real crystals, whole process", headings.split(", "), rows())


def estimates():
    """The search is not told the solvent fraction. Only a solved map gives an estimate."""

    def row(case):
        result, cpu = phased(fit_prior(case.read().data), None, 0, 60 * MINUTES)
        estimate = result.evidence.solvent_fraction
        verdict, map_cc = result.verdict.confidence.value, correlation(result, case.truth())
        return case.name, solvent_fraction(case), estimate or "", verdict, map_cc, cpu

    headings = ["crystal", "solvent", "estimate", "verdict", "map CC", "CPU s"]
    print_table("Without the solvent fraction", headings, map(row, chosen(cases("blind"))))


def false():
    """No run here may be solved: the intensities are shuffled, or there is too little solvent."""

    def shuffled(data):
        donor = shuffled_in_shells(data.reflections.s_squared)
        return replace(data, intensity=data.intensity[donor], sigma=data.sigma[donor])

    def rows():
        high, low = (
            cases("blind", ["5c11", "5wor", "3nr7"]),
            cases("helices", ["mdm2", "hewl", "1t00"]),
        )
        for case in chosen([*high, *low]):
            data = shuffled(case.read().data) if case in high else case.read().data
            result, _ = phased(fit_prior(data), None, 0)
            yield (
                *(case.name + ", shuffled" * (case in high), result.verdict.confidence.value),
                *(len(result.generations), correlation(result, case.truth(4.0))),
                max(record.intensity_cc for record in result.generations),
                max(record.skew_cc for record in result.generations)
                * (result.evidence.skew_z / result.evidence.skew_cc),
            )

    headings = "data, verdict, generations, map CC, highest intensity CC, highest skew Z"
    print_table(f"Negative controls, {SHORT_SECONDS} s each", headings.split(", "), rows())


def decoys(n_starts=3 if QUICK else 40):
    """Maps of parallel helices with the wrong sign in a slab or a shell of reciprocal space.

    They start in the true envelope, and are fed back and challenged as a search would do.
    """

    def row(case):
        crystal = Crystal(fit_prior(case.read().data), solvent_fraction(case), Budget())
        evidence, genome = crystal.band.evidence, SolventGenome([crystal])
        reflections, island = evidence.reflections, Island(genome, 0, 6, Budget())
        phases = np.angle(case.truth(2.6).on(reflections))
        truth = (evidence.e_obs * evidence.d_obs * np.exp(1j * phases)).astype("c8")
        heights = np.abs(reflections.hkl / reflections.symmetry.parameters[:3]).T
        heights = np.vstack([heights, 1 / reflections.d_spacing - 0.06])
        envelope, rng = crystal.fine.envelope_of(truth), np.random.default_rng(SEEDS[0])
        n_helical = n_confirmed = n_cured = 0
        for _ in range(n_starts):
            signs = np.where(rng.choice(heights) < rng.uniform(0.05, 0.15), 0.4, -0.4)
            start = crystal.fine.relaxed(signs.astype("f4") * truth, envelope)
            one = genome.of(0, Phased(start, skew_cc=0))
            population = Population(np.full(6, one), np.full(6, one["gain"]), 1)
            was_helical = False
            for _ in range(3):
                population = island.with_helices(population)
                best = population.genomes[population.genomes["gain"].argmax()]
                is_right = crystal.correlation(genome.factors(best), truth) > 0.55
                was_helical |= genome.has_helices(best) and not is_right
                if is_right or genome.is_conclusive(best) or not genome.has_helices(best):
                    break
                population = island.next(population, rng)
            n_helical, n_cured = n_helical + was_helical, n_cured + is_right
            n_confirmed += genome.is_conclusive(best) and not is_right
        return case.name, n_starts, n_cured, n_helical, n_confirmed

    headings = ["crystal", "starts", "put right", "wrong, with helices", "wrong and conclusive"]
    print_table("Decoys", headings, map(row, chosen(cases("blind", ["1d7m", "5kzb", "3nr7"]))))


def bundle(number):
    """A made-up crystal of one or both chains of a piece of a coiled coil, all along c."""
    rng, model = np.random.default_rng(number), read_model(data_file("1d7m/1D7M.pdb"))
    shapes = [Symmetry(cell, one) for cell, symbols in ALONG_C.items() for one in symbols]
    if number % 3 == 0:
        model = model.select(model.labels["chain"] == model.labels["chain"][0])
    first = int(model.labels["number"][0]) + rng.integers(0, 50)
    residues, fraction = range(first, first + rng.integers(25, 50)), rng.uniform(0.7, 0.8)
    return aligned(model, residues, rng.choice(shapes), fraction, number), fraction


def bundles(numbers=range(1000, 1003 if QUICK else 1090)):
    """Parallel helices have the most wrong maps that look right. None here chose a setting."""
    counts = Counter()
    for number in numbers:
        model, fraction = bundle(number)
        if model is not None:
            result, map_cc, _ = simulated(model, fraction, SHORT_SECONDS / 3, 3.0)
            counts[result.verdict.confidence.value, map_cc > 0.55] += 1
    rows = [(one.value, counts[one.value, True], counts[one.value, False]) for one in Confidence]
    print_table("Bundles of parallel helices", ["verdict", "right maps", "wrong maps"], rows)


def restarts():
    """A restart is a generation of new founders, refined, phased and judged as children are."""

    def race(case):
        prior, truth = fit_prior(case.read().data), case.truth()
        runs = [phased(prior, solvent_fraction(case), seed) for seed in SEEDS]
        n_solved = sum(run.solved and correlation(run, truth) > 0.55 for run, _ in runs)
        return n_solved, sum(cpu for _, cpu in runs)

    def rows():
        for case in chosen(cases("blind", RACED)):
            genetic = race(case)
            with mock.patch.object(search, "needs_founders", return_value=True):
                yield case.name, len(SEEDS), *genetic, *race(case)

    headings = ["crystal", "runs", "genetic: solved", "CPU s", "restarts: solved", "CPU s"]
    print_table(f"Against restarts, at most {SHORT_SECONDS} s a run", headings, rows())


def prior_and_truth(model, d_min):
    truth, noise = factors_of(model, d_min), CrystalOptions(edge_i_over_sigma=3)
    data = simulate_merged(model.symmetry, d_min, noise, 0, np.abs(truth.values) ** 2).data
    return fit_prior(data), truth


def simulated(model, fraction, seconds, d_min):
    """The result for this model's data, its map correlation, and the CPU seconds."""
    prior, truth = prior_and_truth(model, d_min)
    result, cpu = phased(prior, fraction, 0, seconds)
    return result, correlation(result, truth), cpu


def outcome(model, fraction, seconds=SHORT_SECONDS, d_min=2.8):
    result, map_cc, cpu = simulated(model, fraction, seconds, d_min)
    return f"{result.verdict.confidence.value}, {map_cc:.2f}, {cpu:.0f} s"


def helices():
    """Real molecules in made-up crystals, with helices fed back and without."""

    def row(path, symbol):
        yield f"{Path(path).parent}, {symbol}"
        for fraction in fractions:
            model = packed(read_model(data_file(path)), Symmetry(CELLS[symbol], symbol), fraction)
            yield outcome(model, fraction, SHORT_SECONDS, 2.4)
            with mock.patch.object(Island, "with_helices", lambda _, population: population):
                yield outcome(model, fraction, SHORT_SECONDS, 2.4)

    fractions = 0.7, 0.65, 0.6
    headings = [f"{one:.0%}, {way}" for one in fractions for way in ("with", "without")]
    rows = [row(*one) for one in MOLECULES.items()][: 1 if QUICK else None]
    print_table("Helices fed back: verdict, map CC and CPU time", ["molecule", *headings], rows)


def symmetries():
    return [Symmetry(cell, symbol) for symbol, cell in CELLS.items()][: 1 if QUICK else None]


def limits():
    def row(symmetry):
        models = [simulate_protein(symmetry, one, SEEDS[0], b_iso=45) for one in fractions]
        return symmetry.symbol, *map(outcome, models, fractions)

    fractions = 0.75, 0.7, 0.65
    headings = ["group", *(f"{one:.0%} solvent" for one in fractions)]
    print_table(
        "Simulated crystals: verdict, map CC and CPU time", headings, map(row, symmetries())
    )


def axes():
    """The point group that the self-rotation function names, at 60% solvent."""

    def named(symmetry, name):
        dihedral = name[0] == "D"
        ncs = Ncs(int(name[1]) * (1 + dihedral), proper=True, dihedral=dihedral)
        model = simulate_copies(symmetry, ncs, 0.6, SEEDS[0], b_iso=45).model
        return str(clear_oligomer(prior_and_truth(model, 2.8)[0]) or "none")

    names = ["C2", "C3", "C4", "C6", "D2", "D3", "D4", "D5"]
    rows = ([one.symbol, *(named(one, name) for name in names)] for one in symmetries())
    print_table("Point groups, as named", ["group", *names], rows)


def oligomers():
    def row(symmetry):
        yield symmetry.symbol
        for ncs, fraction, seed in OLIGOMERS.values():
            model = simulate_copies(symmetry, ncs, fraction, seed, b_iso=45).model
            yield outcome(model, fraction, 2 * SHORT_SECONDS)

    title = "Simulated crystals with NCS: verdict, map CC and CPU time"
    print_table(title, ["group", *OLIGOMERS], map(row, symmetries()))


def libraries(shape=(72, 72, 120)):
    """A forward and an inverse real FFT in single precision, by each library that is installed."""
    grid = np.random.default_rng(0).random(shape, "f4")
    pairs = {"numpy": np.fft, "scipy": scipy.fft}
    for name in ("mkl_fft.interfaces.numpy_fft", "pyfftw.interfaces.scipy_fft"):
        with contextlib.suppress(ImportError):
            pairs[name.split(".")[0]] = importlib.import_module(name)
    calls = {name: lambda fft=fft: fft.irfftn(fft.rfftn(grid)) for name, fft in pairs.items()}
    if "pyfftw" in pairs:
        builders = importlib.import_module("pyfftw.builders")
        forward = builders.rfftn(grid.copy(), planner_effort="FFTW_MEASURE")
        inverse = builders.irfftn(forward.output_array, planner_effort="FFTW_MEASURE")
        calls["pyfftw"] = lambda: (forward.execute(), inverse.execute())
    with contextlib.suppress(ImportError):
        ducc = importlib.import_module("ducc0").fft
        calls["ducc0"] = lambda: ducc.c2r(ducc.r2c(grid), lastsize=shape[2], forward=False)
    rows = [(name, 1000 * cpu_seconds(call, 10)) for name, call in calls.items()]
    print_table(f"FFT libraries on {shape}", ["library", "ms"], rows)


if __name__ == "__main__":
    on_real_data = [real, estimates, false, decoys, bundles, restarts, helices]
    sections = [
        *(on_real_data if data_file("cases.tsv") else []),
        limits,
        axes,
        oligomers,
        libraries,
    ]
    for section in [one for one in sections if one.__name__ in sys.argv] or sections:
        section()
