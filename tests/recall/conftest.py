import pytest

from teamgraph.checkpoints.connect import driver_for


@pytest.fixture
def db(any_store):
    driver = driver_for(any_store)
    yield driver
    driver.close()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files under the working directory, which is empty."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)

    def write(files):
        for name, content in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write


@pytest.fixture
def pdf():
    """Makes a PDF with one line of text on each page."""
    from io import BytesIO

    from pypdf import PdfWriter
    from pypdf.generic import DictionaryObject, NameObject, StreamObject

    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    def pdf(*lines, password=None):
        writer, file = PdfWriter(), BytesIO()
        font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        for line in lines:
            page, content = writer.add_blank_page(600, 100), StreamObject()
            content.set_data(f"BT /F 12 Tf 10 50 Td ({line}) Tj ET".encode())
            page.replace_contents(content)
            page.update(named(Resources=named(Font=named(F=font))))
        if password is not None:
            writer.encrypt(password, owner_password="owner")
        writer.write(file)
        return file.getvalue()

    return pdf
