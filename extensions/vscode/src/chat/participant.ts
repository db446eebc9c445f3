/** `@coding-agent`: takes a request to its folder's chat, and shows what comes back. */

import * as vscode from "vscode";

import { endpoint, isUnchosen } from "../client/chatConfig";
import {
  EDIT_CONFIG,
  type Fix,
  fixesOfError,
  fixesOfResult,
  NoFolder,
  SET_KEY,
  tryAgain,
} from "../client/fixes";
import { FolderChat } from "../client/folderChat";
import { codeSpan, escaped } from "../client/markdown";
import { INSTALL_LINE, messageOf, MissingProgram, type Program } from "../client/program";
import { Transcript } from "../client/transcript";
import type { ConfigFile } from "../commands/setUp";
import { type Folder, localFolders, unsavedIn, unsavedText } from "../folders";
import type { Keys } from "../keys";
import { command, commandOf } from "../messages";
import { chatFlags, programSetting, SECTION } from "../settings";
import { attachmentsOf } from "./attachments";
import { NewChat } from "./newChat";
import { HELP, processState, statusTable } from "./ownCommands";
import { partWriter } from "./partWriter";
import { folderFor, type Place, type Places } from "./place";
import { Questions } from "./questions";
import { StatusBarSet } from "./statusBarSet";

const FIRST_RUN = "To start, give a Gemini or OpenAI key, or the address of a local server.";

interface Turn {
  request: vscode.ChatRequest;
  stream: vscode.ChatResponseStream;
  folder: Folder;
  chat: FolderChat;
  place: Place;
  write: ReturnType<typeof partWriter>;
}

export class Participant {
  private readonly questions = new Questions();
  // The editor hides its own Stop while the input box holds text, and it holds our name.
  private readonly running = new StatusBarSet<AbortController>(
    "turn",
    "$(debug-stop) Stop @coding-agent",
    `${SECTION}.stop`,
  );
  private readonly chats = new Map<string, FolderChat>();

  constructor(
    private readonly program: Program,
    private readonly keys: Keys,
    private readonly config: ConfigFile,
    private readonly places: Places,
    private readonly trace: (line: string) => void,
  ) {}

  register(onRequest: () => void, stopJobs: () => Promise<void>): vscode.Disposable {
    const newChat = new NewChat();
    const participant = vscode.chat.createChatParticipant(`${SECTION}.chat`, (...args) => {
      onRequest();
      newChat.keepOurName();
      return this.respond(...args);
    });
    participant.iconPath = new vscode.ThemeIcon("tools");
    return vscode.Disposable.from(
      participant,
      newChat,
      this.running,
      this.questions.register(),
      command("stop", async () => {
        const turns = this.running.all;
        for (const turn of turns) {
          turn.abort();
        }
        if (!turns.length) {
          await stopJobs();
        }
      }),
      vscode.workspace.onDidChangeWorkspaceFolders(({ removed }) =>
        Promise.all(removed.map((folder) => this.forget(folder))),
      ),
    );
  }

  private async respond(
    request: vscode.ChatRequest,
    context: vscode.ChatContext,
    stream: vscode.ChatResponseStream,
    token: vscode.CancellationToken,
  ): Promise<vscode.ChatResult> {
    const place = this.places.last(context);
    if (request.command === "help" || !(request.command ?? request.prompt.trim())) {
      stream.markdown(HELP);
      return { metadata: place };
    }
    const hasFolders = localFolders().length > 0;
    const folder = hasFolders ? await folderFor(request, place) : undefined;
    if (!folder) {
      const error = new NoFolder();
      stream.markdown(hasFolders ? "No folder was chosen." : error.message);
      offer(hasFolders ? [tryAgain(request.prompt)] : fixesOfError(error), stream);
      return { metadata: place };
    }
    const write = partWriter(stream, folder.uri);
    const turn = { request, stream, folder, chat: this.chatOf(folder), place, write };
    if (place.folder !== folder.uri.toString()) {
      Object.assign(place, { folder: folder.uri.toString(), session: undefined });
      if (localFolders().length > 1) {
        write(`*This chat works in ${escaped(folder.name)}.*`, true);
      }
    }
    const work = request.command ? this.showStatus(turn) : this.converse(turn, token);
    // The editor drops the result of a handler that outlasts its cancellation by a second.
    const cancelled = new Promise((resolve) => token.onCancellationRequested(resolve));
    await Promise.race([work.catch((error: unknown) => this.explain(error, turn)), cancelled]);
    return { metadata: place };
  }

