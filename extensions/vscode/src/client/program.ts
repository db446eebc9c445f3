/** Starts the `mcp-coding-agent` program, and ends every process that it started. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { homedir } from "node:os";
import { basename, isAbsolute, join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";

export const PROGRAM = "mcp-coding-agent";
export const INSTALL_LINE = 'uv tool install "/path/to/clone[chat]"';
const FORMAT = 1;
const STOP_MILLISECONDS = 10_000;
const DRAIN_MILLISECONDS = 2_000;
const KEPT_ERROR_LINES = 12;

export type Variables = Record<string, string>;

export class MissingProgram extends Error {
  constructor(readonly problem: string) {
    super(
      `${problem} Install it with: ${INSTALL_LINE}. If it is installed, put its full path in ` +
        "the user setting codingAgent.program.",
    );
  }
}

export class OutdatedExtension extends Error {}

function cannotStart(path: string, error: unknown): MissingProgram {
  const { code } = error as NodeJS.ErrnoException;
  const problem = code === "ENOENT" ? "was not found" : `cannot be run (${code})`;
  return new MissingProgram(`${path} ${problem}.`);
}

/** The setting as people paste it. A relative path is refused: a project could supply the file. */
export function programPath(setting: string): string {
  const typed = setting.trim().replace(/^(["'])(.*)\1$/, "$2") || PROGRAM;
  const path = /^~[\\/]/.test(typed) ? join(homedir(), typed.slice(2)) : typed;
  if (!isAbsolute(path) && basename(path) !== path) {
    throw new MissingProgram(`${path} is not a full path.`);
  }
  return path;
}

export function requireKnownFormat(record: { format?: number }): void {
  if ((record.format ?? FORMAT) > FORMAT) {
    throw new OutdatedExtension(
      `${PROGRAM} is newer than this extension. Install the extension of its clone.`,
    );
  }
}

export class Child {
  /** How it ended, such as "exit code 1". Never rejects. */
  readonly ended: Promise<string>;
  /** Offered each line of stderr. One that it takes is not part of a failure. */
  takeErrorLine: (line: string) => boolean = () => false;
  private readonly errorLines: string[] = [];
  private startError: MissingProgram | undefined;

  constructor(readonly process: ChildProcessWithoutNullStreams) {
    // A write to a process that has died fails, and `ended` tells of the death.
    process.stdin.on("error", () => undefined);
    process.on("error", (error) => {
      this.startError = cannotStart(process.spawnfile, error);
    });
    createInterface(process.stderr).on("line", (line) => {
      if (!this.takeErrorLine(line)) {
        this.errorLines.push(line);
        this.errorLines.splice(0, this.errorLines.length - KEPT_ERROR_LINES);
      }
    });
    // What it started may hold its pipes open after it has died.
    process.on("exit", () => {
      const closePipes = () => [process.stdout, process.stderr].map((pipe) => pipe.destroy());
      setTimeout(closePipes, DRAIN_MILLISECONDS).unref();
    });
    this.ended = new Promise((resolve) => {
      process.on("close", (code, signal) => {
        resolve(signal ? `signal ${signal}` : `exit code ${code}`);
      });
    });
  }

  /** Why it ended, in its own words if it left any. */
  async failure(): Promise<Error> {
    const ending = await this.ended;
    const said = this.errorLines.join("\n").replace(`${PROGRAM}: `, "").trim();
    return this.startError ?? new Error(said || `${PROGRAM} ended with ${ending}.`);
  }

  /** Closes stdin first, because on Windows a signal gives it no time to stop its commands. */
  async stop(): Promise<void> {
    this.process.stdin.end();
    const timer = setTimeout(() => this.process.kill("SIGKILL"), STOP_MILLISECONDS);
    await this.ended;
    clearTimeout(timer);
  }
}

export class Program {
  private readonly children = new Set<Child>();

  constructor(private readonly setting: () => string) {}

  get path(): string {
    return programPath(this.setting());
  }

  /** Never in the project's folder, where Windows would look for the program first. */
  start(args: string[], variables: Variables = {}): Child {
    const { path } = this;
    const env = { ...process.env, PYTHONIOENCODING: "utf-8", ...variables };
    let child: Child;
    try {
      child = new Child(spawn(path, args, { cwd: homedir(), env, windowsHide: true }));
    } catch (error) {
      // Node throws some of these at once, such as that for a .cmd file.
      throw cannotStart(path, error);
    }
    this.children.add(child);
    void child.ended.then(() => this.children.delete(child));
    return child;
  }

  async run(args: string[], variables: Variables = {}, input = ""): Promise<Buffer> {
    const child = this.start(args, variables);
    child.process.stdin.end(input);
    const [output] = await Promise.all([buffer(child.process.stdout), child.ended]);
    if (child.process.exitCode !== 0) {
      throw await child.failure();
    }
    return output;
  }

  async json<T>(args: string[], variables: Variables = {}, input = ""): Promise<T> {
    const output = await this.run(args, variables, input);
    return parseRecord(output.toString()) as T;
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.children].map((child) => child.stop()));
  }
}

export function parseRecord(text: string): object {
  let record: unknown;
  try {
    record = JSON.parse(text);
  } catch {
    record = null;
  }
  if (typeof record !== "object" || record === null) {
    throw new Error(`${PROGRAM} printed something that is not a JSON object.`);
  }
  requireKnownFormat(record);
  return record;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
