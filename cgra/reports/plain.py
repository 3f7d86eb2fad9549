"""The user's names, made fit to show."""


def one_line(text: str) -> str:
    """With a space for each line break, control character and undecodable byte."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
