import json
import os
import sys
from pathlib import Path

import pytest
from recording import HERE, RECORDED, assert_prints_as_recorded, run

PINFEED = Path(os.environ["PINFEED_BIN"]).absolute()
BIN = PINFEED.parent


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    out = tmp_path_factory.mktemp("probe")
    result = run(out, PINFEED, "bench", "rows.npy", "--device", "auto", "--epochs", 1, "--json")
    if '"cuda' not in result:
        pytest.skip("needs a GPU")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


def outline(value, path=""):
    """The path and type of every value, and the texts that readers go by."""
    if isinstance(value, dict):
        return {one for key in value for one in outline(value[key], f"{path}/{key}")}
    if isinstance(value, list):
        return {one for item in value for one in outline(item, path)}
    is_fixed = isinstance(value, str) or path == "/version"
    return {(path, value if is_fixed else type(value).__name__)}


def assert_holds_all_of_the_recorded(file):
    then, now = (outline(json.loads(one.read_text())) for one in (RECORDED / file.name, file))
    assert then - now == set()


def test_every_sampler_and_source_gives_the_batches_of_the_release(tmp_path):
    assert_prints_as_recorded("pipeline", run(tmp_path, BIN / "release_pipeline", tmp_path))
    assert_holds_all_of_the_recorded(tmp_path / "timeline.json")


def test_every_step_gives_the_images_of_the_release(device, tmp_path):
    assert_prints_as_recorded("vision", run(tmp_path, BIN / "release_vision", device))


def test_the_allocator_writes_traces_and_snapshots_as_the_release_did(device, tmp_path):
    run(tmp_path, BIN / "release_allocator", device, tmp_path)
    then, now = ((one / "trace.csv").read_text().splitlines() for one in (RECORDED, tmp_path))
    assert all(new.startswith(old) for old, new in zip(then, now, strict=True))
    assert_holds_all_of_the_recorded(tmp_path / "snapshot.json")


def test_the_released_command_lines_give_the_same_results(tmp_path):
    printed = run(tmp_path, sys.executable, HERE / "programs/commands.py", PINFEED, tmp_path)
    assert_prints_as_recorded("commands", printed)


@pytest.mark.usefixtures("gpu")
def test_the_recorded_trace_replays_on_a_gpu(tmp_path):
    run(tmp_path, PINFEED, "replay", RECORDED / "trace.csv", "--device", "cuda:0")


@pytest.mark.skipif("PINFEED_BUILD" not in os.environ, reason="needs a build that installs")
def test_the_installed_package_has_the_documented_targets(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run(
        tmp_path,
        "cmake",
        "--install",
        os.environ["PINFEED_BUILD"],
        "--component",
        "dev",
        "--prefix",
        prefix,
    )
    run(
        tmp_path,
        "cmake",
        "-GNinja",
        "-S",
        HERE / "programs",
        "-B",
        build,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run(tmp_path, "cmake", "--build", build, "--target", "release_pipeline")
    assert_prints_as_recorded("pipeline", run(tmp_path, build / "release_pipeline", tmp_path))
