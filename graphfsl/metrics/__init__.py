"""Scores from predictions and true classes."""
