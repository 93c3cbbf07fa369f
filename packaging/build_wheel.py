"""Builds the portable wheel. packaging/build runs it in the environment of environment.yml.

usage: PYTHON build_wheel.py OLDER_PYTHON...

PYTHON's module has the stable ABI, and serves all later versions. The modules for the older ones
lie beside it, and each Python prefers the one that has its name.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from licences import copy_licences, declare_licences

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = Path(os.environ["CONDA_PREFIX"])
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PLATFORM = "manylinux_2_28_x86_64"
TOOLS = ["auditwheel>=6.4,<7", "wheel>=0.45"]
DEFINITIONS = {
    "PINFEED_CUDA": "ON",
    "PINFEED_REMOTE": "ON",
    # conda-forge has none, and the wheel must not depend on what this machine has.
    "PINFEED_STB": "OFF",
    "PINFEED_FFMPEG_HEADERS": ";".join(map(str, ROOT.glob("build/wheel-tools/ffmpeg*/include"))),
    "CMAKE_UNITY_BUILD_BATCH_SIZE": "20",
    "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    "CMAKE_CUDA_COMPILER_LAUNCHER": "ccache",
}
# A host's libstdc++ may be too old for C++20. Ours is hidden, so that the two never mix.
LINKER_FLAGS = "-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--as-needed"


def run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        sys.exit(f"This failed: {' '.join(map(str, command))}")


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def unpack(folder: Path) -> Path:
    """Unpacks the wheel in `folder` there."""
    run(sys.executable, "-m", "wheel", "unpack", only(folder, "*.whl"), "-d", folder)
    return only(folder, "*/")


def compile_for(python: str, work: Path, *settings: str) -> Path:
    """The unpacked wheel. Each Python has a build folder, and ccache fills all but the first."""
    name = Path(python).parents[1].name
    # An isolated build has other paths each time, and would compile the module again.
    run(python, "-m", "pip", "install", "-q", *PROJECT["build-system"]["requires"])
    settings += (f"build-dir={ROOT}/build/wheel-{name}",)
    settings += tuple(f"cmake.define.{key}={value}" for key, value in DEFINITIONS.items())
    flags = ["-v", "--no-deps", "--no-build-isolation", *(f"-C{each}" for each in settings)]
    run(python, "-m", "pip", "wheel", *flags, "-w", work / name, ROOT)
    return unpack(work / name)


def move_command_into_package(tree: Path) -> Path:
    script, program = only(tree, "*.data/scripts/pinfeed"), tree / "pinfeed/_bin/pinfeed"
    program.parent.mkdir()
    script.rename(program)
    script.write_text("#!python\n" + (ROOT / "packaging/command.py").read_text())
    script.chmod(0o755)
    return program


def compile_highway() -> Path:
    """An object file. Linked first, it leaves the linker no need for libhwy.so."""
    result = ROOT / "build/wheel-highway.o"
    flags = ["-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", f"-I{ENVIRONMENT}/include"]
    run(os.environ["CXX"], *flags, "-c", ROOT / "packaging/highway.cpp", "-o", result)
    return result


def bundle_libraries(tree: Path, binaries: list[Path], work: Path) -> Path:
    """The unpacked wheel with its libraries, which auditwheel renames so that they cannot clash."""
    for binary in binaries:
        run("patchelf", "--force-rpath", "--set-rpath", ENVIRONMENT / "lib", binary)
    run(sys.executable, "-m", "wheel", "pack", tree, "-d", work)
    flags = ["--plat", PLATFORM, "--only-plat", "-w", str(work / "repaired")]
    run(sys.executable, "-m", "auditwheel", "repair", *flags, only(work, "*.whl"))
    return unpack(work / "repaired")


def forget_environment(library: Path) -> None:
    """Else OpenSSL would take its settings from whoever owns that path on a user's host."""
    path = os.fsencode(ENVIRONMENT)
    library.write_bytes(library.read_bytes().replace(path, b"/nonexistent".ljust(len(path), b"/")))


def set_oldest_python(tree: Path) -> None:
    oldest = PROJECT["project"]["requires-python"].removeprefix(">=").replace(".", "")
    tags = only(tree, "*.dist-info/WHEEL")
    tags.write_text(re.sub(r"Tag: cp\d+", f"Tag: cp{oldest}", tags.read_text()))


def build(older_pythons: list[str], work: Path) -> Path:
    tree = compile_for(sys.executable, work, "wheel.py-api=cp312")
    for python in older_pythons:
        shutil.copy(only(compile_for(python, work), "pinfeed/_core.*.so"), tree / "pinfeed")
    set_oldest_python(tree)
    binaries = [move_command_into_package(tree), *tree.glob("pinfeed/_core.*.so")]
    tree = bundle_libraries(tree, binaries, work)
    names = set()
    for library in (tree / "pinfeed.libs").iterdir():
        forget_environment(library)
        names.add(re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name))
    information = only(tree, "*.dist-info")
    copy_licences(names, ENVIRONMENT, information / "licenses/bundled")
    declare_licences(information)
    (work / "done").mkdir()
    run(sys.executable, "-m", "wheel", "pack", tree, "-d", work / "done")
    return only(work / "done", "*.whl")


def main() -> None:
    os.environ["LDFLAGS"] += f" {LINKER_FLAGS} {compile_highway()}"
    os.environ |= {"CCACHE_BASEDIR": str(ROOT), "PIP_ROOT_USER_ACTION": "ignore"}
    run(sys.executable, "-m", "pip", "install", "-q", *TOOLS)
    (ROOT / "dist").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as work:
        wheel = build(sys.argv[1:], Path(work))
        for old in (ROOT / "dist").glob("pinfeed-*.whl"):
            old.unlink()
        print(shutil.move(wheel, ROOT / "dist"))


if __name__ == "__main__":
    main()
