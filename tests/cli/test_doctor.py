import json
import os
import re
import resource
import subprocess

import pytest

MIB = 1 << 20


def with_shm(pinfeed, mount_options, *arguments):
    """Runs the command in a private mount namespace, with a tmpfs of its own on /dev/shm."""
    mount = f'mount -t tmpfs -o {mount_options} tmpfs /dev/shm && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("needs a private mount namespace")
    command = [*prefix, pinfeed.program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=pinfeed.env, check=False)


def finding(report, topic):
    (found,) = [entry for entry in report["findings"] if entry["topic"] == topic]
    return found


def test_it_measures_a_small_shm_and_advises_a_size_that_a_strict_loader_accepts(
    pinfeed, photos, tmp_path
):
    batch = ["--batch-size", 64, "--image-size", 224]
    report = json.loads(with_shm(pinfeed, "size=16m", "doctor", *batch, "--json").stdout)
    assert report["shm_free_bytes"] == 16 * MIB
    assert report["shm_needed_bytes"] == 3 * 64 * 3 * 224 * 224 * 4
    assert finding(report, "/dev/shm")["level"] == "warning"

    size = re.search(r"--shm-size=(\w+)", finding(report, "/dev/shm")["advice"])[1]
    dump = ["dump", photos, *batch, "--device", "cpu", "--shm", "strict", "--out", tmp_path]
    assert "/dev/shm is too small" in with_shm(pinfeed, "size=16m", *dump).stderr
    assert with_shm(pinfeed, f"size={size}", *dump).returncode == 0
    assert with_shm(pinfeed, f"size={size}", "doctor", *batch).stdout.startswith("ok ")


def test_it_tells_a_read_only_shm_from_one_without_a_size(pinfeed):
    result = with_shm(pinfeed, "ro,size=1g", "doctor")
    assert result.returncode == 0
    assert result.stdout.startswith("warning  /dev/shm: It is read-only.")
    assert "no size limit" in with_shm(pinfeed, "size=0", "doctor").stdout


def test_it_follows_affinity_and_the_descriptor_limit(pinfeed):
    def restrict():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    report = json.loads(pinfeed("doctor", "--json", preexec_fn=restrict).stdout)
    assert (report["usable_cpus"], report["descriptor_limit"]) == (1, 100)
    assert finding(report, "CPU")["level"] == finding(report, "descriptors")["level"] == "warning"


def test_it_explains_an_empty_cuda_visible_devices(pinfeed, monkeypatch):
    monkeypatch.setitem(pinfeed.env, "CUDA_VISIBLE_DEVICES", "")
    report = pinfeed.json("doctor")
    assert (report["cuda_devices"], report["pinning_works"]) == (0, None)
    assert "hides every GPU" in finding(report, "CUDA_VISIBLE_DEVICES")["fact"]


def test_it_takes_a_sample_size_and_refuses_an_impossible_batch(pinfeed):
    report = pinfeed.json("doctor", "--sample-size", "2MiB", "--batch-size", 8)
    assert report["shm_needed_bytes"] == 3 * 8 * 2 * MIB
    assert "larger than any memory" in pinfeed("doctor", "--batch-size", 2**60, code=2).stderr


@pytest.mark.usefixtures("gpu")
def test_it_sees_the_gpu_and_tries_pinning(pinfeed):
    report = pinfeed.json("doctor")
    assert "cuda:0" in [gpu["device"] for gpu in report["gpus"]]
    assert all(0 < gpu["free_bytes"] <= gpu["total_bytes"] for gpu in report["gpus"])
    assert report["pinning_works"] is not None
