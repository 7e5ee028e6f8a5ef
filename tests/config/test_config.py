import pytest
import yaml

from neighborprobe.config import load_config, read_config
from neighborprobe.errors import InputError
from neighborprobe.storage.files import ROOT
from neighborprobe.storage.sentences import LEADING_COLUMNS, TRAILING_COLUMNS

DATASET = {"train": "a.csv", "test": "b.csv", "positions": {"noun": 1}}


def test_the_default_is_the_paper():
    config = load_config()
    assert (len(config.tasks), config.runs, config.encoders) == (21, 50, ["bert", "elmo", "gpt", "glove"])
    assert (config.sentences.train, config.sentences.test) == (4000, 1000)
    assert config.figures["fig3"] == ["verb_tense", "verb_dynamic", "verb_causative"]
    assert config.figures["fig5"] == ["identity_subject"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_ready_configs_load_and_keep_out_of_the_papers_folder(path):
    assert load_config(yaml.safe_load(path.read_text())).outdir.startswith("results/")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"run": 5}, "unknown key 'run'. Did you mean 'runs'"),
        ({"sentences": {"trian": 5}}, "sentences: unknown key 'trian'. Did you mean 'train'"),
        ({"runs": 0}, "runs: .*greater than or equal to 1, found 0"),
        ({"runs": True}, "runs: expected a whole number"),
        ({"runs": 2.5}, "runs: .*found 2.5"),
        ({"device": "gpu"}, "device: .*'cuda', found 'gpu'"),
        ({"tasks": ["subject_numbr"]}, "Did you mean 'subject_number'"),
        ({"tasks": []}, "tasks: .*at least 1"),
        ({"encoders": ["BERT"]}, "Did you mean 'bert'"),
        ({"encoders": ["bert", "bert"]}, "'bert' is listed twice"),
        ({"classifiers": ["mlp102"]}, "Did you mean 'mlp1024'"),
        ({"encoder_definitions": {"bert": {"layer": [3]}}}, "Did you mean 'layers'"),
        ({"encoder_definitions": {"bert": {"layers": [-1]}}}, "layers.*found -1"),
        ({"encoder_definitions": {"mine": {"model": "x"}}}, "mine: needs a `kind`"),
        ({"datasets": {"a/b": DATASET}}, "becomes a file name"),
        ({"datasets": {"mine": DATASET | {"target": "nouns"}}}, "Did you mean 'noun'"),
        *(
            ({"datasets": {"mine": DATASET | {"positions": {column: 0}}}}, f"cannot be called '{column}'")
            for column in LEADING_COLUMNS + TRAILING_COLUMNS
        ),
        ({"datasets": {"mine": DATASET | {"positions": {}}}}, "positions: .*at least 1"),
        ({"datasets": {"mine": DATASET | {"file": "c.csv"}}}, "or one `file`"),
        ({"templates": {"simple": {"slots": {"det1": {"word": " "}}}}}, "`word` is empty"),
        (
            {"templates": {"simple": {"text": "{det1} {subject}-{verb} {det2} {object}"}}},
            "between {subject} and {verb}",
        ),
        ({"datasets": {"mine": DATASET | {"positions": {"noun": -1.5}}}}, "noun.*-1.5"),
        ({"datasets": {"mine": DATASET | {"test": None}}}, "both `train` and `test`"),
        ({"task_definitions": {"verb_tense": {"target": "verbs"}}}, "verb_tense: .*Did you mean 'verb'"),
        ({"task_definitions": {"verb_tense": {"template": "simpel"}}}, "Did you mean 'simple'"),
    ],
)
def test_a_mistake_gets_one_line(settings, message):
    with pytest.raises(InputError, match=message) as error:
        load_config(settings)
    assert "\n" not in str(error.value)


def test_a_repeated_key_is_refused(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("encoder_definitions:\n  bert: {pooling: mean}\n  gpt: {layers: 6}\n  bert: {layers: 6}\n")
    with pytest.raises(InputError, match="line 4: the key 'bert' is also in line 2"):
        read_config(path, {})


def test_values_from_the_command_line_may_be_strings():
    config = load_config({"sentences": {"train": "40"}, "tasks": "verb_tense", "training": {"relu_on_logits": "true"}})
    assert (config.sentences.train, config.sentences.test, config.tasks) == (40, 1000, ["verb_tense"])
    assert config.training.relu_on_logits is True


def test_other_weights_inherit_neither_the_pin_nor_the_name():
    changes = {"glove": {"path": "mine.txt"}, "bert": {"model": "gpt2"}, "gpt": {"layers": [3]}}
    definitions = load_config({"encoder_definitions": changes}).encoder_definitions
    assert (definitions["glove"].sha256, definitions["glove"].member) == (None, None)
    assert (definitions["glove"].title, definitions["bert"].title) == ("glove (mine.txt)", "bert (gpt2)")
    assert (definitions["bert"].revision, definitions["bert"].layers) == (None, "last")
    assert definitions["gpt"].revision == load_config().encoder_definitions["gpt"].revision


def test_gpt2_needs_only_its_settings_and_a_users_own_model_of_that_name_stays_as_it_is():
    changes = {"bert": {"pseudo_likelihood": "word_l2r"}, "gpt2": {"bos_token": "auto"}}
    assert load_config({"encoder_definitions": changes}).encoder_definitions["gpt2"].model == "openai-community/gpt2"
    own = {"gpt2": {"kind": "transformers", "model": "gpt2-large"}}
    config = load_config({"encoders": ["gpt2"], "encoder_definitions": own})
    assert (config.encoder_titles["gpt2"], config.encoder_definitions["gpt2"].revision) == ("gpt2", None)


def test_only_a_verified_copy_keeps_the_name():
    changes = {"glove": {"path": "disk/glove.6B.zip"}, "bert": {"model": "disk/bert-base-uncased"}}
    definitions = load_config({"encoder_definitions": changes}).encoder_definitions
    assert (definitions["glove"].title, definitions["bert"].title) == ("GloVe", "bert (bert-base-uncased)")
    assert definitions["glove"].sha256 == load_config().encoder_definitions["glove"].sha256
    smaller = load_config({"encoder_definitions": {"glove": {"member": "glove.6B.50d.txt"}}})
    assert smaller.encoder_titles["glove"] == "glove (glove.6B.50d.txt)"


def test_every_task_and_classifier_has_a_figure_of_its_own_name():
    config = load_config({"classifiers": ["mlp20x3", "mlp1024"]})
    assert sorted(task for tasks in config.figures.values() for task in tasks) == sorted(config.tasks)
    files = {config.figure_file(figure, name) for figure in config.figures for name in config.classifiers}
    assert len(files) == 2 * len(config.figures)
    assert config.figure_file("fig1", "mlp1024") == "fig1"
    assert load_config({"classifiers": ["mlp20x3"]}).figure_file("fig1", "mlp20x3") == "fig1"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("runs: 3".encode("utf-16"), "not UTF-8"),
        ("runs: 3".encode("utf-16-le"), "not UTF-8"),
        ("runs: 3  # für später".encode("cp1252"), "not UTF-8"),
        (b"# runs: 3\n", "has no settings"),
        (b"- runs", "keys and their values"),
    ],
)
def test_an_unreadable_config_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "study.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"study.yaml .*{message}"):
        read_config(tmp_path / "study.yaml", {})
