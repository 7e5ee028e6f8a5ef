"""The tables, the figure and the findings of routes show what was planted. No test here loads a model."""

import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.text import Text
from studies import MARKUP, ROUTE, Planted, make_route, make_runs, make_task, with_folds

from legibility import faults, texts
from neighborprobe import api
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.route_tables import shown_route, tabulate_circuits, tabulate_routes
from neighborprobe.config import load_config
from neighborprobe.config.study import FigureSettings
from neighborprobe.errors import InputError
from neighborprobe.figures.arrows import Route, Word
from neighborprobe.figures.layout import Appearance
from neighborprobe.figures.routes import TracedRead, _words, plot_routes
from neighborprobe.figures.words import example_row, route_example
from neighborprobe.report.latex import write_latex_tables
from neighborprobe.report.route_findings import RouteFindings
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import job_fingerprint
from neighborprobe.storage.routes import Message
from neighborprobe.storage.tables import read_results, write_table

TASK = with_folds(make_task(80, predicts=True), 5)
HEADS = {(layer, head, "all", "verb"): 40 * ((layer, head) == (5, 3)) - 1 for layer in (5, 6) for head in range(4)}


def planted(folder, *records, **settings):
    routes = {"read": [record.read for record in records], "heads": True}
    runs = make_runs("t", TASK, "bert", (0, 0, 0))
    return Planted(folder, {"t": TASK}, runs, traced={"t": records}, routes=routes, **settings)


def found(study):
    return json.loads(study.write().with_name("findings.json").read_text(encoding="utf-8"))


def tables(record):
    return tabulate_routes("t", TASK, "m", [record]), tabulate_circuits("t", TASK, "m", [record])


def unwrapped(figure):
    return [text.replace("\n", " ") for text in texts(figure)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    records = make_route(TASK, "answer", ROUTE | HEADS), make_route(TASK, "verb", together=(10, 20, 30, 40))
    return planted(tmp_path_factory.mktemp("routes"), *records)


# Which task gets which read


def plan(**settings):
    return Plan(load_config(settings))


def test_a_read_applies_to_the_tasks_that_can_have_it():
    tasks = ["subject_number", "use_attractor", "identity_subject"]
    own = plan(tasks=tasks, classifiers=["linear", "mlp20x3"], routes={"read": ["answer", "verb", "subject"]})
    assert own.route_reads == {"subject_number": ["verb", "subject"], "use_attractor": ["answer", "subject"]}
    assert {encoder for _, encoder in own.route_receipts} == {"bert", "gpt"}
    assert own.drawings.of_kind("routes") == [f"figures/routes/{task}" for task in tasks[:2]]
    assert not own.drawings.of_kind("heads") and not plan(tasks=tasks).route_receipts


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"routes": {"read": ["verb", "objetc"]}}, "unknown position 'objetc'. Did you mean 'object'"),
        ({"routes": {"read": "answer"}}, "`answer` needs a task with positions and a blank"),
        ({"tasks": ["identity_verb"]}, "matched pairs, which identity_verb lacks"),
        ({"encoders": ["glove", "elmo"]}, "no selected encoder has attention heads"),
        (
            {
                "templates": {
                    "simple": {
                        "text": "{det1} {subject} {verb} {det2} {object} {rest}.",
                        "slots": {"rest": {"word": "too"}},
                        "positions": ["subject", "verb", "rest"],
                    }
                }
            },
            "has a position 'rest'",
        ),
    ],
)
def test_what_cannot_be_traced_is_refused_before_any_job(settings, message):
    with pytest.raises(InputError, match=message):
        plan(**{"tasks": ["subject_number"], "routes": {"read": "verb"}} | settings)


def test_the_api_does_not_trace_the_few_pairs_that_an_identity_task_has_by_accident():
    with pytest.raises(InputError, match="matched pairs, which identity_verb lacks"):
        api.routes("identity_verb", read="subject")


