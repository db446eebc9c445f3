// The Activity page: the history with its diffs, running jobs, and the latest calls.

import { act, live } from "./api.js";
import { drawDiff, foldButton } from "./diff.js";
import { $, drawList, h, icon, setText } from "./dom.js";
import { Fetched } from "./fetched.js";
import { drawNotice } from "./notices.js";
import { openUndo } from "./undo.js";
import { duration, moment, number, stopwatch, t } from "./words.js";

const TOOL_ICONS = [
  [/command|git/, "terminal"],
  [/undo/, "undo"],
  [/search/, "search"],
  [/write|patch|move|copy|rename|delete|create/, "pen"],
  [/list|workspace/, "folder"],
  [/read/, "eye"],
  [/^/, "alert"],
];

// The changes that the owner opened or closed. Of the rest, only the newest is open.
const unfolded = new Map();
const olderPage = new Fetched("history");
// Where each page on the way back begins. Empty on the newest page, which comes with every poll.
let trail = [];
let trailFolder = "";

export function drawActivity({ workspace, history, jobs, calls, now }) {
  if (trailFolder !== workspace.path) [trailFolder, trail] = [workspace.path, []];
  if (trail.length) olderPage.follow({ before: trail.at(-1) });
  const { changes, older } = (trail.length && olderPage.value) || history;
  const items = changes.map((change) => {
    const key = `${change.id} ${workspace.path}`;
    return { ...change, key, open: change.has_steps && (unfolded.get(key) ?? change.id === history.changes[0]?.id) };
  });
  drawList($("changes"), items, (change) => change.key, drawChange);
  setText($("history-error"), trail.length ? olderPage.error : "");
  $("history-pages").hidden = !older && !trail.length;
  setText($("history-place"), changes.length ? `${changes[0].id} – ${changes.at(-1).id}` : "");
  $("newer").disabled = !trail.length;
  $("older").disabled = !older;
  $("older").onclick = () => turnPage([...new Set([...trail, older])]);

  drawList($("jobs"), jobs, (job) => job.key, drawJob);
  $("jobs").querySelectorAll("time").forEach((clock, place) => setText(clock, stopwatch(now - jobs[place].started)));

  const refusedOnly = $("refused-only").checked;
  const shown = calls.filter((each) => !refusedOnly || each.outcome === "refused");
  setText($("no-calls"), t(refusedOnly ? "noRefusals" : "noCalls"));
  drawList($("calls"), shown, (each) => each.id, drawCall);
}

function turnPage(next) {
  trail = next;
  if (!trail.length) olderPage.value = null;
  olderPage.expire();
  drawActivity(live.state);
  $("changes").parentElement.scrollIntoView();
}

function drawChange(change) {
  const toggle = () => {
    unfolded.set(change.key, !change.open);
    drawActivity(live.state);
  };
  const names = change.names.join(", ") + (change.more ? ` +${number(change.more)}` : "");
  const heading = foldButton(
    change.open,
    toggle,
    h("span.tag.mono", {}, change.id),
    h("span.grow", {}, h("b", {}, change.summary), h("small", {}, [moment(change.time), names].filter(Boolean).join(" · "))),
  );
  heading.disabled = !change.has_steps;
  const undo = () => openUndo(t("undoTitle", change), { change: change.id }, change.id !== live.state.history.changes[0].id);
  const action = change.undone
    ? h("span.tag", {}, t("undone"))
    : change.has_steps && h("button.small", { ariaLabel: `${t("undo")} ${change.id}`, onclick: undo }, icon("undo"), t("undo"));
  const notices = h("ul.remarks", {}, change.notices.map((notice) => drawNotice(notice, false)));
  const diff = change.open && drawDiff({ change: change.id }, { rest: change.id });
  // A diff that the owner is reading must not fold when the next change arrives.
  for (const event of diff ? ["pointermove", "focusin"] : []) {
    diff.addEventListener(event, () => unfolded.set(change.key, true));
  }
  const row = h("li.change", {}, h("div.row", {}, heading, action), notices, diff);
  row.classList.toggle("undone", change.undone);
  return row;
}

function drawJob(job) {
  const stop = () => act("stop", { job: job.key });
  return h(
    "li.row",
    {},
    h("span.spinner"),
    h("div.grow", {}, h("b.mono", {}, job.command), h("small", {}, `${job.job} · `, h("time"))),
    h("button.small.danger", { ariaLabel: `${t("stop")} ${job.job}`, onclick: stop }, icon("stop"), t("stop")),
  );
}

function drawCall({ tool, target, time, seconds, outcome, transport, reason }) {
  const [, picture] = TOOL_ICONS.find(([pattern]) => pattern.test(tool));
  return h(
    `li.row.${outcome}`,
    {},
    h("span.tile.small", {}, icon(picture)),
    h("div.grow", {}, h("b", {}, h("bdi", {}, tool), transport === "stdio" && h("span.tag", {}, transport)), h("small.mono", {}, target)),
    h("div.when", {}, h("span.outcome", {}, t(`outcome.${outcome}`)), h("small", {}, `${moment(time)} · ${duration(seconds)}`)),
    reason && h("p.reason", {}, reason),
  );
}

$("newer").onclick = () => turnPage(trail.slice(0, -1));
$("refused-only").onchange = () => drawActivity(live.state);
