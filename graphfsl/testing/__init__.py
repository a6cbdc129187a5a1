"""The contract that every method must meet, as checks that need no test framework."""

from graphfsl.testing.contract import CHECKS, Subject, modes
from graphfsl.testing.suite import check_method
from graphfsl.testing.toy import toy_dataset, toy_graph
from graphfsl.testing.zero_shot_contract import ZERO_SHOT_CHECKS, ZeroShotSubject
