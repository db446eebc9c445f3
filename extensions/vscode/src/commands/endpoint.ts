/** View Model Endpoint, and Set API Key. */

import * as vscode from "vscode";

import { endpoint } from "../client/chatConfig";
import { EDIT_CONFIG } from "../client/fixes";
import type { Program } from "../client/program";
import type { Folder } from "../folders";
import type { Keys } from "../keys";
import { inform } from "../messages";

export async function viewEndpoint(program: Program, keys: Keys, folder: Folder): Promise<void> {
  const stored = await keys.all();
  const found = await endpoint(program, folder.uri.fsPath, stored);
  const { provider, model, api, url, profile, api_key_env: variable } = found;
  const rows = { Provider: provider, Model: model, API: api, URL: url, Profile: profile };
  const lines = Object.entries(rows)
    .filter(([, { value }]) => value)
    .map(([name, { value, source }]) => `${name}: ${value}  (${source})`);
  if (variable.value) {
    const place = variable.value in stored ? "stored in the editor" : "set in the environment";
    const state = found.key_missing ? "not set" : place;
    lines.push(`Key: ${variable.value}  (${variable.source}), ${state}`);
  }
  const detail = [...lines, "", `Config file: ${found.config}`].join("\n");
  const title = `The model endpoint for ${folder.name}`;
  if (await vscode.window.showInformationMessage(title, { modal: true, detail }, "Edit Config")) {
    await vscode.commands.executeCommand(EDIT_CONFIG.command);
  }
}

export async function setKey(program: Program, keys: Keys, folder: Folder): Promise<void> {
  const { api_key_env: variable, url } = await endpoint(program, folder.uri.fsPath, {});
  if (!variable.value) {
    const text = "This folder's model takes no key. A profile names one with api_key_env.";
    if (await vscode.window.showInformationMessage(text, EDIT_CONFIG.title)) {
      await vscode.commands.executeCommand(EDIT_CONFIG.command);
    }
    return;
  }
  const typed = await vscode.window.showInputBox({
    title: variable.value,
    prompt: `The key is sent to ${URL.parse(url.value)?.host ?? "the model"}. Leave it empty to remove it.`,
    password: true,
    ignoreFocusOut: true,
  });
  if (typed !== undefined) {
    await keys.set(variable.value, typed.trim());
    inform(typed.trim() ? "The key is stored. The next prompt uses it." : "The key is removed.");
  }
}
