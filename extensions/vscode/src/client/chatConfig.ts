/** `chat-endpoint` and `chat-servers`. docs/chat-events.md describes their records. */

import { isDeepStrictEqual } from "node:util";

import type { Program, Variables } from "./program";

export type Endpoint = { config: string; key_missing: boolean } & Record<
  "profile" | "provider" | "model" | "api" | "url" | "api_key_env",
  { value: string; source: string }
>;

export interface ChatServer {
  name: string;
  everywhere: boolean;
  enabled: boolean;
  problem: string;
  transport?: string;
  command?: string;
  args?: string[];
  env?: Variables;
  url?: string;
  headers?: Variables;
}

export interface ServerChange {
  action: "add" | "edit" | "enable" | "disable" | "remove";
  name: string;
  everywhere: boolean;
  /** JSON, as it was typed. */
  entry?: string;
}

export function endpoint(program: Program, folder: string, keys: Variables): Promise<Endpoint> {
  return program.json(["chat-endpoint", folder, "--json"], keys);
}

/** Whether neither the config file nor a variable says which model to use. */
export function isUnchosen({ key_missing, profile, provider, model, url }: Endpoint): boolean {
  return key_missing && [profile, provider, model, url].every(({ source }) => source === "default");
}

/** Makes any change, and gives the list. An entry goes by stdin, since it may hold a secret. */
export async function chatServers(
  program: Program,
  folder: string,
  change?: ServerChange,
): Promise<ChatServer[]> {
  const args = ["chat-servers", "--json", "--workspace", folder];
  if (change) {
    args.push(...(change.everywhere ? ["--everywhere"] : []), change.action, change.name);
    args.push(...(change.entry === undefined ? [] : ["-"]));
  }
  return (await program.json<{ servers: ChatServer[] }>(args, {}, change?.entry)).servers;
}

export function entryOf({ command, args, env, url, transport, headers }: ChatServer): object {
  return command ? { command, args, env } : { url, transport, headers };
}

/** Only what was changed, so that a value which is shown as `[redacted]` stays as it is. */
export function mergePatch(before: unknown, after: unknown): unknown {
  if (!isTable(before) || !isTable(after)) {
    return after ?? null;
  }
  const keys = Object.keys({ ...before, ...after });
  const changed = keys.filter((key) => !isDeepStrictEqual(before[key], after[key]));
  return Object.fromEntries(changed.map((key) => [key, mergePatch(before[key], after[key])]));
}

function isTable(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
