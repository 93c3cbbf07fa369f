"""pinfeed.Loader and the native data sets."""

import copy
import gc
import itertools
import json
import os
import signal
import tarfile
import threading

import numpy as np
import pytest
import torch
from support import ROOT, assert_same, is_running, run_python, signal_descendant
from torchvision import transforms
from torchvision.datasets import ImageFolder

import pinfeed
from pinfeed import vision

DTYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64 complex64"


@pytest.fixture
def numbers(tmp_path):
    np.save(tmp_path / "numbers.npy", np.arange(40))
    return pinfeed.open_array(tmp_path / "numbers.npy")


def column(batches, name="data"):
    return np.concatenate([np.asarray(batch[name]) for batch in batches]).tolist()


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_every_output_holds_what_numpy_saved(tmp_path, dtype):
    array = (np.arange(24).reshape(4, 2, 3) % 5).astype(dtype)
    np.save(tmp_path / "a.npy", array)

    def first(output):
        loader = pinfeed.Loader(
            pinfeed.open_array(tmp_path / "a.npy"), 4, num_workers=0, output=output
        )
        return next(iter(loader))["data"]

    assert_same(first("numpy"), array)
    assert_same(first("auto"), torch.from_numpy(array))
    field = first("dlpack")
    assert (field.shape, field.dtype, field.device) == ((4, 2, 3), dtype, "cpu")
    shared = np.from_dlpack(field), torch.from_dlpack(field)
    assert shared[0].ctypes.data == shared[1].data_ptr()
    del field
    gc.collect()
    assert_same(shared[0], array)


