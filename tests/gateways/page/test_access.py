import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, approval, assert_usable, button, phone
from tests.support.model_server import bash, say
from tests.support.trees import write

pytestmark = pytest.mark.slow

PHONE = phone()
REPLY = """# Plan

1. A [link](https://example.invalid) and `code`

| Name | Size |
|---|--:|
| a | 1 |

> Quoted

```python
def wide(): return "{}" + str(1)  # A comment
```""".format("wide " * 40)


@pytest.mark.parametrize(("device", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_axe_finds_nothing_and_nothing_overflows(
    folder, model, server, new_context, device, scheme
):
    def go_to(name):
        if device is PHONE:
            button(page, "Menu").click()
            assert_usable(page)
        page.get_by_role("link", name=name).click()

    write(folder, {"src/a.py": "size = 1\n", "long" * 40: "text\n"})
    edit = "echo size = 2 >src/a.py; rm long*; touch .envrc"
    model.add(bash("seq 40; touch made; ls none", edit, text=REPLY), say("Done."))
    page = new_context(device, color_scheme=scheme, reduced_motion="reduce").new_page()
    page.goto(server.endpoints["api"])
    expect(page.get_by_label("Token")).to_be_visible()
    assert_usable(page)

    page.goto(server.endpoints["page"])
    page.get_by_label("Message").fill("Go")
    assert_usable(page)
    button(page, "Send").click()
    expect(approval(page)).to_be_visible()
    expect(page.locator("[aria-live]")).to_contain_text("Approval is needed")
    assert_usable(page)
    page.get_by_role("button", name="Review").click()
    expect(page.locator(".line.added mark")).to_have_text("2")
    assert_usable(page)
    button(page.get_by_role("dialog"), "Always allow").click()
    assert_usable(page)
    button(page, "Approve and save").click()
    expect(page.locator(".reply").last).to_have_text("Done.")
    button(page, "Timeline").click()
    assert_usable(page)

    go_to("Files")
    page.get_by_role("link", name="src").click()
    expect(page.get_by_role("link", name="a.py")).to_be_visible()
    assert_usable(page)
