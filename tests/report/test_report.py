"""The report, as a reader uses it in Chromium."""

import re
import shutil
from itertools import product

import pandas as pd
import pytest
from browser import Browser
from studies import MARKUP, REVISION, Planted, make_runs, make_task, whole_study

pytestmark = pytest.mark.slow
# Of an A4 page within the report's margins.
PAPER = 703
# Whatever reaches out of the page, or is cut off inside a box of its own.
OUT_OF_SIGHT = """(() => {
  const edge = document.documentElement.clientWidth + 1;
  const shown = [...document.querySelectorAll("main *:not(.unseen, option)")].filter(e => e.checkVisibility());
  const isCut = e => e.tagName != "SELECT" && getComputedStyle(e).overflow != "visible"
    && (e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1);
  return shown.filter(e => e.getBoundingClientRect().right > edge || isCut(e)).map(e => e.id || e.tagName).slice(0, 9)
    .concat(document.documentElement.scrollWidth > edge ? ["page"] : []);
})()"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return whole_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def page(study):
    return study.write()


def many_cells(folder, layers):
    """One task with 15 cells a layer. Each row's accuracy tells its layer."""
    task, encoders = make_task(1000), [f"model{n}" for n in range(5)]
    study = Planted(folder, {"t": task}, [run for name in encoders for run in make_runs("t", task, name, (0, 0, 0))])
    cells = product(["t"], encoders, range(layers), ["linear"], ["det", "subject", "verb"])
    table = pd.DataFrame(cells, columns=["task", "encoder", "layer", "classifier", "position"])
    study.tables["summary"] = table.assign(
        runs=2,
        accuracy=60 + table.layer / 10,
        ci_low=59,
        ci_high=95,
        word_ci_low=55.52,
        word_ci_high=97.77,
        above_chance=True,
    )
    return study.write()


def test_it_opens_with_the_question_the_findings_and_the_checks(browser, page):
    browser.open(page)
    headings = [text.removesuffix("Contents").strip() or text for text in browser.each("h2", "e.textContent")]
    assert headings == [
        *("The question", "The main result", "Checks", "More findings", "Contents"),
        *("The subject's number", f"The subject's {MARKUP}!", "The subject's Number"),
        *("Further comparisons", "Further figures", "Tables", "Methods"),
    ]
    assert "Which words of a sentence carry the subject's number (plural or singular)?" in browser.text("#asked")
    assert browser.each("#asked mark.target") == ["noun20"] and browser.each("#findings #figure-1")
    findings = browser.text("#findings")
    assert findings.index("A check failed") < findings.index("BERT uses the subject's number at the subject")
    assert browser.each("#checks p", "e.getBoundingClientRect().top")[0] < 2 * 844, "within the first two screens"
    findings = browser.text("#more-findings")
    assert "within 5 points of the published one in 85 of 130 cells" in findings
    assert "context helps a probe that was trained on “The subject's number” predict" in findings
    assert browser.each("#checks p")[0].startswith("Sanity check failed: probes are not at chance in 1 of 2 cases")
    assert [(row["position"], row["at chance"]) for row in browser.rows("failed-controls")] == [("det", "no")]
    assert "the linear probe predicts the subject's number" in browser.text("#task-1 .findings")
    assert "147 were kept and 1,113 dropped: 1,100 because the labels are balanced; 13" in browser.text("#task-3")
    requests = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert not browser.seen("Runtime.exceptionThrown")


def test_a_task_shows_its_sentences_its_figure_and_its_errors(browser, study, page):
    browser.open(page)
    marks = "[...e.querySelectorAll('mark')].map(m => [m.parentNode.dataset.position, m.textContent, m.className])"
    assert browser.each("#task-1 .sentence", "e.textContent")[0] == "The noun20 tested0 today."
    assert browser.each("#task-1 .sentence", marks)[0] == [
        ["det", "The", ""],
        ["subject", "noun20", "target"],
        ["verb", "tested0", ""],
    ]
    names = browser.each("#task-1 .probed", "getComputedStyle(e, '::after').paddingLeft")
    assert names and "0px" not in names, "the names of two short words would run together"
    assert browser.text("#task-1 #figure-2 figcaption") == f"Figure 2. Accuracy for {MARKUP}. fig1.pdf"
    # The figures of the treebank's one condition, one for each classifier, would repeat others.
    assert browser.each("img", "e.naturalWidth") == [1890] * (len(list(study.folder.rglob("*.png"))) - 2)
    assert "conditions/treebank" not in browser.text("main")
    assert "Figure 2, above, shows this task" in browser.text("#task-2")
    # The word is in 4 test sentences, and both runs miss it at 2 of 3 positions.
    assert browser.each("#task-1-errors .sentence", marks)[0] == [["det", "The", ""], ["subject", "noun20", "target"]]
    assert browser.each("#task-1-errors .hint")[0] == (
        "The probe misreads the subject's number here, from the vector of the determiner in BERT. "
        "With the target lemma “noun20” (singular), 16 of 24 predictions failed, over all positions."
    )
    assert browser.rows("task-1-behavior-errors")[0]["log-odds"] == "-1.61"


