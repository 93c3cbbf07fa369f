import gc
import json
import os

import pytest
import torch
import torch.utils.data as data
from support import ROOT, Made, Split, assert_same, run_python
from torch.utils._pytree import tree_map_only
from torchvision import transforms
from torchvision.datasets import ImageFolder

import pinfeed

pytestmark = pytest.mark.gpu

SLOW_KERNEL_CYCLES = 20_000_000


def sample(i):
    return {"x": torch.full((300_000,), i), "more": [i, f"name {i}", torch.empty(0), i % 2 == 0]}


def on_gpu(batches):
    return tree_map_only(torch.Tensor, torch.Tensor.cuda, batches)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("dataset_type", [Made, Split])
def test_device_moves_every_tensor_and_nothing_else(dataset_type, workers):
    dataset = dataset_type(21, sample)
    expected = on_gpu(list(data.DataLoader(dataset, 2, num_workers=workers)))
    loader = pinfeed.DataLoader(dataset, 2, num_workers=workers, device="cuda")
    epochs = [list(loader), list(loader)]
    del loader
    gc.collect()
    assert_same(epochs, [expected, expected])


@pytest.mark.parametrize("workers", [0, 2])
def test_pin_memory_pins_every_tensor(workers):
    for batch in list(pinfeed.DataLoader(Made(12, sample), num_workers=workers, pin_memory=True)):
        assert batch["x"].is_pinned() and batch["more"][0].is_pinned()


@pytest.mark.parametrize("priority", [None, 0, -1, -2, -3])
def test_a_pinned_batch_is_not_refilled_during_the_callers_own_copy(priority):
    stream = torch.cuda.current_stream() if priority is None else torch.cuda.Stream(0, priority)
    copies = []
    for batch in pinfeed.DataLoader(Made(24, sample), num_workers=2, pin_memory=True):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(SLOW_KERNEL_CYCLES)
            copies.append([part.cuda(non_blocking=True) for part in (batch["x"], batch["more"][0])])
    torch.cuda.synchronize()
    assert [(x.unique().tolist(), int(i)) for x, i in copies] == [([i], i) for i in range(24)]


def test_a_device_batch_is_not_reused_while_the_current_stream_is_behind():
    loader, sums = pinfeed.DataLoader(Made(24, sample), num_workers=2, device="cuda"), []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in loader:
            torch.cuda._sleep(SLOW_KERNEL_CYCLES)
            sums.append(batch["x"].sum())
        assert torch.stack(sums).tolist() == [300_000 * i for i in range(24)]


def test_images_decoded_on_the_gpu_equal_torchvisions(photos):
    steps = [transforms.Resize(40), transforms.CenterCrop(35), transforms.ToTensor()]
    steps.append(transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    folder = ImageFolder(photos, transforms.Compose(steps))
    expected = on_gpu(list(data.DataLoader(folder, 7)))
    loader = pinfeed.DataLoader(folder, 7, num_workers=2, device="cuda", native=True)
    assert_same([list(loader), list(loader)], [expected, expected])

    native = pinfeed.vision.ImageFolder(photos, pinfeed.vision.eval_transform(35))
    for output in ("torch", "dlpack"):
        loader = pinfeed.Loader(native, 7, device="cuda", decode="gpu", output=output)
        batches = [[torch.from_dlpack(b["image"]), torch.from_dlpack(b["label"])] for b in loader]
        assert_same(batches, expected)
        assert loader.stats()["offloaded_samples"] > 0


def test_sync_points_take_their_budget_while_the_loader_lives_and_change_no_byte(photos):
    def run(budget):
        transform = pinfeed.vision.train_transform(32)
        folder = pinfeed.vision.ImageFolder(photos, transform, sync_points_bytes=budget)
        with pinfeed.Loader(folder, 8, device="cuda", decode="gpu") as loader:
            images = [batch["image"].cpu() for _ in range(3) for batch in loader]
            return images, pinfeed.memory_stats()["allocated_bytes.all.current"]

    (expected, without), (images, taken) = run(0), run(2**30)
    assert_same(images, expected)
    assert taken - without == pytest.approx(2**30, rel=0.05)
    assert pinfeed.memory_stats()["allocated_bytes.all.current"] <= without


def test_the_allocator_cannot_be_changed_once_cuda_has_started():
    torch.cuda.init()
    with pytest.raises(pinfeed.Error, match="right after the imports"):
        pinfeed.use_as_torch_allocator()


def allocator_scenario(name, allocator="pinfeed", **variables):
    code = (ROOT / "tests/python/integrations/allocator_scenarios.py").read_text()
    return json.loads(run_python(code, allocator, name, env=os.environ | variables))


def test_pytorch_trains_variable_shapes_on_our_allocator_to_the_same_losses():
    ours, theirs = allocator_scenario("train"), allocator_scenario("train", "pytorch")
    print({name: (ours[name], theirs[name]) for name in ("peak", "reserved")}, ours["losses"][::39])
    assert ours["losses"] == theirs["losses"]
    assert ours["losses"][-1] < ours["losses"][0] / 2
    assert ours["our allocations"] > 1000 and theirs["our allocations"] == 0


def test_the_allocator_works_without_a_compiler(tmp_path):
    assert allocator_scenario("check_plain_hooks", CXX="false", TORCH_HOME=str(tmp_path)) is None


PARTS = "statistics record_stream graph limits cudnn_search cudnn_retry copies compiled_training"


@pytest.mark.parametrize("part", PARTS.split())
def test_pytorchs_hooks_and_queries_reach_our_allocator(part):
    assert allocator_scenario(f"check_{part}") is None
