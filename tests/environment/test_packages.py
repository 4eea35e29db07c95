"""Mirrors, certificates and stores come in, and credentials do not."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import moorage
from moorage.sandbox.setup.credentials import without_credentials
from moorage.sandbox.setup.home import gather
from tests.support.network import company_certificate, publish_packages, resolve_names
from tests.support.sandbox import write
from tests.support.web import serving

MARK = "Marked7Credential9Xq4Lm2"
URL = f"https://me:{MARK}@mirror.test"
PYTHON = f"{sys.base_prefix}/bin/python3"
PIP = f"{PYTHON} -m pip install --disable-pip-version-check --target got greeting"
FILES = {
    ".gitconfig": f"""[credential]\nhelper = "!echo password={MARK}"\n[github]\ntoken = {MARK}
        [http "https://mirror.test"]\nextraHeader = Authorization: Basic {MARK}\nproxy = {URL}
        [url "{URL}/"]\ninsteadOf = corp:\n[sendemail]\nsmtpPass = {MARK}\n[lfs]\nurl = {URL}/lfs
        [alias]\nup = "!curl -H 'Authorization: token {MARK}' x"\n[user]\nsigningKey = {MARK}
        [include]\npath = more\n# {MARK}""",
    "more": f'[remote "x"]\nurl = https://{MARK}@mirror.test/x\n',
    ".git-credentials": URL,
    ".netrc": f"machine mirror.test login me password {MARK}",
    ".config/pip/pip.conf": f"[global]\nindex-url = {URL}/simple\nproxy = {URL}\n# {MARK}\n"
    f"extra-index-url =\n  {URL}/a\n  https://mirror.test/{MARK}/b\n  https://mirror.test/?t={MARK}",
    ".pip/pip.conf": f"[install]\nfind-links: {URL}/links",
    ".config/uv/uv.toml": f'proxy = "{URL}"\n[[index]]\nurl = "{URL}/uv"\npassword = "{MARK}"',
    ".npmrc": f"registry={URL}/npm/\n//mirror.test/:_authToken={MARK}\n_auth={MARK}\nkey={MARK}\n"
    f"@a:registry=https://mirror.test/${{NPM_TOKEN}}/\nhttps-proxy={URL}\n; {MARK}\nx=${{OTHER}}",
    ".config/pnpm/rc": f"//mirror.test/:_password={MARK}\nregistry={URL}/pnpm",
    ".config/pnpm/config.yaml": f"registries:\n  default: {URL}/pnpm",
    ".yarnrc": f'registry "{URL}/yarn"\n"//mirror.test/:_authToken" "{MARK}"',
    ".yarnrc.yml": f"npmRegistryServer: {URL}/berry\nnpmScopes:\n  a:\n    npmAuthToken: {MARK}\n"
    f"npmAuthIdent: me:{MARK}\nnpmRegistries:\n  {URL}:\n    npmAlwaysAuth: true",
    ".cargo/config.toml": f'[registries.a]\nindex = "sparse+{URL}/cargo/"\ntoken = "{MARK}"\n'
    f'[env]\nANY = "{MARK}"\n[http]\nproxy = "me:{MARK}@proxy.test"',
    ".cargo/credentials.toml": f'[registry]\ntoken = "{MARK}"',
    ".config/go/env": f"GOPROXY={URL}/go,{URL}/second|direct\nGOAUTH=echo {MARK}",
    ".m2/settings.xml": f"""<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- {MARK} -->
        <servers><server><id>a</id>
        <configuration><value>{MARK}</value></configuration></server></servers>
        <proxies><proxy><password>{MARK}</password></proxy></proxies>
        <mirrors><mirror><id>a</id><url>{URL}/maven</url><mirrorOf>*</mirrorOf></mirror></mirrors>
        <profiles><profile><properties><gpg.passphrase>{MARK}</gpg.passphrase></properties>
        </profile></profiles>
        </settings>""",
    ".gradle/gradle.properties": f"anyName={MARK}\nrepo={URL}/gradle\n"
    f"org.gradle.jvmargs=-Xmx1g -Dhttps.proxyPassword={MARK}",
    ".gradle/init.gradle": f"maven {{ url '{URL}/init'\n"
    f"credentials {{ password '{MARK}' }} }} // {MARK}",
    ".gradle/init.d/other.gradle": f"def repoPassword = '{MARK}'",
}
URL_VARIABLES = """PIP_INDEX_URL PIP_PROXY UV_INDEX_URL npm_config_registry YARN_REGISTRY GOPROXY
    COREPACK_NPM_REGISTRY CARGO_REGISTRIES_A_INDEX MVNW_REPOURL HTTPS_PROXY ALL_PROXY
    RUSTUP_DIST_SERVER PLAYWRIGHT_DOWNLOAD_HOST"""
SECRET_VARIABLES = """UV_INDEX_A_PASSWORD UV_PUBLISH_TOKEN NPM_CONFIG__AUTH YARN_NPM_AUTH_TOKEN
    npm_config_//mirror.test/:_authToken COREPACK_NPM_TOKEN CARGO_REGISTRY_TOKEN GOAUTH NPM_TOKEN
    OTHER"""
