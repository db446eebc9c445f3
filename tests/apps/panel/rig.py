"""A live panel, a TLS reverse proxy in front of it, and the stand-in for cloudflared."""

import dataclasses
import datetime
import json
import logging
import re
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from anyio.from_thread import start_blocking_portal
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from coding_apps.panel import command
from coding_apps.panel.server import PanelServer
from coding_kit.base.settings import load_settings
from tests import harness

STAND_INS = Path(__file__).parent.parent / "remote/stand_ins"
PUBLIC_NAME = "demo.tunnel.test"
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
SLEEPER = "import time\nprint('working', flush=True)\ntime.sleep(600)\n"
HOSTILE = "<img src=x onerror=document.title='owned'>"
# Making a context reads every system certificate, which plain HTTP has no use for.
_NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def web_client(verify=_NO_TRUST, **options):
    return httpx.Client(verify=verify, trust_env=False, timeout=60, **options)


class Panel:
    """Uses the panel's routes as its page does."""

    def __init__(self, port, token):
        self.port, self.token, self.base = port, token, f"http://127.0.0.1:{port}"
        self.http = web_client(base_url=self.base)
        self.headers = {"Authorization": f"Bearer {token}"}

    def state(self):
        return self.http.get("/api/state", headers=self.headers).raise_for_status().json()

    def post(self, action, /, **body):
        body.setdefault("seen", self.state()["workspace"]["path"])
        return self.http.post(f"/api/{action}", headers=self.headers, content=json.dumps(body))

    def do(self, action, /, **body):
        response = self.post(action, **body)
        assert response.status_code == 200, response.text
        return response.json()

    def refused(self, action, /, **body):
        response = self.post(action, **body)
        assert response.status_code == 400, response.text
        return response.json()["error"]

    def link(self):
        return f"{self.base}/#ticket={self.do('invite')['tickets'][0]}"

    def tunnel_becomes(self, wanted):
        return harness.until(lambda: (t := self.state()["tunnel"])["state"] == wanted and t)

    @property
    def url(self):
        return self.state()["connection"]["url"]

    @property
    def workspace_id(self):
        return self.state()["workspace"]["id"]

    def agent(self, url=None):
        return harness.client_of(url or self.url)


@contextmanager
def panel_in_this_process(arguments, environ):
    """The real listeners, without the second that a new process spends on imports."""
    settings = load_settings(command.parser().parse_args(["--port", "0", *arguments]), environ)
    quits = []
    server = PanelServer(dataclasses.replace(settings, http=True), 0, lambda: quits.append(True))
    panel = Panel(server.port, server.owner.token)
    panel.control, panel.quits = server.control, quits
    panel.local = f"http://127.0.0.1:{server.control.port}"
    with ExitStack() as last, start_blocking_portal() as portal, panel.http:
        serving, panel.portal = portal.start_task_soon(server.serve), portal
        try:
            yield panel
        finally:
            portal.call(server.close)
            # The real command exits here. Uvicorn logs a cancel as a crash.
            last.callback(logging.disable, logging.NOTSET)
            logging.disable(logging.ERROR)
            serving.cancel()


def start_job(panel, agent, root):
    harness.write_tree(root, {"sleeper.py": SLEEPER})
    command = "python3 sleeper.py"
    agent.ok("run_command", command=command, background=True, workspace_id=panel.workspace_id)
    harness.until(lambda: panel.state()["jobs"])


def panel_command(*arguments):
    return [*harness.CLI, "panel", "--port", "0", "--panel-port", "0", *map(str, arguments)]


def ticket_in_link_page(environ):
    link_page = Path(environ["MCP_STATE_DIR"], "open-panel.html")
    return (
        link_page.exists() and re.search(r":(\d+)/#ticket=([\w-]+)", link_page.read_text()).groups()
    )


@contextmanager
def panel_process(arguments, environ, log, cwd=None):
    """`mcp-coding-agent panel`, entered through its link_page as a browser would."""
    earlier = ticket_in_link_page(environ)
    with open(log, "ab") as output:
        process = subprocess.Popen(
            panel_command(*arguments),
            env=environ,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        harness.until(
            lambda: process.poll() is not None or ticket_in_link_page(environ) != earlier, 120
        )
        assert process.poll() is None, log.read_text()
        port, ticket = ticket_in_link_page(environ)
        with web_client() as http:
            entered = http.post(f"http://127.0.0.1:{port}/api/enter", json={"ticket": ticket})
        panel = Panel(int(port), entered.json()["token"])
        panel.process = process
        with panel.http:
            yield panel
    finally:
        process.terminate()
        process.wait(30)
    assert "Traceback" not in log.read_text()


class Cloudflared:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "log").touch()
        (folder / "runs").touch()
        source = (STAND_INS / "cloudflared.py").read_text(encoding="utf-8")
        self.program = harness.stand_in(folder / "cloudflared", source)

    def run(self, number=1):
        """Wait for its nth start."""
        runs = self.folder / "runs"
        harness.until(lambda: runs.read_text().count("\n") >= number)
        return json.loads(runs.read_text().splitlines()[number - 1])

    def say(self, *lines):
        with open(self.folder / "log", "a", encoding="utf-8") as log:
            for line in lines:
                stamped = re.match("INF|WRN|ERR", line)
                log.write(f"2026-01-05T10:00:00Z {line}\n" if stamped else f"{line}\n")

    def announce(self, host):
        self.say(
            "INF Requesting new quick Tunnel on trycloudflare.com...",
            "INF +------------------------------------------+",
            f"INF |  https://{host}          |",
            "INF +------------------------------------------+",
            "ERR Cannot determine default origin certificate path. originCertPath=",
        )

    def register(self):
        self.say("INF Registered tunnel connection connIndex=0 connection=1f event=0 protocol=quic")


@dataclasses.dataclass
class Proxy:
    host: str
    tls: ssl.SSLContext

    @property
    def base(self):
        return f"https://{self.host}"


def _certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, PUBLIC_NAME)])
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(PUBLIC_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "certificate.pem"


@contextmanager
def tls_proxy(folder, port, upstream_port):
    """nginx on loopback, ending TLS for PUBLIC_NAME as a tunnel's edge does."""
    nginx = harness.need("nginx")
    folder.mkdir()
    certificate = _certificate(folder)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log error.log;
        events {{}}
        http {{
            access_log off;
            {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate certificate.pem;
                ssl_certificate_key key.pem;
                location / {{
                    proxy_pass http://127.0.0.1:{upstream_port};
                    proxy_set_header Host $http_host;
                    proxy_set_header X-Forwarded-For $remote_addr;
                    proxy_set_header X-Forwarded-Proto https;
                }}
            }}
        }}""")
    process = subprocess.Popen([nginx, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"])
    try:
        harness.until(lambda: process.poll() is not None or harness.is_listening(port))
        assert process.poll() is None, "nginx exited"
        yield Proxy(f"{PUBLIC_NAME}:{port}", ssl.create_default_context(cafile=certificate))
    finally:
        process.terminate()
        process.wait(30)
