"""What is read at the end of a route: the model's own answer, or a linear probe."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from neighborprobe.interventions.patching import CleanPass, Patch, Runner, term_values
from neighborprobe.interventions.spans import Question, Term


class Reader(Protocol):
    """Gives log-odds from the residual stream in the layer `top`. Its `runner` patches the site `attention`."""

    @property
    def runner(self) -> Runner: ...

    @property
    def top(self) -> int: ...

    def answer(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        """Return each question's value, by the runner's fastest way."""

    def term_values(self, vectors: Tensor, terms: list[Term]) -> Tensor:
        """Return each term's value, given the residual stream (terms, width) at its token."""


@dataclass(frozen=True)
class AnswerReader:
    """Reads the model's output head."""

    runner: Runner

    @property
    def top(self) -> int:
        return self.runner.model.depth

    def answer(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        return self.runner.answer(clean, questions, patch)

    def term_values(self, vectors: Tensor, terms: list[Term]) -> Tensor:
        model = self.runner.model
        # Each vector stands as a sequence of one token, which every block gives as its output.
        with model.stepping(lambda *_: vectors[:, None]):
            logits = model.run(torch.zeros(len(vectors), 1, dtype=torch.int64)).logits[:, 0]
        return term_values(logits, terms, range(len(terms))).to(self.runner.device)


@dataclass(frozen=True)
class ProbeReader:
    """Reads linear probes, whose outputs are stacked in `weights` (outputs, width) and `biases`.

    A question has one term, whose two tokens are indices of outputs.
    """

    runner: Runner
    top: int
    weights: Tensor
    biases: Tensor

    def answer(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        tokens = [(question.ids, question.terms[0].place) for question in questions]
        hidden_states = self.runner.hidden_states(clean, tokens, self.top, patch)
        return self._log_odds(hidden_states, [question.terms[0] for question in questions])

    def term_values(self, vectors: Tensor, terms: list[Term]) -> Tensor:
        model = self.runner.model
        return self._log_odds(model.final_norm(vectors) if self.top == model.depth else vectors, terms)

    def _log_odds(self, hidden_states: Tensor, terms: list[Term]) -> Tensor:
        device = self.runner.device
        own, rival = torch.tensor([(term.token, term.against) for term in terms], device=device).T
        products = hidden_states.to(device) * (self.weights[own] - self.weights[rival])
        return products.sum(dim=1) + self.biases[own] - self.biases[rival]
