"""Files that a Python data set has open when its workers are forked."""

import ctypes
import os
import sys
from contextlib import suppress

import pytest
from support import Made, is_first_time, wait_until
from torch.utils.data import IterableDataset, get_worker_info

import pinfeed


@pytest.fixture
def numbers(tmp_path):
    (tmp_path / "numbers").write_bytes(bytes(range(256)))
    return tmp_path / "numbers"


def test_workers_that_seek_at_once_each_read_their_own_row(numbers, tmp_path, capfd):
    def sample(index):
        file.seek(100 * index)
        (tmp_path / str(index)).touch()
        wait_until((tmp_path / str(1 - index)).exists)
        return file.read(1)[0]

    with numbers.open("rb", buffering=0) as file:
        assert list(pinfeed.DataLoader(Made(2, sample), None, num_workers=2)) == [0, 100]
        assert file.tell() == 0
    assert "offset" not in capfd.readouterr().err


def test_a_replacement_reads_on_from_where_the_buffered_file_stood(numbers, tmp_path):
    def sample(index):
        if index == 2 and is_first_time(tmp_path / "ended"):
            os._exit(1)
        return list(file.read(20))

    with numbers.open("rb", buffering=16) as file:
        file.read(5)
        rows = list(pinfeed.DataLoader(Made(3, sample), None, num_workers=1))
        assert rows == [list(range(5, 25)), list(range(25, 45)), list(range(5, 25))]
        assert file.read() == bytes(range(5, 256))


class Rows(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows())


@pytest.mark.parametrize("init", [None, lambda _: get_worker_info().seed])
def test_a_stream_that_would_give_an_open_files_rows_in_each_worker_raises(numbers, init):
    with numbers.open("rb") as file:
        stream = Rows(lambda: file)
        with pytest.raises(pinfeed.Error, match=f"{numbers}.*same rows"):
            next(iter(pinfeed.DataLoader(stream, None, num_workers=2, worker_init_fn=init)))
        assert b"".join(pinfeed.DataLoader(stream, None, num_workers=1)) == bytes(range(256))


def test_a_stream_may_split_an_open_file_or_open_it_anew(numbers):
    def split():
        info = get_worker_info()
        return file.read()[info.id :: info.num_workers]

    def anew():
        file.close()
        with numbers.open("rb") as own:
            yield from own.read()

    with numbers.open("rb") as file:
        assert list(pinfeed.DataLoader(Rows(split), None, num_workers=2)) == list(range(256))
        assert len(list(pinfeed.DataLoader(Rows(anew), None, num_workers=2))) == 512


def test_seeks_of_several_workers_in_a_writable_file_are_refused(numbers):
    with numbers.open("r+b", buffering=0) as file:
        loader = pinfeed.DataLoader(Made(9, lambda n: file.seek(n + 1)), None, num_workers=2)
        with pytest.raises(pinfeed.WorkerError, match=f"the offset in {numbers} moved"):
            list(loader)


@pytest.mark.parametrize("end", [int, sys.exit, os._exit, ctypes.PyDLL(None).exit])
def test_a_worker_that_ends_does_not_repeat_the_programs_buffered_output(end, tmp_path):
    with (tmp_path / "log").open("w") as log:
        log.write("once")
        with suppress(pinfeed.WorkerError, SystemExit, RuntimeError):
            list(pinfeed.DataLoader(Made(2, end), num_workers=1))
    assert (tmp_path / "log").read_text() == "once"
