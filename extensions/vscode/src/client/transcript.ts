/** Words a turn's events as Markdown. */

import type { Approval, ChatEvent, Mission, Result, ToolResult } from "./events";
import { codeBlock, codeSpan, escaped, ImageFilter } from "./markdown";

const OUTPUT_LINES = 12;
const LINE_CHARS = 300;

export interface Page {
  /** A part is rendered by itself, so the model's text cannot hide or restyle what follows. */
  write(markdown: string, startsPart: boolean): void;
  progress(markdown: string): void;
  /** The question has been written, and waits for an answer. */
  ask(approval: Approval): void;
}

export class Transcript {
  private answer: ImageFilter | undefined;
  private hasAnswered = false;
  private call = "";
  private isThinking = false;
  private lastMission = "";
  private readonly notices = new Set<string>();

  constructor(private readonly page: Page) {}

  show(event: ChatEvent): void {
    try {
      this.showKnown(event);
    } catch {
      this.notice(`An event of type ${event.type} could not be read, and was skipped.`);
    }
  }

  /** Writes Markdown of our own, as a part. */
  say(markdown: string): void {
    this.endAnswer();
    this.page.write(markdown, true);
  }

  notice(text: string): void {
    if (!this.notices.has(text)) {
      this.notices.add(text);
      this.say(`*${escaped(text)}*`);
    }
  }

  finish(result: Result): void {
    this.endAnswer();
    // A slash command's output is a table or a diff, and is not streamed.
    if (result.text && !this.hasAnswered) {
      this.say(result.text.includes("\n") ? codeBlock(result.text) : escaped(result.text));
    }
    if (result.status !== "ok") {
      this.say(`⚠ ${escaped(result.error)}`);
    }
  }

  private showKnown(event: ChatEvent): void {
    const type: string = event.type;
    const wasThinking = this.isThinking;
    this.isThinking = event.type === "reasoning";
    switch (event.type) {
      case "text":
        this.stream(event.text);
        break;
      case "reasoning":
        if (!wasThinking) {
          this.progress("Thinking");
        }
        break;
      case "retry": {
        const cut = this.answer ? "The answer above broke off, and does not count. " : "";
        const again = `Trying again in ${Math.round(event.seconds)} s.`;
        this.say(`*${escaped(`${cut}${clipped(event.reason)} ${again}`)}*`);
        break;
      }
      case "tool_call":
        this.call = `${escaped(event.name)} ${event.subject && codeSpan(event.subject)}`.trim();
        this.progress(this.call);
        break;
      case "tool_output":
        this.progress(`${this.call} ${codeSpan(clipped(lastLines(event.text, 1)))}`);
        break;
      case "tool_result":
        this.say(resultText(this.call, event));
        break;
      case "approval":
        this.say(questionText(event));
        this.page.ask(event);
        break;
      case "todos":
        if (event.items.length) {
          const marks = { pending: "☐", in_progress: "▸", done: "☑" };
          const rows = event.items.map((item) => `${marks[item.status]} ${escaped(item.text)}`);
          this.say(["**To do**", ...rows].join("  \n"));
        }
        break;
      case "mission":
        this.showMission(event);
        break;
      case "notice":
        this.notice(event.text);
        break;
      case "invalid":
        this.notice(`The program ignored a line from the extension. ${event.error}`);
        break;
      case "resumed":
        if (event.prompt) {
          this.say(`This prompt was taken back:\n\n${codeBlock(event.prompt)}`);
        }
        break;
      // The result's text tells of these.
      case "cleared":
      case "sessions":
      case "checkpoints":
      case "status":
      case "ready":
      case "result":
        break;
      default:
        this.notice(
          `The program sent an event of an unknown type, ${clipped(type)}, ` +
            "which was skipped. A newer extension may show it.",
        );
    }
  }

  private stream(text: string): void {
    if (!this.answer) {
      this.answer = new ImageFilter();
      this.hasAnswered = true;
      this.page.write("", true);
    }
    for (const piece of this.answer.push(text)) {
      this.page.write(piece.markdown, piece.startsPart);
    }
  }

  private endAnswer(): void {
    this.page.write(this.answer?.rest() ?? "", false);
    this.answer = undefined;
  }

  private progress(markdown: string): void {
    this.endAnswer();
    this.page.progress(markdown);
  }

  private showMission(mission: Mission): void {
    const row = (isDone: boolean, markdown: string) => `${isDone ? "☑" : "☐"} ${markdown}`;
    const text = [
      `**Mission ${escaped(mission.skill)}:** ${escaped(mission.state)}`,
      ...mission.steps.map((step) => row(step.done, escaped(clipped(step.text)))),
      ...mission.files.map((file) => row(!file.problems.length, codeSpan(file.path))),
    ].join("  \n");
    if (text === this.lastMission) {
      return;
    }
    // The whole list comes first and last, and only the count in between.
    if (this.lastMission && mission.state === "running") {
      const steps = mission.steps.filter((step) => step.done).length;
      const files = mission.files.filter((file) => !file.problems.length).length;
      this.say(
        `**Mission ${escaped(mission.skill)}:** ${steps} of ${mission.steps.length} steps, ` +
          `${files} of ${mission.files.length} files`,
      );
    } else {
      this.say(text);
    }
    this.lastMission = text;
  }
}

function questionText(approval: Approval): string {
  const title = approval.grant
    ? "Allow this for the project?"
    : approval.kind === "command"
      ? "Run this?"
      : approval.kind === "diff"
        ? "Make this change?"
        : `Run ${escaped(approval.name)}?`;
  // Unlike a code block, these wrap, so that no part of a command is out of sight.
  const preview =
    approval.kind === "diff"
      ? codeBlock(approval.preview, "diff")
      : approval.preview
          .split("\n")
          .map(approval.grant ? escaped : codeSpan)
          .join("  \n");
  const warning = approval.warning && `⚠ ${escaped(approval.warning)}`;
  return [`**${title}**`, preview, warning].filter(Boolean).join("\n\n");
}

function resultText(call: string, result: ToolResult): string {
  if (result.declined) {
    return `✗ ${call}: declined`;
  }
  if (result.is_error) {
    return `✗ ${call}: ${escaped(clipped(result.text))}`;
  }
  if (result.exit_code) {
    const output = codeBlock(lastLines(result.text, OUTPUT_LINES));
    return `✗ ${call}\n\n${output}`;
  }
  // It has timed out, or runs on as a job.
  if (result.exit_code === null && /^(run|wait)_command$/.test(result.name)) {
    return `▸ ${call}: ${escaped(clipped(result.text.split("\n", 1).join()))}`;
  }
  return `✓ ${call}`;
}

function lastLines(text: string, count: number): string {
  return text.trimEnd().split("\n").slice(-count).join("\n");
}

function clipped(text: string): string {
  return text.length > LINE_CHARS ? `${text.slice(0, LINE_CHARS)}…` : text;
}
