"""How mapping fails."""


class MappingError(Exception):
    """The graph does not map on the fabric. The message names the limit that was reached."""


class IllegalMapping(Exception):
    """The checker rejects a mapping. From the search this is a bug; from a file, bad input."""

    def __init__(self, name: str, faults: list[str]) -> None:
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        super().__init__(f"the mapping of {name} is wrong: {faults[0]}{more}")
        self.faults = faults
