/**
 * Files on disk, and the editor's check before a save. That reports a conflict only if the file is
 * newer than the editor knows it *and* has another size, and an extension cannot refuse a save.
 */

import { appendFile, readFile, stat, utimes } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

// The editor stops asking an extension that has kept a few saves waiting for 1.5 s.
export const BEFORE_SAVE_MILLISECONDS = 1_300;
const PROGRAM_MILLISECONDS = 1_000;
const LONG_AGO = new Date("2000-01-01T00:00:00Z");
const SAVE_MILLISECONDS = 10_000;

export function bytesAt(path: string): Promise<Buffer | undefined> {
  return readFile(path).catch(() => undefined);
}

/** Whether the work was done in time. By default, that leaves a save the time to go on without. */
export function isInTime(work: Promise<unknown>, limit = PROGRAM_MILLISECONDS): Promise<boolean> {
  const outcome = work.then(() => true).catch(() => false);
  return Promise.race([outcome, sleep(limit, false)]);
}

/** Has the editor ask the owner, by a blank line that makes the size differ. */
export async function forceConflict(path: string, size: number, ending: Uint8Array): Promise<void> {
  if ((await stat(path)).size === size) {
    await appendFile(path, ending);
  }
}

/** Lets the next save pass without a question, unless the file is written again before it. */
export async function waiveConflict(path: string): Promise<void> {
  const { atime, mtime } = await stat(path);
  await utimes(path, atime, LONG_AGO);
  const restoreIfUnsaved = async () => {
    if ((await stat(path)).mtimeMs === LONG_AGO.getTime()) {
      await utimes(path, atime, mtime);
    }
  };
  setTimeout(() => void restoreIfUnsaved().catch(() => undefined), SAVE_MILLISECONDS);
}
