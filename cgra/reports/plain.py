"""The user's names, made fit to show."""

import textwrap

_COLUMNS = 100


def one_line(text: str) -> str:
    """With a space for each line break, control character and undecodable byte."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def wrapped(text: str, lead: str = "") -> list[str]:
    """The lines of a sentence after `lead`. A flag or a name is never broken."""
    return textwrap.wrap(
        one_line(text),
        _COLUMNS,
        initial_indent=lead,
        subsequent_indent=" " * (len(lead) + 2 * (not lead.strip())),
        break_long_words=False,
        break_on_hyphens=False,
    )
