"""The imports of JavaScript, TypeScript and style sheets after a move."""

import json

import pytest
from inline_snapshot import snapshot

from tests.harness import write_tree
from tests.kit.moves.support import changed_by, move

CONFIG = (
    '{"compilerOptions": {"paths": {"@app/*": ["./src/*"], /* c */ "cart": ["./src/cart.ts"],}}}'
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ts", 'import { a,\r\n  b } from "./%s";\r\n'),
        ("a.ts", "export * from './%s.js'\nexport type { T } from './%s.ts'\n"),
        ("a.js", "import './%s'; const a = require('./%s'), b = import(/* c */ `./%s`)\n"),
        ("a.ts", "vi.mock('./%s', () => vi.importActual<typeof import('./%s')>('./%s'))\n"),
        ("a.js", "jest.mock('./%s'); jest.requireActual('./%s'); require.resolve('./%s')\n"),
        ("a.ts", "new Worker(new URL('./%s.ts', import.meta.url)); import w from './%s?worker'\n"),
        ("a.js", "/** @type {import('./%s').T} */\n/// <reference path='./%s.ts' />\n"),
        ("a.ts", "import a from '@app/%s'\ndeclare module './%s' {}\n"),
        ("a.tsx", "x = /['`]/; y = <p>it's</p>\nz = '/*'; import('./%s') // */\n"),
        (
            "a.ts",
            "// import './cart'\nx = `import './cart'`; y = \"from './cart'\"; import './%s'\n",
        ),
        ("a.vue", "<p>it's `</p>\n<script setup lang=\"ts\">\nimport a from './%s'\n</script>\n"),
        ("a.svelte", "<script>import a from './%s'</script>"),
        ("a.astro", "---\nimport a from './%s'\n---\n<p/>\n"),
        ("a.html", '<script type="module" src="/%s.ts"></script>\n'),
    ],
)
def test_each_form_of_import(agent, root, name, text):
    files = {"tsconfig.json": CONFIG, "src/cart.ts": "", f"src/{name}": text.replace("%s", "cart")}
    changed = changed_by(agent, root, files, "src/cart.ts", "src/shop/basket.ts")
    assert changed == {f"src/{name}": text.replace("%s", "shop/basket")}


def imports(*specifiers):
    return "".join(f"import '{each}'\n" for each in specifiers)


def package(name, **fields):
    return json.dumps({"name": name, **fields})


@pytest.mark.parametrize(
    ("files", "source", "destination", "changed"),
    [
        pytest.param(
            {"a.ts": imports("./b", "./a.css", "./built/c", "react") + "import(`./tr/${x}.json`)"}
            | {"b.tsx": "", "a.css": ""},
            "a.ts",
            "x/a.ts",
            {
                "x/a.ts": imports("../b", "../a.css", "../built/c", "react")
                + "import(`../tr/${x}.json`)"
            },
            id="its own imports",
        ),
        pytest.param(
            {"ui/index.ts": "", "ui/b.ts": imports("."), "ui/c/d.ts": imports("../")}
            | {"a.ts": imports("./ui", "./ui/index.js")},
            "ui/index.ts",
            "ui/all.ts",
            {
                "a.ts": imports("./ui/all", "./ui/all.js"),
                "ui/b.ts": imports("./all"),
                "ui/c/d.ts": imports("../all"),
            },
            id="an index",
        ),
        pytest.param(
            {"ui.ts": "", "a.ts": imports("./ui", "./ui.js")},
            "ui.ts",
            "ui/index.ts",
            {"a.ts": imports("./ui", "./ui/index.js")},
            id="a file becomes an index",
        ),
        pytest.param(
            {
                "ui/index.ts": imports("./b", "../a"),
                "ui/b.ts": "",
                "a.ts": imports("./ui", "./ui/b"),
            },
            "ui",
            "x/kit",
            {"x/kit/index.ts": imports("./b", "../../a"), "a.ts": imports("./x/kit", "./x/kit/b")},
            id="a folder",
        ),
        pytest.param(
            {"b.js": "", "a.ts": imports("./b", "./b.js")}, "b.js", "b.ts", {}, id="to TypeScript"
        ),
        pytest.param(
            {"base.json": '{"compilerOptions": {"baseUrl": "src"}}', "src/lib/b.ts": ""}
            | {"tsconfig.app.json": '{"extends": ["./base"]}', "src/a.ts": imports("lib/b")},
            "src/lib/b.ts",
            "src/b.ts",
            {"src/a.ts": imports("b")},
            id="an inherited baseUrl",
        ),
        pytest.param(
            {"tsconfig.json": CONFIG, "src/b.ts": "", "src/a.ts": imports("@app/b")},
            "src/b.ts",
            "lib/b.ts",
            {"src/a.ts": imports("../lib/b")},
            id="out of an alias's reach",
        ),
        pytest.param(
            {"package.json": package("app", imports={"#lib/*": "./src/lib/*.js"})}
            | {"src/lib/b.js": "", "src/a.js": imports("@/lib/b", "$lib/b.js", "#lib/b")},
            "src/lib/b.js",
            "src/lib/c.js",
            {"src/a.js": imports("@/lib/c", "$lib/c.js", "#lib/c")},
            id="aliases with no tsconfig",
        ),
        pytest.param(
            {"ui/package.json": package("@acme/ui", exports={"./*": {"import": "./dist/*.js"}})}
            | {
                "web/package.json": package("web"),
                "web/a.ts": imports("@acme/ui/b"),
                "ui/src/b.ts": "",
            },
            "ui/src/b.ts",
            "ui/src/forms/b.ts",
            {"web/a.ts": imports("@acme/ui/forms/b")},
            id="a workspace package",
        ),
        pytest.param(
            {"ui/package.json": package("@acme/ui"), "ui/c.ts": "", "web/package.json": "{}"}
            | {"web/a.ts": imports("./b"), "web/b.ts": imports("@acme/ui/c")},
            "web/b.ts",
            "ui/b.ts",
            {"web/a.ts": imports("@acme/ui/b")},
            id="into another package",
        ),
        pytest.param(
            {"ui/package.json": package("ui"), "ui/tsconfig.json": CONFIG, "ui/src/b.ts": ""}
            | {"ui/src/a.ts": imports("@app/b"), "a.ts": imports("ui/src/b")},
            "ui",
            "packages/ui",
            {},
            id="a package with its configs",
        ),
        pytest.param(
            {"package.json": package("app"), "tsconfig.json": CONFIG.replace("@app", "@")}
            | {"src/lib/b.ts": "", "src/a.ts": imports("@/lib/b")},
            "src/lib",
            "lib",
            {"src/a.ts": imports("../lib/b")},
            id="no alias is made up",
        ),
        pytest.param(
            {"a/+page.ts": imports("./$types", "../b"), "b.ts": ""},
            "a/+page.ts",
            "a/c/+page.ts",
            {"a/c/+page.ts": imports("./$types", "../../b")},
            id="a route's generated types",
        ),
        pytest.param(
            {"logo.png": b"\0", "a.ts": imports("./logo.png?url"), "a.css": "a{b:url(logo.png#x)}"}
            | {"a.vue": '<img src="./logo.png"><style>a{b:url("./logo.png")}</style>'},
            "logo.png",
            "img/logo.png",
            {
                "a.ts": imports("./img/logo.png?url"),
                "a.css": "a{b:url(img/logo.png#x)}",
                "a.vue": '<img src="./img/logo.png"><style>a{b:url("./img/logo.png")}</style>',
            },
            id="an asset",
        ),
        pytest.param(
            {"_colors.scss": "", "a.scss": '@use "colors";\n@use "sass:math";\n'},
            "_colors.scss",
            "base/_colors.scss",
            {"a.scss": '@use "base/colors";\n@use "sass:math";\n'},
            id="a partial",
        ),
        pytest.param(
            {"tsconfig.json": '{"extends": "./tsconfig", "compilerOptions": {"paths": [1]}}'}
            | {"package.json": '{"name": "a", "exports": [null, 1]', "jsconfig.json": "[]"}
            | {"a.ts": imports("./b"), "b.ts": ""},
            "b.ts",
            "c.ts",
            {"a.ts": imports("./c")},
            id="broken configs",
        ),
    ],
)
def test_layouts(agent, root, files, source, destination, changed):
    assert changed_by(agent, root, files, source, destination) == changed


