#!/usr/bin/env python3
"""Runs pinfeed and its peers on the same files and cores, and writes the figures into docs/.

compare.py run PHOTOS      measures into a JSON file, and then reports it
compare.py report JSON...  writes docs/ from such files, on any machine, without PyTorch
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import report
import rows

ROOT = Path(__file__).resolve().parents[2]


def row_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in rows.ROWS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(rows.ROWS)}")
    return names


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected at least 1, not {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run")
    run.add_argument("photos", type=Path, help="JPEG files, one folder a class")
    run.add_argument(
        "--videos",
        type=Path,
        help="holds clips/ from cut_videos.py, and a camera's MP4 in each of h264/ and av1/",
    )
    run.add_argument(
        "--bin",
        type=Path,
        default=ROOT / "build/default/bin",
        help="holds pinfeed, nvjpeg_bench and video_bench (%(default)s)",
    )
    run.add_argument(
        "--out",
        type=Path,
        default=ROOT / "bench/peers/results/latest.json",
        help="the raw figures (%(default)s)",
    )
    run.add_argument(
        "--rows", type=row_names, default=list(rows.ROWS), help="of " + ",".join(rows.ROWS)
    )
    run.add_argument("--rounds", type=positive, default=3)
    run.add_argument(
        "--budget",
        type=float,
        default=float("inf"),
        metavar="SECONDS",
        help="repeat no trial after this long; each still runs once",
    )
    run.add_argument("--batch-size", type=positive, default=256, help="of photos")
    run.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    run.add_argument(
        "--scratch",
        type=Path,
        default=Path("/var/tmp"),
        help="on a disk, with 2 GB free (%(default)s)",
    )
    run.add_argument("--no-docs", action="store_true", help="only print the tables")
    again = commands.add_parser("report")
    again.add_argument(
        "results",
        type=Path,
        nargs="+",
        help="for one machine, a later file's rows replace an earlier one's",
    )
    for command in (run, again):
        command.add_argument("--docs", type=Path, default=ROOT / "docs")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    try:
        if arguments.command == "run":
            import runner

            runs = [runner.run(arguments)]
        else:
            runs = [json.loads(path.read_text()) for path in arguments.results]
        print(report.comparison(runs), report.missed_targets(runs), sep="\n")
        if not getattr(arguments, "no_docs", False):
            report.write_docs(runs, arguments.docs)
    except (OSError, ValueError, ImportError) as error:
        print(f"compare.py: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
