"""What a launch asks of an engine."""

from cgra.arch.abi import Launch
from cgra.sim.chip.clock import WHOLE, advance
from cgra.sim.chip.state import State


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
