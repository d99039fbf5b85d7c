"""A breeding programme with a wild relative, simulated with known truth."""

from ceara.models.simulation.design import DESIGNS, Design, Population, Programme, Segment, Trait
from ceara.models.simulation.panels import Calls, SimulatedPanel
from ceara.models.simulation.simulation import Simulation

__all__ = [
    "DESIGNS",
    "Calls",
    "Design",
    "Population",
    "Programme",
    "Segment",
    "SimulatedPanel",
    "Simulation",
    "Trait",
]
