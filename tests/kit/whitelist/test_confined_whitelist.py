"""The wide list, which holds where the sandbox works, and the grant that lifts each refusal."""

import shlex
import sys

import pytest

import mcp_coding_agent as server
from coding_kit import grants
from coding_kit.sandbox.backend_choice import Choice
from coding_kit.sandbox.seatbelt import Seatbelt
from tests.command_support import fake_program
from tests.harness import (
    SCRIPTS,
    isolated_environ,
    need,
    open_parts,
    open_workspace,
    put_on_path,
    write_tree,
)


@pytest.fixture(scope="module", autouse=True)
def sandbox():
    """Nothing runs here, so off Linux a backend need only be chosen, and need not work."""

    def choose(project, *_):
        return Choice(None if project.settings.sandbox_mode == "off" else Seatbelt(server.MACOS))

    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":
            need("bwrap")
        else:
            patch.setattr("coding_kit.sandbox.sandbox.choose", choose)
        yield


class Judge:
    def __init__(self, folder):
        self.root, self.environ = folder / "project", isolated_environ(folder)
        files = ("a.py", "a.js", ".env", "deploy/a.js", ".venv/pyvenv.cfg", "web/package.json")
        write_tree(self.root, dict.fromkeys(files, ""))
        for name in (f".venv/{SCRIPTS}/frob", "node_modules/.bin/cdk", "vendor/bin/behat"):
            fake_program(self.root / name, name)
        write_tree(self.root, {"node_modules/@scope/tool/package.json": ""})
        for name in ("vercel", "knip", "vitest"):
            fake_program(self.root / "node_modules/.bin" / name, name)
        for name in ("docker", "npx", "bundle", "unlisted", "bash", "id", "cat"):
            fake_program(folder / "home/.local/bin" / name, name)
        put_on_path(self.environ, folder / "home/.local/bin")
        self.parts = open_parts(self.root, self.environ)

    def verdict(self, command):
        return server._check_command(self.parts, command, self.root)

    def refusal(self, command):
        with pytest.raises(server.Refusal) as refused:
            self.verdict(command)
        return refused.value


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return Judge(tmp_path_factory.mktemp("wide").resolve())


EVERYDAY = """
python3 -m venv .venv
python -m shop --port 8000
python3.12 -m pytest -q
python3 -m pip list
python3 -m tox -e py312
.venv/bin/mypy --strict .
.venv/bin/python a.py
frob --check
uv run pytest -q
uv run --group lint --frozen mypy .
uv --directory web run python -m shop
uv run a.py
uv run --link-mode copy pytest -q
mise x node@20 -- npm test
uv run --frozen a.py test
npx -y knip test
python3 ./deploy/a.js
bun run src/publisher.js
npm run dev:publisher
npm run typecheck:deploy
npm config get registry
dotnet nuget list source
curl -sSo out.json http://localhost:3000/a
curl -s http://localhost:3000 -A Mozilla/5.0 --connect-timeout 0.5
uv run shop-admin migrate
uv sync --offline
poetry run pytest
hatch run test:cov
pre-commit run --all-files
npx tsc --noEmit
npx -y knip
npx @scope/tool check
npm exec -- vitest run
npm --silent test
npm -w web run build
npm start
npm init -y
pnpm lint:fix
pnpm --filter web test
pnpm -r build
pnpm --filter web exec vitest run
pnpm playwright test -g login
pnpm test deploy
yarn workspace web typecheck
yarn ci
bun test
node --run test
node --env-file=.env.example --loader ts-node/esm a.js
cdk synth
knip ./deploy
prettier --check deploy
go run ./cmd/shop
go generate ./...
go mod tidy
go -C web test ./...
golangci-lint run
cargo run --bin shop -- check
cargo +nightly fmt
cargo nextest run
cargo xtask codegen
./gradlew :app:bootRun
./mvnw spring-boot:run
mvn -q install
dotnet test -c Release
dotnet csharpier check .
bundle exec rspec spec/a_spec.rb
bundle exec rake db:migrate
bin/rails test -n /adds_up/
vendor/bin/behat
behat
composer analyse
php artisan test
swift test --filter Cart
mix test
cmake --build build -j
ctest --test-dir build
build/tests/unit --gtest_filter=Cart.*
bazel test //shop/...
make docs "CFLAGS=-O2 -g"
make release
make test-deploy
just lint
task generate
mise run lint
./scripts/check.sh --fast
dart run build_runner build
dart pub get --offline
flutter create app
chmod +x scripts/check.sh
curl -sS -X POST http://localhost:5173/api/items
curl http://0.0.0.0:8000/
cargo -V
bun -e 'deploy()'
ruby -ne 1
php -rx
hatch env run -- python -c 1
npx cat a.py
npm root
npm --any-flag test
uv tree --outdated
uv run --any-flag pytest
uv run --help
node --any-flag a.js -p 3000
node --title shop a.js
python3 -S a.py
go version -m a.py
poetry env use 3.12
pytest -k deploy
pytest deploy
cargo test publish
npm test -- deploy
npm why dockerode
pnpm --filter docker-utils build
gradle test --tests DeployTest
git log --grep deploy
"""

