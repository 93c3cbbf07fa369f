"""torch's resizes and torchvision's steps on tensors under offload, against the libraries."""

import itertools
import random
from functools import partial

import pytest
import torch
from offloading import (
    assert_as_without_offload,
    assert_calls_agree,
    encoded,
    load,
    opened,
    photo,
    unchanged,
)
from support import Made
from torch.nn.functional import interpolate
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from pinfeed import _core

FILES = [encoded(photo(seed, (61, 47))) for seed in range(3)]
GREY = encoded(photo(3, (61, 47), "L"))
EXACT_MODES = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    *({"mode": m, "antialias": a} for m in ("bilinear", "bicubic") for a in (True, False)),
]
needs_avx2 = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="torch resizes otherwise on this processor, which is a break",
)


def image(file=FILES[0]):
    return v1.functional.pil_to_tensor(opened(file))


def clip():
    return torch.stack([image(file) for file in FILES])


def floats(tensor):
    return tensor / 255


def resized(tensor):
    return v2.functional.resize(floats(tensor), [33, 70])


def with_strides(call, *args, **kwargs):
    result = call(*args, **kwargs)
    return result, result.stride()


LAYOUTS = [
    lambda: image()[None],
    lambda: image().contiguous()[None],
    lambda: image()[None, :, 5:7, 3:50],
    lambda: image()[None].flip(1, 3),
    lambda: image()[None].transpose(2, 3),
    lambda: image()[None, :2],
    lambda: image(GREY)[None],
    lambda: clip(),
    lambda: clip().contiguous(memory_format=torch.channels_last),
    lambda: torch.cat([image(), image(FILES[1])]).contiguous()[None],
    lambda: torch.nn.functional.pad(clip(), (1, 2, 3, 4), value=9),
]


@needs_avx2
def test_a_uint8_resize_has_torchs_bytes_and_strides(any_device):
    rng = random.Random(0)

    def resize(layout, size, options):
        return with_strides(interpolate, layout(), size, **options)

    calls = [
        partial(resize, layout, (rng.randint(1, 90), rng.randint(2, 90)), options)
        for layout, options in itertools.product(LAYOUTS, EXACT_MODES)
    ]
    assert assert_calls_agree(calls, any_device)["offload_breaks"] == {}


@needs_avx2
def test_torchvisions_resizes_and_nearest_resizes_of_floats_are_exact(any_device):
    calls = [
        lambda: v2.Resize(20)(v2.ToImage()(opened(FILES[0]))).as_subclass(torch.Tensor),
        lambda: v2.RandomResizedCrop(30)(tv_tensors.Video(clip())).as_subclass(torch.Tensor),
        lambda: v2.Resize(20, v2.InterpolationMode.BICUBIC)(clip()[None]),
        lambda: v1.Resize(20, v2.InterpolationMode.NEAREST)(image()),
        lambda: interpolate((floats(clip()) - 0.4) / 0.2, 75),
        lambda: interpolate(clip(), scale_factor=2, mode="bilinear"),
        lambda: interpolate(clip(), scale_factor=0.7, recompute_scale_factor=True),
    ]
    assert assert_calls_agree(calls, any_device)["offload_breaks"] == {}


def test_other_resizes_and_wrong_arguments_are_left_to_torch():
    options = [
        {"scale_factor": 0.7},
        {"scale_factor": 0.7, "mode": "bilinear"},
        {"scale_factor": 1.01, "mode": "bicubic"},
        {"size": 20, "mode": "bilinear", "align_corners": True},
        {"size": (9, 1), "mode": "bilinear"},
        {"size": 20, "mode": "area"},
        {"size": 20, "antialias": True},
        {"size": 20, "align_corners": False},
        {"size": 20, "scale_factor": 2},
        {"size": 20, "recompute_scale_factor": True},
        {"size": 20.0},
        {"size": 0},
        {"size": (3, 4, 5)},
        {"size": 20, "mode": "linear"},
        {},
    ]
    calls = [partial(lambda given: interpolate(clip(), **given), given) for given in options]
    assert_calls_agree([*calls, lambda: interpolate(image(), 20)])


