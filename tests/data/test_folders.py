import shutil
import unicodedata
import zipfile

import pytest

from graphfsl import FewShotClassifier, InputError, load_dataset


def counts(data):
    return dict(zip(data.classes, data.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    "dogs",
    [
        {"dog": 5, "dog/edited": 1},
        {"dog": 1, "dog/Edited": 5},
        {"dog": 4, "dog/at the park": 2},
        {"dog": 4, "dog/edited": 1, "dog/old": 1},
        {"dog/images": 6},
        {"dog/dog": 6},
        {"dog/originals": 4, "dog/cropped": 2},
        {"dog/DCIM/100CANON": 3, "dog/DCIM/Camera": 3},
        {"dog/100APPLE": 3, "dog/101_0504": 3},
        {"dog/2023/2023-05-01 walk": 3, "dog/2024": 3},
        {"dog/batch1": 3, "dog/New folder (2)": 3},
        {"dog": 6, "dog/thumbs": 6},
        {"dog/photos": 6, "dog/Thumbnails": 6},
        {"dog": 6, "dog/@eaDir/0.png": 2, "@eaDir/dog": 1, "#recycle/dog": 1, "dog/.cache": 1},
        {"dog": 6, "dog/to sort": 0},
    ],
    ids=lambda dogs: ",".join(dogs),
)
def test_folders_that_wrap_sort_or_thumbnail_are_not_classes(make_images, tmp_path, dogs):
    folder = make_images(dogs | {"cat": 3})
    for path in (folder, shutil.make_archive(tmp_path / "all", "zip", tmp_path, folder.name)):
        data = load_dataset(path)
        assert counts(data) == {"cat": 3, "dog": 6} and data.weak is None and not data.hierarchy


@pytest.mark.parametrize(
    "layout",
    [
        {"2023/cat": 3, "2023/dog": 2, "2024/dog": 4},
        {"export/images/cat": 3, "export/images/dog": 6},
        {"cat/final": 3, "dog/final": 6},
        {"seg_train/seg_train/cat": 3, "seg_train/seg_train/dog": 2, "seg_test/dog": 4},
        {"train/images/cat": 3, "train/images/dog": 2, "test/images/dog": 4},
        {"cat/train": 2, "cat/test": 1, "dog/train": 3, "dog/test": 3},
    ],
    ids=lambda layout: next(iter(layout)),
)
def test_levels_that_sort_all_classes(make_images, layout):
    data = load_dataset(make_images(layout))
    assert counts(data) == {"cat": 3, "dog": 6}
    if tested := sum(count for folder, count in layout.items() if "test" in folder):
        assert data.test.sum() == tested


@pytest.mark.parametrize(
    "classes",
    [
        ["2019", "2020"],
        ["coins/1990", "coins/1991"],
        ["bus", "car", "train"],
        ["freight train", "passenger train"],
        ["animals/cat", "animals/dog", "digits/7", "vehicles/train"],
        ["fingers", "thumbs"],
        ["meat/cooked", "meat/raw", "onion/yellow onion"],
        ["digits/0", "digits/1", "letters/a"],
        ["devices/camera", "furniture/new", "furniture/old"],
    ],
    ids=lambda classes: classes[0],
)
def test_real_classes_stay(make_images, classes):
    data = load_dataset(make_images(dict.fromkeys(classes, 2)))
    assert data.classes == [name.split("/")[-1] for name in classes]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"cat": 2, "dog": 2, "fox": 0}, r"hold no images: .*fox"),
        ({"pets/cat": 2, "pets/dog": 0, "wild/fox": 1}, r"hold no images: .*dog"),
        ({"train": 2, "test": 2}, "names a split, not a class"),
        ({"data/Training_set": 2, "data/Test_set": 2}, "names a split, not a class"),
        ({"train/images": 2, "valid/images": 2}, "names a split, not a class"),
        ({"train/cat": 2, "train/dog": 2, "test": 2}, "test names a split"),
        ({"train": 2, "test": 2, "unlabelled": 2}, "unlabelled is not a split"),
        ({"dog": 2, "dog/puppy": 3, "cat": 2}, "either could be their class"),
        ({"images": 3}, "no class folders"),
    ],
)
def test_an_unclear_layout_gets_a_message(make_images, layout, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make_images(layout))


def test_photos_in_a_parent_folder_are_never_dropped_in_silence(make_images, caplog):
    classifier = FewShotClassifier("protonet", encoder="pixels")
    with pytest.raises(InputError, match="dog has 9 photos of its own, and also the folders"):
        classifier.fit(make_images({"dog": 9, "dog/park": 2, "dog/beach": 2, "cat": 2}))
    classifier.fit(make_images({"pets": 1, "pets/dog": 2, "pets/cat": 2, "car": 2}, "tree"))
    assert "labelled only with a parent class: pets" in caplog.text


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Mütze", "utf-8"), ("Mu\u0308tze", "utf-8"), ("猫", "utf-8"), ("Mütze", "cp437")],
)
def test_zips_that_do_not_say_how_names_are_encoded(make_images, tmp_path, name, encoding):
    image, spelt = make_images({"a": 1}) / "a/0.png", name.encode(encoding)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for folder in ("Q" * len(spelt), "hat"):
            archive.write(image, f"{folder}/0.png")
    content = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(content.replace(b"Q" * len(spelt) + b"/0", spelt + b"/0"))
    expected = {"hat", unicodedata.normalize("NFC", name)}
    assert set(load_dataset(tmp_path / "a.zip").classes) == expected


def test_every_bad_example_is_named_at_once(make_images):
    folder = make_images({"a": 3, "b": 3})
    (folder / "a/1.png").write_bytes(b"")
    (folder / "b/gone.png").symlink_to(folder / "nowhere")
    with pytest.raises(InputError, match=r"a/1\.png: it is empty.*b/gone\.png"):
        _ = load_dataset(folder, image_size=12).x


def test_training_on_two_split_classes_gives_the_command_for_that_job(cli, make_images, tmp_path):
    folder = make_images({f"{split}/{name}": 3 for split in ("train", "test") for name in "ab"})
    message = cli.error("train", folder, "--method", "gnn", "--out", tmp_path / "run")
    assert "--ways" not in message
    command = message.split("Run: graphfsl ")[1].split()
    assert command == ["predict", str(folder / "test"), "--support", str(folder / "train")]
