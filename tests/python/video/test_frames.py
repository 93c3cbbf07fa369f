import os
import re

import av
import numpy as np
import pytest
from support import DATA, run_python
from video_files import (
    TRAPS,
    UNEVEN_TIMES,
    as_rgb,
    damage,
    encode,
    h264,
    hevc,
    joined_with_other_size,
    packet_places,
    reference,
)

import pinfeed
from pinfeed.video import read_frames, read_info

pytest_plugins = ["video_fixtures"]
REAL_FILES = sorted(DATA.glob("video/**/*.*"))


def assert_frames(path, indices):
    ours, theirs = read_frames(path, indices), reference(path)[list(indices)]
    assert ours.dtype == np.uint8 and ours.shape == theirs.shape
    wrong = [index for index, a, b in zip(indices, ours, theirs, strict=True) if (a != b).any()]
    assert not wrong, f"by up to {np.abs(ours.astype(int) - theirs).max()}"


@pytest.mark.parametrize("name", TRAPS)
def test_each_frame_is_that_of_a_plain_decode_however_it_is_reached(trap, name):
    path = trap(name)
    count, _, height, width = reference(path).shape
    info = read_info(path)
    assert (info.frame_count, info.width, info.height) == (count, width, height)
    assert_frames(path, range(count))
    for index in reversed(range(count)):
        assert_frames(path, [index])
    rng = np.random.default_rng(0)
    for _ in range(8):
        assert_frames(path, rng.integers(-count, count, 5))


@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.name)
def test_real_files_have_pyavs_frames(path):
    count = read_info(path).frame_count
    wanted = sorted({0, 1, count // 3, count // 3 + 4, count - 1} & set(range(count)))
    ours = dict(zip(wanted, read_frames(path, wanted), strict=True))
    with av.open(str(path)) as file:
        for number, frame in enumerate(file.decode(video=0)):
            if number in ours:
                theirs = np.rot90(as_rgb(frame), round(frame.rotation / 90))
                np.testing.assert_array_equal(ours[number].transpose(1, 2, 0), theirs)
    assert number + 1 == count


@pytest.mark.parametrize("name", ["turned_left.mp4", "turned_right.mp4", "upside_down.mp4"])
def test_frames_are_turned_as_torchcodec_turns_them(trap, name):
    decoders = pytest.importorskip(
        "torchcodec.decoders", exc_type=(ImportError, OSError, RuntimeError)
    )
    theirs = decoders.VideoDecoder(trap(name)).get_frames_at([3, 20]).data.numpy()
    np.testing.assert_array_equal(read_frames(trap(name), [3, 20]), theirs)


@pytest.mark.parametrize("name", ["variable_rate.mp4", "variable_rate.webm"])
def test_the_times_are_the_containers(trap, name):
    assert read_info(trap(name)).seconds == pytest.approx([time / 1000 for time in UNEVEN_TIMES])


def test_a_frame_that_is_not_there_is_refused_with_the_count(trap):
    path = trap("b_frames.mp4")
    assert read_frames(path, []).shape == (0, 3, 64, 80)
    for index in (40, -41):
        with pytest.raises(pinfeed.SampleError, match=f"b_frames.mp4: .*frame {index} .* 40"):
            read_frames(path, [0, index])


def test_a_file_that_is_replaced_gets_a_new_index(tmp_path):
    assert read_info(h264(tmp_path / "a.mp4", count=20)).frame_count == 20
    assert_frames(h264(tmp_path / "a.mp4", count=30, first=9), [29, 0])


def test_a_change_of_size_is_refused_where_it_happens(tmp_path):
    path = joined_with_other_size(tmp_path / "a.ts")
    assert read_frames(path, [39]).shape == (1, 3, 64, 80)
    with pytest.raises(pinfeed.SampleError, match="frame 40 has 96 x 64 pixels"):
        read_frames(path, [40])


@pytest.mark.parametrize(("encoder", "end"), [(h264, 1), (h264, 0.5), (hevc, 0.5)])
def test_damage_is_named_by_its_frame_and_spares_the_other_groups(tmp_path, encoder, end):
    whole = encoder(tmp_path / "whole.mp4", "open-gop=0", size=(160, 128))
    path = damage(whole, 12, tmp_path / "damaged.mp4", end)
    np.testing.assert_array_equal(read_frames(path, [5, 30]), reference(whole)[[5, 30]])
    for index in (12, 17):
        with pytest.raises(pinfeed.SampleError, match="damaged.mp4: frame 12 is damaged"):
            read_frames(path, [index])


def test_a_lost_slice_is_not_filled_with_an_earlier_frame(tmp_path):
    whole = hevc(tmp_path / "whole.mp4", "slices=2:wpp=1:pools=1:bframes=0", size=(160, 128))
    data, (position, _) = bytearray(whole.read_bytes()), packet_places(whole)[9]
    second = position + 4 + int.from_bytes(data[position : position + 4], "big")
    assert data[second + 4] >> 1 < 32
    # The type of filler.
    data[second + 4] = 38 << 1
    (path := tmp_path / "a.mp4").write_bytes(data)
    with pytest.raises(pinfeed.SampleError, match="frame 9 is damaged"):
        read_frames(path, [9])


def test_a_cut_download_gives_the_frames_that_it_has_and_refuses_the_rest(tmp_path):
    whole = h264(tmp_path / "whole.mp4", container_options={"movflags": "faststart"})
    (path := tmp_path / "cut.mp4").write_bytes(
        whole.read_bytes()[: packet_places(whole)[24][0] + 9]
    )
    assert read_info(path).frame_count == 40
    np.testing.assert_array_equal(read_frames(path, [23]), reference(whole)[[23]])
    with pytest.raises(pinfeed.SampleError, match="cut.mp4: frame 30 is damaged: the file ends"):
        read_frames(path, [30])


@pytest.mark.parametrize("name", ["vp9.webm", "b_frames.mkv", "motion_jpeg.avi"])
def test_a_cut_file_without_tables_does_not_pass_for_a_short_one(trap, tmp_path, name):
    data = trap(name).read_bytes()
    (path := tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    np.testing.assert_array_equal(read_frames(path, [2]), reference(trap(name))[[2]])
    with pytest.raises(pinfeed.SampleError, match=r"frame \d+ is damaged: the file ends"):
        read_frames(path, [-1])
    with pytest.raises(pinfeed.SampleError, match="the file ends"):
        next(iter(pinfeed.Loader(pinfeed.video.VideoFolder(path, frames=1), num_workers=0)))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.webm", "libvpx"), ("a.mkv", "mjpeg"), ("a.flv", "flv"), ("a.wmv", "wmv2")],
)
def test_frames_after_a_hole_do_not_move_up(tmp_path, name, codec):
    pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    whole = encode(tmp_path / name, codec, 150, (160, 128), pixels, options={"g": "10", "b": "2M"})
    assert read_info(whole).frame_count == 150
    data = bytearray(whole.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    (path := tmp_path / f"hole{name}").write_bytes(data)
    with pytest.raises(pinfeed.SampleError, match=r"frame \d+ is damaged"):
        read_frames(path, [100])


def test_a_pause_filled_with_sound_is_no_hole(tmp_path):
    source = h264(tmp_path / "a.mp4", times=[33 * n + 2000 * (n >= 24) for n in range(40)])
    with av.open(str(source)) as given, av.open(str(path := tmp_path / "a.mkv"), "w") as file:
        video = file.add_stream_from_template(given.streams.video[0])
        sound = file.add_stream("pcm_s16le", rate=8000, layout="mono")
        for number in range(30):
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 1000), np.int16), "s16", "mono")
            samples.sample_rate, samples.pts = 8000, 1000 * number
            file.mux(sound.encode(samples))
        for packet in (each for each in given.demux() if each.size):
            packet.stream = video
            file.mux(packet)
    assert_frames(path, [-1, 24, 23])


