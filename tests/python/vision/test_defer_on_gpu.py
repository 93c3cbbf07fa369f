"""defer's handles, on a real GPU and on a simulated one with the host build of the kernels."""

import copy
import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from deferring import (
    FILES,
    RANDOM,
    assert_as_on_the_cpu,
    augment,
    broken_jpeg,
    decoded,
    fixed,
    jpeg,
    load,
    mendable_jpeg,
    on_host,
    randaugment,
    with_pillow,
)
from PIL import Image
from support import Made, Split, assert_same, is_first_time, run_python
from torch.utils.data import default_collate
from torchvision import transforms, tv_tensors

import pinfeed
from pinfeed import vision
from pinfeed.loader import inline_delivery
from pinfeed.vision import defer

pytestmark = pytest.mark.usefixtures("device_type")


def test_a_batch_holds_torchvisions_bytes_and_is_counted(photos, device_type, warnings):
    paths = sorted(photos.glob("*/*"))
    files = [*paths, io.BytesIO(jpeg(0, progressive=True))]
    batches, stats = load(Made(25, lambda i: (fixed(files[i]), i)), 10, device="cuda")
    assert {tensor.device.type for batch in batches for tensor in batch} == {device_type}
    expected = [(with_pillow(file), i) for i, file in enumerate(files)]
    assert_same(on_host(batches), [default_collate(expected[i : i + 10]) for i in (0, 10, 20)])
    assert decoded(stats) == {"gpu": 24, "progressive": 1}
    assert stats["samples"] == 25
    assert not warnings()


@pytest.mark.parametrize("dataset_type", [Made, Split])
def test_nested_samples_hold_any_number_of_images_recipes_and_views(dataset_type, warnings):
    half = vision.Transform([vision.RandomResizedCrop((9, 12))], "bfloat16", "nhwc")
    grey = vision.Transform([vision.RandomCrop(7), vision.Grayscale()], "uint8")
    views = defer([RANDOM, RANDOM, half, grey])

    def sample(i):
        frames = torch.stack([augment(FILES[i]), augment(FILES[-i])])
        many = views(FILES[i])
        pair = torch.stack(views(FILES[i])[:2])
        more = {"views": many, "pair": pair, "frames": frames, "large": torch.full((99_999,), i)}
        return fixed(FILES[i]), more, "text"

    assert decoded(assert_as_on_the_cpu(dataset_type(10, sample))) == {"gpu": 50}
    assert not warnings()


def test_a_recipe_may_be_made_in_a_worker_and_a_batch_may_have_no_image():
    def sample(i):
        return [defer([vision.RandomResizedCrop(8 + i)])(FILES[i]) for _ in range(i % 3)]

    assert decoded(assert_as_on_the_cpu(Made(9, sample), None)) == {"gpu": 9}


def test_published_recipes_have_the_cpus_bytes_when_deferred_and_when_used():
    import timm

    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5, "re_mode": "pixel"}
    views = defer([randaugment(24), timm.data.create_transform(24, is_training=True, **options)])
    dataset = Made(32, lambda i: (views(FILES[i % 16]), [x + 0 for x in views(FILES[i % 16])]))
    assert decoded(assert_as_on_the_cpu(dataset, 16)) == {"gpu": 32}


def hugging_faces(samples):
    from transformers import default_data_collator

    return default_data_collator([{"pixel_values": x, "label": y} for x, y in samples])


def webdatasets(samples):
    from webdataset.filters import default_collation_fn

    return default_collation_fn(samples)


COLLATIONS = {
    "stack": lambda samples: torch.stack([x for x, _ in samples]),
    "stack by keywords": lambda samples: torch.stack(tensors=[x for x, _ in samples], dim=0),
    "stack by axis": lambda samples: torch.stack([x for x, _ in samples], axis=0),
    "reversed": lambda samples: torch.stack([x for x, _ in samples[::-1]]),
    "default_collate": lambda samples: {"batch": default_collate(samples)},
    "lists": lambda samples: tuple(zip(*samples, strict=True)),
    "Hugging Face": hugging_faces,
    "WebDataset": webdatasets,
}


@pytest.mark.parametrize("kind", COLLATIONS)
def test_a_collate_fn_may_stack_handles_or_pass_them_on(kind, warnings):
    dataset = Made(10, lambda i: (augment(FILES[i]), i))
    COLLATIONS[kind]([dataset[0]])  # imports once, and not in each worker
    assert decoded(assert_as_on_the_cpu(dataset, collate_fn=COLLATIONS[kind])) == {"gpu": 10}
    assert not warnings()


def test_an_image_that_is_given_twice_is_decoded_once_and_shares_no_memory():
    def twice(samples):
        return torch.stack(samples), torch.stack(samples), samples[0]

    dataset = Made(4, lambda i: fixed(FILES[i]))
    ((first, second, single),), stats = load(dataset, device="cuda", collate_fn=twice)
    expected = torch.stack([with_pillow(io.BytesIO(file)) for file in FILES[:4]])
    first.zero_()
    assert_same(on_host([second, single]), [expected, expected[0]])
    assert decoded(stats) == {"gpu": 4}


