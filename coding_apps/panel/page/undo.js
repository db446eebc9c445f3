// The dialog that says what an undo will do to each file, and the result that it leaves.

import { act, callHere, reasonOf } from "./api.js";
import { $, drawList, h, report, setText } from "./dom.js";
import { drawNotice } from "./notices.js";
import { counted, t } from "./words.js";

let asked = null;
let plan = null;
let turns = 0;

// `subject` is { change } with the id of a change or a task, or {} for all since the last keep.
// Either may have { only: [path] }.
export function openUndo(title, subject, offerLater = false) {
  asked = { ...subject, and_later: false, leave_out: [], with_jobs: false, job_files: [] };
  setText($("undo-title"), title);
  $("undo-later").checked = $("undo-jobs").checked = false;
  $("undo-later").parentElement.hidden = !offerLater;
  draw(null);
  $("undo").showModal();
  preview();
}

// The server is asked after every tick, since some files can only go back together.
async function preview() {
  const turn = ++turns;
  $("undo-yes").disabled = true;
  $("undo").ariaBusy = "true";
  const answer = await callHere("preview", asked).catch((error) => error);
  if (turn !== turns) return;
  $("undo").ariaBusy = "false";
  if (answer instanceof Error) draw(null, reasonOf(answer));
  else draw(answer);
}

function draw(answer, error = "") {
  plan = answer;
  const { files = [], notices = [], git = [], total = 0, included = 0, of_jobs: ofJobs = 0 } = plan ?? {};
  setText($("undo-error"), error);
  setText($("undo-text"), plan ? summary(plan) : error ? "" : t("undoWorking"));
  drawList($("undo-files"), files, (file) => `${file.verb} ${file.path}`, drawChoice);
  $("undo-files").querySelectorAll("input").forEach((box, place) => (box.checked = files[place].included));
  setText($("undo-more"), total > files.length ? counted("undoMore", total - files.length) : "");
  $("undo-jobs").parentElement.hidden = !ofJobs;
  setText($("undo-jobs-text"), counted("undoJobs", ofJobs));
  $("undo-warning").hidden = !files.some((file) => file.by_command && file.included);
  $("undo-git").replaceChildren(...git.map((notice) => drawNotice(notice, false)));
  $("undo-notices").replaceChildren(...notices.map((notice) => drawNotice(notice)));
  $("undo-stays").hidden = !notices.length;
  setText($("undo-yes"), included ? counted("undoFiles", included) : t("undo"));
  $("undo-yes").disabled = !plan?.possible;
}

function summary({ possible, included, total, git, carried_along: carried }) {
  if (!possible) return t(total ? "undoNothingChosen" : "undoNothing");
  const moved = carried.length ? ` ${t("undoCarried", { ids: carried.join(", ") })}` : "";
  return t(included ? "undoText" : git?.length ? "undoGitOnly" : "undoNoFile") + moved;
}

function effect(file, tense) {
  if (file.conflict) return t("conflict", { why: file.conflict });
  if (!file.included) return t(file.during_job ? "leftOutJob" : "leftOut");
  return t(`${tense}.${file.merged && file.verb === "changed" ? "merged" : file.verb}`, file);
}

function drawChoice(file) {
  const onchange = ({ target }) => {
    asked.leave_out = asked.leave_out.filter((path) => path !== file.path);
    asked.job_files = asked.job_files.filter((path) => path !== file.path);
    if (!target.checked) asked.leave_out.push(file.path);
    else asked.job_files.push(file.path);
    preview();
  };
  const box = h("input", { type: "checkbox", disabled: Boolean(file.conflict), onchange });
  const tone = file.conflict || (file.included && file.verb === "created") ? ".error" : "";
  return h("li", {}, h("label", {}, box, h("span.grow", {}, h("bdi.mono", {}, file.name), h(`small${tone}`, {}, effect(file, "will"))), file.by_command && h("span.tag", {}, t(file.during_job ? "duringJob" : "byCommand"))));
}

function reportDone({ id, files, total, included, notices, git = [] }) {
  const stayed = total - included;
  const done = [included && counted("undoDone", included), git.length && t("undoDoneGit")];
  const title = done.filter(Boolean).join(" ") || t("undoDoneNoFile");
  const rows = files
    .toSorted((one, other) => one.included - other.included)
    .map((file) => h("li", {}, h("bdi.mono", {}, file.name), ` — ${effect(file, "did")}`));
  report(
    stayed || notices.some(({ kind }) => kind === "lost") ? "warn" : "good",
    stayed ? `${title} ${counted("undoStayed", stayed)}` : title,
    h("p", {}, t("undoId", { id })),
    total > 0 && h("details", { open: total <= 3 }, h("summary", {}, counted("files", total)), h("ul", {}, rows)),
    notices.length > 0 && [h("p", {}, t("undoStays")), h("ul.remarks", {}, notices.map((notice) => drawNotice(notice)))],
  );
}

$("undo-later").onchange = ({ target }) => {
  asked.and_later = target.checked;
  preview();
};
$("undo-jobs").onchange = ({ target }) => {
  const ofJobs = new Set(plan?.files.filter((file) => file.during_job).map((file) => file.path));
  Object.assign(asked, { with_jobs: target.checked, job_files: [], leave_out: asked.leave_out.filter((path) => !ofJobs.has(path)) });
  preview();
};
$("undo-cancel").onclick = () => $("undo").close();
$("undo-yes").onclick = async () => {
  $("undo").close();
  const done = await act("undo", { ...asked, fingerprint: plan.fingerprint });
  if (done) reportDone(done);
  dispatchEvent(new Event("panel-undone"));
};