def colour_steps(functional):
    return [
        partial(functional.gaussian_blur, kernel_size=[9, 5], sigma=[1.7, 0.4]),
        partial(functional.gaussian_blur, kernel_size=7),
        *(partial(functional.rgb_to_grayscale, num_output_channels=count) for count in (1, 3)),
        *(partial(functional.adjust_saturation, saturation_factor=x) for x in (0, 0.63, 1.38)),
        *(partial(functional.adjust_contrast, contrast_factor=x) for x in (0.63, 1.38)),
        *(partial(functional.adjust_sharpness, sharpness_factor=x) for x in (0.3, 1.9)),
        *(partial(functional.adjust_hue, hue_factor=x) for x in (-0.5, -0.07, 0, 0.31)),
    ]


def on(source, step):
    return lambda: step(source())


def normalised(tensor):
    return v1.functional.normalize(tensor, [0.5, 0.4, 0.3], [1.1, 1.2, 1.3])


def mixed_up(batch):
    return batch.roll(1, 0).mul_(0.3).add_(batch.mul(0.7))


FLOAT_RESIZES = [
    *({"size": size, **mode} for size in ((19, 100), (80, 25)) for mode in EXACT_MODES[2:]),
    {"size": (19, 100), "mode": "area"},
    {"size": (1, 100), "mode": "bilinear", "align_corners": True},
    {"size": (19, 100), "mode": "bicubic", "align_corners": True},
    {"scale_factor": (0.7, 1.3), "mode": "bicubic"},
    {"scale_factor": 0.7, "mode": "bilinear", "antialias": True},
]
AFTER_A_FLOAT_RESIZE = [
    normalised,
    mixed_up,
    lambda x: 1 - x[..., 3:20, 5:60:2].flip(-1).transpose(-1, -2),
    lambda x: -x.permute(1, 0, 2, 3).contiguous(),
    lambda x: torch.tensor(2.0) * x.clamp(min=0.4) - torch.tensor([1.0, 2, 3])[:, None, None],
    lambda x: x.half(),
    lambda x: (x.permute(0, 2, 3, 1) - torch.tensor([0.1, 0.2, 0.3])).div_(2).half(),
    lambda x: x - x[:, :1],
    lambda x: x.to(torch.bfloat16),
    lambda x: torch.zeros(3, 3, 40, 80, dtype=torch.half)[..., 2:35, :70].copy_(x),
    lambda x: v2.functional.to_dtype(x, torch.uint8, scale=True),
    lambda x: interpolate(x, 50),
    lambda x: v2.functional.resize(v2.functional.pad(x, 4, 0.123), [20]),
    lambda x: v1.functional.solarize(x, 0.5),
    lambda x: v1.functional.adjust_brightness(x, 1.4),
    lambda x: v2.ColorJitter(0.4, 0.4, 0.4, 0.1)(tv_tensors.Video(x)).as_subclass(torch.Tensor),
]


def simclr_blur(tensor):
    down, across = (torch.nn.Conv2d(3, 3, size, groups=3, bias=False) for size in ((7, 1), (1, 7)))
    with torch.no_grad():
        return torch.nn.Sequential(torch.nn.ReflectionPad2d(3), down, across)(tensor)


def convolved(shape, padding, tensor):
    weight = (torch.rand(3, 1, *shape) - 0.3) / shape[0]
    return torch.nn.functional.conv2d(tensor, weight, torch.rand(3), padding=padding, groups=3)


CONVOLUTIONS = [
    simclr_blur,
    partial(convolved, (3, 3), "same"),
    partial(convolved, (4, 2), "valid"),
    partial(convolved, (5, 6), (1, 7)),
]


