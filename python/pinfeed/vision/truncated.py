"""Pillow's LOAD_TRUNCATED_IMAGES, under which Pillow loads the files that the core refuses."""

from __future__ import annotations

import sys


def pillow_reads_truncated_files() -> bool:
    return bool(getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False))