def test_a_job_is_redone_only_for_its_own_reads_and_settings():
    def digest(read, **settings):
        own = plan(tasks=["subject_number", "use_attractor"], routes={"read": read}, **settings)
        return job_fingerprint(own, "trace_routes", task="subject_number", encoder="bert")

    assert digest(["verb"]) == digest(["verb", "answer"], runs=3, keep_embeddings=False)
    assert digest(["verb"]) not in (digest(["verb", "object"]), digest(["verb"], training={"schedule": "minibatch"}))


# Tables


def test_the_tables_have_the_planted_shares_within_narrow_intervals(study):
    routes, circuits = (study.results.table(name).query("read == 'answer'") for name in ("routes", "circuits"))
    shares = routes.set_index(["layer", "head", "from", "to"]).share.to_dict()
    assert shares == pytest.approx(ROUTE | HEADS, abs=0.01)
    assert routes["rank"].dropna().tolist() == [1, 2, 3, 4, 5, 6]
    assert (routes.share - routes.share_ci_low).between(0.1, 1.5).all() and (routes.effect < routes.ci_high).all()
    assert circuits.share.tolist() == pytest.approx([40, 65, 75, 90], abs=0.01)
    assert circuits.random_share.tolist() == pytest.approx([1] * 4, abs=0.01)
    # A probe is fitted on the other folds, which doubles the variance.
    probed = study.results.table("routes").query("read == 'verb'").iloc[0]
    answer = tables(make_route(TASK, "answer"))[0].iloc[0]
    assert (probed.ci_high - probed.ci_low) / (answer.ci_high - answer.ci_low) == pytest.approx(2**0.5, abs=0.02)


def test_the_messages_that_are_shown_are_those_of_the_circuit_whose_share_is_given():
    # The folds' circuits take the weakest message first.
    record = make_route(TASK, "answer", together=(2, 6, 85))
    record = replace(record, circuits=[record.messages[::-1], record.messages[:1:-1]])
    messages, circuit = shown_route(*tables(record))
    assert circuit.messages == 3 and messages.share.tolist() == pytest.approx([2, 4, -8], abs=0.01)


def test_positions_that_look_like_numbers_stay_names(tmp_path):
    routes, _ = tables(make_route(TASK, "2", {(1, 0, "01", "2"): 50}, (50,)))
    write_table(routes, tmp_path / "routes.tsv")
    assert read_results(tmp_path / "routes.tsv").loc[0, ["read", "from", "to"]].tolist() == ["2", "01", "2"]


# The report


def test_the_report_says_the_route_and_its_share(study):
    assert found(study)["findings"][1] == (
        "In bert, attention carries the subject's label to the answer. The strongest messages go from the subject to "
        "the verb (layer 5). Weaker ones go from the subject to the determiner (layer 2) and from the determiner to "
        "the verb (layer 6). Patching the top 5 messages moves the model 90% (89 to 91) of the way to the paired "
        "sentence's answer, against 1% for as many random ones."
    )
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert "to a probe at the verb." in page and "moves the probe 40% (39 to 41) of the way" in page
    assert "Routes: all 2 controls hold." in page and "A message is what one attention head adds" in page
    write_latex_tables(Results(study.folder))
    assert r"3: subject to verb & 3.21" in (study.folder / "tables/routes.tex").read_text()
    assert r"5 & 90.0\newline" in (study.folder / "tables/circuits.tex").read_text()


def test_the_strongest_message_is_named_even_if_the_gradient_ranked_it_last(tmp_path):
    record = make_route(TASK, "answer")
    results = planted(tmp_path, replace(record, circuits=[record.messages[::-1]])).results
    (text,) = RouteFindings(results).details("t", "bert")
    assert "that of head 3 in layer 5, from the subject to the verb, with an effect of 40%" in text


def test_a_failed_control_heads_the_checks_and_follows_the_route(tmp_path):
    study = planted(tmp_path, make_route(TASK, "answer", control_holds=False))
    content = found(study)
    assert content["checks"][0]["state"] == "failed"
    assert content["checks"][0]["text"].startswith("Routes: 1 of 1 controls fail, so do not trust the effects in t.")
    assert content["findings"][1].endswith("do not trust this route.")
    for width in ("one_column", "two_columns"):
        figure = api.figure(tmp_path, "routes/t", width=width)
        assert "A control failed: see checks/routes.tsv." in " ".join(unwrapped(figure))


