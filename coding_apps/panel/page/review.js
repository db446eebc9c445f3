// The Review page: all since the last keep, or one task. Its heading, and what covers all its files.

import { act, callHere, live } from "./api.js";
import { drawCounts } from "./diff.js";
import { $, ask, drawList, h, report, setText } from "./dom.js";
import { Fetched } from "./fetched.js";
import { drawNotice, isWarning } from "./notices.js";
import { drawFiles } from "./review-files.js";
import { drawTaskDetails, taskFacts, undoTask } from "./tasks.js";
import { openUndo } from "./undo.js";
import { counted, number, t } from "./words.js";

const unreviewed = new Fetched("review");
const ofTask = new Fetched("review");
let drawn = [];
let isCounting = false;

export const shownTask = () => location.hash.match(/^#review\/(t\d+)$/)?.[1] ?? "";

// On every page, for the count beside the link.
export function followReview() {
  unreviewed.follow({});
  const { files = [], notices = [] } = unreviewed.value ?? {};
  const warned = notices.some(isWarning);
  setText($("review-count"), files.length ? number(files.length) : warned ? "!" : "");
  $("review-count").classList.toggle("urgent", warned);
}

export function drawReview(state) {
  const id = shownTask();
  if (id) ofTask.follow({ task: id });
  const { value, error } = id ? ofTask : unreviewed;
  const review = (value?.task?.id ?? "") === id ? value : null;
  $("page-review").ariaBusy = String(!review && !error);
  setText($("review-error"), error);
  if (review?.uncounted && !isCounting) countLines(review, id);
  // This runs with every poll, and a review can have thousands of files.
  const news = [review, review?.uncounted, id, document.documentElement.lang];
  if (news.every((each, place) => each === drawn[place])) return;
  drawn = news;

  const { files = [], notices = [], task = null, newest } = review ?? {};
  $("reviewed").hidden = !review || Boolean(task) || files.length > 0 || notices.length > 0;
  $("review-head").hidden = !task && !files.length && !notices.some((notice) => notice.change);
  setText($("review-title"), files.length ? counted("filesChanged", files.length) : t("noFileChanged"));
  setText($("review-about"), task ? `${task.id} · ${taskFacts(task)}` : t("reviewExplained"));
  const sum = (side) => files.reduce((lines, file) => lines + (file.lines?.[side] ?? 0), 0);
  $("review-lines").replaceChildren(...(review?.uncounted ? [] : drawCounts(sum(0), sum(1)).filter(Boolean)));
  $("review-task").replaceChildren(...(task ? drawTaskDetails(task) : []));
  $("undo-all").hidden = Boolean(task) || (!files.length && !notices.some(({ kind }) => kind === "git"));
  $("keep-all").hidden = Boolean(task);
  $("all-tasks").hidden = !task;
  $("undo-task").hidden = !task || task.state === "undone";
  $("undo-task").onclick = () => undoTask(task);

  $("review-notices-card").hidden = !notices.length;
  const placed = notices.map((notice, place) => ({ ...notice, place }));
  drawList($("review-notices"), placed, (notice) => notice.place, (notice) => drawNotice(notice));
  drawFiles({ files, task, subject: `${id} ${state.workspace.path}`, keep: (path) => keep(path, newest), expire: expireReview });
}

// A long list comes before the lines of its later files are counted.
async function countLines(review, task) {
  isCounting = true;
  const counts = await callHere("counts", { task }).catch(() => null);
  isCounting = false;
  if (!counts) return;
  for (const file of review.files) file.lines = counts[file.version] ?? file.lines;
  review.uncounted = false;
  live.onChange();
}

// `newest` is the last change on screen, so that nothing unseen is marked as reviewed.
async function keep(path, newest) {
  const done = await act("keep", { path, up_to: newest });
  // The row goes at once, since a long list takes a while to come again.
  if (done && unreviewed.value) unreviewed.value = { ...unreviewed.value, files: unreviewed.value.files.filter((file) => file.path !== path) };
  expireReview();
  return done;
}

// The owner's own edits change what an undo can do, and no poll tells of them.
export function expireReview() {
  unreviewed.expire();
  ofTask.expire();
  live.onChange();
}

$("undo-all").onclick = () => openUndo(t("undoAllTitle"), {});
$("keep-all").onclick = async () => {
  const { files, newest } = unreviewed.value;
  const text = [t("keepAllText"), $("filter").value.trim() && t("keepAllFiltered")].filter(Boolean).join(" ");
  if ((await ask({ title: t("keepAllTitle"), text, yes: t("keepAll") })) && (await keep(".", newest))) {
    report("good", files.length ? counted("kept", files.length) : t("keptNoFile"), h("p", {}, t("keptHelp")));
  }
};
addEventListener("focus", expireReview);
addEventListener("panel-undone", expireReview);
