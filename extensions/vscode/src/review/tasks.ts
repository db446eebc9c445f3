/** The list of tasks. One opens to its files, commits and commands, as they were recorded. */

import { posix } from "node:path";

import * as vscode from "vscode";

import { visible } from "../client/markdown";
import type { Side, Task } from "../client/project";
import { endingOf, summaryOf } from "../client/taskText";
import { showFault } from "../messages";
import { SECTION } from "../settings";
import { authorityOf, EMPTY, informIfNoDiff, RecordedFiles } from "./diffs";
import type { FolderReview, Reviews } from "./reviews";
import { fileRow, Row, topRows } from "./views";

const SCHEME = "coding-agent-task";

export function registerTasks(reviews: Reviews): vscode.Disposable[] {
  const changed = new vscode.EventEmitter<undefined>();
  const view = vscode.window.createTreeView<Row>(`${SECTION}.tasks`, {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getTreeItem: (row) => row,
      // Asked only while the view shows, so a closed one runs no program.
      async getChildren(row) {
        await reviews.start();
        if (row) {
          return row.task ? detailRows(row.owner, row.task).catch(noRows) : row.children;
        }
        const owners = reviews.all.filter(({ review }) => review?.newest);
        const tasks = await Promise.all(owners.map(({ project }) => project.tasks().catch(noRows)));
        return topRows(reviews.all, (owner) =>
          (tasks[owners.indexOf(owner)] ?? []).map((task) => taskRow(owner, task)),
        );
      },
    },
  });
  const read = async (uri: vscode.Uri) => {
    await reviews.start();
    const [authority, task = "", side] = uri.authority.split("-");
    const owner = reviews.all.find((each) => authorityOf(each) === authority);
    return owner && side !== EMPTY
      ? owner.project.inTask(task, uri.path.slice(1), side as Side)
      : new Uint8Array();
  };
  const follow = reviews.onDidChange(() => {
    changed.fire(undefined);
  });
  return [vscode.Disposable.from(changed), view, follow, new RecordedFiles(read).register(SCHEME)];
}

function noRows(error: unknown): never[] {
  void showFault(error);
  return [];
}

function taskRow(owner: FolderReview, task: Task): Row {
  const isUndone = task.state === "undone";
  const row = new Row(owner, `${task.id}  ${summaryOf(task)}`, isUndone ? "discard" : "tasklist");
  const time = new Date(task.started * 1000).toLocaleString(vscode.env.language);
  const state = task.state === "in_force" ? "" : task.state.replace("_", " ");
  row.task = task;
  row.id = JSON.stringify([owner.project.folder, task.id]);
  row.description = visible([state, task.client, time].filter(Boolean).join(", "));
  row.collapsibleState = vscode.TreeItemCollapsibleState.Collapsed;
  row.contextValue = isUndone ? "undoneTask" : "task";
  return row;
}

async function detailRows(owner: FolderReview, task: Task): Promise<Row[]> {
  const { files } = await owner.project.changesOf(task.id);
  const lost = `The journal no longer holds its first changes (${task.lost}).`;
  return [
    ...(task.lost ? [new Row(owner, lost, "warning")] : []),
    ...files.map((file) => {
      const row = fileRow(owner, file);
      row.task = task;
      row.id = row.contextValue = undefined;
      row.command = { title: "Open Changes", command: `${SECTION}.openTaskDiff`, arguments: [row] };
      return row;
    }),
    ...task.commits.map((commit) => new Row(owner, commit, "git-commit")),
    ...task.commands.map((ran) => {
      const icon = ran.exit_code === 0 ? "pass" : ran.exit_code ? "error" : "debug-stop";
      const row = new Row(owner, ran.command, icon);
      row.description = visible(endingOf(ran));
      return row;
    }),
  ];
}

export async function openTaskDiff({ owner, task, file }: Row): Promise<void> {
  if (!task || !file || informIfNoDiff(file)) {
    return;
  }
  const uri = (side: Side | typeof EMPTY) => {
    const authority = [authorityOf(owner), task.id, side].join("-");
    return vscode.Uri.from({ scheme: SCHEME, authority, path: `/${file.path}` });
  };
  const before = uri(file.verb === "created" ? EMPTY : "before");
  const after = uri(file.verb === "deleted" ? EMPTY : "after");
  // Only text can be compared with nothing.
  if (file.added === null && (file.verb === "created" || file.verb === "deleted")) {
    await vscode.commands.executeCommand("vscode.open", file.verb === "created" ? after : before);
    return;
  }
  const title = `${posix.basename(file.path)} (${file.verb} in ${task.id})`;
  await vscode.commands.executeCommand("vscode.diff", before, after, title);
}
