import json

import pytest

MIB = 2**20


@pytest.fixture
def trace(tmp_path):
    """Needs 50 MiB at its peak, and leaves a gap of 30 MiB that its last request does not fit."""
    path = tmp_path / "trace.csv"
    rows = [f"a,0,{30 * MIB},x", f"a,1,{10 * MIB},<b>kept</b>", "f,0,,", f"a,2,{40 * MIB},x"]
    path.write_text("\n".join(["op,id,bytes,tag", *rows]))
    return path


def test_replay_reports_the_peaks_on_a_simulated_gpu(pinfeed, trace):
    roomy = pinfeed.json("replay", trace, "--simulate", "24GiB")
    assert (roomy["peak_requested_bytes"], roomy["peak_reserved_bytes"]) == (50 * MIB, 80 * MIB)
    tight = pinfeed.json("replay", trace, "--simulate", "50MiB")
    assert (tight["peak_reserved_bytes"], tight["retries"]) == (50 * MIB, 1)


def test_replay_reports_the_same_on_a_real_gpu(pinfeed, gpu, trace):
    assert pinfeed.json("replay", trace) == pinfeed.json("replay", trace, "--simulate", "24GiB")


def test_a_replay_that_runs_out_says_why_and_still_writes_its_files(pinfeed, trace, tmp_path):
    page, snapshot = tmp_path / "page.html", tmp_path / "snapshot.json"
    flags = ["--simulate", "60MiB", "--conf", "expandable_segments:False"]
    # Freeing first puts the kept block inside the large segment.
    trace.write_text(f"op,id,bytes,tag\na,0,{30 * MIB}\nf,0\na,1,{10 * MIB},<b>\na,2,{40 * MIB}")
    result = pinfeed("replay", trace, *flags, "--html", page, "--snapshot", snapshot, code=1)
    assert "operation 4 of 4" in result.stderr
    assert "fragmentation: 20 MiB is idle" in result.stderr
    assert "&#60;b&#62;" in page.read_text()
    (segment,) = json.loads(snapshot.read_text())["segments"]
    assert [block["size"] for block in segment["blocks"]] == [10 * MIB, 20 * MIB]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--simulate", "24"], "with its unit"),
        (["--simulate", "1GiB", "--device", "cuda"], "exclude each other"),
        (["--simulate", "1GiB", "--conf", "max_split:32"], "max_split_size_mb"),
    ],
)
def test_replay_refuses_wrong_flags(pinfeed, trace, flags, message):
    assert message in pinfeed("replay", trace, *flags, code=2).stderr


def test_replay_does_not_write_over_its_trace(pinfeed, trace):
    before = trace.read_text()
    pinfeed("replay", trace, "--simulate", "1GiB", "--html", trace, code=2)
    assert trace.read_text() == before
