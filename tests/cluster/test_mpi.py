"""Runs examples/mpi under Open MPI's mpirun, on shards in MinIO."""

import io
import json
import lzma
import os
import re
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from servers import Minio, isolated_environment

PROGRAMS = Path(os.environ["PINFEED_BUILD"]) / "bin"
RECORDED = Path(__file__).parents[1] / "release/recorded-6affad5"
# The last step of an epoch that three ranks began has one sample, so two of them have no batch.
SAMPLES, CLASSES, BATCH = 3 * 3 * 64 + 1, 4, 64
LABELS = np.arange(SAMPLES) * CLASSES // SAMPLES
# Each image has one colour, so its features do not depend on the crop.
COLOURS = np.random.default_rng(0).integers(-3, 4, (SAMPLES, 3)) + (124, 116, 104)
COLOURS += 8 * np.eye(CLASSES, 3, dtype=int)[LABELS]


def shard(samples):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for sample in samples:
            image = io.BytesIO()
            Image.new("RGB", (20, 20), tuple(COLOURS[sample].tolist())).save(image, "png")
            for extension, data in {"png": image.getvalue(), "cls": b"%d" % LABELS[sample]}.items():
                member = tarfile.TarInfo(f"{sample:04}.{extension}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return content.getvalue()


def replay(steps, ranks_at):
    """The weights after softmax regression on each step's samples, in NumPy."""
    colours = (COLOURS / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    features = np.column_stack([colours.repeat(14 * 14, axis=1), np.ones(SAMPLES)])
    weights = np.zeros((CLASSES, features.shape[1]))
    for number, samples in enumerate(steps):
        chances = np.exp(features[samples] @ weights.T)
        errors = chances / chances.sum(1, keepdims=True) - np.eye(CLASSES)[LABELS[samples]]
        weights -= 0.15 * errors.T @ features[samples] / (BATCH * ranks_at(number))
    return weights.ravel()


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """In which s3://data/train.index is the index of four shards."""
    if not (PROGRAMS / "mpi_train").exists():
        pytest.fail("needs a build with MPI")
    folder = tmp_path_factory.mktemp("minio")
    with Minio(folder) as minio:
        for number, samples in enumerate(np.array_split(range(SAMPLES), 4)):
            minio.put(f"train-{number}.tar", shard(samples))
        # Without a disk cache, every sample comes from the server.
        env = isolated_environment(folder) | {"AWS_ENDPOINT_URL": minio.url}
        env["PINFEED_CACHE_BYTES"] = "0"
        command = [PROGRAMS / "pinfeed", "index", "s3://data/train-{0..3}.tar"]
        subprocess.run([*command, "--out", folder / "train.index"], env=env, check=True)
        minio.put("train.index", (folder / "train.index").read_bytes())
        yield env


@pytest.fixture
def train(environment, tmp_path):
    def train(ranks, *flags, succeeds=True, shards="s3://data/train.index"):
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        command += ["--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self,vader"]
        command += ["-n", ranks, PROGRAMS / "mpi_train", shards]
        command += ["--classes", CLASSES, "--epochs", 2, "--lanes", 48, "--sample-log", "seen"]
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([*map(str, [*command, *flags])], timeout=300, **options)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        if succeeds:
            hashes = re.findall(r"hash is (\w+)", done.stdout)
            assert hashes == hashes[:1] * ranks and len(hashes) == ranks
        return done.stderr

    return train


def logged_steps(folder):
    steps = {}
    for line in (folder / "seen").read_text().splitlines():
        number, *samples = map(int, line.split())
        steps.setdefault(number, []).extend(samples)
    return [steps[number] for number in range(len(steps))]


def test_two_ranks_resume_as_three_see_each_sample_once_and_learn_what_numpy_does(train, tmp_path):
    train(2, "--steps", 2)
    assert [len(samples) for samples in logged_steps(tmp_path)] == [2 * BATCH] * 2
    train(3)

    steps = logged_steps(tmp_path)
    assert [len(samples) for samples in steps] == [128, 128, 192, 129, 192, 192, 192, 1]
    first, second = sum(steps[:4], []), sum(steps[4:], [])
    assert sorted(first) == sorted(second) == list(range(SAMPLES))
    weights = json.loads((tmp_path / "checkpoint.json").read_text())["weights"]
    np.testing.assert_allclose(weights, replay(steps, lambda step: 2 if step < 2 else 3), atol=1e-6)


def test_a_stop_at_an_epochs_uneven_last_step_resumes_with_the_next_epoch(train, tmp_path):
    train(3, "--steps", 4)
    train(2)
    steps = logged_steps(tmp_path)
    assert sorted(sum(steps[:4], [])) == sorted(sum(steps[4:], [])) == list(range(SAMPLES))


def test_a_label_beyond_the_classes_ends_all_ranks(train):
    assert "has the label 3, but --classes is 3" in train(2, "--classes", 3, succeeds=False)


def test_a_checkpoint_of_another_model_or_a_cut_one_is_refused_and_kept(train, tmp_path):
    checkpoint = tmp_path / "checkpoint.json"
    train(2, "--steps", 1)
    assert "was saved with --classes 4" in train(2, "--classes", 5, succeeds=False)
    checkpoint.write_text(cut := checkpoint.read_text()[:100])
    assert "checkpoint.json is not a checkpoint" in train(2, succeeds=False)
    assert checkpoint.read_text() == cut


def test_a_checkpoint_of_commit_6affad5_resumes_as_it_did_there(train, tmp_path):
    recorded = json.loads(lzma.decompress((RECORDED / "mpi.json.xz").read_bytes()))
    (tmp_path / "checkpoint.json").write_text(recorded["checkpoint"])
    with lzma.open(RECORDED / "mpi-shard.tar.xz") as packed:
        (tmp_path / "train.tar").write_bytes(packed.read())
    train(3, shards="train.tar")

    seen = sorted((tmp_path / "seen").read_text().splitlines())
    assert seen == recorded["seen afterwards"]
    weights = json.loads((tmp_path / "checkpoint.json").read_text())["weights"]
    np.testing.assert_allclose(weights, recorded["last weights"], atol=1e-6)
