"""Runs the trials that the chosen rows need, in rounds, and saves the figures after each."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import files
import libtorch
import report
import rows
from session import Session
from setting import Figures, Setting, cpu_name, gpu_name, usable_cpus

BUILD_LIMIT_SECONDS = 60


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def end_build(build: subprocess.Popen[bytes] | None, patience_seconds: float) -> None:
    if build is None:
        return
    try:
        build.wait(patience_seconds)
    except subprocess.TimeoutExpired:
        os.killpg(build.pid, signal.SIGKILL)
        build.wait()


class Runner:
    def __init__(self, arguments: argparse.Namespace, setting: Setting, machine: Figures) -> None:
        self.arguments = arguments
        self.setting = setting
        self.start = time.monotonic()
        self.wanted = rows.trials_of(arguments.rows)
        self.results: Figures = {
            "version": report.VERSION,
            "machine": machine,
            "rows": arguments.rows,
            "batch_size": setting.batch_size,
            "trials": {},
        }

    def run(self) -> Figures:
        with contextlib.ExitStack() as stack:
            build = (
                libtorch.start_build(self.setting) if "libtorch-small-rows" in self.wanted else None
            )
            stack.callback(end_build, build, 0)
            self.prepare()
            import trials

            plan = trials.all_trials(len(self.setting.cpus))
            usual, fresh = (
                Session(lambda name: trials.run_trial(plan[name], self.setting)) for _ in range(2)
            )
            stack.callback(usual.close)
            stack.callback(fresh.close)
            for number in range(self.arguments.rounds):
                for name, trial in plan.items():
                    if not self.is_due(name, number, trial.most_rounds):
                        continue
                    # The compiler has the last core, which trials on the first two leave alone.
                    if not trial.on_two_cores or len(self.setting.cpus) < 4:
                        end_build(build, BUILD_LIMIT_SECONDS * self.patience())
                    session = fresh if trial.needs_fresh_process else usual
                    self.record(name, session.run(name, trial.limit_seconds * self.patience()))
                    fresh.close()
        return self.results

    def patience(self) -> int:
        """The time limits are for a machine with a GPU."""
        return 1 if self.setting.has_gpu else 10

    def elapsed(self) -> float:
        return time.monotonic() - self.start

    def prepare(self) -> None:
        """Everything that sessions inherit. It must not start CUDA, or they could not."""
        data = {rows.ROWS[name].data for name in self.arguments.rows}
        if self.arguments.videos:
            (self.setting.scratch / "videos").symlink_to(self.arguments.videos.resolve())
        with ThreadPoolExecutor(1) as pool:
            made = pool.submit(
                files.make,
                data,
                self.arguments.photos,
                self.setting.scratch,
                self.setting.batch_size,
            )
            import pytorch
            import torch

            made.result()
        if data & {"photos", "masks"}:
            pytorch.image_folder(self.setting.scratch / "photos")
        files.flush(self.setting.scratch)
        photos = files.photos_in(self.setting.scratch / "originals")
        self.results |= {
            "torch": torch.__version__,
            "photos": len(photos),
            "mean_photo_bytes": sum(photo.stat().st_size for photo in photos) // len(photos),
        }
        tell(f"{self.elapsed():5.0f} s  ready")

    def is_due(self, name: str, number: int, most_rounds: int | None) -> bool:
        if name not in self.wanted or number == 0:
            return name in self.wanted
        has_failed = "error" in self.results["trials"][name][-1]
        return (
            not has_failed
            and number < (most_rounds or number + 1)
            and self.elapsed() < self.arguments.budget
        )

    def record(self, name: str, figures: Figures) -> None:
        if "error" in figures:
            figures["error"] = figures["error"].replace(f"{self.setting.scratch}/", "")
        self.results["trials"].setdefault(name, []).append(figures)
        unfinished = self.setting.output.with_suffix(".tmp")
        unfinished.write_text(json.dumps(self.results, indent=1) + "\n")
        unfinished.replace(self.setting.output)
        shown = {
            key: float(f"{value:.4g}") if isinstance(value, float) else value
            for key, value in figures.items()
            if isinstance(value, (int, float, str))
        }
        tell(f"{self.elapsed():5.0f} s  {name}: {json.dumps(shown)}")


def run(arguments: argparse.Namespace) -> Figures:
    if not (arguments.bin / "pinfeed").is_file():
        raise ValueError(f"there is no {arguments.bin / 'pinfeed'}. Build it, or set --bin.")
    gpu = None if arguments.device == "cpu" else gpu_name()
    device = "cuda" if gpu or arguments.device == "cuda" else "cpu"
    cpus = usable_cpus()
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # so that no import starts CUDA by asking
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    with tempfile.TemporaryDirectory(prefix="pinfeed-peers-", dir=arguments.scratch) as scratch:
        setting = Setting(
            arguments.bin.resolve(),
            Path(scratch),
            arguments.out,
            device,
            arguments.batch_size,
            cpus,
        )
        return Runner(arguments, setting, {"gpu": gpu, "cpu": cpu_name(), "cores": len(cpus)}).run()
