import pytest
import torch

from graphfsl import Method, Traits, methods
from graphfsl.models import registry
from graphfsl.nn.metric import prototype_logits
from graphfsl.testing import CHECKS, Subject, modes

SMALL = {"widths": (32, 32), "hidden_channels": 16}
NARROW = {name: {"hidden_channels": 8} for name in ("egnn", "dpgn", "cmgnn")}  # for speed
NARROW["tim"] = {"steps": 100, "rate": 1e-3}
CASES = {
    f"{name}-{'transductive' if mode else 'inductive'}": (name, mode, NARROW.get(name, {}))
    for name, kind in methods().items()
    if "few-shot" in kind.traits.tasks
    for mode in modes(name)
} | {
    "gnn-published": ("gnn", False, SMALL | {"metric_start": False, "learning_rate": 0.01}, 250),
    "gnn-sparse": ("gnn", True, SMALL | {"neighbours": 6, "unknown_label": "uniform"}),
    "gnn-nearest": ("gnn", False, SMALL | {"active": "nearest"}, 60),
    "gnn-attention": ("gnn", False, SMALL | {"active": "attention"}),
    "egnn-sparse": ("egnn", True, NARROW["egnn"] | {"neighbours": 6}),
    "dpgn-sparse": ("dpgn", True, NARROW["dpgn"] | {"neighbours": 6}),
    "cmgnn-on-dpgn": ("cmgnn", True, NARROW["cmgnn"] | {"host": "dpgn"}),
    "gnn-random": ("gnn", False, SMALL | {"active": "random"}),
}


@pytest.fixture(scope="module", params=CASES)
def subject(request, tmp_path_factory):
    name, *arguments = CASES[request.param]
    return Subject(name, tmp_path_factory.mktemp("contract") / "run", *arguments)


@pytest.mark.parametrize("check", CHECKS)
def test_method(subject, check):
    variant = subject.options.keys() & {"metric_start", "neighbours"}
    if check == "is_fair_to_small_classes" and variant:
        pytest.skip("the published network and sparse graphs count examples")
    if reason := subject.exemption(check):
        pytest.skip(reason)
    CHECKS[check](subject)


@pytest.mark.parametrize("name", methods())
def test_exemptions_name_real_checks(name):
    assert set(methods()[name].traits.exemptions) <= set(CHECKS)


class Faulty(Method):
    """Nearest class mean, with the fault that one check exists to find."""

    traits = Traits()

    def __init__(self, problem, *, fault: str = ""):
        super().__init__(problem)
        self.fault, self.unsaved = fault, 0
        self.scale = torch.nn.Parameter(torch.tensor(0.1))
        self.register_buffer("calls", torch.zeros(1))

    def stages(self, encoder):
        self.unsaved = int(self.fault == "survives_save_and_load")
        return super().stages(encoder)

    def loss(self, episode):
        return super().loss(episode) * (-1 if self.fault == "training_lowers_the_loss" else 1)

    def predict(self, episode, oracle=None):
        logits = prototype_logits(self.scale * episode.x, episode)
        self.calls += self.fault == "prediction_changes_no_state"
        return logits + {
            "learns_a_toy_task": -2 * logits.nan_to_num(),
            "is_fair_to_small_classes": episode.labels.sum(0),
            "ignores_query_labels": episode.answers[:, None],
            "permutes_with_nodes": episode.x[-1, 0],
            "batched_equals_single": episode.x.mean(),
            "ignores_other_queries": episode.x.mean(),
        }.get(self.fault, self.unsaved)


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_catches_its_fault(check, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._METHODS, "faulty", Faulty)
    CHECKS[check](Subject("faulty", tmp_path / "sound"))
    with pytest.raises(AssertionError):
        CHECKS[check](Subject("faulty", tmp_path / "faulty", options={"fault": check}))
