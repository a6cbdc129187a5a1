"""The GPU path. Without a GPU, a recorder of operators stands in for CUDA graphs."""

import copy
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from graphfsl import CategoryGraph, EpisodeSampler, Problem, Protocol, evaluate, train
from graphfsl.kernels import compiling
from graphfsl.models import make_method
from graphfsl.models.few_shot import pairwise
from graphfsl.runtime import cuda_graph
from graphfsl.testing import toy_graph
from graphfsl.training import few_shot_data

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
SMALL = {"gnn": {"widths": (8, 8)}, "egnn": {"hidden_channels": 8}}
SMALL["dpgn"] = SMALL["cmgnn"] = SMALL["egnn"]
WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "masked_select", "bincount", "lift_fresh"}


class Recorder(TorchDispatchMode):
    """Keeps each operator with its very tensors, and notes those that make a GPU's host wait."""

    def __init__(self):
        super().__init__()
        self.calls, self.waits = [], []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result, name = operator(*arguments, **(keywords or {})), operator.overloadpacket.__name__
        masked = name.startswith("index") and any(
            getattr(index, "dtype", None) == torch.bool for index in tree_leaves(arguments[1:2])
        )
        unsized = name == "repeat_interleave" and not (keywords or {}).get("output_size")
        if name in WAITING or masked or unsized:
            self.waits.append(name)
        if operator.namespace == "aten":
            self.calls.append((operator, arguments, keywords or {}, result))
        return result

    @torch.no_grad()
    def again(self):
        for operator, arguments, keywords, result in self.calls:
            if not operator.is_view:
                fresh = operator(*arguments, **keywords)
                for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                    if old is not new:
                        old.detach().copy_(new)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Only on a CPU does one_hot check its input, and only there are uploads free."""
    from graphfsl.kernels import devices

    def one_hot(index, classes):
        return (index[..., None] == torch.arange(classes)).long()

    def upload(values, device):
        with torch.utils._python_dispatch._disable_current_modes():
            return torch.as_tensor(values)

    monkeypatch.setattr(torch.nn.functional, "one_hot", one_hot)
    monkeypatch.setattr(devices, "upload", upload)
    monkeypatch.setattr("graphfsl.episodes.construction.upload", upload)


def head(name, transductive, **options):
    torch.manual_seed(0)
    problem = Problem(channels=12, ways=3, shots=2, transductive=transductive, vector_channels=12)
    method = make_method(name, problem, SMALL[name] | options)
    for weight in method.parameters():  # corrections start at zero, which would hide the networks
        weight.data += 0.05 * torch.randn_like(weight)
    return method


def batch_of(toy, name, ragged=False):
    protocol = Protocol(ways=3, shots=2, queries=4, min_queries=1 if ragged else None)
    graph = CategoryGraph(toy.classes).with_vectors("attributes", toy.x[: len(toy.classes)])
    return EpisodeSampler(toy, protocol, graph=graph if name == "cmgnn" else None).sample(3)


HEADS = [("gnn", False), ("gnn", True), ("egnn", False), ("egnn", True), ("dpgn", True)]


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize(("name", "transductive"), [*HEADS, ("cmgnn", True)])
def test_a_step_never_waits_for_the_device(toy, as_on_a_gpu, name, transductive, ragged):
    method, episode = head(name, transductive), batch_of(toy, name, ragged)
    with Recorder() as recorder:
        method.loss(episode).backward()
    assert recorder.calls and not recorder.waits


def test_the_recorder_notices_waiting():
    x = torch.arange(3)
    with Recorder() as recorder:
        x[x > 0].repeat_interleave(x[1:]).sum().item()
    assert recorder.waits == ["index", "repeat_interleave", "_local_scalar_dense"]


@pytest.mark.parametrize(("name", "transductive"), [*HEADS, ("protonet", False)])
def test_replayed_steps_equal_plain_ones(
    toy, make_images, tmp_path, monkeypatch, as_on_a_gpu, name, transductive
):
    replays = []

    def record(work, device):
        with Recorder() as recorder:
            output = work()
        assert not recorder.waits

        def again():
            replays.append(recorder.again())
            return output.clone()

        return output.clone(), again

    data = make_images({f"c{i}": 3 for i in range(9)}, size=8) if name == "protonet" else toy
    sizes = {"ways": 3, "queries": 2, "min_queries": 2, "imbalanced": False, "batch": 2}
    given = {"method": name, "options": SMALL.get(name), "transductive": transductive, **sizes}
    given |= {"steps": 52, "validate_every": 44, "precision": "32", "augment": data is not toy}
    monkeypatch.setattr(few_shot_data, "_VALIDATION_EPISODES", 4)
    scoring = {"episodes": 17, "batch": 2, "precision": "32"}
    monkeypatch.setitem(cuda_graph.RECORDERS, "cpu", lambda work, device: (work(), work))
    plain = train(data, out=tmp_path / "plain", **given)
    expected = evaluate(data, run=plain, **scoring)
    monkeypatch.setitem(cuda_graph.RECORDERS, "cpu", record)
    replayed = train(data, out=tmp_path / "replayed", **given)
    assert len(replays) == 6  # five steps after batch norm settles, and five after validation
    states = (load_file(run.folder / "checkpoint.safetensors") for run in (plain, replayed))
    assert_close(*states, atol=0, rtol=0)
    assert (evaluate(data, run=plain, **scoring).confidence == expected.confidence).all()
    assert len(replays) == 9


@pytest.mark.parametrize(("name", "options"), [("gnn", {"layers": 1}), ("egnn", {"layers": 1})])
def test_compiled_pair_scoring_is_one_graph_and_changes_nothing(toy, monkeypatch, name, options):
    graphs = []
    monkeypatch.setattr(compiling, "BACKEND", lambda graph, _: graphs.append(graph) or graph)
    torch._dynamo.reset()
    method, episode = head(name, name == "egnn", **options).eval(), batch_of(toy, name)
    with torch.no_grad():
        expected = method.predict(episode)
        with compiling.compiling():
            assert_close(method.predict(episode), expected)
    assert len(graphs) == (2 if name == "gnn" else 1)


def test_only_long_gpu_jobs_compile():
    def compiles(device, steps, pace):
        forecast = compiling.Forecast(torch.device(device))
        for step in range(1, steps + 1):
            forecast.note(60 + pace * step, step / steps)  # after a slow start
        return forecast.repays_compiling

    assert compiles("cuda", 2000, 0.1) and not compiles("cuda", 1000, 0.1)
    assert not compiles("cuda", 50, 0.01) and not compiles("cpu", 2000, 10)


def test_episodes_that_are_cut_into_parts_are_not_recorded(toy, tmp_path, monkeypatch):
    run, recorded = train(toy, method="gnn", options=SMALL["gnn"], out=tmp_path, steps=0), []
    monkeypatch.setitem(
        cuda_graph.RECORDERS, "cpu", lambda work, _: (recorded.append(1) or work(), work)
    )
    for most_edges, recordings in ((100, 0), (10**6, 1)):
        monkeypatch.setitem(pairwise._EDGES_AT_ONCE, "cpu", most_edges)
        evaluate(toy, run=run, episodes=7, batch=1, device="cpu")
        assert len(recorded) == recordings


def test_a_failed_recording_returns_to_its_stream(monkeypatch, caplog):
    """torch's own context for recording, around a pretended driver that fails at the end."""
    streams, cuda = ["main"], mock.MagicMock()

    class StreamContext:
        def __init__(self, stream):
            self.stream = stream

        def __enter__(self):
            self.before = streams[-1]
            streams.append(self.stream)

        def __exit__(self, *error):
            streams.append(self.before)

    cuda.stream, cuda.graph = StreamContext, torch.cuda.graph
    cuda.CUDAGraph().capture_end.side_effect = RuntimeError("operation not permitted")
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch._C, "_host_emptyCache", lambda: None, raising=False)
    monkeypatch.setattr(cuda.graph, "default_capture_stream", "unused")
    assert cuda_graph.RECORDERS["cuda"](lambda: 7, "cuda") == (7, None)
    assert streams[-1] == "main" and "operation not permitted" in caplog.text


