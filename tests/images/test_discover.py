import contextlib
import shutil
import unicodedata
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.common.errors import UserError
from beam_jobs.images.decode import UnreadablePhoto
from beam_jobs.images.discover import find_photos
from beam_jobs.options import PhotoOptions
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
    "splits inside classes": {
        "a/train/1": ("a", "train"),
        "a/test/1": ("a", "test"),
        "b/1": ("b", None),
        "b/test/1": ("b", "test"),
    },
    "one stray test folder": {"a/1": ("a", None), "a/test/1": ("a", None), "b/1": ("b", None)},
    "test beside classes": {
        "a/1": ("a", None),
        "b/1": ("b", None),
        "test/a/1": ("a", "test"),
        "test/b/1": ("b", "test"),
    },
    "numbered twice": {f"{c}/{n}/1": (c, None) for c in "0123" for n in "12"},
    "numbered on": {f"{c}/{2 * c + n}/1": (str(c), None) for c in range(5) for n in (1, 2)},
    "a year beside classes": {f"{year}{c}/1": (c, None) for year in ("", "2024/") for c in "ab"},
    "lettered twice": {f"{c}/{n}/1": (c, None) for c in "abcd" for n in "ab"},
    "photos as a class": {
        "photos/1": ("photos", None),
        "maps/1": ("maps", None),
        "c/1": ("c", None),
    },
    "splits in names": {
        f"{label}/{split}_1": (label, split) for label in "ab" for split in ("train", "test")
    },
    "a class named valid": {f"{name}/1": (name, None) for name in ("valid", "torn", "faded")},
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
    assert "Merged into one class: 'Tree' and 'tree'." in found.notes[0]


def test_class_names_follow_the_rule_of_tables(tmp_path):
    found = find_photos(tree(tmp_path, "train/low/1", "train/1/1", "test/low./1", "test/1.0/1"))
    assert {photo.label for photo in found.photos} == {"low", "1"}


def test_masks_beside_photos_are_left_out(tmp_path):
    names = [f"{label}/{kind}/1" for label in "ab" for kind in ("images", "masks")]
    assert list(places(find_photos(tree(tmp_path, *names, "masks/1")))) == [*names[::2], "masks/1"]


def test_known_classes_may_lie_inside_each_persons_folder(tmp_path):
    source = tree(tmp_path, *(f"subject{n}/{label}/1" for n in range(4) for label in "ab"))
    assert "If 'a', 'b' are the classes, list them in --labels" in find_photos(source).notes[0]
    found = {(photo.label, photo.group) for photo in find_photos(source, ["a", "b"]).photos}
    assert found == {(label, f"subject{n}") for n in range(4) for label in "ab"}


def test_known_labels_settle_a_single_class(tmp_path):
    source = tree(tmp_path, "TREE/monday/1", "TREE/friday/1")
    for input in (source, f"{source}/TREE"):
        assert [photo.label for photo in find_photos(input, ["tree"]).photos] == ["tree", "tree"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.jpg"], "no labelled photos"),
        (["train/1.jpg", "test/1.jpg"], "hold no class folders"),
        (["train/a/1", "train/b/1", "kept/a/1", "kept/b/1"], "a split or a class"),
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
        found.photos[1].read()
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
    assert [item.line for item in found.ignored + found.unusable if item.line] == [4, 5, 6]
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
    "extra",
    [
        ["images/1", "images/2"],
        ["test_images/1", "Test/2"],
        ["no_label/1", "Unlabelled photos/2"],
        ["again/a/1", "again/b/1"],
    ],
)
@pytest.mark.parametrize("wrapper", ["", "export/"])
def test_a_folder_that_holds_no_class_is_listed(tmp_path, extra, wrapper):
    write(tmp_path, {wrapper + name: b"x" for name in ["a/1", "b/1", *extra]})
    found = find_photos(str(tmp_path))
    assert [photo.label for photo in found.photos] == ["a", "b"]
    assert {item.path for item in found.ignored} == {wrapper + name for name in extra}


@pytest.mark.parametrize(("wrapper", "stray"), [("images", 3), ("flowers", 1)])
def test_a_wrapper_beside_other_photos_is_no_class(tmp_path, wrapper, stray):
    names = [f"{wrapper}/{label}/{number}" for label in "ab" for number in range(12)]
    found = find_photos(tree(tmp_path, *names, *(f"docs/{number}" for number in range(stray))))
    assert {photo.label for photo in found.photos} == {"a", "b"}


def test_a_test_folder_that_is_no_split_is_named(tmp_path):
    found = find_photos(tree(tmp_path, "a/1", "a/test/1", "b/1", "c/1"))
    assert "no such folder: 'a/test'" in found.notes[0]


def test_a_looping_link_ends(tmp_path):
    source = tree(tmp_path, "a/1", "b/1")
    for name, target in {"a/up": "..", "a/me": "me", "b/x": "y", "b/y": "x", "c": "c"}.items():
        (tmp_path / name).symlink_to(target)
    photos = find_photos(source).photos
    assert [photo.path for photo in photos if not photo.file.problem] == ["a/1", "b/1"]
    with pytest.raises(UserError, match="does not exist"):
        find_photos(f"{source}/c")


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp949", "고양이"), ("cp932", "猫"), ("cp866", "кот")]
)
def test_zip_names_in_a_windows_code_page(tmp_path, encoding, name):
    path, raw = tmp_path / "photos.zip", name.encode(encoding)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{'X' * len(raw)}/1", "a")
        archive.writestr("b/1", "b")
    path.write_bytes(path.read_bytes().replace(b"X" * len(raw), raw))
    with pytest.raises(UserError, match=r"garbled.*\n.*--encoding=cp949"):
        find_photos(str(path))
    found = find_photos(str(path), options=PhotoOptions(encoding=encoding))
    assert [photo.label for photo in found.photos] == [name, "b"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(at=st.integers(0, 230), damage=st.binary(min_size=1, max_size=3))
def test_a_damaged_zip_gives_photos_or_a_reason(tmp_path_factory, at, damage):
    path = tmp_path_factory.mktemp("zip") / "photos.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1", "content")
        archive.writestr("b/1", "content")
    whole = path.read_bytes()
    path.write_bytes(whole[:at] + damage + whole[at + len(damage) :])
    with contextlib.suppress(UserError, UnreadablePhoto):
        assert {photo.read() for photo in find_photos(str(path)).photos} == {b"content"}