def test_no_route_is_claimed_without_messages_or_without_a_full_effect(tmp_path):
    untraced = make_route(TASK, "verb", {}, (), controls=[], notes=[f"The probe is at chance {MARKUP}."])
    # The model moves its odds the right way for half of the words.
    undecided = make_route(TASK, "answer", full=np.where(np.arange(160) % 4 < 2, 4.1, -4).astype(np.float32))
    study = planted(tmp_path, untraced, undecided)
    assert found(study)["findings"][1].endswith(f"to a probe at the verb could be traced. {untraced.notes[0]}")
    assert "attention carries" not in (page := study.write().read_text(encoding="utf-8")) and MARKUP not in page
    write_latex_tables(Results(tmp_path))
    figure = api.figure(tmp_path, "routes/t")
    assert not figure.axes and "not shown to be above zero" in " ".join(unwrapped(figure))
    assert not api.figure(tmp_path, "heads/t").axes


# The figures


def test_each_arrow_joins_its_words_in_its_layer_and_is_as_wide_as_its_share(study):
    figure = api.figure(study.folder, "routes/t")
    axes = figure.axes[0]
    x = {text.get_text(): text.xy[0] for text in axes.texts if hasattr(text, "xy")}
    x = {"det": x["The"], "subject": x["noun0"], "verb": x["trained0"], "rest": x["[others]"]}
    assert list(x.values()) == sorted(x.values()) and not faults(figure)
    layers = {label.get_text(): label.get_position()[1] for label in axes.get_yticklabels()}
    heads = {text.get_position(): text.get_text() for text in axes.texts if text.get_text().isdigit()}
    drawn = {}
    for arrow in (patch for patch in axes.patches if patch.get_gid() == "message"):
        tip, *_, tail_top, tail_bottom = arrow.get_xy()[:5]
        tail = (tail_top + tail_bottom) / 2
        sender, receiver = (min(x, key=lambda name: abs(x[name] - end[0])) for end in (tail, tip))
        layer = min(layers, key=lambda name: abs(layers[name] - tail[1]))
        head = heads[min(heads, key=lambda place: np.hypot(*(tail - place)))]
        sign = -1 if arrow.get_facecolor()[:3] == (1, 1, 1) else 1
        drawn[int(layer), int(head), sender, receiver] = sign * np.hypot(*(tail_top - tail_bottom))
    scale = 40 / max(drawn.values())
    assert {key: scale * width for key, width in drawn.items()} == pytest.approx(dict(list(ROUTE.items())[:5]), abs=0.1)
    assert "bert: 5 messages carry 90% of the subject's label to the answer" in unwrapped(figure)


@pytest.mark.parametrize(("has_mask", "shown"), [(True, ("___", "verb")), (False, ("really", "predicts"))])
def test_the_word_before_a_blank_is_not_named_as_the_blank(has_mask, shown):
    sentences = replace(TASK.sentences.take([0]), texts=["The noun0 really ___ here."])
    record = make_route(TASK, "answer", positions=["det", "subject", "blank"], end="blank")
    appearance = Appearance({}, settings=FigureSettings(position_names={"blank": "verb"}))
    words = _words(sentences, 0, 0, record, has_mask, appearance)
    assert [(word.text, word.name) for word in words if word.position] == [("The", "det"), ("noun0", "subject"), shown]


def test_a_heads_square_has_the_area_of_its_share(study):
    (axes,) = api.figure(study.folder, "heads/t").axes
    hollow, filled = ([path.get_extents() for path in each.get_paths()] for each in axes.collections)
    (best,) = filled
    assert [(best.x0 + best.x1) / 2, (best.y0 + best.y1) / 2] == pytest.approx([3, 5]) and len(hollow) == 7
    assert best.width * best.height / (hollow[0].width * hollow[0].height) == pytest.approx(39, rel=0.01)


