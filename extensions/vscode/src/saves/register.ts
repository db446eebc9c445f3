/** Follows the open files and the explorer. Nothing here may hold up or break the owner's work. */

import * as vscode from "vscode";

import type { EditorLink, FileEdit } from "../client/editorLink";
import { BEFORE_SAVE_MILLISECONDS, isInTime } from "./disk";
import { OpenNotebook } from "./openNotebook";
import { OpenText } from "./openText";

const POLL_MILLISECONDS = 300;
// The program may have to start first.
const EXPLORER_MILLISECONDS = 3_000;

export function registerSaves(link: EditorLink, stored: vscode.Memento): vscode.Disposable[] {
  const { workspace } = vscode;
  const texts = new Map<vscode.TextDocument, OpenText>();
  const notebooks = new Map<vscode.NotebookDocument, OpenNotebook>();
  const openText = (document: vscode.TextDocument) => {
    if (isLocal(document.uri) && !texts.has(document)) {
      texts.set(document, new OpenText(document, link, stored));
    }
  };
  const openNotebook = (notebook: vscode.NotebookDocument) => {
    if (isLocal(notebook.uri) && notebook.notebookType === "jupyter-notebook") {
      notebooks.set(notebook, new OpenNotebook(notebook, link));
    }
  };
  // So that the program is there by the time of the save.
  const warmUp = ({ isDirty, uri }: { isDirty: boolean; uri: vscode.Uri }) =>
    isDirty && (isLocal(uri) || uri.scheme === "untitled") && quietly(link.configPath());
  workspace.textDocuments.forEach(openText);
  workspace.notebookDocuments.forEach(openNotebook);
  const timer = setInterval(() => {
    for (const open of [...texts.values(), ...notebooks.values()]) {
      void quietly(open.poll());
    }
  }, POLL_MILLISECONDS);
  return [
    new vscode.Disposable(clearInterval.bind(undefined, timer)),
    workspace.onDidOpenTextDocument(openText),
    workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      texts.get(document)?.changed(contentChanges.length > 0);
      return contentChanges.length > 0 || warmUp(document);
    }),
    workspace.onWillSaveTextDocument((event) => {
      event.waitUntil(beforeSave(texts.get(event.document)));
    }),
    workspace.onDidSaveTextDocument((document) => quietly(texts.get(document)?.didSave())),
    workspace.onDidCloseTextDocument((document) => {
      // A change of language closes and opens it, with its unsaved text.
      if (document.isClosed) {
        texts.get(document)?.closed();
        texts.delete(document);
      }
    }),
    workspace.onDidOpenNotebookDocument(openNotebook),
    workspace.onDidChangeNotebookDocument(({ notebook }) => warmUp(notebook)),
    workspace.onWillSaveNotebookDocument((event) => {
      event.waitUntil(beforeSave(notebooks.get(event.notebook)));
    }),
    workspace.onDidSaveNotebookDocument((notebook) => quietly(notebooks.get(notebook)?.didSave())),
    workspace.onDidCloseNotebookDocument((notebook) => notebooks.delete(notebook)),
    ...reportExplorer(link),
  ];
}

function reportExplorer(link: EditorLink): vscode.Disposable[] {
  const { workspace } = vscode;
  const announce = (uris: readonly vscode.Uri[]) => {
    const paths = pathsOf(uris);
    return isInTime(link.tell({ type: "will_change", paths }), EXPLORER_MILLISECONDS);
  };
  const report = (edits: FileEdit[]) => Promise.all(edits.map((edit) => quietly(link.tell(edit))));
  const reportEach = (type: "created" | "deleted", uris: readonly vscode.Uri[]) =>
    report(pathsOf(uris).map((path) => ({ type, path })));
  return [
    workspace.onWillCreateFiles((event) => {
      event.waitUntil(announce(event.files));
    }),
    workspace.onWillDeleteFiles((event) => {
      event.waitUntil(announce(event.files));
    }),
    workspace.onWillRenameFiles((event) => {
      event.waitUntil(announce(event.files.flatMap(({ oldUri, newUri }) => [oldUri, newUri])));
    }),
    workspace.onDidCreateFiles(({ files }) => reportEach("created", files)),
    workspace.onDidDeleteFiles(({ files }) => reportEach("deleted", files)),
    workspace.onDidRenameFiles(({ files }) =>
      report(
        files
          .filter(({ oldUri, newUri }) => isLocal(oldUri) && isLocal(newUri))
          .map(({ oldUri, newUri }) => ({ type: "moved", path: oldUri.fsPath, to: newUri.fsPath })),
      ),
    ),
  ];
}

async function beforeSave(open: OpenText | OpenNotebook | undefined): Promise<void> {
  if (open) {
    await isInTime(open.willSave(), BEFORE_SAVE_MILLISECONDS);
  }
}

function isLocal({ scheme }: vscode.Uri): boolean {
  return scheme === "file";
}

function pathsOf(uris: readonly vscode.Uri[]): string[] {
  return uris.filter(isLocal).map(({ fsPath }) => fsPath);
}

/** Without the program, the editor works as it would without the extension. */
async function quietly(work: Promise<unknown> | undefined): Promise<void> {
  await work?.catch(() => undefined);
}
