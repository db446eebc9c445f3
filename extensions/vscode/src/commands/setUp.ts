/** Set the Program's Path, Edit Config and Check the Set-up. */

import { text } from "node:stream/consumers";

import * as vscode from "vscode";

import type { EditorLink } from "../client/editorLink";
import { withoutLinks } from "../client/markdown";
import { messageOf, MissingProgram, Program } from "../client/program";
import type { Folder } from "../folders";
import { inform } from "../messages";
import { programSetting, setProgramSetting } from "../settings";

/** Not in the settings editor, whose first tab lacks this setting in a remote window. */
export async function setProgram(): Promise<void> {
  let value: string | undefined = programSetting();
  let prompt =
    "In a clone it is .venv/bin/mcp-coding-agent, or .venv\\Scripts\\mcp-coding-agent.exe.";
  for (;;) {
    const title = "The full path of mcp-coding-agent";
    value = await vscode.window.showInputBox({ title, value, prompt, ignoreFocusOut: true });
    if (value === undefined) {
      return;
    }
    const typed = value;
    try {
      const version = String(await new Program(() => typed).run(["--version"])).trim();
      if (!version.startsWith("mcp-coding-agent ")) {
        throw new Error("That is another program.");
      }
      await setProgramSetting(typed);
      inform(`Found ${version}.`);
      return;
    } catch (error) {
      prompt = withoutLinks(error instanceof MissingProgram ? error.problem : messageOf(error));
    }
  }
}

export class ConfigFile {
  /** How often it was saved after Edit Config. A chat reads it only as it starts. */
  saves = 0;
  private watching: vscode.Disposable | undefined;

  constructor(private readonly link: EditorLink) {}

  async edit(): Promise<void> {
    const uri = vscode.Uri.file(await this.link.configPath());
    const edit = new vscode.WorkspaceEdit();
    edit.createFile(uri, { ignoreIfExists: true });
    await vscode.workspace.applyEdit(edit);
    await vscode.window.showTextDocument(uri);
    this.watching ??= vscode.workspace.onDidSaveTextDocument((saved) => {
      this.saves += Number(saved.uri.fsPath === uri.fsPath);
    });
  }

  dispose(): void {
    this.watching?.dispose();
  }
}

export async function checkSetUp(program: Program, folder: Folder): Promise<void> {
  const child = program.start(["doctor", folder.uri.fsPath]);
  child.process.stdin.end();
  const options = { location: vscode.ProgressLocation.Notification, title: "Checking the set-up" };
  const content = await vscode.window.withProgress(options, () => text(child.process.stdout));
  if (!content) {
    throw await child.failure();
  }
  await vscode.window.showTextDocument(await vscode.workspace.openTextDocument({ content }));
}
