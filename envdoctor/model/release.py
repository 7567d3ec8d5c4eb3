"""This release of envdoctor."""

__version__ = "0.1.0"
