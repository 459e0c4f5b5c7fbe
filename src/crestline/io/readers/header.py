"""Detection of the header among the first rows of a sheet or text file."""

import numpy as np

from crestline.io.cells import is_missing, parse_number_loosely

HEAD_ROWS = 300
HEAD_COLUMNS = 64


class Head:
    """The first non-empty rows. Each array has the shape (rows, columns) or (columns,)."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows = rows
        width = min(max(map(len, rows)), HEAD_COLUMNS)
        self.cells = [[cell.strip() for cell in (row + [""] * width)[:width]] for row in rows]
        self.values = np.array([list(map(parse_number_loosely, row)) for row in self.cells], float)
        self.is_number = ~np.isnan(self.values)
        is_filled = ~np.array([list(map(is_missing, row)) for row in self.cells], bool)
        self.is_word = is_filled & ~self.is_number
        # The lower half is below any titles.
        number_counts = self.is_number[len(rows) // 2 :].sum(axis=0)
        filled_counts = is_filled[len(rows) // 2 :].sum(axis=0)
        self.is_numeric_column = (number_counts > 0) & (2 * number_counts >= filled_counts)
        self.used_columns = np.flatnonzero(filled_counts)

    def is_title(self, row: int) -> bool:
        """Return whether the row is one word or phrase at the left of several columns."""
        filled = [index for index, cell in enumerate(self.cells[row]) if cell]
        is_alone = len(self.used_columns) > 1 and len(filled) == 1
        return is_alone and filled[0] <= self.used_columns[0] and self.is_word[row, filled[0]]

    def count_names(self, row: int) -> int:
        """Count distinct names. A blank first cell counts too, as it heads the row names."""
        # A title that is split at its commas has too many pieces, each after a space.
        pieces = self.rows[row][1:]
        if len(pieces) >= len(self.rows[-1]) and all(piece[:1] == " " for piece in pieces):
            return 1
        names = {self.cells[row][index] for index in self.used_columns[1:]} - {""}
        return len(names) + 1


def find_header(head: Head, row_indices: list[int]) -> int | None:
    """Return the header's index in `head`, whose rows have these indices in the file."""
    numeric = head.is_numeric_column
    skipped_counts = np.array(row_indices) - np.arange(len(row_indices))
    candidates: list[int] = []
    for row in range(len(head.cells)):
        if head.is_title(row):
            continue
        if not numeric.any():
            if 2 * head.count_names(row) > len(head.used_columns):
                return row
            continue
        number_count = head.is_number[row, numeric].sum()
        if head.is_word[row, numeric].sum() > number_count:
            # An empty line ends the export details above a table, unless every line has one.
            is_after_gap = candidates and skipped_counts[row] > skipped_counts[candidates[-1]]
            is_before_gap = (np.diff(skipped_counts[row : row + 3]) > 0).all()
            candidates = [row] if is_after_gap and not is_before_gap else [*candidates, row]
        elif _has_numeric_names(head, row, candidates):
            return row
        elif 2 * number_count > numeric.sum() or (number_count and all(head.cells[row])):
            break
    # Of rows with equally many names the first wins, so that a data row of words cannot.
    return max(candidates, key=head.count_names, default=None if numeric.any() else 0)


def _has_numeric_names(head: Head, row: int, candidates: list[int]) -> bool:
    """Return whether a row of numbers is a header: pandas' 0, 1, 2, years, or wavelengths."""
    if any(head.count_names(above) >= len(head.used_columns) for above in candidates):
        return False
    columns = head.is_numeric_column & head.is_number[row]
    names = head.values[row, columns]
    below = head.values[row + 1 :, columns]
    if not len(names) or len(below) < 3:
        return False
    if len(names) > 4 and not columns[0] and (head.values[row + 1 :, 0] == names[0])[0]:
        return True  # A square matrix has the same names across the top and down the side.
    steps = np.diff(names)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    is_years = bool(np.isin(names, range(1900, 2101)).all())
    # The first cell differs in kind from all below it, as "drug" from D1, D2 and D3.
    kinds = [(cell == "", any(map(str.isdigit, cell))) for cell, *_ in head.cells[row:]]
    has_corner = not columns[0] and not kinds[0][1] and kinds[0] not in kinds[1:]
    if len(names) == 1:
        return is_years and (has_corner or head.is_word[row, head.is_numeric_column].any())
    low = np.fmin.reduce(below)
    high = np.fmax.reduce(below)
    is_outside = (np.abs(names - low / 2 - high / 2) / 3 > high - low).all()
    is_fractional = (below % 1 > 0).mean() > 0.8
    if is_years or ((steps == 1).all() and names[0] in (0, 1)):
        # "0,1" could be a point, unless the rows below hold hardly any integers.
        is_long_sequence = len(names) > 4 and (steps == steps[0]).all()
        return bool(has_corner or is_outside or is_fractional or is_long_sequence)
    if has_corner and not head.is_numeric_column[0] and head.cells[row][0]:
        return True
    return bool(len(names) > 4 and (is_outside or (is_fractional and len(set(steps)) == 1)))
