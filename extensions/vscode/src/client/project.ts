/** The owner's commands for one folder. docs/undo.md and docs/allow.md describe their records. */

import { stat } from "node:fs/promises";
import { join } from "node:path";

import type { Program } from "./program";

export interface ChangedFile {
  path: string;
  kind: "file" | "link" | "folder";
  verb: "created" | "changed" | "deleted" | "moved";
  moved_from: string | null;
  added: number | null;
  removed: number | null;
  hidden: boolean;
  during_job: boolean;
  gone: boolean;
  edited_by_owner: boolean;
  conflict: string | null;
  changes: string[];
}

export interface Changes {
  newest: string | null;
  files: ChangedFile[];
  notices: { change: string; kind: string; text: string }[];
  running: string[];
}

export interface UndoPreview extends Changes {
  /** They changed while a job ran, and stay as they are. */
  left: ChangedFile[];
}

export interface Review extends Changes {
  jobs?: Job[];
  watch: string[];
}

export interface Job {
  key: string;
  command: string;
}

export interface Ran {
  command: string;
  directory: string;
  exit_code: number | null;
  timed_out: boolean;
}

export interface Task {
  id: string;
  client: string | null;
  started: number;
  state: "in_force" | "partly_undone" | "undone";
  lost: number;
  paths: string[];
  commits: string[];
  commands: Ran[];
}

export type Side = "before" | "after";

/** One file of the review, or one task. With neither, it is the whole review. */
export interface Scope {
  path?: string;
  task?: string;
  skipsConflicts?: boolean;
}

export interface Refusal {
  kind: string;
  value: string;
  option: string;
  meaning: string;
  reason: string;
  count: number;
}

export class Project {
  private readonly variables;

  constructor(
    private readonly program: Program,
    readonly folder: string,
  ) {
    this.variables = { MCP_WORKSPACE_DIR: folder };
  }

  review(): Promise<Review> {
    return this.program.json(["status", "--json"], this.variables);
  }

  /** The file's bytes as an undo would leave them. */
  before(path: string): Promise<Buffer> {
    return this.program.run(["diff", "--all", "--before", ...this.only(path)], this.variables);
  }

  /** Newest first. */
  async tasks(): Promise<Task[]> {
    const args = ["log", "--tasks", "--json"];
    return (await this.program.json<{ tasks: Task[] }>(args, this.variables)).tasks;
  }

  changesOf(task: string): Promise<Changes> {
    return this.program.json(["diff", task, "--json"], this.variables);
  }

  /** The file's bytes without the task, or as the task left them. */
  inTask(task: string, path: string, side: Side): Promise<Buffer> {
    return this.program.run(["diff", task, `--${side}`, ...this.only(path)], this.variables);
  }

  /** Changes after `newest` have not been seen, and stay in the review. */
  async keep(newest: string, path = ""): Promise<void> {
    await this.program.run(["keep", join(this.folder, path), "--up-to", newest], this.variables);
  }

  previewUndo(scope: Scope = {}, withJobs = false): Promise<UndoPreview> {
    return this.program.json([...this.undoArguments(scope, withJobs), "--dry-run"], this.variables);
  }

  async undo(scope: Scope = {}, withJobs = false): Promise<string> {
    const args = this.undoArguments(scope, withJobs);
    return (await this.program.json<{ message: string }>(args, this.variables)).message;
  }

  /** Without a key, all jobs. */
  async stop(key?: string): Promise<void> {
    await this.program.run(["stop", ...(key ? ["--job", key] : [])], this.variables);
  }

  async waiting(): Promise<Refusal[]> {
    return (await this.allow([])).waiting;
  }

  async grant(refusal: Refusal): Promise<string> {
    return (await this.allow(grantArguments(refusal))).message;
  }

  async dismiss(refusal: Refusal): Promise<void> {
    await this.allow(["--dismiss", ...grantArguments(refusal)]);
  }

  private allow(args: string[]): Promise<{ waiting: Refusal[]; message: string }> {
    return this.program.json(["allow", "--json", "--workspace", this.folder, ...args]);
  }

  private undoArguments(
    { path, task = "--all", skipsConflicts }: Scope,
    withJobs: boolean,
  ): string[] {
    const flags = [withJobs && "--with-jobs", skipsConflicts && "--skip-conflicts"];
    return [
      "undo",
      task,
      "--json",
      ...this.only(path),
      ...flags.filter((flag) => typeof flag === "string"),
    ];
  }

  private only(path: string | undefined): string[] {
    return path === undefined ? [] : ["--only", join(this.folder, path)];
  }
}

function grantArguments({ kind, value, option }: Refusal): string[] {
  return [kind, option, "--", value].filter(Boolean);
}

/** Differs once one of these files or folders has been written. */
export async function stampOf(files: string[]): Promise<string> {
  const found = await Promise.all(files.map((file) => stat(file).catch(() => undefined)));
  return found
    .map((one) => (one?.size || one?.isDirectory() ? `${one.size}@${one.mtimeMs}` : ""))
    .join();
}
