"""The standard benchmarks and tables of images, on files generated in their upstream layouts."""

import shutil
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from graphfsl import InputError, build_graph, evaluate, load_dataset
from graphfsl.classifier.examples import find_examples
from graphfsl.data import cifar
from knowledge.common.download import Download

HELD_OUT = " ".join(cifar.FEW_SHOT_SPLIT.values()).split()
NAMES = sorted(HELD_OUT + [f"thing_{number}" for number in range(64)])


def split_sizes(data):
    return [len(data.class_ids(split)) for split in ("train", "val", "test")]


def packed(folder, path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(folder, folder.name)
    return path


@pytest.fixture
def cifar_root(tmp_path):
    folder = tmp_path / "cifar-100-binary"
    folder.mkdir()
    (folder / "fine_label_names.txt").write_text("\n".join(NAMES) + "\n")
    (folder / "coarse_label_names.txt").write_text("".join(f"group_{n}\n" for n in range(20)))
    records = np.zeros((100, 3074), np.uint8)
    records[:, 0], records[:, 1] = np.arange(100) % 20, np.arange(100)
    records[:, 2 + 1024 + 32 * 3 + 7] = 200  # green, row 3, column 7
    for name in ("train.bin", "test.bin"):
        records.tofile(folder / name)
    return tmp_path


def test_cifar_fs_and_fc100(cifar_root, tmp_path_factory, monkeypatch):
    few_shot, fc100 = (load_dataset(name, root=cifar_root) for name in ("cifar-fs", "fc100"))
    assert split_sizes(few_shot) == [64, 16, 20] and split_sizes(fc100) == [60, 20, 20]
    assert few_shot.class_split[NAMES.index("otter")] == "val"
    assert set(fc100.class_ids("test") % 20) == {0, 7, 12, 14}
    assert fc100.hierarchy[21] == (NAMES[21], "group_1") and fc100.test.sum() == 100
    assert np.argwhere(few_shot.x[0]).tolist() == [[3, 7, 1]]
    assert load_dataset("fc100", root=cifar_root, image_size=16).x.shape == (200, 16, 16, 3)

    other = tmp_path_factory.mktemp("packed")
    archive = packed(cifar_root / "cifar-100-binary", other / cifar.ARCHIVE.name)
    monkeypatch.setattr(Download, "fetch", lambda self: archive)
    for root in (other, None):
        assert np.array_equal(load_dataset("cifar-fs", root=root).x, few_shot.x)
    assert evaluate("fc100", root=other, method="protonet", queries=1, episodes=2).accuracy == 20


def test_damaged_cifar_files_are_named(cifar_root, tmp_path_factory):
    other = tmp_path_factory.mktemp("packed")
    with pytest.raises(InputError, match=r"lacks cifar-100-binary\.tar\.gz.*pickle"):
        load_dataset("fc100", root=other)
    archive = packed(cifar_root / "cifar-100-binary", other / cifar.ARCHIVE.name)
    for path, root in ((archive, other), (cifar_root / "cifar-100-binary/test.bin", cifar_root)):
        path.write_bytes(path.read_bytes()[:900])
        with pytest.raises(InputError, match=path.name):
            load_dataset("fc100", root=root)


def test_cifar_fs_in_its_authors_layout(make_images, tmp_path):
    make_images(dict.fromkeys(NAMES, 1), "cifar100/data")
    (tmp_path / "cifar100/splits/bertinetto").mkdir(parents=True)
    assert split_sizes(load_dataset("cifar-fs", root=tmp_path)) == [64, 16, 20]


def test_cifar_fs_has_the_split_of_the_reference_features(real_data):
    data = load_dataset(real_data / "cifar100" / "cifar100-dinov2s.npz")
    for split, names in cifar.FEW_SHOT_SPLIT.items():
        assert [data.classes[i] for i in data.class_ids(split)] == names.split()


def test_mini_imagenet(tmp_path):
    (tmp_path / "images").mkdir()
    for number, split in enumerate(("train", "val", "test")):
        names = [f"n0{number}53282900000{image:03}.jpg" for image in (5, 6)]
        for name in names:
            Image.new("RGB", (120, 90)).save(tmp_path / "images" / name)
        rows = "".join(f"{name},{name[:9]}\n" for name in names)
        (tmp_path / f"{split}.csv").write_text("filename,label\n" + rows)
    data = load_dataset("mini-imagenet", root=tmp_path)
    assert data.classes == ["n00532829", "n01532829", "n02532829"]
    assert data.class_split == ["train", "val", "test"] and data.x.shape == (6, 84, 84, 3)
    with pytest.raises(InputError, match=r"`root`.*train\.csv"):
        load_dataset("mini-imagenet")


def test_cub(make_images, tmp_path):
    names = [f"00{number}.Bird_{number}" for number in range(1, 6)]
    folder = make_images(dict.fromkeys(names, 2), "CUB_200_2011/images").parent
    images = [(name, image) for name in names for image in (0, 1)]
    lists = {
        "classes": names,
        "images": [f"{name}/{image}.png" for name, image in images],
        "image_class_labels": [names.index(name) + 1 for name, _ in images],
        "train_test_split": [image for _, image in images],
    }
    for name, values in lists.items():
        lines = [f"{number} {value}\n" for number, value in enumerate(values, 1)]
        (folder / f"{name}.txt").write_text("".join(lines[:: -1 if "_" in name else 1]))
    (folder / "attributes").mkdir()
    np.savetxt(folder / "attributes/class_attribute_labels_continuous.txt", 50 * np.eye(5, 7))
    (tmp_path / "packed").mkdir()
    packed(folder, tmp_path / "packed/CUB_200_2011.tgz")
    for root in (tmp_path, folder, tmp_path / "packed"):
        data = load_dataset("cub", root=root)
        assert data.class_split == ["train", "val", "train", "test", "train"]
        assert data.y.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4] and data.test[::2].all()
        assert data.attributes[3, 3] == 50 and data.test.sum() == 5
        assert np.array_equal(data.x[7], Image.open(folder / "images" / names[3] / "1.png"))


