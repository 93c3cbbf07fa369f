"""usage, in data/: package.py FOLDER. Prints digests, and needs no PyTorch."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

import pinfeed as pf
from pinfeed import vision as v

SCRATCH = Path(sys.argv[1])


def print_batches(name, loader):
    digest = hashlib.sha256()
    with loader:
        while loader.current_epoch < 2:
            for batch in loader:
                for key, value in sorted(batch.items()):
                    digest.update(f"{key}{value.dtype}{value.shape}".encode() + value.tobytes())
    print(f"{name}: {digest.hexdigest()[:16]}")


def loader_of(dataset, **options):
    return pf.Loader(dataset, 4, **{"num_workers": 0, "output": "numpy"} | options)


def print_steps():
    fit = v.Resize((14, 18))
    chains = {
        "Resize": [v.Resize(20, "bicubic", 30, True), v.CenterCrop(20)],
        "Resize, named": [
            v.Resize(size=20, interpolation=2, max_size=30, as_pillow_13=False),
            v.CenterCrop(size=(9, 8)),
        ],
        "RandomResizedCrop": [v.RandomResizedCrop(16, (0.3, 0.9), (0.5, 2), "bicubic", True)],
        "RandomResizedCrop, named": [
            v.RandomResizedCrop(
                size=16,
                scale=(0.3, 0.9),
                ratio=(0.5, 2),
                interpolation="bilinear",
                as_pillow_13=False,
            )
        ],
        "RandomCrop": [
            v.RandomCrop(20, 2, True),
            v.RandomCrop(size=22, padding=0, pad_if_needed=True),
        ],
        "flips": [fit, v.RandomHorizontalFlip(p=0.3), v.RandomVerticalFlip(p=0.7)],
        "colours": [fit, v.Grayscale(num_output_channels=1), v.Normalize(mean=[0.5], std=[0.25])],
        "train": v.train_transform(size=16, dtype="float16", layout="nhwc"),
        "eval": v.eval_transform(size=14, dtype="uint8", layout="nchw"),
        "views": [
            v.Transform([fit], "uint8", "nhwc", "small", True),
            v.Transform(
                steps=[fit, v.Normalize()],
                dtype="float32",
                layout="nchw",
                field="large",
                record_geometry=False,
            ),
        ],
    }
    assert isinstance(fit, v.Step)
    for name, transform in chains.items():
        print_batches(name, loader_of(v.ImageFolder("photos", transform)))


def print_sources():
    train = v.train_transform(16, "float32", "nchw")
    lists = {
        "classes": pf.FileList.scan_classes(root="photos", extensions=[".jpg"]),
        "flat": pf.FileList.scan_flat(root="photos", extensions=None),
        "csv": pf.FileList.read_list(
            file="list.csv",
            root=".",
            path_column="file",
            label_column="kind",
            classes=["cat", "bee", "ant"],
        ),
        "paths": pf.FileList.from_paths(
            paths=["ant/1.jpg"], labels=[1], classes=["a", "b"], root="photos"
        ),
        "saved": pf.FileList.load(file="../recorded/photos.index", root="photos"),
    }
    saved = lists["saved"]
    saved.save(file=SCRATCH / "photos.index")
    assert (len(saved), saved.label(index=6), saved.path(index=6).name) == (12, 1, "6.png")
    photos = v.ImageFolder(
        source=saved, transform=train, exif_orientation=True, sync_points_bytes=0
    )
    assert photos.classes == photos.files.classes == ["ant", "bee", "cat"]
    rows = pf.open_array(file="rows.npy")
    sources = {name: v.ImageFolder(files, train) for name, files in lists.items()} | {
        "upright": photos,
        "shards": v.ImageShards(
            pattern="shards",
            transform=train,
            image="jpg;png",
            label="cls",
            exif_orientation=False,
            sync_points_bytes=0,
        ),
        "array": rows,
        "arrays": pf.open_arrays(files={"x": "rows.npy", "y": "labels.npy"}, as_int64=["y"]),
        "mnist": pf.open_mnist(folder="mnist", split="t10k"),
        "tokens": pf.open_tokens(
            file="tokens.bin", window=8, stride=5, targets=True, dtype="uint16", offset_bytes=4
        ),
        "members": pf.tar_members(pattern="shards", members=["cls"]),
        "subset": pf.subset(dataset=rows, indices=[3, 1, 4, 1]),
        "concatenate": pf.concatenate(datasets=[rows, rows]),
        "random_split": pf.random_split(dataset=rows, fractions=[0.3, 0.7], seed=8)[1],
    }
    for name, source in sources.items():
        print_batches(name, loader_of(source, shuffle=True))
    samplers = {
        "weighted": pf.weighted_sampler(weights=np.arange(len(rows)), count=15, replacement=False),
        "bucketed": pf.bucketed_sampler(lengths=np.arange(len(rows)) % 5, window_batches=2),
    }
    for name, sampler in samplers.items():
        assert isinstance(sampler, pf.Sampler)
        print_batches(name, loader_of(rows, sampler=sampler))


def print_resumed():
    def make():
        return pf.Loader(
            dataset=v.ImageFolder("photos", v.train_transform(16)),
            batch_size=2,
            shuffle=True,
            num_workers=1,
            pin_memory=False,
            drop_last=True,
            prefetch_batches=2,
            seed=4,
            device="cpu",
            worker_mode="thread",
            decode="cpu",
            sampler=None,
            rank=1,
            world_size=2,
            uneven="exact",
            shm="auto",
            on_error="skip",
            timeout=60,
            stream_priority=0,
            device_memory_limit_bytes=0,
            trace_file=SCRATCH / "timeline.json",
            output="numpy",
        )

    file = Path("../recorded/states/python-loader.json")
    loader = make()
    loader.load_state_dict(state=json.loads(file.read_text()))
    print_batches("resumed", loader)


def look_at_a_loader():
    loader = loader_of(pf.open_array("rows.npy"), num_workers=1, output="dlpack")
    field = next(iter(loader))["data"]
    assert (len(loader), len(loader.dataset), len(loader.worker_pids())) == (6, 23, 1)
    print("".join(f"stats, {key}: there\n" for key in loader.stats()), end="")
    loader.close()
    assert isinstance(field, pf.Tensor) and field.device == loader.device == "cpu"
    assert (field.name, field.shape, field.dtype, field.nbytes) == ("data", (4, 3), "float32", 48)
    assert not field.is_pinned
    field.record_stream(stream=0)
    assert (np.from_dlpack(field) == np.asarray(field)).all()


print_steps()
print_sources()
print_resumed()
look_at_a_loader()
