/** One open Jupyter notebook. Its cells cannot be merged as lines, so the owner chooses. */

import { stat } from "node:fs/promises";

import type * as vscode from "vscode";

import type { EditorLink } from "../client/editorLink";
import { bytesAt, forceConflict, isInTime } from "./disk";

export class OpenNotebook {
  /** Of the file that the editor has read or written last. */
  private loaded: { size: number; mtimeMs: number } | undefined;
  private before: Buffer | undefined;

  constructor(
    private readonly notebook: vscode.NotebookDocument,
    private readonly link: EditorLink,
  ) {}

  async poll(): Promise<void> {
    const found = await stat(this.notebook.uri.fsPath);
    if (!this.notebook.isDirty || !this.loaded) {
      this.loaded = found;
    }
  }

  async willSave(): Promise<void> {
    const path = this.notebook.uri.fsPath;
    await isInTime(this.link.tell({ type: "will_change", paths: [path] }));
    this.before = await bytesAt(path);
    if (this.loaded && this.loaded.mtimeMs !== (await stat(path)).mtimeMs) {
      await forceConflict(path, this.loaded.size, Buffer.from("\n"));
      this.before = await bytesAt(path);
    }
  }

  /** The editor does not give the bytes that it wrote, so they count if they hold its cells. */
  async didSave(): Promise<void> {
    const path = this.notebook.uri.fsPath;
    const shown = this.notebook.getCells().map(({ document }) => document.getText());
    this.loaded = await stat(path);
    const after = (await bytesAt(path)) ?? Buffer.of();
    const { cells } = JSON.parse(after.toString()) as { cells: { source: string | string[] }[] };
    const written = cells.map(({ source }) => [source].flat().join(""));
    if (written.join("\0").replaceAll("\r", "") === shown.join("\0").replaceAll("\r", "")) {
      await this.link.saved(path, this.before, after);
    }
  }
}