def warps(functional):
    affine = partial(functional.affine, angle=4.3, translate=[2, -3], scale=1.0, shear=0.0)
    between_pixels = partial(affine, angle=0.0, translate=[0.5, 1.5])
    return [between_pixels] + [
        partial(step, interpolation=mode, fill=fill)
        for mode in (v2.InterpolationMode.NEAREST, v2.InterpolationMode.BILINEAR)
        for step, fill in (
            (affine, None),
            (partial(affine, scale=0.7, shear=[9.0, -20.0], center=[9, 30]), [1.0]),
            (partial(affine, angle=0.0, translate=[0.37, 1.81]), [0.0, 1.0, 1.0]),
            (partial(functional.rotate, angle=-33.0), None),
            (partial(functional.rotate, angle=61.0, expand=True), [1.0, 0.0, 1.0]),
        )
    ]


def contiguous(step, tensor):
    """With a fill, torchvision leaves its mask in the gaps between a clip's frames."""
    return step(tensor).contiguous()


APPROXIMATE = {
    "convolutions": [
        on(lambda layout=LAYOUTS[number]: floats(layout()), step)
        for step in CONVOLUTIONS
        for number in (0, 1, 7, 8)
    ],
    "float resizes": [
        on(lambda: floats(clip()), partial(interpolate, **options)) for options in FLOAT_RESIZES
    ],
    "after a float resize": [on(lambda: resized(clip()), step) for step in AFTER_A_FLOAT_RESIZE],
    **{
        f"{name}'s steps": [
            on(source, step)
            for step in colour_steps(library.functional)
            for source in (image, clip, lambda: floats(image()), lambda: resized(clip()))
        ]
        for name, library in (("v1", v1), ("v2", v2))
    },
    **{
        f"{name}'s warps": [
            on(source, partial(contiguous, step))
            for step in warps(library.functional)
            for source in (image, clip, lambda: floats(image()), lambda: resized(clip()))
        ]
        for name, library in (("v1", v1), ("v2", v2))
    },
    "others": [
        lambda: v2.RandomAffine(5, (0.1, 0.1))(image(GREY)),
        lambda: v2.RandomRotation(9)(tv_tensors.Video(clip()[None])).as_subclass(torch.Tensor),
        lambda: v1.Resize(20)(image()),
        lambda: v2.functional.adjust_contrast(image(GREY), 0.6),
        lambda: v2.functional.adjust_sharpness(floats(image(GREY)), 2),
        lambda: v2.GaussianBlur(5)(clip()[None].expand(2, -1, -1, -1, -1)),
        lambda: v2.GaussianBlur(5)(tv_tensors.Image(image())).as_subclass(torch.Tensor),
        lambda: v1.ToTensor()(v1.GaussianBlur(9)(opened(FILES[0]))),
        lambda: v1.ToTensor()(v2.GaussianBlur(9)(opened(GREY))),
    ],
}


def run_calls(calls, **options):
    dataset = Made(len(calls), lambda number: with_strides(calls[number]))
    (batch,), stats = load(dataset, len(calls), collate_fn=unchanged, **options)
    return batch, stats


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_approximate_call_is_recorded_and_near_torchs_result(name, any_device):
    ours, stats = run_calls(APPROXIMATE[name], offload="approximate", device=any_device)
    theirs, _ = run_calls(APPROXIMATE[name])
    assert stats["offload_breaks"] == {}
    for number, ((our, strides), (their, their_strides)) in enumerate(
        zip(ours, theirs, strict=True)
    ):
        assert (our.dtype, our.shape) == (their.dtype, their.shape), number
        both = zip(our.shape, strides, their_strides, strict=True)
        assert all(size == 1 or a == b for size, a, b in both), number
        errors = (our.float() - their.float()).abs() * (255 if our.is_floating_point() else 1)
        most = 0.05 if our.dtype is torch.float32 and name != "others" else 1.001
        assert errors.mean() < 0.01 and errors.max() <= most, (number, errors.mean(), errors.max())
    if any_device != "cpu":
        on_cpu, _ = run_calls(APPROXIMATE[name], offload="approximate")
        assert all(torch.equal(a, b) for (a, _), (b, _) in zip(ours, on_cpu, strict=True))


