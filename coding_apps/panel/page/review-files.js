// A review's files: the filter, a page of them with their diffs, and the keys that move among them.

import { act } from "./api.js";
import { choose, drawCounts, drawDiff, foldButton, isChosen } from "./diff.js";
import { $, ask, drawList, h, icon, report, setText } from "./dom.js";
import { drawTree, markInTree } from "./tree.js";
import { openUndo } from "./undo.js";
import { counted, number, t } from "./words.js";

const PER_PAGE = 100;
// A file with more changed lines is folded at first.
const OPEN_UP_TO = 500;
const QUOTED_LINES = 8;
const list = $("review-files");
// By path, the files that the owner opened or closed.
const unfolded = new Map();
// By version, the Viewed marks that no list from the server has shown yet.
const marks = new Map();
let review = { files: [] };
// Those that the filter lets through, the first on the page, and the one that the keys act on.
let matching = [];
let first = 0;
let current = null;

export function drawFiles(next) {
  if (next.subject !== review.subject) {
    [first, current, $("filter").value] = [0, null, ""];
    unfolded.clear();
  }
  review = next;
  for (const file of review.files) {
    if (marks.get(file.version) === file.viewed) marks.delete(file.version);
    file.viewed = marks.get(file.version) ?? file.viewed;
  }
  draw();
}

const changedLines = ({ lines }) => (lines ? lines[0] + lines[1] : 0);
const isOpen = (file) => unfolded.get(file.path) ?? !(file.viewed || file.output || changedLines(file) > OPEN_UP_TO);
const cardOf = (file) => list.children[matching.indexOf(file) - first];
const headingHeight = () => document.querySelector(".top").offsetHeight;
const topOf = (element) => element.getBoundingClientRect().top;
const isInSight = (element) => element?.getBoundingClientRect().bottom > headingHeight() + 24 && topOf(element) < innerHeight;

function draw() {
  const { files } = review;
  const words = $("filter").value.toLowerCase().split(/\s+/);
  const place = Math.max(first, matching.indexOf(current));
  matching = files.filter(({ name, moved_from: from }) => words.every((word) => `${name} ${from}`.toLowerCase().includes(word)));
  // Where a file has left the list, the next takes its place.
  current = matching.find((file) => file.path === current?.path) ?? matching[Math.min(place, matching.length - 1)] ?? null;
  first = Math.floor(Math.max(0, matching.indexOf(current)) / PER_PAGE) * PER_PAGE;
  const page = matching.slice(first, first + PER_PAGE);

  $("review-body").hidden = !files.length;
  setText($("viewed-count"), t("viewedCount", { count: number(files.filter((file) => file.viewed).length), total: number(files.length) }));
  $("key-keep").hidden = $("key-hunk").hidden = Boolean(review.task);
  $("no-match").hidden = matching.length > 0;
  $("review-pages").hidden = page.length === matching.length;
  setText($("review-place"), t("range", { first: number(first + 1), last: number(first + page.length), total: number(matching.length) }));
  $("review-previous").disabled = !first;
  $("review-next").disabled = first + page.length >= matching.length;
  const hadFocus = list.contains(document.activeElement);
  const cards = page.map((file) => ({ ...file, open: isOpen(file), subject: review.subject, task: review.task?.state }));
  drawList(list, cards, (file) => file.path, drawCard);
  drawTree(matching, (path) => goTo(matching.find((file) => file.path === path), true));
  drawLooks();
  setCurrent(current);
  if (hadFocus && current && !list.contains(document.activeElement)) focusCurrent();
}

function drawLooks() {
  $("split").ariaPressed = String(isChosen("split"));
  // Two columns always wrap.
  $("wrap").ariaPressed = String(isChosen("split") || isChosen("wrap"));
  $("wrap").disabled = isChosen("split");
}

