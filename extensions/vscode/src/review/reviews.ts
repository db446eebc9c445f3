/** What there is to review in each folder, read again whenever the program has recorded more. */

import * as vscode from "vscode";

import type { Program } from "../client/program";
import { Project, type Refusal, type Review, stampOf } from "../client/project";
import { type Folder, localFolders } from "../folders";

const POLL_MILLISECONDS = 1_000;

export interface FolderReview {
  folder: Folder;
  project: Project;
  review?: Review;
  waiting: Refusal[];
  problem?: unknown;
  /** Kept through a failure, so that the next change is another try. */
  watch: string[];
  stamp: string;
}

export function hasChanges({ review }: FolderReview): boolean {
  return review !== undefined && review.files.length + review.notices.length > 0;
}

export class Reviews {
  all: FolderReview[] = [];
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private timer: NodeJS.Timeout | undefined;
  private queue: Promise<void> = Promise.resolve();
  private firstReading: Promise<void> | undefined;
  private readings = 0;

  constructor(private readonly program: Program) {}

  /** Ends with the first reading. A window in which the agent is never used runs no program. */
  start(): Promise<void> {
    this.timer ??= setInterval(() => {
      if (!this.readings) {
        void this.read(false);
      }
    }, POLL_MILLISECONDS);
    this.firstReading ??= this.read(false);
    return this.firstReading;
  }

  /** Starts, or tries again if a reading failed: the program may have been installed since. */
  wake(): Promise<void> {
    return this.all.some(({ problem }) => problem) ? this.refresh() : this.start();
  }

  async refresh(): Promise<void> {
    if (this.timer) {
      await this.read(true);
    }
  }

  of(folder: string): FolderReview | undefined {
    return this.all.find(({ project }) => project.folder === folder);
  }

  dispose(): void {
    clearInterval(this.timer);
    this.changed.dispose();
  }

  private read(isForced: boolean): Promise<void> {
    this.readings += 1;
    this.queue = this.queue.then(async () => {
      const before = this.all;
      this.all = await Promise.all(localFolders().map((one) => this.current(one, isForced)));
      this.readings -= 1;
      if (this.all.length !== before.length || this.all.some((one, at) => one !== before[at])) {
        this.changed.fire();
      }
    });
    return this.queue;
  }

  private async current(folder: Folder, isForced: boolean): Promise<FolderReview> {
    const known = this.of(folder.uri.fsPath);
    // Taken first, so that a change during the reading causes another.
    const watch = known?.watch ?? [];
    const stamp = await stampOf(watch);
    if (known?.stamp === stamp && !isForced) {
      return known;
    }
    const project = new Project(this.program, folder.uri.fsPath);
    try {
      const [review, waiting] = await Promise.all([project.review(), project.waiting()]);
      return { folder, project, review, waiting, watch: review.watch, stamp };
    } catch (error) {
      return { folder, project, waiting: [], problem: error, watch, stamp };
    }
  }
}