def test_awa2_joins_its_attributes_by_name(make_images, tmp_path):
    names = ["zebra", "grizzly+bear", "otter"]
    folder = make_images(dict.fromkeys(names, 1), "Animals_with_Attributes2/JPEGImages").parent
    for file, lines in (("classes", names), ("predicates", ["black", "swims"])):
        (folder / f"{file}.txt").write_text(
            "".join(f"{i:6}\t{x}\n" for i, x in enumerate(lines, 1))
        )
    (folder / "testclasses.txt").write_text("otter\n")
    np.savetxt(folder / "predicate-matrix-continuous.txt", [[80, 0], [40, 5], [30, 90]])
    data = load_dataset("awa2", root=tmp_path)
    assert dict(zip(data.classes, data.attributes[:, 1], strict=True))["otter"] == 90
    assert data.class_split == ["train", "test", "train"] and data.attribute_names[1] == "swims"
    with pytest.raises(InputError, match=r"AwA2-data\.zip"):
        load_dataset("awa2")


def test_a_folder_named_like_a_benchmark_is_that_folder(make_images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_images({"bear": 1, "lion": 1}, "cub")
    assert load_dataset("cub").classes == ["bear", "lion"]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "my photos").mkdir()
    for number in range(3):
        Image.new("L", (9, 9), number).save(folder / "my photos" / f"{number}.png")
    return folder


@given(
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    above=st.sampled_from(["", "\ufeff", "Photos from May\n\n"]),
    header=st.sampled_from(["path label split", "FILE Class Split", "Image_Path Category SPLIT"]),
    slash=st.sampled_from("/\\"),
)
def test_a_table_of_paths_and_labels(pictures, separator, newline, above, header, slash):
    cells = [("=é", "Training"), ("cat", "test"), ("=e\u0301\u00a0", "train")]
    rows = [header.split(), *([f"my photos{slash}{n}.png", *row] for n, row in enumerate(cells))]
    text = above + newline.join(map(separator.join, rows))
    (pictures / "labels.csv").write_bytes(text.encode())
    data = load_dataset(pictures / "labels.csv")
    assert (data.classes, data.class_split) == (["=é", "cat"], ["train", "test"])
    assert data.y.tolist() == [0, 1, 0] and data.x[:, 0, 0, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("path,label\n0.png,a\n0.png,b", r"line 3: 0\.png is listed twice"),
        ("path,label\n0.png,a\n7.png,b", r"line 3: there is no .*7\.png"),
        ("path,label\n0.png,cat\n1.png,Cat", "Cat and cat"),
        ("path,label\n0.png,a\n1.png,", "line 3: label is empty"),
        ("path,label,split\n0.png,a,novel", "line 2: split is 'novel'"),
        ("file,name,category\n0.png,first,a", "two columns that may hold the class"),
        ("0.png,a,x\n1.png,b,y", "columns are: 1, 2, 3. Name the two"),
    ],
)
def test_an_unclear_table_is_refused(pictures, tmp_path, rows, message):
    (tmp_path / "labels.csv").write_text(rows)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "labels.csv", root=pictures / "my photos")


def test_a_table_names_the_classes_of_a_graph(pictures, tmp_path):
    shutil.copytree(pictures / "my photos", tmp_path, dirs_exist_ok=True)
    (tmp_path / "labels.csv").write_text("path,class\n0.png,a\n1.png,b\n2.png,a")
    assert build_graph(tmp_path / "labels.csv", allow_bare=True).names == ["a", "b"]
    (tmp_path / "classes.csv").write_text("name,image\ncat,elsewhere.png\ndog,")
    assert build_graph(tmp_path / "classes.csv", allow_bare=True).names == ["cat", "dog"]
    assert find_examples([tmp_path / "labels.csv"]).x[:, 0, 0, 0].tolist() == [0, 1, 2]
