"""The phases that a substructure gives by itself, before any density modification."""

from infophase.anomalous.sad_refinement import Substructure
from infophase.core.arrays import Complexes
from infophase.phasing.origins import centric_phases
from infophase.phasing.phase_evidence import integrate_phase


def site_phases(substructure: Substructure) -> Complexes:
    """FOM exp(i PHIB) for each difference.

    An anomalous difference is |A| sin(phi - phi_A), and an isomorphous one |A| cos(phi - phi_A).
    """
    differences = substructure.differences
    peak: Complexes = substructure.factors * (1j if differences.anomalous else 1)
    first = peak * differences.value / substructure.variance
    second = -(peak**2) / (4 * substructure.variance)
    return integrate_phase(first, second, centric_phases(differences.reflections))[1]
