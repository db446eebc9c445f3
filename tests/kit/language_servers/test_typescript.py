"""The project's own TypeScript: version 7, and version 5 with its older protocol."""

import pytest

from tests.harness import posix_only, write_tree
from tests.kit.language_servers.projects import WEB, install_typescript

pytestmark = posix_only
both_versions = pytest.mark.parametrize("version", [5, 7])
PRICE = {"path": "src/cart.ts", "symbol": "price"}


@both_versions
def test_references_rename_and_new_errors(agent, root, version):
    def uses():
        reply = agent.ok("search_code", query="cart.price", references=True)
        return reply.partition("\n")[0].partition(": ")[2]

    write_tree(root, WEB)
    install_typescript(root, version)
    assert uses() == "3 uses in 1 file"

    edit = {"path": "src/cart.ts", "search": "amount: number", "replace": "amount: string"}
    reply = agent.ok("patch_file", check=True, **edit)
    assert "2 new errors (2 files checked):\nsrc/cart.ts\n2|" in reply
    assert 'src/pay.ts\n4|export const due = ["😀", price(1)];\n  Argument of type' in reply
    agent.ok("undo_patch")
    edit |= {"search": "export function", "replace": "\n\nfunction", "dry_run": True}
    assert "src/pay.ts\n1|import" in agent.ok("patch_file", check=True, **edit)

    agent.refused_as("rename.reserved", "rename_symbol", new_name="class", **PRICE)
    assert "src/pay.ts:4" in agent.refused("rename_symbol", new_name="due", **PRICE)
    reply = agent.ok("rename_symbol", new_name="$cost", **PRICE)
    assert "4 places in 2 files" in reply
    assert "3|// The price is doubled." in reply
    assert (root / "src/pay.ts").read_text(encoding="utf-8") == (
        WEB["src/pay.ts"]
        .replace("import { price", "import { $cost")
        .replace("price(1)", "$cost(1)")
        .replace("{ price }", "{ price: $cost }")
    )
    agent.ok("undo_patch")

    write_tree(root, {"src/more.ts": 'import { price } from "./cart";\n'})
    assert uses() == "4 uses in 2 files"
    (root / "src/pay.ts").unlink()
    assert uses() == "1 use in 1 file"


@both_versions
def test_plain_javascript_with_no_config_is_followed_through_its_exports(agent, root, version):
    files = {
        "cart.js": "function price() {}\nexport { price };\nclass A { #own() {} }\n",
        "index.js": 'export { price } from "./cart.js";\nexport { price as fee } from "./cart.js";',
        "pay.js": 'import { price, fee } from "./index.js";\nprice(fee);\n',
    }
    write_tree(root, files)
    install_typescript(root, version)
    agent.ok("rename_symbol", path="pay.js", symbol="price", new_name="cost")
    for name, text in files.items():
        assert (root / name).read_text() == text.replace("price", "cost")
    private = {"path": "cart.js", "new_name": "#mine"}
    assert "Its name is #own" in agent.refused(
        "rename_symbol", symbol="own", **private | {"new_name": "mine"}
    )
    assert "1 place" in agent.ok("rename_symbol", symbol="A.#own", **private)


def test_an_edit_outside_the_workspace_is_refused(connect, root):
    outside = 'import { price } from "./project/src/cart";\n'
    config = WEB["tsconfig.json"][:-1] + ', "include": ["src", "../outside.ts"]}'
    write_tree(root, WEB | {"tsconfig.json": config, "../outside.ts": outside})
    install_typescript(root, 7)
    agent = connect("--sandbox", "off")
    refusal = agent.refused("rename_symbol", new_name="cost", **PRICE)
    assert "would also have to change outside the workspace" in refusal
    assert "outside.ts" not in agent.ok("search_code", query="price", references=True)
    assert (root / "src/cart.ts").read_text() == WEB["src/cart.ts"]
    assert (root.parent / "outside.ts").read_text() == outside


@both_versions
def test_callers_that_the_server_does_not_check_are_named(agent, root, version):
    call = 'import { price } from "./cart";\nprice(1);\n'
    callers = {f"src/{name}": f"<script>{call}</script>" for name in ("A.vue", "B.svelte")}
    config = '{"compilerOptions": {"allowJs": true, "noEmit": true, "types": [], "lib": ["es5"]}}'
    files = {"tsconfig.json": config, "src/pay.ts": "", "src/old.js": call, "src/C.vue": "<p/>"}
    write_tree(root, WEB | callers | files)
    install_typescript(root, version)
    edit = {"path": "src/cart.ts", "search": "amount: number", "replace": "amount: number, n: 1"}
    reply = agent.ok("patch_file", check=True, **edit)
    named = [row.rpartition("): ")[2] for row in reply.splitlines()[-2:]]
    assert named == ["src/A.vue, src/B.svelte", "src/old.js"]
    assert "No new errors" not in reply
    edit |= {"search": "price", "replace": "cost"}
    assert agent.ok("patch_file", check=True, **edit).endswith("): src/old.js")
