import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from graphfsl import Attributes, InputError, build_graph
from knowledge.class_list import read_class_list

NAMES = ["cat", "grizzly bear", "dog"]
VALUES = np.array([[3.0, 4], [0, 2], [4, 0]])
COSINES = [[1, 0.8, 0.6], [0.8, 1, 0], [0.6, 0, 1]]
EDGES = [
    ["source", "target", "relation", "weight"],
    ["cat", "pet", "IsA", "1"],
    ["dog", "cat", "Chases", "0.25"],
]


@given(
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from(["", "\ufeff", "sep=;\n", "My edges, draft 2\n\n"]),
    style=st.sampled_from([str, str.upper, str.title, " {} ".format]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    decimal=st.sampled_from(".,"),
    padding=st.sampled_from([[], ["", ""]]),
)
def test_a_messy_table_gives_the_clean_graph(
    tmp_path_factory, separator, newline, above, style, quoting, decimal, padding
):
    clean, messy, text = *(tmp_path_factory.mktemp("t") / "e.csv" for _ in "ab"), io.StringIO()
    clean.write_text("\n".join(map(",".join, EDGES)))
    rows = [
        map(style, EDGES[0]),
        [""] * 4,
        *([style(a), b, r, w.replace(".", decimal)] for a, b, r, w in EDGES[1:]),
    ]
    csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting).writerows(
        [*row, *padding] for row in rows
    )
    messy.write_bytes((above + text.getvalue()).encode())
    assert build_graph(NAMES, edges=messy) == build_graph(NAMES, edges=clean)


