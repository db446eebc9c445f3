/** A changed file in the editor's own diff, beside its bytes from before the agent's changes. */

import { hash } from "node:crypto";
import { posix } from "node:path";

import * as vscode from "vscode";

import type { ChangedFile, Task } from "../client/project";
import { inform } from "../messages";
import { SECTION } from "../settings";
import type { FolderReview, Reviews } from "./reviews";

const SCHEME = "coding-agent";
export const EMPTY = "empty";

export interface Target {
  owner: FolderReview;
  file?: ChangedFile;
  task?: Task;
}

export async function openDiff({ owner, file }: Target): Promise<void> {
  if (!file || informIfNoDiff(file)) {
    return;
  }
  const onDisk = vscode.Uri.joinPath(owner.folder.uri, file.path);
  // Only text can be compared with nothing.
  if (file.verb === "created" && file.added === null) {
    await vscode.commands.executeCommand("vscode.open", onDisk);
    return;
  }
  if (file.verb === "deleted" && file.removed === null) {
    await vscode.commands.executeCommand("vscode.open", earlierUri(owner, file));
    return;
  }
  const empty = earlierUri(owner, file).with({ query: EMPTY });
  const before = file.verb === "created" ? empty : earlierUri(owner, file);
  const after = file.verb === "deleted" || file.gone ? empty : onDisk;
  const title = `${posix.basename(file.path)} (${file.verb} ${authorOf(file)})`;
  await vscode.commands.executeCommand("vscode.diff", before, after, title);
}

export function informIfNoDiff(file: ChangedFile): boolean {
  const hasNone = file.hidden || file.kind !== "file";
  if (hasNone) {
    const what = file.hidden ? "hidden from the tools" : `a ${file.kind}`;
    inform(`${file.path} is ${what}, so it has no diff. Keep and Undo work.`);
  }
  return hasNone;
}

function authorOf(file: ChangedFile): string {
  if (file.edited_by_owner) {
    return "by the agent and by you";
  }
  return file.during_job ? "by a job or by you" : "by the agent";
}

/** The file whose diff is in front. */
export function activeTarget(reviews: Reviews): Target | undefined {
  const before = beforeUri(vscode.window.tabGroups.activeTabGroup.activeTab);
  return before && targetOf(reviews, before);
}

export function registerDiffs(reviews: Reviews): vscode.Disposable[] {
  const files = new RecordedFiles(async (uri) => {
    // A diff may come back with its window, before anything was read.
    await reviews.start();
    const target = targetOf(reviews, uri);
    return target && uri.query !== EMPTY
      ? target.owner.project.before(target.file.path)
      : new Uint8Array();
  });
  const tabGroups = vscode.window.tabGroups;
  const markActive = () => {
    const isReviewing = activeTarget(reviews) !== undefined;
    void vscode.commands.executeCommand("setContext", `${SECTION}.diffIsActive`, isReviewing);
  };
  const follow = () => {
    for (const tab of tabGroups.all.flatMap((group) => group.tabs)) {
      const before = beforeUri(tab);
      if (before && targetOf(reviews, before)) {
        files.markChanged(before);
      } else if (before && !tab.isDirty) {
        void tabGroups.close(tab, true);
      }
    }
    markActive();
  };
  return [
    files.register(SCHEME),
    reviews.onDidChange(follow),
    tabGroups.onDidChangeTabs(markActive),
    tabGroups.onDidChangeTabGroups(markActive),
  ];
}

function beforeUri(tab: vscode.Tab | undefined): vscode.Uri | undefined {
  const input = tab?.input;
  const isDiff =
    input instanceof vscode.TabInputTextDiff || input instanceof vscode.TabInputNotebookDiff;
  return isDiff && input.original.scheme === SCHEME ? input.original : undefined;
}

/** The authority tells nested folders apart. The image viewer would replace a query. */
export function authorityOf({ folder }: FolderReview): string {
  return hash("sha256", folder.uri.toString()).slice(0, 8);
}

function earlierUri(owner: FolderReview, file: ChangedFile): vscode.Uri {
  const authority = authorityOf(owner);
  return vscode.Uri.joinPath(owner.folder.uri, file.path).with({ scheme: SCHEME, authority });
}

function targetOf(reviews: Reviews, uri: vscode.Uri): (Target & { file: ChangedFile }) | undefined {
  const targets = reviews.all.flatMap((owner) =>
    (owner.review?.files ?? []).map((file) => ({ owner, file })),
  );
  return targets.find(
    ({ owner, file }) =>
      uri.path.endsWith(posix.basename(file.path)) &&
      earlierUri(owner, file).toString() === uri.with({ query: "" }).toString(),
  );
}

function readOnly(): never {
  throw vscode.FileSystemError.NoPermissions();
}

/** Bytes and not text, so that the editor decodes both sides alike, and can compare images. */
export class RecordedFiles implements vscode.FileSystemProvider {
  private readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changed.event;
  readonly readDirectory = readOnly;
  readonly createDirectory = readOnly;
  readonly writeFile = readOnly;
  readonly delete = readOnly;
  readonly rename = readOnly;

  constructor(readonly readFile: (uri: vscode.Uri) => Promise<Uint8Array>) {}

  register(scheme: string): vscode.Disposable {
    const options = { isReadonly: true, isCaseSensitive: true };
    return vscode.workspace.registerFileSystemProvider(scheme, this, options);
  }

  markChanged(uri: vscode.Uri): void {
    this.changed.fire([{ type: vscode.FileChangeType.Changed, uri }]);
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  stat(): vscode.FileStat {
    return { type: vscode.FileType.File, ctime: 0, mtime: Date.now(), size: 0 };
  }
}
