"""The team's console: its sessions over plain HTTP, and its pages in a browser."""
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium.webdriver.common.keys import Keys

from browser import Browser
from fleet import record, sandbox, sync, upload, waiting
from team import Server
from world import wait_until

POLICY = "version: 1\nhosts:\n  - host: old.example.com\nkeys: [{env: API_KEY, hosts: [b.example.com]}]\n"
A, B, C = ({"host": f"{name}.example.com"} for name in "abc")
PAGE = {"X-Ringfort-Proof": "none", "Sec-Fetch-Site": "same-origin"}


def open_session(client, headers=PAGE):
    return client.server.anonymous.raw("POST", "/console/session", {"token": client.token}, headers)


def session_of(client):
    """The headers with which its page would call."""
    response = open_session(client)
    return {**PAGE, "Cookie": "other=1; " + response.getheader("Set-Cookie").split(";")[0],
            "X-Ringfort-Proof": json.loads(response.body)["proof"]}


def status(server, headers, method="GET", path="/v1/requests"):
    return server.anonymous.raw(method, path, None, {k: v for k, v in headers.items() if v}).status


def test_a_session_needs_both_secrets_and_its_own_origin(server):
    session, other = session_of(server.admin), session_of(server.admin)
    old_browser = {**session, "Sec-Fetch-Site": None}
    assert status(server, session) == status(server, {**old_browser, "Origin": server.url}) == 200
    for name in "Cookie", "X-Ringfort-Proof":
        assert status(server, {**session, name: None}) == status(server,
                                                                 {**session, name: other[name]}) == 401
    for foreign in {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}:
        assert status(server, {**old_browser, **foreign}) == 403
        assert open_session(server.admin, {"X-Ringfort-Proof": "none", **foreign}).status == 403
    assert open_session(server.admin, {}).status == open_session(server.enrol()).status == 403
    assert status(server, session, path="/v1/tokens") == status(server, session, "POST", "/v1/enrol") == 403
    cookie = open_session(server.admin).getheader("Set-Cookie")
    assert "; HttpOnly; SameSite=Strict" in cookie and "Secure" not in cookie
    assert "; Secure" in open_session(server.admin,
                                      {**PAGE, "Origin": "https://a.test"}).getheader("Set-Cookie")
    assert session["X-Ringfort-Proof"] not in str(server.sql("SELECT * FROM sessions"))


def test_planted_cookies_neither_hide_a_session_nor_stand_in_for_it(server):
    session = session_of(server.admin)
    own = session["Cookie"].split("; ")[1]
    twin = f"{own.split('=')[0]}={'0' * 64}; "
    filler = f"filler={'é' * 4000}; "

    def with_cookies(text, *call):
        return status(server, {**session, "Cookie": text}, *call)

    for planted in twin * 40, filler * 180, (twin + filler) * 8:
        assert with_cookies(planted + own) == 200 and with_cookies(planted + "last=1") == 401
    assert with_cookies(f"{filler * 9}{own}; {twin * 8}{filler * 9}last=1") == 200
    assert with_cookies(filler * 270 + own) == with_cookies("x" * 17000) == 431
    assert with_cookies(twin + own, "DELETE", "/console/session") == 200 and with_cookies(own) == 401


def test_a_session_ends_with_its_token_its_time_or_a_sign_out(server):
    approver = server.new_token("approver")
    revoked, left, expired = session_of(approver), session_of(server.admin), session_of(server.admin)
    with server.beside() as other:
        assert status(other, revoked) == 200
        server.admin.delete(f"/v1/tokens/{approver.get('/v1/whoami')['id']}")
        assert status(other, revoked) == open_session(approver).status == 401
    assert status(server, left, "DELETE", "/console/session") == 200
    assert (status(server, left), status(server, expired)) == (401, 200)
    server.sql("UPDATE sessions SET expires_ms = expires_ms - 12 * 3600 * 1000")
    assert status(server, expired) == 401


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def team(tmp_path):
    with Server(tmp_path / "data") as server:
        yield server


@pytest.fixture
def browser(chromium, team):
    chromium.resize(1280, 800)
    yield chromium
    chromium.driver.get("about:blank")
    assert chromium.complaints() == []


def test_signing_in_and_being_signed_out(team, browser):
    approver = team.new_token("approver", "ops")
    browser.driver.get(team.url)
    for token, words in ("wrong", "unknown or revoked"), (team.new_token("machine").token,
                                                          "a machine's token"):
        browser.paste("#token", token)
        browser.wait("#sign-in-error", words)
    browser.sign_in(approver)
    browser.driver.refresh()
    browser.wait("#who", "ops")
    assert approver.token not in browser.value("JSON.stringify(localStorage)")
    assert browser.value("document.cookie") == ""
    for key, words in zip("2341", ["Nothing was refused", "No machine", "No policy yet", "Set the team up"]):
        browser.press(key)
        browser.wait(".empty", words)

    team.stop()
    browser.press("r")
    browser.wait("#offline", "does not answer")
    team.start()
    browser.press("r")
    browser.wait("#offline", count=0)

    browser.click("#tool-leave")
    browser.wait("#token")
    assert team.sql("SELECT * FROM sessions") == []
    browser.sign_in(approver)
    team.admin.delete(f"/v1/tokens/{approver.get('/v1/whoami')['id']}")
    browser.press("r")
    browser.wait("#sign-in-error", "session has ended")


