"""Tables that could be misread without a word."""

import random

import numpy as np
import pytest

from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources.non_data import parse_data
from beam_jobs.tables.sources.read import chunks, find_layout
from tests.tables.made import as_csv, build


def read(tmp_path, content):
    """The cells of the usable rows, and the other rows' reasons, by line."""
    (tmp_path / "t.csv").write_text(as_csv(content) if isinstance(content, list) else content)
    layout = find_layout(str(tmp_path / "t.csv"), ReadOptions(), ["y"])
    rows, errors = {}, {}
    for block in (parse_data(chunk, layout) for chunk in chunks(layout)):
        cells = zip(*(column.to_pylist() for column in block.cells), strict=True)
        for row, (line, own) in enumerate(zip(block.lines.tolist(), cells, strict=True)):
            (errors if row in block.errors else rows)[line] = block.errors.get(row, list(own))
    return rows, errors


def shops(count, seed=0):
    draw = random.Random(seed)
    return [
        [draw.choice("abc"), draw.randint(1, 99), round(draw.gauss(5, 9), 2)] for _ in range(count)
    ]


def summed(rows, label="합계"):
    return [label, sum(row[1] for row in rows), round(sum(row[2] for row in rows), 2)]


HEADER = ["shop", "x", "y"]


@pytest.mark.parametrize("small_chunks", [False, True])
@pytest.mark.parametrize(
    "strays",
    [
        {10: '",2', 900: '",3'},
        {10: '",2', 11: '",3'},
        {10: '"big,2', 500: '5 in",3'},
        {0: '",2', 400: 'a,"', 401: '",3', 999: '",3'},
    ],
)
def test_two_stray_quotes_swallow_no_rows(tmp_path, request, strays, small_chunks):
    if small_chunks:
        request.getfixturevalue("in_small_pieces")
    lines = [f"{i},{strays.get(i, 'a,1')}" for i in range(1000)]
    rows, errors = read(tmp_path, "\n".join(["x,note,y", *lines]))
    assert (rows, errors) == ({i + 2: line.split(",") for i, line in enumerate(lines)}, {})


def test_a_quote_that_stays_open_is_stray_among_rows_and_else_a_cell_too_long(
    tmp_path, monkeypatch, in_small_pieces
):
    monkeypatch.setattr("beam_jobs.tables.sources.text.MAX_ROW_SIZE", 20_000)
    start = "x,note,y\n" + "1,a,2\n" * 200 + '1,"a,2\n'
    assert len(read(tmp_path, start + "1,a,2\n" * 9000)[0]) == 9201
    with pytest.raises(UserError, match="line 202: a row is over"):
        read(tmp_path, start + "some words\n" * 9000 + '",2\n')


def test_stray_quotes_in_a_table_of_text(tmp_path):
    texts = ['"he said' if i == 5 else 'so"' if i == 7 else f"word {i}" for i in range(20)]
    rows, _ = read(tmp_path, "text\ty\n" + "".join(f"{text}\ta\n" for text in texts))
    assert [text for text, _ in rows.values()] == texts


def test_real_line_breaks_in_quotes_stay(tmp_path):
    poem = [["a", "Title" + "\nroses, red" * 6], ["b", "x"]]
    assert list(read(tmp_path, [["y", "text"], *poem])[0].values()) == poem
    spaced = [["\na,\n", "0"], ["a", "0"]]
    assert list(read(tmp_path, [["note", "y"], *spaced])[0].values()) == spaced
    notes = ["12 High St\nLeeds, UK", "a\nb,c\nd,e", "1,2\n3,4"]
    for rows in ([[str(i), n] for i, n in enumerate(notes[:2])], [["7", n, "8"] for n in notes]):
        found, _ = read(tmp_path, [HEADER[-len(rows[0]) :], *rows])
        assert list(found.values())[:2] == rows[:2]


@pytest.mark.parametrize("count", [4, 30, 3000])
def test_totals_are_found_by_their_sums(tmp_path, in_small_pieces, count):
    rows = shops(count)
    _, errors = read(tmp_path, [HEADER, *rows, summed(rows), [], ["Quelle: Zentrale"]])
    assert errors == {count + 2: "is a row of totals", count + 4: "comes after the row of totals"}
    assert read(tmp_path, [HEADER, summed(rows, ""), *rows])[1] == {2: "is a row of totals"}
    assert read(tmp_path, [HEADER, *rows, ["Total", 5000, 7]])[1] == {}


def test_totals_of_rounded_and_decorated_cells_beside_a_mean(tmp_path):
    draw = random.Random(0)
    amounts = [draw.uniform(100, 9000) for _ in range(200)]
    rows = [["a", f"${amount:,.0f}", i % 7] for i, amount in enumerate(amounts)]
    _, errors = read(tmp_path, [HEADER, *rows, ["", f"${sum(amounts):,.0f}", 2.97]])
    assert errors == {202: "is a row of totals"}


def test_totals_between_a_mean_and_many_notes(tmp_path):
    rows = shops(50)
    notes = [[f"({number})"] for number in range(20)]
    _, errors = read(tmp_path, [HEADER, *rows, ["Mean", 50, 5], summed(rows), *notes])
    assert (min(errors), errors[53], len(errors)) == (53, "is a row of totals", 21)


def test_subtotals(tmp_path):
    groups = [shops(size, seed=size) for size in (5, 1, 9, 4)]
    rows = [row for group in groups for row in [*group, summed(group, "小計")]]
    found, errors = read(tmp_path, [HEADER, *rows, summed([r for g in groups for r in g])])
    assert list(errors) == [7, 9, 19, 24, 25]
    assert len(found) == 19