def test_an_image_that_is_kept_for_later_batches_outlives_the_slot_that_it_was_read_into(tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(40)]
    for number, path in enumerate(paths):
        path.write_bytes(jpeg(number, quality=20 + 2 * number))
    kept = []

    def sample(i):
        if i == 9:
            kept.append(fixed(paths[0]))
        return fixed(paths[i]), kept[0] if i > 30 else fixed(str(paths[0]))

    stats = assert_as_on_the_cpu(Made(40, sample), num_workers=1)
    assert decoded(stats) == {"gpu": 40 + 31 + 3}


def test_each_stack_has_memory_of_its_own_as_in_pytorch():
    dataset = Made(4, lambda i: (augment(FILES[i]), augment(FILES[-i])))
    ((left, right),), _ = load(dataset, device="cuda")
    assert left.untyped_storage().data_ptr() != right.untyped_storage().data_ptr()
    assert left.untyped_storage().nbytes() == left.nbytes


def test_shape_and_type_are_told_without_decoding(warnings):
    def sample(i):
        x = fixed(FILES[i])
        facts = x.shape, x.size(), x.size(-1), x.ndim, x.dim(), len(x), x.numel(), x.dtype, x.type()
        return x, repr((facts, x.device, x.is_floating_point(), torch.is_tensor(x)))

    assert decoded(assert_as_on_the_cpu(Made(4, sample))) == {"gpu": 4}
    assert not warnings()


def edit_in_place(x):
    x[0, :4] = 0
    return x


def add_a_dimension(x):
    x.unsqueeze_(0)
    return x.view(x.shape)


def copy_into(x):
    return torch.zeros(x.shape).copy_(x)


USES = [
    ("mul", lambda x: x * 2 + 1),
    ("__setitem__", edit_in_place),
    ("unsqueeze_", add_a_dimension),
    ("copy_", copy_into),
    ("numpy", lambda x: torch.from_numpy(x.numpy())),
    ("__array__", lambda x: torch.from_numpy(np.asarray(x))),
    ("mT", lambda x: x.mT.contiguous()),
    ("type", lambda x: x.type(torch.float64)),
    ("cat", lambda x: torch.cat([x, x])),
    ("stack", lambda x: torch.stack([x, x], 1)),
    ("__deepcopy__", copy.deepcopy),
    ("__reduce_ex__", lambda x: pickle.loads(pickle.dumps(x))),
    ("as_subclass", lambda x: x.as_subclass(torch.Tensor)),
    ("requires_grad_", lambda x: tv_tensors.Image(x).data),
    ("_to_copy", lambda x: torch.as_tensor(x, dtype=torch.float64)),
]


def test_any_other_use_gives_the_same_bytes_and_one_warning_that_names_it(warnings):
    dataset = Made(8, lambda i: [use(augment(FILES[i])) for _, use in USES])
    assert decoded(assert_as_on_the_cpu(dataset)) == {}
    load(dataset, device="cuda")
    assert [text.split("`")[1] for text in warnings()] == [name for name, _ in USES]


def test_a_handle_may_be_stacked_along_an_axis_and_copied_beside_a_cycle():
    def sample(i):
        x, cycle = augment(FILES[i]), []
        cycle.append(cycle)
        return torch.stack([x, x], axis=1), copy.deepcopy([cycle, x])[1]

    assert_as_on_the_cpu(Made(4, sample))


def replace_data(x):
    other = torch.zeros(x.shape)
    other.data = x
    return other + 1


@pytest.mark.parametrize("use", [replace_data, lambda x: torch.from_dlpack(torch.to_dlpack(x))])
def test_native_code_that_takes_a_handles_memory_gets_an_error_and_does_not_crash(use):
    with pytest.raises(RuntimeError, match="a deferred image has no memory"):
        load(Made(4, lambda i: use(fixed(FILES[i]))), device="cuda")


def test_an_edit_reaches_neither_an_earlier_stack_nor_another_view(warnings):
    views = defer([RANDOM, RANDOM])

    def sample(i):
        first, second = views(FILES[i])
        before = torch.stack([first, second])
        first.add_(1)
        after = torch.stack([first, second])
        first.add_(1)
        return before, after, first, second, torch.stack([second, second]).neg_()

    assert_as_on_the_cpu(Made(8, sample))
    assert len(warnings()) == 2


def test_decoded_pixels_give_the_same_bytes_and_one_warning(warnings):
    def sample(i):
        image = Image.open(io.BytesIO(FILES[i]))
        return augment(image), augment(image.convert("RGB")), augment(np.asarray(image))

    assert decoded(assert_as_on_the_cpu(Made(8, sample))) == {"gpu": 8, "setting": 16}
    (warning,) = warnings()
    assert "decoded pixels" in warning


def test_a_dead_worker_and_an_abandoned_epoch_change_no_pixel(tmp_path):
    files = [mendable_jpeg(i) if i % 2 else FILES[i] for i in range(16)]

    def sample(i):
        if i == 2 and is_first_time(tmp_path / "died"):
            os._exit(1)
        return fixed(files[i])

    options = {"num_workers": 2, "device": "cuda", "persistent_workers": True}
    loader = pinfeed.DataLoader(Made(16, sample), 4, **options)
    expected = torch.stack([with_pillow(io.BytesIO(file)) for file in files])
    assert_same(next(iter(loader)).cpu(), expected[:4])
    assert_same(torch.cat(list(loader)).cpu(), expected)
    assert loader.stats()["worker_restarts"] == 1
    loader.close()