def test_a_name_that_a_config_gives_stays_and_the_config_is_listed(agent, root):
    files = {"tsconfig.json": CONFIG, "src/cart.ts": "", "src/a.ts": imports("cart")}
    files |= {"ui/package.json": '{"main": "../src/cart.ts"}', "ui/a.js": "require('.')"}
    write_tree(root, files | {"vite.config.js": "input: resolve(__dirname, 'src/cart.ts')\n"})
    assert move(agent, "src/cart.ts", "src/basket.ts") == snapshot("""\
Moved src/cart.ts to src/basket.ts (change c1).
"cart" in tsconfig.json names the old place, which breaks 1 file: src/a.ts
"main" in ui/package.json names the old place, which breaks 1 file: ui/a.js
Text that may still mean the old place, left as it is, 3 lines in 3 files:
vite.config.js
1|input: resolve(__dirname, 'src/cart.ts')
tsconfig.json
1|{"compilerOptions": {"paths": {"@app/*": ["./src/*"], /* c */ "cart": ["./src/cart.ts"],}}}
ui/package.json
1|{"main": "../src/cart.ts"}\
""")


def test_an_alias_that_only_a_bundler_knows_is_not_guessed_at(agent, root):
    files = {"package.json": package("a", dependencies={"@mui/b": "1"}), "src/ui/b.ts": ""}
    write_tree(root, files | {"a.ts": imports("@ui/b", "@mui/b", "lodash/b")})
    assert move(agent, "src/ui/b.ts", "src/ui/c.ts") == snapshot("""\
Moved src/ui/b.ts to src/ui/c.ts (change c1).
Imports that may be broken, and could not be mended, 1 line in 1 file:
a.ts
1|import '@ui/b'\
""")


def test_a_link_to_a_route_is_no_import(agent, root):
    page = '<a href="./">a</a><a href="../">b</a><a href="about">c</a>'
    files = {"templates/a.html": page, "templates/about": ""}
    assert changed_by(agent, root, files, "templates/a.html", "templates/shop/a.html") == {}


@pytest.mark.parametrize(
    ("source", "destination", "user", "line"),
    [
        ("public/logo.png", "public/img/logo.png", "index.html", '<img src="/logo.png">'),
        ("cart.ts", "cart.ts.bak", "a.ts", "import './cart'"),
    ],
)
def test_what_has_no_sure_mending_is_listed(agent, root, source, destination, user, line):
    write_tree(root, {source: "", user: line})
    assert move(agent, source, destination).endswith(f"{user}\n1|{line}")
    assert (root / user).read_text() == line


def test_a_renamed_sass_module_keeps_its_namespace(agent, root):
    files = {"_old.scss": "", "a.scss": "@use 'old' with ($a: 1);\n@use 'old' as o;\n"}
    assert changed_by(agent, root, files, "_old.scss", "_new.scss") == {
        "a.scss": "@use 'new' as old with ($a: 1);\n@use 'new' as o;\n"
    }
