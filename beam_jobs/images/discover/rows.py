"""The rows of a list of photos: a table, a plain text file or CVAT's annotations.xml."""

import csv
import io
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from beam_jobs.common import files
from beam_jobs.common.errors import NeedsReadFlag, UserError
from beam_jobs.images.discover.photo import EXTENSION
from beam_jobs.options import ReadOptions

Cells = dict[str, str]

TABLE = re.compile(r"\.([ct]sv(\.gz)?|jsonl|parquet|xlsx)$", re.IGNORECASE)
OTHER_LIST = re.compile(r"(\.txt|annotations?\.xml)$", re.IGNORECASE)
SEVERAL = "\x1e"  # Joins the labels of a photo that has more than one.
_LONGEST_LINE = 2**16
_SPACED = re.compile(rf"(.+?{EXTENSION}(?!\S)|\S+)\s*(.*)")


def read_list(path: str, encoding: str) -> Iterator[tuple[int, Cells]]:
    """Each row's line and cells. Without a header, the columns are named 1, 2 and so on."""
    if path.lower().endswith(".xml"):
        return _tagged_images(path)
    if re.search(r"\.([ct]sv|txt)$", path, re.IGNORECASE) and not _has_header(path, encoding):
        lines = read_lines(path, encoding)
        return ((line, _cells(text)) for line, text in lines if text.strip(",;\t "))
    return _table_rows(path, encoding)


def read_lines(path: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Those that are neither blank nor comments, with their numbers."""
    with files.open_file(path) as file:
        marked = file.peek(2).startswith((b"\xff\xfe", b"\xfe\xff"))  # type: ignore[attr-defined]
        text = io.TextIOWrapper(file, "utf-16" if marked else encoding)
        try:
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
                if (line := line.lstrip("\ufeff").strip()) and not line.startswith("#"):
                    yield number, line
        except UnicodeError:
            raise UserError(
                f"{path} is not {encoding} text. Save it as UTF-8, or name its --encoding."
            ) from None


def _has_header(path: str, encoding: str) -> bool:
    _, first = next(read_lines(path, encoding), (0, ""))
    is_table = not path.lower().endswith(".txt") or re.search(r"^\D*[,;\t]\D*$", first)
    return bool(is_table) and not re.search(rf"{EXTENSION}\b", first)


def _cells(text: str) -> Cells:
    spaced = _SPACED.fullmatch(text)
    if delimiter := next((mark for mark in "\t;," if mark in text), None):
        cells = next(csv.reader([text], delimiter=delimiter))
    if spaced and (not delimiter or re.search(rf"{EXTENSION} +[^\s,;]", text)):
        path, rest = spaced.groups()
        cells = [path, *(rest.split() if re.fullmatch(r"[-\d.\s]*", rest) else [rest])]
    return {str(number): cell.strip() for number, cell in enumerate(cells, 1)}


def _table_rows(path: str, encoding: str) -> Iterator[tuple[int, Cells]]:
    from beam_jobs.tables.sources.read import read_rows  # Arrow is slow to import.

    try:
        for _, line, row in read_rows(path, ReadOptions(encoding=encoding)):
            yield line, {name: (cell or "").strip() for name, cell in row.items()}
    except NeedsReadFlag as error:  # This job has no such flags.
        raise UserError(
            f"{error.cause} Save the list as CSV in UTF-8, with the header path,label."
        ) from error


def _tagged_images(path: str) -> Iterator[tuple[int, Cells]]:
    with files.open_file(path) as file:
        try:
            images = (node for _, node in ElementTree.iterparse(file) if node.tag == "image")
            for number, image in enumerate(images, 1):
                tags = sorted({tag.get("label", "") for tag in image.findall("tag")})
                cells = {"path": image.get("name", ""), "label": SEVERAL.join(tags)}
                yield number, cells | {"subset": image.get("subset", "")}
                image.clear()
        except ElementTree.ParseError as error:
            raise UserError(f"{path} is damaged: {error}. Export it again.") from None