@needs_gpu
def test_a_failed_recording_leaves_the_gpu_as_it_was(caplog):
    x, stream = torch.ones(3, device="cuda"), torch.cuda.current_stream()
    result, again = cuda_graph.RECORDERS["cuda"](lambda: x * x.sum().item(), x.device)
    assert again is None and result.tolist() == [3, 3, 3] and "without CUDA graphs" in caplog.text
    assert torch.cuda.current_stream() == stream and torch.rand_like(x).max() < 1
    assert cuda_graph.RECORDERS["cuda"](lambda: x + 1, x.device)[1]().tolist() == [2, 2, 2]


@needs_gpu
@pytest.mark.parametrize("name", ["gnn", "egnn", "cmgnn"])
def test_large_inductive_episodes_on_a_gpu(toy, tmp_path, caplog, name):
    given = {"options": SMALL[name], "graph": toy_graph(toy), "ways": 20, "shots": 5, "steps": 0}
    run = train(toy, method=name, out=tmp_path, validate_every=0, **given)
    assert evaluate(toy, run=run, split="all", episodes=48, device="cuda").accuracy > 70
    assert "Going on without" not in caplog.text


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("name", "transductive"), HEADS)
def test_the_gpu_agrees_with_float64(toy, name, transductive, compiled):
    method, episode = head(name, transductive).eval(), batch_of(toy, name)
    exact = copy.deepcopy(method).double().predict(episode.with_x(episode.x.double())).softmax(1)
    method, episode = method.cuda(), episode.cuda()
    fast = cuda_graph.CUDAGraph(
        lambda batch: method.predict(batch).softmax(1), episode.x.device, True
    )
    with torch.no_grad(), compiling.compiling(compiled):
        for _ in range(cuda_graph.REPEATS_BEFORE_RECORDING + 2):
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                assert_close(fast(episode).cpu().double(), exact, atol=0.03, rtol=0)
    assert fast.enabled


@needs_gpu
@pytest.mark.parametrize(("name", "transductive"), HEADS)
def test_training_on_a_gpu(toy, tmp_path, caplog, name, transductive):
    sizes = {"ways": 3, "queries": 3, "min_queries": 3, "imbalanced": False, "steps": 80}
    run = train(toy, method=name, transductive=transductive, out=tmp_path, device="cuda", **sizes)
    on_gpu, on_cpu = (evaluate(toy, run=run, episodes=100, device=d) for d in ("cuda", "cpu"))
    assert on_gpu.accuracy == pytest.approx(on_cpu.accuracy, abs=1) and on_gpu.accuracy > 80
    assert "Going on without" not in caplog.text


@needs_gpu
@pytest.mark.parametrize(("name", "transductive"), HEADS)
def test_a_gpu_step_never_synchronises(toy, name, transductive):
    method, episode = head(name, transductive).cuda(), batch_of(toy, name, ragged=True).cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        method.loss(episode).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(w.grad.isfinite().all() for w in method.parameters() if w.grad is not None)