function drawCard(file, earlier) {
  const ids = file.changes.length > 5 ? counted("changeCount", file.changes.length) : file.changes.join(", ");
  const detail = [file.moved_from && t("movedFrom", file), ids].filter(Boolean).join(" · ");
  const caution = [file.during_job && t("mayBeYours"), file.edited_by_owner && t("editedByYou")].filter(Boolean).join(" ");
  const heading = foldButton(
    file.open,
    () => fold([file], !file.open),
    h(`span.tag.${file.verb}`, {}, t(`verb.${file.verb}`)),
    h("span.grow", {}, h("b.mono", {}, h("bdi", {}, file.name.split(/(?<=\/)/).flatMap((part) => [part, h("wbr")]))), h("small", {}, detail), caution && h("small.caution", {}, caution), file.conflict && h("small.error", {}, t("conflict", { why: file.conflict }))),
    h("span.counts", {}, file.lines ? drawCounts(...file.lines) : []),
  );
  const named = (key) => `${t(key)} ${file.name}`;
  const viewed = h("input", { type: "checkbox", ariaLabel: named("viewed"), checked: file.viewed, onchange: () => setViewed(file, !file.viewed) });
  const buttons = h(
    "div.buttons",
    {},
    h("label.button.small", {}, viewed, t("viewed")),
    h("button.small", { ariaLabel: named("undo"), disabled: !canUndo(file), onclick: () => undo(file) }, icon("undo"), t("undo")),
    !review.task && h("button.small", { ariaLabel: named("keep"), onclick: () => review.keep(file.path) }, icon("check"), t("keep")),
  );
  const task = review.task?.id ?? "";
  const options = { rest: task || "--all", lines: changedLines(file), onFailure: review.expire, onHunk: file.undoes_hunks && ((...hunk) => undoHunk(file, ...hunk)) };
  return h("li.changed-file", {}, h("div.row", {}, heading, buttons), file.open && drawDiff({ task, version: file.version }, options, earlier?.querySelector(".diff")));
}

// ── What is done to a file ──

function fold(files, open) {
  for (const { path } of files) unfolded.set(path, open);
  draw();
  if (files.length === 1) showTopOfCurrent();
}

async function setViewed({ path, version }, viewed) {
  marks.set(version, viewed);
  unfolded.delete(path);
  drawFiles(review);
  showTopOfCurrent();
  if (await act("viewed", { version, viewed })) return;
  marks.delete(version);
  review.expire();
}

const canUndo = (file) => !file.conflict && review.task?.state !== "undone";

function undo(file) {
  openUndo(t("undoFileTitle", file), { change: review.task?.id ?? "", only: [file.path] });
}

async function undoHunk(file, hunk, rows) {
  const items = rows.slice(0, QUOTED_LINES).map(({ kind, pieces }) => `${kind === "added" ? "+" : "−"} ${pieces.map(([text]) => text).join("").trim().slice(0, 120)}`);
  if (rows.length > QUOTED_LINES) items.push("…");
  if (!(await ask({ title: t("undoHunkTitle", file), text: t("undoHunkText"), items, yes: t("undoHunk") }))) return;
  const done = await act("undo_hunk", { path: file.path, version: file.version, hunk });
  if (done) report("good", t("undoHunkDone", file), h("p", {}, t("undoId", done)));
  review.expire();
}

// A key that is pressed by mistake must not take a file out of the review.
async function askToKeep(file) {
  const { keep } = review;
  if (await ask({ title: t("keepFileTitle", file), text: t("keepFileText"), yes: t("keep"), harmless: true })) await keep(file.path);
}

// ── Moving ──

function setCurrent(file) {
  current = file ?? null;
  list.querySelector(".current")?.classList.remove("current");
  cardOf(current)?.classList.add("current");
  markInTree(current?.path ?? "");
}

function goTo(file, unfold = false) {
  if (!file) return;
  current = file;
  if (unfold) unfolded.set(file.path, true);
  if (unfold || !cardOf(file)) draw();
  setCurrent(file);
  focusCurrent();
  cardOf(file).scrollIntoView();
}

