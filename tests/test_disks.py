"""Full and read-only disks, kills, and other systems' file rules."""

import io
import os
import resource
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from graphfsl import ConceptNet, InputError, load_dataset, train
from graphfsl.data import arrays
from graphfsl.pipeline import run as runs
from graphfsl.testing import toy_graph
from knowledge.common.archives import unpack_tar
from knowledge.common.files import write_text


@contextmanager
def full_disk(free_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def leftovers(folder):
    return list(folder.rglob(".partial-*"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHFSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("fault", ["full", "read-only"])
@pytest.mark.parametrize("encoder", ["pretrained", "pixels"])
def test_predict_needs_no_cache(cli, make_images, tiny_encoder, cache, fault, encoder):
    photos = make_images({"a": 4, "b": 4}, size=32)
    if fault == "read-only":
        cache.touch()  # no folder can be made there, even by root
    words = ["predict", photos, "--support", photos, "--json", "--encoder"]
    with full_disk(2000 if fault == "full" else resource.RLIM_INFINITY):
        output = cli(*words, "pixels" if encoder == "pixels" else tiny_encoder)
    assert output.out.count('"label": "a"') == 4 and output.err.count("full or read-only") == 1
    assert not leftovers(cache.parent)


def test_an_array_too_large_for_memory_needs_its_cache(cache):
    rows = (np.ones((1, 10_000), "f4") for _ in range(10**9))
    with full_disk(2000), pytest.raises(InputError, match=r"Cannot write .*cache"):
        arrays.cached_array("key", (10**9, 10_000), "f4", lambda: rows)
    assert not leftovers(cache)


def test_a_full_output_disk_gives_one_message(cli, toy_file, make_images, tiny_encoder, tmp_path):
    for words in (
        ["train", toy_file, "--method", "gnn", "--steps", 1, "--out", tmp_path / "out/run"],
        ["predict", toy_file, "--support", toy_file, "--out", tmp_path / "out/p.csv"],
        ["graph", "glyphs", "--out", tmp_path / "out/g.json"],
    ):
        with full_disk(20_000):
            message = cli.error(*words)
        assert message.splitlines()[-1].startswith(f"Error: Cannot write {words[-1]}")
        assert not list((tmp_path / "out").iterdir())


def test_a_read_only_output_is_refused_before_the_work(cli, tmp_path):
    (tmp_path / "file").touch()
    for command in (["predict", "nothing", "--support", "nothing"], ["embed", "nothing"]):
        assert "Cannot write" in cli.error(*command, "--out", tmp_path / "file/out.npz")


def test_what_a_killed_writer_left_is_removed_by_the_next(tmp_path):
    script = (
        "import os, pathlib, sys; from knowledge.common.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])): os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a"], check=False)
    assert len(leftovers(tmp_path)) == 1
    old, busy = (tmp_path / f".partial-0123abcd-00000000-7-{name}" for name in ("old", "busy"))
    for path in (old, busy):  # another machine's
        path.touch()
    os.utime(old, (0, 0))
    write_text(tmp_path / "b", "")
    assert leftovers(tmp_path) == [busy]


@pytest.mark.parametrize("step", ["graph", "weights"])
@pytest.mark.parametrize("resume", [False, True])
def test_a_kill_while_a_run_begins_in_an_empty_folder(toy, tmp_path, monkeypatch, step, resume):
    given = {"method": "kgprop", "graph": toy_graph(toy), "steps": 0, "validate_every": 0}
    save = runs.save_tensors

    def killed(*arguments):
        if step == "weights":
            save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runs, "save_tensors", killed)
        train(toy, out=tmp_path, **given)
    assert (tmp_path / "graph.json").exists()
    assert train(toy, out=tmp_path, resume=resume, **given).settings.outcome.finished
    assert not list(tmp_path.glob(".*"))


def test_a_graph_of_the_users_is_not_taken_for_a_leftover(toy, tmp_path):
    toy_graph(toy).save(tmp_path / "graph.json")
    with pytest.raises(InputError, match="not an empty folder"):
        train(toy, method="simpleshot", out=tmp_path)


def test_no_scratch_file_is_deleted_while_it_is_open(make_images, cache, monkeypatch):
    """Windows forbids that."""
    import psutil

    photos, unlink, deleted = make_images({"a": 2, "b": 2}), Path.unlink, []
    (photos / "b/1.png").write_bytes(b"broken")

    def strict_unlink(path, **options):
        process = psutil.Process()
        deleted.append(
            str(path) in [f.path for f in (*process.open_files(), *process.memory_maps())]
        )
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", strict_unlink)
    with pytest.raises(InputError, match=r"b/1\.png"):
        _ = load_dataset(photos, image_size=12).x
    assert deleted == [False] and not leftovers(cache)


def test_a_database_on_a_windows_share(real_data, tmp_path, cache, monkeypatch):
    path = shutil.copy(real_data / "conceptnet/assertions-multilingual.db", tmp_path / "a#b?.db")
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server{path}")
    before = path.read_bytes()
    assert ConceptNet(path).degree.any() and path.read_bytes() == before


def test_tars_unpack_without_the_filters_of_newer_pythons(tmp_path, cache, monkeypatch):
    def archive(name):
        with tarfile.open(path := tmp_path / f"{len(name)}.tar", "w") as file:
            link, member = tarfile.TarInfo("link"), tarfile.TarInfo(name)
            link.type, link.linkname, member.size = tarfile.SYMTYPE, str(tmp_path), 2
            file.addfile(link)
            file.addfile(member, io.BytesIO(b"hi"))
        return path

    monkeypatch.delattr(tarfile.TarFile, "extract")
    folder = unpack_tar(archive("link/a.txt"))
    assert (folder / "link/a.txt").read_text() == "hi" and not (tmp_path / "a.txt").exists()
    with pytest.raises(ValueError, match="outside its folder"):
        unpack_tar(archive("../../../a.txt"))
    assert not leftovers(cache)
