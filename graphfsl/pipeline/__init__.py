"""A fitted model: encoder, method, graph and base classes. And its files."""

from graphfsl.pipeline.inputs import DataLike, Inputs
from graphfsl.pipeline.pipeline import Pipeline
from graphfsl.pipeline.rows import encode_rows
from graphfsl.pipeline.run import Run
