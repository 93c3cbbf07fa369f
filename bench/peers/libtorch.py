"""Builds libtorch_rows.cpp against the libtorch inside the installed PyTorch, and runs it."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from setting import (
    SMALL_ROW_BATCH,
    SMALL_ROW_BYTES,
    SMALL_ROW_COUNT,
    Figures,
    Setting,
    Unavailable,
    output_of,
)


def torch_folder() -> Path:
    """Found without importing it."""
    package = importlib.util.find_spec("torch")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("the comparison needs PyTorch", name="torch")
    return Path(package.origin).parent


def program_of(setting: Setting) -> Path:
    """One that is built already may lie beside the other programs."""
    built = setting.programs / "libtorch_rows"
    return built if built.exists() else setting.scratch / built.name


def start_build(setting: Setting) -> subprocess.Popen[bytes] | None:
    """On the last core, in a process group of its own."""
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if compiler is None or program_of(setting).exists():
        return None
    torch = torch_folder()
    # conda keeps the C++ headers outside the package.
    include = (
        torch / "include" if (torch / "include/ATen").exists() else Path(sys.prefix, "include")
    )
    command = [
        compiler,
        "-std=c++20",
        "-O2",
        "-w",
        Path(__file__).with_name("libtorch_rows.cpp"),
        "-o",
        program_of(setting),
        f"-I{include}",
        f"-I{include}/torch/csrc/api/include",
        f"-L{torch}/lib",
        "-Wl,--allow-shlib-undefined",
        "-ltorch_cpu",
        "-lc10",
        "-pthread",
    ]
    return subprocess.Popen(
        command,
        start_new_session=True,
        preexec_fn=lambda: os.sched_setaffinity(0, setting.cpus[-1:]),
    )


def small_rows(setting: Setting) -> Figures:
    program = program_of(setting)
    if not program.exists():
        raise Unavailable("its program could not be compiled")
    cores = len(setting.cpus)
    counts = sorted({0, max(cores // 4, 1), cores})
    libraries = [str(torch_folder() / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    launch = ["env", "LD_LIBRARY_PATH=" + ":".join(libraries), program]
    output = output_of([*launch, SMALL_ROW_COUNT, SMALL_ROW_BYTES, SMALL_ROW_BATCH, *counts])
    trials = [json.loads(line) for line in output.splitlines()]
    return max(trials, key=lambda trial: trial["rate"]) | {"details": trials}