def test_approving_by_pointer_and_denying_by_keyboard(team, browser):
    team.publish(POLICY)
    machine = team.enrol()
    sync(machine, A, {**B, "allow": ["POST /v1/search"]})
    browser.sign_in(team.admin)
    browser.wait(".request", "The key API_KEY is bound to this host", count=2)
    assert browser.driver.title.startswith("(2) ")
    browser.click(".request:last-child .approve")
    shown = browser.find("dialog pre").text
    browser.click("dialog .primary")
    browser.wait("#toast", "Approved, in revision 2")
    assert f"  - {shown}  #" in machine.get("/v1/policy")["document"]

    browser.point("#brand")
    browser.press("r")
    browser.wait(".request", count=1)
    browser.press("ja" + Keys.ENTER + Keys.ESCAPE)
    browser.wait("dialog", count=0)
    browser.press("dnot today" + Keys.ENTER)
    browser.wait(".request.settled", "Denied")
    assert sync(machine, A)["answers"] == [{"id": "r0", "status": "rejected", "reason": "not today"}]

    browser.click(".tabs a", "Answered")
    browser.click("button", "Approve after all")
    browser.click("dialog .primary")
    browser.wait(".revision:first-child .widens", "a.example.com: read-only")
    browser.click(".revision button", "Changes")
    browser.wait(".diff .added", "{host: a.example.com, access: read-only}", count=1)
    assert browser.texts(".diff .removed") == []


@pytest.mark.parametrize("width", [1280, 360])
def test_a_refresh_moves_no_button_under_the_pointer(team, browser, width):
    team.publish(POLICY)
    machine = team.enrol()
    sync(machine, A, B)
    browser.resize(width, 800)
    browser.sign_in(team.admin)
    browser.point(".request:nth-child(2) .approve")
    place = browser.find(".request:nth-child(2) .approve").rect
    sync(machine, B, C)
    sync(team.enrol("a long name " * 20), B)
    if width == 360:
        browser.press("r")  # the other waits for the page's own timer
    browser.wait(".request", "No longer waits", count=3)
    assert browser.find(".request:nth-child(2) .approve").rect == place
    browser.point("#brand")
    browser.press("r")
    browser.wait(".request", count=2)


def test_refusals_are_charted_and_filtered(team, browser):
    first, second = team.enrol("first"), team.enrol("second")
    upload(first, record(3 * 86400), *[record(5 * 3600, **A)] * 60, record(action="allow", **C))
    upload(second, record(kind="dns", **B))
    browser.sign_in(team.admin)
    browser.press("2")
    browser.wait(".total", "61")
    browser.wait(".records tbody tr", count=50)
    assert [text.split() for text in browser.texts(".top li")] == [[A["host"], "60"], [B["host"], "1"]]
    heights = [height for height in browser.value(
        "[...document.querySelectorAll('.slot i')].map(bar => bar.offsetHeight)") if height]
    assert heights == pytest.approx([browser.find(".plot").rect["height"] * 60 / 80, 2], abs=1)
    browser.click("button", "Show older")
    browser.wait(".records tbody tr", count=61)

    browser.click(".records a", "second")
    browser.wait(".records tbody tr", B["host"], count=1)
    browser.click(".chip", "second")
    browser.wait(".chip", count=0)
    browser.find(".plot").send_keys(Keys.HOME, Keys.ENTER)
    browser.click(".empty a", "Remove the filters")
    browser.wait(".records tbody tr", count=50)
    browser.click(".tabs a", "7 days")
    browser.wait(".total", "62")
    browser.press("/API.example.com\n")
    browser.wait(".records tbody tr", "POST /v1/items", count=1)
    browser.go("refusals?action=allow")
    browser.wait(".records tbody tr", C["host"], count=1)


def test_operations_are_shown_as_text(team, browser):
    team.publish(POLICY)
    machine = team.enrol()
    sync(machine, {**A, "allow": ["MCP /mcp <b>search</b>", "PUSH /me/app.git refs/heads/agent/**"]})
    upload(machine, record(path="/graphql", protocol="GRAPHQL", operation="mutation.a <b>b</b>"), record())
    browser.sign_in(team.admin)
    browser.wait(".grants .operation", "<b>search</b>", count=2)
    browser.wait(".warning", "resources and prompts")
    browser.press("2")
    browser.wait(".records .operation", "mutation.a <b>b</b>", count=1)


