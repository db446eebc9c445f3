// The Review page: every file that has changed since the last keep, with its net diff.

import { act, live } from "./api.js";
import { drawCounts, drawDiff, foldButton } from "./diff.js";
import { $, ask, drawList, h, icon, report, setText } from "./dom.js";
import { Fetched } from "./fetched.js";
import { drawNotice, isWarning } from "./notices.js";
import { openUndo } from "./undo.js";
import { counted, number, t } from "./words.js";

const OPEN_AT_FIRST = 5;
const review = new Fetched("review");
// The files that the owner opened or closed.
const unfolded = new Map();
let offset = 0;

// On every page, for the count beside the link.
export function followReview() {
  review.follow({ offset });
  const { total = 0, notices = [] } = review.value ?? {};
  const warned = notices.some(isWarning);
  setText($("review-count"), total ? number(total) : warned ? "!" : "");
  $("review-count").classList.toggle("urgent", warned);
}

export function drawReview({ workspace }) {
  const { files = [], notices = [], total = 0, offset: first = 0 } = review.value ?? {};
  $("page-review").ariaBusy = String(!review.value && !review.error);
  setText($("review-error"), review.error);
  $("reviewed").hidden = !review.value || total > 0 || notices.length > 0;
  $("review-head").hidden = !total && !notices.some((notice) => notice.change);
  setText($("review-title"), total ? counted("filesChanged", total) : t("noFileChanged"));
  const sum = (side) => files.reduce((lines, file) => lines + (file.lines?.[side] ?? 0), 0);
  $("review-lines").replaceChildren(...(files.length === total ? drawCounts(sum(0), sum(1)).filter(Boolean) : []));
  $("undo-all").hidden = !total && !notices.some(({ kind }) => kind === "git");

  $("review-notices-card").hidden = !notices.length;
  const placed = notices.map((notice, place) => ({ ...notice, place }));
  drawList($("review-notices"), placed, (notice) => notice.place, (notice) => drawNotice(notice));

  $("review-files-card").hidden = !total;
  const items = files.map((file, place) => {
    const key = `${file.verb} ${file.path} ${workspace.path}`;
    return { ...file, key, open: unfolded.get(key) ?? (place < OPEN_AT_FIRST && !file.output) };
  });
  drawList($("review-files"), items, (file) => file.key, drawFile);
  $("review-pages").hidden = files.length === total;
  setText($("review-place"), t("range", { first: number(first + 1), last: number(first + files.length), total: number(total) }));
  $("review-previous").disabled = !first;
  $("review-next").disabled = first + files.length >= total;
}

function drawFile(file) {
  const toggle = () => {
    unfolded.set(file.key, !file.open);
    drawReview(live.state);
  };
  const ids = file.changes.length > 5 ? counted("changeCount", file.changes.length) : file.changes.join(", ");
  const detail = [file.moved_from && t("movedFrom", file), ids].filter(Boolean).join(" · ");
  const caution = [file.during_job && t("mayBeYours"), file.edited_by_owner && t("editedByYou")].filter(Boolean).join(" ");
  const heading = foldButton(
    file.open,
    toggle,
    h(`span.tag.${file.verb}`, {}, t(`verb.${file.verb}`)),
    h("span.grow", {}, h("b.mono", {}, h("bdi", {}, file.name)), h("small", {}, detail), caution && h("small.caution", {}, caution), file.conflict && h("small.error", {}, t("conflict", { why: file.conflict }))),
    h("span.counts", {}, file.lines ? drawCounts(...file.lines) : []),
  );
  const undo = () => openUndo(t("undoFileTitle", file), { only: [file.path] });
  const buttons = h(
    "div.buttons",
    {},
    h("button.small", { ariaLabel: `${t("undo")} ${file.name}`, disabled: Boolean(file.conflict), onclick: undo }, icon("undo"), t("undo")),
    h("button.small", { ariaLabel: `${t("keep")} ${file.name}`, onclick: () => keep(file.path, review.value.newest) }, icon("check"), t("keep")),
  );
  const diff = file.open && drawDiff({ path: file.path }, "--all");
  // A diff that the owner is reading must not fold when a file arrives above it.
  diff && diff.addEventListener("pointermove", () => unfolded.set(file.key, true));
  return h("li.changed-file", {}, h("div.row", {}, heading, buttons), diff);
}

// `newest` is the last change on screen, so that nothing unseen is marked as reviewed.
function keep(path, newest) {
  review.expire();
  return act("keep", { path, up_to: newest });
}

function turnPage(step) {
  offset = review.value.offset + step * review.value.per_page;
  expireReview();
  scrollTo(0, 0);
}

// The owner's own edits change what an undo can do, and no poll tells of them.
export function expireReview() {
  review.expire();
  live.onChange();
}

$("review-previous").onclick = () => turnPage(-1);
$("review-next").onclick = () => turnPage(1);
$("undo-all").onclick = () => openUndo(t("undoAllTitle"), {});
$("keep-all").onclick = async () => {
  const { total, newest } = review.value;
  const sure = await ask({ title: t("keepAllTitle"), text: t("keepAllText"), yes: t("keepAll") });
  if (sure && (await keep(".", newest))) report("good", total ? counted("kept", total) : t("keptNoFile"), h("p", {}, t("keptHelp")));
};
addEventListener("focus", expireReview);
