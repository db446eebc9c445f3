/** Against the real `status`, `diff`, `keep`, `undo`, `allow` and the chat's config commands. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { chatServers, endpoint, entryOf, mergePatch } from "../src/client/chatConfig";
import { EditorLink } from "../src/client/editorLink";
import { MissingProgram } from "../src/client/program";
import { Project, stampOf } from "../src/client/project";
import { endingOf, summaryOf } from "../src/client/taskText";
import { call, EXTENSION, KEY, REAL_PROGRAM, Rig } from "./rig";

const ODD_NAME = "-my file é.txt";
const rig = new Rig();
const project = new Project(rig.program, rig.folder);

before(async () => {
  await rig.open();
  rig.launch.flags = ["--approval-mode=yolo"];
});
after(() => rig.close());

async function write(path: string, content: string): Promise<void> {
  await rig.will(call("write_file", { path, content }), { text: "Done." });
  await rig.say("Write");
}

test("a change is noticed, compared, undone, and never kept unseen", async () => {
  rig.write(ODD_NAME, "old\r\n");
  await rig.will(call("patch_file", { path: ODD_NAME, search: "old", replace: "new" }));
  await write("seen.txt", "1");
  const seen = await project.review();
  assert.deepEqual(
    seen.files.map(({ path, verb }) => `${verb} ${path}`),
    [`changed ${ODD_NAME}`, "created seen.txt"],
  );
  const stamp = await stampOf(seen.watch);
  assert.equal((await project.before(ODD_NAME)).toString(), "old\r\n");
  assert.equal(await stampOf(seen.watch), stamp);
  await write("unseen.txt", "2");
  assert.notEqual(await stampOf(seen.watch), stamp);

  assert.match(await project.undo({ path: ODD_NAME }), /restored/);
  assert.equal(rig.read(ODD_NAME), "old\r\n");
  await project.keep(seen.newest ?? assert.fail());
  const { files } = await project.previewUndo();
  assert.ok(files.some(({ path }) => path === "unseen.txt"));
  assert.ok(files.every(({ path }) => path !== "seen.txt"));
});

test("what changed during a job is undone only when that is asked for", async () => {
  await project.keep((await project.review()).newest ?? assert.fail());
  rig.write("job.py", "import time\ntime.sleep(0.5)\nopen('notes.md', 'w').write('mine')\n");
  await rig.will(
    call("run_command", { command: "python3 job.py", background: true }),
    call("wait_command", { job: "j1" }),
  );
  await write("app.txt", "1");
  const { files, left } = await project.previewUndo();
  assert.deepEqual(
    [files, left].map((rows) => rows.map(({ path }) => path)),
    [["app.txt"], ["notes.md"]],
  );
  assert.match(await project.undo(), /saved by hand: notes\.md/);
  assert.equal(rig.read("notes.md"), "mine");
  assert.match(await project.undo({}, true), /removed notes\.md/);
});

test("a prompt is a task, which is shown as it was and taken back whole", async () => {
  rig.write(ODD_NAME, "one\nrest\nend\n");
  rig.write("fail.py", "raise SystemExit(3)\n");
  await rig.will(
    call("run_command", { command: "python3 fail.py" }),
    call("patch_file", { path: ODD_NAME, search: "one", replace: "two" }),
  );
  await write("part.txt", "1");
  await rig.will(call("patch_file", { path: ODD_NAME, search: "end", replace: "later" }));
  await write("next.txt", "2");
  const [next, task = assert.fail()] = await project.tasks();
  assert.deepEqual(next?.paths, [ODD_NAME, "next.txt"]);
  assert.deepEqual(
    [task.client, summaryOf(task), task.commands.map(endingOf)],
    ["chat", `${ODD_NAME}, part.txt`, ["exit code 3"]],
  );
  const { files } = await project.changesOf(task.id);
  assert.deepEqual(
    files.map(({ verb }) => verb),
    ["changed", "created"],
  );
  assert.equal(String(await project.inTask(task.id, ODD_NAME, "before")), "one\nrest\nend\n");
  assert.equal(String(await project.inTask(task.id, ODD_NAME, "after")), "two\nrest\nend\n");

  assert.equal((await project.previewUndo({ task: task.id })).files.length, 2);
  await project.undo({ task: task.id });
  assert.deepEqual([rig.read(ODD_NAME), rig.read("next.txt")], ["one\nrest\nlater\n", "2"]);
  assert.deepEqual(
    (await project.tasks()).slice(0, 2).map(({ state }) => state),
    ["in_force", "undone"],
  );
});

test("a save during a job is the owner's, and the job is listed and stopped", async () => {
  const link = new EditorLink(rig.program);
  rig.write("serve.py", "import time\ntime.sleep(600)\n");
  await project.keep((await project.review()).newest ?? assert.fail());
  await rig.will(call("run_command", { command: "python3 serve.py", background: true }));
  await write("agent.txt", "1");
  const path = join(rig.folder, "mine é.md");
  await link.tell({ type: "will_change", paths: [path] });
  rig.write("mine é.md", "mine");
  await link.saved(path, undefined, Buffer.from("mine"));
  let review = await project.review();
  while (!review.jobs?.length) {
    review = await project.review();
  }
  assert.equal(review.jobs[0]?.command, "python3 serve.py");
  await project.stop(review.jobs[0].key);
  while (review.running.length) {
    review = await project.review();
  }
  assert.deepEqual([review.jobs, review.files.map((file) => file.path)], [[], ["agent.txt"]]);
});

test("an undo can leave out what is in conflict", async () => {
  await write("plain.txt", "1");
  rig.write("agent.txt", "edited");
  await assert.rejects(project.undo());
  assert.match(await project.undo({ skipsConflicts: true }), /removed plain\.txt/);
  assert.equal(rig.read("agent.txt"), "edited");
});

test("the editor's link answers in order, and outlives a bad message and a death", async () => {
  const link = new EditorLink(rig.program);
  const [merge, , config] = await Promise.all([
    link.merge("a\nb\n", "é\nb\n", "a\n😀\n"),
    assert.rejects(link.tell({ type: "deleted", path: "relative" }), /absolute/),
    link.configPath(),
  ]);
  assert.deepEqual([merge.edits, merge.overlaps], [[{ start: 1, stop: 2, text: "😀\n" }], 0]);
  await rig.program.stopAll();
  assert.equal(await link.configPath(), config);
  rig.programPath = join(rig.top, "missing");
  await assert.rejects(link.configPath(), MissingProgram);
  rig.programPath = REAL_PROGRAM;
});

test("a waiting refusal is granted", async () => {
  await write(".vscode/tasks.json", "{}");
  const [refusal] = await project.waiting();
  assert.match(await project.grant(refusal ?? assert.fail()), /^Allowed/);
  await write(".vscode/tasks.json", "{}");
  assert.equal(rig.read(".vscode/tasks.json"), "{}");
});

test("the extension has the program's version", async () => {
  const manifest = readFileSync(join(EXTENSION, "package.json"), "utf8");
  const status = await (await rig.chat.running()).status();
  assert.equal((JSON.parse(manifest) as { version: string }).version, status.version);
});

test("the endpoint names its sources, and no key", async () => {
  const found = await endpoint(rig.program, rig.folder, rig.launch.variables);
  assert.deepEqual(found.model, { value: "scripted", source: "chat.profiles.work.model" });
  assert.equal(found.key_missing, false);
  assert.ok(!JSON.stringify(found).includes(KEY));
});

test("an edit of a server leaves its secret, and a faulty one is refused", async () => {
  const change = (action: "add" | "edit", entry: unknown) =>
    chatServers(rig.program, rig.folder, {
      action,
      name: "notes",
      everywhere: false,
      entry: JSON.stringify(entry),
    });
  await assert.rejects(change("add", { args: [] }), { message: /needs either command or url/ });
  const [server] = await change("add", { command: "a", env: { TOKEN: "s3cret", OLD: "1" } });
  const shown = entryOf(server ?? assert.fail());
  const edited = { ...shown, command: "b", env: { TOKEN: "[redacted]" } };
  const [saved] = await change("edit", mergePatch(shown, edited));
  assert.deepEqual([saved?.command, saved?.env], ["b", { TOKEN: "[redacted]" }]);
  assert.match(readFileSync(join(rig.top, "config.toml"), "utf8"), /s3cret/);
});
