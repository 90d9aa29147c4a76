"""Exports as they are downloaded. A photo's content is its path, so a wrong match shows."""

import json
import shutil
import unicodedata

import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.images.discover import find_photos
from beam_jobs.images.discover.describe import describe_input
from beam_jobs.options import PhotoOptions
from tests.images.drawn import write

LABELS = ["oak", "ash", "oak", "ash", "elm", "elm"]


def folder(tmp_path, photos, lists):
    texts = {name: "\n".join(lines).encode() for name, lines in lists.items()}
    return str(write(tmp_path / "in", {name: name.encode() for name in photos} | texts))


def rows(pattern, header=None):
    lines = [pattern.format(n=n, label=label, k=n % 3) for n, label in enumerate(LABELS)]
    return [header, *lines] if header else lines


def labelled(pattern, split=None):
    return {name: (label, split) for name, label in zip(rows(pattern), LABELS, strict=True)}


def found_in(input, **options):
    photos = find_photos(input, options=PhotoOptions(**options)).photos
    return {photo.read().decode(): (photo.label, photo.split) for photo in photos}


ONE_HOT = [
    "filename, Unlabeled, ash, elm, oak",
    *(
        f"{n}.jpg, 0, " + ", ".join(str(int(label == own)) for own in ("ash", "elm", "oak"))
        for n, label in enumerate(LABELS)
    ),
]
# What should be found, other photos, and the lists.
EXPORTS = {
    "roboflow": (
        labelled("train/{n}.jpg", "train") | labelled("valid/{n}.jpg", "validation"),
        ["train/x.jpg"],
        {
            "train/_classes.csv": [*ONE_HOT, "x.jpg, 1, 0, 0, 0"],
            "valid/_classes.csv": ONE_HOT,
            "README.roboflow.txt": ["Trees - v1", "The dataset includes 12 images."],
        },
    ),
    "hugging face": (
        labelled("train/{n}.png", "train") | labelled("test/{n}.png", "test"),
        [],
        {
            "train/metadata.csv": rows("{n}.png,a tree {n},{label}", "file_name,text,label"),
            "test/metadata.jsonl": [
                json.dumps({"file_name": f"{n}.png", "label": own}) for n, own in enumerate(LABELS)
            ],
        },
    ),
    "kaggle": (
        labelled("train_images/{n}.png", "train"),
        rows("test_images/{n}.png"),
        {
            "train.csv": rows("{n},{label}", "id_code,diagnosis"),
            "test.csv": rows("{n}", "id_code"),
            "sample_submission.csv": rows("{n},oak", "id_code,diagnosis"),
        },
    ),
    "kaggle, numbered alike": (
        labelled("train/train/{n}.jpg"),
        rows("test/test/{n}.jpg"),
        {"labels.csv": rows("{n},{label}", "id,breed")},
    ),
    "in parts": (
        labelled("scans_part_{k}/ISIC_{n}.jpg"),
        [],
        {"meta.csv": rows("{n},ISIC_{n},{label}", ",Bild,Baumart")},
    ),
    "by day": (labelled("day {k}/{n}.jpg"), [], {"l.csv": rows("{n}.jpg,{label}", "file,label")}),
    "from another machine": (
        labelled("images/{n}.jpg"),
        [],
        {"l.csv": rows("C:\\Users\\me\\images\\{n}.JPG,{label}", "path,label")},
    ),
    "split by folder": (
        labelled("train/a{n}.jpg", "train") | labelled("test/b{n}.jpg", "test"),
        [],
        {"l.csv": rows("a{n}.jpg,{label}", "file,class") + rows("b{n}.jpg,{label}")},
    ),
    "is_valid": (
        labelled("x/a{n}.jpg", "train") | labelled("x/b{n}.jpg", "validation"),
        [],
        {"l.csv": rows("a{n},{label},False", "fname,sort,is_valid") + rows("b{n},{label},True")},
    ),
    "text": (
        labelled("data/a b{n}.jpg", "train") | labelled("data/c{n}.jpg", "validation"),
        [],
        {"meta/train.txt": rows("a b{n}.jpg {label}"), "meta/val.txt": rows("c{n}\t{label}")},
    ),
    "no header": (labelled("{n}.jpg"), [], {"l.csv": rows("{n}.jpg,{label}")}),
    "cvat, numbered": (
        {"default/a.jpg": ("oak", None), "default/b.jpg": ("sea oak", None)},
        [],
        {"default.txt": ["a 0", "b 1"], "synsets.txt": ["oak", "sea oak"]},
    ),
    "cvat": (
        labelled("images/{n}.jpg"),
        ["images/x.jpg"],
        {
            "annotations.xml": [
                '<annotations><image name="x.jpg"/>',
                *rows('<image id="{n}" name="{n}.jpg"><tag label="{label}"/></image>'),
                "</annotations>",
            ]
        },
    ),
    "class folders, split by lists": (
        labelled("images/{label}/a{n}.jpg", "train") | labelled("images/{label}/b{n}.jpg", "test"),
        [],
        {"meta/train.txt": rows("{label}/a{n}"), "meta/test.txt": rows("{label}/b{n}")},
    ),
    "class folders, and a list for val": (
        labelled("train/{label}/{n}.jpg", "train") | labelled("val/images/v{n}.jpg", "validation"),
        [],
        {"val/val_annotations.txt": rows("v{n}.jpg\t{label}\t0\t63")},
    ),
    "class folders, and other tables": (
        labelled("{label}/{n}.jpg"),
        [],
        {
            "light.csv": rows("{n}.jpg,{k}", "file,lighting"),
            "predictions.csv": rows("{label}/{n}.jpg,{k},0.9", "path,label,confidence"),
            "prices.csv": ["tree,price", "oak,3"],
        },
    ),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("export", EXPORTS)
def test_exports(tmp_path, export, zipped):
    expected, others, lists = EXPORTS[export]
    source = folder(tmp_path, [*expected, *others], lists)
    input = shutil.make_archive(source, "zip", source) if zipped else source
    assert found_in(input) == expected
    assert {item.path for item in find_photos(input).ignored} == {*others, *lists}


def test_a_list_as_input_finds_bare_ids(tmp_path):
    expected, others, lists = EXPORTS["kaggle"]
    assert found_in(f"{folder(tmp_path, [*expected, *others], lists)}/train.csv") == expected


def test_a_missing_photo_is_not_taken_from_another_split(tmp_path):
    expected, others, lists = EXPORTS["kaggle"]
    photos = find_photos(folder(tmp_path, [*list(expected)[1:], *others], lists)).photos
    assert [photo.file.problem[:12] for photo in photos] == ["no such file", *[""] * 5]


def test_a_photo_with_two_labels_is_unusable(tmp_path):
    lists = {"_classes.csv": [*ONE_HOT, "x.jpg, 0, 1, 1, 0"]}
    found = find_photos(folder(tmp_path, [*rows("{n}.jpg"), "x.jpg"], lists))
    assert list(map(str, found.unusable)) == ["x.jpg, line 8: several labels: ash, elm"]


@pytest.mark.parametrize("input", ["", "/l.csv"])
def test_names_from_a_mac(tmp_path, input):
    names = [unicodedata.normalize("NFD", name) for name in rows("été/café{n}.jpg")]
    source = folder(tmp_path, names, {"l.csv": rows("été/café{n}.jpg,{label}", "path,label")})
    assert list(found_in(source + input)) == names


def test_flags_name_unclear_columns(tmp_path):
    lines = rows("{n}.jpg,m{n}.jpg,{label},site{k}", "scan,mask,dx,site")
    source = folder(tmp_path, rows("{n}.jpg") + rows("m{n}.jpg"), {"l.csv": lines})
    with pytest.raises(UserError, match=r"'dx', 'site'\. Name it, as in --label_column=dx"):
        find_photos(source)
    assert found_in(source, label_column="DX", path_column="mask") == labelled("m{n}.jpg")
    with pytest.raises(UserError, match=r"--label_column=dxx names no column.*'dx'\?"):
        found_in(source, label_column="dxx")


def test_blank_and_odd_cells_leave_one_hot_columns_what_they_are(tmp_path):
    lines = ["id,ash,oak", "0,1,#N/A", *(f"{n},{['1,', ',1'][n % 2]}" for n in range(1, 12))]
    source = folder(tmp_path, [f"{n}.jpg" for n in range(12)], {"l.csv": lines})
    assert found_in(source) == {f"{n}.jpg": (["ash", "oak"][n % 2], None) for n in range(12)}


def test_empty_rows_of_a_headerless_list_are_no_damage(tmp_path):
    source = folder(tmp_path, ["1.jpg", "2.jpg"], {"l.csv": ["1.jpg,a", ",", "2.jpg,b"]})
    assert not find_photos(source).unusable


def test_a_list_in_another_encoding(tmp_path):
    write(tmp_path, {"1.jpg": b"1.jpg", "l.csv": "path,label\n1.jpg,é\n".encode("cp1252")})
    with pytest.raises(UserError, match="--encoding"):
        find_photos(str(tmp_path))
    assert found_in(str(tmp_path), encoding="cp1252") == {"1.jpg": ("é", None)}


def listed(tmp_path, column, cells):
    lines = [f"{n}.jpg,{'ab'[n % 2]},{cell}" for n, cell in enumerate(cells)]
    names = [f"{n}.jpg" for n in range(len(lines))]
    return folder(tmp_path, names, {"l.csv": [f"path,label,{column}", *lines]})


@pytest.mark.parametrize(
    ("column", "groups", "expected"),
    [
        ("Patient ID", 10, ("values of Patient ID", True)),
        ("Proband", 10, ("values of Proband", False)),  # The photos will have to show it.
        ("환자", 20, ("values of 환자", True)),
        ("group", 2, ("", False)),
        ("serial", 60, ("", False)),
    ],
)
def test_group_columns(tmp_path, column, groups, expected):
    source = listed(tmp_path, column, [f"g{n * groups // 60}" for n in range(60)])
    assert describe_input(source, PhotoOptions()).grouping[:2] == expected


@pytest.mark.parametrize("spelling", ["2024-03-{:02}", "{}/3/2024", "17000000{:02}"])
def test_the_latest_photos_are_held_out(tmp_path, spelling):
    source = listed(tmp_path, "taken", [spelling.format(day) for day in range(1, 31)])
    splits = [split for _, split in found_in(source, split_by="taken").values()]
    assert splits == [None] * 24 + ["validation"] * 3 + ["test"] * 3


@pytest.mark.parametrize(
    ("split_by", "message"), [("site", "at least 3 values of site"), ("sitte", "mean 'site'")]
)
def test_a_column_that_cannot_split(tmp_path, split_by, message):
    with pytest.raises(UserError, match=message):
        found_in(listed(tmp_path, "site", "xxyyxxyy"), split_by=split_by)


def test_na_is_no_label_unless_it_may_be_a_class(tmp_path):
    def classes(labels, **options):
        lines = ["path,label", *(f"{n}.jpg,{label}" for n, label in enumerate(labels))]
        source = folder(tmp_path, [f"{n}.jpg" for n in range(6)], {"l.csv": lines})
        return {label for label, _ in found_in(source, **options).values()}

    assert classes([*LABELS[:5], "NA"]) == {"oak", "ash", "elm"}
    with pytest.raises(UserError, match="Is NA a class"):
        classes(["EU", "NA"] * 3)
    assert classes(["EU", "NA"] * 3, missing=()) == {"EU", "NA"}


@pytest.mark.parametrize(
    "names", ["2023/train_x.csv 2024/test_x.csv", "a.train/x.csv a.test/x.csv"]
)
def test_lists_in_folders_of_their_own_name_their_splits(tmp_path, names):
    header, *lines = rows("{n}.jpg,{label}", "path,label")
    lists = dict(zip(names.split(), ([header, *lines[:4]], [header, *lines[4:]]), strict=True))
    found = found_in(folder(tmp_path, rows("images/{n}.jpg"), lists))
    assert [split for _, (_, split) in sorted(found.items())] == ["train"] * 4 + ["test"] * 2


def test_na_is_no_group_unless_the_others_are_codes(tmp_path):
    source = listed(tmp_path, "subject", ["AB", "CD", "NA"] * 10)
    assert {photo.group for photo in find_photos(source).photos} == {"AB", "CD", "NA"}
    source = listed(tmp_path, "patient", [f"p{n // 4}" if n < 24 else "NA" for n in range(30)])
    assert {photo.group for photo in find_photos(source).photos} == {"", *rows("p{n}")}


def test_a_list_beside_class_folders_gives_groups_and_no_labels(tmp_path):
    lines = rows("{label}/{n}.jpg,p{n}", "file,patient")
    source = folder(tmp_path, rows("{label}/{n}.jpg"), {"l.csv": lines})
    assert {photo.group for photo in find_photos(source).photos} == set(rows("p{n}"))
    with pytest.raises(UserError, match="no labels"):
        find_photos(f"{source}/l.csv")


def test_a_yes_and_no_column_that_only_mentions_a_split_is_none(tmp_path):
    lines = [f"{n}.jpg,{label},{int(n == 2)}" for n, label in enumerate(LABELS)]
    source = folder(tmp_path, rows("{n}.jpg"), {"l.csv": ["path,label,pcr_test", *lines]})
    assert found_in(source) == labelled("{n}.jpg")


def test_labels_that_count_from_one_get_no_other_classes_names(tmp_path):
    lists = {"l.txt": [f"{n}.jpg {n % 3 + 1}" for n in range(6)], "classes.txt": ["a", "b", "c"]}
    with pytest.raises(UserError, match="label 3, which has no name"):
        find_photos(folder(tmp_path, rows("{n}.jpg"), lists))
