/**
 * New Chat empties the input box, and a prompt without our name goes to another agent. No event
 * tells of it, so after a prompt to us, the next New Chat passes through here.
 */

import * as vscode from "vscode";

const NEW_CHAT = "workbench.action.chat.newChat";

export function openChat(prompt = ""): Thenable<unknown> {
  const options = { query: `@coding-agent ${prompt}`, isPartialQuery: !prompt };
  return vscode.commands.executeCommand("workbench.action.chat.open", options);
}

export class NewChat {
  private override: vscode.Disposable | undefined;

  keepOurName(): void {
    this.override ??= vscode.commands.registerCommand(NEW_CHAT, async (...args: unknown[]) => {
      this.dispose();
      await vscode.commands.executeCommand(NEW_CHAT, ...args);
      await openChat();
    });
  }

  dispose(): void {
    this.override?.dispose();
    this.override = undefined;
  }
}