function focusCurrent() {
  cardOf(current).querySelector(".fold").focus({ preventScroll: true });
  showTopOfCurrent();
}

// Its heading is held in sight, and so may have been far below the card's top.
function showTopOfCurrent() {
  const top = topOf(cardOf(current));
  if (top < headingHeight() || top > innerHeight - 100) cardOf(current).scrollIntoView();
}

// The first press goes to the first file, which is current before anyone has read it.
function step(by) {
  const hasBegun = list.contains(document.activeElement) || topOf(cardOf(current)) < 2 * headingHeight();
  goTo(matching[matching.indexOf(current) + (hasBegun ? by : 0)]);
}

// From the hunk with the focus, or else from the top of the window. Past a file's last comes the next file.
function stepHunk(by) {
  const card = cardOf(current);
  if (card.querySelector(".unloaded")) return;
  const focused = card.querySelector(".hunk:focus-within");
  const from = isInSight(focused) ? topOf(focused) : Math.max(headingHeight(), card.firstElementChild.getBoundingClientRect().bottom - 1);
  const hunk = [...card.querySelectorAll(".hunk")].filter((each) => by * (topOf(each) - from) > 0).at(by > 0 ? 0 : -1);
  if (!hunk) return by < 0 && focused ? goTo(current) : step(by);
  hunk.focus({ preventScroll: true });
  hunk.scrollIntoView();
}

// Scrolling makes the topmost file the current one, once that has left the window.
function followScrolling() {
  const place = list.offsetParent && !isInSight(cardOf(current)) ? [...list.children].findIndex(isInSight) : -1;
  if (place >= 0) setCurrent(matching[first + place]);
}

function switchLook(look) {
  choose(look, !isChosen(look));
  drawLooks();
}

// Only these act again while they are held down.
const MOVES = { j: () => step(1), k: () => step(-1), n: () => stepHunk(1), p: () => stepHunk(-1) };
const KEYS = {
  ...MOVES,
  x: () => fold([current], !isOpen(current)),
  v: () => setViewed(current, !current.viewed),
  a: () => review.task || askToKeep(current),
  u: () => canUndo(current) && undo(current),
  z: () => document.activeElement.closest(".hunk")?.querySelector(".undo-hunk")?.click(),
  e: () => fold(matching, !matching.every(isOpen)),
  s: () => switchLook("split"),
  w: () => switchLook("wrap"),
};

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  const isForOthers = event.ctrlKey || event.metaKey || event.altKey || event.target === $("filter") || document.querySelector("dialog[open]");
  if (isForOthers || !$("review-body").offsetParent || !(key === "/" || (current && Object.hasOwn(KEYS, key)))) return;
  event.preventDefault();
  if (key === "/") $("filter").focus();
  else if (!event.repeat || key in MOVES) KEYS[key]();
});
addEventListener("scroll", followScrolling, { passive: true });
addEventListener("resize", drawLooks);
for (const event of ["focusin", "pointerdown"]) {
  list.addEventListener(event, ({ target }) => {
    const place = [...list.children].indexOf(target.closest(".changed-file"));
    if (place >= 0) setCurrent(matching[first + place]);
  });
}
$("filter").oninput = () => {
  [first, current] = [0, null];
  draw();
};
$("filter").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  goTo(current);
};
$("expand-all").onclick = () => fold(matching, true);
$("collapse-all").onclick = () => fold(matching, false);
$("split").onclick = () => switchLook("split");
$("wrap").onclick = () => switchLook("wrap");
$("show-tree").onclick = ({ currentTarget: button }) => (button.ariaExpanded = String(button.ariaExpanded !== "true"));
$("review-previous").onclick = () => goTo(matching[first - PER_PAGE]);
$("review-next").onclick = () => goTo(matching[first + PER_PAGE]);
