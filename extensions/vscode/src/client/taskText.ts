/** A task and its commands in a few words. */

import { posix } from "node:path";

import type { Ran, Task } from "./project";

const NAMED_FILES = 3;

export function summaryOf({ paths, commits }: Task): string {
  const names = paths.slice(0, NAMED_FILES).map((path) => posix.basename(path));
  const more = paths.length - names.length;
  return names.join(", ") + (more ? ` and ${more} more` : "") || (commits.at(-1) ?? "no file");
}

export function endingOf({ directory, exit_code, timed_out }: Ran): string {
  const ending = exit_code === null ? "stopped" : `exit code ${exit_code}`;
  return (timed_out ? "timed out" : ending) + (directory === "." ? "" : ` in ${directory}`);
}
