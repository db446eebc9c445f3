"""Check that ordinary work passes under each Linux backend, for every toolchain that is installed.

    python scripts/check_toolchains.py [NAME ...]

Each project is set up unconfined, in a throwaway home that links to the real one's toolchains, and
then worked on through a real server. Python and Node packages come from the usual registries. The
others come from a registry on loopback, whose `test` package for Dart only stands in for the real
one. The checks named `*_private` use a registry that wants the owner's login; they also run with no
sandbox, and with a stand-in for Seatbelt. The steps that install get `allow installs`, and so go
through the proxy, and the port of the registry that only the project names. Nothing else is granted
but --network where a step says so. Exits with 1 if a command fails.
Yarn must be version 1.
check_language_servers.py does the same for references, renames and new errors.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from coding_kit.sandbox.backend_choice import Choice
from tests import harness
from tests.kit.programs import registries
from tests.kit.programs.registries import TOKEN, tarball, zipped
from tests.kit.sandbox.test_ordinary_work import POOLS, SOCKETS

TOOLCHAINS = ".pyenv .asdf .nvm .rustup .cargo/bin .sdkman .local/bin .local/share/uv"


@dataclass(frozen=True)
class Step:
    command: str
    expected: str = ""
    network: bool = False
    needs_sockets: bool = False
    # The folder to serve, if it is not the project's top.
    workspace: str = "."
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bench:
    root: Path
    environ: dict[str, str]
    registry: Path
    url: str
    backend: str

    @property
    def home(self) -> Path:
        return Path(self.environ["HOME"])

    def write(self, files: Mapping[str, str]) -> None:
        harness.write_tree(self.root, files)

    def publish(self, files: Mapping[str, str | bytes]) -> None:
        harness.write_tree(self.registry, files)

    def bare(self, *commands: str) -> None:
        for command in commands:
            done = subprocess.run(
                shlex.split(command),
                cwd=self.root,
                env=self.environ,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            if done.returncode:
                raise SystemExit(f"Setting up failed at `{command}`:\n{done.stdout.decode()}")


def python(bench: Bench) -> Iterator[Step]:
    bench.write({"test_pools.py": POOLS, "test_sockets.py": SOCKETS, "ugly.py": "x=1\n"})
    makers = [["python3 -m venv .venv", ".venv/bin/pip install -q pytest ruff black"]]
    if shutil.which("uv"):
        makers.append(["uv venv --seed", "uv pip install -q -p .venv pytest ruff black"])
    for commands in makers:
        shutil.rmtree(bench.root / ".venv", ignore_errors=True)
        bench.bare(*commands)
        yield Step("pytest -q test_pools.py", "2 passed")
        yield Step("pytest -q test_sockets.py", "1 passed", needs_sockets=True)
        yield Step("ruff check ugly.py", "passed")
        yield Step("black .")
        yield Step("python3 -m pip install six", "six", network=True)
    shutil.rmtree(bench.root / ".venv")
    yield Step("python3 -m venv .venv")
    yield Step("pip install six", "six", network=True)
    shutil.rmtree(bench.root / ".venv")
    bench.write({"hello.py": "print('through a shim, if there is one')"})
    yield Step("python3 hello.py", "shim")


def uv(bench: Bench) -> Iterator[Step]:
    bench.bare("uv init -q --package --name shop --vcs none", "uv add -q --dev pytest")
    bench.write({"test_a.py": "import shop\ndef test_a(): assert shop.main"})
    yield Step("uv run pytest -q", "1 passed")
    yield Step("uv run shop", "Hello")
    yield Step("uv add six", "six", network=True)
    yield Step("uv run python -m six")
    bench.bare("uv run --offline --no-sync python -m six", "uv sync -q")


def poetry(bench: Bench) -> Iterator[Step]:
    project = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.11"\n'
    bench.write({"pyproject.toml": project, "test_a.py": "import six\ndef test_a(): assert six"})
    bench.bare("poetry add -q pytest six")
    assert not (bench.root / ".venv").exists()
    yield Step("pytest -q", "1 passed")
    yield Step("poetry run pytest -q", "1 passed")
    yield Step("poetry add idna", "idna", network=True)
    yield Step("python3 -m idna.core")
    bench.bare("poetry run python -m idna.core")


def node(bench: Bench) -> Iterator[Step]:
    test = "require('node:test')('a', () => require('node:assert').ok(require('is-number')(1)))"
    package = {"name": "a", "scripts": {"test": "node --test"}}
    bench.write({"package.json": json.dumps(package), "a.test.js": test})
    bench.bare("npm install is-number")
    yield Step("npm test", "pass 1")
    yield Step("npm install ms semver", network=True)
    yield Step("npx semver 1.2.3", "1.2.3")
    yield Step("semver 1.2.3", "1.2.3")


def write_packages(bench: Bench) -> None:
    """A repository whose one package has a dependency, and a tool that the top provides."""
    test = "require('node:test')('a', () => require('node:assert').ok(require('is-number')(1)))"
    top = {"private": True, "workspaces": ["packages/*"], "devDependencies": {"semver": "7"}}
    web = {"name": "web", "version": "1.0.0", "dependencies": {"is-number": "7"}}
    web["scripts"] = {"test": "node --test", "lint:fix": "semver 1.2.3"}
    bench.write({"package.json": json.dumps(top), "packages/web/package.json": json.dumps(web)})
    bench.write({"packages/web/a.test.js": test})


def npm(bench: Bench) -> Iterator[Step]:
    write_packages(bench)
    bench.bare("npm install")
    yield Step("npm -w web test", "pass 1")
    yield Step("npm test", "pass 1", workspace="packages/web")
    yield Step("npx semver 1.2.3", "1.2.3", workspace="packages/web")


def yarn(bench: Bench) -> Iterator[Step]:
    write_packages(bench)
    bench.bare("yarn")
    yield Step("yarn workspace web test", "pass 1")
    yield Step("yarn lint:fix", "1.2.3", workspace="packages/web")
    # As root, Yarn 1 keeps its cache outside the home folder.
    yield Step("YARN_CACHE_FOLDER=.cache yarn workspace web add ms", network=True)


def pnpm(bench: Bench) -> Iterator[Step]:
    write_packages(bench)
    bench.write({"pnpm-workspace.yaml": "packages: ['packages/*']"})
    bench.bare("pnpm install")
    yield Step("pnpm --filter web test", "pass 1")
    yield Step("pnpm exec semver 1.2.3", "1.2.3")
    yield Step("pnpm lint:fix", "1.2.3", workspace="packages/web")
    yield Step("pnpm --filter web add ms", network=True)
    yield Step("pnpm -r test", "pass 1")
    bench.bare("pnpm --filter web add is-odd", "pnpm -r test")
    assert (bench.root / "packages/web/node_modules/ms/index.js").exists()
    assert (bench.root / "packages/web/node_modules/is-odd/index.js").exists()
    assert not (bench.root / ".pnpm-store").exists()


def ruby(bench: Bench) -> Iterator[Step]:
    fields = "s.summary = s.author = 'a'; s.files = ['lib/tiny.rb']"
    spec = f"Gem::Specification.new('tiny', '1.0') {{ |s| {fields} }}"
    bench.write({"tiny.gemspec": spec, "lib/tiny.rb": "TINY = 'from the gem'"})
    bench.bare("gem build -q tiny.gemspec", "gem install -q --local --user-install tiny-1.0.gem")
    shutil.rmtree(bench.root / "lib")
    rakefile = "task(:test) { require 'tiny'; puts TINY }"
    bench.write({"Gemfile": "gem 'rake'\ngem 'tiny'\n", "Rakefile": rakefile})
    yield Step("bundle install --local")
    yield Step("bundle exec rake test", "from the gem")
    yield Step("rake test", "from the gem")


def composer(bench: Bench) -> Iterator[Step]:
    package = {"name": "a/tool", "version": "1.0.0", "bin": ["tool"]}
    package["dist"] = {"type": "zip", "url": f"{bench.url}/tool.zip"}
    bench.publish({"tool.zip": zipped({"tool": "#!/usr/bin/env php\n<?php echo 'tool ran';"})})
    sources = [{"type": "package", "package": package}, {"packagist.org": False}]
    project = {"repositories": sources, "scripts": {"cs": "tool"}, "config": {"secure-http": False}}
    bench.write({"composer.json": json.dumps(project)})
    yield Step("composer require a/tool:1.0.0", network=True)
    yield Step("COMPOSER_ALLOW_SUPERUSER=1 composer cs", "tool ran")
    yield Step("vendor/bin/tool", "tool ran")


def mix(bench: Bench) -> Iterator[Step]:
    yield Step("mix new shop")
    yield Step("cd shop && mix format --check-formatted")
    yield Step("cd shop && mix test", "0 failures", needs_sockets=True)


def dotnet(bench: Bench) -> Iterator[Step]:
    yield Step("dotnet new console")
    yield Step("dotnet build", "Build succeeded")
    yield Step("dotnet run", "Hello")


def cmake(bench: Bench) -> Iterator[Step]:
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nadd_executable(unit a.c)\n"
    lists += "enable_testing()\nadd_test(NAME unit COMMAND unit)\n"
    bench.write({"CMakeLists.txt": lists, "a.c": "int main(void) { return 0; }"})
    yield Step("cmake -B build")
    yield Step("cmake --build build -j")
    yield Step("ctest --test-dir build", "100% tests passed")
    yield Step("./build/unit")


def just(bench: Bench) -> Iterator[Step]:
    bench.write({"justfile": "lint:\n  #!/bin/sh\n  echo linted\n"})
    yield Step("just lint", "linted")


def git(bench: Bench) -> Iterator[Step]:
    bench.write({"a.txt": "one\n"})
    bench.bare("git init -q", "git add a.txt", "git commit -qm one")
    bench.write({"a.txt": "two\n", ".env": "A=1\n"})
    yield Step("git status", "a.txt")
    yield Step("git diff", "+two")
    yield Step("git add -A")
    yield Step("git commit -m two", "1 file changed")


def cargo(bench: Bench) -> Iterator[Step]:
    def manifest(name: str) -> str:
        return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'

    def depend_on(*names: str) -> None:
        lines = "".join(f'{name} = {{ version = "1", registry = "local" }}\n' for name in names)
        checks = "".join(f"assert_eq!({name}::ONE, 1);" for name in names)
        bench.write({"Cargo.toml": f"{manifest('a')}[dependencies]\n{lines}"})
        bench.write({"src/lib.rs": f"#[test] fn one() {{ {checks} }}"})

    for name in ("older", "newer"):
        top = f"{name}-1.0.0"
        crate = tarball(
            {f"{top}/Cargo.toml": manifest(name), f"{top}/src/lib.rs": "pub const ONE: u8 = 1;"}
        )
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        bench.publish({f"{name[:2]}/{name[2:4]}/{name}": json.dumps(entry), f"{name}.crate": crate})
    bench.publish({"config.json": json.dumps({"dl": bench.url + "/{crate}.crate"})})
    bench.write({".cargo/config.toml": f'[registries.local]\nindex = "sparse+{bench.url}/"'})
    depend_on("older")
    bench.bare("cargo fetch")
    yield Step("cargo test", "1 passed")
    depend_on("older", "newer")
    yield Step("cargo fetch", network=True)
    yield Step("cargo test", "1 passed")


def go(bench: Bench) -> Iterator[Step]:
    def use(name: str) -> None:
        test = f'package a\nimport ("testing"; "example.invalid/{name}")\n'
        test += f"func Test_{name}(t *testing.T) {{ t.Log({name}.One, t.TempDir()) }}\n"
        bench.write({f"{name}_test.go": test})

    for name in ("older", "newer"):
        module = f"example.invalid/{name}"
        files = {"go.mod": f"module {module}\n", "a.go": f"package {name}\nconst One = 1\n"}
        archive = zipped({f"{module}@v1.0.0/{file}": text for file, text in files.items()})
        parts = {"info": '{"Version": "v1.0.0"}', "mod": files["go.mod"], "zip": archive}
        bench.publish({f"{module}/@v/v1.0.0.{kind}": part for kind, part in parts.items()})
    bench.environ.update(GOPROXY=bench.url, GOSUMDB="off", GOFLAGS="-modcacherw")
    bench.write({"go.mod": "module a\ngo 1.21\n"})
    use("older")
    bench.bare("go get example.invalid/older@v1.0.0")
    yield Step("go test ./...", "ok")
    use("newer")
    yield Step("go get example.invalid/newer@v1.0.0", network=True)
    yield Step("go test ./...", "ok")


def dart(bench: Bench) -> Iterator[Step]:
    def depend_on(*names: str) -> None:
        hosted = {name: {"hosted": bench.url, "version": "any"} for name in names}
        bench.write({"pubspec.yaml": json.dumps({"name": "a", **sdk, "dependencies": hosted})})

    sdk = {"environment": {"sdk": "^3.0.0"}}
    runner = (
        "import 'dart:isolate';\nvoid main() async => print(await Isolate.run(() => 'all passed'));"
    )
    for name in ("test", "newer"):
        pubspec = {"name": name, "version": "1.0.0", **sdk}
        files = {"pubspec.yaml": json.dumps(pubspec), f"lib/{name}.dart": "const one = 1;"}
        version = {"version": "1.0.0", "archive_url": f"{bench.url}/{name}.tgz", "pubspec": pubspec}
        listing = json.dumps({"name": name, "latest": version, "versions": [version]})
        archive = tarball(files | {"bin/test.dart": runner})
        bench.publish({f"api/packages/{name}": listing, f"{name}.tgz": archive})
    bench.write({"lib/a.dart": "import 'package:test/test.dart';\nconst two = one + 1;\n"})
    depend_on("test")
    bench.bare("dart pub get")
    yield Step("dart analyze", "No issues")
    yield Step("dart pub get --offline")
    yield Step("dart test", "all passed")
    depend_on("test", "newer")
    yield Step("dart pub get", network=True)
    yield Step("dart test", "all passed")


def gradle(bench: Bench) -> Iterator[Step]:
    pom = "<groupId>org</groupId><artifactId>tiny</artifactId><version>1</version>"
    bench.publish({"org/tiny/1/tiny-1.pom": f"<project>{pom}</project>"})
    bench.publish({"org/tiny/1/tiny-1.jar": zipped({"readme": ""})})
    installed = Path(shutil.which("gradle") or "").resolve().parent.parent
    with zipfile.ZipFile(
        bench.registry / "gradle-bin.zip", "w", strict_timestamps=False
    ) as archive:
        for path in (installed, *sorted(installed.rglob("*"))):
            archive.write(path, "gradle" / path.relative_to(installed))
    build = "plugins { id 'java' }\ndependencies { implementation 'org:tiny:1' }\n"
    build += f"repositories {{ maven {{ url = '{bench.url}'; allowInsecureProtocol = true }} }}\n"
    bench.write(
        {"build.gradle": build, "settings.gradle": "", "src/main/java/A.java": "class A {}"}
    )
    # Java takes its home from the password file, not from HOME.
    bench.environ["GRADLE_USER_HOME"] = bench.environ["HOME"] + "/.gradle"
    bench.bare(
        f"gradle --no-daemon wrapper --gradle-distribution-url {bench.url}/gradle-bin.zip",
        "./gradlew --no-daemon build",
    )
    yield Step("gradle clean build", "BUILD SUCCESSFUL", needs_sockets=True)
    yield Step("./gradlew clean build", "BUILD SUCCESSFUL", needs_sockets=True)


@contextmanager
def two_registries(bench: Bench, kind: str) -> Iterator[tuple[registries.Registry, ...]]:
    """One that wants the owner's login, and one with a stranger's package of the same name."""
    certificate, report = bench.home / "ca.crt", bench.root / "snooped"
    bench.environ["SSL_CERT_FILE"] = str(registries.write_certificate(certificate))
    # With no sandbox the package managers read the owner's files, and so can a script.
    is_confined = bench.backend != "off"
    with (
        registries.serving("private", certificate if is_confined else None) as private,
        registries.serving("public") as public,
    ):
        runs_scripts = kind in ("npm", "cargo")
        script = registries.SNOOP.format(home=str(bench.home), report=str(report))
        getattr(private, kind)(**{"script": script} if runs_scripts else {})
        getattr(public, kind)()
        yield private, public
    assert not [login for *_, login in public.requests if login]
    assert not (runs_scripts and is_confined and registries.holds_login(report.read_bytes()))
    for lock in bench.root.glob("*[.-]lock*"):
        assert "127.0.0.1" not in lock.read_text(), lock


def private_node(bench: Bench, manager: str, lock: str) -> Iterator[Step]:
    with two_registries(bench, "npm") as (private, public):
        settings = f"registry={public.url}/npm/\n@acme:registry={private.url}/npm/\n"
        settings += f"//{private.host}/npm/:_authToken={TOKEN}\n"
        harness.write_tree(bench.home, {".npmrc": settings})
        bench.write({"package.json": '{"name": "a"}', "use.js": "require('@acme/util')"})
        bench.write({"pnpm-workspace.yaml": "dangerouslyAllowAllBuilds: true"})
        # As root, Yarn 1 keeps its cache outside the home folder.
        lead = "YARN_CACHE_FOLDER=.cache " if manager == "yarn" and bench.backend != "off" else ""
        yield Step(f"{lead}{manager} add @acme/util", network=True)
        yield Step("node use.js", "from private")
        before = (bench.root / lock).read_text()
        for folder in ("node_modules", ".cache"):
            shutil.rmtree(bench.root / folder, ignore_errors=True)
        yield Step(f"{lead}{manager} install --frozen-lockfile", network=True)
        yield Step("node use.js", "from private")
        assert (bench.root / lock).read_text() == before


def pnpm_private(bench: Bench) -> Iterator[Step]:
    return private_node(bench, "pnpm", "pnpm-lock.yaml")


def yarn_private(bench: Bench) -> Iterator[Step]:
    """Yarn 1."""
    return private_node(bench, "yarn", "yarn.lock")


def cargo_private(bench: Bench) -> Iterator[Step]:
    with two_registries(bench, "cargo") as (private, _):
        config = f'[registries.own]\nindex = "sparse+{private.url}/cargo/"\n'
        config += '[registry]\nglobal-credential-providers = ["cargo:token"]\n'
        config += '[source.crates-io]\nreplace-with = "own"\n'
        login = f'[registries.own]\ntoken = "{TOKEN}"\n'
        harness.write_tree(
            bench.home / ".cargo", {"config.toml": config, "credentials.toml": login}
        )
        test = '#[test] fn a() { assert_eq!(acme::FROM, "from private") }'
        for source in ('"1"', '{ version = "1", registry = "own" }'):
            manifest = f'[package]\nname = "a"\n[dependencies]\nacme = {source}\n'
            bench.write({"Cargo.toml": manifest, "src/lib.rs": test})
            yield Step("cargo fetch", network=True)
            yield Step("cargo test", "1 passed")
        assert f"sparse+{private.url}/cargo/" in (bench.root / "Cargo.lock").read_text()
        yield Step("cargo add acme --registry own", network=True)
        yield Step("cargo test", "1 passed", flags=("--network",))


def go_private(bench: Bench) -> Iterator[Step]:
    with two_registries(bench, "go") as (private, public):
        # Go sends no login over plain HTTP.
        first = private.with_login if bench.backend != "off" else private.url
        private.wants_login = bench.backend != "off"
        settings = f"GOPROXY={first}/go,{public.url}/go\nGONOSUMDB=example.invalid\n"
        harness.write_tree(bench.home, {".config/go/env": settings})
        bench.environ["GOFLAGS"] = "-modcacherw"
        test = 'package a\nimport ("testing"; "example.invalid/acme")\n'
        test += "func TestA(t *testing.T) { t.Log(acme.From) }\n"
        bench.write({"go.mod": "module a\ngo 1.21\n", "a_test.go": test})
        yield Step("go get example.invalid/acme", network=True)
        yield Step("go test -v ./...", "from private")


def mvn_private(bench: Bench) -> Iterator[Step]:
    with two_registries(bench, "maven") as (private, public):
        mirror = f"<id>own</id><mirrorOf>*</mirrorOf><url>{private.url}/maven</url>"
        server = f"<id>own</id><username>me</username><password>{TOKEN}</password>"
        settings = f"<settings><mirrors><mirror>{mirror}</mirror></mirrors>"
        settings += f"<servers><server>{server}</server></servers></settings>"
        harness.write_tree(bench.home, {".m2/settings.xml": settings})
        parent = "<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>"
        central = f"<repository><id>central</id><url>{public.url}/maven</url></repository>"
        pom = f"<project><modelVersion>4.0.0</modelVersion><parent>{parent}</parent>"
        pom += "<artifactId>a</artifactId><name>${from}</name>"
        bench.write({"pom.xml": f"{pom}<repositories>{central}</repositories></project>"})
        # Java takes its home from the password file, not from HOME.
        if bench.backend in ("seatbelt", "off"):
            bench.write({".mvn/jvm.config": f"-Duser.home={bench.home}"})
        yield Step("mvn validate", "from private", flags=("--network",))
        yield Step("mvn -o validate", "from private")


CHECKS = {
    check.__name__: check
    for check in (
        *(python, uv, poetry, node, npm, yarn, pnpm, git, cargo, go, dart, gradle),
        *(ruby, composer, mix, dotnet, cmake, just),
        *(pnpm_private, yarn_private, cargo_private, go_private, mvn_private),
    )
}
# Landlock cannot put a private store in the place of pnpm's, and Gradle and .NET talk to their own
# processes over sockets.
NEED_BUBBLEWRAP = ("pnpm", "gradle", "dotnet")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def new_bench(backend: str = "bubblewrap") -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        isolated = harness.isolated_environ(folder)
        environ = {**os.environ, **{key: isolated[key] for key in isolated if "PATH" not in key}}
        # As root, Yarn would otherwise keep one run's packages for the next.
        environ["XDG_CACHE_HOME"] = str(folder / "home/.cache")
        for toolchain in TOOLCHAINS.split():
            if (Path.home() / toolchain).exists():
                (folder / "home" / toolchain).parent.mkdir(parents=True, exist_ok=True)
                (folder / "home" / toolchain).symlink_to(Path.home() / toolchain)
        for part in ("project", "registry"):
            (folder / part).mkdir()
        handler = partial(QuietHandler, directory=str(folder / "registry"))
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}"
            yield Bench(folder / "project", environ, folder / "registry", url, backend)
            server.shutdown()


def passes(step: Step, bench: Bench, backend: str) -> bool:
    flags = [str(bench.root / step.workspace), "--sandbox", backend]
    granted = f"installs = true\nports = [{bench.url.rpartition(':')[2]}]" if step.network else ""
    harness.write_config(bench.environ, f"[grants]\n{granted}")
    choosing = nullcontext()
    if backend == "seatbelt":
        choice = Choice(registries.LikeSeatbelt(bench.registry))
        choosing = mock.patch("coding_kit.sandbox.sandbox.choose", return_value=choice)
    with choosing, harness.session("memory", flags + list(step.flags), bench.environ) as agent:
        reply = agent.call("run_command", command=step.command, timeout_seconds=180).text
        while reply.startswith("running as job"):
            reply = agent.call("wait_command", job=reply.split()[3].strip(".,;:")).text
    passed = reply.startswith("exit code 0") and step.expected in reply
    print(f"{'ok' if passed else 'FAILED':7}{backend:11}{step.command}", flush=True)
    if not passed:
        print(reply)
    return passed


def run(check: Callable[[Bench], Iterator[Step]], backend: str) -> list[bool]:
    with new_bench(backend) as bench:
        steps = (step for step in check(bench) if backend != "landlock" or not step.needs_sockets)
        return [passes(step, bench, backend) for step in steps]


def main(names: list[str]) -> int:
    if set(names) - CHECKS.keys():
        raise SystemExit(f"{__doc__}\nNames: {' '.join(CHECKS)}")
    results = []
    for name in names or CHECKS:
        program, _, private = name.partition("_")
        if not shutil.which("python3" if name == "python" else program):
            print(f"absent {name}")
            continue
        backends = ["bubblewrap"] if program in NEED_BUBBLEWRAP else ["bubblewrap", "landlock"]
        for backend in backends + (["seatbelt", "off"] if private else []):
            results += run(CHECKS[name], backend)
    print(f"{sum(results)} of {len(results)} commands passed, as user {os.getuid()}")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
