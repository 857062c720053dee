"""The files in documents/ were saved by LibreOffice, and chart.pptx by python-pptx."""

import datetime
import gzip
import io
import random
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from pypdf import PdfWriter
from pypdf.annotations import FreeText
from pypdf.generic import DictionaryObject, NameObject, StreamObject, TextStringObject

from teamgraph import File
from teamgraph.tools import Files
from teamgraph.tools.documents import Unreadable, read_document

SAMPLES = Path(__file__).with_name("documents")
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def sample(name):
    if name.endswith(".ppt"):
        return gzip.decompress((SAMPLES / f"{name}.gz").read_bytes())
    return (SAMPLES / name).read_bytes()


def text_of(name, data=None):
    return read_document(sample(name) if data is None else data, name).text


def html(page, url=""):
    return read_document(page.encode(), "page.html", url=url).text


def saved(workbook):
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def with_part(name, part, content):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(SAMPLES / name) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for each in set(old.namelist()) - {part}:
            new.writestr(each, old.read(each))
        with new.open(part, "w") as target:
            target.writelines([content.encode()] if isinstance(content, str) else content)
    return file.getvalue()


def word_file(body):
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    xml = f'<document xmlns="{namespace}"><body>{body}</body></document>'
    return with_part("handbook.docx", "word/document.xml", xml)


def named(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(*pages, annotations=()):
    """A page is its lines, or `None` for a picture."""
    writer, file = PdfWriter(), io.BytesIO()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page, content = writer.add_blank_page(600, 800), StreamObject()
        drawn = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
        if lines is not None:
            drawn = f"BT /F 12 Tf 14 TL 10 700 Td {' T* '.join(f'({x}) Tj' for x in lines)} ET"
        content.set_data(drawn.encode())
        page.replace_contents(content)
        page.update(named(Resources=named(Font=named(F=font))))
    for annotation in annotations:
        writer.add_annotation(0, annotation)
    writer.write(file)
    return file.getvalue()


@pytest.mark.parametrize("name", ["handbook.docx", "handbook.doc"])
def test_all_that_a_word_file_shows(name):
    text = text_of(name)
    shown = [
        "# Refunds\n\nA refund takes five days.",
        "The office files 10^3^ receipts under order_id * 2.",
        "[the terms](https://example.com/terms)",
        "|  | Days | Price |\n| --- | --- | --- |\n| Europe | 3 | 12 |\n| Europe | 1 | 30 |",
        *("Boxed warning", "Holidays do not count.", "Check with accounts."),
        *("staff only", "revision nine", "The right column tells of ships and their ports."),
    ]
    assert [piece for piece in shown if piece not in text] == []
    assert text.count("Boxed warning") == text.count("staff only") == 1
    assert "fourteen" not in text and "Hidden draft" not in text  # deleted, and hidden


@pytest.mark.parametrize("name", ["plan.pptx", "plan.ppt"])
def test_slides_with_their_notes(name):
    first, second, third = read_document(sample(name), name).parts
    assert (first.page, second.page, third.page) == (1, 2, 3)
    assert first.text.endswith("Grouped box\n\nSecond box\n\nSpeaker notes: Mention the discount")
    assert "Europe" in second.text
    assert third.text.startswith("# Slide 3 (hidden)") and "Backup slide" in third.text


def test_a_workbook_is_a_table_for_each_sheet():
    assert text_of("sales.xlsx").split("\n\n") == [
        *("## Sales", "Sales in spring"),
        "| Region | Day | Amount | Margin | Postcode |\n| --- | --- | --- | --- | --- |\n"
        "| North | 2026-03-04 | 1200.5 | 12.5% | 01067 |\n"
        "| North | 2026-03-05 | 300 | 20% | 80331 |\n"
        "| Filtered |  | 0 |  |  |\n| Total |  | 1500.5 |  |  |",
        "Comment on A7: Before tax",
        *("## Staff", "| Team | Card |\n| --- | --- |\n| Night \\| day | 123456789012345 |"),
        *("## Rates (hidden)", "| Secret rate | 7 |\n| --- | --- |"),
    ]


def test_an_old_workbook_gives_its_values():
    text = text_of("sales.xls")
    assert "| North | 2026-03-05 | 300 | 0.2 | 80331 |" in text
    assert "| Total |  | 1500.5 |" in text and "## Rates (hidden)" in text


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (1234.5678, '#,##0.00 "€"', "1234.5678 €"),
        (5, "[$CHF-807] 0.00", "5 CHF"),
        (5, "[$-409]0.00", "5"),
        (5, '0"%"', "5 %"),
        (5, '0 "kg"', "5 kg"),
        (1_500_000, '#,##0,"k"', "1500000"),
        (12345678, "000-00-0000", "012-34-5678"),
        (1, "0%", "100%"),
        (True, "General", "TRUE"),
        ("#N/A", "General", "#N/A"),
        ("=1+2", "General", "=1+2"),
        ("two\nlines", "General", "two lines"),
        (datetime.datetime(2026, 1, 2, 3, 4), "dd/mm/yy hh:mm", "2026-01-02 03:04:00"),
        (datetime.time(9, 30), "hh:mm", "09:30:00"),
        (datetime.timedelta(hours=30), "[h]:mm", "30:00:00"),
    ],
)
def test_a_cell_keeps_its_meaning(value, number_format, shown):
    workbook = openpyxl.Workbook()
    workbook.active["C4"] = value
    workbook.active["C4"].number_format = number_format
    assert text_of("a.xlsx", saved(workbook)) == f"## Sheet\n\n| {shown} |\n| --- |"


