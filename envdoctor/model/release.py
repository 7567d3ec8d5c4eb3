"""This release of envdoctor."""

__version__ = "0.2.0"