# With the grant that lifts it, if there is one.
REFUSED = """
uv run --link-mode copy bash a.sh => No shell runs
uv run --link-mode copy --with rich a.py => downloads nothing
uv run -wrich a.py => downloads nothing
npx --registry http://localhost:1 npm publish => publishes => command "npm publish"
mise x node@20 -- npm publish => publishes => command "npm publish"
mise x -c ls => downloads nothing
npm exe -c ls => downloads nothing
npx knip login => not allowed => command "knip login"
flutter packages pub publish => not allowed => command "flutter packages pub"
poetry config pypi-token.pypi a => not allowed => command "poetry config pypi-token.pypi"
curl myhost => not allowed => command "curl myhost"
npm --legacy-peer-deps install => needs the network => installs
bundle --jobs 4 => needs the network => installs
npm publish => publishes => command "npm publish"
pnpm --filter web publish => publishes => command "pnpm publish"
pnpm docs:deploy => publishes => command "pnpm docs:deploy"
pnpm cdk deploy => publishes => command "pnpm cdk deploy"
pnpm dlx frob => not allowed => command "pnpm dlx"
npm login => not allowed => command "npm login"
just deploy => publishes => command "just deploy"
make test docker-up => publishes => command "make docker-up"
cargo publish => publishes => command "cargo publish"
cargo install frob => not allowed => command "cargo install"
./mvnw deploy => publishes => command "mvn deploy"
./gradlew :lib:publish => publishes => command "./gradlew publish"
bundle exec rake release => not allowed => command "rake release"
dart pub publish => publishes => command "dart pub publish"
flutter run => not allowed => command "flutter run"
uv publish => publishes => command "uv publish"
python3 -m twine upload => publishes => command "python3 -m twine"
docker compose up => containers => command "docker compose"
vercel => publishes => command vercel
npx cdk deploy => publishes => command "cdk deploy"
./scripts/deploy.sh => publishes => command ./scripts/deploy.sh
unlisted --all => nor installed in the project => command unlisted
nonesuch --all => no grant would help
nonesuch-deploy => no grant would help
uv run id => nor installed in the project => command id
npm install => needs the network => installs
yarn => needs the network => installs
pnpm --filter web add ms => needs the network => installs
uv sync => needs the network => installs
.venv/bin/pip install six => needs the network => installs
python3 -m pip install six => needs the network => installs
dotnet restore => needs the network => installs
mvn dependency:go-offline => needs the network => installs
pnpm run deploy => publishes => command "pnpm run deploy"
npm run deploy => publishes => command "npm run deploy"
npm --prefix web publish => publishes => command "npm publish"
npm --any-flag web publish => publishes => command "npm publish"
yarn workspace web deploy => publishes => command "yarn deploy"
node --run deploy => publishes => command "node --run deploy"
uv run twine upload => publishes => command twine
flutter -d chrome run => not allowed => command "flutter run"
sudo make test => The owner can run it
git push => whole argument
uv run git push => whole argument
make exec => whole argument
bundle exec exec => whole argument
bundle list exec => whole argument
npx xargs cat => A wildcard
uv run --with rich a.py => downloads nothing
npx -p frob frob => downloads nothing
npx -y absent@2 => would download => installs
uvx ruff => It downloads a program
just -c ls => inline code
bun --any-flag publish -p => publishes => command "bun publish"
make --eval=x => inline code
uv run bash a.sh => No shell runs
rm -r web => delete_directory does that job
/bin/cat a.py => Named without its path
/usr/bin/make => Named without its path
../other/run.sh => not an allowed program => command ../other/run.sh
frob ../other => outside
uv --directory ../other run pytest => outside
pnpm -C ../other test => outside
uv run pytest /etc/passwd => outside => read /etc/passwd
node --env-file=.env a.js => hidden => show ./.env
frob .env => hidden => show ./.env
mcp-coding-agent allow installs => Only the owner
uv run .venv/bin/mcp-coding-agent allow installs => Only the owner
python3 -m coding_apps.cli allow installs => Only the owner
"""
if sys.platform == "win32":
    REFUSED = REFUSED.replace("/etc/passwd", "C:/windows/win.ini")
