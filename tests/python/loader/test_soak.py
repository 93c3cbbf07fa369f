"""bench/soak passes on the loader, and finds each kind of fault that is put in on purpose."""

import os
import re
import runpy
import signal
import subprocess
import sys
import textwrap

import pytest
from support import ROOT, hook

SOAK = ROOT / "bench/soak"

# Runs the code in its first argument in the loading process, before the rounds.
WITH_PRELUDE = f"""
import sys
sys.path.insert(0, {str(SOAK)!r})
import soak, supervisor
prelude, load = sys.argv.pop(1), supervisor.load
supervisor.load = lambda *arguments: (exec(prelude, {{}}), load(*arguments))
sys.exit(soak.main())
"""

# `fault` gets each batch of a loader that has workers.
AFTER_EACH_BATCH = """
import os, signal, subprocess, torch, processes, workloads
take = workloads.Run.take
def take_with_fault(run):
    batch = take(run)
    if run.loader.worker_pids():
        fault(run, batch)
    return batch
workloads.Run.take = take_with_fault
def fault(run, batch):
"""


def soak(*flags, prelude="", code=0):
    command = [sys.executable, "-c", WITH_PRELUDE, textwrap.dedent(prelude), *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def counts_in(report):
    return {name: int(count) for name, count in re.findall(r"^  (.+): (\d+)$", report, re.M)}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_loader_passes_while_each_kind_of_fault_lands(device):
    report = soak("--rounds", 20, "--device", device)
    assert report.count("20 rounds") == report.count("passed") == 1
    counts = counts_in(report)
    kinds = ["kills", "stops", "early exits", "resumes on another world size"]
    kinds += ["memory cache hits", "disk cache hits", "images that offload made"]
    kinds += [] if "NOT TESTED" in report else ["full disks"]
    kinds += [] if device == "cpu" else ["images decoded on the GPU"]
    assert [kind for kind in kinds if not counts.get(kind)] == []
    assert sum(count for name, count in counts.items() if name.startswith("server: ")) > 0


def test_the_loader_passes_on_videos():
    report = soak("--video", "--rounds", 5)
    assert "passed" in report and counts_in(report)["images that offload made"] > 0


def test_the_loader_passes_on_a_simulated_gpu_with_given_photos(photos):
    hook("SimulatedGpu")
    prelude = """
        import torch
        from pinfeed import Loader, _core
        from pinfeed.loader import epochs
        from pinfeed.loader.delivery import TorchDelivery
        gpu, convert, init = _core.SimulatedGpu(), TorchDelivery.convert, TorchDelivery.__init__
        def read(self, field):
            if field.device == "cpu":
                return convert(self, field)
            flat = torch.frombuffer(gpu.read(field), dtype=getattr(torch, field.dtype))
            return flat.view(field.shape)
        TorchDelivery.__init__ = lambda self, *_: init(self, "cpu", False)
        TorchDelivery.convert = read
        epochs.placement = lambda device, _: (device or "cpu", False)
        # Only defer's kernels run on it.
        make = Loader.__init__
        Loader.__init__ = lambda *given, device="cpu", **options: make(*given, **options)
    """
    report = soak(photos, "--rounds", 6, "--device", "cuda", prelude=prelude)
    assert counts_in(report)["images decoded on the GPU"] > 0


def test_one_changed_bit_fails_the_round_that_is_replayed():
    fault = "    batch['image'].view(torch.uint8).view(-1)[-1] ^= run.epoch == 0"
    report = soak("--replay", 5, "--seed", 3, prelude=AFTER_EACH_BATCH + fault, code=1)
    assert "FAILED at round 5 (repeat it with --seed 3 --replay 5)" in report
    assert "changed batch: image differs in batch 0" in report


def test_a_leftover_process_fails_it_and_is_ended():
    fault = "    subprocess.run('sleep 600 &', shell=True)"
    report = soak("--rounds", 1, prelude=AFTER_EACH_BATCH + fault, code=1)
    pids = re.findall(r"(\d+): '[RSD]'", report.partition("leftover processes, with their")[2])
    assert pids and not any(os.path.exists(f"/proc/{pid}") for pid in pids)


def test_a_hang_fails_it():
    fault = "    signal.pause()"
    assert "a hang" in soak(
        "--rounds", 1, "--patience", 1, prelude=AFTER_EACH_BATCH + fault, code=1
    )


def test_a_slow_leak_is_growth_and_a_warm_up_is_not():
    judge = runpy.run_path(SOAK / "levels.py")["judge"]
    level = [{"descriptors": min(i, 9), "resident MiB": 500 + i % 7} for i in range(200)]
    assert judge(level)[1] == []
    leaking = [{"descriptors": 9 + i // 100, "resident MiB": 500 + i / 4} for i in range(200)]
    assert judge(leaking)[1] == ["descriptors", "resident MiB"]


def test_only_a_descendant_is_signalled(monkeypatch):
    send, sent = runpy.run_path(SOAK / "processes.py")["send"], []
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        monkeypatch.setattr(os, "kill", lambda pid, _: sent.append(pid))
        for pid in (-1, 0, 1, os.getpid(), os.getppid(), child.pid):
            send(pid, signal.SIGCONT)
    assert sent == [child.pid]
