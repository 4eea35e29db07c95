import os
import tarfile

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, go_to, phone, poll, upload
from tests.support.trees import write

pytestmark = pytest.mark.slow


def drop(page, *paths):
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    browser_session = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": 800, "y": 500, "data": data}
        browser_session.send("Input.dispatchDragEvent", event)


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
    upload(page, {"notes.txt": b"first"})
    expect(page.locator(".toast")).to_contain_text("Uploaded 1 file")
    upload(page, {"notes.txt": b"second one"})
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


def test_undo_takes_back_all_of_an_upload_and_nothing_else(folder, server, page):
    server.run(server.new_session(), "printf same >same.txt")
    server.run(server.new_session(branch="aside"), "true")
    page.get_by_role("link", name="Files").click()
    upload(page, {"same.txt": b"same"})
    button(page, "Replace").click()
    expect(page.locator(".toast")).to_contain_text("Nothing changed")
    expect(button(page, "Undo")).to_be_hidden()

    upload(page, {"a": b"1", "b": b"2", "same.txt": b"other"})
    button(page, "Replace").click()
    expect(page.locator(".toast")).to_contain_text("Uploaded 3 files")
    assert sorted(os.listdir(folder)) == ["a", "b", "same.txt"]
    server.run(server.new_session(), "touch newer")
    button(page, "Undo").click()
    expect(page.locator(".toast")).to_contain_text("Took back")
    assert sorted(os.listdir(folder)) == ["newer", "same.txt"]
    assert (folder / "same.txt").read_text() == "same"


def test_uploads_queue_and_a_dropped_folder_arrives_whole(tmp_path, folder, page):
    held = []
    page.route("**/file?path=first*", lambda route: held.append(route))
    page.get_by_role("link", name="Files").click()
    upload(page, {"first": b"1"})
    expect(page.get_by_role("progressbar")).to_be_visible()
    upload(page, {"second": b"2"})
    expect(page.get_by_role("region", name="Uploading")).to_contain_text("1 more waiting")

    write(tmp_path, {"album/deep/one": "1", "album/two": "2", "loose": "3"})
    drop(page, tmp_path / "album", tmp_path / "loose")
    expect(page.get_by_role("region", name="Uploading")).to_contain_text("4 more waiting")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(page.locator(".toast")).to_contain_text("Uploaded 5 files")
    assert sorted(os.listdir(folder)) == ["album", "first", "loose", "second"]
    assert (folder / "album/deep/one").read_text() == "1"


def test_one_more_than_each_limit_is_refused_or_cut(tmp_path, folder, page):
    image = {"name": "shot.png", "mimeType": "image/png", "buffer": page.screenshot()}
    with page.expect_file_chooser() as chooser:
        button(page, "Attach an image").click()
    chooser.value.set_files([image] * 11)
    expect(page.locator(".toast")).to_contain_text("at most 10 images")

    cut = {"lines": "a\n" * 5001, "bytes": "b" * 500_001}
    write(folder, cut | {"whole": "c\n" * 5000, "huge.png": bytes(20_000_001)})
    for name in (*cut, "whole", "huge.png"):
        page.get_by_role("link", name="Files").click()
        page.get_by_role("link", name=name).click()
        shown = page.get_by_text("too large") if name == "huge.png" else page.locator(".line").first
        expect(shown).to_be_visible()
        expect(page.get_by_text("This is only its start")).to_have_count(int(name in cut))

    write(tmp_path, {f"many/{n}": "" for n in range(2001)})
    page.get_by_role("link", name="Files").click()
    expect(page.get_by_role("link", name="whole")).to_be_visible()
    drop(page, tmp_path / "many")
    expect(page.get_by_text("over 2,000 files")).to_be_visible()
    assert not (folder / "many").exists()


def test_a_cancelled_import_makes_nothing_and_a_bad_one_is_named(tmp_path, server, page):
    def start_import(path):
        button(page, "Add a workspace").click()
        page.get_by_label("Folder", exact=True).fill(str(tmp_path / "copy"))
        page.get_by_label("Export to import").set_input_files(path)
        button(page, "Add").click()

    (archive := tmp_path / "good.tar").write_bytes(
        server.http.get(f"{server.workspace}/export").content
    )
    slowly = {"offline": False, "latency": 0, "downloadThroughput": -1}
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slowly | {"uploadThroughput": 100})
    with page.expect_request("**/v1/imports*"):
        start_import(archive)
    with page.expect_event("requestfailed", lambda request: "imports" in request.url):
        button(page, "Cancel").click()
    network.send("Network.emulateNetworkConditions", slowly | {"uploadThroughput": -1})

    (bad := tmp_path / "holiday.tar").write_bytes(b"not an archive" * 100)
    start_import(bad)
    expect(page.get_by_role("alert")).to_contain_text("Cannot import holiday.tar")
    assert len(server.get("/v1/workspaces")) == 1 and not (tmp_path / "copy").exists()


def test_long_names_are_readable_on_a_phone_and_a_shown_file_follows_the_disk(
    folder, server, new_context
):
    names = [f"IMG_20260131_holiday_in_the_mountains_{number}.txt" for number in (1, 2)]
    write(folder, dict.fromkeys(names, "old\n"))
    page = new_context(phone()).new_page()
    page.goto(server.endpoints["page"])
    go_to(page, "Files")
    expect(page.locator(".listing .name")).to_have_text(names)
    is_whole = "all => all.every((each) => each.scrollWidth <= each.clientWidth)"
    assert page.locator(".listing .name").evaluate_all(is_whole)

    page.get_by_role("link", name=names[0]).click()
    expect(page.locator(".line .text")).to_have_text("old")
    write(folder, {names[0]: "new\n"})
    expect(page.locator(".line .text")).to_have_text("new")
    (folder / names[0]).unlink()
    poll(page)
    expect(page.get_by_role("alert")).to_contain_text(names[0])