KEPT_PATHS = "simple a links uv npm pnpm yarn berry cargo go second maven gradle init lfs"
VARIABLES = {
    **dict.fromkeys(
        URL_VARIABLES.split(),
        URL,
    ),
    **dict.fromkeys(
        SECRET_VARIABLES.split(),
        MARK,
    ),
    **dict.fromkeys(
        ("MAVEN_OPTS", "MAVEN_ARGS", "GRADLE_OPTS", "JAVA_TOOL_OPTIONS"),
        f"-Xmx1g -Djavax.net.ssl.keyStorePassword={MARK} -Drepo={URL}",
    ),
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "http.extraHeader",
    "GIT_CONFIG_VALUE_0": f"Bearer {MARK}",
    "JAVA_HOME": "/usr",
}


@pytest.fixture
def mirror(tmp_path, user_home, monkeypatch):
    """At a private address, with a certificate that only the company's CA vouches for."""
    resolve_names(monkeypatch, private=["mirror.test"])
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    context, authority = company_certificate(user_home, "mirror.test")
    with serving(tmp_path / "index", context) as server:
        server.url, server.authority = f"https://mirror.test:{server.server_port}", authority
        publish_packages(tmp_path / "index", server.url)
        yield server


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "variables", "files"),
    [
        (PIP, {"PIP_INDEX_URL": "{url}/simple", "PIP_CERT": "{ca}"}, {}),
        (
            PIP,
            {},
            {".config/pip/pip.conf": "\ufeff[global]\r\nindex-url = {url}/simple\r\ncert = {ca}"},
        ),
        ("npm i greeting", {"npm_config_registry": "{url}", "NODE_EXTRA_CA_CERTS": "{ca}"}, {}),
        ("npm i greeting", {}, {".npmrc": "registry={url}\ncafile=~/company.pem"}),
        (
            "go mod download example.org/greeting@v1.0.0",
            {"GOPROXY": "{url}", "SSL_CERT_FILE": "{ca}"},
            {".config/go/env": "GOSUMDB=off"},
        ),
    ],
)
async def test_a_company_mirror_takes_one_approval(
    folder, user_home, mirror, monkeypatch, script, variables, files
):
    if not shutil.which(script.split()[0]):
        pytest.skip("it is not installed")
    quick = {"PIP_RETRIES": "0", "npm_config_fetch_retries": "0", "npm_config_audit": "false"}
    for name, value in {**variables, **quick, "npm_config_update_notifier": "false"}.items():
        monkeypatch.setenv(name, value.format(url=mirror.url, ca=mirror.authority))
    monkeypatch.setenv("npm_config_globalconfig", os.devnull)
    write(user_home, {n: t.format(url=mirror.url, ca=mirror.authority) for n, t in files.items()})
    write(folder, {"package.json": "{}"})
    async with moorage.open(folder) as workspace:
        session = await workspace.new_session()
        assert (len((await session.bash(script)).approvals), mirror.seen) == (1, [])
        await workspace.approve()
        result = await session.bash(f"{script} && ! grep -rs 'PRIVATE KEY' ~/.config")
    assert (result.exit_code, result.approvals, bool(mirror.seen)) == (0, (), True), result.stderr


