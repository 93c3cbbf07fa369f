"""A resume of deferred images, which it compares without their pixels."""

import io
import itertools
import random
import tarfile

import pytest
import torch
from deferring import (
    FILES,
    RANDOM,
    assert_as_on_the_cpu,
    augment,
    decoded,
    fixed,
    load,
)
from PIL import Image
from support import Split, assert_same
from torch.utils.data import IterableDataset, get_worker_info

import pinfeed
from pinfeed.vision import defer, handover

pytestmark = pytest.mark.usefixtures("device_type")


def test_a_handles_marks_change_with_any_byte_draw_step_view_or_row():
    def marks(file=FILES[0], seed=0, steps=RANDOM, view=0, row=0.0):
        torch.manual_seed(seed)
        with handover.deferring():
            image = defer([steps, steps])(file)[view]
        return torch.stack([image, torch.full(image.shape, row)])._marks().tobytes()

    flipped = [FILES[0][:at] + b"\x01" + FILES[0][at + 1 :] for at in range(2000, 2040)]
    others = [marks(file) for file in flipped if file != FILES[0]]
    others += [
        marks(seed=1),
        marks(steps=[*RANDOM[:1], *RANDOM[2:]]),
        marks(view=1),
        marks(row=1.0),
    ]
    assert marks() == marks()
    assert len({marks(), *others}) == len(others) + 1


class ShuffledAfterwards(IterableDataset):
    """Its buffer holds handles from one batch to the next."""

    def __iter__(self):
        buffer = []
        for i in range(get_worker_info().id, 16, 2):
            buffer.append((augment(FILES[i]), i))
            if len(buffer) > 4:
                yield buffer.pop(random.randrange(len(buffer)))
        yield from buffer


def hugging_face_rows(_):
    import datasets

    rows = datasets.Dataset.from_dict({"image": FILES, "label": range(16)})
    return rows.cast_column("image", datasets.Image(decode=False))


def hugging_face_table(folder):
    def transform(rows):
        return {"image": [augment(image) for image in rows["image"]], "label": rows["label"]}

    return hugging_face_rows(folder).with_transform(transform)


def hugging_face_stream(folder):
    rows = hugging_face_rows(folder).to_iterable_dataset(4).shuffle(seed=1, buffer_size=4)
    return rows.map(lambda row: {"image": augment(row["image"])})


def webdataset_shards(folder):
    import webdataset

    for shard in range(2):
        with tarfile.open(folder / f"{shard}.tar", "w") as tar:
            for i in range(shard, 16, 2):
                member = tarfile.TarInfo(f"{i}.jpg")
                member.size = len(FILES[i])
                tar.addfile(member, io.BytesIO(FILES[i]))
    shards = webdataset.WebDataset(f"{folder}/{{0..1}}.tar", shardshuffle=False)
    return shards.shuffle(4).to_tuple("jpg", "__key__").map_tuple(augment, int)


@pytest.mark.parametrize(
    "make",
    [lambda _: ShuffledAfterwards(), hugging_face_table, hugging_face_stream, webdataset_shards],
)
def test_a_resumed_run_has_the_pixels_of_an_unbroken_one(make, tmp_path, warnings):
    assert decoded(assert_as_on_the_cpu(make(tmp_path), 2)) == {"gpu": 16}
    unbroken, _ = load(make(tmp_path), 2, device="cuda")

    torch.manual_seed(5)
    first, second = (
        pinfeed.DataLoader(make(tmp_path), 2, num_workers=2, device="cuda") for _ in range(2)
    )
    batches = iter(first)
    before = list(itertools.islice(batches, 5))
    torch.manual_seed(6)
    second.load_state_dict(first.state_dict())
    assert_same(before + list(second), unbroken)
    assert not [text for text in warnings() if "exact" in text or "deferred" in text]
    first.close()
    second.close()


@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
def test_a_resume_raises_if_the_stream_gives_other_images(kind):
    """BMP files of one width and height are all equally long."""

    def converted(file):
        Image.open(io.BytesIO(file)).save(result := io.BytesIO(), kind)
        return result.getvalue()

    def loader(files):
        dataset = Split(8, lambda i: fixed(converted(files[i])))
        return pinfeed.DataLoader(dataset, 2, num_workers=1, device="cuda")

    first, second = loader(FILES), loader(FILES[::-1])
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    with pytest.raises(pinfeed.Error, match="does not repeat"):
        list(second)
    first.close()
    second.close()
