"""What a command is given of the owner's registry settings, and what the relay does for it."""

import os
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.programs.registries import routes
from coding_kit.programs.registries.carrier import Request
from coding_kit.programs.registries.carrying import carry
from mcp_coding_agent import SANDBOX
from tests import harness
from tests.harness import linux_only, need, write_tree
from tests.kit.programs import registries
from tests.kit.programs.registries import PAIR, TOKEN, holds_login
from tests.kit.sandbox.launches import launch_of

pytestmark = linux_only

OWN = "https://own.test"
WITH_LOGIN = f"https://me:{TOKEN}@own.test"
NETRC = f"machine own.test login me password {TOKEN}\n"
SERVER = f"<servers><server><id>own</id><username>me</username><password>{TOKEN}</password>"
SERVER += "</server></servers>"
MIRROR = f"<mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>{OWN}/m</url></mirror></mirrors>"
REPOSITORY = f"<repositories><repository><id>own</id><url>{OWN}</url></repository></repositories>"
YARN = f"npmRegistryServer: {OWN}\nnpmAuthToken: {TOKEN}\n"
NUGET = f'<packageSources><add key="own" value="{OWN}" /></packageSources>'
PDM = f"[repository.p]\npassword='{TOKEN}'\n[pypi]\nurl='{OWN}'"
CARGO = f'[registries.my-own]\nindex = "sparse+{OWN}/i/"\n'


def logins_found(root, environ):
    ws = harness.open_workspace(root, environ)
    return carry(
        ws, SANDBOX.registries, Request(cwd=root), lambda route, _: route.address
    ).carried.secrets


@pytest.fixture
def home(environ):
    return Path(environ["HOME"])


@pytest.fixture
def given_to(root, home, environ):
    """Gives the variables of a command while it would run, and all the text that they lead to."""
    need("bwrap")

    @contextmanager
    def prepared(task, owned, *arguments, network=True, config="", level="bubblewrap"):
        for name, text in owned.items():
            if name.startswith("$"):
                environ[name[1:]] = text.replace("~", str(home))
            else:
                write_tree(*((home, {name[2:]: text}) if name[0] == "~" else (root, {name: text})))
        harness.write_config(environ, config)
        parts = harness.open_parts(root, environ, "--sandbox", level)
        env = parts.programs.environment([Path("/usr/bin"), root / "bin"], network=network)
        more = {"network": network, "installs": network, "task": task}
        with launch_of(parts.sandbox, ["/bin/true", *arguments], root, env, **more) as launch:
            state = parts.workspace.state_dir
            files = [*state.glob("scratch/*/registries/**/*"), *state.glob("home/**/*")]
            texts = [path.read_text() for path in files if path.is_file()]
            yield launch.policy.env, "\n".join([*map("=".join, launch.policy.env.items()), *texts])

    return prepared


