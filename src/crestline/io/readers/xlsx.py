"""The details of an .xlsx file that Calamine does not expose."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import BinaryIO
from xml.etree import ElementTree

from crestline.io import limits
from crestline.io.messages import format_list

_CELL = rb'<c r="([A-Z]+)(\d+)"'


class XlsxArchive:
    """The XML of a workbook's sheets. A workbook of another format has none."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
        members = self.archive.infolist() if self.archive else []
        self.unpacked_size = sum(member.file_size for member in members) or size
        limits.check_unpacked_size(self.unpacked_size, size)
        self.sheets: dict[str, bytes] = {}

    def _read_member(self, name: str) -> bytes:
        return self.archive.read(name) if self.archive and name in self.archive.namelist() else b""

    def _find_elements(self, name: str, path: str) -> list[dict[str, str]]:
        root = ElementTree.fromstring(self._read_member(f"xl/{name}") or "<empty/>")
        return [element.attrib for element in root.iterfind(path)]

    def _read_sheet(self, title: str) -> bytes:
        if title not in self.sheets:
            sheets = self._find_elements("workbook.xml", "{*}sheets/*")
            keys = [v for s in sheets if s["name"] == title for k, v in s.items() if "}id" in k]
            links = self._find_elements("_rels/workbook.xml.rels", "*")
            target = next((link["Target"] for link in links if link["Id"] in keys), "")
            self.sheets = {title: self._read_member(f"xl/{target.removeprefix('/xl/')}")}
        return self.sheets[title]

    def check_extent(self, title: str) -> None:
        """Refuse a distant cell: Calamine allocates the whole range, and aborts if it cannot."""
        xml = self._read_sheet(title)
        corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', xml[:4096])
        if not corner or _parse_column_number(corner[1]) * int(corner[2]) > len(xml):
            # The declared range also counts cells that are only colored.
            cells = re.findall(_CELL + rb"[^>/]*><[^/]", xml) or [(b"A", b"1")]
            column_count = max(map(_parse_column_number, {letters for letters, _ in cells}))
            limits.check_sparsity(int(cells[-1][1]), column_count, self.unpacked_size)

    def find_zero_padded_cells(self, title: str) -> Iterator[tuple[int, int, int]]:
        """Yield the row index, column index and digit count of cells with a format like 00000."""
        formats = self._find_elements("styles.xml", "{*}numFmts/*")
        codes = {item["numFmtId"]: item["formatCode"].split(";")[0] for item in formats}
        for index, style in enumerate(self._find_elements("styles.xml", "{*}cellXfs/*")):
            if re.fullmatch("00+", code := codes.get(style.get("numFmtId", ""), "")):
                pattern = _CELL + rb'[^>/]* s="%d"[^>/]*>(?:<f.*?)?<v>[^<]' % index
                for letters, number in re.findall(pattern, self._read_sheet(title)):
                    yield int(number) - 1, _parse_column_number(letters) - 1, len(code)

    def describe_hidden_cells(self, title: str) -> list[str]:
        xml = self._read_sheet(title)
        notes = []
        for tag, noun in ((b"row", "rows"), (b"col", "columns")) if b" hidden=" in xml else ():
            elements = re.findall(rb'<%s [^>]*hidden="(?:1|true)"[^>]*' % tag, xml)
            bounds = (re.findall(r' (?:r|min|max)="(\d+)', item.decode()) for item in elements)
            if ranges := format_list("-".join(sorted(set(pair), key=int)) for pair in bounds):
                notes.append(f"Hidden {noun} of the sheet were read too: {ranges}.")
        return notes


def _parse_column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
