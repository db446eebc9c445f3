/** Keep, Undo and Allow. Each asks what must be asked, and runs the owner's command. */

import * as vscode from "vscode";

import { visible } from "../client/markdown";
import type { ChangedFile, UndoPreview } from "../client/project";
import { saveFirst } from "../folders";
import { inform } from "../messages";
import type { Target } from "./diffs";
import { cautionFor, grantText, type Row } from "./views";

const LISTED_FILES = 15;
const UNDO = "Undo";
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
  // One file goes without a question, because an undo can itself be undone.
  const isPlain = file && preview.files.length === 1 && !file.during_job;
  const wouldBeRefused = preview.files.some(({ conflict }) => conflict);
  const what = `${task ? `task ${task.id}` : "these changes"} in ${folder.name}`;
  const answer = isPlain || wouldBeRefused ? UNDO : await confirmUndo(what, preview);
  if (!answer) {
    return;
  }
  const withJobs = answer === WITH_JOBS;
  const files = withJobs ? [...preview.files, ...preview.left] : preview.files;
  const paths = files.flatMap(({ path, moved_from }) => [path, moved_from ?? path]);
  if (await saveFirst(folder, paths, "Undo")) {
    inform(await project.undo(scope, withJobs));
  }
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
