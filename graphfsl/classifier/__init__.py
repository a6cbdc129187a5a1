"""Classifying the user's own examples."""

from graphfsl.classifier.estimator import FewShotClassifier
from graphfsl.classifier.zero_shot import ZeroShotClassifier
