// The frame: entering, the pages, pause, language and theme.

import { drawActivity } from "./activity.js";
import { drawWaiting } from "./allowed.js";
import { act, call, enter, live, refresh } from "./api.js";
import { drawConnection } from "./connection.js";
import { $, icon, setPill, setText } from "./dom.js";
import { openPicker } from "./picker.js";
import { drawReview, expireReview, followReview, shownTask } from "./review.js";
import { drawTasks } from "./tasks.js";
import { setLanguage, t } from "./words.js";
import { drawWorkspace } from "./workspace.js";

const PAGES = { workspace: drawWorkspace, review: drawReview, tasks: drawTasks, activity: drawActivity, connection: drawConnection };
const root = document.documentElement;
let shownFolder = null;

function currentPage() {
  const name = location.hash.slice(1).split("/")[0];
  return Object.hasOwn(PAGES, name) ? name : "workspace";
}

function draw() {
  const { state, trouble } = live;
  $("curtain").hidden = !trouble;
  $("app").hidden = Boolean(trouble) || !state;
  if (trouble) {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    setText($("curtain-title"), t(`${trouble}Title`));
    setText($("curtain-text"), t(`${trouble}Text`));
    document.title = t(`${trouble}Title`);
  }
  if ($("app").hidden) return;

  // Another tab may switch folders under an open question, whose Yes was meant for the old one.
  if (shownFolder !== state.workspace.path) for (const id of ["question", "undo"]) $(id).close();
  shownFolder = state.workspace.path;

  const [page, task] = [currentPage(), shownTask()];
  for (const name of Object.keys(PAGES)) {
    $(`page-${name}`).hidden = name !== page;
    const link = document.querySelector(`nav [href="#${name}"]`);
    link.setAttribute("aria-current", name === (task ? "tasks" : page) ? "page" : "false");
  }
  const waiting = state.approvals.length;
  document.title = `${waiting ? `(${waiting}) ` : ""}${state.workspace.name} · ${t("panel")}`;
  setText($("title"), task ? t("taskTitle", { id: task }) : t(page));
  setText($("subtitle"), t(task ? "taskHelp" : `${page}Help`, { folder: state.workspace.name }));
  setText($("glance-folder"), state.workspace.name);
  setText($("glance-permission"), t(state.workspace.permission));
  setText($("glance-reach"), t(`open.${state.connection.reach}`));
  setText($("job-count"), state.jobs.length || "");
  setText($("approval-count"), waiting || "");
  setText($("waiting-count"), state.waiting.length || "");
  $("knocking").hidden = !waiting;
  $("gone").hidden = !state.workspace.gone;
  setText($("gone-text"), t("goneFolder", state.workspace));
  $("missing").hidden = !state.workspace.missing;
  $("trouble").hidden = !state.trouble;
  setText($("trouble-text"), state.trouble);
  drawPause(state.workspace);
  drawWaiting(state, page === "workspace" || (page === "review" && !task));
  followReview();
  PAGES[page](state);
}

// The tray follows the page that was opened or switched last.
function shareLanguage() {
  if (!live.trouble && live.state.language !== root.lang) call("preferences", { language: root.lang }).catch(() => {});
}

function drawPause({ paused, held, permission }) {
  const stopped = paused || Boolean(held);
  const focused = document.activeElement.closest("#pause, #resume, #pause-all");
  setPill($("access"), t(stopped ? "paused" : permission), stopped ? "warn" : "good");
  $("pause").hidden = stopped;
  $("resume").hidden = $("paused").hidden = !stopped;
  $("pause-all").hidden = paused;
  if (stopped) {
    setText($("paused-title"), t(paused ? "pausedByYou" : `held.${held}`));
    setText($("paused-text"), t(paused ? "pausedByYouText" : "heldText"));
  }
  if (focused && !focused.offsetParent) $(stopped ? "resume" : "pause").focus();
}

// A link carries a ticket, and perhaps a page to show or a folder to offer. None stays in the address bar.
async function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (link.has("ticket")) {
    history.replaceState(null, "", `#${Object.hasOwn(PAGES, link.get("page")) ? link.get("page") : "workspace"}`);
    await enter(link.get("ticket"));
  }
  await refresh();
  shareLanguage();
  if (link.has("ticket") && link.has("folder") && !live.trouble) openPicker(link.get("folder"));
}

for (const element of document.querySelectorAll("[data-icon]")) {
  element.prepend(icon(element.dataset.icon));
}
root.dataset.theme = localStorage.getItem("panel-theme") ?? "";
setLanguage(localStorage.getItem("panel-language") ?? navigator.language);

$("pause").onclick = $("pause-all").onclick = () => act("pause", { paused: true });
$("resume").onclick = () => act("pause", { paused: false });
$("knocking").querySelector("a").onclick = () => scrollTo(0, 0);
$("gone-change").onclick = () => openPicker(live.state.workspace.gone);
$("language").onclick = () => {
  setLanguage(root.lang === "en" ? "zh-CN" : "en");
  localStorage.setItem("panel-language", root.lang);
  shareLanguage();
  draw();
  refresh();
};
$("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Choosing the system's own theme goes back to following the system.
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("panel-theme", root.dataset.theme);
};
addEventListener("hashchange", () => {
  if (location.hash.startsWith("#ticket=")) return followLink();
  if (currentPage() === "review") expireReview();
  draw();
  scrollTo(0, 0);
  $("title").focus();
});
// For what sticks, or is scrolled to, just below the heading.
new ResizeObserver(([{ target }]) => root.style.setProperty("--top", `${target.offsetHeight}px`)).observe(document.querySelector(".top"));
document.addEventListener("visibilitychange", refresh);
// The second half of a double click would land on whatever took the button's place: on Resume
// after Pause, or on the next request's Approve.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button:not(.square, .fold, .up, .down)")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

live.onChange = draw;
await followLink();
for (;;) {
  await new Promise((wake) => setTimeout(wake, document.hidden ? 3000 : 700));
  await refresh();
}
