/** The parts of docs/chat-events.md that the extension uses. */

export interface Attachment {
  path?: string;
  start_line?: number;
  end_line?: number;
  text?: string;
}

export interface Ready {
  type: "ready";
  format: number;
}

export interface Approval {
  type: "approval";
  id: string;
  name: string;
  kind: "diff" | "command" | "text";
  preview: string;
  warning: string;
  grant: string;
  paths: string[];
}

export interface ToolResult {
  type: "tool_result";
  name: string;
  text: string;
  is_error: boolean;
  declined: boolean;
  exit_code: number | null;
}

export interface Mission {
  type: "mission";
  skill: string;
  state: "running" | "complete" | "incomplete" | "dropped";
  steps: { text: string; done: boolean }[];
  files: { path: string; problems: string[] }[];
}

export interface Status {
  type: "status";
  version: string;
  provider: string;
  model: string;
  approval_mode: string;
  read_only: boolean;
  sandbox: string;
  session: number | null;
  busy: boolean;
  mission: string;
  jobs: string[];
}

export interface Result {
  type: "result";
  status: string;
  text: string;
  error: string;
  cause?: string;
  other_models: string[];
}

export type ChatEvent =
  | Ready
  | Approval
  | ToolResult
  | Mission
  | Status
  | Result
  | { type: "text" | "reasoning" | "notice" | "tool_output"; text: string }
  | { type: "retry"; reason: string; seconds: number }
  | { type: "tool_call"; name: string; subject: string }
  | { type: "todos"; items: { text: string; status: "pending" | "in_progress" | "done" }[] }
  | { type: "resumed"; prompt: string }
  | { type: "invalid"; error: string }
  | { type: "cleared" | "sessions" | "checkpoints" };

/** A line that is no event becomes a notice. Its text is not shown, since nothing redacted it. */
export function parseEvent(line: string): ChatEvent {
  try {
    const event = JSON.parse(line) as { type?: unknown };
    if (typeof event.type === "string") {
      return event as ChatEvent;
    }
  } catch {
    // Told below, as is JSON of another shape.
  }
  const text =
    "The program printed a line that is not a JSON event, and it was skipped. If " +
    "codingAgent.program names a script, that must print nothing of its own.";
  return { type: "notice", text };
}
