"""The phases that a substructure gives by itself, before any density modification."""

from infophase.anomalous.sad_phases import phase_terms
from infophase.anomalous.sad_refinement import Substructure
from infophase.core.arrays import Complexes
from infophase.phasing.origins import centric_phases
from infophase.phasing.phase_evidence import integrate_phase


def site_phases(substructure: Substructure) -> Complexes:
    """FOM exp(i PHIB) for each difference."""
    centric = centric_phases(substructure.differences.reflections)
    return integrate_phase(*phase_terms(substructure), centric)[1]
