"""python -m pinfeed: runs a program whose PyTorch loaders then offload, with no changed line."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from pinfeed.runner.activation import activate


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m pinfeed",
        description="Runs a Python program. Its PyTorch loaders use pinfeed's workers and offload.",
        allow_abbrev=False,
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--no-offload",
        dest="offload",
        action="store_const",
        const=False,
        help="make the same draws, but every pixel with the program's own libraries",
    )
    how.add_argument(
        "--approximate",
        dest="offload",
        action="store_const",
        const="approximate",
        help="also record float operations that have no portable result",
    )
    parser.set_defaults(offload=True)
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="PROGRAM ...", help="with its own arguments"
    )
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if not options.command:
        parser.error("name the program to run, as in: python -m pinfeed train.py --epochs 90")
    program = options.command[0]
    if not options.is_module and not os.path.isfile(program):
        parser.error(
            f"there is no file {program!r}. For a module use -m, and for bench and the other "
            "commands run pinfeed without python -m."
        )
    sys.argv[:] = options.command
    activate(options.offload)
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    # Programs find their other folders from __file__, which Python makes absolute.
    runpy.run_path(os.path.join(os.getcwd(), program), run_name="__main__")


if __name__ == "__main__":
    main()
