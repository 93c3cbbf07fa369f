"""Builds pluggable_allocator.cpp against the installed PyTorch, once, and installs it."""

from __future__ import annotations

import ctypes
import hashlib
import logging
import os
import shlex
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import torch

_SOURCE = Path(__file__).with_name("pluggable_allocator.cpp")


def _cuda_headers() -> Path:
    """The CUDA Toolkit's, or the copy in Triton, which pip installs with PyTorch."""
    roots = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]
    if (triton := find_spec("triton")) and triton.origin:
        roots.append(Path(triton.origin).parent / "backends/nvidia")
    for root in roots:
        if (root / "include/cuda_runtime_api.h").exists():
            return root / "include"
    raise OSError("CUDA's headers were not found. Set CUDA_HOME, or install triton")


def _compile(library: Path) -> None:
    package = Path(torch.__file__).parent
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-O1", "-shared", "-fPIC"]
    command += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    command += [f"-I{package}/include", f"-I{_cuda_headers()}", str(_SOURCE)]
    command += [f"-L{package}/lib", "-ltorch_cuda", "-lc10_cuda", "-lc10"]
    library.parent.mkdir(parents=True, exist_ok=True)
    # Ranks may build at the same time. Each renames a whole file into place, so none needs a lock.
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        built = Path(folder, library.name)
        run = subprocess.run(
            [*command, "-o", built], capture_output=True, errors="replace", check=False
        )
        if run.returncode != 0:
            lines = run.stderr.splitlines() or [f"status {run.returncode}"]
            first = next((line for line in lines if "error" in line), lines[-1])
            raise OSError(f"the compiler failed: {first}")
        built.replace(library)


def install(hooks: dict[str, int]) -> None:
    """Raises OSError, and changes nothing, if the file cannot be built or loaded."""
    version = f"{torch.__version__} {torch.version.git_version} {torch.__file__}"
    key = hashlib.sha256(_SOURCE.read_bytes() + os.fsencode(version)).hexdigest()[:16]
    library = Path(torch.hub.get_dir()).parent / "pinfeed" / f"allocator-{key}.so"
    if not library.exists():
        logging.getLogger("pinfeed").info("compiling the allocator for this PyTorch, once")
        _compile(library)
    table = (ctypes.c_void_p * len(hooks))(*hooks.values())
    ctypes.CDLL(str(library)).pinfeed_install_allocator(table)
