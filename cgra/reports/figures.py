"""Writing matplotlib's figures, the same bytes each time."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from cgra.arch.errors import InputError
from cgra.arch.files import write_file

# By format, the metadata that would make two plots of one mapping differ.
_FORMATS: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_MAX_PIXELS = 6000


def plot_format(path: str | Path) -> str:
    """The format that a file name asks for. Call it early to refuse a bad name early."""
    suffix = Path(path).suffix.lower().removeprefix(".") or "png"
    if suffix not in _FORMATS:
        raise InputError(f"{path}: cannot plot to .{suffix}; end the name in .png, .svg or .pdf")
    return suffix


def save_figure(draw: Callable[[], Figure], path: str | Path) -> None:
    kind, picture = plot_format(path), io.BytesIO()
    # Titles hold the user's names, which are not formulas and may lie outside the font.
    with rc_context({"text.parse_math": False, "svg.hashsalt": "cgra"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        dpi = min(130, _MAX_PIXELS / max(figure.get_size_inches()))
        figure.savefig(picture, format=kind, dpi=dpi, metadata=_FORMATS[kind])
    write_file(path, picture.getvalue())