@pytest.mark.parametrize("corner", ["A1", "A2"])
def test_a_header_of_two_rows_names_each_column(corner):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in ([None, "Q1", None, "Q2"], [None, *["Units", "Price"] * 2], ["North", 1, 2, 3, 4]):
        sheet.append(row)
    sheet[corner] = "Region"
    for cells in ("B1:C1", "D1:E1", f"{corner}:A2"):
        sheet.merge_cells(cells)
    assert text_of("a.xlsx", saved(workbook)).splitlines()[2::2] == [
        "| Region | Q1 Units | Q1 Price | Q2 Units | Q2 Price |",
        "| North | 1 | 2 | 3 | 4 |",
    ]


def test_the_gaps_of_a_sparse_sheet_cost_nothing():
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "first", "last"
    assert text_of("a.xlsx", saved(workbook)).endswith("| first |  |\n| --- | --- |\n|  | last |")


def sheet_file(rows, after=""):
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    xml = f'<worksheet xmlns="{namespace}"><sheetData>{rows}</sheetData>{after}</worksheet>'
    return with_part("sales.xlsx", "xl/worksheets/sheet2.xml", xml)


def test_a_large_workbook_is_read_whole_and_says_what_it_lacks():
    rows = "".join(f"<row>{f'<c><v>{n}</v></c>' * 10}</row>" for n in range(21_000))
    text = text_of("a.xlsx", sheet_file(f"{rows}<row><c><f>1+2</f><v/></c></row>"))
    assert "| 20999 |\n\n## Rates (hidden)" in text
    assert text.endswith("[Left out: formulas that were never calculated; comments.]")


def test_a_merged_range_of_any_size_costs_nothing():
    merged = '<mergeCells><mergeCell ref="A1:XFD1048576"/></mergeCells>'
    assert "| 42 |" in text_of("a.xlsx", sheet_file("<row><c><v>42</v></c></row>", merged))


def test_a_table_in_a_cell_is_a_list():
    inner = "<tr><tc><p><r><t>a</t></r></p></tc><tc><p><r><t>b</t></r></p></tc></tr>" * 2
    text = text_of("a.docx", word_file(f"<tbl><tr><tc><tbl>{inner}</tbl></tc></tr></tbl>"))
    assert text.startswith("| a, b; a, b |")


def test_pictures_are_named():
    text = text_of("a.docx", with_part("handbook.docx", "word/media/image1.png", [PNG]))
    assert text.endswith("[Left out: 1 picture.]")


def test_a_pdf_keeps_columns_apart_and_powers_raised():
    text = " ".join(text_of("handbook.pdf").split())
    assert "The office files 10^3^ receipts" in text
    assert "The left column tells of trains and their times. " * 4 in text


def test_a_word_that_is_split_over_lines_or_pages_is_whole():
    first = ["A reim-", "bursement is well-known, well-", "known in Baden-", "Baden and con-"]
    assert text_of("a.pdf", pdf(first, ["fidential. Pages 3-", "4"])) == (
        "A reimbursement is well-known, well-known in Baden-Baden and confidential\n\n. Pages 3-\n4"
    )


def test_scanned_pages_are_named():
    text = text_of("a.pdf", pdf(["Cover"], None, None, [], None))
    assert text == "Cover\n\n[Left out: the picture on pages 2-3, 5 (a scan needs OCR).]"


