/** The commands and jobs that any client runs: counted in the status bar, and stopped. */

import * as vscode from "vscode";

import { visible } from "../client/markdown";
import { command, inform } from "../messages";
import { SECTION } from "../settings";
import type { Reviews } from "./reviews";
import { Row } from "./views";

export function registerJobs(reviews: Reviews): vscode.Disposable[] {
  const item = vscode.window.createStatusBarItem("jobs", vscode.StatusBarAlignment.Right);
  item.name = "Coding Agent Jobs";
  item.command = `${SECTION}.stopJob`;
  const update = () => {
    const lines = jobsOf(reviews).map(({ label }) => label);
    item.text = `$(server-process) ${lines.length} ${lines.length === 1 ? "job" : "jobs"}`;
    item.tooltip = ["The agent is running these. Click to stop one.", ...lines].join("\n");
    item[lines.length ? "show" : "hide"]();
  };
  const stop = (row: unknown) =>
    row instanceof Row ? row.owner.project.stop(row.job?.key) : stopJobs(reviews, true);
  return [vscode.Disposable.from(item), reviews.onDidChange(update), command("stopJob", stop)];
}

export async function stopJobs(reviews: Reviews, asksForOne: boolean): Promise<void> {
  await reviews.start();
  await reviews.refresh();
  const jobs = jobsOf(reviews);
  if (!jobs.length) {
    inform("Nothing is running.");
    return;
  }
  const choices = jobs.map((one) => ({ ...one, jobs: [one] }));
  const all = jobs.length > 1 ? [{ label: "All of them", jobs }] : [];
  const chosen =
    asksForOne || jobs.length > 1
      ? await vscode.window.showQuickPick([...choices, ...all], { title: "Stop which job?" })
      : choices[0];
  for (const { project, key, label } of chosen?.jobs ?? []) {
    await project.stop(key);
    vscode.window.setStatusBarMessage(`Stopped ${label}`, 5_000);
  }
}

function jobsOf(reviews: Reviews) {
  return reviews.all.flatMap(({ folder, project, review }) =>
    (review?.jobs ?? []).map(({ key, command }) => {
      return { project, key, label: visible(command), description: folder.name };
    }),
  );
}