def test_approximate_keeps_gradients_and_tensors_that_are_no_images_exact():
    calls = [
        lambda: torch.nn.Conv2d(3, 3, 3, groups=3)(floats(clip())).requires_grad,
        lambda: torch.ones(3, 99, 99).add_(torch.ones(3, 99, 99), alpha=0.123456),
        lambda: interpolate(torch.full((1, 3, 99, 99), 0.123456), 50, mode="bilinear"),
    ]
    assert_as_without_offload(
        Made(3, lambda number: calls[number]()), 3, offload="approximate", collate_fn=unchanged
    )


def test_without_approximate_such_a_call_is_a_break_that_names_the_remedy():
    steps = [*colour_steps(v2.functional), *warps(v1.functional), *warps(v2.functional), resized]
    calls = [on(image, step) for step in steps]
    breaks = assert_calls_agree(calls)["offload_breaks"]
    assert sum(breaks.values()) == len(calls)
    assert all('offload="approximate" would record it' in site for site in breaks)


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
def test_approximate_leaves_wrong_arguments_to_torchvision(library):
    functional = library.functional
    steps = [
        partial(functional.gaussian_blur, kernel_size=4),
        partial(functional.gaussian_blur, kernel_size=[3]),
        partial(functional.gaussian_blur, kernel_size=95),
        partial(functional.gaussian_blur, kernel_size=3, sigma=0),
        partial(functional.gaussian_blur, kernel_size=3, sigma=[1, 2, 3]),
        partial(functional.rgb_to_grayscale, num_output_channels=2),
        partial(functional.adjust_contrast, contrast_factor=-1),
        partial(functional.adjust_hue, hue_factor=0.6),
        partial(functional.rotate, angle=9, fill=[1, 2]),
        partial(functional.rotate, angle=9, interpolation=v2.InterpolationMode.BOX),
        partial(functional.affine, angle=9, translate=[0, 0], scale=0, shear=0),
        lambda x: functional.adjust_saturation(x[:2], 1),
        lambda x: functional.solarize(resized(x), 2),
        lambda x: resized(x)[:1].expand(3, -1, -1).mul_(2),
    ]

    def error_of(number):
        with pytest.raises((ValueError, TypeError, RuntimeError)) as caught:
            steps[number](image())
        return str(caught.value)

    errors = partial(load, Made(len(steps), error_of), len(steps), collate_fn=unchanged)
    assert errors(offload="approximate")[0] == errors()[0]


def test_a_library_that_computes_otherwise_makes_the_call_a_break(monkeypatch):
    from torchvision.transforms import _functional_tensor

    from pinfeed.offload import probes

    monkeypatch.setattr(probes, "verdicts", {})
    monkeypatch.setattr(_functional_tensor, "_blend", lambda first, second, ratio: first.sqrt())
    calls = [lambda: v1.functional.adjust_saturation(floats(image()), 0.5)]
    ((ours, _),), stats = run_calls(calls, offload="approximate")
    assert stats["offload_breaks"] and torch.equal(ours, floats(image()).sqrt())


JITTER = v2.ColorJitter(0.2, 0.2, 0.2, 0.1)


@pytest.mark.parametrize("as_floats", [False, True])
@pytest.mark.parametrize(
    ("size", "steps"),
    [
        ((1200, 2000), [partial(v2.functional.adjust_contrast, contrast_factor=0.5)]),
        ((480, 640), [v2.Resize((99, 99))]),
        ((720, 1280), [JITTER, v2.Resize((99, 99))]),
        ((720, 1280), [JITTER, v2.Pad(3, padding_mode="edge"), v2.GaussianBlur(3)]),
    ],
    ids=["mean", "resize", "jitter_and_resize", "border"],
)
def test_the_steps_on_a_decoded_frame_are_left_to_the_device(size, steps, as_floats):
    from pinfeed.offload import torch_face, video_frames

    def bytes_rendered(_):
        decoded = torch.randint(256, (*size, 3), dtype=torch.uint8)
        frame = video_frames.lifted(decoded.permute(2, 0, 1))
        frame = frame / 255 if as_floats else frame
        before = _core.held_picture_bytes()
        result = v2.Compose(steps)(frame)
        return torch_face.is_lazy(result), _core.held_picture_bytes() - before

    assert load(Made(1, bytes_rendered), offload="approximate")[0] == [(True, 0)]
