"""Trains YOLO's smallest model with Ultralytics' trainer, and prints the losses and the rate.

Run it plainly, under `python -m pinfeed`, and under `python -m pinfeed --no-offload`. The last two
give the same losses. It needs matplotlib, and neither downloads, reports nor saves anything.
The first epochs live on batches that were made while the model started, so go by the last.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from ultralytics_mosaics import annotate, keep_ultralytics_offline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with folders of JPEGs")
    for name, default in {
        "count": 4096,
        "epochs": 3,
        "size": 640,
        "batch": 128,
        "workers": 4,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        annotate((sorted(options.photos.glob("*/*")) * options.count)[: options.count], root)
        (root / "val.txt").write_text("./images/0.jpg\n./images/1.jpg\n")
        (root / "data.yaml").write_text(
            f"path: {root}\ntrain: images\nval: val.txt\nnames: [thing]\n"
        )
        keep_ultralytics_offline(root)
        from ultralytics.engine import trainer as trainer_module
        from ultralytics.models.yolo.detect import DetectionTrainer

        settings = {"epochs": options.epochs, "imgsz": options.size, "batch": options.batch}
        files = {"model": "yolo11n.yaml", "data": str(root / "data.yaml"), "project": folder}
        # Its check of mixed precision would download a model.
        vars(trainer_module)["check_amp"] = lambda _: torch.cuda.is_available()
        off = dict.fromkeys(["pretrained", "plots", "val", "verbose", "save"], False)
        trainer: Any = DetectionTrainer(overrides={**settings, **files, **off, "close_mosaic": 0})
        # Without a GPU, it has just set that to 0.
        trainer.args.workers = options.workers
        trainer.save_model = lambda: False
        # The epoch's start, and then the start and the end of each step.
        times: list[float] = []

        def note_time(_: object) -> None:
            times.append(time.perf_counter())

        def report(_: object) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds = time.perf_counter() - times[0]
            waited = sum(times[1::2]) - sum(times[:-1:2])
            times.clear()
            losses = " ".join(map(repr, trainer.label_loss_items(trainer.tloss).values()))
            speed = (
                f"{options.count / seconds:,.0f} samples/s, {waited / seconds:.0%} in the loader"
            )
            print(f"\nepoch {trainer.epoch + 1}: losses {losses}, {speed}", flush=True)

        for moment in "epoch_start", "batch_start", "batch_end":
            trainer.add_callback(f"on_train_{moment}", note_time)
        trainer.add_callback("on_train_epoch_end", report)
        trainer.train()


if __name__ == "__main__":
    main()
