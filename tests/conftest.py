import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHFSL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that docs/development.md describes."""
    if not os.environ.get("GRAPHFSL_TEST_DATA"):
        pytest.skip("GRAPHFSL_TEST_DATA is not set")
    return Path(os.environ["GRAPHFSL_TEST_DATA"])


@pytest.fixture(scope="session")
def toy():
    from graphfsl.testing import toy_dataset

    return toy_dataset()


@pytest.fixture(scope="session")
def toy_file(toy, tmp_path_factory):
    path = tmp_path_factory.mktemp("features") / "toy.npz"
    np.savez(path, x=toy.x, y=toy.y, classes=toy.classes, class_split=toy.class_split)
    return path


@pytest.fixture
def make_images(tmp_path):
    """Write {folder: count} as noisy copies of one random pattern per folder."""

    def make(counts, root="images", size=12):
        random = np.random.default_rng(0)
        for folder, count in counts.items():
            (tmp_path / root / folder).mkdir(parents=True, exist_ok=True)
            pattern = random.integers(0, 200, (size, size, 3))
            for number in range(count):
                pixels = (pattern + random.integers(0, 55, pattern.shape)).astype(np.uint8)
                Image.fromarray(pixels).save(tmp_path / root / folder / f"{number}.png")
        return tmp_path / root

    return make


class Command:
    """Runs the command line in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments, succeeds=True):
        from graphfsl.cli import main

        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        output = self.capsys.readouterr()
        assert (not stop.value.code) == succeeds, output
        return output

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").out)

    def error(self, *arguments):
        output = self(*arguments, succeeds=False)
        assert not output.out
        return output.err


@pytest.fixture
def cli(capsys):
    return Command(capsys)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A local Hugging Face folder with a small, random DINOv2."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("encoder")
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 14}
    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(**sizes, image_size=28, initializer_range=0.3)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"crop_size": {"height": 28, "width": 28}}')
    return str(folder)


@pytest.fixture(scope="session")
def families():
    """Classes that lie near their family's centre, and the graph that says which family."""
    from graphfsl import CategoryGraph, Concept, Dataset, Edge

    random, names = np.random.default_rng(0), [f"c{i}" for i in range(60)]
    means = random.normal(size=(10, 48))[np.arange(60) % 10] + 0.6 * random.normal(size=(60, 48))
    y = np.arange(60).repeat(25)
    x = means[y] + 2.2 * random.normal(size=(len(y), 48))
    data = Dataset(x, y, names, ["train"] * 40 + ["val"] * 10 + ["test"] * 10)
    edges = [Edge(name, f"f{i % 10}", "IsA", 1, "edges") for i, name in enumerate(names)]
    return data, CategoryGraph(names, [Concept(f"f{i}", f"family {i}") for i in range(10)], edges)
