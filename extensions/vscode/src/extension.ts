/** Builds the parts, and registers them with the editor. */

import * as vscode from "vscode";

import { openChat } from "./chat/newChat";
import { Participant } from "./chat/participant";
import { Places } from "./chat/place";
import { registerPlaceholderModel } from "./chat/placeholderModel";
import { EditorLink } from "./client/editorLink";
import { Program } from "./client/program";
import { manageServers } from "./commands/chatServers";
import { setKey, viewEndpoint } from "./commands/endpoint";
import { openPanel } from "./commands/panel";
import { checkSetUp, ConfigFile, setProgram } from "./commands/setUp";
import { showTrace } from "./commands/trace";
import { chooseFolder, type Folder } from "./folders";
import { Keys } from "./keys";
import { command } from "./messages";
import { registerJobs, stopJobs } from "./review/jobs";
import { registerReview } from "./review/register";
import { Reviews } from "./review/reviews";
import { registerSaves } from "./saves/register";
import { registerServers } from "./serverProvider";
import { programSetting } from "./settings";

const program = new Program(programSetting);

export function activate(context: vscode.ExtensionContext): void {
  const keys = new Keys(context.secrets);
  const places = new Places(context.workspaceState);
  const reviews = new Reviews(program);
  const link = new EditorLink(program);
  const config = new ConfigFile(link);
  const trace = vscode.window.createOutputChannel("Coding Agent Trace");
  const participant = new Participant(program, keys, config, places, trace.appendLine.bind(trace));
  const startReview = () => void reviews.wake();

  context.subscriptions.push(
    reviews,
    config,
    trace,
    participant.register(startReview, () => stopJobs(reviews, false)),
    registerPlaceholderModel(),
    ...registerServers(program, startReview),
    ...registerReview(reviews),
    ...registerJobs(reviews),
    ...registerSaves(link, context.workspaceState),
    command("openChat", () => openChat()),
    command("send", openChat),
    command("setProgram", setProgram),
    command("editConfig", () => config.edit()),
    folderCommand("checkSetUp", (folder) => checkSetUp(program, folder)),
    command("showTrace", () => showTrace(trace)),
    folderCommand("viewEndpoint", (folder) => viewEndpoint(program, keys, folder)),
    folderCommand("setKey", (folder) => setKey(program, keys, folder)),
    folderCommand("manageServers", (folder) => manageServers(program, folder)),
    folderCommand("openPanel", (folder) => openPanel(program, folder)),
  );
}

export function deactivate(): Promise<void> {
  return program.stopAll();
}

/** Its argument may be a folder. A menu passes other things, such as the selected row. */
function folderCommand(name: string, action: (folder: Folder) => Promise<void>): vscode.Disposable {
  return command(name, async (given?: Partial<Folder>) => {
    const folder =
      (given?.uri && vscode.workspace.getWorkspaceFolder(given.uri)) ?? (await chooseFolder());
    if (folder) {
      await action(folder);
    }
  });
}
