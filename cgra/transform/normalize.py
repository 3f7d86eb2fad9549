"""The pipeline's two entry points."""

from cgra.transform.pipeline import normalize, with_setup

__all__ = ["normalize", "with_setup"]
