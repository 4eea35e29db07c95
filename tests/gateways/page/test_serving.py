"""What can be told without a browser."""

import re


def test_the_pages_files_hold_no_data_and_its_credentials_come_in_two_halves(server):
    document = server.http.get("/")
    assert (
        document.status_code == 200 and "unsafe" not in document.headers["content-security-policy"]
    )
    key = server.post("/v1/sign-in")["key"]
    [(name, value)] = server.http.cookies.items()
    cookie, header = {"Cookie": f"{name}={value}"}, {"Moorage-Key": key}
    with server.client(headers={}) as anonymous:
        for path in re.findall(r'"(/static/.*?)"', document.text):
            assert "immutable" in anonymous.get(path).raise_for_status().headers["cache-control"]
        for path, headers, status in [
            ("/", {}, 401),
            ("/", cookie, 200),
            ("/sign-in", {}, 200),
            ("/sign-in", {"Host": "elsewhere.example"}, 403),
            ("/static/%2e%2e/application.py", {}, 401),
            ("/v1/workspaces", cookie, 401),
            ("/v1/workspaces", header, 401),
            ("/v1/workspaces", cookie | {"Moorage-Key": value}, 401),
            ("/v1/workspaces", cookie | header, 200),
            ("/v1/workspaces", cookie | header | {"Sec-Fetch-Site": "same-site"}, 403),
            ("/v1/workspaces", cookie | header | {"Origin": "http://127.0.0.1:1"}, 403),
        ]:
            assert anonymous.get(path, headers=headers).status_code == status, (path, headers)


def test_an_events_diff_names_an_event_with_changes(server):
    session = server.new_session(mode="read-only")
    [report] = [e for e in server.run(session, "echo a >b") if e["type"] == "effects.reported"]
    assert "+a" in server.get(f"{session}/events/{report['seq']}/diff")["files"][0]["hunks"]
    for seq, status in [(0, 404), (1, 404), (99, 404), ("x", 400), ("9" * 30, 400)]:
        assert server.http.get(f"{session}/events/{seq}/diff").status_code == status
