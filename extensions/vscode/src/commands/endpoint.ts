/** View Model Endpoint, and Set API Key. */

import * as vscode from "vscode";

import { endpoint, isUnchosen } from "../client/chatConfig";
import { EDIT_CONFIG } from "../client/fixes";
import type { Program } from "../client/program";
import type { Folder } from "../folders";
import type { Keys } from "../keys";
import { inform } from "../messages";

const ADDRESS = "OPENAI_BASE_URL";
const STARTS = [
  { label: "Gemini", variable: "GEMINI_API_KEY", detail: "A key, which is sent to Google." },
  { label: "OpenAI", variable: "OPENAI_API_KEY", detail: "A key, which is sent to OpenAI." },
  {
    label: "A local server",
    variable: ADDRESS,
    detail: "The address of Ollama, llama.cpp or LM Studio, such as http://localhost:11434/v1.",
  },
];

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
  const found = await endpoint(program, folder.uri.fsPath, {});
  if (isUnchosen(found)) {
    await chooseModel(keys);
    return;
  }
  if (!found.api_key_env.value) {
    const text = "This folder's model takes no key. A profile names one with api_key_env.";
    if (await vscode.window.showInformationMessage(text, EDIT_CONFIG.title)) {
      await vscode.commands.executeCommand(EDIT_CONFIG.command);
    }
    return;
  }
  const host = URL.parse(found.url.value)?.host ?? "the model";
  await askFor(keys, found.api_key_env.value, `The key is sent to ${host}.`);
}

/** With no profile, the program goes by which of these variables is set. */
async function chooseModel(keys: Keys): Promise<void> {
  const chosen = await vscode.window.showQuickPick(STARTS, { title: "Which model?" });
  if (!chosen) {
    return;
  }
  const stored = await keys.all();
  const others = STARTS.filter((one) => one !== chosen && one.variable in stored);
  const replaces = others.map(({ variable }) => ` It replaces the stored ${variable}.`).join("");
  if (await askFor(keys, chosen.variable, `${chosen.detail}${replaces}`)) {
    for (const { variable } of others) {
      await keys.set(variable, "");
    }
  }
}

/** Whether a value was stored. */
async function askFor(keys: Keys, variable: string, hint: string): Promise<boolean> {
  const isAddress = variable === ADDRESS;
  const typed = await vscode.window.showInputBox({
    title: variable,
    prompt: `${hint} Leave it empty to remove it.`,
    password: !isAddress,
    ignoreFocusOut: true,
    validateInput: (text) =>
      isAddress && !/^\s*(https?:\/\/\S+\s*)?$/.test(text) ? "It starts with http://." : undefined,
  });
  if (typed !== undefined) {
    const what = isAddress ? "The address" : "The key";
    await keys.set(variable, typed.trim());
    inform(typed.trim() ? `${what} is stored. The next prompt uses it.` : `${what} is removed.`);
  }
  return Boolean(typed?.trim());
}