def test_every_table_is_there_rounded_and_explained(browser, study, page):
    browser.open(page)
    assert browser.each("#tables table", "e.id") == list(study.results.design.tables)
    explained = "[...document.querySelectorAll('#tables > dl dt'), ...e.closest('.rows').querySelectorAll('dt')]"
    assert not any(
        browser.each("th", f"{explained}.some(term => term.textContent == e.textContent) ? '' : e.textContent")
    )
    rows = {
        (row["task"], row["encoder"], row["layer"], row["classifier"], row["position"]): row
        for row in browser.rows("summary")
    }
    few, many = rows["agreement", "bert", "2", "mlp1024", "det"], rows["markup", "gpt", "2", "mlp1024", "verb"]
    assert (few["sentences"], few["accuracy"], few["over words"]) == ("67", "88", "67 to 98")
    assert (many["sentences"], many["accuracy"], many["chance"]) == ("400", "95.0", "50.0")


def test_the_methods_say_what_was_predicted_and_what_ran(browser, page):
    browser.open(page)
    methods = browser.text("#methods")
    for text in (
        "predicted the subject's number (plural or singular)",
        "For markup there were 80 training and 400 test sentences",
        *(f"revision {REVISION}", "seed 7", "torch 9.9", "1,000 full", "In treebank, the gain", "each condition"),
        *(
            "As baselines",
            "t test",
            "Benjamini",
            "verb: upos VERB",
            "Selectivity",
            "Description length",
            "authors' code",
        ),
        *("The probes of agreement were also scored on treebank", "the behavior of BERT", "(whole)", "as used if"),
    ):
        assert text in methods
    assert "identity" not in methods and "LEACE" not in methods


@pytest.mark.parametrize("width", [390, 1060, 1280])
def test_nothing_is_out_of_sight(browser, page, width):
    browser.open(page, width)
    assert browser.value(OUT_OF_SIGHT) == []


def test_a_table_that_fits_stays_a_table_and_no_menu_cuts_a_name(browser, page):
    for width, media in ((1240, ""), (PAPER, "print")):
        browser.open(page, width, media)
        assert set(browser.each(".fits-screen table", "getComputedStyle(e).display")) == {"table"}
        assert browser.value(OUT_OF_SIGHT) == []
    browser.open(page)
    assert browser.each("select[name=condition]", "e.offsetWidth")[0] > 6 * len(MARKUP)


def test_the_page_follows_a_dark_theme(browser, page):
    def colours():
        text, paper = browser.each("body", "[getComputedStyle(e).color, getComputedStyle(e).backgroundColor]")[0]
        return [sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in (text, paper)]

    browser.open(page)
    assert colours()[0] < 60 and colours()[1] > 200
    browser.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    assert colours()[0] > 200 and colours()[1] < 60
    browser.send("Emulation.setEmulatedMedia", features=[])


def test_users_text_stays_text(browser, page):
    browser.open(page)
    assert browser.value("[document.title, document.scripts.length, document.querySelectorAll('b').length]") == [
        *("neighborprobe report", 1, 0)
    ]
    for place in ("nav", "#more-findings", "#checks", "#task-2 .sentence", "#task-2 .examples .hint", "#methods"):
        assert MARKUP in "".join(browser.each(place, "e.textContent")), place
    browser.choose(task="markup", condition=MARKUP)
    assert {(row["task"], row["condition"]) for row in browser.rows("conditions")} == {("markup", MARKUP)}
    assert f"“{MARKUP}20”" in browser.text("#task-2-errors")
    assert "label: =SUM(A1)" in browser.text("#task-2")


def test_filters_and_the_message_when_nothing_matches(browser, page):
    browser.open(page)
    assert browser.each("select[name=condition]", "[...e.options].map(o => o.text)")[0][:2] == ["(any)", "match"]
    assert not browser.value("[...document.querySelectorAll('option')].some(o => o.text == 'all')")
    browser.choose(position="verb", encoder="gpt")
    assert [(row["task"], row["position"]) for row in browser.rows("summary")] == [
        ("agreement", "verb"),
        ("markup", "verb"),
    ]
    assert browser.each("#tables .status span")[0] == "2 of 18 rows, for encoder gpt, position verb."
    assert [row["encoder"] for row in browser.rows("comparisons")] == ["bert - gpt", "gpt"]
    browser.choose(condition="near - far")
    assert [row["condition"] for row in browser.rows("comparisons")] == ["", "match - near - far"]
    browser.choose(task="treebank")
    assert not browser.rows("summary") and browser.rows("failed-controls")
    assert browser.each("#tables .status span")[0] == "No row matches task treebank, encoder gpt, position verb."
    browser.click("#clear")
    assert len(browser.rows("summary")) == 18


