"""may_be_caught() reads bytecode. The reference is whether an error raised there gets out."""

import io
import itertools
import textwrap
from contextlib import suppress

import pytest

from pinfeed._callers import LOADER, may_be_caught

BLOCKS = {
    "try": "try:\n{}\nexcept OSError:\n    pass",
    "bare except": "try:\n{}\nexcept:\n    pass",
    "except": "try:\n    1 / 0\nexcept ZeroDivisionError:\n{}",
    "after a try": "try:\n    x = len([])\nexcept OSError:\n    pass\nif x == 0:\n{}",
    "before a try": "if len([]) == 0:\n{}\ntry:\n    len([])\nexcept OSError:\n    pass",
    "with": "with io.BytesIO() as file:\n{}",
    "suppress": "with suppress(OSError):\n{}",
    "loop": "for _ in range(1):\n{}",
    "function": "def inner():\n{}\ninner()",
    "generator": "def inner():\n{}\n    yield\ndef outer():\n    yield from inner()\nlist(outer())",
}
CALLS = ["call()", "[call() for _ in range(1)]", "list(map(lambda _: call(), [1]))"]


def run_in_a_loader(source, call):
    names = {"call": call, "io": io, "suppress": suppress}
    exec(compile("def sample():\n" + textwrap.indent(source, "    "), "data.py", "exec"), names)
    exec(compile("sample()", LOADER + "readers.py", "exec"), names)


def verdict_and_truth(source):
    verdicts = []

    def call():
        verdicts.append(may_be_caught())
        raise OSError

    try:
        run_in_a_loader(source, call)
    except OSError:
        return verdicts, [False]
    return verdicts, [True]


@pytest.mark.parametrize("call", CALLS)
def test_it_tells_whether_nested_blocks_catch_an_error(call):
    for names in itertools.product(BLOCKS, repeat=3):
        source = call
        for name in names:
            source = BLOCKS[name].format(textwrap.indent(source, "    "))
        verdict, truth = verdict_and_truth(source)
        assert verdict == truth, source
