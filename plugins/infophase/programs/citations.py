"""The papers that the programs implement, in libtbx's citation format."""

from typing import Any

import libtbx.phil


def _citation(**fields: str) -> Any:
    lines = "".join(f'{name} = "{value}"\n' for name, value in fields.items())
    return libtbx.phil.parse(f"citation {{\n{lines}}}")


INFORMATION_GAIN = _citation(
    authors="Read RJ, Oeffner RD, McCoy AJ",
    title="Measuring and using information gained by observing diffraction data",
    journal="Acta Cryst. D",
    volume="76",
    pages="238-247",
    year="2020",
    doi_id="10.1107/S2059798320001588",
)
ANOMALOUS_PAIRS = _citation(
    authors="Garcia-Bonete M-J, Katona G",
    title="Bayesian machine learning improves single-wavelength anomalous diffraction phasing",
    journal="Acta Cryst. A",
    volume="75",
    pages="851-860",
    year="2019",
)
CROWDPHASE = _citation(
    authors="Jorda J, Sawaya MR, Yeates TO",
    title="CrowdPhase: crowdsourcing the phase problem",
    journal="Acta Cryst. D",
    volume="70",
    pages="1538-1548",
    year="2014",
)
