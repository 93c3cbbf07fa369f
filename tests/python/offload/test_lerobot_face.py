"""LeRobot's own transforms under offload, against the same in a loader without it."""

import pytest
import torch
from offloading import assert_as_without_offload, encoded, load, opened, photo
from support import Made
from torchvision.transforms.v2 import functional

lerobot = pytest.importorskip("lerobot.transforms")

FILES = [encoded(photo(seed, (61, 47))) for seed in range(4)]
STEPS = {
    "ColorJitter": {"brightness": 0.3, "contrast": 0.3, "saturation": 0.5, "hue": 0.1},
    "SharpnessJitter": {"sharpness": (0.0, 2.0)},
    "RandomAffine": {"degrees": 30, "scale": (0.7, 1.2), "shear": 9, "fill": [1, 0, 1]},
    "RandomRotation": {"degrees": 30, "interpolation": "bilinear", "fill": 1},
}


def configured(*names):
    """Without names, the steps that LeRobot trains with."""
    config = lerobot.ImageTransformsConfig(enable=True)
    if names:
        config.tfs = {x: lerobot.ImageTransformConfig(type=x, kwargs=STEPS[x]) for x in names}
    return config


def frames(index):
    """Single frames and histories, as levels and as floats."""
    history = torch.stack([functional.pil_to_tensor(opened(file)) for file in FILES[:2]])
    taken = history if index % 2 else history[0]
    return taken if index % 4 < 2 else taken / 255


def assert_recorded_and_near(dataset, device):
    options = {"batch_size": len(dataset), "collate_fn": list}
    (ours,), stats = load(dataset, device=device, offload="approximate", **options)
    (theirs,), _ = load(dataset, **options)
    assert stats["offload_breaks"] == {}
    for our, their in zip(ours, theirs, strict=True):
        assert (our.dtype, our.shape) == (their.dtype, their.shape)
        levels, most = (255, 0.05) if our.is_floating_point() else (1, 1)
        errors = (our.float() - their.float()).abs() * levels
        assert errors.mean() < 0.01 and errors.max() <= most


@pytest.mark.parametrize("names", [(), *((name,) for name in STEPS)], ids=str)
def test_the_steps_of_a_sample_are_recorded_when_approximate(names, any_device):
    steps = lerobot.ImageTransforms(configured(*names))
    assert_recorded_and_near(Made(24, lambda index: steps(frames(index))), any_device)


@pytest.mark.parametrize("name", STEPS)
def test_each_sample_of_a_batch_gets_its_own_numbers(name):
    step = lerobot.make_batched_transform_from_config(configured(name).tfs[name])
    batches = Made(2, lambda _: step(torch.stack([frames(3), frames(3).flip(0, 3)])))
    assert_recorded_and_near(batches, "cpu")


def test_without_approximate_they_stay_exact_and_the_breaks_name_the_remedy():
    steps = lerobot.ImageTransforms(configured())
    dataset = Made(12, lambda index: steps(frames(index)))
    breaks = assert_as_without_offload(dataset, 12, collate_fn=list)["offload_breaks"]
    assert breaks and all('offload="approximate" would record it' in site for site in breaks)
