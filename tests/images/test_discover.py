import shutil
import unicodedata
import zipfile

import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover import files_below, find_photos
from tests.images.drawn import write


def tree(folder, *names):
    return str(write(folder, {name: name.encode(errors="replace") for name in names}))


def places(found):
    return {photo.path: (photo.label, photo.split) for photo in found.photos}


LAYOUTS = {
    "subfolders": {"a/1": ("a", None), "a/x/y/2": ("a", None), "b [1]*/木": ("b [1]*", None)},
    "wrapped twice": {"w/w/a/1": ("a", None), "w/w/b/1": ("b", None)},
    "one class": {"w/a/1": ("a", None)},
    "splits": {
        "w/Train/a/1": ("a", "train"),
        "w/Train/b/1": ("b", "train"),
        "w/VAL/a/x/1": ("a", "validation"),
        "w/test/b/1": ("b", "test"),
    },
    "only train": {"train/a/1": ("a", "train"), "train/b/1": ("b", "train")},
    "wrapped splits": {
        "seg_train/seg_train/a/1": ("a", "train"),
        "seg_test/seg_test/a/1": ("a", "test"),
    },
    "splits inside classes": {"a/train/1": ("a", "train"), "b/test/1": ("b", "test")},
    "vehicles": {"train/1": ("train", None), "car/1": ("car", None)},
    "words": {"test tube/1": ("test tube", None), "train station/1": ("train station", None)},
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout, zipped):
    other = ["README.txt", "__MACOSX/w/._1", ".DS_Store", "a/Thumbs.db", "notes/a.txt"]
    source = tree(tmp_path / "in [1]", *LAYOUTS[layout], *other)
    found = find_photos(shutil.make_archive(source, "zip", source) if zipped else source)
    assert places(found) == LAYOUTS[layout]
    assert sorted(item.path for item in found.ignored) == sorted(other)
    assert all(photo.read() == photo.path.encode() for photo in found.photos)


def test_unlabelled_test_folder_is_named(tmp_path):
    found = find_photos(tree(tmp_path, "train/a/1", "train/b/1", "test/1.jpg"))
    assert len(found.photos) == 2
    assert "test/1.jpg" in found.notes[0]


def test_spellings_of_one_class(tmp_path):
    split_accent = unicodedata.normalize("NFD", "é")
    found = find_photos(
        tree(
            tmp_path,
            "train/Tree/1",
            "train/Tree/2",
            "val/tree /3",
            "val/é/1",
            f"test/{split_accent}/2",
        )
    )
    assert {photo.label for photo in found.photos} == {"Tree", "é"}
    assert "Merged 'Tree', 'tree ' into one class, 'Tree'." in found.notes


def test_known_labels_settle_a_single_class(tmp_path):
    source = tree(tmp_path, "TREE/monday/1", "TREE/friday/1")
    for input in (source, f"{source}/TREE"):
        assert [photo.label for photo in find_photos(input, ["tree"]).photos] == ["tree", "tree"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.jpg"], "no labelled photos"),
        (["train/1.jpg", "test/1.jpg"], "hold no class folders"),
        (["train/a/1", "train/b/1", "holdout/a/1"], "a split or a class"),
        ([], "does not exist"),
    ],
)
def test_unclear_layouts(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        find_photos(tree(tmp_path / "in", *names))


def test_zip_names_from_macos_and_windows(tmp_path):
    path = tmp_path / "photos.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("XXX/1", "a")
        archive.writestr("b\\1", "content")
    path.write_bytes(
        path.read_bytes().replace(b"XXX", "木".encode()).replace(b"content", b"changed")
    )
    found = find_photos(str(path))
    assert places(found) == {"木/1": ("木", None), "b/1": ("b", None)}
    with pytest.raises(UnreadablePhoto, match="cannot be unzipped"):
        found.photos[0].read()
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(UserError, match="not a whole zip"):
        find_photos(str(path))


@pytest.mark.parametrize("input", ["part-0.csv", "part-*.csv", ""])
def test_csv(tmp_path, input):
    tree(tmp_path, "images/1", "images/2")
    rows = ["images/1;007;Val", "images\\2;b;", "images/1;007;val", "x;;", "y;a;soon", "gone;a;"]
    (tmp_path / "part-0.csv").write_text("\r\n".join(["\ufeffPath; Label;split", *rows]))
    found = find_photos(str(tmp_path / input))
    assert places(found) == {
        "images/1": ("007", "validation"),
        "images/2": ("b", None),
        "gone": ("a", None),
    }
    assert [item.line for item in found.ignored + found.unusable] == [4, 5, 6]
    assert found.photos[1].read() == b"images/2"
    with pytest.raises(UnreadablePhoto, match="no such file"):
        found.photos[2].read()


def test_csv_shards_name_their_splits(tmp_path):
    write(
        tmp_path, {f"{name}.csv": f"path,label\n{name},a\n".encode() for name in ("train", "test")}
    )
    found = find_photos(str(tmp_path), known=["a"])
    assert places(found) == {"train": ("a", "train"), "test": ("a", "test")}


def test_a_listed_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    write(tmp_path, {"~1.jpg": b"photo", "~list.csv": b"path,label\n~1.jpg,a\n"})
    monkeypatch.chdir(tmp_path)
    assert [photo.read() for photo in find_photos("~list.csv").photos] == [b"photo"]


@pytest.mark.parametrize(
    "content",
    ["path,label\n1,é\n".encode("cp1252"), "path,label\n".encode("utf-16-le"), b"a.jpg,3\nb.jpg,4"],
)
def test_an_unreadable_list_is_not_sent_to_flags_of_the_tables_job(tmp_path, content):
    write(tmp_path, {"list.csv": content})
    with pytest.raises(UserError, match="Save the list as CSV in UTF-8") as raised:
        find_photos(str(tmp_path / "list.csv"))
    assert " --" not in str(raised.value)


def test_files_below(tmp_path):
    source = tree(tmp_path, "b", "a/1", "a/.hidden", ".git/x")
    assert files_below(source) == [f"{source}/a/1", f"{source}/b"]
