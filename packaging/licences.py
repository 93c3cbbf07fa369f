"""Collects the licences of all that the wheel holds of other projects."""

import json
import re
import shutil
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

# Headers and static libraries, which leave no file of their own in the wheel.
COMPILED_IN = {
    "cli11",
    "cuda-cccl_linux-64",
    "cuda-cudart-static_linux-64",
    "cuda-nvtx-dev",
    "dlpack",
    "ffnvcodec-headers",
    "libboost-headers",
    "libhwy",
    "libstdcxx",
    "nlohmann_json",
}
# Notices that a package has only in a comment of this header.
NOTICES_IN_HEADERS = {
    "cuda-cccl_linux-64": "targets/x86_64-linux/include/cub/block/block_scan.cuh",
    "ffnvcodec-headers": "include/ffnvcodec/dynlink_loader.h",
    "pugixml": "include/pugixml.hpp",
}
HEADING = """\
Besides nanobind, these are conda-forge's builds, and its recipes name their sources.
We changed the libraries in one way: paths of the build machine are blanked.
"""


def licence_files(package: dict[str, Any], environment: Path) -> list[Path]:
    notices = Path(package["extracted_package_dir"], "info/licenses").rglob("*")
    installed = [
        name for name in package["files"] if re.search("^share/licenses/|README.ijg", name)
    ]
    files = [path for path in notices if path.is_file()] + [environment / n for n in installed]
    if not files:
        sys.exit(
            f"conda's package cache has no licence of {package['name']}. If the cache was "
            f"cleaned, delete {environment} and run ./dev wheel again."
        )
    return files


def notice_in(header: Path) -> str:
    """The longest comment that names a copyright."""
    comments = re.findall(r"/\*.*?\*/", header.read_text(), re.DOTALL)
    return str(max((text for text in comments if "Copyright" in text), key=len)) + "\n"


def copy_nanobind_licences(folder: Path) -> str:
    nanobind = distribution("nanobind")
    (folder / "nanobind").mkdir()
    (folder / "nanobind/LICENSE").write_text(nanobind.read_text("licenses/LICENSE") or "")
    header = Path(sysconfig.get_path("purelib"), "nanobind/ext/robin_map/include/tsl/robin_map.h")
    (folder / "nanobind/LICENSE.robin_map").write_text(notice_in(header))
    return f"nanobind {nanobind.version}: BSD-3-Clause AND MIT"


def copy_licences(libraries: set[str], environment: Path, folder: Path) -> None:
    """`libraries` are names of files in the environment's lib folder."""
    folder.mkdir(parents=True)
    lines = [copy_nanobind_licences(folder)]
    uncovered = libraries | COMPILED_IN
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        covered = uncovered & {package["name"], *(n.removeprefix("lib/") for n in package["files"])}
        if covered:
            uncovered -= covered
            (folder / package["name"]).mkdir()
            for path in licence_files(package, environment):
                shutil.copyfile(path, folder / package["name"] / path.name)
            if header := NOTICES_IN_HEADERS.get(package["name"]):
                (folder / package["name"] / "NOTICE").write_text(notice_in(environment / header))
            lines.append(f"{package['name']} {package['version']}: {package['license']}")
    if uncovered:
        sys.exit(f"These are from no package of {environment}: {', '.join(sorted(uncovered))}.")
    (folder / "README.txt").write_text("\n".join([HEADING, *sorted(lines), ""]))


def declare_licences(information: Path) -> None:
    """Names the bundled licences in the METADATA of a .dist-info folder, as PEP 639 asks."""
    licences, metadata = information / "licenses", information / "METADATA"
    files = sorted(path for path in (licences / "bundled").rglob("*") if path.is_file())
    lines = "".join(f"License-File: {path.relative_to(licences)}\n" for path in files)
    own = "License-File: LICENSE\n"
    metadata.write_text(metadata.read_text().replace(own, own + lines, 1))
