/** The texts of `/help` and `/status`. */

import type { Status } from "../client/events";
import type { FolderChat } from "../client/folderChat";
import { escaped } from "../client/markdown";

export const HELP = `Ask for anything in this folder. Attached files and the selection are passed on, and each new chat starts a new conversation.

| Command | Does |
|---|---|
| \`/status\` | Shows the program, folder, model, approval mode, sandbox and process |
| \`/restart\` | Ends the process and its commands, and starts it again |
| \`/stop\` | Ends the jobs that this chat has left running |
| \`/model\`, \`/mode\` | Shows or switches the model, or the approval mode |
| \`/diff\`, \`/undo\`, \`/rewind\` | Shows what changed, takes a change back, or goes back to a prompt |
| \`/tasks\` | Lists the tasks, whose ids \`/diff\` and \`/undo\` take |
| \`/sessions\`, \`/resume\` | Lists the conversations, or opens one |
| \`/skills\`, \`/mission\` | Lists the skills, which \`@skill:ID\` starts, or shows what a mission lacks |

The terminal chat's other commands work too. The **Coding Agent** view lists what changed and what runs, with Keep, Undo and Stop, and the Command Palette has more under **Coding Agent**.`;

export interface Report {
  program: string;
  folder: string;
  process: string;
  status?: Status;
}

export function processState(chat: FolderChat, earlierEnding: string | undefined): string {
  const { process } = chat;
  if (!process || process.ending) {
    return "not running";
  }
  const before = earlierEnding ? `; the one before ended with ${earlierEnding}` : "";
  return `${chat.isBusy ? "busy" : "idle"}, pid ${process.pid}${before}`;
}

export function statusTable({ program, folder, process, status }: Report): string {
  const rows = {
    Program: status ? `${program} ${status.version}` : program,
    Folder: folder,
    Provider: status?.provider,
    Model: status?.model,
    "Approval mode": status?.read_only ? "read-only" : status?.approval_mode,
    Sandbox: status?.sandbox,
    Process: process,
    ...(status?.mission && { Mission: status.mission }),
    ...(status?.jobs.length && { Jobs: status.jobs.join("; ") }),
  };
  return Object.entries(rows)
    .map(([name, value]) => `**${name}:** ${escaped(value ?? "unknown")}`)
    .join("  \n");
}