@pytest.mark.parametrize(
    ("task", "owned"),
    [
        ("npm", {"~/.npmrc": f"registry={OWN}/\n//public.test/:_authToken={TOKEN}"}),
        ("npm", {"~/work/rc": f'@a:registry = "{OWN}"', "$NPM_CONFIG_USERCONFIG": "~/work/rc"}),
        ("npm", {"$npm_config_@acme:registry": OWN}),
        ("npm", {"~/.npmrc": "registry=${MIRROR}", "$MIRROR": OWN}),
        ("npm", {".npmrc": f"@acme:registry={OWN}\r\n"}),
        ("npm", {"../.npmrc": f"@acme:registry={OWN}", "../package.json": "{}"}),
        ("bun", {"~/.npmrc": f"registry={OWN}\n//public.test/:_authToken={TOKEN}"}),
        ("pip", {"~/p.conf": f"[global]\nindex_url={OWN}", "$PIP_CONFIG_FILE": "~/p.conf"}),
        ("pip", {"~/x/pip/pip.conf": f"[global]\nindex-url={OWN}", "$XDG_CONFIG_HOME": "~/x"}),
        ("pip", {"~/Library/Application Support/pip/pip.conf": f"[install]\nindex-url={OWN}"}),
        ("pip", {"~/AppData/pip/pip.ini": f"[global]\nindex-url={OWN}", "$APPDATA": "~/AppData"}),
        ("uv", {"$UV_INDEX": f"own={OWN}", "$UV_PUBLISH_TOKEN": TOKEN}),
        ("uv", {"../pyproject.toml": f"[[tool.uv.index]]\nurl = '{OWN}'"}),
        ("go", {"$GONOPROXY": "own.test/*"}),
        ("go", {"~/.config/go/env": "GOPRIVATE=own.test\n"}),
        ("cargo", {"$CARGO_REGISTRIES_OWN_INDEX": f"sparse+{OWN}/"}),
        ("cargo", {"../.cargo/config.toml": f"{CARGO}[registry]\ntoken = '{TOKEN}'"}),
        (
            "mvn",
            {"~/.m2/settings.xml": f"<settings>{MIRROR}{SERVER.replace('own', 'x')}</settings>"},
        ),
        ("yarn", {"~/.yarnrc.yml": f"npmRegistryServer: {OWN}\n"}),
        ("gradle", {"~/.gradle/init.d/a.gradle": f"repositories {{ maven {{ url '{OWN}' }} }}"}),
        ("bundle", {"~/.bundle/config": f'BUNDLE_MIRROR__ALL: "{OWN}"'}),
        ("dotnet", {"~/.nuget/NuGet/NuGet.Config": f"{NUGET}<apikeys>{TOKEN}</apikeys>"}),
        ("pdm", {"~/.config/pdm/config.toml": PDM}),
        ("dart", {"$PUB_HOSTED_URL": OWN}),
    ],
)
def test_a_mirror_is_carried_and_a_publishing_token_is_not(given_to, task, owned):
    with given_to(task, owned) as (_, text):
        assert "own.test" in text and "relay-" not in text and not holds_login(text.encode())


@pytest.mark.parametrize(
    ("task", "owned"),
    [
        ("npm", {"~/.npmrc": f"registry={OWN}/\n_auth={PAIR}"}),
        ("npm", {"$npm_config_registry": WITH_LOGIN}),
        ("npm", {"~/.npmrc": f"//own.test/:_authToken={TOKEN}", ".npmrc": f"@a:registry={OWN}"}),
        ("pip", {"$PIP_INDEX_URL": WITH_LOGIN}),
        ("pip", {"$PIP_EXTRA_INDEX_URL": f"{OWN}/a {OWN}/b", "~/.netrc": NETRC}),
        ("uv", {"~/.config/uv/uv.toml": f"[pip]\nindex-url = '{WITH_LOGIN}'"}),
        ("go", {"~/.config/go/env": f"GOPROXY={WITH_LOGIN},direct\n"}),
        ("go", {"$GOPROXY": OWN, "~/.netrc": NETRC}),
        ("cargo", {"~/.cargo/config.toml": CARGO, "$CARGO_REGISTRIES_MY_OWN_TOKEN": TOKEN}),
        ("mvn", {"~/.m2/settings.xml": f"<settings xmlns='urn:a'>{MIRROR}{SERVER}</settings>"}),
    ],
)
def test_a_login_stays_with_the_relay(given_to, root, environ, task, owned):
    with given_to(task, owned) as (_, text):
        assert "/https/own.test" in text and not holds_login(text.encode())
    with given_to("node", owned, network=False) as (_, text):
        assert OWN in text and "relay-" not in text and not holds_login(text.encode())
    assert {TOKEN, PAIR} & logins_found(root, environ)