def test_machines_in_drift_come_first(team, browser):
    team.publish(POLICY)
    sync(team.enrol("alpha"), revision=1, sandboxes=[sandbox(1)])
    sync(team.enrol("beta"), revision=1, sandboxes=[sandbox(1, "different")])
    browser.sign_in(team.admin)
    browser.press("3")
    browser.wait(".machines tbody tr:first-child", "Different policy")
    browser.press("/alp")
    browser.wait(".machines tbody tr", "alpha", count=1)
    browser.press(Keys.BACKSPACE * 3)
    browser.click(".machines button", "beta")
    browser.click("dialog a", "Its drift")
    browser.wait(".drift tbody tr", "still going on", count=1)


def test_a_sandboxs_text_stays_text_and_fits_a_phone(team, browser):
    markup = "<img src=x onerror=document.title=1><b>"
    hostile = f"{markup}\u202etxt\x1b[2J\u200d\n" + "W" * 150
    team.publish(f"{POLICY}# {markup}\u202e\n", note=hostile)
    machine = team.enrol(markup + "W" * 150)
    rule = {**A, "allow": [f"GET /{'W' * 300}"], "programs": [f"/{markup}\u200d"]}
    sync(machine, version=hostile, sandboxes=[sandbox(1, "stale", hostile)], requests=[
        {"id": name, "rule": each, "sandbox": hostile, "program": hostile} for name,
        each in [("a", rule), ("b", B)]])
    team.admin.post(f"/v1/requests/{waiting(team)[1]['id']}/deny", {"reason": hostile})
    upload(machine, record(**dict.fromkeys(["sandbox", "host", "path", "program", "reason"], hostile)))
    browser.resize(360, 800)
    browser.sign_in(team.admin)
    for page, opener in [("requests", ".approve"), ("requests?show=answered", None), ("refusals", None),
                         ("machines", ".machines button"), ("machines?show=drift", None),
                         ("revisions", ".revision header button")]:
        before = browser.find("#page h1")
        browser.go(page)
        wait_until(lambda: page == "requests" or browser.find("#page h1") != before)
        browser.wait("#page", markup)
        if opener:
            browser.click(opener)
            browser.wait("dialog", markup)
        text = browser.value("document.body.textContent")
        assert r"\u{202e}" in text and not set("\u202e\x1b\u200d") & set(text), page
        assert browser.value("document.querySelectorAll('#page img, dialog img').length") == 0
        assert browser.value("[document.documentElement, ...document.querySelectorAll('dialog')]"
                             ".every(node => node.scrollWidth <= node.clientWidth)"), page


def test_the_browser_enforces_the_content_security_policy(team, browser):
    browser.sign_in(team.admin)
    loaded = browser.value("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert loaded and all(name.startswith(team.url) for name in loaded)
    assert browser.value("(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } })()")
    browser.value("document.body.setAttribute('style', 'display: none')")
    browser.wait("#page h1")
    said = browser.complaints()
    assert "TrustedHTML" in said[0] and "style-src" in said[1]
    team.anonymous.get("/console/missing.js", 404)


def test_a_page_on_another_port_gets_the_cookie_and_can_do_nothing(team, browser):
    """As a sandbox's published port would, on the approver's laptop."""
    cookies = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html>neighbour")

    team.publish(POLICY)
    sync(team.enrol(), A)
    path = f"/v1/requests/{waiting(team)[0]['id']}/approve"
    browser.sign_in(team.admin)
    proof = browser.value("localStorage.getItem('ringfort-proof')")
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, args=[0.01]).start()
        try:
            browser.driver.get(f"http://127.0.0.1:{neighbour.server_port}/")
        finally:
            neighbour.shutdown()
    assert browser.value("localStorage.length") == 0
    for options in {"mode": "no-cors"}, {"headers": {"X-Ringfort-Proof": proof}}:
        options = json.dumps({"method": "POST", "credentials": "include", **options})
        browser.value(f"fetch('{team.url}{path}', {options}).then(() => null, () => null)")
    assert "CORS" in browser.complaints()[0]
    assert status(team, {**PAGE, "Cookie": cookies[0]}, "POST", path) == 401
    assert len(waiting(team)) == 1
    assert status(team, {"Cookie": cookies[0], "X-Ringfort-Proof": proof}, "POST", path) == 200


def test_the_console_opens_among_planted_cookies(team, browser):
    """Cookies know no ports, so these are what a page on another one could set."""
    name = open_session(team.admin).getheader("Set-Cookie").split("=")[0]
    browser.driver.get(team.url)
    try:
        browser.value(f"document.cookie = '{name}={'0' * 64}; path=/v1'")
        browser.value("[...Array(100).keys()].map(n => document.cookie = `c${n}=${'x'.repeat(4000)}`)")
        assert browser.value("document.cookie.length") > 400000
        browser.sign_in(team.admin)
    finally:
        browser.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})


def test_the_theme_follows_the_system_until_it_is_chosen(team, browser):
    def is_dark():
        return int(browser.value("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    browser.sign_in(team.admin)
    for scheme in "light", "dark":
        browser.prefer(scheme)
        assert is_dark() == (scheme == "dark")
    browser.click("#tool-theme")
    browser.driver.refresh()
    browser.wait("#page h1")
    assert not is_dark()
