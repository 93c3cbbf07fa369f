"""The check of the libraries' order, on this tree and on a copy with planted faults."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OFF = ["CUDA", "BUILD_TESTS", "BUILD_BENCHMARKS", "BUILD_EXAMPLES", "INSTALL"]


def check(root):
    command = [sys.executable, ROOT / ".ci/layers.py", "--root", root]
    command += [f"-DPINFEED_{name}=OFF" for name in OFF]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_libraries_keep_their_order():
    result = check(ROOT)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_planted_link_and_include_is_named(tmp_path):
    for folder in [ROOT / "cmake", ROOT / "include", *(f.parent for f in ROOT.glob("*/include"))]:
        shutil.copytree(folder, tmp_path / folder.name)
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    planted = {
        # The first closes a circle, which CMake allows between static libraries.
        "storage/CMakeLists.txt": "target_link_libraries(pinfeed_storage PRIVATE pinfeed::sources)",
        "vision/CMakeLists.txt": "target_link_libraries(pinfeed_images "
        "INTERFACE $<BUILD_INTERFACE:pinfeed::pipeline>)",
        "base/src/planted.hpp": "#if 0\n#  include <pinfeed/device.hpp>\n#endif",
        "pipeline/src/planted.cpp": '#include "../../sources/src/messages.hpp"',
        "sources/include/planted.hpp": "#include <pinfeed/pinfeed.hpp>",
        "vision/src/decode/planted.hpp": '#include "table/image_table.hpp"',
        "tuning/src/allowed.cpp": "#include <pinfeed/file_list.hpp>",
    }
    for name, text in planted.items():
        with (tmp_path / name).open("a") as file:
            print(text, file=file)
    result = check(tmp_path)
    assert result.returncode == 1
    assert set(result.stdout.splitlines()) == {
        "pinfeed_storage links pinfeed_sources",
        "pinfeed_images links pinfeed_pipeline",
        "base/src/planted.hpp includes allocator/include/pinfeed/device.hpp",
        "pipeline/src/planted.cpp includes sources/src/messages.hpp",
        "vision/src/decode/planted.hpp includes vision/src/table/image_table.hpp",
        "sources/include/planted.hpp includes include/pinfeed/pinfeed.hpp",
    }, result.stderr