def test_of_two_video_streams_the_default_one_counts(tmp_path):
    parts = h264(tmp_path / "0.mp4", count=3, size=(96, 64)), h264(tmp_path / "1.mp4")
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        sources = [av.open(str(part)) for part in parts]
        streams = [file.add_stream_from_template(each.streams.video[0]) for each in sources]
        streams[1].disposition = av.stream.Disposition.default
        for source, stream in zip(sources, streams, strict=True):
            for packet in (each for each in source.demux() if each.size):
                packet.stream = stream
                file.mux(packet)
            source.close()
    np.testing.assert_array_equal(read_frames(tmp_path / "a.mkv", [30]), reference(parts[1])[[30]])


@pytest.mark.parametrize(
    "name", ["b_frames.mp4", "b_frames.ts", "closed_groups_hevc.mkv", "vp9.webm", "mpeg4.avi"]
)
def test_random_damage_raises_or_gives_the_same_frames_whatever_came_before(trap, tmp_path, name):
    def outcome(path):
        try:
            return read_frames(path, [-1, 0]).tobytes()
        except pinfeed.SampleError as error:
            assert str(error).startswith(f"{path}: ")
            return str(error)

    rng, data = np.random.default_rng(1), trap(name).read_bytes()
    outcomes = set()
    for number in range(40):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(0, len(data), 6)] = rng.integers(0, 256, 6)
        (path := tmp_path / f"{number}{name}").write_bytes(damaged)
        outcomes.add(type(first := outcome(path)))
        read_frames(trap(name), [20])
        assert outcome(path) == first
    assert str in outcomes


def test_what_is_no_video_is_refused_and_a_playlist_is_not_followed(trap, tmp_path):
    (tmp_path / "a.mp4").write_bytes(trap("b_frames.mp4").read_bytes())
    contents = b"", b"<html>Not found</html>", b"ffconcat version 1.0\nfile a.mp4\n"
    for number, content in enumerate(contents):
        (path := tmp_path / f"{number}.mp4").write_bytes(content)
        with pytest.raises(pinfeed.SampleError, match=re.escape(f"{path}: ") + ".*no video"):
            read_info(path)
    with pytest.raises(pinfeed.SampleError, match="missing.mp4"):
        read_info(tmp_path / "missing.mp4")


def test_reading_leaves_no_file_open(trap):
    paths = [trap(name) for name in ("b_frames.mp4", "b_frames.ts", "mpeg4.avi")]
    before = len(os.listdir("/proc/self/fd"))
    for path in paths:
        read_frames(path, [3])
    assert len(os.listdir("/proc/self/fd")) == before


def test_a_folder_without_ffmpeg_is_named(tmp_path):
    code = """
        import pinfeed
        try:
            pinfeed.video.read_info(pinfeed.__file__)
        except pinfeed.Error as error:
            print(type(error).__name__, error)
    """
    said = run_python(code, env=os.environ | {"PINFEED_FFMPEG": str(tmp_path)})
    assert f"Error PINFEED_FFMPEG is {tmp_path}, but no libavformat" in said
    assert "SampleError" not in said
