"""What a launch asks of an engine."""

import numpy as np

from cgra.arch.abi import Launch
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.sim.chip.clock import WHOLE, advance
from cgra.sim.chip.state import State, lay_out_cells, new_state


def load_engine() -> None:
    """Compile it, or read it from the cache, by running no part of a cycle."""
    fabric = build_fabric(load_machine("16pe"))
    advance(new_state(fabric, lay_out_cells(fabric), np.zeros(0, np.uint8)), 0, 0)


class Engine:
    """The compiled engine. The others override what they do differently."""

    def begin(self, state: State, launch: Launch) -> None:
        """The program has been fetched, and the controllers start in this cycle."""

    def advance(self, state: State, stop: int) -> None:
        """Run up to cycle `stop`, or until something needs Python."""
        advance(state, WHOLE, stop)

    def end(self, state: State) -> None:
        """The launch's last cycle has passed."""

    def close(self) -> None:
        """There will be no more launches."""
