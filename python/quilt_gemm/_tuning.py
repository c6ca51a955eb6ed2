"""Finds the measured choices of presets that the kernels' libraries follow."""

import os
from pathlib import Path

HEADER = "quilt-tuning 1\n"


def measured_choices() -> bytes:
    """Return the file that QUILT_TUNING names, or one that has no choices."""
    if not (name := os.environ.get("QUILT_TUNING")):
        return HEADER.encode()
    try:
        return Path(name).expanduser().read_bytes()
    except OSError as error:
        raise ValueError(f"QUILT_TUNING cannot be read: {error}") from None
