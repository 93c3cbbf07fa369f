"""Pillow's LOAD_TRUNCATED_IMAGES, under which Pillow loads the files that the core refuses."""

from __future__ import annotations

import io
import sys
from typing import Any

from pinfeed import _core


def pillow_reads_truncated_files() -> bool:
    return bool(getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False))


def load_leniently(file: bytes) -> Any | None:
    """Pillow's image, or None if it cannot or must not load the file."""
    from PIL import Image

    try:
        # Pillow has no such limit, and would work on the file for hours.
        _core.check_jpeg_scans(file, b"")
        image = Image.open(io.BytesIO(file))
        image.load()
    except (_core.SampleError, OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return image
