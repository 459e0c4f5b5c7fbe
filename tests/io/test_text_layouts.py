"""One table, saved in many ways, gives the same numbers or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.command import CLEAN, POINTS, format_lines, write_file
from support.reading import read_features, read_matrix

from crestline.io.table import TableError


def use_decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


BODY, BARE = format_lines(), format_lines("{x:.3f},{y:.3f}")
TOTAL = "{:.3f},{:.3f}\n".format(*POINTS.sum(axis=0))
MEAN = "{:.1f},{:.1f}\n".format(*POINTS.mean(axis=0))
DEVIATION = "{:.2f},{:.2f}\n".format(*POINTS.std(axis=0, ddof=1))
MAXIMUM = "{},{}\n".format(*POINTS.max(axis=0))
LAYOUTS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN.rstrip(),
    "dos end of file": CLEAN + "\x1a",
    "byte-order mark": "\ufeff" + BARE,
    "gzip": gzip.compress(CLEAN.encode()),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "markdown": "| sample | x | y |\n|---|--:|--:|\n" + format_lines("| s{i} | {x} | {y} |"),
    "psql": " s | x | y\n---+---+---\n" + format_lines(" s{i} | {x} | {y}") + "(90 rows)\n",
    "sep line": "sep=;\n" + use_decimal_commas(CLEAN),
    "decimal commas": use_decimal_commas(CLEAN),
    "decimal commas, no header": use_decimal_commas(BARE),
    "decimal commas, tabs": use_decimal_commas(BARE).replace(";", "\t"),
    "decimal commas, quoted": "x,y\n"
    + format_lines('"{x};"{y}"').replace(".", ",").replace(";", '",'),
    "decimal commas, spaces": "x y\n" + use_decimal_commas(BARE).replace(";", " "),
    "decimal commas under a title": "Report, spring\n\n" + use_decimal_commas(CLEAN),
    "all quoted": '"s","x","y"\n' + format_lines('"s{i}","{x}","{y}"'),
    "spaces after commas": "s, x, y\n" + format_lines('"a, {i}", {x}, {y}'),
    "separators in quotes": "s,x,y\n" + format_lines('"a;b;\t""{i}""\nc",{x},{y}'),
    "backslash quotes": '"s" "x" "y"\n' + format_lines('"a \\"b\\" {i}" {x} {y}'),
    "other separators in text": "s,x,y\n" + format_lines("k;p;c|{i},{x},{y}"),
    "regular lists in a cell": "tags,x,y\n" + format_lines("1;2;3;4;5;6;7,{x},{y}"),
    "inch marks": "s,x,y\n" + format_lines('{i}" pipe,{x},{y}'),
    "apostrophes": "s,x,y\n" + format_lines("the 'big' one's,{x},{y}"),
    "aligned": format_lines("{x:10.3f}{y:10.3f}"),
    "aligned tightly": format_lines("{x:7.3f}{y:7.3f}"),
    "space and tab": format_lines("{x} \t{y}"),
    "numpy header": "# made today by a script\n# x y\n" + format_lines("{x:.18e} {y:.18e}"),
    "numpy comment": "# made today by a script\n" + format_lines("{x} {y}"),
    "numpy csv header": "# x,y\n" + BARE,
    "R table": '"x" "y"\n' + format_lines('"{i}" {x} {y}'),
    "R table with commas": '"x","y"\n' + format_lines('"{i}",{x},{y}'),
    "R csv": '"","x","y"\n' + format_lines('"{i}",{x},{y}'),
    "R csv2": use_decimal_commas('"","x","y"\n' + format_lines('"{i}",{x},{y}')),
    "R csv, read and written again": '"","X","a","b"\n' + format_lines('"{i}",{i},{x},{y}'),
    "pandas numbered": ",0,1\n" + format_lines("{i},{x},{y}"),
    "pandas numbered, no index": "0,1\n" + BARE,
    "pandas index twice": ",Unnamed: 0,x,y\n" + format_lines("{i},{i}7,{x},{y}"),
    "pandas printed": "        x       y\n" + format_lines("{i:<3}{x:8.3f}{y:8.3f}"),
    "years as names": "country,2019,2020\n" + format_lines("Land,{x},{y}"),
    "years alone": "2019,2020\n" + BARE,
    "years after an id": "code,2019,2020\n" + format_lines("{i},{x},{y}"),
    "years under a title": "Output by year\n\nregion,2019,2020\n" + format_lines("North,{x},{y}"),
    "title": "Plate 4,,\n,,\n" + CLEAN,
    "short title": "Plate 4\n" + CLEAN,
    "long title": "Made by A, B, C, D and E\n" + CLEAN,
    "title and no header": "My points\n" + BARE,
    "details above": "Instrument,Z100\nRows,90\nGain,1.5\nDate,2024-01-05\n\n" + CLEAN,
    "many details above": "Setting,on\n" * 40 + CLEAN,
    "comments": "# a, b, c\n# d\n" + CLEAN.replace("s040", "# halfway\ns040"),
    "code fence": "```csv\n" + CLEAN + "```\n",
    "group names": "About,Position,Position\n" + CLEAN,
    "units": "sample,x,y\n,mm,mm\n" + BODY,
    "units in brackets": "sample,x,y\n(id),(mm),(kg)\n" + BODY,
    "units and no id": "x,y\nm/s,°C\n" + BARE,
    "empty rows": "\n\n" + CLEAN.replace("s040", "\n,,\n  \ns040") + ",,\n\n",
    "empty columns": ",sample,,x,y,,\n" + format_lines(",s{i},,{x},{y},,"),
    "separator after data only": "x,y\n" + format_lines("{x},{y},"),
    "optional last cell": "x,y,note\n" + BARE.replace("\n", ",seen\n", 30),
    "optional last cell, tabs": ("x,y,note\n" + BARE.replace("\n", ",a b\n", 7)).replace(",", "\t"),
    "optional cells, decimal commas": use_decimal_commas(
        "x,y,a,b\n" + BARE.replace("\n", ",c,d\n", 30)
    ),
    "total": CLEAN + "Total," + TOTAL,
    "total with no name": "x,y\n" + BARE + TOTAL,
    "total under numbers": "id,x,y\n" + format_lines("{i},{x},{y}") + "TOTAL:," + TOTAL,
    "total above": CLEAN.replace("s001", f"World,{TOTAL}s001"),
    "total, rounded": CLEAN + ",{:.0f},{:.0f}\n".format(*POINTS.sum(axis=0)),
    "total in two cells": "s,kind,x,y\n" + format_lines("s{i},a,{x},{y}") + f"Total,All,{TOTAL}",
    "doses as names": "drug,0.1,10\n" + BODY,
    "statistics": CLEAN + f"\nMean,{MEAN}SD,{DEVIATION}Max,{MAXIMUM}",
    "average in words": CLEAN + f"Average (all),{MEAN}",
    "subtotal": CLEAN.replace(
        "s031", "Subtotal,{:.3f},{:.3f}\ns031".format(*POINTS[:30].sum(axis=0))
    ),
    "footnote": "x,y\n" + BARE + "\nSource: a survey\n",
    "two files joined": CLEAN.replace("s040", "sample,x,y\ns040"),
    "signs": "x,y\n" + format_lines("{x:+},{y:+}"),
    "exponents": "x,y\n" + format_lines("{x:E},{y:e}"),
    "fortran": format_lines("{x:E} {y:E}").replace("E", "D"),
    "units in cells": "a,b\n" + format_lines("{x} kg,{y}%"),
    "money": "a,b\n" + format_lines("${x},{y} €"),
    "full-width digits": CLEAN.replace("7", "７"),
    "no-break spaces": "x,y\n" + format_lines("\xa0{x},{y}\xa0"),
    "excel's text guard": "id,x,y\n" + format_lines('="00{i}",{x},{y}'),
    "sample names like numbers": "well,x,y\n" + format_lines("{g}_{i},{x},{y}"),
    "seats": "seat,x,y\n" + format_lines("{i}A,{x},{y}"),
    "dates": "a,b,c,d,x,y\n"
    + format_lines("2024-01-1{g},1{g}.02.2024,1/1{g}/24 10:3{g},2024011{g},{x},{y}"),
    "month names": "when,x,y\n" + format_lines("1{g} Jan,{x},{y}"),
    "addresses": "where,x,y\n" + format_lines("{i} Broadway,{x},{y}"),
    "true and false": "ok,x,y\n" + format_lines("TRUE,{x},{y}"),
    "json lines": format_lines('{{"s": "s{i}", "x": {x}, "y": {y}}}'),
    "json, numbers as text": format_lines('{{"x": "{x}", "y": "{y}"}}'),
    "json array": "[" + format_lines('{{"x": {x}, "y": {y}}},').rstrip(",\n") + "]",
    "json vectors": format_lines('{{"words": {i}5, "embedding": [{x}, {y}]}}'),
    "intervals": "x,y,range\n" + format_lines('{x},{y},"[{x}, {y}]"'),
    "json nested": format_lines('{{"s": "s{i}", "at": {{"x": {x}, "y": {y}}}}}'),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_numbers(layout):
    assert_allclose(read_matrix(LAYOUTS[layout]), POINTS, rtol=1e-12)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Größe", "Höhe"]),
        ("cp1252", ["año", "niño"]),
        ("gbk", ["样本编号", "横坐标"]),
        ("utf-8", ["µm", "長さ"]),
    ],
)
def test_encoding_is_detected(encoding, names):
    assert read_features((",".join(names) + "\n" + BARE).encode(encoding))[1].names == names


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (("длина,вес\n" + BARE).encode("cp1251"), {"encoding": "cp1251"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (CLEAN.replace(",", ":"), {"delimiter": ":"}),
        (use_decimal_commas(BARE).replace(";", "  "), {"delimiter": " "}),
        (use_decimal_commas(BARE).replace(";", "  "), {"decimal": ","}),
        ("s,x,y\n" + format_lines('"Big" {i},{x},{y}'), {"quote": ""}),
        ("s,x,y\n" + format_lines("'a,{i}',{x},{y}"), {"quote": "'"}),
        ("5.5,2.5\n" + BARE, {"header": 1}),
        ("Range,0.5,100\n\n" + CLEAN, {"header": 3}),
        (CLEAN + "s091,ND,1\ns092,-999,1\n", {"missing": ("ND", "-999")}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_options_override_detection(content, options):
    assert_allclose(read_matrix(content, **options), POINTS)


def test_header_with_spaces_and_an_unused_name_is_no_title():
    assert read_features("x, y, note\n" + BARE)[1].names == ["x", "y"]


@pytest.mark.parametrize("cell", ["−1.5", "€5", "✓", "33°30′"])
def test_symbols_in_a_short_utf8_file_are_decoded(cell):
    assert read_features(f"v,w\n{cell},1\n{cell},2\n")[0].columns[0].get_cell(0) == cell


def test_a_name_that_starts_with_a_hash_is_no_comment():
    assert read_features("Report\n\n# of visits,y\n" + BARE)[1].names == ["# of visits", "y"]


def test_quoted_decimal_commas_are_parsed_between_integers():
    features = read_features('a,b,c\n1,7,"1,234"\n5,2,"2,345"\n3,4,"6,789"\n', decimal=",")[1]
    assert features.get_matrix()[0].tolist() == [1, 7, 1.234]


@pytest.mark.parametrize(
    ("written", "cells"),
    [
        ([r'"say \"hi\" now"', r"C:\data"], ['say "hi" now', r"C:\data"]),
        (['"a, ""b"""', "  indented"], ['a, "b"', "  indented"]),
    ],
)
def test_quotes_in_one_cell_change_no_other(written, cells):
    table = read_features("x,note\n" + "".join(f"1.5,{cell}\n" for cell in written * 3))[0]
    assert table.columns[1].get_text().to_pylist() == cells * 3


