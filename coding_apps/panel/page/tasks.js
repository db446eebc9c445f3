// The Tasks page: each piece of work with its files, commits and commands, to review or take back.

import { live } from "./api.js";
import { $, drawList, h, icon, setText } from "./dom.js";
import { Fetched } from "./fetched.js";
import { openUndo } from "./undo.js";
import { counted, moment, t } from "./words.js";

// Earlier commands are folded away.
const LAST_COMMANDS = 3;
const page = new Fetched("tasks");
// Where each page on the way back begins.
let trail = [];
let trailFolder = "";

export function drawTasks({ workspace }) {
  if (trailFolder !== workspace.path) [trailFolder, trail] = [workspace.path, []];
  page.follow({ before: trail.at(-1) });
  const { tasks = [], older = 0 } = page.value ?? {};
  $("page-tasks").ariaBusy = String(!page.value && !page.error);
  setText($("tasks-error"), page.error);
  $("no-tasks").hidden = !page.value;
  drawList($("task-list"), tasks, (task) => task.id, drawTask);
  $("tasks-pages").hidden = !older && !trail.length;
  setText($("tasks-place"), tasks.length ? `${tasks[0].id} – ${tasks.at(-1).id}` : "");
  $("newer-tasks").disabled = !trail.length;
  $("older-tasks").disabled = !older;
  $("older-tasks").onclick = () => turnPage([...new Set([...trail, older])]);
}

function turnPage(next) {
  trail = next;
  page.expire();
  drawTasks(live.state);
  scrollTo(0, 0);
}

export const undoTask = (task) => openUndo(t("undoTaskTitle", task), { change: task.id });

export function taskFacts({ client, started, ended, state }) {
  const time = ended - started < 60 ? moment(ended) : `${moment(started)} – ${moment(ended)}`;
  return [client, time, state !== "in_force" && t(`task.${state}`)].filter(Boolean).join(" · ");
}

export function drawTaskDetails({ commits, commands, lost }) {
  const row = (picture, text, end) => h("li", {}, icon(picture), h("bdi.mono.grow", {}, text), end);
  const ran = commands.map(({ line, folder, ending, failed }) => row("terminal", folder === "." ? line : t("inFolder", { line, folder }), h(failed ? "span.tag.bad" : "span.tag", {}, ending)));
  const earlier = ran.splice(0, Math.max(0, ran.length - LAST_COMMANDS));
  return [
    lost && h("p.error", {}, lost),
    earlier.length > 0 && h("details", {}, h("summary", {}, counted("earlierCommands", earlier.length)), h("ul", {}, earlier)),
    ran.length + commits.length > 0 && h("ul", {}, ran, commits.map((commit) => row("branch", commit, h("span.tag", {}, t("commit"))))),
  ].filter(Boolean);
}

function drawTask(task) {
  const names = task.names.join(", ") + (task.files > task.names.length ? ", …" : "");
  const title = task.files ? [counted("files", task.files), " · ", h("bdi.names", {}, names)] : t("noFiles");
  const buttons = h(
    "div.buttons",
    {},
    task.state !== "undone" && h("button.small", { ariaLabel: `${t("undo")} ${task.id}`, onclick: () => undoTask(task) }, icon("undo"), t("undo")),
    h("a.button.small", { href: `#review/${task.id}`, ariaLabel: `${t("review")} ${task.id}` }, icon("eye"), t("review")),
  );
  const heading = h("div.row", {}, h("span.tag.mono.accent", {}, task.id), h("div.grow", {}, h("b", {}, title), h("small", {}, taskFacts(task))), buttons);
  return h(`li.task.${task.state}`, {}, heading, h("div.task-details", {}, drawTaskDetails(task)));
}

$("newer-tasks").onclick = () => turnPage(trail.slice(0, -1));
addEventListener("panel-undone", () => page.expire());
