/** Each way in which the real chat fails leads to its fix. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { endpoint, isUnchosen } from "../src/client/chatConfig";
import { type Fix, fixesOfError, fixesOfResult, NoFolder } from "../src/client/fixes";
import { MissingProgram, OutdatedExtension } from "../src/client/program";
import { call, EXTENSION, Rig, type Step } from "./rig";

const rig = new Rig();
const manifest = readFileSync(join(EXTENSION, "package.json"), "utf8");

before(() => rig.open());
after(() => rig.close());

function titles(fixes: Fix[]): string[] {
  for (const fix of fixes) {
    const name = "command" in fix ? fix.command.replace(/\.focus$/, "") : "";
    assert.ok(!name.startsWith("codingAgent.") || manifest.includes(`"${name}"`), name);
  }
  return fixes.map(({ title }) => title);
}

test("a failed turn", async () => {
  const cases: [string, Step[], string[]][] = [
    ["Hi", [{ text: "Hello." }], []],
    ["Hi", [{ status: 401 }], ["Set API Key", "Try Again"]],
    ["Hi", [{ status: 402 }], ["Edit Config", "Try Again"]],
    ["Hi", [{ status: 404, message: "No such model." }], ["Try Again", "View Model Endpoint"]],
    ["/undo c9", [], ["Open Review"]],
    ["/nothing", [], ["Help"]],
    ["Hi", Array<Step>(9).fill(call("read_file", { path: "absent" })), ["Continue"]],
  ];
  for (const [prompt, steps, expected] of cases) {
    await rig.will(...steps);
    const result = await rig.send(prompt).result;
    assert.deepEqual(titles(fixesOfResult(result, prompt)), expected, result.error);
  }
});

test("an error of the extension or of a command", () => {
  const errors = [new MissingProgram(""), new OutdatedExtension(), new NoFolder(), new Error()];
  assert.deepEqual(errors.map(fixesOfError).map(titles), [
    ["Set the Program's Path"],
    ["Install from VSIX"],
    ["Open Folder"],
    ["Check the Set-up", "Edit Config"],
  ]);
});

test("a model is offered only where none is chosen", async () => {
  const unset = { GEMINI_API_KEY: "", GOOGLE_API_KEY: "", OPENAI_API_KEY: "", OPENAI_BASE_URL: "" };
  const isOffered = async (variables: object) =>
    isUnchosen(await endpoint(rig.program, rig.folder, { ...unset, ...variables }));
  assert.equal(await isOffered({}), false);
  rig.write("empty.toml", "");
  const MCP_CONFIG = join(rig.folder, "empty.toml");
  assert.equal(await isOffered({ MCP_CONFIG }), true);
  assert.equal(await isOffered({ MCP_CONFIG, OPENAI_API_KEY: "a-key" }), false);
});
