import os
import tarfile

import pytest
from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.trees import write

pytestmark = pytest.mark.slow


def upload(page, name, content):
    with page.expect_file_chooser() as chooser:
        button(page, "Upload").click()
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})


def test_viewing_and_downloading(folder, page):
    odd = os.fsdecode(b"caf\xe9")
    files = {f"{odd}/a #&?.txt": "\ufeffone\r\ntwo\r\n", "raw.bin": b"\0\1", "big": "row\n" * 10**6}
    write(folder, files | {"shot.png": page.screenshot()})
    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name="caf\ufffd").click()
    page.get_by_role("link", name="a #&?.txt").click()
    expect(page.locator(".line .text")).to_have_text(["one", "two"])
    page.get_by_role("link", name="caf\ufffd").click()
    expect(page.get_by_role("link", name="a #&?.txt")).to_be_visible()

    def view(name):
        page.get_by_role("link", name="Files").click()
        page.get_by_role("link", name=name).click()
        return page.get_by_role("main")

    expect(view("shot.png").get_by_role("img")).to_have_js_property("naturalWidth", 1400)
    expect(view("big")).to_contain_text("This is only its start")
    expect(view("raw.bin")).to_contain_text("not text")
    with page.expect_download() as download:
        button(page, "Download").click()
    assert download.value.path().read_bytes() == b"\0\1"


def test_upload_export_and_import(folder, page):
    page.get_by_role("link", name="Files").click()
    expect(page.get_by_role("main")).to_contain_text("This folder is empty")
    upload(page, "notes.txt", b"first")
    expect(page.locator(".toast")).to_contain_text("Uploaded 1 file")
    upload(page, "notes.txt", b"second one")
    expect(page.get_by_role("dialog")).to_contain_text("already has notes.txt")
    assert (folder / "notes.txt").read_text() == "first"
    button(page, "Replace").click()
    expect(page.get_by_role("link", name="notes.txt")).to_contain_text("10 bytes")

    with page.expect_download() as download:
        button(page, "Export").click()
    assert tarfile.is_tarfile(download.value.path())
    button(page, "Add a workspace").click()
    page.get_by_label("Folder", exact=True).fill(str(copy := folder.with_name("copy")))
    page.get_by_label("Export to import").set_input_files(download.value.path())
    button(page, "Add").click()
    expect(page.locator(".switcher option:checked")).to_have_text("copy")
    assert (copy / "notes.txt").read_text() == "second one"
