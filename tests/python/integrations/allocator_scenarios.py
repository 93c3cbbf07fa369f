"""Run by test_gpu.py in a new process, since an allocator is chosen once: ALLOCATOR SCENARIO."""

import json
import os
import sys

import pytest
import torch
from torch import nn

import pinfeed

MIB = 1 << 20


def train():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(256, 4, batch_first=True)
    model = nn.Sequential(nn.Embedding(100, 256), nn.TransformerEncoder(layer, 3)).cuda()
    head = nn.Conv1d(256, 100, 3, padding=1).cuda()
    optimizer = torch.optim.Adam([*model.parameters(), *head.parameters()], 1e-3)
    batches = [torch.randint(100, (8 + step % 23, 16 + 37 * step % 400)) for step in range(40)]
    losses = []
    for tokens in pinfeed.DataLoader(batches, None, num_workers=2, device="cuda"):
        logits = head(model(tokens).transpose(1, 2)).transpose(1, 2)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    ours = torch.cuda.get_allocator_backend() == "pluggable"
    return {
        "losses": losses,
        "peak": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
        "our allocations": pinfeed.memory_stats()["allocation.all.allocated"] if ours else 0,
    }


def check_statistics():
    block = torch.empty(100 * MIB, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_allocated() == 100 * MIB
    assert torch.accelerator.memory_allocated() == 100 * MIB
    assert pinfeed.memory_stats()["allocated_bytes.all.current"] == 100 * MIB
    assert "102400 KiB" in torch.cuda.memory_summary()
    assert sum(part["total_size"] for part in torch.cuda.memory_snapshot()) >= 100 * MIB
    del block
    assert torch.cuda.max_memory_allocated() == 100 * MIB <= torch.cuda.memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.empty_cache()
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_reserved() == 0

    torch.cuda.memory._record_memory_history()
    torch.empty(5, device="cuda")
    assert "alloc" in [
        event["action"] for event in torch.cuda.memory._snapshot()["device_traces"][0]
    ]
    torch.cuda.memory._record_memory_history(None)


def check_record_stream():
    side, ones = torch.cuda.Stream(), torch.ones(8 * MIB, device="cuda")
    ones.sum().item()
    with torch.cuda.stream(side):
        torch.cuda._sleep(500_000_000)
        total = ones.sum()
    ones.record_stream(side)
    address = ones.data_ptr()
    del ones
    assert torch.zeros(8 * MIB, device="cuda").data_ptr() != address
    torch.cuda.synchronize()
    assert total.item() == 8 * MIB


def check_graph():
    source, graph = torch.ones(8 * MIB, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = (source * 2) + 1
    torch.cuda.empty_cache()
    others = [torch.zeros(8 * MIB, device="cuda") for _ in range(4)]
    source.fill_(5)
    graph.replay()
    assert result.unique().tolist() == [11] and not any(other.any() for other in others)
    del source, graph, result, others
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= 4 * MIB


def check_limits():
    torch.cuda.set_per_process_memory_fraction(0.01)
    assert torch.cuda.get_per_process_memory_fraction() == 0.01
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory.*tried to allocate"):
        torch.empty(torch.cuda.mem_get_info()[1] // 10, dtype=torch.uint8, device="cuda")
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.ones(3, device="cuda").sum().item() == 3


def check_cudnn_search():
    torch.backends.cudnn.benchmark = True
    images, weights = torch.ones(2, 3, 9, 9, device="cuda"), torch.ones(4, 3, 3, 3, device="cuda")
    assert nn.functional.conv2d(images, weights).unique().tolist() == [27]


def check_cudnn_retry():
    """cuDNN's first choice for this layer wants a workspace as large as the images."""
    torch.backends.cudnn.allow_tf32 = True
    images = torch.ones(64, 64, 128, 128, device="cuda")
    weights = torch.ones(64, 64, 3, 3, device="cuda")
    room = 2 * images.nbytes + 32 * MIB
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    result = nn.functional.conv2d(images, weights)
    assert torch.cuda.memory_stats()["num_ooms"] > 0, "no workspace was refused"
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert result.min().item() == result.max().item() == 64 * 9


def check_copies():
    assert torch.arange(5, device="cuda").clone().tolist() == [0, 1, 2, 3, 4]
    if torch.cuda.device_count() > 1:
        assert torch.arange(5, device="cuda:0").to("cuda:1").tolist() == [0, 1, 2, 3, 4]


def check_compiled_training():
    """The second head comes late, so its graphs are recorded after others were replayed."""

    def losses_of(prepare):
        torch.manual_seed(0)
        body = nn.Sequential(nn.Linear(64, 256), nn.BatchNorm1d(256), nn.ReLU()).cuda()
        heads = [nn.Linear(256, 1).cuda() for _ in range(2)]
        optimizer = torch.optim.SGD(nn.ModuleList([body, *heads]).parameters(), 0.01)
        forward, losses = prepare(body), []
        finishes = [prepare(lambda x: heads[0](x)), prepare(lambda x: heads[1](x) * 2)]
        for step in range(60):
            torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            inputs = torch.randn(128, 64, device="cuda")
            finish = finishes[step > 20 and step % 2]
            loss = (finish(forward(inputs)) - inputs[:, :1]).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return [*losses, body[1].running_var.sum().item()]

    replays, replay = [], torch.cuda.CUDAGraph.replay
    torch.cuda.CUDAGraph.replay = lambda graph: replays.append(replay(graph))
    compiled = losses_of(lambda model: torch.compile(model, mode="reduce-overhead"))
    eager = losses_of(lambda model: model)
    assert compiled == pytest.approx(eager, rel=1e-3), (compiled, eager)
    assert compiled[20] < compiled[0] / 2 and len(replays) >= 200, (compiled, len(replays))
    assert torch._inductor.cudagraph_trees.get_manager(0).debug_checkpointing_counter > 0


def check_plain_hooks():
    """Run without a compiler."""
    with pytest.raises(RuntimeError, match="CUDA out of memory") as raised:
        torch.empty(1 << 45, dtype=torch.uint8, device="cuda")
    assert raised.type is RuntimeError
    check_graph()


if sys.argv[1] == "pinfeed":
    pinfeed.use_as_torch_allocator()
print(json.dumps(globals()[sys.argv[2]]()))
