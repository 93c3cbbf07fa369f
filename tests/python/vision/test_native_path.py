"""DataLoader(native=True) against torchvision itself."""

import itertools
import shutil
from pathlib import Path

import pytest
import torch
import torch.utils.data as data
from deferring import jpeg_of_many_scans
from PIL import ImageFile
from support import assert_same, draws
from torch.utils._pytree import tree_map_only
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pinfeed

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BICUBIC = v1.InterpolationMode.BICUBIC


def evaluation(side):
    steps = [v1.Resize(side * 8 // 7), v1.CenterCrop(side), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    return v1.Compose(steps)


def training():
    return v1.Compose([v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(), v1.ToTensor()])


def epochs(loader_type, dataset, **arguments):
    torch.manual_seed(0)
    loader = loader_type(dataset, batch_size=5, shuffle=True, **arguments)
    return len(loader), list(loader), list(loader)


# The random steps are set so that they have one outcome.
EXACT = {
    "evaluation": lambda t: [t.Resize(40), t.CenterCrop(33), t.ToTensor(), t.Normalize(MEAN, STD)],
    "two sides": lambda t: [t.Resize((30, 44), BICUBIC), t.RandomVerticalFlip(1), t.PILToTensor()],
    "max_size": lambda t: [t.Resize([40], max_size=45), t.CenterCrop((50, 20)), t.PILToTensor()],
    "grey": lambda t: [t.Grayscale(), t.Resize((9, 9)), t.ToTensor(), t.Normalize([0.5], [0.3])],
    "padded crop": lambda t: [t.Resize((20, 20)), t.RandomCrop(28, padding=4), t.ToTensor()],
    "tall crop": lambda t: [
        t.Resize((90, 30)),
        t.RandomResizedCrop(25, (1, 1), (1 / 3, 1 / 3)),
        t.ToTensor(),
    ],
    "whole crop": lambda t: [
        t.Compose([t.Resize((60, 60)), t.RandomResizedCrop(25, (1, 1), (1, 1))]),
        t.RandomHorizontalFlip(1),
        t.ToTensor(),
    ],
}


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", EXACT)
def test_batches_equal_torchvisions(photos, name, module):
    folder = ImageFolder(photos, module.Compose(EXACT[name](module)))
    ours = epochs(pinfeed.DataLoader, folder, native=True, num_workers=2)
    # In a worker, where torchvision's draws do not move the next shuffle.
    assert_same(ours, epochs(data.DataLoader, folder, num_workers=1))


@pytest.mark.parametrize(
    "ending", [[v1.PILToTensor(), v1.ConvertImageDtype(torch.float32)], [v2.ToImage()]]
)
def test_other_ways_to_a_tensor_equal_torchvisions(photos, ending):
    folder = ImageFolder(photos, v1.Compose([v1.CenterCrop(48), *ending]))
    assert_same(epochs(pinfeed.DataLoader, folder, native=True), epochs(data.DataLoader, folder))


def test_edited_samples_subsets_and_a_changed_transform_are_followed(photos):
    folder = ImageFolder(photos, evaluation(28))
    folder.samples = [(path, 7 - label) for path, label in folder.samples[::-2]]
    part = data.Subset(data.Subset(folder, range(2, 12)), [9, 0, 3, 3, 1, 5, 6])
    arguments = {"batch_size": 2, "sampler": [6, 1, -2, 0, 3], "drop_last": True}
    ours = pinfeed.DataLoader(part, native=True, num_workers=1, **arguments)
    for side in (28, 35):
        folder.transform = evaluation(side)
        assert_same(list(ours), list(data.DataLoader(part, **arguments)))


def test_draws_change_with_the_epoch_but_not_with_the_workers_or_a_resume(photos):
    def make(seed, workers):
        torch.manual_seed(seed)
        return pinfeed.DataLoader(
            ImageFolder(photos, training()), 5, num_workers=workers, native=True
        )

    loader = make(0, 0)
    first, second = list(loader), list(loader)
    assert not torch.equal(first[0][0], second[0][0])

    loader = make(0, 2)
    begun = list(itertools.islice(loader, 2))
    state = loader.state_dict()
    resumed = make(1, 1)
    resumed.load_state_dict(state)
    assert_same(begun + list(resumed) + list(resumed), first + second)


def test_a_bad_file_is_named_and_the_next_batch_follows(photos, tmp_path):
    folder = ImageFolder(shutil.copytree(photos, tmp_path / "copy"), evaluation(28))
    expected = list(data.DataLoader(folder, 8))
    with open(folder.samples[9][0], "wb"):
        pass
    batches = iter(pinfeed.DataLoader(folder, 8, num_workers=1, native=True))
    assert_same(next(batches), expected[0])
    with pytest.raises(pinfeed.SampleError, match=folder.samples[9][0]):
        next(batches)
    assert_same(list(batches), expected[2:])


def test_only_approximate_takes_a_step_without_a_specified_result(photos):
    steps = [v1.CenterCrop(40), v1.GaussianBlur(5, 1.5), v1.PILToTensor()]
    folder = ImageFolder(photos, v1.Compose(steps))
    with pytest.raises(ValueError, match='GaussianBlur.*native="approximate"'):
        pinfeed.DataLoader(folder, native=True)
    with pytest.raises(ValueError, match="native is 'roughly'"):
        pinfeed.DataLoader(folder, native="roughly")
    ours = list(pinfeed.DataLoader(folder, 24, native="approximate"))
    torch.testing.assert_close(ours, list(data.DataLoader(folder, 24)), rtol=0, atol=1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_target_transform_runs_for_every_sample_of_every_epoch(photos, device):
    def folder():
        calls = itertools.count()
        return ImageFolder(
            photos, evaluation(28), lambda label: {"hot": torch.eye(3)[label], "call": next(calls)}
        )

    ours = epochs(pinfeed.DataLoader, folder(), native=True, num_workers=1, device=device)
    theirs = epochs(data.DataLoader, folder())
    assert_same(ours, tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), theirs))


def test_a_random_target_transform_draws_as_without_the_native_path(photos):
    folder = ImageFolder(photos, evaluation(28), draws)
    ours = epochs(pinfeed.DataLoader, folder, native=True)
    assert_same(ours, epochs(pinfeed.DataLoader, folder, native=False, num_workers=1))
    assert len({x for _, target in ours[1] + ours[2] for x in target[1].tolist()}) == 48


@pytest.mark.parametrize("workers", [0, 1])
def test_truncated_files_are_read_if_pillow_is_told_to(
    photos, tmp_path, monkeypatch, caplog, workers
):
    folder = ImageFolder(shutil.copytree(photos, tmp_path / "copy"), evaluation(28), float)
    for index in (3, 23):
        path = Path(folder.samples[index][0])
        path.write_bytes(path.read_bytes()[:-200])
    loader = pinfeed.DataLoader(folder, 5, num_workers=workers, native=True)
    with pytest.raises(pinfeed.SampleError):
        list(loader)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_same(list(loader), list(data.DataLoader(folder, 5)))
    assert caplog.text.count("Pillow loads each batch") == 1

    # In the batch of a truncated file, and after it.
    Path(folder.samples[4][0]).write_bytes(jpeg_of_many_scans())
    with pytest.raises(pinfeed.SampleError, match="256 scans"):
        list(loader)


def test_python_that_would_not_run_is_refused(photos):
    class WithIndex(ImageFolder):
        def __getitem__(self, index):
            return index

    plain = ImageFolder(photos, training())
    for dataset, arguments, words in [
        (WithIndex(photos, training()), {}, "__getitem__"),
        (ImageFolder(photos, training(), loader=open), {}, "Pillow"),
        (plain, {"collate_fn": list}, "collate_fn"),
        (plain, {"worker_init_fn": print}, "worker_init_fn"),
        (plain, {"batch_sampler": [[0]]}, "batch_sampler"),
    ]:
        with pytest.raises(ValueError, match=words):
            pinfeed.DataLoader(dataset, native=True, **arguments)


def test_one_hint_says_when_the_native_path_would_apply(photos, capfd, monkeypatch):
    monkeypatch.setattr(pinfeed.DataLoader, "_has_hinted", False)
    pinfeed.DataLoader(ImageFolder(photos, v1.ColorJitter(0.1)))
    pinfeed.DataLoader(ImageFolder(photos, training()), native=False)
    assert capfd.readouterr().err == ""
    for _ in range(2):
        pinfeed.DataLoader(ImageFolder(photos, training()))
    assert capfd.readouterr().err.count("native=True") == 1


def test_a_native_data_set_takes_a_python_sampler(photos):
    folder = pinfeed.vision.ImageFolder(photos, pinfeed.vision.eval_transform(28))
    (batch,) = pinfeed.DataLoader(folder, 3, sampler=[20, 2, 9])
    expected = data.default_collate([ImageFolder(photos, evaluation(28))[i] for i in (20, 2, 9)])
    assert_same([batch["image"], batch["label"]], expected)
    assert batch["index"].tolist() == [20, 2, 9]


@pytest.mark.slow
def test_a_pretrained_resnet_gives_identical_logits(imagenet_sample):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torchvision.models import resnet18

    model = resnet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    folder = ImageFolder(imagenet_sample, evaluation(224))
    native = pinfeed.vision.ImageFolder(imagenet_sample, pinfeed.vision.eval_transform(224))

    @torch.no_grad()
    def logits(batches):
        return torch.cat([model(images) for images, _ in batches])

    expected = logits(data.DataLoader(folder, 50))
    assert len(expected.argmax(1).unique()) > len(folder) // 2
    assert_same(logits(pinfeed.DataLoader(folder, 50, num_workers=2, native=True)), expected)
    assert_same(logits((b["image"], 0) for b in pinfeed.Loader(native, 50)), expected)


def test_the_same_seed_gives_the_same_native_draws_in_any_epoch(photos):
    loader, seen = pinfeed.DataLoader(ImageFolder(photos, training()), 8, native=True), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        seen.append(torch.cat([images for images, _ in itertools.islice(loader, 3)]))
    assert [torch.equal(seen[0], other) for other in seen[1:]] == [True, False]
    assert loader.current_epoch == 3
