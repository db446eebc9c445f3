/** The settings. All have the scope `machine`, so the editor takes none from a workspace. */

import * as vscode from "vscode";

export const SECTION = "codingAgent";

function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration(SECTION);
}

export function programSetting(): string {
  return settings().get("program", "");
}

export async function setProgramSetting(path: string): Promise<void> {
  await settings().update("program", path, vscode.ConfigurationTarget.Global);
}

export function isTracing(): boolean {
  return settings().get("trace", false);
}

export async function startTracing(): Promise<void> {
  await settings().update("trace", true, vscode.ConfigurationTarget.Global);
}

export function chatFlags(): string[] {
  const mode = settings().get<string>("approvalMode", "config");
  return [
    ...(mode === "config" ? [] : [`--approval-mode=${mode}`]),
    ...(isTracing() ? ["--trace"] : []),
  ];
}
