"""One clock for every loader that Python drives, and the training step that they feed."""

from __future__ import annotations

import collections
import functools
import itertools
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torchvision
from setting import IMAGE_SIZE, MEAN, STD, WAVES, Figures, Setting

Step = Callable[[Any], object]


def finish(setting: Setting) -> None:
    if setting.has_gpu:
        torch.cuda.current_stream().synchronize()


def time_batches(
    setting: Setting,
    make: Callable[[], Iterable[Any]],
    rows: int,
    warm_up: int,
    least: int,
    seconds: float = 0,
    step: Step | None = None,
) -> Figures:
    """Times at least `least` batches and `seconds`, after `warm_up` batches or else from `make`."""
    finish(setting)
    constructed = start = time.perf_counter()
    first_batch = 0.0
    queued: collections.deque[torch.cuda.Event] = collections.deque()
    for count, batch in enumerate(make(), 1):
        if count == 1:
            finish(setting)
            first_batch = time.perf_counter() - constructed
        if step:
            step(batch)
        del batch
        if setting.has_gpu:
            # The host stays at most three steps ahead, so that its clock can tell when to stop.
            queued.append(torch.cuda.current_stream().record_event())
            if len(queued) > 3:
                queued.popleft().synchronize()
        if count == warm_up:
            finish(setting)
            start = time.perf_counter()
        elif count - warm_up >= least and time.perf_counter() - start >= seconds:
            finish(setting)
            elapsed = time.perf_counter() - start
            return {
                "rate": (count - warm_up) * rows / elapsed,
                "seconds": elapsed,
                "first_batch_seconds": first_batch,
            }
    raise RuntimeError("the loader ended before the timed part did")


def time_uint8_waves(
    setting: Setting, make: Callable[[], Iterable[torch.Tensor]], workers: int
) -> Figures:
    """For workers that each make a whole batch of uint8 images on the host, channels first."""
    mean, std = (
        255 * torch.tensor(values, device=setting.device).view(3, 1, 1) for values in (MEAN, STD)
    )

    def normalise(images: torch.Tensor) -> torch.Tensor:
        return ((images.to(setting.device, non_blocking=True) - mean) / std).bfloat16()

    return time_batches(setting, make, setting.batch_size, workers, WAVES * workers, step=normalise)


def resident_batch(setting: Setting) -> tuple[torch.Tensor, torch.Tensor]:
    images = torch.randn(setting.batch_size, IMAGE_SIZE, IMAGE_SIZE, 3, device=setting.device)
    labels = torch.randint(1000, (setting.batch_size,), device=setting.device)
    return images.to(torch.bfloat16 if setting.has_gpu else torch.float32).permute(
        0, 3, 1, 2
    ), labels


_steps: dict[str, Step] = {}


def training_step(setting: Setting, name: str) -> Step:
    """Forward, backward and SGD, channels last, in bf16 on a GPU. It has run a few times."""
    if name in _steps:
        return _steps[name]
    with torch.device(setting.device):
        model = torchvision.models.get_model(name).to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)

    def step(batch: tuple[torch.Tensor, torch.Tensor]) -> None:
        images, labels = batch
        with torch.autocast(setting.device, torch.bfloat16, enabled=setting.has_gpu):
            scores = model(images.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(scores, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    for _ in range(3):
        step(resident_batch(setting))
    _steps[name] = step
    return step


def step_alone(setting: Setting, model: str) -> Figures:
    step = training_step(setting, model)
    batches = functools.partial(itertools.repeat, resident_batch(setting))
    return time_batches(setting, batches, setting.batch_size, 3, 8, 1.0, step)