@pytest.mark.parametrize("levels", [[0, 1], [-1, 1], [0] * 9 + [1], [1, 2, 3], [1] * 20 + [9, 99]])
def test_ordinary_rows_are_never_totals(tmp_path, levels):
    for seed in range(30):
        draw = random.Random(seed)
        rows = [["a", *draw.choices(levels, k=2)] for _ in range(draw.choice([12, 40, 400]))]
        assert (
            read(tmp_path, [HEADER, *(row for row in rows for _ in range(1 + seed % 2))])[1] == {}
        )


def test_rows_in_pairs_that_mostly_agree_are_not_subtotals(tmp_path):
    rows = [[i + 1, 40 + i % 9, i % 5 + 1, visit] for i in range(200) for visit in (1, 2)]
    assert read(tmp_path, [["id", "age", "y", "visit"], *rows])[1] == {}


def test_a_footnote_is_no_class(tmp_path):
    _, errors = read(
        tmp_path, [HEADER, *shops(30), ["a", "", ""], ["Source: us", "", ""], ["* net"]]
    )
    assert errors == dict.fromkeys([33, 34], "is a note below the table")


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_row_names_from_r(tmp_path, delimiter):
    content = '"x","y"\n"Mazda RX4",1,"a"\n"Valiant",2,"b"\n'.replace(",", delimiter)
    assert read(tmp_path, content) == ({2: ["Mazda RX4", "1", "a"], 3: ["Valiant", "2", "b"]}, {})
    assert list(read(tmp_path, "x,y\n1,5,a\n2,5,b\n")[1]) == [2, 3]


def test_a_few_cells_never_overrule_a_column(tmp_path):
    draw = random.Random(0)
    header = ["age", "cost", "rooms", "zip", "ratio", "eur", "price"]
    rows = [
        [
            *(draw.randint(1, 90), f"{draw.randint(1000, 999_999):,}", draw.randint(1, 5)),
            f"{draw.randint(9000, 50_000):05}",
            draw.choice(["0.5", "1.125", "2.25"]),
            f"{draw.randint(1, 9)},{draw.choice(['5', '125'])}",
            draw.randint(1, 900),
        ]
        for _ in range(600)
    ]
    rows[1][0], rows[2][1], rows[3][2], rows[4][6] = "3,5", "2000,5", "three", "07"
    built = build(tmp_path, [header, *rows], split_by="random")
    assert [c.name for c in built.schema.columns if c.kind != "number"] == ["zip"]
    stored = {name: {row[name] for row in built.rows} for name in header}
    assert min(stored["cost"]) >= 1000 and max(stored["eur"]) == 9.5
    assert stored["ratio"] == {0.5, 1.125, 2.25}
    assert 3.5 in stored["age"] and 7 in stored["price"]
    assert [line for _, line, _ in built.rejected] == ["5"]


def test_float64_keeps_what_float32_would_collapse(tmp_path):
    draw = random.Random(0)
    rows = [
        [f"{1.7e9 + draw.random() * 500:.4f}", 10.0 ** -draw.uniform(1, 90), draw.random(), i % 7.5]
        for i in range(200)
    ]
    built = build(tmp_path, [["at", "p", "plain", "price"], *rows], split_by="random")
    assert [c.dtype for c in built.schema.columns] == ["float64", "float64", "float32", "float32"]
    for place, name in enumerate(["at", "p"]):
        stored = {np.frombuffer(row[name])[0] for row in built.rows}
        assert stored == {float(row[place]) for row in rows}


def test_currencies_are_not_mixed(tmp_path):
    rows = [["x", "price"], *([i % 7, f"${i}.50"] for i in range(100)), [1, "5 €"]]
    built = build(tmp_path, rows)
    assert built.rejected[0][1:] == ["102", "has '5 €' in price, which is not in $ like the rest"]
    with pytest.raises(
        UserError, match=r"'price' mixes currencies or units: \$, €.*--numbers=price"
    ):
        build(tmp_path, rows + rows[-1:] * 20)
    assert len(build(tmp_path, rows, numbers=("price",)).rows) == 101


def test_na_is_a_class_or_missing_as_the_data_or_the_flag_says(tmp_path):
    def table(classes, gap=-999):
        return [["x", "y"], *([i / 7 if i % 10 else gap, classes[i % 3]] for i in range(90))]

    with pytest.raises(UserError, match=r"Is NA a class\? .*--missing="):
        build(tmp_path, table(["EU", "NA", "AS"]), "y")
    assert build(tmp_path, table(["EU", "NA", "AS"]), "y", missing=()).schema.class_names[2] == "NA"
    built = build(tmp_path, table(["EU", "NA", "AS"]), "y", missing=("NA", "-999.0"))
    assert (len(built.rows), sum(np.isnan(row["x"]) for row in built.rows)) == (60, 6)
    assert build(tmp_path, table(["no", "NA", "yes"], "NA"), "y").schema.class_names == [
        "no",
        "yes",
    ]


def test_a_class_that_is_taken_as_missing_is_named(tmp_path, capsys):
    build(
        tmp_path, [["x", "y"], *([i / 7, ["walk", "run", "null"][i % 3]] for i in range(90))], "y"
    )
    assert "'null' in 30 rows, which is taken as missing" in capsys.readouterr().out


def test_spellings_of_one_class_or_category_are_merged(tmp_path):
    classes = ["Pose 10", "pose 10", "Pose 2", "Pose 2."]
    rows = [
        [i / 7, "LEEDS" if i == 9 else ["Leeds", "a", "A"][i % 3], classes[i % 4]]
        for i in range(80)
    ]
    built = build(tmp_path, [["x", "town", "y"], *rows], "y")
    assert built.schema.class_names == ["Pose 2", "Pose 10"]
    assert {row["town"] for row in built.rows} == {b"Leeds", b"a", b"A"}
    assert len(built.rows) == 80