  private async forget(folder: Folder): Promise<void> {
    const chat = this.chats.get(folder.uri.toString());
    this.chats.delete(folder.uri.toString());
    await chat?.stop();
  }

  private chatOf({ uri }: Folder): FolderChat {
    const launch = async () => ({
      flags: chatFlags(),
      variables: await this.keys.all(),
      configSaves: this.config.saves,
    });
    const chat =
      this.chats.get(uri.toString()) ??
      new FolderChat(this.program, uri.fsPath, launch, this.trace);
    this.chats.set(uri.toString(), chat);
    return chat;
  }

  private async showStatus({ request, stream, folder, chat, write }: Turn): Promise<void> {
    stream.progress("Asking the program");
    if (request.command === "restart") {
      await chat.stop();
    }
    const earlierEnding = chat.process?.ending;
    let status;
    try {
      status = await (await chat.running()).status();
      if (request.command === "restart") {
        write("The chat was restarted.", true);
      }
    } finally {
      const process = processState(chat, earlierEnding);
      const program = programSetting();
      write(statusTable({ program, folder: folder.uri.fsPath, process, status }), true);
    }
  }

  private async converse(turn: Turn, token: vscode.CancellationToken): Promise<void> {
    const { request, stream, folder, chat, place, write } = turn;
    const stopping = new AbortController();
    const disposables = [token.onCancellationRequested(stopping.abort.bind(stopping))];
    const dispose = () => {
      vscode.Disposable.from(...disposables.splice(0)).dispose();
    };
    // A question must not outlive its turn.
    stopping.signal.addEventListener("abort", dispose);
    const transcript = new Transcript({
      write,
      progress: stream.progress.bind(stream),
      ask: (approval) => {
        const reply = (approved: boolean) => {
          chat.process?.answer(approval.id, approved);
          // The editor has no way to disable a button.
          transcript.say(approved ? "*You approved this.*" : "*You declined this.*");
          stream.progress("Working");
        };
        disposables.push(this.questions.ask({ approval, reply }, stream));
      },
    });
    const attachments = attachmentsOf(request, transcript.notice.bind(transcript));
    const unsaved = unsavedIn(folder);
    if (unsaved.length) {
      transcript.notice(`${unsavedText(unsaved)} The tools see only what is saved.`);
    }
    stream.progress(chat.isBusy ? "Waiting for this folder's other turn to end" : "Working");
    this.running.add(stopping);
    try {
      const result = await chat.ask({
        text: request.prompt,
        attachments,
        session: place.session,
        signal: stopping.signal,
        onSession: (session) => {
          place.session = session;
          this.places.remember(request, place);
        },
        onEvent: (event) => {
          // A cancelled response takes nothing more.
          if (!token.isCancellationRequested) {
            transcript.show(event);
          }
        },
      });
      transcript.finish(result);
      offer(fixesOfResult(result, request.prompt.trim()), stream, folder);
    } finally {
      this.running.delete(stopping);
      dispose();
    }
  }

  private async explain(error: unknown, { request, stream, folder, write }: Turn): Promise<void> {
    let fixes = fixesOfError(error);
    if (error instanceof MissingProgram) {
      write(`⚠ ${escaped(error.problem)} This installs it:\n\n${codeSpan(INSTALL_LINE)}`, true);
    } else {
      const asked = this.keys.all().then((keys) => endpoint(this.program, folder.uri.fsPath, keys));
      const found = await asked.catch(() => undefined);
      const isFirstRun = found && isUnchosen(found);
      write(isFirstRun ? FIRST_RUN : `⚠ ${escaped(messageOf(error))}`, true);
      if (found?.key_missing) {
        fixes = isFirstRun ? [{ ...SET_KEY, title: "Choose a Model" }] : [SET_KEY, EDIT_CONFIG];
      }
    }
    const prompt = request.command ? `/${request.command}` : request.prompt;
    offer([...fixes, tryAgain(prompt)], stream, folder);
  }
}

function offer(fixes: Fix[], stream: vscode.ChatResponseStream, folder?: Folder): void {
  for (const fix of fixes) {
    stream.button(commandOf(fix, folder));
  }
}
