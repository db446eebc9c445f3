/** The checkout's own program on a temporary project, with a scripted model on loopback. */

import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import type { Approval, Attachment, Result } from "../src/client/events";
import { FolderChat } from "../src/client/folderChat";
import { Program } from "../src/client/program";
import { Transcript } from "../src/client/transcript";

export const EXTENSION = resolve(__dirname, "..", "..");
const CHECKOUT = resolve(EXTENSION, "..", "..");
const BIN = join(CHECKOUT, ".venv", process.platform === "win32" ? "Scripts" : "bin");
export const REAL_PROGRAM = join(BIN, "mcp-coding-agent");
export const KEY = "the-models-own-key-0123";

export interface Step {
  text?: string;
  calls?: [string, object][];
  end?: "hang" | "reset";
  /** The API fails with it. */
  status?: number;
  message?: string;
}

export function call(name: string, args: object): Step {
  return { calls: [[name, args]] };
}

export async function until(condition: () => unknown): Promise<void> {
  while (!condition()) {
    await sleep(20);
  }
}

/** A transcript, and the parts that it has written. */
export class Shown {
  readonly parts: string[] = [];
  readonly questions: Approval[] = [];
  readonly transcript = new Transcript({
    write: (markdown, startsPart) => {
      this.parts.push((startsPart ? "" : (this.parts.pop() ?? "")) + markdown);
    },
    progress: () => undefined,
    ask: (approval) => this.questions.push(approval),
  });

  /** As it reads, without the escapes. */
  get text(): string {
    return this.parts.join("\n").replace(/\\([^a-z\s])/g, "$1");
  }
}

export interface Turn {
  shown: Shown;
  result: Promise<Result>;
  stop: () => void;
}

/** Each test file is a process of its own, so it may set the variables that children inherit. */
export class Rig {
  readonly top = realpathSync(mkdtempSync(join(tmpdir(), "extension-")));
  readonly folder = join(this.top, "my shop");
  programPath = REAL_PROGRAM;
  readonly program = new Program(() => this.programPath);
  readonly launch = { flags: [] as string[], variables: { WORK_KEY: KEY } };
  readonly trace: string[] = [];
  readonly chat = new FolderChat(
    this.program,
    this.folder,
    () => Promise.resolve(structuredClone(this.launch)),
    (line) => this.trace.push(line),
  );
  session: number | undefined;
  private readonly model = spawn(join(BIN, "python"), [join(EXTENSION, "test/scripted_model.py")], {
    env: { ...process.env, PYTHONPATH: CHECKOUT },
    stdio: ["pipe", "pipe", "inherit"],
  });
  private readonly replies = createInterface(this.model.stdout)[Symbol.asyncIterator]();

  async open(): Promise<void> {
    const url = (await this.reply()) as string;
    const config = join(this.top, "config.toml");
    const profile = `provider = "openai", model = "scripted", base_url = "${url}/v1"`;
    writeFileSync(
      config,
      `[chat]\nprofile = "work"\nprofiles.work = {${profile}, api_key_env = "WORK_KEY"}\n`,
    );
    Object.assign(process.env, { MCP_CONFIG: config, MCP_STATE_DIR: join(this.top, "state") });
    mkdirSync(this.folder);
  }

  async close(): Promise<void> {
    this.model.stdin.end();
    await this.program.stopAll();
    rmSync(this.top, { recursive: true });
  }

  write(name: string, text: string): void {
    mkdirSync(dirname(join(this.folder, name)), { recursive: true });
    writeFileSync(join(this.folder, name), text);
  }

  read(name: string): string {
    return readFileSync(join(this.folder, name), "utf8");
  }

  /** What the model was last sent, as pairs of a kind and a text. */
  history(): Promise<[string, string][]> {
    return this.will();
  }

  async will(...steps: Step[]): Promise<[string, string][]> {
    this.model.stdin.write(`${JSON.stringify(steps)}\n`);
    return (await this.reply()) as [string, string][];
  }

  send(text: string, attachments: Attachment[] = []): Turn {
    const shown = new Shown();
    const stopping = new AbortController();
    const asked = this.chat.ask({
      text,
      attachments,
      session: this.session,
      signal: stopping.signal,
      onSession: (session) => (this.session = session),
      onEvent: shown.transcript.show.bind(shown.transcript),
    });
    const result = asked.then((result) => {
      shown.transcript.finish(result);
      return result;
    });
    return { shown, result, stop: stopping.abort.bind(stopping) };
  }

  /** Runs a turn to its end, and gives what it showed. */
  async say(text: string, attachments: Attachment[] = []): Promise<string> {
    const turn = this.send(text, attachments);
    await turn.result;
    return turn.shown.text;
  }

  private async reply(): Promise<unknown> {
    return JSON.parse((await this.replies.next()).value as string);
  }
}
