"""Phasing from helices, blind: real crystals, data that must not solve, and the hand of a map.

`restarts` sets the genetic algorithm against the same search without crossing or feedback. Name
sections (real, further, false, restarts, hand) or cases to run only those. All take about an hour.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from cases import cases, map_correlation
from harness import QUICK, data_file, measure, print_table, program, run_sections

from infophase.core.phases import StructureFactors
from infophase.files.mtz import Column, write_mtz
from infophase.files.phases import read_structure_factors
from infophase.phasing.ab_initio.helices import search
from infophase.phasing.ab_initio.helices.breeding import Breeder
from infophase.phasing.ab_initio.helices.development import TAKEN_OFF, Nursery
from infophase.phasing.ab_initio.helices.problem import HelixOptions
from infophase.phasing.control import Budget, Control
from infophase.wilson.prior import fit_prior

LIMIT = ["max_generations=0"] if QUICK else []
FURTHER = {  # the first three were looked at while the method was made, and the others were not
    "1byz": ("1byz/1BYZ-cad.mtz", "1byz/1BYZ.pdb"),
    "cubic-insulin": ("insulin_ssad/SSADinsulin.mtz", "insulin_ssad/insulin_2bn3.pdb"),
    "1ujb": ("1ujb/1ujb-sf.mtz", "1ujb/1ujb.pdb"),
    "rnase": ("rnase/rnase18_Nat_Complexes.mtz", "rnase/1sar.pdb", "", "FNAT"),
    "poli67": ("poli67/poli67_R.mtz", "poli67/poli67_edit12_refmac1.pdb"),
    "thaumatin": ("rapd_phaser/P41212.1.mtz", "rapd_phaser/P41212.1.pdb"),
    "thermolysin": ("thermolysin_xfel/omit_11.mtz", "thermolysin_xfel/2tli_refine_001.pdb.gz"),
}
SHUFFLED = "baz2b", "1d7m"
ALL_BETA = {
    "2drm": ("2drm/2DRM.mtz", "2drm/2DRM.pdb.gz"),
    "T1049": ("casp_T1049/T1049.mtz", "casp_T1049/T1049.pdb"),
}
RACED, SEEDS, RACE_SECONDS = ("baz2b", "1d7m", "insulin"), range(1 if QUICK else 5), 30
HIGH_SOLVENT = {
    "3io0": ("3io0/3io0-sf.mtz", "3io0/3io0.pdb", "solvent_fraction=0.87"),
    "2uxj": ("2uxj/2uxj-sf.mtz", "2uxj/2uxj.pdb.gz", "solvent_fraction=0.78"),
}


def chosen(found):
    named = [case for case in found if case.name in sys.argv]
    return named or found[: 1 if QUICK else None]


def like(case, name, data, answer, parameters="", labels=None):
    return replace(case, name=name, data=data, labels=labels, answer=answer, parameters=parameters)


def phase(*arguments):
    cpu = measure(program("ga_phase", *arguments, *LIMIT, "output.prefix=x"), repeats=1).cpu
    return json.loads(Path("x.json").read_text()), cpu


def write_means(case, shuffled=False):
    """Without Friedel mates; if asked, exchanged at random within thin shells."""
    data = case.read().data
    donor, rng = np.arange(len(data)), np.random.default_rng(0)
    shells = np.array_split(np.argsort(data.reflections.s_squared), len(data) // 200)
    for shell in shells if shuffled else ():
        donor[shell] = rng.permutation(shell)
    columns = [Column("I", "J", data.intensity[donor]), Column("SIGI", "Q", data.sigma[donor])]
    write_mtz(Path("data.mtz"), data.reflections, columns)
    return "data.mtz"


def solving(title, found_cases, write):
    def rows():
        for case in chosen(found_cases):
            found, cpu = phase(write(case), "mode=helices")
            yield (
                *(case.name, found["confidence"], case.correlation("x.mtz")),
                *(found["evidence"]["n_fragments"], len(found["generations"]), cpu),
            )

    print_table(title, ["case", "verdict", "map CC", "fragments", "generations", "CPU s"], rows())


def real():
    solving("Tuned on", cases("helices"), lambda case: case.write_blind_copy("data.mtz"))


def further():
    first = cases("helices")[0]
    solving("Further crystals", [like(first, name, *x) for name, x in FURTHER.items()], write_means)


def race(case, prior, seed):
    """Whether the search reaches the right map in time, and its CPU seconds to the first test."""
    start, ends, test = time.process_time(), [], search.tested

    def timed_test(*given, **named):
        ends.append(time.process_time())
        return test(*given, **named)

    control = Control(Budget.of(RACE_SECONDS, max_generations=99), seed)
    with mock.patch.object(search, "tested", timed_test):
        result = search.phase_by_helices(prior, HelixOptions(), control)
    ours = StructureFactors(result.reflections, result.coefficients)
    right = result.solved and map_correlation(ours, case.truth(), 2.0) > float(case.needed_cc)
    return right, (ends[0] if right else ends[-1]) - start


def restarts():
    """A restart has the same pool, refinement and density modification, for single helices."""

    def rows():
        for case in chosen(cases("helices", RACED)):
            prior = fit_prior(case.read().data)
            genetic = np.sum([race(case, prior, seed) for seed in SEEDS], axis=0)
            with (
                mock.patch.object(Breeder, "crossed", return_value=[]),
                mock.patch.object(Nursery, "_fed_back", only_once_taken_off(Nursery._fed_back)),
            ):
                plain = np.sum([race(case, prior, seed) for seed in SEEDS], axis=0)
            yield case.name, len(SEEDS), int(genetic[0]), genetic[1], int(plain[0]), plain[1]

    def only_once_taken_off(feed):
        return lambda self, one, *rest: feed(self, one, *rest) if one.fitness > TAKEN_OFF else one

    headings = ["case", "runs", "genetic: solved", "CPU s", "restarts: solved", "CPU s"]
    print_table(f"Against restarts, at most {RACE_SECONDS} s a run", headings, rows())


def false():
    """No map here may be called solved, unless it is right."""

    def rows():
        hewl = cases("helices", ["hewl"])[0]
        shuffled = [replace(c, name=f"{c.name}-shuffled") for c in cases("helices", SHUFFLED)]
        for case in chosen([*shuffled, *(like(hewl, n, *files) for n, files in ALL_BETA.items())]):
            found, cpu = phase(write_means(case, case in shuffled), "mode=helices")
            fitness = found["generations"][-1]["best_fitness"]
            yield case.name, found["confidence"], fitness, case.correlation("x.mtz"), cpu

    print_table("Negative controls", ["data", "verdict", "fitness", "map CC", "CPU s"], rows())


def hand():
    def rows():
        blind = cases("blind", ["5kzb", "3nr7"])
        for case in chosen([*blind, *(like(blind[0], n, *x) for n, x in HIGH_SOLVENT.items())]):
            found, cpu = phase(write_means(case), case.parameters)
            in_this_hand = map_correlation(
                read_structure_factors(Path("x.mtz"), "FWT,PHWT"), case.truth(), 4.0
            )
            z_score = found["evidence"].get("hand_z", "-")
            yield case.name, found["confidence"], found["hand"], z_score, in_this_hand, cpu

    headings = ["case", "verdict", "hand", "Z", "map CC in the written hand", "CPU s"]
    print_table("The hand, without anomalous differences", headings, rows())


if __name__ == "__main__" and data_file("cases.tsv"):
    run_sections(real, further, false, restarts, hand)
