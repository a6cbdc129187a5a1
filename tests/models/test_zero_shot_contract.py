import pytest
import torch

from graphfsl import methods
from graphfsl.models import ESZSL, registry
from graphfsl.testing import ZERO_SHOT_CHECKS, ZeroShotSubject
from graphfsl.training import zero_shot_data

SMALL = {"hidden_channels": 32}
QUICK = SMALL | {"learning_rate": 0.02}
CASES = {
    "eszsl": ("eszsl", {}),
    "kgprop": ("kgprop", {}),
    "clswgan": ("clswgan", QUICK, 300),
    "dgp": ("dgp", QUICK | {"dropout": 0.1}, 200),
    "tgg": ("tgg", SMALL, 16),
    "tgg-lstm": ("tgg", SMALL | {"aggregator": "lstm", "gcn": False}, 8),
    "tgg-pool": ("tgg", SMALL | {"aggregator": "pool"}, 8),
    "dus": ("dus", QUICK, 90),
    "dus-vmf-eszsl": ("dus", QUICK | {"family": "vmf", "expert": "eszsl"}, 50),
}


@pytest.fixture(scope="module", params=CASES)
def subject(request, tmp_path_factory):
    name, *arguments = CASES[request.param]
    return ZeroShotSubject(name, tmp_path_factory.mktemp("contract"), *arguments)


@pytest.mark.parametrize("check", ZERO_SHOT_CHECKS)
def test_method(subject, check):
    ZERO_SHOT_CHECKS[check](subject)


def test_every_zero_shot_method_is_checked():
    assert {name for name, kind in methods().items() if "zero-shot" in kind.traits.tasks} <= {
        *CASES
    }


class Faulty(ESZSL):
    def __init__(self, problem, *, fault: str = ""):
        super().__init__(problem)
        self.fault, self.unsaved = fault, 0

    def stages(self, encoder):
        self.unsaved = int(self.fault == "survives_save_and_load")
        return super().stages(encoder)

    def score(self, x):
        if self.fault == "scores_each_example_alone":
            x = x - x.mean(0)
        if self.fault == "ignores_test_labels":  # stands for anything but the features
            x = torch.randn_like(x)
        return super().score(-x if self.fault == "learns_unseen_classes" else x) + self.unsaved


@pytest.mark.parametrize("check", ZERO_SHOT_CHECKS)
def test_each_check_catches_its_fault(check, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._METHODS, "faulty", Faulty)
    if check == "never_trains_on_test_rows":
        monkeypatch.setattr(zero_shot_data, "is_test_row", lambda data, seed: data.y >= 48)
    with pytest.raises(AssertionError):
        ZERO_SHOT_CHECKS[check](ZeroShotSubject("faulty", tmp_path, {"fault": check}))
