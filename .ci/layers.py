"""Fails if a library links or includes anything that comes after it in LIBRARIES."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Each folder's CMake target. All else, the bundles included, comes after these.
LIBRARIES = {
    "base": "pinfeed_base",
    "allocator": "pinfeed_allocator",
    "workers": "pinfeed_workers",
    "storage": "pinfeed_storage",
    "pipeline": "pinfeed_loader",
    "sources": "pinfeed_sources",
    "vision": "pinfeed_images",
    "video": "pinfeed_video",
    "tuning": "pinfeed_tuning",
}
# The same holds among the folders of vision/src.
VISION = ["program", "steps", "decode", "render", "table", "datasets"]
LINK = re.compile(r"// (pinfeed_\w+) -> (pinfeed_\w+)$", re.MULTILINE)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"](.+?)[>"]', re.MULTILINE)


def may_use(user: str, used: str, order: list[str]) -> bool:
    return user not in order or used in order[: order.index(user) + 1]


def wrong_links(root: Path, definitions: list[str]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as build:
        graph = Path(build) / "links.dot"
        command = ["cmake", "-G", "Ninja", "-S", str(root), "-B", build, f"--graphviz={graph}"]
        subprocess.run([*command, *definitions], stdout=subprocess.DEVNULL, check=True)
        links = LINK.findall(graph.read_text())
    targets = list(LIBRARIES.values())
    for target in targets:
        if not any(target in link for link in links):
            yield f"{target} is not in CMake's link graph"
    for user, used in links:
        if not may_use(user, used, targets):
            yield f"{user} links {used}"


def may_include(file: Path, included: Path) -> bool:
    if file.parts[:2] == included.parts[:2] == ("vision", "src"):
        return file.parts[2] in VISION and may_use(file.parts[2], included.parts[2], VISION)
    return may_use(file.parts[0], included.parts[0], [*LIBRARIES])


def wrong_includes(root: Path) -> Iterator[str]:
    """Reads the text, so it also sees the files and branches that this machine does not build."""
    search = [root, root / "include", *root.glob("*/include"), *root.glob("*/src")]
    for library in LIBRARIES:
        for file in sorted((root / library).rglob("*")):
            if file.suffix not in (".cpp", ".hpp", ".cu", ".cuh", ".h"):
                continue
            for name in INCLUDE.findall(file.read_text(encoding="utf-8")):
                places = [(folder / name).resolve() for folder in [file.parent, *search]]
                found = [p.relative_to(root) for p in places if root in p.parents and p.is_file()]
                if found and not any(may_include(file.relative_to(root), p) for p in found):
                    yield f"{file.relative_to(root)} includes {found[0]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to CMake.")
    parser.add_argument("--root", type=Path, default=Path(__file__).parent.parent)
    arguments, definitions = parser.parse_known_args()
    root = arguments.root.resolve()
    faults = [*wrong_links(root, definitions), *wrong_includes(root)]
    for fault in faults:
        print(fault)
    if faults:
        print(f"A library may use only those before it: {', '.join(LIBRARIES)}.", file=sys.stderr)
        print(f"So may a folder of vision/src: {', '.join(VISION)}.", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
