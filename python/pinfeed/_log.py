"""The logger "pinfeed", which also gets the messages of the core."""

from __future__ import annotations

import atexit
import logging
import sys

from pinfeed import _core

logger = logging.getLogger("pinfeed")


class _StandardError(logging.Handler):
    """Prints what the program's own handlers would not show. Python's last resort drops hints."""

    def emit(self, record: logging.LogRecord) -> None:
        consoles = (sys.stderr, sys.stdout, sys.__stderr__, sys.__stdout__)
        above = logging.root.handlers if logger.propagate else []
        if len(logger.handlers) > 1 or any(
            isinstance(handler, logging.StreamHandler) and handler.stream in consoles
            for handler in above
        ):
            return
        level = "warning: " if record.levelno >= logging.WARNING else ""
        try:
            sys.stderr.write(f"pinfeed: {level}{record.getMessage()}\n")
        except Exception:
            self.handleError(record)


logger.addHandler(_StandardError())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)
_core.log_to(logger)
atexit.register(_core.log_to, None)
