import json
import os
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from PIL import Image
from support import ROOT, run
from video_files import damage, h264

import pinfeed
from pinfeed import vision

PROGRAM = os.path.join(os.environ.get("PINFEED_BUILD", ""), "bin/pinfeed")
SMALL = "--image-size", 24, "--dtype", "uint8", "--device", "cpu", "--num-workers", 0


def command(*words, code=0):
    if not os.path.exists(PROGRAM):
        pytest.skip("needs the command")
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stderr
    return done


@pytest.fixture
def videos(tmp_path):
    for number in range(4):
        (folder := tmp_path / "videos" / "ab"[number // 2]).mkdir(parents=True, exist_ok=True)
        h264(folder / f"{number}.mp4", first=11 * (number // 2), size=(160, 128))
    return tmp_path / "videos"


def test_dump_and_preview_show_the_clips_of_the_library(videos, tmp_path):
    flags = "--frames", 3, "--frame-stride", 5, "--transform", "eval", *SMALL
    clips = pinfeed.video.VideoFolder(
        videos, vision.eval_transform(24, "uint8"), frames=3, stride=5, sampling="even"
    )
    (batch,) = pinfeed.Loader(clips, 4, num_workers=0, output="numpy")
    command("index", videos, "--out", tmp_path / "saved.index")
    for data in (videos, tmp_path / "saved.index"):
        command("dump", data, *flags, "--out", tmp_path / "dump")
        for field in ("video", "frame_indices", "label"):
            np.testing.assert_array_equal(np.load(tmp_path / f"dump/{field}.npy"), batch[field])
    command("preview", videos, *flags, "--out", tmp_path / "a.png")
    grid = np.asarray(Image.open(tmp_path / "a.png"))
    assert grid.shape == (2 + 4 * 26, 2 + 3 * 26, 3)
    np.testing.assert_array_equal(grid[80:104, 28:52], batch["video"][3, 1].transpose(1, 2, 0))


def test_check_finds_the_damaged_video_in_a_folder_and_in_a_shard(videos, tmp_path):
    damage(videos / "b/2.mp4", 24, videos / "b/2.mp4")
    with tarfile.open(tmp_path / "0.tar", "w") as shard:
        for each in sorted(videos.glob("*/*")):
            shard.add(each, each.name)
    for data in (videos, tmp_path / "0.tar"):
        (found,) = json.loads(command("check", data, "--json", code=1).stdout)["unreadable"]
        assert found["index"] == 2 and found["reason"].startswith("frame 24 is damaged")
    assert "all 2 samples can be read" in command("check", videos / "a").stderr
    assert "all 1 samples can be read" in command("check", videos / "a/0.mp4").stderr


def test_a_flag_for_videos_is_refused_for_other_data(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(3))
    assert (
        "--frames is for videos"
        in command("check", tmp_path / "a.npy", "--frames", 4, code=2).stderr
    )


def test_the_example_learns(videos):
    flags = "--epochs", 12, "--frames", 4, "--stride", 2, "--image-size", 16
    said = run(sys.executable, ROOT / "examples/video/classify.py", videos, videos, *flags)
    losses = [float(line.split()[3].rstrip(",")) for line in said.splitlines()]
    assert len(losses) == 12 and min(losses[6:]) < losses[0]
