"""Trains a small classifier with DistributedDataParallel, and resumes on any number of ranks.

    torchrun --standalone --nproc-per-node 2 train.py FOLDER --checkpoint run.pt

On SIGTERM it saves after the step in progress. Run the command again to go on from there.
"""

import argparse
import os
import signal
import threading
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import pinfeed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds CLASS/*.jpg")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64, help="on each rank")
    parser.add_argument("--image-size", type=int, default=128)
    parser.add_argument("--save-every", type=int, default=1000, help="steps")
    parser.add_argument("--sample-log", type=Path, help="append each step's indices to this file")
    return parser.parse_args()


def make_model(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def start_process_group() -> torch.device:
    if not torch.cuda.is_available():
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl")
    return device


def save(parts: dict[str, Any], file: Path) -> None:
    # After the same number of steps every rank's loader has the same state.
    if dist.get_rank() == 0:
        partial = file.with_name(file.name + ".partial")
        torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
        partial.replace(file)


def load(parts: dict[str, Any], file: Path) -> None:
    states = torch.load(file, map_location="cpu", weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(states[name])


def on_any_rank(flag: bool) -> bool:
    """A signal reaches the ranks at different times, but they must stop at the same step."""
    flags = torch.tensor(int(flag))
    dist.all_reduce(flags)
    return bool(flags)


def train(arguments: argparse.Namespace, device: torch.device, stop: threading.Event) -> None:
    transform = pinfeed.vision.train_transform(arguments.image_size)
    photos = pinfeed.vision.ImageFolder(arguments.folder, transform)
    # The rank and the world size come from torchrun.
    loader = pinfeed.Loader(photos, arguments.batch_size, shuffle=True, device=device)
    model = make_model(len(photos.classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if arguments.checkpoint.exists():
        load(parts, arguments.checkpoint)
    replica = nn.parallel.DistributedDataParallel(model)

    for epoch in range(loader.current_epoch, arguments.epochs):
        for step, batch in enumerate(loader.epoch(epoch), 1):
            loss = nn.functional.cross_entropy(replica(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if arguments.sample_log:
                with arguments.sample_log.open("a") as log:
                    log.write(" ".join(map(str, batch["index"].tolist())) + "\n")
            stops = on_any_rank(stop.is_set())
            if stops or step % arguments.save_every == 0:
                save(parts, arguments.checkpoint)
            if stops:
                return
        save(parts, arguments.checkpoint)
        if dist.get_rank() == 0:
            waited = loader.stats()["wait_fraction"]
            print(f"epoch {epoch}: loss {loss.item():.3f}, waiting {waited:.0%}", flush=True)


def main() -> None:
    arguments = parse_arguments()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    train(arguments, start_process_group(), stop)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