def test_vectors_written_as_text_are_parsed():
    features = read_features("words,v\n" + format_lines('{i}5,"[{x}, {y}, 0, 0, 0]"') + "7,\n")[1]
    assert_array_equal(features.get_matrix(), np.pad(POINTS, ((0, 0), (0, 3))))


def format_column(cells, beside="7"):
    return "v;w\n" + "".join(f"{cell};{beside}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12,000", "7"], [1234.5, 12000, 7]),
        (["1.234,5", "12.000", "7"], [1234.5, 12000, 7]),
        (["1,234,567", "12,000", "7"], [1234567, 12000, 7]),
        (["1.234.567", "12.000", "7"], [1234567, 12000, 7]),
        (["1 234,5", "12\u202f000", "7"], [1234.5, 12000, 7]),
        (["1'234.5", "12’000", "7"], [1234.5, 12000, 7]),
        (["12,34,567", "1,000", "7"], [1234567, 1000, 7]),
        (["0,125", "1,234", "7"], [0.125, 1.234, 7]),
        (["−1.5", "(2.5)", "3.5-"], [-1.5, -2.5, -3.5]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["USD 1.5", "USD 2", "USD 30"], [1.5, 2, 30]),
        (["1,5E+3", "2,5e-1", "3"], [1500, 0.25, 3]),
        ([".5", "5.", "+7"], [0.5, 5, 7]),
        (["33.9°S", "12.5° N", "0"], [-33.9, 12.5, 0]),
        (["33°30'S", "12° 15′ 36″ E", "-7°7.5'"], [-33.5, 12.26, -7.125]),
        (["5 m²", "7 m²", "0"], [5, 7, 0]),
    ],
)
def test_formatted_numbers_are_parsed(cells, values):
    assert_array_equal(read_matrix(format_column(cells))[:, 0], values)


