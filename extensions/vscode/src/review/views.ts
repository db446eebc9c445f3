/** The two lists: what changed, and the refusals that wait for a grant. */

import { posix } from "node:path";

import * as vscode from "vscode";

import { fixesOfError } from "../client/fixes";
import { visible } from "../client/markdown";
import { messageOf } from "../client/program";
import type { ChangedFile, Job, Refusal, Task } from "../client/project";
import { commandOf } from "../messages";
import { SECTION } from "../settings";
import { type FolderReview, hasChanges, type Reviews } from "./reviews";

export class Row extends vscode.TreeItem {
  children: Row[] = [];
  file?: ChangedFile;
  job?: Job;
  refusal?: Refusal;
  task?: Task;

  constructor(
    readonly owner: FolderReview,
    label: string,
    icon: string | undefined,
  ) {
    super(visible(label));
    this.tooltip = visible(label);
    this.iconPath = icon === undefined ? undefined : new vscode.ThemeIcon(icon);
  }
}

export function registerViews(reviews: Reviews): vscode.Disposable[] {
  const changed = new vscode.EventEmitter<undefined>();
  const view = (name: string, rowsOf: (owner: FolderReview) => Row[]) =>
    vscode.window.createTreeView<Row>(`${SECTION}.${name}`, {
      treeDataProvider: {
        onDidChangeTreeData: changed.event,
        getTreeItem: (row) => row,
        async getChildren(row) {
          await reviews.start();
          return row ? row.children : topRows(reviews.all, rowsOf);
        },
      },
    });
  const changes = view("changes", changeRows);
  const waiting = view("waiting", (owner) => owner.waiting.map((one) => refusalRow(owner, one)));
  const update = () => {
    const files = reviews.all.flatMap(({ review }) => review?.files ?? []).length;
    const refusals = reviews.all.flatMap((owner) => owner.waiting).length;
    const hasRows = reviews.all.some(hasChanges);
    changes.badge = badge(files, "to review");
    waiting.badge = badge(refusals, "waiting for a grant");
    // Unlike a row, a message wraps.
    const problems = new Set(
      reviews.all
        .map(({ problem }) => problem)
        .filter(Boolean)
        .map(messageOf),
    );
    changes.message = [...problems].join("\n");
    const state = problems.size ? "failed" : "read";
    void vscode.commands.executeCommand("setContext", `${SECTION}.reviewState`, state);
    void vscode.commands.executeCommand("setContext", `${SECTION}.hasChanges`, hasRows);
    changed.fire(undefined);
  };
  return [vscode.Disposable.from(changed), changes, waiting, reviews.onDidChange(update)];
}

function badge(value: number, what: string): vscode.ViewBadge {
  return { value, tooltip: value ? `${value} ${what}` : "" };
}

export function topRows(owners: FolderReview[], rowsOf: (owner: FolderReview) => Row[]): Row[] {
  if (owners.length === 1) {
    return owners.flatMap(rowsOf);
  }
  const rows = owners.map((owner) => {
    const row = new Row(owner, owner.folder.name, "root-folder");
    row.children = rowsOf(owner);
    row.collapsibleState = vscode.TreeItemCollapsibleState.Expanded;
    row.contextValue = "folder";
    return row;
  });
  return rows.filter((row) => row.children.length);
}

function changeRows(owner: FolderReview): Row[] {
  const { files = [], notices = [], jobs = [] } = owner.review ?? {};
  return [
    ...(owner.problem ? fixRows(owner) : []),
    ...notices.map(
      ({ kind, text }) => new Row(owner, text, kind === "git" ? "git-commit" : "warning"),
    ),
    ...jobs.map((job) => jobRow(owner, job)),
    ...files.map((file) => fileRow(owner, file)),
  ];
}

function fixRows(owner: FolderReview): Row[] {
  const again = { title: "Try Again", command: `${SECTION}.refresh` };
  return [...fixesOfError(owner.problem), again].map((fix) => {
    const row = new Row(owner, fix.title, "arrow-right");
    row.command = commandOf(fix, owner.folder);
    return row;
  });
}

function jobRow(owner: FolderReview, job: Job): Row {
  const row = new Row(owner, job.command, "loading~spin");
  row.job = job;
  row.description = "running";
  row.tooltip = visible(`${job.command}\nWhat it changes is listed once it ends.`);
  row.contextValue = "job";
  return row;
}

export function fileRow(owner: FolderReview, file: ChangedFile): Row {
  const caution = cautionFor(file);
  const name = posix.basename(file.path) + (file.kind === "folder" ? "/" : "");
  const row = new Row(owner, name, caution ? "warning" : undefined);
  const what = file.moved_from ? `moved from ${file.moved_from}` : file.verb;
  const lines = file.added === null ? "" : `+${file.added} −${file.removed}`;
  const parent = posix.dirname(file.path).replace(/^\.$/, "");
  row.file = file;
  row.id = JSON.stringify([owner.project.folder, file.path, file.kind]);
  row.resourceUri = vscode.Uri.joinPath(owner.folder.uri, file.path);
  row.iconPath ??= file.kind === "folder" ? vscode.ThemeIcon.Folder : vscode.ThemeIcon.File;
  row.description = visible([parent, what, lines].filter(Boolean).join("  "));
  row.tooltip = visible([`${file.path}: ${what}`, caution].filter(Boolean).join("\n"));
  row.contextValue = "file";
  row.command = { title: "Open Changes", command: `${SECTION}.openDiff`, arguments: [row] };
  return row;
}

export function cautionFor(file: ChangedFile): string {
  const duringJob = "It changed while a job ran, so this may be your own save.";
  const edited = "You have edited it too, so not all of its diff is the agent's.";
  const cautions = [file.during_job && duringJob, file.edited_by_owner && edited, file.conflict];
  return cautions.filter(Boolean).join(" ");
}

export function grantText({ kind, value, option }: Refusal): string {
  return [kind, value, option].filter(Boolean).join(" ");
}

function refusalRow(owner: FolderReview, refusal: Refusal): Row {
  const row = new Row(owner, grantText(refusal), "lock");
  row.refusal = refusal;
  row.description = refusal.count > 1 ? `refused ${refusal.count} times` : "";
  row.tooltip = visible(`${refusal.reason}\nIf allowed: ${refusal.meaning}`);
  row.contextValue = "refusal";
  row.command = { title: "Allow", command: `${SECTION}.grant`, arguments: [row] };
  return row;
}
