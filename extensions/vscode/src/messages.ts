/** Commands whose faults are told with their fixes, and notifications that hold no links. */

import * as vscode from "vscode";

import { type Fix, fixesOfError } from "./client/fixes";
import { withoutLinks } from "./client/markdown";
import { messageOf } from "./client/program";
import type { Folder } from "./folders";
import { SECTION } from "./settings";

export function command(
  name: string,
  action: (...args: never[]) => Thenable<unknown>,
): vscode.Disposable {
  return vscode.commands.registerCommand(`${SECTION}.${name}`, async (...args: never[]) => {
    try {
      await action(...args);
    } catch (error) {
      void showFault(error);
    }
  });
}

export function inform(text: string): void {
  void vscode.window.showInformationMessage(withoutLinks(text));
}

export function commandOf(fix: Fix, folder?: Folder): vscode.Command {
  const { title } = fix;
  if ("prompt" in fix) {
    return { title, command: `${SECTION}.send`, arguments: [fix.prompt] };
  }
  return { ...fix, arguments: fix.command.startsWith(`${SECTION}.`) ? [folder] : [] };
}

/** A notification with buttons is shown whole. */
export async function showFault(error: unknown): Promise<void> {
  const fixes = fixesOfError(error).map((fix) => commandOf(fix));
  const chosen = await vscode.window.showErrorMessage(withoutLinks(messageOf(error)), ...fixes);
  if (chosen) {
    await vscode.commands.executeCommand(chosen.command);
  }
}