def test_menus_and_rows_agree_after_back_and_reload(browser, page):
    def assert_agreement():
        assert browser.each("select", "e.selectedOptions[0].text")[:2] == ["agreement", "gpt"]
        assert [(row["task"], row["encoder"]) for row in browser.rows("summary")] == [("agreement", "gpt")] * 3

    browser.open(page)
    browser.choose(task="agreement", encoder="gpt")
    elsewhere = page.with_name("elsewhere.html")
    elsewhere.write_text("<p>Another page")
    browser.go(elsewhere.as_uri())
    browser.back()
    assert_agreement()
    browser.value("""new Promise(done => {
      addEventListener("hashchange", () => done());
      document.querySelector("nav a").click();
    })""")
    browser.reload()
    assert_agreement()


def test_by_keyboard_alone(browser, study, page):
    def tab_to(selector):
        for _ in range(80):
            browser.press("Tab")
            if browser.value(f"document.activeElement.matches('{selector}')"):
                return
        pytest.fail(f"Tab never reaches {selector}")

    browser.open(page)
    assert all(browser.each("a[href^='#']", "document.querySelector(e.hash) !== null"))
    assert len(browser.each("nav a")) == len(study.tasks) + len(study.tables) + 4
    tab_to("nav a")
    browser.press("Enter")
    tab_to(".task .enlarge")
    browser.press("Enter")
    assert browser.each("dialog img")
    browser.press("Escape")
    assert not browser.each("dialog") and browser.value("document.activeElement.className") == "enlarge"
    tab_to("a[download]")
    browser.press("Enter")
    browser.until((browser.downloads / "fig1.pdf").exists)
    assert (browser.downloads / "fig1.pdf").read_bytes() == (study.folder / "fig1.pdf").read_bytes()
    browser.value("document.querySelector('#tables a').focus()")
    tab_to("select[name=task]")
    browser.press("ArrowDown")
    assert {row["task"] for row in browser.rows("summary")} == {"agreement"}


def test_on_a_phone_values_have_their_headings_and_figures_grow(browser, page):
    browser.open(page, 390)
    cells = browser.each("#summary tbody tr:first-child td", "[getComputedStyle(e, '::before').content, e.textContent]")
    assert ['"accuracy "', "49"] in cells
    browser.click("#figure-1 img")
    assert browser.each("dialog img", "e.width")[0] > 3 * browser.each("#figure-1 img", "e.width")[0]


def test_print_has_every_row_and_column(browser, page, tmp_path):
    browser.open(page, PAPER, "print")
    assert browser.value(OUT_OF_SIGHT) == [] and not browser.each("button, select")
    browser.open(many_cells(tmp_path, 13), PAPER, "print")
    rows = browser.rows("summary")
    assert len(rows) == 195 and rows[-1]["over words"] == "55.5 to 97.8" and browser.value(OUT_OF_SIGHT) == []
    assert browser.each("#tables .status")[0].strip() == "195 rows."
    whole = browser.pdf()
    browser.open(tmp_path / "report.html")
    browser.choose(layer="0")
    # A page holds fewer than 90 rows.
    pages = [len(re.findall(rb"/Type /Page\b", pdf)) for pdf in (whole, browser.pdf())]
    assert pages[0] >= pages[1] + 2


def test_five_thousand_cells(browser, tmp_path):
    page = many_cells(tmp_path, 334)
    assert page.stat().st_size < 1_500_000
    browser.open(page)
    assert len(browser.rows("summary")) == 40 and "5,010 rows. The first 40 are shown." in browser.text(
        "#tables .status"
    )
    browser.choose(encoder="model4", position="verb")
    browser.click("#tables .status button")
    browser.reload()
    assert [row["layer"] for row in browser.rows("summary")] == list(map(str, range(334)))
    browser.choose(layer="333")
    assert [row["accuracy"] for row in browser.rows("summary")] == ["93.3"]


def test_without_scripts_all_rows_show(browser, tmp_path):
    browser.open(many_cells(tmp_path, 4), scripts=False)
    assert len(browser.rows("summary")) == 60 and not browser.each("select")
