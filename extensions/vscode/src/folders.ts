/** The workspace's folders, and the files in them that are not saved. */

import { isAbsolute, relative, sep } from "node:path";

import * as vscode from "vscode";

import { NoFolder } from "./client/fixes";

export type Folder = vscode.WorkspaceFolder;
type Unsaved = vscode.TextDocument | vscode.NotebookDocument;

export function localFolders(): Folder[] {
  return (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => uri.scheme === "file");
}

/** Asks only if there are several. Gives nothing if the person cancels. */
export async function chooseFolder(): Promise<Folder | undefined> {
  const folders = localFolders();
  if (!folders.length) {
    throw new NoFolder();
  }
  if (folders.length === 1) {
    return folders[0];
  }
  const items = folders.map((folder) => ({
    label: folder.name,
    description: folder.uri.fsPath,
    folder,
  }));
  return (await vscode.window.showQuickPick(items, { title: "Which folder?" }))?.folder;
}

export function unsavedIn(folder: Folder): Unsaved[] {
  const { textDocuments, notebookDocuments } = vscode.workspace;
  return [...textDocuments, ...notebookDocuments].filter(
    ({ isDirty, uri }) => isDirty && uri.scheme === "file" && holds(folder.uri.fsPath, uri.fsPath),
  );
}

export function unsavedText(unsaved: Unsaved[]): string {
  const names = unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri, false));
  return `${names.join(", ")} ${names.length === 1 ? "has" : "have"} unsaved changes.`;
}

function holds(outer: string, inner: string): boolean {
  const way = relative(outer, inner);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}
