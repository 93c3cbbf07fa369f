"""What happens where a resume is not proven to give each sample once."""

from __future__ import annotations

from collections.abc import Callable

from pinfeed import _core
from pinfeed._log import logger


def doubt(
    is_strict: bool, cause: str, remedy: str, warn: Callable[[str], object] = logger.warning
) -> None:
    if is_strict:
        raise _core.Error(
            f"{cause}, so samples could be lost or repeated.\n  {remedy} To go on regardless, give "
            "the DataLoader strict_resume=False."
        )
    warn(f"going on as strict_resume=False asks, although {cause}.")