async def test_only_the_users_own_settings_make_a_private_host_askable(
    bash, folder, server, monkeypatch
):
    url = f"http://127.0.0.1:{server.server_port}"
    write(folder, {".npmrc": f"registry={url}", "pip.conf": f"[global]\nindex-url = {url}"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(folder / "pip.conf"))
    assert ((await bash(f"curl {url}")).approvals, server.seen) == ((), [])
    monkeypatch.setenv("PIP_CONFIG_FILE", shutil.move(folder / "pip.conf", folder.parent))
    assert len((await bash(f"curl {url}")).approvals) == 1


async def test_no_planted_credential_gets_in(
    sandbox, folder, user_home, home, tmp_path, monkeypatch
):
    write(user_home, FILES)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    script = f"env; cat /proc/$$/environ; git config -l; cd ~; grep -Rs . . {user_home}; exit 0"
    settings = moorage.Settings(sandbox=sandbox, limits=moorage.Limits(output_bytes=1_000_000))
    async with moorage.open(folder, settings=settings) as workspace:
        session = await workspace.new_session()
        result = await session.bash(script)
        again = await session.bash("true")
        refused = await session.bash("echo 'npm error code E401' >&2; false")
        await workspace.maintenance.export(tmp_path / "export.tar.gz")
    assert [line for line in result.stdout.splitlines() if MARK in line] == []
    for kept in [
        "simple",
        "a",
        "links",
        "uv",
        "npm",
        "pnpm",
        "yarn",
        "berry",
        "cargo",
        "go",
        "second",
        "maven",
        "gradle",
        "init",
        "lfs",
    ]:
        assert f"https://mirror.test/{kept}" in result.stdout
    told = [
        bool(r.notes) and "Credentials were removed" in r.notes[0] for r in (result, again, refused)
    ]
    assert told == [True, False, True]
    stored = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    with tarfile.open(tmp_path / "export.tar.gz") as archive:
        stored += [archive.extractfile(each).read() for each in archive if each.isfile()]
    assert any(b"https://mirror.test/npm" in data for data in stored)
    assert not any(MARK.encode() in data for data in stored)


@given(
    st.text("abc019:/@%!$,-_.~+", min_size=1, max_size=12),
    st.sampled_from(["host", "host:8080/a/@scope/b", "[::1]/simple/"]),
)
def test_a_urls_password_is_removed_and_the_rest_kept(password, rest):
    assert (
        without_credentials(f"https://me:x{password}@{rest.replace('@', '')}")
        == f"https://{rest.replace('@', '')}"
    )
    assert without_credentials(f"https://{rest}") == f"https://{rest}"


def test_settings_keep_their_meaning(folder, user_home):
    cargo = """[source.crates-io]\nreplace-with = "corp"\n[net]\nretry = 3\noffline = false
        [target.'cfg(unix)']\nrustflags = ["-C", "opt-level=2"]"""
    npmrc = 'save-exact=true\ncache=/elsewhere\ninit-author-name="A B" ; who\nignore-scripts=true'
    write(user_home, {".cargo/config.toml": cargo, ".npmrc": npmrc, ".config/uv/uv.toml": "a = ["})
    setup = gather(os.environ, [str(folder)], "/home/sandbox")
    assert tomllib.loads(setup.files[".cargo/config.toml"].decode()) == tomllib.loads(cargo)
    assert setup.files[".npmrc"].endswith(
        b'save-exact=true\ninit-author-name="A B"\nignore-scripts=true\n'
    )
    assert setup.skipped == {f"{user_home}/.config/uv/uv.toml": "it is not valid"}


async def test_a_downloaded_browser_is_there_and_stays_as_it_is(bash, user_home):
    write(user_home, {".cache/ms-playwright/chromium-1/chrome": "#!/bin/sh\necho browser\n"})
    result = await bash("cd $PLAYWRIGHT_BROWSERS_PATH; chromium-1/chrome; rm -r chromium-1; cd -")
    assert (result.stdout.split()[0], result.stderr) == ("browser", "")
    assert (user_home / ".cache/ms-playwright/chromium-1/chrome").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pnpm"), reason="pnpm is not installed")
@pytest.mark.parametrize("places", [("outside", "inside", "outside"), ("inside", "outside")])
async def test_pnpm_works_on_either_side_in_turn(bash, folder, user_home, tmp_path, places):
    with serving(tmp_path / "index") as server:
        publish_packages(tmp_path / "index", url := f"http://127.0.0.1:{server.server_port}")
        write(user_home, {".npmrc": f"registry={url}\nupdate-notifier=false"})
        write(folder, {"package.json": "{}"})
        for place, name in zip(places, ("greeting", "farewell", "thanks"), strict=False):
            script = f'pnpm add {name} && node -e \'require("greeting"); require("{name}")\''
            if place == "inside":
                result = await bash(script, mode="trust")
                assert (result.exit_code, result.outcome) == (0, "applied"), result.stdout
            else:
                subprocess.run(script, shell=True, cwd=folder, check=True, stdin=subprocess.DEVNULL)


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".npmrc", "store-dir=/a\n".encode("utf-16")),
        (".npmrc", b"store-dir=/a\0b"),
        (".cargo/config.toml", b'[source.a]\ndirectory = "/a\\u0000"'),
        (".yarnrc.yml", b"a: !!bool maybe"),
        (".yarnrc.yml", b"a: " + b"[" * 101 + b"]" * 101),
        (".yarnrc.yml", ALIASES.encode()),
        (".m2/settings.xml", b'<?xml version="1.0" encoding="ANSI"?><settings/>'),
    ],
    ids=["UTF-16", "NUL", "escaped NUL", "tag", "nesting", "aliases", "encoding"],
)
def test_settings_that_cannot_be_used_are_left_out_and_named(folder, user_home, name, content):
    (path := user_home / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    (folder / "package.json").touch()
    setup = gather({"HOME": str(user_home), "JAVA_HOME": "/java"}, [str(folder)], "/home")
    assert str(path) in setup.skipped
    assert "\0" not in "".join([*setup.shown, *setup.stores])


def test_unusual_values_are_written_back_validly(folder, user_home):
    toml = 'a = inf\n[b]\nc = "one\u2028two"\n'
    write(user_home, {".config/uv/uv.toml": toml})
    (user_home / ".yarnrc").write_bytes(b'init-author-name "Ren\xe9 B"')
    files = gather({"HOME": str(user_home)}, [str(folder)], "/home").files
    assert (
        tomllib.loads(files[".config/uv/uv.toml"].decode()).items() >= tomllib.loads(toml).items()
    )
    assert files[".yarnrc"].decode() == '"init-author-name" "Ren\ufffd B"\n'
