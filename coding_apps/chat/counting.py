"""What a model's own counts of tokens teach about our estimates."""

from dataclasses import dataclass

# A tokenizer makes at most one token of a byte, as it does of digits.
_DENSEST = 3
# Some servers count only the tokens that missed their cache.
_LIGHTEST = 0.85
# A conversation shorter than this says little about its density.
_TELLING_TOKENS = 500


@dataclass
class Count:
    # What the server adds to each request, such as its template. No compaction removes it.
    added: int = 0
    # Tokens of the conversation for each that we estimate.
    density: float = 1

    def learn(self, counted: int, fixed: int, conversation: int) -> None:
        """From a request, and our estimates of its two parts."""
        self.added = max(self.added, counted - fixed - _DENSEST * conversation)
        its = counted - fixed - self.added
        self.density = max((its + _TELLING_TOKENS) / (conversation + _TELLING_TOKENS), _LIGHTEST)
