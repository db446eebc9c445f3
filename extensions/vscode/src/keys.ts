/** API keys in the editor's secret storage, by the variable that the chat reads each from. */

import type * as vscode from "vscode";

import { OutdatedExtension, type Variables } from "./client/program";

const ENTRY = "keys";
const FORMAT = 1;

export class Keys {
  constructor(private readonly secrets: vscode.SecretStorage) {}

  async all(): Promise<Variables> {
    const stored = await this.secrets.get(ENTRY);
    if (!stored) {
      return {};
    }
    const { format, keys } = JSON.parse(stored) as { format: number; keys: Variables };
    if (format > FORMAT) {
      throw new OutdatedExtension(
        "A newer version of this extension stored the API keys. Install that one.",
      );
    }
    return keys;
  }

  /** An empty key removes the stored one. */
  async set(variable: string, key: string): Promise<void> {
    const entries = Object.entries({ ...(await this.all()), [variable]: key });
    const keys = Object.fromEntries(entries.filter(([, value]) => value));
    await this.secrets.store(ENTRY, JSON.stringify({ format: FORMAT, keys }));
  }
}
