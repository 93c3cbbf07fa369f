import functools
import http.server
import io
import pickle
import signal
import tarfile
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, signal_descendant
from video_files import TRAPS, UNEVEN_TIMES, damage, h264, reference

import pinfeed
from pinfeed import vision
from pinfeed.video import VideoFolder

pytest_plugins = ["video_fixtures"]
LEVELS = vision.Transform(dtype="uint8")
TRAIN = vision.train_transform(32, "bfloat16")


def clips_of(paths, transform=LEVELS, **options):
    return VideoFolder(pinfeed.FileList.from_paths(paths), transform, **options)


def rows(batches, field):
    return [row for batch in batches for row in batch[field]]


def assert_clips_are_pyavs(batches, paths, clips_per_video=1):
    fields = (rows(batches, name) for name in ("index", "frame_indices", "video"))
    for index, numbers, clip in zip(*fields, strict=True):
        path = paths[index // clips_per_video]
        assert np.array_equal(clip, reference(path)[numbers.tolist()]), f"{path.name} {numbers}"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Two classes of three, in three sizes."""
    root = tmp_path_factory.mktemp("videos")
    for number in range(6):
        (folder := root / "ab"[number // 3]).mkdir(exist_ok=True)
        h264(folder / f"{number}.mp4", first=9 * number, size=(64 + 10 * (number % 3), 56))
    return root


@pytest.mark.parametrize("decode", ["gpu", "cpu"])
def test_clips_of_every_kind_of_file_are_pyavs(trap, load, decode):
    paths = [trap(name) for name in TRAPS]
    listed = vision.Transform(dtype="uint8", collate="list")
    options = {"frames": 3, "stride": 7, "clips_per_video": 3}
    batches = load(clips_of(paths, listed, **options), 4, decode=decode)
    assert len(rows(batches, "index")) == 3 * len(paths)
    assert_clips_are_pyavs(batches, paths, 3)
    assert load.stats["rejected_samples"] == 0


@pytest.mark.parametrize(
    "name", ["b_frames.mp4", "b_frames.ts", "edit_list.mp4", "open_groups_hevc.mp4", "vp9.webm"]
)
def test_the_gpu_decodes_every_frame_of_the_codecs_that_it_has(trap, load, name):
    paths, count = [trap(name)], len(reference(trap(name)))
    dataset = clips_of(paths, frames=1, sampling="even", clips_per_video=count)
    assert_clips_are_pyavs(load(dataset, 8, decode="gpu"), paths, count)
    if load.on_gpu:
        assert load.stats["decoded_gpu"] == count


def test_frames_that_workers_decode_have_a_count_of_their_own(trap, load):
    load(clips_of([trap("b_frames.mp4")], frames=4), 1, decode="cpu")
    counts = {name: n for name, n in load.stats.items() if name.startswith("decoded_") and n}
    assert counts == ({"decoded_video": 4} if load.on_gpu else {})


RECIPES = {
    "crop": [vision.RandomResizedCrop(24), vision.RandomHorizontalFlip(), vision.Normalize()],
    "past_the_edges": [vision.RandomCrop(40, padding=60)],
    "colours": [vision.RandomCrop(33), vision.ColorJitter(0.4, 0.4, 0.4, 0.1), vision.Grayscale()],
    "augment": [vision.Resize((30, 34), "lanczos"), vision.RandAugment(), vision.RandomErasing(1)],
}


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("name", ["b_frames.mp4", "turned_left.mp4", "mpeg4.avi", "444.mp4"])
def test_the_steps_draw_once_for_a_clip_and_do_to_each_frame_what_they_do_to_an_image(
    trap, load, tmp_path, recipe, name
):
    transform = vision.Transform(RECIPES[recipe], layout="nhwc" if recipe == "crop" else "nchw")
    options = {"frames": 3, "stride": 5, "sampling": "even"}
    (ours,) = load(clips_of([trap(name)] * 6, transform, **options), 6)
    assert ours["frame_indices"].tolist() == [[14, 19, 24]] * 6
    for place, number in enumerate([14, 19, 24]):
        Image.fromarray(reference(trap(name))[number].transpose(1, 2, 0)).save(tmp_path / "a.png")
        images = vision.ImageFolder(
            pinfeed.FileList.from_paths([tmp_path / "a.png"] * 6), transform
        )
        (theirs,) = pinfeed.Loader(images, 6, num_workers=0, output="torch")
        assert torch.equal(ours["video"][:, place], theirs["image"])


def test_views_share_their_frames_and_unequal_clips_are_padded(videos, load):
    small = vision.Transform([vision.CenterCrop(20)], "uint8", field="small", record_geometry=True)
    dataset = VideoFolder(videos, [LEVELS, small], frames=2)
    (batch,) = load(dataset, 6)
    assert batch["video"].shape == (6, 2, 3, 56, 84) and dataset.classes == ["a", "b"]
    assert batch["label"].tolist() == [0, 0, 0, 1, 1, 1]
    for row, (height, width) in enumerate(batch["video_sizes"].tolist()):
        frames = reference(dataset.files.path(row))[batch["frame_indices"][row].tolist()]
        assert np.array_equal(batch["video"][row, ..., :height, :width], frames)
        assert not batch["video"][row, ..., width:].any()
        left, top = batch["small_crop"][row, :2].int().tolist()
        assert np.array_equal(batch["small"][row], frames[..., top : top + 20, left : left + 20])


def frame_numbers(dataset, epoch=0):
    with pinfeed.Loader(dataset, 64, num_workers=0) as loader:
        return [row.tolist() for batch in loader.epoch(epoch) for row in batch["frame_indices"]]


def test_random_clips_start_wherever_they_fit_and_anew_in_each_epoch(trap):
    dataset = clips_of([trap("tiny.mp4")], frames=4, stride=11, clips_per_video=100)
    first = frame_numbers(dataset)
    assert {tuple(clip) for clip in first} == {tuple(range(at, at + 34, 11)) for at in range(7)}
    assert first == frame_numbers(dataset) != frame_numbers(dataset, 1)


def test_even_clips_reach_from_the_start_to_the_end(trap):
    dataset = clips_of([trap("tiny.mp4")], frames=2, stride=9, sampling="even", clips_per_video=3)
    assert frame_numbers(dataset) == [[0, 9], [15, 24], [30, 39]]


def test_a_short_video_repeats_its_last_frame(trap, load):
    paths = [trap("b_frames.mp4"), trap("one_frame.mp4")]
    batches = load(clips_of(paths, frames=5, stride=15), 2)
    assert batches[0]["frame_indices"].tolist() == [[0, 15, 30, 39, 39], [0] * 5]
    assert_clips_are_pyavs(batches, paths)


def test_a_rate_takes_the_frames_that_are_on_show(trap):
    uneven = clips_of([trap("variable_rate.mp4")], frames=6, rate=4, clips_per_video=20)
    for clip in frame_numbers(uneven):
        times = UNEVEN_TIMES[clip[0]] + 250 * np.arange(6)
        assert times[-1] <= UNEVEN_TIMES[-1] + 1
        assert clip == (np.searchsorted(UNEVEN_TIMES, times + 1.001) - 1).tolist()
    rounded = clips_of([trap("b_frames.mkv")], frames=6, rate=15, clips_per_video=20)
    assert all(np.diff(clip).tolist() == [2] * 5 for clip in frame_numbers(rounded))


def test_lists_shards_and_urls_give_the_folders_batches(videos, load, tmp_path, monkeypatch):
    monkeypatch.setenv("PINFEED_CACHE", str(tmp_path / "cache"))
    paths = sorted(videos.glob("*/*"))
    with tarfile.open(tmp_path / "0.tar", "w") as shard:
        for number, path in enumerate(paths):
            shard.add(path, path.name)
            (label := tarfile.TarInfo(f"{number}.cls")).size = 1
            shard.addfile(label, io.BytesIO(b"%d" % (number // 3)))
    (shards := tmp_path / "shards").mkdir()
    (shards / "0.tar").hardlink_to(tmp_path / "0.tar")
    (tmp_path / "list.txt").write_text("".join(f"{p} {n // 3}\n" for n, p in enumerate(paths)))
    for path in paths:
        (tmp_path / path.name).write_bytes(path.read_bytes())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        urls = pinfeed.FileList.from_paths([f"{url}/{p.name}" for p in paths], [0, 0, 0, 1, 1, 1])
        expected = load(VideoFolder(videos, TRAIN, frames=3), 4, shuffle=True)
        try:
            for source in (tmp_path / "list.txt", tmp_path / "0.tar", shards, urls):
                dataset = pickle.loads(pickle.dumps(VideoFolder(source, TRAIN, frames=3)))
                assert_same(load(dataset, 4, shuffle=True), expected)
            ours = pinfeed.video.read_frames(f"{url}/0.mp4", [7])
            assert np.array_equal(ours, reference(paths[0])[[7]])
        finally:
            server.shutdown()


def test_threads_a_killed_worker_and_a_resume_change_no_batch(videos):
    def loader(**options):
        dataset = VideoFolder(videos, TRAIN, frames=4, stride=2, clips_per_video=8)
        return pinfeed.Loader(dataset, 4, shuffle=True, seed=3, output="torch", **options)

    def copies(batches):
        return [{name: field.clone() for name, field in batch.items()} for batch in batches]

    with loader(num_workers=2, worker_mode="thread") as plain:
        expected = copies(plain)
    with loader(num_workers=2) as first:
        batches = iter(first)
        seen = copies([next(batches)])
        signal_descendant(first.worker_pids()[0], signal.SIGKILL)
        seen += copies(next(batches) for _ in range(6))
        state = first.state_dict()
    with loader(num_workers=0) as second:
        second.load_state_dict(state)
        assert_same(seen + copies(second), expected)


@pytest.mark.parametrize("other", [{"stride": 2}, {"rate": 10}, {"sampling": "even"}])
def test_a_state_is_refused_by_clips_that_are_cut_otherwise(videos, other):
    with pinfeed.Loader(VideoFolder(videos, TRAIN, frames=2), num_workers=0) as first:
        next(iter(first))
        state = first.state_dict()
    second = pinfeed.Loader(VideoFolder(videos, TRAIN, frames=2, **other), num_workers=0)
    with second, pytest.raises(pinfeed.Error, match="data set"):
        second.load_state_dict(state)


def test_a_split_does_not_part_one_videos_clips(videos):
    half, _ = pinfeed.random_split(VideoFolder(videos, TRAIN, clips_per_video=2), [0.5, 0.5])
    with pytest.raises(pinfeed.Error, match="both sides"):
        pinfeed.Loader(half, num_workers=0)


def test_a_pattern_of_videos_and_a_mosaic_are_refused_at_once(videos):
    with pytest.raises(pinfeed.Error, match="glob"):
        VideoFolder(videos / "a/*.mp4")
    with pytest.raises(pinfeed.Error, match="Mosaic"):
        VideoFolder(videos, [vision.Mosaic(32)])


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("kind", ["mixup_alpha", "cutmix_alpha"])
def test_clips_are_mixed_frame_by_frame_with_one_draw(videos, load, kind, layout):
    if load.is_simulated:
        pytest.skip("the mixing kernel needs a real GPU")

    def clips(dtype):
        transform = vision.Transform([vision.RandomResizedCrop(32)], dtype, layout=layout)
        return VideoFolder(videos, transform, frames=3)

    mixed = vision.with_mixing(clips("bfloat16"), **{kind: 4}, classes=2, image_field="video")
    (ours,), (plain,) = load(mixed, 6), load(clips("float32"), 6)
    share, own, partner = ours["label"][0, 0], plain["video"], plain["video"].roll(1, 0)
    assert 0 < share < 1
    if kind == "mixup_alpha":
        expected = own * share + partner * ours["label"][0, 1]
    else:
        changed = (ours["video"] != own.bfloat16()).any(4 if layout == "nhwc" else 2, True)
        box = changed.any(0).any(0)
        assert box.float().mean() == pytest.approx(1 - share)
        expected = torch.where(box, partner, own)
    assert torch.equal(ours["video"], expected.bfloat16())


def test_damage_raises_with_the_path_and_the_frame_or_is_skipped(load, tmp_path):
    whole = h264(tmp_path / "whole.mp4", size=(160, 128))
    damaged = damage(whole, 12, tmp_path / "damaged.mp4")
    paths = [whole, damaged, whole]
    dataset = clips_of(paths, frames=2, sampling="even")
    with pytest.raises(pinfeed.SampleError, match="damaged.mp4: frame 12 is damaged"):
        load(dataset, 3, decode="gpu")
    batches = load(dataset, 3, decode="gpu", on_error="skip")
    assert 1 not in rows(batches, "index") and load.stats["skipped_samples"] == 1
    assert_clips_are_pyavs(batches, paths)


def test_pytorchs_kind_of_loader_takes_it_too(videos):
    dataset = VideoFolder(videos, TRAIN, frames=3)
    (batch,) = pinfeed.DataLoader(dataset, 6, num_workers=1)
    assert batch["video"].shape == (6, 3, 3, 32, 32) and batch["video"].dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": 0}, "frames is 0"),
        ({"stride": 0}, "stride is 0"),
        ({"rate": 0}, "rate is 0"),
        ({"rate": float("inf")}, "rate is inf"),
        ({"rate": 2, "stride": 2}, "Leave one out"),
        ({"sampling": "uniform"}, "'random', 'even'"),
        ({"clips_per_video": 0}, "clips_per_video is 0"),
        ({"video": "mp4"}, "members of shards"),
    ],
)
def test_options_that_cannot_work_are_refused(videos, options, message):
    with pytest.raises((pinfeed.Error, ValueError), match=message):
        VideoFolder(videos, **options)
