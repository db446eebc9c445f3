/** One `editor --events`: takes the reports of the owner's own edits, and merges unsaved text. */

import { createInterface } from "node:readline";

import { type Child, parseRecord, type Program } from "./program";

// A program that cannot start is not tried again at each key press.
const RETRY_MILLISECONDS = 30_000;

export interface Merge {
  /** Lines of the unsaved text, counted from 0, and what takes their place. */
  edits: { start: number; stop: number; text: string }[];
  overlaps: number;
}

export type FileEdit =
  | { type: "will_change"; paths: string[] }
  | { type: "created" | "deleted"; path: string }
  | { type: "moved"; path: string; to: string };

interface Running {
  path: string;
  child: Child;
  replies: AsyncIterator<string, undefined>;
  failedAt?: number;
}

export class EditorLink {
  private running: Running | undefined;

  constructor(private readonly program: Program) {}

  async tell(edit: FileEdit): Promise<void> {
    await this.ask(edit);
  }

  async saved(path: string, before: Uint8Array | undefined, after: Uint8Array): Promise<void> {
    const packed = (bytes: Uint8Array) => Buffer.from(bytes).toString("base64");
    await this.ask({
      type: "saved",
      path,
      before: before ? packed(before) : null,
      after: packed(after),
    });
  }

  merge(base: string, unsaved: string, disk: string): Promise<Merge> {
    return this.ask({ type: "merge", base, unsaved, disk });
  }

  /** It is known even while the file is faulty. */
  async configPath(): Promise<string> {
    return (await this.ask<{ path: string }>({ type: "config" })).path;
  }

  /** Messages are answered in the order of these calls. */
  private async ask<T>(message: object): Promise<T> {
    const running = this.current();
    running.child.process.stdin.write(`${JSON.stringify(message)}\n`);
    const { value } = await running.replies.next();
    if (value === undefined) {
      throw await running.child.failure();
    }
    const reply = parseRecord(value) as { error?: string };
    if (reply.error !== undefined) {
      throw new Error(reply.error);
    }
    return reply as T;
  }

  private current(): Running {
    const { path } = this.program;
    const known = this.running;
    if (known?.path === path && Date.now() < (known.failedAt ?? Infinity) + RETRY_MILLISECONDS) {
      return known;
    }
    void known?.child.stop();
    const child = this.program.start(["editor", "--events"]);
    const lines = createInterface(child.process.stdout);
    const running: Running = { path, child, replies: lines[Symbol.asyncIterator]() };
    let hasAnswered = false;
    lines.once("line", () => (hasAnswered = true));
    void child.ended.then(() => {
      lines.close();
      running.failedAt = hasAnswered ? 0 : Date.now();
    });
    this.running = running;
    return running;
  }
}