@pytest.mark.parametrize("cells", [["1,234", "5,678", "950"], ["1.200", "950", "3.400", "870"]])
def test_decimal_or_thousand_is_not_guessed(cells):
    with pytest.raises(TableError, match=r"in row 2, which could be a decimal.*--decimal comma"):
        read_features(format_column(cells))
    small, large = sorted(read_matrix(format_column(cells), decimal=mark)[0, 0] for mark in ".,")
    assert large == pytest.approx(1000 * small)


@pytest.mark.parametrize(("beside", "value"), [("0.5", 1234), ("0,5", 1.234)])
def test_other_columns_decide_the_decimal_mark(beside, value):
    assert read_matrix(format_column(["1,234", "5,678", "950"], beside))[0, 0] == value


@pytest.mark.parametrize("above", ['"x" "y"', "Plate 4\nmade today\ns x y", "Plate, 4\ns\tx\ty"])
def test_header_is_found_above_few_rows_and_under_a_title(above):
    rows = format_lines("s{i} {x} {y}", POINTS[:4]).replace(" ", "\t" if "\t" in above else " ")
    assert_array_equal(read_matrix(f"{above}\n{rows}"), POINTS[:4])


def test_wide_table_from_r_is_read():
    matrix = np.random.default_rng(0).uniform(1, 2, (4, 5000))
    rows = ("\t".join([f"cell{index}", *map(str, row)]) for index, row in enumerate(matrix))
    header = "\t".join(f"gene {index}" for index in range(5000))
    assert_array_equal(read_matrix("\n".join([header, *rows])), matrix)


