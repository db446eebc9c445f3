/** Connects the review's views, diffs and commands. */

import * as vscode from "vscode";

import { command } from "../messages";
import { SECTION } from "../settings";
import { dismiss, grant, keep, undo } from "./actions";
import { activeTarget, openDiff, registerDiffs, type Target } from "./diffs";
import { hasChanges, type Reviews } from "./reviews";
import { openTaskDiff, registerTasks } from "./tasks";
import { registerViews, Row } from "./views";

type Action<T> = (target: T) => Promise<void>;

export function registerReview(reviews: Reviews): vscode.Disposable[] {
  const act = async <T>(action: Action<T>, targets: T[]) => {
    await vscode.window.withProgress({ location: { viewId: `${SECTION}.changes` } }, async () => {
      try {
        for (const target of targets) {
          await action(target);
        }
      } finally {
        await reviews.refresh();
      }
    });
  };
  // From the diff's title bar, the argument is the file's URI.
  const onFile = (action: Action<Target>) => (given: unknown) => {
    const target = given instanceof Row ? given : activeTarget(reviews);
    return act(action, target ? [target] : []);
  };
  // From the view's title bar, the argument is whichever row is selected.
  const onAll = (action: Action<Target>) => () =>
    act(
      action,
      reviews.all.filter(hasChanges).map((owner) => ({ owner })),
    );
  return [
    ...registerViews(reviews),
    ...registerDiffs(reviews),
    ...registerTasks(reviews),
    command("openDiff", openDiff),
    command("openTaskDiff", openTaskDiff),
    command("undoTask", (row: Row) => act(undo, [row])),
    command("keep", onFile(keep)),
    command("undo", onFile(undo)),
    command("keepAll", onAll(keep)),
    command("undoAll", onAll(undo)),
    command("grant", (row: Row) => act(grant, [row])),
    command("dismiss", (row: Row) => act(dismiss, [row])),
    command("refresh", () => reviews.refresh()),
    vscode.workspace.onDidChangeConfiguration(async (event) => {
      if (event.affectsConfiguration(`${SECTION}.program`)) {
        await reviews.refresh();
      }
    }),
    // A save can overlap a change, which the journal does not record.
    vscode.workspace.onDidSaveTextDocument(async ({ uri }) => {
      const isListed = reviews.all.some(({ folder, review }) =>
        review?.files.some(({ path }) => vscode.Uri.joinPath(folder.uri, path).path === uri.path),
      );
      if (isListed) {
        await reviews.refresh();
      }
    }),
  ];
}
