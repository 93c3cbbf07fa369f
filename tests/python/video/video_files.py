"""Clips with the traps that real files have, and PyAV's frames of them as the reference."""

import functools
import io
import re
from fractions import Fraction

import av
import numpy as np

X264 = {"preset": "veryfast", "threads": "1"}
# Of HEVC and VP9, and no multiple of their blocks.
SMALLEST_FOR_NVDEC = 150, 146


def as_rgb(frame):
    """PyAV keeps its converter, whose threads would hang a later fork from another thread."""
    return frame.to_ndarray(format="rgb24", threads=1)


def picture(number, width, height):
    """It moves, and no two are alike."""
    y, x = np.mgrid[:height, :width]
    waves = [np.sin((x + 2 * number) / 7), np.cos((y - number) / 5), np.sin((x + y + number) / 9)]
    pixels = (127 + 120 * np.stack(waves, -1)).astype(np.uint8)
    pixels[:8, :8] = number * 37 % 256
    return pixels


def encode(
    path,
    codec="libx264",
    count=40,
    size=(80, 64),
    pixels="yuv420p",
    *,
    options=None,
    times=None,
    first=0,
    container=None,
    container_options=None,
    turn=0,
    **tags,
):
    """`times` are in milliseconds. `tags` are attributes of the codec, such as its colorspace."""
    with av.open(str(path), "w", container, options=container_options or {}) as file:
        stream = file.add_stream(codec, rate=30, options=options or {})
        usual = {"width": size[0], "height": size[1], "pix_fmt": pixels, "thread_count": 1}
        for name, value in (usual | tags).items():
            setattr(stream.codec_context, name, value)
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(turn)
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(picture(first + number, *size), "rgb24")
            frame.pts = times[number] if times else number
            frame.time_base = Fraction(1, 1000 if times else 30)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def h264(path, settings="", **arguments):
    options = X264 | {"x264-params": f"keyint=12:scenecut=0:bframes=3:b-adapt=0:{settings}"}
    return encode(path, options=options, **arguments)


def hevc(path, settings="", size=SMALLEST_FOR_NVDEC, **arguments):
    usual = "log-level=none:pools=none:frame-threads=1:keyint=12:scenecut=0:b-adapt=0"
    options = {"preset": "ultrafast", "x265-params": f"{usual}:{settings}"}
    return encode(path, "libx265", size=size, options=options, **arguments)


def vp9(path, size=SMALLEST_FOR_NVDEC, **arguments):
    options = {"g": "16", "auto-alt-ref": "1", "lag-in-frames": "12", "cpu-used": "5"}
    return encode(path, "libvpx-vp9", size=size, options=options, **arguments)


def remux(path, sources, change=lambda packets: packets, container=None, **options):
    """`change` takes all packets, and returns those to write."""
    files = [av.open(str(source)) for source in sources]
    packets = [packet for file in files for packet in file.demux(video=0) if packet.size]
    with av.open(str(path), "w", container, options=options) as out:
        stream = out.add_stream_from_template(files[0].streams.video[0])
        for packet in change(packets):
            packet.stream = stream
            out.mux(packet)
    for file in files:
        file.close()
    return path


def _beside(path, name="source.mp4"):
    return path.with_name(f"{path.stem}-{name}")


def _shifted(packets, frames):
    step = sorted(packet.pts for packet in packets)[1] - min(packet.pts for packet in packets)
    for packet in packets:
        packet.pts, packet.dts = packet.pts + frames * step, packet.dts + frames * step
    return packets


def _in_order_of_decoding(packets):
    for packet, time in zip(packets, sorted(packet.pts for packet in packets), strict=True):
        packet.pts = packet.dts = time
    return packets


def _all_called_key_frames(packets):
    for packet in packets:
        packet.is_keyframe = True
    return packets


def _from_second_key_frame(packets):
    return packets[[number for number, each in enumerate(packets) if each.is_keyframe][1] :]


def _remuxed(change, encoder=h264, settings=""):
    return lambda path: remux(path, [encoder(_beside(path), settings)], change)


def _joined_streams(path, **second):
    parts = h264(_beside(path, "1.ts")), h264(_beside(path, "2.ts"), first=50, **second)
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def _joined_in_mp4(path, **second):
    """The second part has other settings, which its key frames carry."""
    parts = [
        h264(_beside(path, "1.ts")),
        h264(_beside(path, "2.ts"), "cabac=0:ref=1", first=50, **second),
    ]
    return remux(path, parts, lambda packets: packets[:40] + _shifted(packets[40:], 40))


