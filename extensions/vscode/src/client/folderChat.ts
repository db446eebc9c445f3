/** A folder's chat: one process, started when needed, whose turns run one at a time. */

import { ChatProcess } from "./chatProcess";
import type { Attachment, ChatEvent, Result } from "./events";
import type { Program, Variables } from "./program";

export interface Launch {
  flags: string[];
  variables: Variables;
  configSaves?: number;
}

export interface Prompt {
  text: string;
  attachments: Attachment[];
  /** The conversation to carry on. Without one, a new one begins. */
  session: number | undefined;
  signal: AbortSignal;
  /** Told the conversation before the turn, which may never end, and after it. */
  onSession: (session: number) => void;
  onEvent: (event: ChatEvent) => void;
}

export class FolderChat {
  /** The latest process, which may have ended. */
  process: ChatProcess | undefined;
  private launchedAs = "";
  private queue: Promise<unknown> = Promise.resolve();
  private turns = 0;

  constructor(
    private readonly program: Program,
    private readonly folder: string,
    private readonly launch: () => Promise<Launch>,
    private readonly trace: (line: string) => void,
  ) {}

  get isBusy(): boolean {
    return this.turns > 0;
  }

  /** The running process. If there is none, it starts. */
  async running(): Promise<ChatProcess> {
    const launch = await this.launch();
    if (!this.process || this.process.ending) {
      const args = ["chat", this.folder, "--events", "--exit-with-stdin", ...launch.flags];
      this.process = new ChatProcess(this.program.start(args, launch.variables), this.trace);
      this.launchedAs = this.describe(launch);
    }
    const process = this.process;
    await process.ready;
    return process;
  }

  ask(prompt: Prompt): Promise<Result> {
    this.turns += 1;
    const turn = this.queue.then(() => this.runTurn(prompt)).finally(() => (this.turns -= 1));
    this.queue = turn.catch(() => undefined);
    return turn;
  }

  async stop(): Promise<void> {
    const process = this.process;
    await process?.stop();
    if (this.process === process) {
      this.process = undefined;
    }
  }

  private describe(launch: Launch): string {
    return JSON.stringify([this.program.path, launch]);
  }

  private async runTurn(prompt: Prompt): Promise<Result> {
    const isRunning = this.process && !this.process.ending;
    const isOutdated = isRunning && this.launchedAs !== this.describe(await this.launch());
    if (isOutdated) {
      await this.stop();
    }
    const process = await this.running();
    const tell = prompt.onEvent;
    if (isOutdated) {
      tell({ type: "notice", text: "A setting has changed, so the chat was restarted." });
    }
    await openConversation(process, prompt.session, tell);
    await tellSession(process, prompt);
    if (prompt.signal.aborted) {
      return {
        type: "result",
        status: "interrupted",
        text: "",
        error: "Interrupted.",
        other_models: [],
      };
    }
    const interrupt = process.interrupt.bind(process);
    prompt.signal.addEventListener("abort", interrupt);
    const result = await process.prompt(prompt.text, prompt.attachments, tell).finally(() => {
      prompt.signal.removeEventListener("abort", interrupt);
    });
    await tellSession(process, prompt);
    return result;
  }
}

async function tellSession(process: ChatProcess, prompt: Prompt): Promise<void> {
  const { session } = await process.status();
  if (session !== null) {
    prompt.onSession(session);
  }
}

/** Each chat in the editor has its own conversation, so the model sees what the person does. */
async function openConversation(
  process: ChatProcess,
  wanted: number | undefined,
  tell: (event: ChatEvent) => void,
): Promise<void> {
  const onlyNotices = (event: ChatEvent) => {
    if (event.type === "notice") {
      tell(event);
    }
  };
  if (wanted !== undefined) {
    if ((await process.status()).session === wanted) {
      return;
    }
    const resumed = await process.prompt(`/resume ${wanted}`, [], onlyNotices);
    if (resumed.status === "ok") {
      return;
    }
    tell({ type: "notice", text: `${resumed.error} The model starts a new conversation.` });
  }
  const cleared = await process.prompt("/clear", [], onlyNotices);
  if (cleared.status !== "ok") {
    throw new Error(cleared.error);
  }
}
