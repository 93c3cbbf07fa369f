"""Reads the stack of a data set's call, from pinfeed's own code out to the loader's."""

from __future__ import annotations

import dis
import os
import sys
from types import CodeType, FrameType

PACKAGE = os.path.dirname(__file__) + os.sep
# Beyond the loader's frames, a forked worker still has those of the program that started it.
LOADER = PACKAGE + "loader" + os.sep

# By a code's id and an offset in it. Holding the code keeps its id its own.
_known: dict[tuple[int, int], tuple[bool | None, CodeType]] = {}


def may_be_caught() -> bool:
    """Whether the data set is inside a `try` or a `suppress`, and so may handle an error."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code, offset = frame.f_code, frame.f_lasti
        if (known := _known.get(key := (id(code), offset))) is None:
            known = _known[key] = _catches(code, offset), code
        if known[0] is not None:
            return known[0]
        frame = frame.f_back
    return False


def _catches(code: CodeType, offset: int) -> bool | None:
    """None if that is up to the frame's caller."""
    if code.co_filename.startswith(PACKAGE):
        return False if code.co_filename.startswith(LOADER) else None
    handlers = _handlers_around(dis.Bytecode(code), offset)
    if "try" in handlers or ("with" in handlers and "suppress" in code.co_names):
        return True
    return None


if sys.version_info >= (3, 11):

    def _handlers_around(bytecode: dis.Bytecode, offset: int) -> set[str]:
        names = {step.offset: step.opname for step in bytecode}
        table, found = bytecode.exception_entries, set()  # type: ignore[attr-defined]
        # The table names only the innermost handler, which in turn lies within the next.
        while entry := next((row for row in table if row.start <= offset < row.end), None):
            offset = entry.target
            # Other handlers only clean up, as after a generator or a comprehension.
            if names[offset] == "PUSH_EXC_INFO":
                found.add("with" if names[offset + 2] == "WITH_EXCEPT_START" else "try")
        return found

else:

    def _handlers_around(bytecode: dis.Bytecode, offset: int) -> set[str]:
        kinds = {"SETUP_FINALLY": "try", "SETUP_WITH": "with"}
        starts = (step for step in bytecode if step.opname in kinds)
        return {kinds[step.opname] for step in starts if step.offset < offset < step.argval}