def _joined_with_settings_once(path, second):
    """Only the second part's first packet says that its settings are others."""
    parts = [
        h264(_beside(path, f"{number}.mp4"), f"open-gop=1:{settings}", first=50 * number)
        for number, settings in enumerate(["", second])
    ]
    with av.open(str(parts[1])) as file:
        box = file.streams.video[0].codec_context.extradata
    end = 8 + int.from_bytes(box[6:8], "big")
    units = box[8:end], box[end + 3 :][: int.from_bytes(box[end + 1 : end + 3], "big")]

    def join(packets):
        old = _shifted(packets[40:], 40)[0]
        new = av.Packet(
            b"".join(len(unit).to_bytes(4, "big") + unit for unit in units) + bytes(old)
        )
        new.pts, new.dts, new.time_base, new.is_keyframe = old.pts, old.dts, old.time_base, True
        return [*packets[:40], new, *packets[41:]]

    return remux(path, parts, join)


def _overlapping(packets):
    """The times of the third group and after are early by a frame and a half."""
    step = packets[1].dts - packets[0].dts
    for number, packet in enumerate(packets):
        packet.pts += 4 * step - (3 * step // 2 if number >= 24 else 0)
    return packets


def _claiming_more_frames(path):
    data = bytearray(encode(path, "mpeg4").read_bytes())
    for chunk, offset in ((b"avih", 24), (b"strh", 40)):
        at = data.index(chunk) + offset
        data[at : at + 4] = (500).to_bytes(4, "little")
    path.write_bytes(data)
    return path


def _from_xvid(path):
    """Only its first packet has headers. They name an encoder for which FFmpeg rounds otherwise."""
    data = encode(path, "mpeg4", options={"g": "12"}).read_bytes()
    headers, name = re.search(b"\0\0\1\xb0.*?(Lavc[0-9.]+)", data, re.S).group(0, 1)
    before, *others = data.split(headers)
    first = headers.replace(name, b"XviD0050".ljust(len(name)))
    path.write_bytes(before + first + bytes(len(headers)).join(others))
    return path


def _with_sound(path):
    with av.open(str(h264(_beside(path)))) as source, av.open(str(path), "w") as file:
        sound = file.add_stream("aac", rate=8000, layout="mono")
        video = file.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(each for each in source.demux() if each.size):
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 256), "f"), "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 256 * number
            packet.stream = video
            file.mux([*sound.encode(samples), packet])
    return path


