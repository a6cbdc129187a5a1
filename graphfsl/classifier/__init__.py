"""Classifying the user's own examples."""

from graphfsl.classifier.estimator import FewShotClassifier

__all__ = ["FewShotClassifier"]