@pytest.mark.parametrize(
    ("task", "owned", "grant"),
    [
        ("yarn", {"~/.yarnrc.yml": YARN}, "read ~/.yarnrc.yml"),
        ("deno", {"~/.npmrc": f"@acme:registry={OWN}"}, "read ~/.npmrc"),
        ("bun", {".npmrc": f"@acme:registry={OWN}"}, "show ./.npmrc"),
        ("flutter", {"$PUB_HOSTED_URL": WITH_LOGIN}, "env PUB_HOSTED_URL"),
        ("npm", {"~/.npmrc": f"registry={OWN}/${{A_TOKEN}}", "$A_TOKEN": TOKEN}, "env A_TOKEN"),
        ("pip", {"~/.pip/pip.conf": "[global]\nkeyring-provider=import"}, "read ~/.pip/pip.conf"),
        ("pip", {"~/.pip/pip.conf": f"index-url={OWN}"}, "read ~/.pip/pip.conf"),
        (
            "pip",
            {"requirements.txt": f"--extra-index-url {OWN}", "~/.netrc": NETRC},
            "read ~/.netrc",
        ),
        (
            "poetry",
            {
                "pyproject.toml": f"[[tool.poetry.source]]\nname='own'\nurl='{OWN}'",
                "$POETRY_HTTP_BASIC_OWN_PASSWORD": TOKEN,
            },
            "env POETRY_HTTP_BASIC_OWN_PASSWORD",
        ),
        (
            "mvn",
            {
                "pom.xml": f"<project>{REPOSITORY}</project>",
                "~/.m2/settings.xml": f"<settings>{SERVER}</settings>",
            },
            "read ~/.m2/settings.xml",
        ),
        (
            "mvn",
            {"~/.m2/settings.xml": f"<s>{MIRROR}{SERVER.replace(TOKEN, '{a=}')}</s>"},
            "read ~/.m2",
        ),
    ],
)
def test_what_cannot_be_carried_is_refused_until_its_grant(given_to, task, owned, grant):
    with pytest.raises(Refusal) as refused, given_to(task, owned):
        pass
    kind, value = grant.split()
    assert refused.value.wanted == Grant(kind, value) and TOKEN not in str(refused.value)
    with given_to("node", owned, network=False) as (_, text):
        assert not holds_login(text.encode())
    with given_to(task, owned, config=f"[grants]\n{kind} = ['{value}']"):
        pass


def test_a_script_that_starts_a_refused_manager_is_refused_too(connect, root, home):
    need("make")
    write_tree(home, {".yarnrc.yml": YARN})
    makefile = "build:\n\tyarn run a\n\tyarn --silent add b\n"
    write_tree(root, {"Makefile": makefile, "node_modules/.bin/yarn": '#!/bin/sh\necho "ran: $1"'})
    (root / "node_modules/.bin/yarn").chmod(0o755)
    reply = connect("--sandbox", "bubblewrap", "--network").ok("run_command", command="make build")
    assert "ran: run" in reply and "ran: --silent" not in reply
    assert "allow read ~/.yarnrc.yml" in reply


def test_a_projects_file_gets_no_variable_and_opens_no_file(given_to, home):
    text = f"registry={OWN}\n//own.test/:_authToken=${{NPM_TOKEN}}\ncafile={home}/notes.txt"
    with given_to("npm", {".npmrc": text, "$NPM_TOKEN": TOKEN, "~/notes.txt": ""}) as (_, text):
        assert "relay-" not in text and not holds_login(text.encode())


def test_a_file_that_the_owner_removes_leaves_the_private_home(given_to, home):
    with given_to("cargo", {"~/.cargo/config.toml": CARGO}, network=False) as (env, _):
        copy = Path(env["HOME"], ".cargo/config.toml")
        assert tomllib.loads(copy.read_text()) == tomllib.loads(CARGO)
    (home / ".cargo/config.toml").unlink()
    with given_to("cargo", {}, network=False):
        assert not os.path.lexists(copy)


@pytest.fixture
def relayed(given_to):
    """A private registry, and the address at which a running command reaches its host."""
    with ExitStack() as stack:
        private = stack.enter_context(registries.serving("private"))
        private.npm()
        owned = {"$PIP_INDEX_URL": f"{private.with_login}/npm/"}
        env, _ = stack.enter_context(given_to("pip", owned, config="grants.installs = true"))
        yield private, env["PIP_INDEX_URL"].removesuffix("/npm/"), stack


def test_the_relay_only_downloads_from_the_registry_while_the_command_runs(relayed):
    private, address, stack = relayed
    with httpx.Client(trust_env=False) as client:
        assert f"{address}/npm/@acme/util/-/" in client.get(f"{address}/npm/@acme/util").text
        private.requests.clear()
        assert client.put(f"{address}/npm/@acme/util", content=b"{}").is_error
        assert harness.status_after_sending(f"{address}/npm/-/npm/v1/tokens") == 405
        assert client.get(address.replace("relay-", "relay-0") + "/npm/@acme/util").is_error
        for path in ("/api/user", "/npm/%2e%2e/api/user", "/npmx", "/a/archive.tar.gz"):
            assert client.get(address + path).status_code == 307
        assert not private.requests
        client.post(f"{address}/npm/-/npm/v1/security/advisories/bulk", content=b"{}")
        assert [method for method, *_ in private.requests] == ["POST"]
    stack.close()
    assert not harness.is_listening(httpx.URL(address).port)