UNEVEN_TIMES = np.cumsum([0, *np.random.default_rng(0).integers(5, 200, 39)]).tolist()
P = functools.partial
# By file name.
TRAPS = {
    "b_frames.mp4": h264,
    "b_frames.mkv": h264,
    "b_frames.flv": h264,
    "b_frames.ts": h264,
    "without_times.avi": h264,
    "without_container.h264": h264,
    "without_b_frames.mp4": P(h264, settings="bframes=0"),
    "open_groups.mp4": P(h264, settings="open-gop=1"),
    "intra_refresh.mp4": P(h264, settings="intra-refresh=1:bframes=0"),
    "interlaced.mp4": P(h264, settings="interlaced=1"),
    "interlaced_ten_bits.mp4": P(h264, settings="interlaced=1", pixels="yuv420p10le"),
    "fragments.mp4": P(h264, container_options={"movflags": "frag_keyframe+empty_moov"}),
    "with_sound.mp4": _with_sound,
    "with_sound.mkv": _with_sound,
    "one_frame.mp4": P(h264, count=1),
    "tiny.mp4": P(h264, size=(18, 10)),
    "cropped_blocks.mp4": P(h264, size=(90, 54)),
    "variable_rate.mp4": P(h264, times=UNEVEN_TIMES),
    "variable_rate.webm": P(vp9, times=UNEVEN_TIMES),
    "edit_list.mp4": _remuxed(P(_shifted, frames=-5)),
    "edit_list_past_a_key_frame.mp4": _remuxed(P(_shifted, frames=-17)),
    "late_start.mp4": _remuxed(P(_shifted, frames=90)),
    "times_of_decoding.mp4": _remuxed(_in_order_of_decoding),
    "false_key_frames.mp4": _remuxed(_all_called_key_frames),
    "false_key_frames_hevc.mp4": _remuxed(_all_called_key_frames, hevc),
    "cut_between_key_frames.ts": _remuxed(lambda packets: packets[5:]),
    "cut_in_open_group.mkv": _remuxed(_from_second_key_frame, h264, "open-gop=1"),
    "cut_in_open_group_hevc.mkv": _remuxed(_from_second_key_frame, hevc),
    "edit_list_in_open_group.mp4": _remuxed(
        lambda packets: _shifted(_from_second_key_frame(packets), -14), h264, "open-gop=1:keyint=14"
    ),
    "joined_with_overlap.mp4": _remuxed(_overlapping),
    "joined.ts": _joined_streams,
    "joined.mp4": _joined_in_mp4,
    "joined_with_other_colours.mp4": P(_joined_in_mp4, colorspace=1, color_range=2),
    "joined_with_other_colours.ts": P(_joined_streams, colorspace=1),
    "joined_with_another_coder.mp4": P(_joined_with_settings_once, second="cabac=0"),
    "joined_with_another_quality.mp4": P(_joined_with_settings_once, second="crf=35"),
    "joined_with_another_matrix.mkv": P(_joined_with_settings_once, second="colormatrix=bt709"),
    "wrong_count.avi": _claiming_more_frames,
    "turned_left.mp4": P(h264, turn=90),
    "turned_right.mp4": P(h264, turn=-90),
    "upside_down.mp4": P(h264, turn=180),
    "bt709.mp4": P(h264, colorspace=1),
    "bt709_full.mp4": P(h264, colorspace=1, color_range=2),
    "bt601_full.mp4": P(h264, color_range=2),
    "bt2020.mp4": P(h264, colorspace=9),
    "bt2020_full.webm": P(vp9, colorspace=9, color_range=2),
    "smpte240.mp4": P(h264, colorspace=7),
    "ten_bits.mp4": P(h264, pixels="yuv420p10le"),
    "422.mp4": P(h264, pixels="yuv422p"),
    "444.mp4": P(h264, pixels="yuv444p"),
    "grey.mkv": P(encode, codec="ffv1", pixels="gray"),
    "open_groups_hevc.mp4": hevc,
    "closed_groups_hevc.mkv": P(hevc, settings="open-gop=0"),
    "layers_hevc.mp4": P(hevc, settings="temporal-layers=3"),
    "vp9.webm": vp9,
    "odd_width.webm": P(vp9, size=(151, 146)),
    "odd_height.webm": P(vp9, size=(81, 63)),
    "vp8.webm": P(encode, codec="libvpx", options={"g": "12", "auto-alt-ref": "1"}),
    "av1.mp4": P(encode, codec="libsvtav1", options={"g": "8", "preset": "12"}),
    "mpeg4.avi": P(encode, codec="mpeg4", options={"bf": "2", "g": "12"}),
    "mpeg4_without_b_frames.avi": P(encode, codec="mpeg4", options={"g": "12"}),
    "mpeg4_without_b_frames.mp4": P(encode, codec="mpeg4", options={"g": "12"}),
    "mpeg4_from_xvid.avi": _from_xvid,
    "mpeg2.mpg": P(encode, codec="mpeg2video", options={"bf": "2", "g": "12"}),
    "motion_jpeg.avi": P(encode, codec="mjpeg", pixels="yuvj420p"),
}
joined_with_other_size = P(_joined_streams, size=(96, 64))


@functools.cache
def reference(path):
    """Frames, channels, height and width. Turned as torchcodec does."""
    with av.open(io.BytesIO(path.read_bytes())) as file:
        frames = [
            np.rot90(as_rgb(frame), round(frame.rotation / 90)) for frame in file.decode(video=0)
        ]
    return np.stack(frames).transpose(0, 3, 1, 2)


def packet_places(path):
    """The position and size of each frame's data in an MP4, in the order of display."""
    with av.open(str(path)) as file:
        packets = sorted((each for each in file.demux(video=0) if each.size), key=lambda p: p.pts)
        return [(packet.pos, packet.size) for packet in packets]


def damage(path, frame, to, end=1.0):
    """Zeros from a third of that frame's data up to `end`."""
    data, (position, size) = bytearray(path.read_bytes()), packet_places(path)[frame]
    first, last = position + size // 3, position + int(size * end)
    data[first:last] = bytes(last - first)
    to.write_bytes(data)
    return to
