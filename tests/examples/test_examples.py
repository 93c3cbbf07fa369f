"""Runs the example programs, which lie in $PINFEED_PROGRAMS."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

REPORT = re.compile(r"loss ([\d.]+) +right +(\d+)% +(\d+) images/s +waiting (\d+)%")


def run(name, *arguments, code=0, **variables):
    result = subprocess.run(
        [Path(os.environ["PINFEED_PROGRAMS"]) / name, *arguments],
        capture_output=True,
        text=True,
        env={**os.environ, **variables},
        timeout=300,
        check=False,
    )
    assert result.returncode == code, result.stderr
    return result


def reports(result):
    """Rows of loss, per cent right, images/s and per cent waiting."""
    return np.array(REPORT.findall(result.stdout), dtype=float)


def real_data(name):
    path = Path(os.environ.get("PINFEED_TEST_DATA", "../shared/data")) / name
    if not path.exists():
        pytest.skip(f"needs {name} in $PINFEED_TEST_DATA")
    return path


def held_out_score(result):
    right, count = re.findall(r"([\d.]+)% right of (\d+) held-out", result.stdout)[-1]
    return float(right), int(count)


def write_idx(file, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    file.write_bytes(header + array.astype(np.uint8).tobytes())


def test_the_classifier_learns_its_generated_photos_and_leaves_none_behind(tmp_path):
    loss, right, rate, waiting = reports(run("classifier", TMPDIR=str(tmp_path))).T
    assert loss[-1] < loss[0] / 2
    assert right[-1] > 80
    assert all(rate > 0)
    assert all(waiting <= 100)
    assert not list(tmp_path.iterdir())


def test_the_classifier_learns_real_photos():
    result = run("classifier", real_data("imagenet-sample"))
    assert "250 images in 250 classes" in result.stdout
    loss, right, _, _ = reports(result).T
    assert loss[0] > 5  # Guessing costs ln 250 = 5.5.
    assert loss[-1] < loss[0] / 2
    assert right[-1] > 50


def test_the_classifier_names_a_missing_folder(tmp_path):
    assert str(tmp_path / "gone") in run("classifier", tmp_path / "gone", code=1).stderr


def test_mnist_is_over_88_per_cent_right_on_unseen_digits():
    right, count = held_out_score(run("mnist", real_data("mnist")))
    assert count == 2000
    assert right > 88


@pytest.mark.parametrize(("has_signal", "least", "most"), [(True, 95, 100), (False, 0, 25)])
def test_mnist_scores_what_it_learned_and_not_what_it_memorised(tmp_path, has_signal, least, most):
    random = np.random.default_rng(0)
    labels = random.integers(0, 10, 500)
    images = 255 * (random.random((500, 28, 28)) < 0.2)
    if has_signal:
        images[np.arange(500), 2 * labels] = 255
    write_idx(tmp_path / "train-images-idx3-ubyte", images)
    write_idx(tmp_path / "train-labels-idx1-ubyte", labels)
    right, _ = held_out_score(run("mnist", tmp_path, "train"))
    assert least <= right <= most