def test_a_late_fraction_is_not_rounded():
    assert read_matrix("v\n" + "1\n2\n" * 25_000 + "1.6\n")[-1, 0] == 1.6


def test_missing_markers_throughout_a_long_column_are_skipped():
    features = read_features(format_column(["1,5", "n/a", "2,5", "."] * 5_000))[1]
    assert_array_equal(features.get_matrix()[:, 0], [1.5, 2.5] * 5_000)


def test_a_late_decimal_comma_decides_the_column():
    assert read_matrix(format_column(["1,234", "2,345"] * 5_000 + ["1,6"]))[0, 0] == 1.234


@pytest.mark.parametrize("cell", ["", "NA", "n/a ", "NaN", "null", "#N/A", "#DIV/0!", "-", "inf"])
@pytest.mark.parametrize("row", [0, 44, 89])
def test_missing_coordinate_excludes_only_its_row(cell, row):
    rows = BODY.splitlines()
    rows[row] = f"s{row + 1:03},{cell},1.5"
    table, features = read_features("sample,x,y\n" + "\n".join(rows))
    assert len(table) == 90
    assert_array_equal(features.get_matrix(), np.delete(POINTS, row, axis=0))
    assert features.excluded_rows["no value in x"].tolist() == [row]


@pytest.mark.parametrize("cell", ["oops", "about 6", "<0.1", "1,5", "6 kg", "10²", "1.2.3", "1_2"])
@pytest.mark.parametrize("row", [0, 44, 89])
@pytest.mark.parametrize("sample", ["s{:03};", "Ann;", ""])
def test_a_word_among_numbers_is_reported_with_its_row(cell, row, sample):
    rows = [f"{sample.format(index)}{x};{y}" for index, (x, y) in enumerate(POINTS)]
    rows[row] = f"{sample.format(row)}{cell};2"
    with pytest.raises(TableError) as caught:
        read_features("\n" + "name;" * bool(sample) + "x;y\n" + "\n".join(rows))
    assert f'Column "x" has the text "{cell}" in row {row + 3}' in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n,,\n", "empty"),
        ("# only a comment\n", "empty"),
        ("sample,x,y\n", "a header and no rows"),
        ("name,town\nAnn,Oslo\nBo,Rome\n", "no column of numbers"),
        (CLEAN.replace("s040", '"s040'), "quotation mark is unclosed.* row 41 .*--quote none"),
        (CLEAN.replace("s040", "Lee, Ann"), "Row 41 has 4 cells where the table has 3"),
        (CLEAN + BODY * 9 + "a,1,2,3\n", "Row 902 has 4 cells"),
        ("name,income\n" + format_lines("s{i},{i},500"), "Row 2 has 3 cells.*Quote"),
        ("x,y\n" + BARE.replace(".", ","), "Row 2 has 4 cells.*Quote"),
        (use_decimal_commas(BARE).replace(";", "  "), "look like decimal marks"),
        (use_decimal_commas(format_lines("{x:.3f}")), "look like decimal marks"),
        ("height\n" + use_decimal_commas(format_lines("{x:.3f}")), "--decimal comma"),
        (
            format_lines("{x:8}{y:8}{g:8}").replace("\n", "\n  1.5        2\n", 1),
            "Row 2 has 2 cells",
        ),
        (CLEAN + "s091,-999,1\n", "-999 in row 92.*--missing=-999"),
        (
            format_column(["1.5 kg", "2.5 kg", "900 g"]),
            '"900 g" in row 4, where the column is in kg',
        ),
        (CLEAN + "\nsample,a,b\n" + BODY, '"a" in row 93'),
        (gzip.compress(CLEAN.encode())[:-40], "truncated"),
        (bytes(range(256)) * 9, "not (plain )?text"),
        (b"PK\x03\x04 and no more", "cannot be opened as a workbook"),
        ('{"x": {"0": 1, "1": 2}, "y": {"0": 3, "1": 4}}', "one JSON object"),
        (
            "s,v\n" + format_lines('s{i},"[{x},{y},0,0,0]"') + "s91,[1.5]\n",
            "row 92, which is not a vector",
        ),
        ('{"count": 2, "rows": [{"x": 1}, {"x": 2}]}', "one JSON object"),
        (b"PAR1\x15\x00 and no more", "cannot be read as Parquet"),
        ('{"x": 1}\n{"x": 2\n{"x": 3}\n', "cannot be read as JSON"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_errors_name_the_cause(content, message):
    with pytest.raises(TableError, match=message):
        read_features(content)


@pytest.mark.parametrize(
    "content",
    ["1.5,2\n", "1,2\n3,5\n", "0,1\n1,0\n2,2\n5,1\n1,1\n", "Total,1,2\nShell,3,5\nBP,4,4\n"],
)
def test_a_first_row_of_data_is_no_header(content):
    table, features = read_features(content)
    assert not table.has_header and len(features.rows) == content.count("\n")


@pytest.mark.parametrize("name", ["Max", "SD", "Total", "Mean"])
def test_a_name_that_could_be_a_statistic_is_data_among_names(name):
    rows = format_lines("Ann,{x},{y}").splitlines()
    for row in (40, 89) if name in ("Max", "SD") else (40,):
        rows[row] = rows[row].replace("Ann", name)
    assert_array_equal(read_matrix("name,x,y\n" + "\n".join(rows)), POINTS)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.lists(
        st.text(st.sampled_from("ab é漢,;|\t\"'\n\r#=\\"), max_size=8), min_size=12, max_size=30
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.integers(0, 2),
)
def test_any_text_is_read_back_as_written(notes, delimiter, quoting, position):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    for note, point in zip(["note", *notes], [["x", "y"], *POINTS.tolist()], strict=False):
        writer.writerow([*point[:position], note, *point[position:]])
    table, features = read_features(write_file(text.getvalue()), encoding="utf-8")
    assert table.columns[position].get_text().to_pylist() == notes
    assert_array_equal(features.get_matrix(), POINTS[: len(notes)])


def test_example_in_the_manual_is_read_as_described():
    rows = "00417;Nord;1.234,50 €;12\n00418;Süd;98,00 €;1\n00422;Nord;n/a;7\n00431;Süd;5,25 €;2\n"
    text = f"Umsatz 2026;;;\nKunden-ID;Region;Umsatz;Bestellungen\n{rows}Summe;;1.337,75 €;22\n"
    assert read_features(text.encode("cp1252"))[1].data.to_pydict() == {
        "Region": ["Nord", "Süd", "Nord", "Süd"],
        "Umsatz": [1234.5, 98, None, 5.25],
        "Bestellungen": [12, 1, 7, 2],
    }
