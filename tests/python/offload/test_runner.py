"""python -m pinfeed, on programs that know nothing of it."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
import torch
from support import OFFLINE

PHOTOS = """
import json, random, sys, torch
from pathlib import Path
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as T

class Photos:
    def __init__(self, transform):
        self.paths, self.transform = sorted(Path(sys.argv[1]).glob("*/*.jpg")), transform
    def __len__(self):
        return len(self.paths)
    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index % 3

def recorded(iterator):
    return iterator._loader.stats().get("recorded_images", 0)

torch.manual_seed(0)
random.seed(0)
FIXED = T.Compose([T.Resize((20, 24)), T.ToTensor()])
"""


@pytest.fixture
def run(tmp_path, photos):
    def run(code, *flags, arguments=()):
        (program := tmp_path / "train.py").write_text(PHOTOS + textwrap.dedent(code))
        python = [sys.executable] + ["-m", "pinfeed", *flags] * (flags != ("plain",))
        done = subprocess.run(
            [*python, program, photos, *arguments],
            env=os.environ | OFFLINE,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1]), done.stderr

    return run


def command(*arguments, **options):
    command = [sys.executable, "-m", "pinfeed", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_a_program_gets_its_arguments_its_folder_and_its_exit_status(tmp_path):
    (tmp_path / "beside.py").write_text("NAME = 'beside'")
    (tmp_path / "train.py").write_text(
        "import sys, beside\n"
        "print(__name__, beside.NAME, sys.argv[1:], 'torch' in sys.modules)\n"
        "sys.exit(3)"
    )
    expected = "__main__ beside ['--no-offload', '-m', '--help'] False\n"
    done = command(tmp_path / "train.py", "--no-offload", "-m", "--help")
    assert (done.returncode, done.stdout) == (3, expected)
    done = command("--approximate", "-m", "train", "--no-offload", "-m", "--help", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, expected)


def test_a_program_finds_the_folder_above_its_own(tmp_path):
    (tools := tmp_path.resolve() / "tools").mkdir()
    (tools / "train.py").write_text("import pathlib; print(pathlib.Path(__file__).parent.parent)")
    assert command("train.py", cwd=tools).stdout == f"{tools.parent}\n"


@pytest.mark.parametrize(
    ("arguments", "text"), [([], "name the program"), (["bench"], "without python -m")]
)
def test_a_missing_program_is_named(arguments, text):
    done = command(*arguments)
    assert done.returncode == 2
    assert text in done.stderr


def test_subclasses_and_persistent_workers_offload_and_what_it_cannot_take_is_said_once(run):
    code = """
    class Endless(DataLoader):
        def __iter__(self):
            self.iterator = super().__iter__()
            yield from self.iterator

    def sums(loader):
        return [[images.double().sum().item(), labels.tolist(), labels.device.type]
                for _ in range(2) for images, labels in loader]

    endless = Endless(Photos(FIXED), 4, True, num_workers=2, persistent_workers=True)
    ours, inline = sums(endless), sums(DataLoader(Photos(FIXED), 4))
    is_ours = hasattr(endless.iterator, "position")
    print(json.dumps([ours, inline, is_ours and recorded(endless.iterator) / len(endless.dataset)]))
    """
    (*plain, _), _ = run(code, "plain")
    (*ours, epochs_recorded), log = run(code)
    for got, expected in zip(ours, plain, strict=True):
        assert [rest for _, *rest in got] == [rest for _, *rest in expected]
        assert [total for total, *_ in got] == pytest.approx([total for total, *_ in expected])
    assert epochs_recorded == 2
    assert log.count("stays PyTorch's") == 1
    assert "the DataLoader of Photos stays PyTorch's: it has no workers" in log


def test_a_program_can_end_its_persistent_workers_as_it_ends_pytorchs(run):
    code = """
    import os

    def pids(loader):
        return {pid for batch in loader for pid in batch}

    loader = DataLoader(range(4), num_workers=2, persistent_workers=True,
                        collate_fn=lambda _: [os.getpid()])
    first = pids(loader)
    for _ in range(2):
        loader._iterator._shutdown_workers()
    alive = [pid for pid in first if os.path.exists(f"/proc/{pid}")]
    print(json.dumps([len(first), alive, len(pids(loader) - first)]))
    """
    assert run(code)[0] == [2, [], 2]


def test_a_spawned_rank_offloads_too(run):
    code = """
    def rank(_):
        iterator = iter(DataLoader(Photos(FIXED), 4, num_workers=1, multiprocessing_context="fork"))
        next(iterator)
        print(recorded(iterator))

    if __name__ == "__main__":
        torch.multiprocessing.spawn(rank)
    """
    assert run(code)[0] >= 4


TIMM = """
from timm.data import create_loader

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.backends.cudnn.deterministic = True
loader = create_loader(
    Photos(None), (3, 32, 32), 4, True, num_workers=2, device=device, re_prob=0.25,
    auto_augment="rand-m9-mstd0.5-inc1", interpolation="random",
)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 3)).to(device)
optimiser, losses = torch.optim.SGD(model.parameters(), 1e-3), []
for epoch in range(2):
    for images, labels in loader:
        losses.append(torch.nn.functional.cross_entropy(model(images), labels))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
print(json.dumps([[loss.item() for loss in losses], recorded(loader.loader._iterator)]))
"""

TRAINER = """
import transformers

processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})

def collate(samples):
    images, labels = zip(*samples)
    return processor(list(images), return_tensors="pt") | {"labels": torch.tensor(labels)}

config = transformers.ViTConfig(
    hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8, image_size=32,
    num_labels=3,
)
arguments = transformers.TrainingArguments(
    sys.argv[2], per_device_train_batch_size=4, num_train_epochs=2, logging_steps=1, report_to=[],
    save_strategy="no", dataloader_num_workers=2, dataloader_persistent_workers=True,
    remove_unused_columns=False, full_determinism=True,
)
trainer = transformers.Trainer(
    transformers.ViTForImageClassification(config), arguments, collate,
    Photos(T.Compose([T.RandomResizedCrop(48), T.RandomHorizontalFlip()])),
)
trainer.train()
losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
iterator = trainer.callback_handler.train_dataloader.base_dataloader._iterator
print(json.dumps([losses, recorded(iterator)]))
"""


@pytest.mark.parametrize("code", [TIMM, TRAINER], ids=["timm", "Trainer"])
def test_training_has_the_losses_that_it_has_without_offload(code, run, tmp_path, photos):
    (losses, images), _ = run(code, arguments=[tmp_path])
    assert run(code, "--no-offload", arguments=[tmp_path])[0] == [losses, 0]
    assert len(set(losses)) > 2
    assert images >= len(list(photos.glob("*/*.jpg")))


@pytest.mark.gpu
def test_a_prefetchers_own_stream_reads_each_batch_before_its_memory_is_used_again(run):
    code = """
    side, sums = torch.cuda.Stream(), []
    for images, labels in DataLoader(Photos(FIXED), 1, num_workers=2, pin_memory=True):
        assert labels.is_pinned()
        with torch.cuda.stream(side):
            torch.cuda._sleep(40_000_000)
            sums.append(images.cuda(non_blocking=True).sum())
    torch.cuda.synchronize()
    print(json.dumps([images.device.type, torch.stack(sums).tolist()]))
    """
    assert torch.cuda.is_available()
    assert run(code)[0] == ["cuda", run(code, "--no-offload")[0][1]]