ROWS = [[*row.split(" => "), ""][:3] for row in REFUSED.strip().split("\n")]


@pytest.mark.parametrize("command", EVERYDAY.strip().split("\n"))
def test_everyday_commands_are_accepted(judge, command):
    assert judge.verdict(command).argv == shlex.split(command)


@pytest.mark.parametrize(("command", "cause", "grant"), ROWS)
def test_a_refusal_names_its_cause_and_its_grant(judge, command, cause, grant):
    refusal = judge.refusal(command)
    assert cause in str(refusal.reason)
    assert str(refusal.wanted or "") == grant


def lifted(folder, command, *flags):
    """Grant what the refusal offers, and give the argument list that is then accepted."""
    judge = Judge(folder)
    with pytest.raises(server.Refusal) as refused:
        server.validate_command(command, open_workspace(judge.root, judge.environ, *flags))
    grants.grant(judge.parts.workspace, refused.value.wanted)
    ws = open_workspace(judge.root, judge.environ, *flags)
    return server.validate_command(command, ws), refused.value, ws


@pytest.mark.parametrize("command", [command for command, _, grant in ROWS if grant])
def test_the_offered_grant_lifts_the_refusal(tmp_path, command):
    assert lifted(tmp_path, command)[0] == shlex.split(command)


@pytest.mark.parametrize(
    ("command", "still_refused"),
    [
        ("just deploy", "just publish"),
        ("docker compose up", "docker run x"),
        ("npx cdk deploy", "npx cdk publish"),
        ("npm run deploy", "npm run publish"),
        ("make docker-up", "make docker-up deploy"),
        ("npm install", "npm publish"),
        ("npm install", "npm install -g x"),
    ],
)
def test_a_grant_opens_only_what_it_names(tmp_path, command, still_refused):
    with pytest.raises(server.Refusal):
        server.validate_command(still_refused, lifted(tmp_path, command)[2])


@pytest.mark.parametrize(
    ("command", "grant"),
    [
        ("npx tsc --noEmit", "npx tsc"),
        ("bundle exec rspec", "bundle exec rspec"),
        ("cargo run", "cargo run"),
        ("pnpm --filter web test", "pnpm --filter web"),
        ("python3 -m shop", "python3 -m shop"),
        ("./scripts/check.sh", "./scripts/check.sh"),
    ],
)
def test_with_no_sandbox_a_refusal_says_that_this_is_why(tmp_path, command, grant):
    argv, refusal, _ = lifted(tmp_path, command, "--sandbox", "off")
    assert argv == shlex.split(command)
    assert str(refusal.reason).startswith("Commands run with no sandbox here")
    assert refusal.wanted.value == grant


def test_what_no_sandbox_would_allow_is_not_blamed_on_the_lack_of_one(judge):
    ws = open_workspace(judge.root, judge.environ, "--sandbox", "off")
    with pytest.raises(server.Refusal) as refused:
        server.validate_command("npm publish", ws)
    assert "sandbox" not in str(refused.value)


def test_windows_spellings_name_the_same_program(judge):
    assert judge.verdict("npm.cmd run lint").argv == ["npm", "run", "lint"]
    assert "publishes" in str(judge.refusal("npm.CMD publish"))


@pytest.mark.parametrize(
    ("command", "installs"),
    [
        ("go mod tidy", True),
        ("gradle dependencies", True),
        ("gradle dependencies test", False),
        ("pnpm --reporter install run x", False),
        ("make install", False),
        ("./pip install", False),
        ("python3 -m npm install", False),
        ("yarn --any-flag", False),
        ("yarn workspaces run install", False),
        ("npm --any-flag install --offline", False),
    ],
)
def test_only_a_package_managers_own_install_counts_as_one(judge, command, installs):
    assert judge.verdict(command).installs == installs


@pytest.mark.parametrize("command", ["pnpm --any-flag install run x", "pip --isolated install six"])
def test_what_may_or_may_not_be_an_install_is_refused(judge, command):
    assert judge.refusal(command).reason.kind == "whitelist.unclear_install"


def test_the_strictest_rule_wins(judge):
    assert judge.refusal("npm install -g x").reason.kind == "whitelist.option"
    assert judge.refusal("npm --any-flag publish exec tsc").reason.kind == "whitelist.outward"


def test_granting_one_word_of_the_projects_program_leaves_its_others_open(tmp_path):
    assert server.validate_command("cdk synth", lifted(tmp_path, "cdk deploy")[2])
