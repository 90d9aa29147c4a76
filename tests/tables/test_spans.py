import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.options import ReadOptions
from beam_jobs.tables.sources import spans
from beam_jobs.tables.sources.block import WHOLE
from beam_jobs.tables.sources.read import chunks, find_layout, parse
from tests.tables.made import as_csv, houses


def divided(path, span_bytes):
    """The spans, and the rows with their lines as read span by span and as read whole."""
    layout = find_layout(str(path), ReadOptions(), ["price"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spans, "SPAN_BYTES", span_bytes)
        count = spans.stretch_count(layout, path.stat().st_size)
        cut = list(spans.join(spans.measure(layout, number) for number in range(count)))

    def rows(some):
        blocks = [parse(chunk, layout) for span in some for chunk in chunks(layout, span)]
        return [
            row
            for b in blocks
            for row in zip(b.lines, *(c.to_pylist() for c in b.cells), strict=True)
        ]

    return cut, rows(cut), rows([WHOLE])


def test_line_breaks_in_cells_do_not_stop_the_dividing(tmp_path):
    (tmp_path / "t.csv").write_text(as_csv(houses(2000)))
    cut, in_spans, whole = divided(tmp_path / "t.csv", 1000)
    assert len(cut) > 45
    assert in_spans == whole


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.text('a,"\né', max_size=12), st.integers(0, 9)), min_size=20, max_size=60
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(40, 200),
)
def test_any_dividing_reads_the_same_rows(tmp_path_factory, rows, end, span_bytes):
    path = tmp_path_factory.mktemp("spans") / "t.csv"
    # So wide that no line of a note is a whole row, which would make its quotes stray ones.
    wide = [(*row, *[""] * 12) for row in rows]
    path.write_bytes(
        as_csv([("note", "price", *"cdefghijklmn"), *wide], lineterminator=end).encode()
    )
    _, in_spans, whole = divided(path, span_bytes)
    assert in_spans == whole
