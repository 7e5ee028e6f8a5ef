"""Compare the tokens, vectors, log-odds and effects that two releases of transformers and PyTorch give.

    python tests/compare_releases.py OTHER_PYTHON [MODEL_FOLDER ...]

Run it in the tests' environment. OTHER_PYTHON is that of an environment with `pip install ".[models]"`. Both read
the same files: a tiny random model of each listed architecture, or else the folders that are named.
"""

import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path += [str(CHECKOUT / "workflow/scripts"), str(CHECKOUT / "tests/interventions")]

import numpy as np  # noqa: E402
import transformers  # noqa: E402
from agreement import experiment, open_model, table  # noqa: E402

from architectures import ARCHITECTURES, LEFT_TO_RIGHT, tokenizer_kind  # noqa: E402
from hidden_states import TEXTS, embed  # noqa: E402
from tiny_models import save_model  # noqa: E402

ODD_TEXT = "  Two  spaces, Mütter\u2019s 他看见了 in 2024:\nthey don't. "
# For vectors it is a share of the vector's length, and for log-odds and effects it is in nats.
TOLERANCE = {"vectors": 1e-3, "log-odds": 0.02, "effects": 0.02}


def save_tiny_models(parent):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name, options in ARCHITECTURES.items():
        loader = transformers.AutoModel
        if name in LEFT_TO_RIGHT:
            loader = transformers.AutoModelForCausalLM
        elif transformers.CONFIG_MAPPING[name] in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            loader = transformers.AutoModelForMaskedLM
        save_model(parent / name, name, tokenizer_kind(name), loader, **options)
    return [parent / name for name in ARCHITECTURES]


def measure(folder):
    language_model = open_model(folder)
    encoder = language_model.encoder
    found = {"tokens": list(encoder.aligner.encode([*TEXTS, ODD_TEXT]))}
    vectors = embed(encoder, TEXTS, encoder.layers).values()
    found["vectors"] = [each for layer in vectors for each in layer.reshape(-1, layer.shape[-1])]
    if not language_model.why_no_behavior:
        run = experiment(language_model, table())
        found["log-odds"] = run.behavior().log_odds
        if not language_model.why_no_effects:
            found["effects"] = np.array([each.effect for each in run.effects(["whole"], [1])])
    return found


def measure_with_faults(folder):
    """A FutureWarning is a fault too. It is recorded and not raised, since the trial of a short cut would hide that."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FutureWarning)
        try:
            found = measure(folder)
        except Exception as error:
            return {"faults": {f"transformers {transformers.__version__}: {error!r}"}}
    return found | {"faults": {str(each.message) for each in caught if each.category is FutureWarning}}


def difference(kind, ours, theirs):
    if kind == "vectors":
        return np.max([np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in zip(ours, theirs, strict=True)])
    return np.abs(ours - theirs).max()


def compare(other_python, folders):
    """Print each model's largest differences, and return the names of those that differ by more than rounding."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = folders or save_tiny_models(Path(scratch))
        record = Path(scratch, "measured.pickle")
        with subprocess.Popen([other_python, __file__, "--measure", record, *folders]):
            measured = [measure_with_faults(folder) for folder in folders]
        results = zip(folders, measured, pickle.loads(record.read_bytes()), strict=True)
    differing = []
    for folder, ours, theirs in results:
        if faults := ours["faults"] | theirs["faults"]:
            print(f"{folder.name}: {'; '.join(sorted(faults))}")
            differing.append(folder.name)
            continue
        gaps = {kind: difference(kind, ours[kind], theirs[kind]) for kind in TOLERANCE if kind in ours | theirs}
        same_tokens = ours["tokens"] == theirs["tokens"]
        figures = ", ".join(f"{kind} {gap:.1e}" for kind, gap in gaps.items())
        print(f"{folder.name}: {'the same' if same_tokens else 'other'} tokens, {figures}")
        if not same_tokens or not all(gap <= TOLERANCE[kind] for kind, gap in gaps.items()):
            differing.append(folder.name)
    return differing


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        Path(sys.argv[2]).write_bytes(pickle.dumps([measure_with_faults(folder) for folder in sys.argv[3:]]))
    elif differing := compare(sys.argv[1], [Path(each) for each in sys.argv[2:]]):
        sys.exit(f"These fail, warn, or differ by more than rounding: {', '.join(differing)}.")
