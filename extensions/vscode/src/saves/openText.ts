/** One open text file: keeps its unsaved text merged with the disk, and reports its saves. */

import * as vscode from "vscode";

import type { EditorLink, Merge } from "../client/editorLink";
import { withoutLinks } from "../client/markdown";
import { stampOf } from "../client/project";
import { bytesAt, forceConflict, isInTime, waiveConflict } from "./disk";

// The number is the entry's format.
const STORED_BASE = "unsavedBase.1:";
const MOST_STORED_CHARS = 2_000_000;

export class OpenText {
  /** The text on disk from which the editor's stems. Unknown for some that come back unsaved. */
  private base: string | undefined;
  /** The last text that the editor itself has read or written. */
  private loaded: string | undefined;
  /** The first key press looks like a reload, until the editor says that it is unsaved. */
  private unlessTyped: { base: string | undefined; version: number } | undefined;
  /** For Save without Formatting, which does not say that it is coming. */
  private lastUnsavedBase: string | undefined;
  private saving: { before: Buffer | undefined; texts: string[] } | undefined;
  private stamps = { seen: "", merged: "" };
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly document: vscode.TextDocument,
    private readonly link: EditorLink,
    private readonly stored: vscode.Memento,
  ) {
    this.base = stored.get(this.key);
    this.takeAsLoaded();
    if (document.isDirty) {
      this.changed(false);
    }
  }

  /** Without new text, it has become saved or unsaved. */
  changed(hasNewText: boolean): void {
    const { isDirty, version } = this.document;
    this.saving?.texts.push(this.document.getText());
    if (!isDirty) {
      this.takeAsLoaded();
    }
    if (hasNewText) {
      return;
    }
    if (isDirty && this.unlessTyped?.version === version) {
      this.base = this.loaded = this.unlessTyped.base;
    }
    this.unlessTyped = undefined;
    this.store(isDirty);
  }

  closed(): void {
    this.store(false);
  }

  /** A file is merged once it has stood still between two calls, as it may be half written. */
  async poll(): Promise<void> {
    if (!this.document.isDirty) {
      return;
    }
    const stamp = `@${await stampOf([this.path])}`;
    const { seen, merged } = this.stamps;
    this.stamps.seen = stamp;
    if (stamp === seen && stamp !== merged) {
      this.stamps.merged = stamp;
      await this.inTurn(async () => {
        // The owner's own save may have come since.
        if (stamp === `@${await stampOf([this.path])}`) {
          await this.merge(bytesAt(this.path));
        }
      });
    }
  }

  /** The conflict is forced first and waived once merged, since a save does not wait for long. */
  async willSave(): Promise<void> {
    const { path } = this;
    const saving: typeof this.saving = { before: undefined, texts: [this.document.getText()] };
    this.saving = saving;
    // A save that fails has no event.
    setTimeout(() => (this.saving = this.saving === saving ? undefined : this.saving), 60_000);
    const announced = isInTime(this.link.tell({ type: "will_change", paths: [path] }));
    const reading = bytesAt(path).then((bytes) => (saving.before = bytes));
    const merged = isInTime(this.inTurn(() => this.merge(reading)));
    const [before, loaded] = await Promise.all([reading, this.encode(this.loaded ?? "")]);
    if (before && !before.equals(loaded) && this.saving === saving) {
      const eol = this.document.eol === vscode.EndOfLine.CRLF ? "\r\n" : "\n";
      const [one, two] = await Promise.all([this.encode(eol), this.encode(eol + eol)]);
      const ending = before.length === loaded.length ? two.subarray(one.length) : Buffer.of();
      if (ending.length) {
        await forceConflict(path, loaded.length, ending);
      }
      const isMerged = await merged;
      const now = await bytesAt(path);
      if (isMerged && this.saving === saving && now?.equals(Buffer.concat([before, ending]))) {
        await waiveConflict(path);
      }
    }
    await announced;
  }

  didSave(): Promise<void> {
    const { saving, path } = this;
    const text = this.document.getText();
    const earlier = this.lastUnsavedBase ?? text;
    this.saving = undefined;
    return this.inTurn(async () => {
      // Typing goes on during a save, so the disk tells which text it was, but never adds to it.
      const bytes = await bytesAt(path);
      const disk = bytes && (await this.decode(bytes).catch(() => undefined));
      const written = saving?.texts.find((each) => each === disk) ?? text;
      const base = saving ? written : (disk ?? text);
      const wasReloaded = !this.document.isDirty && this.document.getText() !== text;
      if (!wasReloaded) {
        this.base = this.loaded = base;
        this.store(this.document.isDirty);
      }
      const before = saving ? saving.before : await this.encode(earlier);
      await this.link.saved(path, before, await this.encode(written));
    });
  }

  private get path(): string {
    return this.document.uri.fsPath;
  }

  private get key(): string {
    return STORED_BASE + this.path;
  }

  private takeAsLoaded(): void {
    const text = this.document.getText();
    this.unlessTyped = { base: this.base, version: this.document.version };
    this.base = this.loaded = text;
    this.stamps.merged = "";
  }

  /** Unsaved text outlasts the window, and so must what it stems from. */
  private store(isUnsaved: boolean): void {
    this.lastUnsavedBase = isUnsaved ? this.base : this.lastUnsavedBase;
    const base = isUnsaved && (this.base ?? "").length < MOST_STORED_CHARS ? this.base : undefined;
    if (base !== this.stored.get(this.key)) {
      void this.stored.update(this.key, base);
    }
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => undefined);
    return done;
  }

  /** It may end after a save. Then the disk's edit comes back as unsaved text. */
  private async merge(reading: Promise<Buffer | undefined>): Promise<void> {
    const { base: known, saving } = this;
    const bytes = await reading;
    const disk = bytes && (await this.decode(bytes));
    if (disk === undefined || saving?.texts.includes(disk)) {
      return;
    }
    this.loaded ??= disk;
    this.base ??= disk;
    this.store(this.document.isDirty);
    const base = withLf(known ?? disk);
    while (base !== withLf(disk) && !this.document.isClosed) {
      const { version } = this.document;
      const unsaved = withLf(this.document.getText());
      const merge = await this.link.merge(base, unsaved, withLf(disk));
      if (this.document.version !== version) {
        continue;
      }
      if (await this.apply(merge)) {
        this.base = disk;
        this.store(true);
        void tellOf(this.document, merge);
        return;
      }
      if (this.document.version === version) {
        throw new Error("The editor took no edit of this file.");
      }
    }
  }

  private async apply({ edits }: Merge): Promise<boolean> {
    const edit = new vscode.WorkspaceEdit();
    for (const { start, stop, text } of edits) {
      const range = this.document.validateRange(new vscode.Range(start, 0, stop, 0));
      edit.replace(this.document.uri, range, text);
    }
    return !edits.length || vscode.workspace.applyEdit(edit);
  }

  private async decode(bytes: Uint8Array): Promise<string> {
    return vscode.workspace.decode(bytes, { encoding: this.document.encoding });
  }

  private async encode(text: string): Promise<Uint8Array> {
    return vscode.workspace.encode(text, { encoding: this.document.encoding });
  }
}

function withLf(text: string): string {
  return text.replace(/\r\n?/g, "\n");
}

async function tellOf(document: vscode.TextDocument, { overlaps }: Merge): Promise<void> {
  const name = vscode.workspace.asRelativePath(document.uri, false);
  if (!overlaps) {
    vscode.window.setStatusBarMessage("$(git-merge) Merged your unsaved text with the disk", 5_000);
    return;
  }
  const text = `${name} was changed on disk where you have unsaved edits. It now holds both.`;
  if (await vscode.window.showWarningMessage(withoutLinks(text), "Choose")) {
    const at = document.positionAt(document.getText().search(/^<{7} /m));
    await vscode.window.showTextDocument(document, { selection: new vscode.Range(at, at) });
  }
}
