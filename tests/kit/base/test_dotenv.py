import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base import dotenv
from coding_kit.base.secret_settings import is_plain, named_secrets, secret_parts
from mcp_coding_agent import SECRETS

RANDOM = "q7Zr2Lm9Xw4Tb8Kd3Vn6"


def pairs(content):
    return [(each.name, each.value) for each in dotenv.parse(content)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("A=1\r\nexport B = two words # note\rC:  3", [("A", "1"), ("B", "two words"), ("C", "3")]),
        (
            "A='x # y' # z\nB=\"1\\n2\"\nC=a#b\nD=",
            [("A", "x # y"), ("B", "1\n2"), ("C", "a#b"), ("D", "")],
        ),
        ('A="one\nB=2"\nC=`x\ny`', [("A", "one\nB=2"), ("C", "x\ny")]),
        ("# A=1\nno setting\nB= # none", [("B", "")]),
        (f"K=-----BEGIN X-----\n{RANDOM}\nZm8=\n-----END X-----", [("K", "-----BEGIN X-----")]),
        (f"{RANDOM}==\n", []),
    ],
)
def test_spellings(content, expected):
    assert pairs(content) == expected


@given(st.text("AB=\"'`#\\ \n$x:", max_size=40))
def test_a_settings_spelling_means_the_same_by_itself(content):
    for each in dotenv.parse(content):
        assert dotenv.parse(each.spelling + "\n")[0] == each


@pytest.mark.parametrize(
    "line",
    """
    PORT=4000 DEBUG=true USE_TOKEN=false API_KEY= VITE_API_URL=/api APP_NAME=Shop LOG_LEVEL=debug
    DB_HOST=db.internal DB_USER=postgres DATABASE_URL=sqlite:///db.sqlite3 THEME=dark RETRIES=3
    REDIS_URL=redis://localhost:6379/0 NEXTAUTH_URL=http://localhost:3000 UPLOADS=./var/uploads
    ALLOWED_HOSTS=localhost,127.0.0.1 AWS_REGION=eu-west-1 MODEL=gpt-4o-mini MAX_TOKENS=4096
    ACCESS_TOKEN_EXPIRE_MINUTES=30 JWT_ALGORITHM=HS256 SESSION_DRIVER=file TLS_KEY_PATH=certs/a.key
    DJANGO_SETTINGS_MODULE=shop.settings.dev SUPPORT=help@example.test BASE=${HOST}/api
    API_URL=https://a1b2c3d4e5.execute-api.example.test/prod PRISMA=file:./dev.db DB_NAME=e2etests
    UPLOADS=uploads/ FLASK_APP=app:create_app PYTHONPATH=src:tests MAX_UPLOAD=10485760 OFFSET=-1
    SEED=42 JWT_EXPIRE=30d VITE_PASSWORD_MIN_LENGTH=8 DEBUG=app:* RUST_LOG=info,sqlx=warn
    AUTH_GUARD=web SORT_KEY=created_at COLOUR=#ff6600 EMBEDDINGS=text-embedding-3-small
    GOOGLE_APPLICATION_CREDENTIALS=./service-account.json PAGE=http://localhost:3000/@me
    NEXT_PUBLIC_ANON_KEY=q7Zr2Lm9Xw4Tb8Kd3Vn6 VITE_DSN=https://0a1b2c3d4e5f@o1.example.test/2
    """.split(),
)
def test_plain(line):
    assert is_plain(*line.split("=", 1), SECRETS.public_prefixes)


@pytest.mark.parametrize(
    "line",
    [
        *"""
        DB_PASSWORD=postgres PASSWORD_DB=tulip apiKey=abc PIN=1234 AUTH_HEADER=tulip FOO=hunter22
        DATABASE_URL=postgres://app:app@db/app DSN=app:tulip@tcp(db)/app X=a!b$c FOO=admin:tulip
        CONNECTION=Server=db;Password=tulip API_URL=https://example.test/?key=tulip
        DB=postgres://app:u7Kq/3xPz+9A@db/app DBPASS=tulip SMTP_PSW=tulip FOO=Winter.2024
        VITE_CLIENT_SECRET=tulip UPSTREAM=correct-horse-battery-staple
        """.split(),
        f"ANYTHING={RANDOM}",
        f"HOOK_URL=https://example.test/hooks/{RANDOM}",
        f"VITE_OPENAI=sk-{RANDOM * 2}",
        "WALLET=tulip anchor river copper window ladder planet",
    ],
)
def test_secret_or_in_doubt(line):
    assert not is_plain(*line.split("=", 1), SECRETS.public_prefixes)


def test_of_an_address_only_the_login_is_secret():
    url = "postgres://app:tu%40lip7@ep-9f3a7c1e5b2d.example.test/app"
    assert {each.value for each in secret_parts("DATABASE_URL", url)} == {"tu%40lip7", "tu@lip7"}


@pytest.mark.parametrize(
    "content",
    [
        "//registry.example.test/:_authToken=tulip-4711",
        'npmAuthToken: "tulip-4711"',
        '{"password": "tulip-4711", "user": "a"}',
        "<password>tulip-4711</password>",
        '<add key="ClearTextPassword" value="tulip-4711" />',
        "define('DB_PASSWORD', 'tulip-4711');",
        "machine example.test login a password tulip-4711",
        "machine example.test password tulip-4711 login a",
        "export API_KEY=tulip-4711 # mine",
        "password\ttulip-4711",
        "localhost:5432:*:app:tulip-4711",
        '{"Default": "Server=db;User Id=a;Password=tulip-4711;"}',
        "index-url = https://a:tulip-4711@example.test/simple",
    ],
)
def test_a_login_is_found_in_any_format(content):
    assert {each.value for each in named_secrets(content)} == {"tulip-4711"}


def test_types_names_and_references_in_source_are_no_logins():
    content = """
        let key: Uint8Array;
        const secret = process.env.S3_SECRET;
        SECRET = os.environ["S"]
        const options = { key: "user_settings", token: "${TOKEN_2}", password: "tulip-4711" }
    """
    assert [each.value for each in named_secrets(content, is_source=True)] == ["tulip-4711"]