@pytest.mark.parametrize(("words", "width"), [(3, "one_column"), (7, "two_columns"), (10, "one_column")])
def test_no_labels_collide_however_the_messages_lie(words, width):
    rng, names = np.random.default_rng(words), [f"place{n}" for n in range(words)]
    cells = zip(
        rng.integers(1, 7, 20), range(90, 110), rng.choice([*names, "rest"], 20), rng.choice(names, 20), strict=True
    )
    shares = {Message(*cell): rng.normal() * 30 for cell in cells}
    routes, circuits = tables(make_route(TASK, "answer", shares, (1, 2, 3, 4, 5, 6)))
    sentence = [
        Word("Donaudampfschifffahrt $1$" if n == 1 else "a", name, name, "b" * (n == 2)) for n, name in enumerate(names)
    ]
    route = Route([Word("Long before anything else had happened,"), *sentence], routes, names[0], 40, "$x$ " * 9)
    appearance = Appearance({"m": "Model"}, settings=FigureSettings(width=width))
    figure = plot_routes([TracedRead("m", "the label to the answer", "the answer", route, circuits)], appearance)
    assert len(figure.data) == 10 and faults(figure) == []


def plot_words(words, models="a", reads=1, shares=ROUTE, **settings):
    """Plot the same route for some models and reads, over these words for the determiner, the subject and the verb."""
    routes, circuits = tables(make_route(TASK, "answer", shares, (10, 20, 30, 40, 60, 90)))
    sentence = [Word(word, name, name) for word, name in zip(words, ["det", "subject", "verb"], strict=True)]
    route = Route(sentence, routes, "verb", 12, "probe: singular")
    traced = [
        TracedRead(model, f"the subject's number to a probe at word {read}", f"word {read}", route, circuits)
        for read in range(reads)
        for model in models
    ]
    return plot_routes(traced, Appearance({model: model for model in models}, settings=FigureSettings(**settings)))


@pytest.mark.parametrize(("models", "reads", "heads", "tallest"), [("ab", 1, HEADS, 6.3), ("ab", 2, {}, 9)])
def test_the_routes_of_two_models_fit_a_page(models, reads, heads, tallest):
    # Each arrow needs a lane of its own.
    shares = {(1 + n % 9, n, "subject", "verb"): 30 - n for n in range(20)}
    figure = plot_words(["The", "emperor", "photographed"], models, reads, shares | heads)
    assert figure.get_figheight() <= tallest and faults(figure) == []
    arrows = [sum(patch.get_gid() == "message" for patch in axes.patches) for axes in figure.axes]
    assert arrows[: 2 * reads] == [10] * 2 * reads and len(arrows) == 2 * reads * (3 if heads else 2)
    assert "b: 10 messages carry 60% of the subject's number to a probe at word 0" in unwrapped(figure)


@pytest.mark.parametrize(
    ("words", "width"),
    [
        (["$a_b$", "internationalization", r"\alpha^2"], "two_columns"),
        (["$5_$", "Donaudampfschifffahrtsgesellschaftskapitän", "ພາສາລາວບໍ່ມີຍະຫວ່າງ"], "one_column"),
    ],
)
def test_the_words_of_users_stay_whole_and_stay_text(words, width):
    figure = plot_words(words, width=width)
    written = [text for text in figure.findobj(Text) if any(word in text.get_text() for word in words)]
    assert len(written) == 3 and not any(text.get_parse_math() for text in written) and faults(figure) == []


def test_a_script_without_spaces_is_wrapped_and_loses_nothing():
    word = "ພາສາລາວບໍ່ມີຍະຫວ່າງ" * 3
    figure = plot_words(["a", word, "b"])
    assert word in [text.replace("\n", "") for text in texts(figure) if "\n" in text] and faults(figure) == []


def test_the_example_is_the_reports_even_if_the_sample_lacks_it():
    row = example_row(TASK)
    is_sampled = (TASK.matched_sets != TASK.matched_sets[row])[TASK.tested]
    record = make_route(TASK, "answer", full=np.where(is_sampled, 8, np.nan))
    assert route_example(TASK, [record])[0] == row
    # An answer that was never traced may be one that the model cannot score.
    answers = TASK.sentences.column("expected")
    record = replace(record, full=np.where(answers[TASK.tested] == answers[row], np.nan, 8))
    assert answers[route_example(TASK, [record])[0]] != answers[row]