@pytest.mark.parametrize("dataset_type", [Made, Split])
def test_a_loader_without_workers_decodes_on_the_gpu(dataset_type):
    dataset = dataset_type(10, lambda i: (augment(FILES[i]), i))
    stats = assert_as_on_the_cpu(dataset, num_workers=0)
    assert (decoded(stats), stats["samples"]) == ({"gpu": 10}, 10)


def test_without_workers_only_the_batchs_own_thread_defers():
    delivery, kinds = inline_delivery.InlineDelivery("cuda:0", False), []
    files = [FILES[0], mendable_jpeg(1), jpeg(2, progressive=True)]

    def make():
        with ThreadPoolExecutor(1) as pool:
            kinds.append(type(pool.submit(fixed, FILES[0]).result()))
        return default_collate([(fixed(file), number) for number, file in enumerate(files)])

    expected = default_collate([(with_pillow(io.BytesIO(f)), i) for i, f in enumerate(files)])
    assert_same(on_host(delivery.deliver(make)), expected)
    with pytest.raises(pinfeed.SampleError):
        delivery.deliver(lambda: fixed(broken_jpeg(0)))
    with pytest.raises((pickle.PicklingError, AttributeError)):
        delivery.deliver(lambda: (fixed(FILES[0]), lambda: 0))
    assert_same(on_host(delivery.deliver(make)), expected)
    assert decoded(delivery.stats()) == {"gpu": 2, "rejected": 2, "progressive": 2}
    assert {*kinds, type(fixed(FILES[0]))} == {torch.Tensor}


@pytest.mark.parametrize(
    "ending", ["pass", "del delivery", "delivery.cycle = delivery; del delivery; gc.collect()"]
)
def test_a_delivery_without_workers_ends_cleanly_however_it_is_dropped(ending, device_type, photos):
    code = f"""if True:
        import gc, sys, torch
        from pinfeed import _core, vision
        from pinfeed.loader import inline_delivery
        if {device_type == "cpu"}:
            gpu, real = _core.SimulatedGpu(), inline_delivery.TorchDelivery
            inline_delivery.TorchDelivery = lambda *_: real("cpu", False)
        delivery, crop = inline_delivery.InlineDelivery("cuda:0", False), vision.CenterCrop(8)
        print(delivery.deliver(lambda: len(vision.defer(crop)(sys.argv[1]))))
        {ending}
    """
    assert run_python(code, photos / "a/3.jpg") == "3\n"


def test_real_photos_in_large_batches_have_the_cpus_bytes(imagenet_sample, device_type):
    paths = sorted(imagenet_sample.glob("*/*"))
    size, batch_size = (1024, 256) if device_type == "cuda" else (24, 8)
    transform = defer(randaugment(224))
    dataset = Made(size, lambda i: (transform(paths[i % len(paths)]), i))
    assert decoded(assert_as_on_the_cpu(dataset, batch_size, shuffle=True))["gpu"] > 0.9 * size


VARYING = transforms.Compose([transforms.Resize(30, max_size=45), transforms.ToTensor()])


def test_images_of_different_sizes_may_be_a_list(photos, warnings):
    paths, varying = sorted(photos.glob("*/*")), defer(VARYING)
    batches, stats = load(Made(24, lambda i: varying(paths[i])), collate_fn=list, device="cuda")
    expected = [with_pillow(path, VARYING) for path in paths]
    assert_same(on_host(sum(batches, [])), expected)
    assert_same([varying(path) for path in paths], expected)
    assert stats["decoded_gpu"] == 24 and not any("deferred image" in w for w in warnings())


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("use", [None, torch.neg], ids=["deferred", "rendered"])
def test_pad_batch_leaves_the_padding_to_the_gpu(photos, layout, use):
    paths = sorted(photos.glob("*/*.jpg"))[:8]
    varying = defer(vision.Transform([vision.Resize(30, max_size=45)], layout=layout))
    expected = [with_pillow(path, VARYING) for path in paths]
    axis = 0 if layout == "nchw" else 2

    def collate(images):
        batch, sizes = vision.pad_batch(images, 16, layout=layout)
        return batch if use is None else use(use(batch)), sizes

    dataset = Made(8, lambda i: expected[i].movedim(0, axis) if i == 2 else varying(paths[i]))
    ((batch, sizes),), stats = load(dataset, 8, collate_fn=collate, device="cuda")
    assert stats["decoded_gpu"] == (0 if use else 7)
    assert sizes.tolist() == [list(image.shape[1:]) for image in expected]
    for row, image in zip(batch.cpu(), expected, strict=True):
        borders = 0, 48 - image.shape[2], 0, 48 - image.shape[1]
        assert torch.equal(row.movedim(axis, 0), torch.nn.functional.pad(image, borders))