def test_a_forms_entries_and_comments_are_read():
    field = named(Subtype=NameObject("/Widget"), T=TextStringObject("City"))
    field[NameObject("/V")] = TextStringObject("Oslo")
    note = FreeText(text="Signed", rect=(0, 0, 9, 9))
    text = text_of("a.pdf", pdf(["Claim"], annotations=[field, note]))
    assert text == "Claim\nCity: Oslo\nComment: Signed"


def test_html_keeps_powers_and_columns():
    page = "10<sup>3</sup> H<sub>2</sub>O<table><tr><td><th>A<th>B<tr><td><td colspan=2>1</table>"
    assert html(page).startswith("10^3^ H~2~O\n\n|  | A | B |\n| --- | --- | --- |\n|  | 1 |")


def test_html_keeps_only_addresses_that_lead_elsewhere():
    page = """<a href="#top">Up</a> <a href="javascript:go(1)">Go</a> <a href="b"><img alt=Logo
        src="/l.png"></a> <img alt=Dot src="data:image/png;base64,AAAA">
        <pre>![x](y) [a](#b)</pre>"""
    shown = "Up Go [Logo](http://a.test/b) Dot\n\n```\n![x](y) [a](#b)\n```"
    assert html(page, "http://a.test/a") == shown


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["<p>", "</p>", "<b>", "</div>", "<td>", "<li>", "<br>", "<table>", "<tr>"])
        | st.sampled_from(["<pre>", "</pre>", "</body>", "</html>", "<a href='http://[x'>"])
        | st.text("qé東&", min_size=1).map(escape)
    )
)
def test_no_visible_text_is_lost_in_tag_soup(pieces):
    wanted = "".join(piece for piece in pieces if not piece.startswith("<"))
    shown = html("".join(pieces), "http://a/")
    assert [shown.count(letter) for letter in "qé東"] == [wanted.count(letter) for letter in "qé東"]