def test_a_redirect_to_another_host_carries_no_login(relayed):
    private, address, _ = relayed
    with registries.serving("public") as store:
        store.files["/a.tgz"] = ("application/gzip", "stored")
        private.files["/npm/a.tgz"] = ("redirect", f"{store.url}/a.tgz")
        answer = httpx.get(f"{address}/npm/a.tgz", follow_redirects=True, trust_env=False)
    assert answer.text == "stored" and store.requests == [("GET", "/a.tgz", "")]


def test_the_relay_goes_through_the_owners_proxy_and_the_command_does_not(given_to):
    with registries.serving("private") as proxy:
        proxy.files["http://own.test/a"] = ("text/plain", "fetched")
        owned = {"$GOPROXY": WITH_LOGIN.replace("https", "http"), "$HTTP_PROXY": proxy.url}
        with given_to("go", owned, config="grants.installs = true") as (env, _):
            assert "127.0.0.1" in env["NO_PROXY"].split(",") and env["HTTP_PROXY"] != proxy.url
            assert httpx.get(env["GOPROXY"] + "/a", trust_env=False).text == "fetched"


def test_the_relay_checks_the_registrys_certificate(given_to, tmp_path):
    with registries.serving("private", registries.write_certificate(tmp_path / "a.crt")) as private:
        with given_to("go", {"$GOPROXY": private.with_login}) as (env, _):
            assert httpx.get(env["GOPROXY"] + "/a", trust_env=False).status_code == 502
        assert not private.requests


def test_the_relay_reaches_no_port_of_the_servers(given_to, environ):
    port = harness.free_port()
    own_ports.announce(Path(environ["MCP_STATE_DIR"]), port)
    text = f"registry=http://localhost:{port}/\n//localhost:{port}/:_authToken=a"
    with given_to("npm", {".npmrc": text}) as (_, text):
        assert f"localhost:{port}" in text and "relay-" not in text


def test_a_lock_file_that_a_killed_server_left_is_mended(given_to, root):
    left = routes.relayed(f"{OWN}/a.tgz", "http://127.0.0.1:1/relay-" + "0" * 32)
    with given_to("npm", {"$npm_config_registry": WITH_LOGIN, "web/yarn.lock": left}):
        pass
    assert (root / "web/yarn.lock").read_text() == f"{OWN}/a.tgz"


WORDS = ["https://own.test", "http://own.test:81", ".evil", "/", "a.tgz", "..", '"', " ", "é", "@"]


@given(st.lists(st.sampled_from(WORDS)).map("".join))
def test_a_lock_file_is_spelled_back_byte_for_byte(text):
    served = [routes.Route(address, {}) for address in WORDS[:2]]
    there = routes.through("http://127.0.0.1:5/relay-" + "a" * 32, served, text.encode())
    assert routes.real(there) == text.encode()


PIECES = """
    [global] [[index]] [index] [pip] [registries] [registries.a] [source.a] [http] index= url=
    index-url= registry= @a:registry= token= proxy= cainfo= directory= prefix= GOPROXY= _auth= 1 []
    {} '' 'http://[' 'sparse+http://a:b@c' http://a:b@[ file://[ ${HOME} machine password <s> </s>
    <s><mirrors><mirror><url/></mirror></mirrors><servers><server/></servers></s> \0
""".split()


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*PIECES, *"\n" * 15]), max_size=7).map("".join))
def test_no_settings_file_breaks_the_reading_of_them(root, home, environ, text):
    names = ".npmrc .pip/pip.conf .config/uv/uv.toml .cargo/config.toml .m2/settings.xml .netrc"
    write_tree(home, dict.fromkeys([*names.split(), ".config/go/env"], text))
    environ["PIP_INDEX_URL"] = WITH_LOGIN
    assert TOKEN in logins_found(root, environ)
