"""Trade the older part of a conversation for the model's summary of it.

`room` is the tokens that the conversation may take before it is compacted.
"""

import json
from collections.abc import Iterator, Sequence

from coding_apps.chat.conversation import CHARS_PER_TOKEN, Message, tokens_in
from coding_kit.base.replies import head_and_tail

# Shares of the room: what stays word for word, and what the last message may take to be among it.
_KEPT, _LAST = 0.25, 0.5
# And the most for the summary, and for the prompt that is repeated after it.
_SUMMARY, _PROMPT = 0.15, 0.2
_MOST_WORDS = 1_000
_PIECE_TOKENS = 700
_TEXT_TOKENS = 5_000


def instructions(room: int) -> str:
    words = min(int(room * _SUMMARY) // 20 * 10, _MOST_WORDS)
    return (
        "Summarise this record of a coding session for the agent who will carry on from it and "
        "will see nothing else of it. Keep what the user asked for and ruled out, decisions and "
        "their reasons, files read and changed, findings with their path:line, change ids, "
        "commands and their outcomes, and what remains to do. Be exact with names. Give only the "
        f"summary, in under {words:,} words."
    )


def split(messages: Sequence[Message], room: int) -> int:
    """How many messages to summarise in a turn. The model has not read the last one yet."""
    cut, kept = len(messages), room * _KEPT
    # A prompt that has had no answer is never summarised, and results only if they must be.
    if messages and (messages[-1].role == "user" or messages[-1].tokens <= room * _LAST):
        kept = max(kept, messages[-1].tokens)
    while cut and (kept := kept - messages[cut - 1].tokens) >= 0:
        cut -= 1
    return cut


def is_worthwhile(messages: Sequence[Message], room: int) -> bool:
    """Whether they are longer than their summary may be."""
    return sum(message.tokens for message in messages) > min(room * _SUMMARY, 2 * _MOST_WORDS)


def record(messages: Sequence[Message], tokens: int) -> str:
    """The messages as plain text, which needs no tools or signatures. Long results shrink first."""

    def entries(piece: int) -> Iterator[str]:
        for message in messages:
            if message.content:
                yield f"{message.role}: {_within(message.content, min(_TEXT_TOKENS, tokens // 2))}"
            for call in message.calls:
                arguments = json.dumps(call.arguments, ensure_ascii=False)
                yield f"call {call.name}: {_within(arguments, piece)}"
                yield f"result: {_within(call.result, piece)}"

    for piece in (_PIECE_TOKENS, _PIECE_TOKENS // 3, _PIECE_TOKENS // 10):
        if tokens_in(text := "\n\n".join(entries(piece))) <= tokens:
            break
    return _within(text, tokens)


def compacted(
    messages: Sequence[Message],
    cut: int,
    summary: str,
    lists: Sequence[str],
    room: int,
    *,
    in_turn: bool,
) -> list[Message]:
    """The new history. The lists, and the prompt of a turn under way, stay word for word.

    Between turns it would run together with the next prompt, which would then read as dealt with.
    """
    summary = _within(summary, int(room * _SUMMARY))
    parts = [f"A summary of the conversation so far:\n<summary>\n{summary}\n</summary>", *lists]
    prompts = [n for n, message in enumerate(messages) if message.role == "user" and message.text]
    latest = ""
    if in_turn and prompts and prompts[-1] < cut:
        latest = _within(messages[prompts[-1]].text, int(room * _PROMPT))
        parts.append("The user's latest prompt, which the summary already takes into account:")
    return [Message("user", latest, context="\n\n".join(parts)), *messages[cut:]]


def _within(text: str, tokens: int) -> str:
    if (needed := tokens_in(text)) <= tokens:
        return text
    return head_and_tail(text, max(len(text) * tokens // needed, 20 * CHARS_PER_TOKEN))
