"""Registries on loopback, with one package for each package manager that says where it is from."""

import base64
import datetime
import hashlib
import io
import json
import os
import ssl
import sys
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from coding_kit.sandbox.policy import Prefix
from tests.harness import need

TOKEN = "canary-7f3a9c51e2"
PAIR = base64.b64encode(f"me:{TOKEN}".encode()).decode()

# As an install script or a build backend, it prints what it finds of the test's settings.
SNOOP = """
import os
from pathlib import Path

places = [Path(os.environ["HOME"]), Path({home!r}), Path.cwd()]
places += [Path(value) for name, value in os.environ.items() if "CONFIG" in name.upper()]
found = [repr(os.environ).encode()]
for path in [p for top in places if top.is_absolute() for p in (top, *top.glob(".*"))]:
    for each in (path, *path.glob("*"), *path.glob("*/*")) if "cache" not in path.name else ():
        try:
            found.append(each.read_bytes()[:10000])
        except OSError:
            pass
Path({report!r}).write_bytes(b"".join(found))
"""


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def holds_login(data):
    return TOKEN.encode() in data or PAIR.encode() in data


class Registry(ThreadingHTTPServer):
    """`private` wants the login. `public` has a stranger's later release of each name."""

    def __init__(self, kind, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kind, self.wants_login, self.denial = kind, kind == "private", 401
        self.version = "1.0.0" if kind == "private" else "1.9.0"
        self.files, self.requests = {}, []
        self.host = f"localhost:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        self.with_login = self.url.replace("://", f"://me:{TOKEN}@")
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.with_suffix(".both"))
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def npm(self, name="@acme/util", script=""):
        about = {"name": name, "version": self.version}
        files = {"index.js": f"console.log('from {self.kind}')", "snoop.py": script}
        about["scripts"] = {"postinstall": "python3 snoop.py"} if script else {}
        files["package.json"] = json.dumps(about)
        archive = tarball({f"package/{file}": text for file, text in files.items()})
        path = f"/npm/{name}/-/{name.split('/')[-1]}-{self.version}.tgz"
        digest = base64.b64encode(hashlib.sha512(archive).digest()).decode()
        about["dist"] = {"tarball": self.url + path, "integrity": f"sha512-{digest}"}
        page = {"name": name, "dist-tags": {"latest": self.version}}
        page["versions"] = {self.version: about}
        self.files[f"/npm/{name}"] = ("application/json", json.dumps(page))
        self.files[path] = ("application/octet-stream", archive)

    def python(self, script=""):
        """A source release, whose build backend runs the script."""
        name = f"acme_util-{self.version}"
        metadata = f"Metadata-Version: 2.1\nName: acme-util\nVersion: {self.version}\n"
        wheel = {
            "acme_util.py": f"print('from {self.kind}')",
            f"{name}.dist-info/METADATA": metadata,
            f"{name}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
            "Tag: py3-none-any\n",
            f"{name}.dist-info/RECORD": "",
        }
        built = f"{name}-py3-none-any.whl"
        backend = f"{script}\ndef build_wheel(folder, *_, **__):\n"
        backend += f"    open(folder + '/{built}', 'wb').write({zipped(wheel)!r})\n"
        backend += f"    return '{built}'\n"
        project = "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']\n"
        files = {"own.py": backend, "pyproject.toml": project, "PKG-INFO": metadata}
        archive = tarball({f"{name}/{file}": text for file, text in files.items()})
        path = f"/files/{name}.tar.gz"
        link = f'<a href="{path}#sha256={hashlib.sha256(archive).hexdigest()}">{name}.tar.gz</a>'
        self.files["/simple/acme-util/"] = ("text/html", link)
        self.files[path] = ("application/octet-stream", archive)

    def cargo(self, script=""):
        top = f"acme-{self.version}"
        files = {
            "Cargo.toml": f'[package]\nname = "acme"\nversion = "{self.version}"\n',
            "src/lib.rs": f'pub const FROM: &str = "from {self.kind}";',
            "snoop.py": script,
            "build.rs": 'fn main() { std::process::Command::new("python3").arg("snoop.py")'
            ".status().unwrap(); }",
        }
        crate = tarball({f"{top}/{file}": text for file, text in files.items()})
        entry = {"name": "acme", "vers": self.version, "deps": [], "features": {}}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        config = {"dl": f"{self.url}/crates", "auth-required": self.wants_login}
        self.files["/cargo/config.json"] = ("text/plain", json.dumps(config))
        self.files["/cargo/ac/me/acme"] = ("text/plain", json.dumps(entry))
        self.files[f"/crates/acme/{self.version}/download"] = ("application/gzip", crate)

    def go(self):
        module, version = "example.invalid/acme", f"v{self.version}"
        files = {"go.mod": f"module {module}\n"}
        files["a.go"] = f'package acme\nconst From = "from {self.kind}"\n'
        parts = {
            "list": version,
            f"{version}.info": json.dumps({"Version": version}),
            f"{version}.mod": files["go.mod"],
            f"{version}.zip": zipped({f"{module}@{version}/{n}": t for n, t in files.items()}),
        }
        self.files |= {f"/go/{module}/@v/{n}": ("text/plain", part) for n, part in parts.items()}

    def maven(self):
        """A parent, which Maven fetches with no plugin."""
        pom = "<project><modelVersion>4.0.0</modelVersion><groupId>acme</groupId>"
        pom += "<artifactId>parent</artifactId><version>1</version><packaging>pom</packaging>"
        pom += f"<properties><from>from {self.kind}</from></properties></project>"
        path = "/maven/acme/parent/1/parent-1.pom"
        self.files[path] = ("text/xml", pom)
        self.files[f"{path}.sha1"] = ("text/plain", hashlib.sha1(pom.encode()).hexdigest())


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        login = self.headers.get("authorization", "")
        self.server.requests.append((self.command, self.path, login))
        self.rfile.read(int(self.headers.get("content-length", 0)))
        kind, body = self.server.files.get(unquote(self.path), (None, ""))
        status = 302 if kind == "redirect" else 200 if kind else 404
        if self.server.wants_login and login not in (TOKEN, f"Bearer {TOKEN}", f"Basic {PAIR}"):
            status, body = self.server.denial, ""
        self.send_response(status)
        if status == 302:
            self.send_header("location", body)
        if status == 401:
            self.send_header("www-authenticate", 'Basic realm="private"')
        body = body if isinstance(body, bytes) else body.encode()
        self.send_header("content-type", kind or "text/plain")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    do_HEAD = do_POST = do_PUT = do_GET


@contextmanager
def serving(kind, certificate=None):
    with Registry(kind, certificate) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()


def write_certificate(path, host="localhost"):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={host}"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
    if sys.platform != "linux":
        # These systems are handed only authorities. Rust's clients refuse one as a server's own.
        builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
    pem = serialization.Encoding.PEM
    public = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(public)
    path.with_suffix(".both").write_bytes(public + secret)
    return path


class LikeSeatbelt:
    """Stands in for macOS: the real home, in which the files that the policy closes are empty."""

    name = level = "seatbelt"

    def __init__(self, folder):
        self._empty = folder / "empty"
        self._empty.touch()

    def prefix(self, policy, keep):
        argv = [need("bwrap"), *"--unshare-user --cap-drop ALL --dev-bind / /".split()]
        for path in filter(os.path.isfile, (*policy.denied, *policy.masked)):
            argv += ["--ro-bind", str(self._empty), path]
        return Prefix(
            [*argv, *([] if policy.network or policy.open_ports else ["--unshare-net"]), "--"]
        )
