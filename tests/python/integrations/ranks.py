"""One launch of two ranks runs all of a file's scenarios, since their imports take so long."""

import logging
import os
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

import torch
from support import OFFLINE


def launch(script, folder, is_thorough, starts_its_own_ranks=False, count=2):
    """The ranks' output, in which each scenario that passed on all has a line."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    environment = os.environ | OFFLINE | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    environment |= {
        "GLOO_SOCKET_IFNAME": "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }
    command = [sys.executable, script, folder, *(["thorough"] if is_thorough else [])]
    variables = [{}]
    if not starts_its_own_ranks:
        sizes = {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
        variables = [sizes | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01234"[:count]]
    with tempfile.TemporaryFile("a+") as log:
        options = {"stdout": log, "stderr": log, "cwd": folder}
        ranks = [subprocess.Popen(command, env=environment | own, **options) for own in variables]
        try:
            for rank in ranks:
                rank.wait(3000 if is_thorough else 600)
        finally:
            for rank in ranks:
                rank.kill()
        log.seek(0)
        return log.read()


@contextmanager
def messages():
    texts, handler = [], logging.Handler()
    handler.emit = lambda record: texts.append(record.getMessage())
    logging.getLogger("pinfeed").addHandler(handler)
    try:
        yield texts
    finally:
        logging.getLogger("pinfeed").removeHandler(handler)


def gather(value):
    if not torch.distributed.is_initialized():
        return [value]
    values = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values


def run_scenarios(scenarios):
    """A failure ends this process, and so the other rank's next collective."""
    for scenario in scenarios:
        folder = Path(sys.argv[1], scenario.__name__)
        folder.mkdir(exist_ok=True)
        try:
            scenario(folder, "thorough" in sys.argv)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        gather(None)
        print(f"passed: {scenario.__name__}", flush=True)
