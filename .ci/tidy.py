"""Runs clang-tidy on all C++ and CUDA code, and compiles each file of a build without CUDA alone.

Parsing headers is most of clang-tidy's time, so it gets each target as one unity file.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLKIT_HEADER = re.compile(r"^#include <(cuda|cub/|nvtx|nvjpeg)", re.MULTILINE)
MISSING_HEADER = re.compile(r"'((?:cuda|nv|nccl|mpi|torch/|c10/|ATen/).*)' file not found")


@dataclass
class Unit:
    """One entry of a compilation database."""

    file: Path
    command: list[str]
    is_loose: bool = False

    def sources(self) -> list[Path]:
        if self.file.parent.name != "Unity":
            return [self.file]
        return [Path(name) for name in re.findall(r'#include "(.*)"', self.file.read_text())]

    def search_flags(self) -> list[str]:
        """The part of the command that GCC, nvcc and Clang all understand."""
        flags = ["-std=c++20"]
        for before, word in zip(self.command, self.command[1:], strict=False):
            if word.startswith(("-I", "-D")):
                flags.append(word)
            elif before == "-isystem" or word.startswith("-isystem="):
                flags += ["-isystem", word.removeprefix("-isystem=")]
        return flags


@dataclass
class Job:
    name: str
    command: list[str]
    may_lack_headers: bool = False

    def run(self) -> bool:
        start = time.monotonic()
        result = subprocess.run(self.command, capture_output=True, text=True, check=False)
        missing = MISSING_HEADER.search(result.stdout)
        if missing and self.may_lack_headers:
            print(f"{self.name}: skipped, since {missing[1]} is not installed", flush=True)
            return True
        faults = result.stdout + result.stderr if result.returncode != 0 else ""
        print(f"{self.name}: {time.monotonic() - start:.0f} s\n{faults}", end="", flush=True)
        return result.returncode == 0


def configure(name: str, *definitions: str) -> list[Unit]:
    folder = ROOT / "build" / "lint" / name
    python = ["-DPINFEED_BUILD_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    command = ["cmake", "--preset", "ci", "-B", str(folder), *python, *definitions]
    subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    entries = json.loads((folder / "compile_commands.json").read_text())
    units = [Unit(Path(entry["file"]), shlex.split(entry["command"])) for entry in entries]
    return [unit for unit in units if any(is_ours(source) for source in unit.sources())]


def is_ours(source: Path) -> bool:
    return source.is_relative_to(ROOT) and not source.is_relative_to(ROOT / "build")


def tidy_job(clang_tidy: str, unit: Unit) -> Job:
    flags = [*unit.search_flags(), "-UNDEBUG"]
    if unit.file.suffix == ".cu":
        nvcc = next(Path(word) for word in unit.command if word.endswith("nvcc"))
        toolkit = nvcc.resolve().parent.parent
        flags += ["-xcuda", "--cuda-host-only", f"--cuda-path={toolkit}"]
        flags += ["-isystem", f"{toolkit}/include/cccl", "-Wno-unknown-cuda-version"]
    name = str(unit.file.relative_to(ROOT))
    if unit.file.parent.name == "Unity":
        name = unit.file.parent.parent.stem
    settings = ["--quiet", f"--config-file={ROOT}/.clang-tidy"]
    command = [clang_tidy, *settings, str(unit.file), "--", *flags]
    return Job(f"clang-tidy {name}", command, may_lack_headers=unit.is_loose)


def alone_job(unit: Unit) -> Job:
    """In a unity file, a missing include shows only once its neighbours change."""
    output = unit.command.index("-o")
    command = [*unit.command[:output], *unit.command[output + 2 :], "-fsyntax-only"]
    return Job(f"alone, without CUDA: {unit.file.relative_to(ROOT)}", command)


def loose_units(units: list[Unit]) -> list[Unit]:
    """The files that this configuration does not build, such as fuzzers and libtorch programs."""
    folders = [ROOT / "include", *ROOT.glob("*/include"), *ROOT.glob("*/src"), ROOT / "tests"]
    command = ["c++", *(f"-I{folder}" for folder in folders)]
    command += [f"-isystem={folder}" for folder in foreign_include_folders()]
    built = {source for unit in units for source in unit.sources()}
    names = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True)
    files = [ROOT / name for name in names.splitlines()]
    return [Unit(file, command, is_loose=True) for file in files if file not in built]


def foreign_include_folders() -> list[Path]:
    torch = Path(sysconfig.get_path("purelib")) / "torch/include"
    return [torch, torch / "torch/csrc/api/include", Path("/usr/local/cuda/include")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", default="clang-tidy-22")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the jobs' names")
    arguments = parser.parse_args()

    units = configure("unity", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0")
    units.sort(key=lambda unit: -sum(source.stat().st_size for source in unit.sources()))
    without_cuda = configure("cpu", "-DCMAKE_UNITY_BUILD=OFF", "-DPINFEED_CUDA=OFF")
    stand_ins = [unit for unit in without_cuda if "no_cuda" in unit.file.relative_to(ROOT).parts]
    misplaced = [unit.file for unit in without_cuda if TOOLKIT_HEADER.search(unit.file.read_text())]
    for file in misplaced:
        print(f"{file} includes a header of the CUDA Toolkit, so it belongs in a folder cuda/")
    units += stand_ins
    units += loose_units(units)

    jobs = [tidy_job(arguments.clang_tidy, unit) for unit in units]
    jobs += [alone_job(unit) for unit in without_cuda]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(Job.run, [j for j in jobs if re.search(arguments.only, j.name)]))
    return 0 if passed and all(passed) and not misplaced else 1


if __name__ == "__main__":
    sys.exit(main())
