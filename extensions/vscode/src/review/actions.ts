/** Keep, Undo and Allow. Each asks what must be asked, and runs the owner's command. */

import * as vscode from "vscode";

import { visible } from "../client/markdown";
import type { ChangedFile, UndoPreview } from "../client/project";
import { inform } from "../messages";
import { openDiff, type Target } from "./diffs";
import { cautionFor, grantText, type Row } from "./views";

const LISTED_FILES = 15;
const UNDO = "Undo";
const COMPARE = "Show Changes";
const THE_REST = "Undo the Rest";
const WITH_JOBS = "Undo Those Too";

export async function keep({ owner, file }: Target): Promise<void> {
  if (owner.review?.newest) {
    await owner.project.keep(owner.review.newest, file?.path);
  }
}

export async function undo({ owner, file, task }: Target): Promise<void> {
  const { project, folder } = owner;
  const scope = { path: file?.path, task: task?.id };
  const preview = await project.previewUndo(scope);
  const blocked = preview.files.filter(({ conflict }) => conflict);
  if (blocked[0]) {
    const answer = await explainConflicts(blocked, preview.files);
    if (answer === COMPARE) {
      await showBlocked(owner, blocked[0]);
    } else if (answer) {
      inform(await project.undo({ ...scope, skipsConflicts: true }));
    }
    return;
  }
  // One file goes without a question, because an undo can itself be undone.
  const isPlain = file && preview.files.length === 1 && !file.during_job;
  const what = `${task ? `task ${task.id}` : "these changes"} in ${folder.name}`;
  const answer = isPlain ? UNDO : await confirmUndo(what, preview);
  if (answer) {
    inform(await project.undo(scope, answer === WITH_JOBS));
  }
}

function explainConflicts(
  blocked: ChangedFile[],
  all: ChangedFile[],
): Thenable<string | undefined> {
  const rest = all.filter((file) => !blocked.includes(file));
  const rows = listed(blocked, ({ conflict }) => conflict ?? "");
  if (rest.length) {
    rows.push("", "These can be undone:", ...listed(rest, ({ path, verb }) => `${path} (${verb})`));
  }
  const options = { modal: true, detail: visible(rows.join("\n")) };
  const buttons = rest.length ? [COMPARE, THE_REST] : [COMPARE];
  return vscode.window.showWarningMessage(
    "Later work is in the way of this undo.",
    options,
    ...buttons,
  );
}

/** In the diff, single blocks can be taken back by hand. A file that was kept has none. */
async function showBlocked(owner: Target["owner"], blocked: ChangedFile): Promise<void> {
  const { path, edited_by_owner } = blocked;
  const row = owner.review?.files.find((each) => each.path === path);
  // The row may be older than the edit that is in the way.
  const file = row && { ...row, edited_by_owner };
  const onDisk = vscode.Uri.joinPath(owner.folder.uri, path);
  await (file ? openDiff({ owner, file }) : vscode.commands.executeCommand("vscode.open", onDisk));
}

async function confirmUndo(what: string, preview: UndoPreview): Promise<string | undefined> {
  const { files, left, notices } = preview;
  const rows = listed(files, (file) => `${file.path} (${file.verb}) ${cautionFor(file)}`);
  rows.push(...notices.slice(0, LISTED_FILES).map(({ text }) => text));
  if (left.length) {
    rows.push("", "What changed in these while a job ran stays, since it may be your own save:");
    rows.push(...listed(left, (file) => `${file.path} (${file.verb})`));
  }
  const title = `Take back ${what}?`;
  const options = { modal: true, detail: visible(rows.join("\n").trim()) };
  const buttons = [
    ...(files.length || !left.length ? [UNDO] : []),
    ...(left.length ? [WITH_JOBS] : []),
  ];
  return vscode.window.showWarningMessage(title, options, ...buttons);
}

function listed(files: ChangedFile[], line: (file: ChangedFile) => string): string[] {
  const more = files.length - LISTED_FILES;
  return [...files.slice(0, LISTED_FILES).map(line), ...(more > 0 ? [`… and ${more} more`] : [])];
}

export async function grant({ owner, refusal }: Row): Promise<void> {
  if (!refusal) {
    return;
  }
  const title = visible(`Allow ${grantText(refusal)} in ${owner.folder.name}?`);
  const detail = visible(
    `${refusal.meaning}\n\nThe model was told: ${refusal.reason}\n\n` +
      "It lasts, for every client of this project, until `allow --remove` withdraws it.",
  );
  if (await vscode.window.showWarningMessage(title, { modal: true, detail }, "Allow")) {
    inform(await owner.project.grant(refusal));
  }
}

export async function dismiss({ owner, refusal }: Row): Promise<void> {
  if (refusal) {
    await owner.project.dismiss(refusal);
  }
}
