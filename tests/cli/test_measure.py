"""bench and tune report what they did. No test here depends on how fast that was."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

BRIEF = ("--seconds", 0.05, "--warm-up", 0, "--batch-size", 4, "--image-size", 32)
COMPARE = Path(__file__).parents[2] / "bench/peers/compare.py"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_bench_counts_the_epochs_it_is_asked_for(pinfeed, photos, device, tmp_path):
    trace = tmp_path / "trace.json"
    result = pinfeed.json(
        "bench", photos, *BRIEF, "--device", device, "--epochs", 2, "--trace", trace
    )
    assert result["samples"] == 44
    assert result["samples_per_second"] == pytest.approx(44 / result["seconds"])
    assert 0 <= result["wait_fraction"] <= 1
    assert result["fed_ratio"] is None
    events = json.loads(trace.read_text())["traceEvents"]
    assert sum(event["name"] == "wait" for event in events) == 12


def test_the_stand_in_step_takes_at_least_its_time(pinfeed, photos, device):
    result = pinfeed.json("bench", photos, *BRIEF, "--device", device, "--step-ms", 10)
    assert 0 < result["samples_per_second"] <= 400
    assert 0 < result["step_samples_per_second"] <= 400


def test_tune_keeps_a_given_setting_and_a_file_name_stays_text(pinfeed, tmp_path):
    rows = tmp_path / "<script>&amp;.npy"
    np.save(rows, np.zeros((10, 4)))
    page = tmp_path / "tune.html"
    result = pinfeed.json(
        "tune", rows, *BRIEF[:6], "--device", "cpu", "--num-workers", 1, "--html", page
    )
    assert [row["num_workers"] for row in result["rows"]] == ["auto", 1]
    assert len(result["rows"][0]["trials"]) == 3
    parsed = Page(page)
    assert "polyline" in parsed.tags and "script" not in parsed.tags
    assert f"pinfeed tune: {rows}" in parsed.texts


@pytest.mark.parametrize(
    "flags",
    [
        ("bench", "--step-ms", "nan"),
        ("bench", "--seconds", "0"),
        ("tune", "--workers", "1,,2"),
        ("tune", "--rounds", "0"),
    ],
)
def test_a_wrong_value_names_its_flag(pinfeed, photos, flags):
    assert flags[1] in pinfeed(*flags, photos, code=2).stderr


def test_the_comparison_is_reported_from_saved_figures(tmp_path):
    def saved(name, rows, trials):
        run = {"version": 1, "machine": {"gpu": "G <1>", "cpu": "C", "cores": 4}, "torch": "2"}
        run |= {"batch_size": 8, "photos": 5, "mean_photo_bytes": 9000}
        (tmp_path / name).write_text(json.dumps(run | {"rows": rows, "trials": trials}))
        return tmp_path / name

    first = {
        "pinfeed": [{"rate": 900}, {"rate": 1200}, {"rate": 1140}],
        "nvjpeg-hardware": [{"rate": 200}],
        "pytorch": [{"rate": 10, "workers": 4}],
        "pytorch-more-workers": [{"rate": 20, "workers": 6}],
        "pinfeed-cold": [{"rate": 700}],
        "pytorch-cold": [{"rate": 7}],
    }
    second = {"pinfeed-cold": [{"rate": 800}], "pytorch-cold": [{"error": "<b>|\nno"}]}
    files = [saved("1.json", ["photos", "cold"], first), saved("2.json", ["cold"], second)]
    page = tmp_path / "performance.md"
    page.write_text("before\n<!-- begin measured -->\nold\n<!-- end measured -->\nafter\n")
    command = [sys.executable, COMPARE, "report", *files, "--docs", tmp_path]
    printed = subprocess.check_output(command, text=True)
    assert printed.count("missed") == 1 and "decode only: 5.7, not 10" in printed

    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("after\n") and "\nold\n" not in text
    assert "| 1,140 ±13.2% (3) |" in text and "| 200 | 5.70 |\n" in text
    assert "| PyTorch, 6 workers | 20 | 57 |\n" in text and "missed" not in text
    assert "| 800 | PyTorch | not measured |" in text
    assert "`pytorch-cold` did not run: &lt;b&gt;\\| no." in text
    assert (
        "G <1>, 4 cores of C" in ElementTree.parse(tmp_path / "throughput.svg").getroot().itertext()
    )
