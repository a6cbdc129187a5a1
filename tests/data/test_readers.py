import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from graphfsl import Dataset, InputError, load_dataset
from graphfsl.data import glyphs
from graphfsl.data.images import ImageFile
from graphfsl.data.splits import random_class_split

GOOD = {"x": np.eye(3), "y": np.array([0, 1, 1]), "classes": np.array(["a", "b"])}


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_feature_file(tmp_path, dtype):
    np.savez(
        tmp_path / "f.npz", **GOOD | {"x": -np.eye(3, dtype=dtype)}, class_split=["Train", "test"]
    )
    data = load_dataset(tmp_path / "f.npz")
    assert data.x.dtype == np.float32
    assert np.array_equal(data.x, -np.eye(3))
    assert data.rows_of(data.class_ids("test")).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.diag([1, np.nan, 1])}, r"NaN.*row 1.*'b'"),
        ({"x": np.eye(2)}, "x has 2 rows and y has 3"),
        ({"y": np.array([1, 2, 2])}, "need 0 to 1"),
        ({"classes": np.array(["a", "a"])}, "repeat: a"),
        ({"classes": np.array(["a", "b"], object)}, "no Python objects"),
        ({"class_split": ["train", "novel"]}, "holds novel"),
        ({"format_version": 99}, "newer graphfsl"),
    ],
)
def test_a_bad_feature_file_is_named(tmp_path, change, message):
    np.savez(tmp_path / "f.npz", **GOOD | change)
    with pytest.raises(InputError, match=message) as error:
        _ = load_dataset(tmp_path / "f.npz").x
    assert "f.npz" in str(error.value)


def test_a_zip_equals_its_folder(make_images, tmp_path):
    folder = make_images({"animals/cat": 2, "animals/dog": 3, "car": 1})
    (folder / "car" / ".DS_Store").write_text("")
    (folder / "__MACOSX" / "car").mkdir(parents=True)
    (folder / "__MACOSX" / "car" / "0.png").write_text("")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, folder.name)
    for data in (load_dataset(folder), load_dataset(archive)):
        assert data.classes == ["cat", "dog", "car"]
        assert data.y.tolist() == [0, 0, 1, 1, 1, 2]
        assert data.hierarchy == [("cat", "animals"), ("dog", "animals")]
        assert np.array_equal(data.x[5], Image.open(folder / "car" / "0.png"))


def test_folders_that_share_a_name_stay_apart(make_images):
    data = load_dataset(make_images({"animal/bat": 1, "sport/bat": 1, "sport/ball": 1}))
    assert data.classes == ["animal/bat", "ball", "sport/bat"]


def test_split_folders(make_images):
    by_class = load_dataset(make_images({"Train/a": 1, "val/b": 1, "test/c": 1}, "by-class"))
    assert by_class.class_split == ["train", "val", "test"]
    by_row = load_dataset(make_images({"train/a": 2, "test/a": 1, "train/b": 1}, "by-row"))
    assert (by_row.classes, by_row.class_split) == (["a", "b"], None)
    assert by_row.test.tolist() == [True, False, False, False]


def test_a_stray_folder_cannot_hide_a_split(make_images):
    with pytest.raises(InputError, match="samples is not a split"):
        load_dataset(make_images({"train/a": 1, "test/c": 1, "samples": 1}))


def test_a_data_set_from_ordinary_arrays():
    data = Dataset([[1, 2], [3, 4]], [1, 0], np.array([7, 8]), np.array(["train", "test"]))
    assert (data.classes, data.class_split, data.x.dtype) == (["7", "8"], ["train", "test"], "f4")


def test_images_are_decoded_once_until_they_change(make_images, monkeypatch):
    folder, decoded, decode = make_images({"a": 2, "b": 2}), [], ImageFile.decode
    monkeypatch.setattr(ImageFile, "decode", lambda *args: decoded.append(1) or decode(*args))
    assert np.array_equal(load_dataset(folder).x, load_dataset(folder).x)
    assert len(decoded) == 4
    Image.new("RGB", (12, 12), "red").save(folder / "a" / "0.png")
    assert (load_dataset(folder).x[0] == [255, 0, 0]).all()


