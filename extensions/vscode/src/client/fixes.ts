/** What the person can do about each failure. The editor shows these as buttons. */

import type { Result } from "./events";
import { MissingProgram, OutdatedExtension } from "./program";

/** A command of the extension or the editor, or else a prompt to send. */
export type Fix = { title: string } & ({ command: string } | { prompt: string });

export class NoFolder extends Error {
  override message = "The agent works in a folder, and none is open.";
}

export const SET_KEY = { title: "Set API Key", command: "codingAgent.setKey" };
export const EDIT_CONFIG = { title: "Edit Config", command: "codingAgent.editConfig" };
const ENDPOINT = { title: "View Model Endpoint", command: "codingAgent.viewEndpoint" };
const DOCTOR = { title: "Check the Set-up", command: "codingAgent.checkSetUp" };

export function tryAgain(prompt: string): Fix {
  return { title: "Try Again", prompt };
}

export function fixesOfError(error: unknown): Fix[] {
  if (error instanceof MissingProgram) {
    return [{ title: "Set the Program's Path", command: "codingAgent.setProgram" }];
  }
  if (error instanceof OutdatedExtension) {
    return [{ title: "Install from VSIX", command: "workbench.extensions.action.installVSIX" }];
  }
  if (error instanceof NoFolder) {
    return [{ title: "Open Folder", command: "vscode.openFolder" }];
  }
  return [DOCTOR, EDIT_CONFIG];
}

export function fixesOfResult({ status, cause, other_models }: Result, prompt: string): Fix[] {
  const again = tryAgain(prompt);
  if (status === "ok" || status === "interrupted") {
    return [];
  }
  if (status === "quota") {
    const others = other_models.map((name) => ({ title: `Use ${name}`, prompt: `/model ${name}` }));
    return [...(others.length ? others : [EDIT_CONFIG]), again];
  }
  // It was stopped short of the end.
  if (status !== "error") {
    return [{ title: "Continue", prompt: "Continue." }];
  }
  if (cause === "key") {
    return [SET_KEY, again];
  }
  if (cause === "too_long") {
    const fresh = { title: "New Chat", command: "workbench.action.chat.newChat" };
    return [{ title: "Compact", prompt: "/compact" }, fresh];
  }
  if (cause) {
    return [again, ENDPOINT];
  }
  if (/^\/(undo|rewind)\b/.test(prompt)) {
    return [{ title: "Open Review", command: "codingAgent.changes.focus" }];
  }
  return /^\/[a-z]+(\s|$)/.test(prompt) ? [{ title: "Help", prompt: "/help" }] : [again, DOCTOR];
}