@pytest.mark.parametrize(
    ("name", "data", "start"),
    [
        ("report.doc", sample("sales.xlsx"), "## Sales"),
        ("download", sample("handbook.doc"), "# Refunds"),
        ("notes.txt", sample("handbook.pdf"), "Header"),
        ("export.xls", b"<table><tr><th>a<th>b<tr><td>1<td>2</table>", "| a | b |"),
        ("export.xls", b"a\tb\n1\t2", "a\tb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_content_decides_over_the_name(name, data, start):
    assert text_of(name, data).startswith(start)


def diagonal_sheet():
    workbook = openpyxl.Workbook()
    for n in range(1, 2500):
        workbook.active.cell(n, n, n)
    return saved(workbook)


def many_pages():
    kids = " ".join(f"{n} 0 R" for n in range(3, 10_005))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count 10002>>"]
    objects += ["<</Type/Page/Parent 2 0 R>>"] * 10_002
    body = "".join(f"{n} 0 obj{each}endobj\n" for n, each in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\nstartxref\n0\n%%EOF".encode()


def archive():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as made:
        made.writestr("word/notes.txt", "x")
    return file.getvalue()


REFUSED = {
    "locked.xlsx": (lambda: sample("locked.xlsx"), "it needs a password"),
    "cut.docx": (lambda: sample("handbook.docx")[:3000], "not a readable Word, Excel or"),
    "cut.doc": (lambda: sample("handbook.doc")[:3000], "not a readable Word, Excel or"),
    "noise.pptx": (lambda: random.Random(0).randbytes(500), "it is damaged"),
    "files.zip": (archive, "it is a zip archive"),
    "letter.doc": (lambda: b"{\\rtf1 Hello}", r"RTF is not read\. Save it as"),
    "photo.png": (lambda: PNG, "it is image/png"),
    "scan.pdf": (lambda: pdf(None), "a scan needs OCR"),
    "packed.docx": (
        lambda: with_part("handbook.docx", "word/document.xml", [b" " * 10**6] * 301),
        "unpacks to more than the limit of 300 MB",
    ),
    "diagonal.xlsx": (diagonal_sheet, "limit of 5,000,000 cells"),
    "long.pdf": (many_pages, "limit of 10,000 pages"),
    "deep.html": (lambda: b"<div>" * 1100 + b"x", "nested deeper than the limit of 1,000"),
    "deep.docx": (
        lambda: word_file(
            f"{'<tbl><tr><tc>' * 3000}<p><r><t>x</t></r></p>{'</tc></tr></tbl>' * 3000}"
        ),
        "nested deeper than the limit of 30",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_named_with_the_cause(name):
    make, cause = REFUSED[name]
    with pytest.raises(Unreadable, match=f"^Cannot read '{name}': .*{cause}"):
        read_document(make(), name)


def test_a_large_sheet_with_a_far_cell_is_refused():
    cells = f'<row r="1">{"<c><v>1</v></c>" * 10}</row>' * 21_000
    far = '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    with pytest.raises(Unreadable, match="limit of 5,000,000 cells"):
        read_document(sheet_file(cells + far), "a.xlsx")


def test_a_reader_that_runs_out_of_memory_takes_nothing_with_it():
    cells = f'<row r="1">{"<c><v>1</v></c>" * 10}</row>' * 21_000
    far = '<row r="1000000"><c r="CU1000000"><v>1</v></c></row>'
    with pytest.raises(Unreadable, match="limit of 2 GB of memory"):
        read_document(sheet_file(cells + far), "a.xlsx")
    assert html("<p>still here") == "still here"


def test_damage_anywhere_gives_text_or_a_named_error():
    rng = random.Random(0)
    for name in ["handbook.doc", "handbook.pdf", "sales.xls", "sales.xlsx"] * 6:
        data = bytearray(sample(name))
        for _ in range(8):
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            text_of(name, bytes(data)).encode()
        except Unreadable as error:
            assert "ended with an error" not in error.reason


def test_many_threads_read_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(html, map("<p>{}".format, range(16)))) == list(map(str, range(16)))


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("sales.xlsx", "office_oxide", "office"), ("handbook.pdf", "pypdf", "pdf")],
)
def test_a_missing_extra_is_named_with_the_file(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Unreadable, match=rf"{name}.*pip install \"\.\[{extra}\]\""):
        text_of(name)


def test_text_is_read_with_no_heavy_import():
    program = """if True:
        import sys
        from teamgraph.tools.documents import read_document
        assert read_document(b"hi", "a.txt").text == "hi"
        assert not {"html_to_markdown", "office_oxide", "openpyxl", "pypdf"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("data", "name", "declared", "media_type"),
    [
        (b"services: {}", "compose.yml", "", "application/yaml"),
        (b"FROM python", "Dockerfile", "", "text/plain"),
        (b"# Notes", "NOTES.MD", "application/octet-stream", "text/markdown"),
        (b"BMI,age\n22,40", "a.csv", "", "text/csv"),
        ("BMI,âge\n22,40".encode("cp1252"), "a.csv", "", "text/csv"),
        (b"MZ Mozambique", "codes", "", "text/plain"),
        (b"ID3,name\n1,a", "a.csv", "", "text/csv"),
        (b"a,b\r\n\x1a", "a.csv", "application/vnd.ms-excel", "text/csv"),
        ("a\tb".encode("utf-16"), "a.tsv", "", "text/tab-separated-values"),
        (b"let a = 1", "a.ts", "video/mp2t", "text/plain"),
        (b"\x1b[32mok", "build.log", "", "text/plain"),
        (b"puts 1", "a.tcl", "", "text/plain"),
        (b"a,b", "a.csv", "text/plain; charset=utf-8", "text/plain; charset=utf-8"),
        (PNG, "photo.jpg", "", "image/png"),
        (PNG, "notes.txt", "", "image/png"),
        (b"%PDF-1.4 text", "file", "", "application/pdf"),
        (b"\0\1\2", "model.unknown", "", "application/octet-stream"),
    ],
)
def test_text_is_text(data, name, declared, media_type):
    assert File(data, name, declared).media_type == media_type


def test_a_workbook_is_a_workbook():
    assert File.of(SAMPLES / "sales.xls").media_type == "application/vnd.ms-excel"
    assert File.of(SAMPLES / "sales.xlsx").media_type.endswith("spreadsheetml.sheet")


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [("a.csv", "id,city\n", '{},"Oslo\nNorth"\n'), ("a.md", "|id|city|\n|-|-|\n", "|{}|Oslo|\n")],
)
def test_each_part_of_a_long_table_has_its_header_and_whole_rows(tmp_path, name, header, row):
    rows = "".join(map(row.format, range(3000)))
    (tmp_path / name).write_text(f"Cities\n\n{header}{rows}")
    start, bodies = "0", []
    while start:
        part, _, rest = Files(tmp_path).read_file(name, int(start)).partition("\n[")
        bodies.append(part.removeprefix("Cities\n\n").removeprefix(header))
        assert header in part and bodies[-1].endswith(row[-6:])
        start = rest.rpartition("=")[2].rstrip("]")
    assert len(bodies) > 2 and "".join(bodies) == rows


def test_text_between_two_rules_at_the_top_of_a_page_is_kept():
    assert html("<hr><p>first</p><hr><p>second</p>").split() == ["---", "first", "---", "second"]


@pytest.mark.parametrize("around", ["{}", "<table><tr><td><h1>Sales</h1>{}</td></tr></table>"])
def test_a_table_with_no_header_or_border_keeps_its_columns(around):
    rows = "<tr><td>Name<td>Q1<td>Q2<tr><td colspan=3>North<tr><td>x<td><td>7"
    assert "| x |  | 7 |" in html(around.format(f"<table border=0>{rows}</table>"))


def test_a_small_table_of_links_keeps_its_columns():
    link = "<td><a href=/a>1</a>"
    page = f"<table><tr>{link}<td>{link}<tr><td>{link}{link}</table>"
    assert html(page).endswith("|  | [1](/a) | [1](/a) |")


def test_what_is_typed_into_a_page_is_read():
    page = "<p><input value=typed><input type=checkbox checked><input type=hidden value=no>"
    assert html(f"{page}<p>x![y](z)").split() == ["[typed][x]", "x![y](z)"]


def as_word_writes_it(body):
    office = "http://schemas.openxmlformats.org"
    spaces = f'xmlns:w="{office}/wordprocessingml/2006/main"'
    spaces += f' xmlns:m="{office}/officeDocument/2006/math"'
    xml = f"<w:document {spaces}><w:body>{body}</w:body></w:document>"
    return text_of("a.docx", with_part("handbook.docx", "word/document.xml", xml))


def math(tag, *inside):
    parts = (part if "<" in part else f"<m:r><m:t>{part}</m:t></m:r>" for part in inside)
    return f"<m:{tag}>{''.join(parts)}</m:{tag}>"


@pytest.mark.parametrize(
    ("equation", "read"),
    [
        (math("f", math("num", "1"), math("den", "a+b")), "(1/(a+b))"),
        (math("sSup", math("e", "10"), math("sup", "3")), "10^(3)"),
        (math("rad", math("deg"), math("e", math("d", math("e", "x&lt;2")))), "√((x<2))"),
        (math("nary", math("naryPr", '<m:chr m:val="∑"/>'), math("sub", "i")), "∑_(i)"),
        (math("m", *[math("mr", math("e", "1"), math("e", "2"))] * 2), "1, 2; 1, 2"),
    ],
)
def test_an_equation_keeps_its_meaning(equation, read):
    assert as_word_writes_it(f"<w:p>{math('oMath', equation)}</w:p>").startswith(read)


def test_symbols_are_read_by_their_font():
    symbols = [("Symbol", "F0B3"), ("Symbol", "F06D"), ("Wingdings", "F0FC"), ("Other", "F041")]
    runs = "".join(f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>' for font, code in symbols)
    assert as_word_writes_it(f"<w:p>{runs}</w:p>").startswith("≥μ✓[symbol]")


def test_a_row_that_starts_late_keeps_its_columns():
    cell = "<w:tc><w:p><w:r><w:t>x</w:t></w:r></w:p></w:tc>"
    late = '<w:trPr><w:gridBefore w:val="1"/></w:trPr>'
    table = f"<w:tbl><w:tr>{cell * 3}</w:tr><w:tr>{late}{cell * 2}</w:tr></w:tbl>"
    assert "|  | x | x |" in as_word_writes_it(table)


def test_a_charts_empty_point_keeps_its_place():
    assert "early: 1, (empty)\n\nlate: (empty), 4" in text_of("chart.pptx")


def test_a_cells_marks_and_link_are_kept():
    workbook = openpyxl.Workbook()
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "3"))
    workbook.active.append([power, "old", "here", "a_x000D_\nb"])
    workbook.active["B1"].font = Font(strike=True)
    workbook.active["C1"].hyperlink = "https://example.com/"
    row = "| 10^3^ | ~~old~~ | [here](https://example.com/) | a b |"
    assert row in text_of("a.xlsx", saved(workbook))


def test_a_zero_that_stands_in_for_a_formulas_value_is_not_read():
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append([0, 2, "=A1+B1"])
    with zipfile.ZipFile(io.BytesIO(saved(workbook))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", old.read(name)))
    assert "| 0 | 2 | =A1+B1 |" in text_of("a.xlsx", file.getvalue())
