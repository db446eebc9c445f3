/** The approvals that wait for a click. */

import { randomUUID } from "node:crypto";

import * as vscode from "vscode";

import type { Approval } from "../client/events";
import { visible } from "../client/markdown";
import { command, inform } from "../messages";
import { SECTION } from "../settings";
import { StatusBarSet } from "./statusBarSet";

const SCHEME = "coding-agent-question";

export interface Question {
  approval: Approval;
  reply: (approved: boolean) => void;
}

type Waiting = Question & { ticket: string };

/**
 * Buttons stay in the chat for good, and calls reuse their ids. So each question has a ticket of
 * its own, and an old button can never answer a new question.
 */
export class Questions {
  private readonly waiting = new StatusBarSet<Waiting>(
    "question",
    "$(bell-dot) @coding-agent waits for your answer",
    "workbench.action.chat.open",
  );

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      this.waiting,
      vscode.commands.registerCommand(`${SECTION}.answer`, this.answer.bind(this)),
      command("openPreview", (ticket: string) => this.openPreview(ticket)),
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
        provideTextDocumentContent: ({ query }) =>
          visible(this.find(query)?.approval.preview ?? ""),
      }),
    );
  }

  /** Shows the buttons. Disposing withdraws the question. */
  ask(question: Question, stream: vscode.ChatResponseStream): vscode.Disposable {
    const waiting = { ...question, ticket: randomUUID() };
    const button = (title: string, name: string, ...more: boolean[]) => {
      stream.button({ title, command: `${SECTION}.${name}`, arguments: [waiting.ticket, ...more] });
    };
    this.waiting.add(waiting);
    button(question.approval.grant ? "Allow" : "Approve", "answer", true);
    button("Decline", "answer", false);
    if (question.approval.kind === "diff") {
      button("Show in Editor", "openPreview");
    }
    return new vscode.Disposable(() => this.withdraw(waiting));
  }

  private find(ticket: string): Waiting | undefined {
    const found = this.waiting.all.find((one) => one.ticket === ticket);
    if (!found) {
      inform("That question is no longer waiting.");
    }
    return found;
  }

  private answer(ticket: string, approved: boolean): void {
    const question = this.find(ticket);
    if (question && this.withdraw(question)) {
      question.reply(approved);
    }
  }

  private async openPreview(ticket: string): Promise<void> {
    if (this.find(ticket)) {
      const uri = vscode.Uri.from({ scheme: SCHEME, path: "/Proposed change.diff", query: ticket });
      await vscode.window.showTextDocument(uri);
    }
  }

  private withdraw(question: Waiting): boolean {
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    const previews = tabs.filter(
      ({ input }) => input instanceof vscode.TabInputText && input.uri.query === question.ticket,
    );
    void vscode.window.tabGroups.close(previews, true);
    return this.waiting.delete(question);
  }
}