def test_images_equal_torchvisions_in_any_dtype_and_layout(photos):
    steps = [transforms.Resize(37), transforms.CenterCrop(32), transforms.ToTensor()]
    steps.append(transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    reference = ImageFolder(photos, transforms.Compose(steps))
    folder = vision.ImageFolder(photos, vision.eval_transform(32, "bfloat16", "nhwc"))
    (batch,) = pinfeed.Loader(folder, 24, num_workers=2)
    images, labels = torch.utils.data.default_collate(list(reference))
    assert_same(batch["image"], images.permute(0, 2, 3, 1).bfloat16())
    assert_same(batch["label"], labels)
    assert folder.classes == reference.classes
    assert str(folder.files.path(5)) == reference.samples[5][0]


def test_a_negative_budget_for_sync_points_is_refused(photos):
    with pytest.raises(ValueError, match="sync_points_bytes is -1"):
        vision.ImageFolder(photos, vision.eval_transform(16), sync_points_bytes=-1)


def test_shards_and_lists_hold_the_folders_images(photos, tmp_path):
    transform = vision.eval_transform(16)
    folder = vision.ImageFolder(photos, transform)
    rows = [(folder.files.path(i), folder.files.label(i)) for i in range(len(folder))]
    (tmp_path / "list.csv").write_text("".join(f"{path},{label}\n" for path, label in rows))
    with tarfile.open(tmp_path / "0.tar", "w") as tar:
        for number, (path, label) in enumerate(rows):
            (tmp_path / "label").write_text(str(label))
            tar.add(path, f"{number}{path.suffix}")
            tar.add(tmp_path / "label", f"{number}.cls")

    expected = list(pinfeed.Loader(folder, 9))
    listed = vision.ImageFolder(pinfeed.FileList.read_list(tmp_path / "list.csv"), transform)
    assert_same(list(pinfeed.Loader(listed, 9)), expected)
    assert_same(
        list(pinfeed.Loader(vision.ImageShards(tmp_path / "*.tar", transform), 9)), expected
    )
    twice = copy.deepcopy(vision.ImageShards([tmp_path / "0.tar", f"{tmp_path}/*.tar"], transform))
    for name in ("image", "label"):
        once = torch.cat([batch[name] for batch in expected])
        assert_same([batch[name] for batch in pinfeed.Loader(twice, 24)], [once, once])
    (members,) = pinfeed.Loader(pinfeed.tar_members(tmp_path / "0.tar", ["cls"]), 24)
    assert bytes(members["cls"]).decode() == "".join(str(label) for _, label in rows)


def test_a_list_is_read_in_the_encoding_that_is_named(tmp_path):
    (tmp_path / "кот.jpg").touch()
    (tmp_path / "list.csv").write_text("кот.jpg,кошки\n", encoding="cp1251")
    files = pinfeed.FileList.read_list(tmp_path / "list.csv", encoding="cp1251")
    assert (files.path(0).name, files.classes) == ("кот.jpg", ["кошки"])


def test_tokens_combinators_and_samplers_reach_the_core(numbers, tmp_path):
    tokens = pinfeed.open_tokens(tmp_path / "numbers.npy", 16, targets=True)
    assert column(pinfeed.Loader(tokens), "targets") == [list(range(1, 17)), list(range(17, 33))]
    named = pinfeed.open_arrays({"x": tmp_path / "numbers.npy"}, as_int64=["x"])
    assert column(pinfeed.Loader(pinfeed.subset(named, [7, 3])), "x") == [7, 3]
    joined = pinfeed.concatenate(pinfeed.random_split(numbers, [0.25, 0.75]))
    assert sorted(column(pinfeed.Loader(joined, 8))) == list(range(40))
    only_last = pinfeed.weighted_sampler([0] * 39 + [1], 3)
    assert column(pinfeed.Loader(numbers, sampler=only_last)) == [39] * 3


def test_each_iter_is_the_next_epoch_and_a_state_resumes_it(numbers):
    def make():
        return pinfeed.Loader(numbers, 4, shuffle=True, num_workers=1)

    expected = [column(make().epoch(number)) for number in range(3)]
    assert expected[0] != expected[1]
    loader, resumed = make(), make()
    assert (len(loader), column(loader)) == (10, expected[0])
    begun = column(itertools.islice(loader, 3))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert resumed.current_epoch == 1
    assert [begun + column(resumed), column(resumed)] == expected[1:]


def test_an_older_epoch_and_a_closed_loader_say_so(numbers):
    with pinfeed.Loader(numbers, num_workers=2) as loader:
        older, newer = iter(loader), iter(loader)
        batch = next(newer)
        with pytest.raises(pinfeed.Error, match="epoch is over"):
            next(older)
        pids = loader.worker_pids()
    assert not any(map(is_running, pids))
    assert batch["data"].tolist() == [0]
    with pytest.raises(pinfeed.Error, match="closed"):
        next(newer)


def test_ctrl_c_from_another_thread_ends_a_wait_and_loses_nothing(numbers):
    loader = pinfeed.Loader(numbers, 8, num_workers=1, timeout=30)
    (worker,) = loader.worker_pids()
    signal_descendant(worker, signal.SIGSTOP)
    batches = iter(loader)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    signal_descendant(worker, signal.SIGCONT)
    assert column(batches) == list(range(40))


def test_bad_arguments_are_named(numbers, tmp_path):
    for make, error, words in [
        (lambda: pinfeed.Loader([1, 2]), TypeError, "use pinfeed.DataLoader"),
        (lambda: pinfeed.Loader(numbers, -1), ValueError, "batch_size cannot be -1"),
        (lambda: pinfeed.Loader(numbers, uneven="odd"), ValueError, "'pad', 'drop', 'exact'"),
        (lambda: pinfeed.Loader(numbers, device="cuda:99"), pinfeed.CudaError, "cuda:99"),
        (lambda: vision.ImageFolder(tmp_path, vision.eval_transform()), pinfeed.Error, "no "),
        (lambda: vision.ImageFolder(tmp_path, transforms.ToTensor()), TypeError, "ToTensor"),
    ]:
        with pytest.raises(error, match=words):
            make()


def test_without_torch_batches_are_numpy_arrays(photos):
    code = """
        import sys
        import pinfeed
        from pinfeed import *
        assert "torch" not in sys.modules
        sys.modules["torch"] = None
        loader = Loader(vision.ImageFolder(sys.argv[1], vision.train_transform(8)), 24)
        print([(type(batch["image"]).__name__, batch["image"].shape) for batch in loader])
        try:
            pinfeed.DataLoader
        except ImportError as error:
            print(error)
    """
    output = run_python(code, photos)
    assert "[('ndarray', (24, 3, 8, 8))]" in output and "pip install torch" in output


def test_the_stub_names_all_that_the_extension_has():
    stub = {}
    exec(compile_stub(ROOT / "python/pinfeed/_core.pyi"), stub)

    def public(names):
        return {name for name in names if not name.startswith("_")}

    test_hooks = {"SimulatedGpu", "count_png_checks", "draws_of_mixing", "render_by_host_kernels"}
    for name in public(vars(pinfeed._core)) - test_hooks:
        if isinstance(stub[name], type):
            assert public(vars(stub[name])) == public(vars(getattr(pinfeed._core, name)))


def compile_stub(path):
    text = path.read_text().replace("version: str", "version = ''", 1)
    return compile("from __future__ import annotations\n" + text, path, "exec")


@pytest.mark.parametrize(
    "arguments",
    [([20],), ((20, 30), transforms.InterpolationMode.BICUBIC), ([30, 20], 3)],
    ids=str,
)
def test_a_list_of_steps_takes_torchvisions_forms_of_arguments(photos, arguments):
    mean = torch.tensor([0.5, 0.25, 0.125])
    ours = [vision.Resize(*arguments), vision.CenterCrop([8]), vision.Normalize(mean, mean)]
    theirs = [transforms.Resize(*arguments), transforms.CenterCrop([8]), transforms.ToTensor()]
    theirs = transforms.Compose([*theirs, transforms.Normalize(mean, mean)])
    batch = next(iter(pinfeed.Loader(vision.ImageFolder(photos, ours), num_workers=0)))
    assert_same(batch["image"][0], ImageFolder(photos, theirs)[0][0])


@pytest.mark.parametrize("form", [torch.tensor, np.array])
def test_weights_lengths_and_indices_may_be_tensors_or_arrays(numbers, form):
    def order(sampler):
        return column(pinfeed.Loader(three, sampler=sampler, num_workers=0))

    three = pinfeed.subset(numbers, form([7, 5, 9]))
    assert order(pinfeed.weighted_sampler(form([0.0, 1.0, 0.0]))) == [5, 5, 5]
    assert sorted(order(pinfeed.bucketed_sampler(form([3, 1, 2])))) == [5, 7, 9]


@pytest.mark.parametrize("output", ["torch", "numpy", "dlpack"])
def test_a_device_may_be_none_or_a_number_with_any_output(numbers, output):
    def outcome(device):
        try:
            return pinfeed.Loader(numbers, device=device, output=output, num_workers=0).device
        except (pinfeed.Error, ValueError) as error:
            return str(error)

    assert outcome(None) == "cpu"
    assert outcome(0) == outcome("cuda:0") != "cpu"


def test_the_process_group_comes_before_a_launchers_variables(numbers, tmp_path, monkeypatch):
    for name, value in {"PMI_RANK": "1", "PMI_SIZE": "4", "GLOO_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(name, value)
    loader = pinfeed.Loader(numbers, 8, num_workers=0)
    assert column(loader) == list(range(1, 40, 4))
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    try:
        assert column(loader) == list(range(40))
    finally:
        torch.distributed.destroy_process_group()