def test_images_come_out_upright_opaque_and_in_range(make_images):
    folder = make_images({"a": 0, "b": 0})
    exif = Image.Exif()
    exif[0x0112] = 6  # shown a quarter turn clockwise
    left_white = np.tile(np.repeat([255, 0], 4).astype(np.uint8), (8, 1))
    Image.fromarray(left_white).save(folder / "a" / "1.JPG", "PNG", exif=exif)
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save(folder / "a" / "2.png")
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(folder / "b" / "3.png")
    turned, clear, deep = load_dataset(folder).x
    assert turned[:4].min() == 255 and turned[4:].max() == 0
    assert (clear == 255).all() and (deep == 128).all()


def test_a_truncated_image_is_named(make_images):
    folder = make_images({"a": 2, "b": 2})
    path = folder / "b" / "1.png"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"b/1\.png.*truncated"):
        _ = load_dataset(folder).x


def test_omniglot_turns_are_classes_in_their_characters_split(make_images, tmp_path):
    characters = {"background": ["Greek/character01", "Hebrew/character01"]}
    characters["evaluation"] = ["Gurmukhi/character41", "Gurmukhi/character42"]
    for part, names in characters.items():
        folder = make_images(dict.fromkeys(names, 2), f"source/images_{part}")
        with zipfile.ZipFile(tmp_path / f"images_{part}.zip", "w") as archive:
            for path in folder.rglob("*.png"):
                archive.write(path, path.relative_to(folder.parent))
    data = load_dataset("omniglot", root=tmp_path)
    split = dict(zip(data.classes, data.class_split, strict=True))
    assert split["Hebrew/character01/rot090"] == "val"
    assert split["Gurmukhi/character41/rot270"] == "train"
    assert split["Gurmukhi/character42/rot180"] == "test"
    upright, turned = (
        data.x[data.y == data.classes.index(f"Greek/character01/rot{a}")] for a in ("000", "090")
    )
    assert np.array_equal(np.rot90(upright[0]), turned[0])


def test_omniglot_has_the_usual_split(real_data):
    data = load_dataset("omniglot", root=real_data / "omniglot")
    assert [len(data.class_ids(s)) / 4 for s in ("train", "val", "test")] == [1028, 172, 423]
    assert set(data.counts) == {20}


def test_glyphs_carry_unicode_facts():
    data = load_dataset("glyphs")
    assert len(data.classes) > 200
    assert min(len(data.class_ids(split)) for split in ("train", "val", "test")) >= 20
    name = "latin small letter e with acute"
    has = np.array(data.attribute_names)[data.attributes[data.classes.index(name)] > 0]
    assert set(has) == {"script: latin", "case: small", "base: e", "accent: acute"}
    assert {(name, "latin e"), ("latin e", "latin script")} <= set(data.hierarchy)


@pytest.mark.parametrize("name", glyphs.FONTS)
def test_no_two_glyphs_look_the_same(name):
    font, letters = glyphs.load_font(name, 48), glyphs.letters()
    drawings = [glyphs.draw_letter(letter, font) for letter in letters]
    shapes = np.array([d.crop(d.getbbox()).resize((24, 24)) for d in drawings], float)
    sizes = np.array([d.crop(d.getbbox()).size for d in drawings])
    for i, letter in enumerate(letters):
        alike = np.abs(shapes[:i] - shapes[i]).mean((1, 2)) < 2
        alike &= np.abs(sizes[:i] - sizes[i]).max(1) <= 1
        assert not alike.any(), (letter, letters[alike.argmax()])


def test_a_random_split_gives_each_part_enough_classes(toy):
    parts, counts = np.unique(random_class_split(toy, 15, seed=0), return_counts=True)
    assert dict(zip(parts, counts, strict=True)) == {"train": 26, "val": 15, "test": 15}
    with pytest.raises(InputError, match="56 classes and no split"):
        random_class_split(toy, 30, seed=0)