@pytest.mark.parametrize(
    "text",
    [
        "cat\ngrizzly bear\ndog",
        "\ufeff cat \r\n\r\ngrizzly bear\r\n\r\ndog\r\n",
        "     1\tcat\n     2\tgrizzly bear\n     3\tdog\n",
        '# animals\n"cat",\n"grizzly bear",\n"dog"\n',
        "Our animals\nClass\ncat\ngrizzly bear\ndog\n",
        "id;Name;note\n1;cat;a, b\n;;\n2;grizzly bear\n3;dog;\n",
    ],
)
def test_class_lists(write, text):
    assert read_class_list(write(text)).names == NAMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat\ndog\ncat", "twice: cat"),
        ("Email address\nname\nphone\nfax", "classes, or a title and a header"),
        ("cat,dog,bear", "one class on each line"),
        ("animal,kind\ncat,pet\n", "name column"),
        ("Animals\n\ncat\ndog\nbear\n", "title or a class"),
        ("name,parent\n,pet\n", "line 2: name is empty"),
        ('name,parent\n"cat,pet\ndog,pet\n', "never closed"),
        ("cat\ndog".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_an_unclear_class_list_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        read_class_list(write(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source;target;weight\ncat;dog;1,234", "line 2.*ambiguous"),
        ("source,target,weight\ncat,dog,high", "line 2.*must be a number"),
        ("source,target,weight\ncat,dog,0,5", "line 2.*more cells"),
        ("source,target,weight\ncat,dog,-1", "negative"),
        ("source,target,weight\ncat,dog,0.5\ndog,owl,", "line 3: weight is empty"),
        ("cat,pet\ndog,pet", "needs a header"),
        (
            "child,parent\ncat,pet\npet,animal\nAnimal,cat",
            "cycle: '.+' is a '.+' is a '.+' is a '.+'",
        ),
    ],
)
def test_bad_edges_are_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        build_graph(NAMES, edges=write(text))


def test_columns_that_are_not_used_are_named(write, caplog):
    build_graph(NAMES, edges=write("source,target,strength\ncat,dog,0.1\n"))
    assert "Ignored the columns strength" in caplog.text
    table = write("class_id,name,furry,big\n101,cat,3,4\n102,grizzly bear,0,2\n103,dog,4,0\n")
    assert build_graph(NAMES, attributes=table).relatedness() == pytest.approx(np.array(COSINES))


def test_nested_folders_equal_a_table(make_images, write):
    folders = make_images({"pets/cat": 1, "pets/dog": 1, "wild/bear": 1})
    table = write("child,parent\ncat,pets\ndog,pets\nbear,wild\n")
    names = ["cat", "dog", "bear"]
    assert (
        build_graph(folders) == build_graph(names, edges=folders) == build_graph(names, edges=table)
    )


def test_a_misspelt_class_in_the_edges_is_pointed_out(write):
    graph = build_graph(NAMES, edges=write("child,parent\ncat,pet\ndog,pet\ngrizly bear,pet\n"))
    assert graph.isolated == ["grizzly bear"]
    assert graph.classes[1].suggestions == ("grizly bear",)


def test_every_attribute_source_is_joined_by_name(tmp_path, write):
    theirs, values = ["dog", "Grizzly+Bear", "cat"], VALUES[::-1]
    np.savez(tmp_path / "f.npz", classes=theirs, attributes=values)
    savemat(
        tmp_path / "a.mat", {"att": values.T, "allclasses_names": np.array(theirs, object)[:, None]}
    )
    write("".join(f"  {i}\t{name}\n" for i, name in enumerate(theirs, 1)), "classes.txt")
    np.savetxt(tmp_path / "predicate-matrix-continuous.txt", values)
    table = write(",furry,big,remarks\ndog,yes,no,checked\nGrizzly+Bear,0,2\nowl,1,1\ncat,0.75,4\n")
    for source in (tmp_path / "f.npz", tmp_path / "a.mat", tmp_path, table):
        assert build_graph(NAMES, attributes=source).relatedness() == pytest.approx(
            np.array(COSINES)
        )
        with pytest.raises(InputError, match="lacks the classes 'eel'"):
            build_graph([*NAMES, "eel"], attributes=source)


def test_awas_text_files_agree_with_its_mat_file(real_data):
    names = real_data / "awa" / "classes.txt"
    text, mat = (build_graph(names, attributes=real_data / p) for p in ("awa", "xlsa17/AWA2"))
    assert np.abs(text.relatedness() - mat.relatedness()).max() < 0.02
    assert text.nearest("lion", 1)[0][0] in ("tiger", "leopard", "bobcat")


@pytest.mark.parametrize(
    "names",
    [
        ["address", "name", "phone", "email"],
        ["Home address", "Name", "Phone number", "Email"],
        ["date of birth", "name", "phone"],
        ["school", "class", "teacher"],
        ["price", "label", "barcode", "name"],
    ],
)
def test_a_class_called_name_is_a_class(write, names):
    assert read_class_list(write("\n".join(names), "classes.txt")).names == names


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings(write, encoding):
    names = ["café", "Mütze", "crème brûlée"]
    assert read_class_list(write("\r\n".join(names).encode(encoding))).names == names


@pytest.mark.parametrize("row", ["{1},{0}", "{0};{1}", "{1}\t{0}"])
def test_imagenet_ids_beside_names_need_no_header(write, row):
    pairs = [("dog", "n02084071"), ("crane", "n02012849"), ("crane", "n03126707")]
    listed = read_class_list(write("\n".join(row.format(*pair) for pair in pairs)))
    assert listed.names == ["dog", "crane (n02012849)", "crane (n03126707)"]
    assert [listed.corrections[name]["wordnet"] for name in listed.names] == [i for _, i in pairs]


def test_a_repeated_name_gets_advice_that_keeps_both_classes(write):
    with pytest.raises(InputError, match=r"crane \(bird\)"):
        read_class_list(write("crane\ndog\ncrane"))


def test_no_attribute_counts_more_for_its_unit(write):
    names = ["tiger", "zebra", "whale", "bat"]
    values = np.array([[1, 1, 0, 200], [1, 1, 0, 350], [0, 0, 0, 100_000], [1, 0, 1, 0.02]])

    def related(unit):
        rows = (",".join(map(str, [n, *row])) for n, row in zip(names, values * unit, strict=True))
        table = write("\n".join(["name,furry,stripes,wings,kg", *rows]))
        return build_graph(names, attributes=table).relatedness()

    assert related(1)[0] == pytest.approx([1, 1, 0.002 / 2**0.5, 0.5], abs=1e-4)
    assert related([100, 1, 3, 1e-6]) == pytest.approx(related(1), abs=1e-5)
    in_memory = build_graph(names, attributes=Attributes(names, values))
    assert in_memory.relatedness() == pytest.approx(related(1), abs=1e-5)


def test_minus_one_among_amounts_is_missing(write):
    table = write("name,black,tame\ncat,-1,1\ngrizzly bear,80,-1\ndog,40,1\n")
    vectors = build_graph(NAMES, attributes=table).vectors["attributes"]
    assert vectors.tolist() == [[0.75, 1], [1, -1], [0.5, 1]]


@pytest.mark.parametrize("number", ['"1,200.5"', '"1.200,5"', '"1\u00a0200,5"', "1200.5"])
def test_thousands_and_a_row_of_totals(write, number):
    table = write(f"name,kg\ncat,2401\ngrizzly bear,{number}\ndog,0\nTotal,3601.5\n")
    assert build_graph(NAMES, attributes=table).vectors["attributes"].tolist() == [[1], [0.5], [0]]
