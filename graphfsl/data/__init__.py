"""One `Dataset` type and its readers. NumPy only."""

from graphfsl.data.dataset import SPLITS, Dataset
from graphfsl.data.sources import load_dataset
