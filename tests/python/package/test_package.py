"""What pip makes of this project, in new virtual environments outside the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest
from support import ROOT, run

MAIN_JOB = """
import importlib.util, sys, pinfeed
assert importlib.util.find_spec("torch") is None and sys.prefix in pinfeed.__file__
photos = pinfeed.vision.ImageFolder(sys.argv[1], pinfeed.vision.train_transform(224))
loader = pinfeed.Loader(photos, 10, shuffle=True, num_workers=2)
print([batch["image"].shape for batch in loader][-1], pinfeed.__version__)
"""
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def assert_it_works_once_installed(requirement, folder, photos):
    run(sys.executable, "-m", "venv", folder / "env", env=CLEAN)
    programs, options = folder / "env/bin", {"env": CLEAN, "cwd": folder, "timeout": 3000}
    run(programs / "pip", "install", requirement, **options)
    version = run(programs / "pinfeed", "--version", **options).split()[1]
    output = run(programs / "python", "-c", MAIN_JOB, photos, **options)
    assert output == f"(4, 3, 224, 224) {version}\n"


@pytest.mark.slow
def test_a_wheel_runs_the_main_job_and_has_types_and_the_command(photos, tmp_path):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "-w",
        tmp_path,
        ROOT,
        env=CLEAN,
        timeout=3000,
    )
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"pinfeed/py.typed", "pinfeed/_core.pyi", "pinfeed/loader/worker.py"} <= set(names)
    assert all(name.startswith("pinfeed") and not name.endswith(".a") for name in names)
    assert_it_works_once_installed(wheel, tmp_path, photos)


@pytest.mark.slow
def test_a_git_url_runs_the_main_job(photos, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    assert_it_works_once_installed(f"git+{ROOT.as_uri()}@{commit}", tmp_path, photos)


def test_a_build_names_all_missing_packages_at_once(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    flags = ["-DPINFEED_BUILD_PYTHON=ON", "-DPINFEED_CUDA=OFF", *hidden]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *flags], capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "sudo apt-get install libboost-dev libtbb-dev" in done.stderr
    assert "libdlpack-dev" in done.stderr


def test_a_python_with_an_older_libstdcxx_than_the_compilers_is_refused(tmp_path):
    home = tmp_path / "conda"
    (home / "lib").mkdir(parents=True)
    (home / "lib/libstdc++.so.6.0.26").touch()
    (home / "lib/libstdc++.so.6").symlink_to("libstdc++.so.6.0.26")
    (home / "sitecustomize.py").write_text(
        f"import sys, sysconfig; sysconfig.get_config_vars(); sys.base_prefix = {str(home)!r}"
    )
    flags = ["-DPINFEED_BUILD_PYTHON=ON", "-DPINFEED_CUDA=OFF"]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, f"-DPython_EXECUTABLE={sys.executable}", *flags],
        capture_output=True,
        text=True,
        env=CLEAN | {"PYTHONPATH": str(home)},
    )
    assert done.returncode != 0
    assert "This Python loads libstdc++ 6.0.26" in done.stderr
