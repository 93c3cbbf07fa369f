"""Builds new CMake projects, from the code in docs/embedding.md, against $PINFEED_BUILD."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
GUIDE = (ROOT / "docs/embedding.md").read_text()
FIND_PACKAGE, FETCH_CONTENT = re.findall(r"```cmake\n(.*?)```", GUIDE, re.DOTALL)
MAIN_JOB = re.search(r"```cpp\n(.*?)```", GUIDE, re.DOTALL)[1]

ALLOCATOR_JOB = """
#include <cstdio>
#include <pinfeed/allocator.hpp>
#include <pinfeed/error.hpp>
int main() try {
  std::printf("%zu bytes", pinfeed::DeviceBuffer(512, pinfeed::Device::cuda()).size_bytes());
} catch (const pinfeed::CudaError& error) {
  std::puts(error.what());
}
"""
LINK_ALLOCATOR = "target_link_libraries(train PRIVATE pinfeed::allocator)\n"
NOTHING_ELSE = [
    f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON"
    for name in ("Boost", "TBB", "ZLIB", "GIF", "JPEG", "PNG", "TIFF", "hwy", "CLI11", "GTest")
]


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def configure(folder, cmake, program, *definitions):
    (folder / "train.cpp").write_text(program)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(train CXX)\n"
        f"add_executable(train train.cpp)\n{cmake}"
    )
    run("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *definitions)
    return folder / "build"


def build(folder, cmake, program, *definitions):
    run("cmake", "--build", configure(folder, cmake, program, *definitions), "--parallel", 2)
    return folder / "build/train"


def check_main_job(program, folder):
    for number in range(20):
        (folder / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 48), number).save(folder / f"photos/{number % 2}/{number}.jpg")
    assert re.findall(r"(\d+) rows", run(program, folder / "photos")) == ["16", "4"] * 2


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the install, as when it is unpacked elsewhere."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", os.environ["PINFEED_BUILD"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


def test_a_new_project_runs_the_main_job_through_the_installed_package(prefix, tmp_path):
    build_only = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Boost", "nlohmann_json")]
    program = build(tmp_path, FIND_PACKAGE, MAIN_JOB, f"-DCMAKE_PREFIX_PATH={prefix}", *build_only)
    check_main_job(program, tmp_path)
    assert run(prefix / "bin/pinfeed", "--version").startswith("pinfeed 0.")
    for file in prefix.rglob("*.cmake"):
        # A conda environment, whose libraries they name, may lie inside the checkout.
        assert str(ROOT) not in file.read_text().replace(f"{sys.prefix}/lib/", ""), file


def test_the_installed_allocator_links_alone(prefix, tmp_path):
    cmake = "find_package(pinfeed REQUIRED COMPONENTS allocator)\n" + LINK_ALLOCATOR
    program = build(tmp_path, cmake, ALLOCATOR_JOB, f"-DCMAKE_PREFIX_PATH={prefix}", *NOTHING_ELSE)
    assert run(program).startswith(("512 bytes", "cuda:0 was asked for"))


def test_an_unknown_component_is_refused_by_name(prefix, tmp_path):
    cmake = "find_package(pinfeed REQUIRED COMPONENTS audio)"
    with pytest.raises(AssertionError, match="no component audio"):
        configure(tmp_path, cmake, MAIN_JOB, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_a_subproject_can_be_the_allocator_alone(tmp_path):
    cmake = f'add_subdirectory("{ROOT}" pinfeed)\n' + LINK_ALLOCATOR
    options = ["-DPINFEED_BUILD_PIPELINE=OFF", "-DPINFEED_CUDA=OFF", *NOTHING_ELSE]
    targets = run(
        "ninja", "-C", configure(tmp_path, cmake, ALLOCATOR_JOB, *options), "-t", "commands"
    )
    assert set(re.findall(r"CMakeFiles/(\w+)\.dir", targets)) == {
        "train",
        "pinfeed_base",
        "pinfeed_allocator",
    }


def test_a_subproject_builds_only_the_libraries(tmp_path):
    cmake = f'add_subdirectory("{ROOT}" pinfeed)\n'
    targets = run(
        "ninja", "-C", configure(tmp_path, cmake, MAIN_JOB, "-DPINFEED_CUDA=OFF"), "-t", "commands"
    )
    names = ["base", "allocator", "workers", "storage", "loader", "sources", "tuning", "images"]
    libraries = {f"pinfeed_{name}" for name in [*names, "video"]}
    # A part of the video library is compiled for each version of FFmpeg.
    built = set(re.findall(r"CMakeFiles/(?!video_ffmpeg_)(\w+)\.dir", targets))
    assert built == {"train", *libraries}


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs dpkg-dev")
@pytest.mark.skipif("-conda-" in os.environ.get("CXX", ""), reason="needs Debian's libraries")
def test_the_debian_packages_depend_on_what_they_link(tmp_path):
    config = Path(os.environ["PINFEED_BUILD"]) / "CPackConfig.cmake"
    run("cpack", "--config", config, "-B", tmp_path)
    (command,) = tmp_path.glob("pinfeed_*.deb")
    (dev,) = tmp_path.glob("pinfeed-dev_*.deb")
    assert "./usr/bin/pinfeed\n" in run("dpkg-deb", "--contents", command)
    assert "pinfeed-config.cmake" in run("dpkg-deb", "--contents", dev)
    for library in ("fmt", "gif", "hwy", "jpeg", "png", "tbb", "tiff", "webp"):
        assert f"lib{library}" in run("dpkg-deb", "--field", command, "Depends")
        assert f"lib{library}-dev" in run("dpkg-deb", "--field", dev, "Depends")
    assert "-dev" not in run("dpkg-deb", "--field", command, "Depends")
    run("apt-get", "install", "--simulate", command, dev)


@pytest.mark.skipif("PINFEED_TEST_FETCH" not in os.environ, reason="needs PINFEED_TEST_FETCH=1")
def test_a_new_project_runs_the_main_job_through_fetch_content(tmp_path):
    origin = tmp_path / "origin.git"
    run("git", "init", "--bare", "--initial-branch=main", origin)
    run("git", "-C", origin, "fetch", "--update-shallow", ROOT, "HEAD:main")
    quick = [
        "-DCMAKE_UNITY_BUILD=ON",
        "-DCMAKE_UNITY_BUILD_BATCH_SIZE=20",
        "-DCMAKE_CUDA_ARCHITECTURES=90-real",
    ]
    program = build(tmp_path, FETCH_CONTENT, MAIN_JOB, f"-DPINFEED_URL={origin.as_uri()}", *quick)
    check_main_job(program, tmp_path)
