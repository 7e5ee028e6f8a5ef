"""Patches of several tokens at each site, read by the answer or by a probe, against PyTorch's own hooks."""

import pytest
import torch
import transformers
from agreement import ARCHITECTURES, open_model

from neighborprobe.interventions.fast_path import FastRunner
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.patching import Patch
from neighborprobe.interventions.spans import Question, Term

SEQUENCES = [(5, 9, 7, 8, 12, 6), (5, 9, 11, 8, 12, 6, 14), (5, 9, 7, 8, 12, 6), (5, 10, 7, 8)]
READ_AT = [5, 4, 3, 3]
# The first sequence gets two vectors, the second one that comes after its reading, and the last none.
OWNERS, PLACES = [0, 1, 0, 1, 2], [4, 2, 1, 6, 3]


@torch.no_grad()
def with_own_hooks(model, site, patch, i):
    def edit(vectors):
        for owner, place, vector in zip(patch.owners, patch.places, patch.vectors, strict=True):
            if owner == i:
                vectors[place] = vector

    with model.hook(patch.layer, edit, site):
        return model.model(torch.tensor([SEQUENCES[i]]), output_hidden_states=True)


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_both_runners_equal_forward_hooks_at_every_site(hooked, model_type):
    model = hooked(model_type)
    language_model = open_model(model.folder)
    tokens = list(zip(SEQUENCES, READ_AT, strict=True))
    questions = [Question(ids, (Term(place, 7, 8),)) for ids, place in tokens]
    vectors = torch.randn(len(OWNERS), 16, generator=torch.Generator().manual_seed(0))
    for site in ("residual", "attention", "mlp"):
        assert isinstance(language_model.runner(site), FastRunner)
        runners = [language_model.runner(site), language_model.plain_runner(site)]
        passes = [runner.read(list(dict.fromkeys(SEQUENCES))) for runner in runners]
        for layer in (1, 2, 3):
            patch = Patch(layer, OWNERS, PLACES, vectors)
            outputs = [with_own_hooks(model, site, patch, i) for i in range(len(SEQUENCES))]
            logits = torch.stack([each.logits[0, place] for each, place in zip(outputs, READ_AT, strict=True)])
            for runner, clean in zip(runners, passes, strict=True):
                found = runner.answer(clean, questions, patch)
                torch.testing.assert_close(found, logits[:, 7] - logits[:, 8], atol=2e-4, rtol=0)
                for read in (2, 3):
                    states = [each.hidden_states[read][0, place] for each, place in zip(outputs, READ_AT, strict=True)]
                    found = runner.hidden_states(clean, tokens, read, patch)
                    torch.testing.assert_close(found, torch.stack(states), atol=2e-4, rtol=0)


def test_a_model_without_a_head_gives_its_hidden_states_by_the_fast_path(hooked):
    folder, ids = hooked("gpt2").folder, SEQUENCES[0]
    runner = LanguageModel({"kind": "transformers", "model": str(folder)}, "cpu", with_head=False).runner("attention")
    expected = transformers.AutoModel.from_pretrained(folder)(torch.tensor([ids])).last_hidden_state[0, 2:3]
    assert isinstance(runner, FastRunner)
    torch.testing.assert_close(runner.hidden_states(runner.read([ids]), [(ids, 2)], 3), expected, atol=2e-4, rtol=0)
