import os
import signal
import socket
import subprocess
import sys

from support import ROOT, run, wait_until

EXAMPLE = ROOT / "examples/ddp"
ENVIRONMENT = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def flags(folder, tmp_path):
    files = [f"--checkpoint={tmp_path}/run.pt", f"--sample-log={tmp_path}/seen"]
    return [str(folder), *files, "--epochs=1", "--batch-size=3", "--image-size=8"]


def seen(tmp_path):
    log = tmp_path / "seen"
    return sorted(map(int, log.read_text().split())) if log.exists() else []


def test_two_ranks_stopped_in_mid_epoch_resume_as_three_and_see_each_sample_once(photos, tmp_path):
    many = tmp_path / "many"
    for copy in range(25):
        for file in photos.glob("*/*"):
            (many / file.parent.name).mkdir(parents=True, exist_ok=True)
            (many / file.parent.name / f"{copy}-{file.name}").symlink_to(file)

    def torchrun(ranks):
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        return [*launcher, *address, EXAMPLE / "train.py", *flags(many, tmp_path)]

    with subprocess.Popen(torchrun(2), env=ENVIRONMENT) as first:
        try:
            wait_until(lambda: len(seen(tmp_path)) > 20 or first.poll() is not None, 120)
        finally:
            first.send_signal(signal.SIGTERM)
    assert 20 < len(seen(tmp_path)) < 600
    assert "epoch 0: loss" in run(*torchrun(3), env=ENVIRONMENT)
    assert seen(tmp_path) == list(range(600))
