import csv

import openpyxl
import pytest
from PIL import Image

from graphfsl import InputError, build_graph, load_dataset
from graphfsl.classifier.examples import find_examples
from knowledge import tables

EXPECTED = {"0.png": "café", "1.png": "dog", "2.png": "café"}


@pytest.fixture
def table(tmp_path):
    for number in range(3):
        Image.new("L", (9, 9), number).save(tmp_path / f"{number}.png")

    def write(text, encoding="utf-8", name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def labels(data):
    return {file.name.name: data.classes[y] for file, y in zip(data.files, data.y, strict=True)}


@pytest.mark.parametrize(
    "text",
    [
        "ImageId,Class\n0.png,café\n1.png,dog\n2.png,café",
        "id,breed\n0,café\n1,dog\n2,café",
        "Bild;Tier\n0;café\n1;dog\n2;café",
        "name,label\n0.png,café\n1.png,dog\n2.PNG,café",
        "filename, café, dog\n0.png, 1, 0\n1.png, 0, 1\n2.png, 1, 0",
        "image,dog,owl,café\n0,0.0,0.0,1.0\n1,1.0,0.0,0.0\n2,0.0,0.0,1.0",
        "file,dog,café,notes\n0.png,0,1.0E+00,fine\n1.png,TRUE,,\n2.png,0,1,blurred",
        "0.png,café\n1.png,dog\n2.png,café",
        "café\t0.png\ndog\t1.png\ncafé\t2.png",
        "0.png café\n1.png dog\n2.png café",
        "Our photos\n\n0,café\n1,dog\n2,café",
        ",photo,kind\n0,0.png,café\n1,1.png,dog\n2,2.png,café",
        ",image_name,label\n2,0,café\n0,1,dog\n1,2,café",
        "id,image_id,label\n2,0,café\n0,1,dog\n1,2,café",
        "id,url,label\n0,http://a/5.jpg,café\n1,http://a/6.jpg,dog\n2,http://a/7.jpg,café",
        "id,width,file_name,class_name\n7,9,0.png,café\n8,9,1.png,dog\n9,9,2.png,café",
    ],
)
def test_label_files_as_tools_export_them(table, text):
    path = table(text)
    assert labels(load_dataset(path)) == EXPECTED
    assert [file.name.name for file in find_examples([path]).files] == list(EXPECTED)
    assert build_graph(path, allow_bare=True).names == ["café", "dog"]


def test_a_label_of_0_or_1_is_no_one_hot_column(table):
    path = table("file,label,is_valid,blurry\n0.png,0,1,0\n1.png,1,0,0\n2.png,0,0,1")
    assert load_dataset(path).y.tolist() == [0, 1, 0]


def test_missing_queries_stay_in_the_list(table):
    for text, first in (("pic\nnope\n1\n2", "nope"), ("my 1.png\nmy 2.png", "my 1.png")):
        assert find_examples([table(text)]).files[0].name.name == first


def test_numbers_as_both_ids_and_labels(table):
    assert load_dataset(table("label,id\n1,0\n0,1\n1,2")).y.tolist() == [1, 0, 1]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_text_files(table, encoding):
    path = table("path\tlabel\r\n0.png\tcafé\r\n1.png\tdog\r\n2.png\tcafé\r\n", encoding, "a.txt")
    assert labels(load_dataset(path)) == EXPECTED


def test_workbooks(table, tmp_path):
    def workbook(*rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    photos = workbook(["Our photos"], [], ["ID", "Class"], [0, "café"], [1, "dog"], [2, "café"])
    assert labels(load_dataset(photos)) == EXPECTED
    names = ["tench, Tinca tinca", "café"]
    assert build_graph(workbook(*zip(names)), allow_bare=True).names == names
    edges = workbook(["child", "parent"], *((name, "things") for name in names))
    assert build_graph(names, edges=edges).nearest("café")[0][0] == names[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pic,kind,colour\n0.png,a,red\n1.png,b,blue", "columns are: pic, kind, colour.*columns="),
        ("photo,kind\n7,a\n8,b", "columns are: photo, kind.*`root`"),
        ("before,after,label\n0.png,1.png,a", "several columns of images: before, after"),
        ("file,cat,dog\n0.png,1,1\n1.png,0,1", "line 2: cat, dog are all marked"),
        ("id,pic,label\n0,1,a\n1,0,b", "several columns of images: id, pic"),
        ("id,path,label\n0,x/1.png,a\n1,x/0.png,b", "line 2: there is no .*`root`"),
        ("file,species,is_train,is_test\n0.png,a,1,0\n1.png,b,0,1", "no clear column"),
        ("pic,label,note\nnope,cat,hello\n1,dog,\n2,cat,", "line 2: there is no"),
        ("9,a\n0,a\n1,b", "line 1: there is no"),
        ("id,label\n9,c\n0,a\n1,b", "line 2: there is no"),
    ],
)
def test_an_unclear_table_gets_a_message(table, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(table(text))


def test_an_id_that_two_files_have_is_refused(table, tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "1.jpg")
    with pytest.raises(InputError, match="line 3: this could mean"):
        load_dataset(table("id,label\n0,a\n1,b"))


def test_columns_can_be_named_and_a_run_remembers_them(cli, make_images, tmp_path):
    folder, path = make_images({f"c{i}": 3 for i in range(4)}), tmp_path / "labels.csv"
    rows = [(p.relative_to(folder), "red", p.parent.name) for p in folder.rglob("*.png")]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("pic", "colour", "kind"), *rows])
    assert len(load_dataset(path, root=folder, columns=("PIC", "kind")).classes) == 4
    sizes = ("--ways", 2, "--queries", 1, "--encoder", "pixels", "--method", "simpleshot")
    cli("train", path, "--root", folder, "--columns", "pic,kind", *sizes, "--out", tmp_path / "run")
    assert cli.json("evaluate", "--run", tmp_path / "run", "--episodes", 4)["accuracy"] == 100
    assert "no column 'sort'" in cli.error("graph", path, "--root", folder, "--columns", "pic,sort")


def test_columns_can_be_numbered(table):
    path = table("0.png, 7, café\n1.png, 8, dog\n2.png, 9, café")
    assert labels(load_dataset(path, columns="1,3")) == EXPECTED


@pytest.mark.parametrize("text", ["path,class\n0.png,a\n1.png,a", "name,parent\ncat,pet"])
def test_a_graph_parses_its_table_once(table, monkeypatch, text):
    parses, records = [], tables._records
    monkeypatch.setattr(
        tables, "_records", lambda *given, strict=False: parses.append(strict) or records(*given)
    )
    build_graph(table(text), allow_bare=True)
    assert sum(parses) == 1


@pytest.mark.parametrize(
    "text",
    ["", "\n \n", ",,\r\n,,\r\n", ";;\n", '"",""\n', "\ufeff", "\xa0\n", "# notes\n", "sep=;\n"],
)
def test_a_table_with_nothing_in_it_gets_a_message(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match=r"labels\.csv"):
        load_dataset(tmp_path / "labels.csv")
