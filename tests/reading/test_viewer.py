"""The viewer in a real browser. One browser serves all the tests, and each page is written once."""

import os
import re
import shutil
from functools import cache

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

import rllib_parse
from tests.reading.test_reading import HORSE, RACED

LAPTOP, PHONE = (1280, 800), (390, 720)
DEER = "While the man hunted the deer ran into the woods."
LONG = "the horse" + " ridden past the barn" * 8 + " fell"


class Page:
    """Opens the viewer's pages, and uses them as a person does."""

    def __init__(self, browser, folder):
        self.browser = browser
        self.folder = folder

    @cache  # noqa: B019 (there is one instance)
    def _written(self, run, sentence, **options):
        return rllib_parse.view(
            run, sentence, self.folder / f"{len(os.listdir(self.folder))}.html", **options
        )

    def open(self, run, sentence="", **options):
        self.browser.get("about:blank")
        self.browser.get(self._written(run, sentence, **options).as_uri())

    def resize(self, width, height):
        self.width, self.height = width, height
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def each(self, selector, expression):
        """Evaluates JavaScript for each `node` that matches the selector and is not hidden."""
        nodes = "[...document.querySelectorAll(arguments[0])].filter(node => !node.closest('[hidden]'))"
        return self.browser.execute_script(f"return {nodes}.map(node => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "node.textContent")

    def text(self, selector):
        [text] = self.each(selector, "node.innerText")
        return text

    def boxes(self, selector):
        return self.each(selector, "node.getBoundingClientRect().toJSON()")

    def box(self, selector):
        [box] = self.boxes(selector)
        return box

    def step(self):
        return int(self.text("#status").split()[1])

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def click(self, selector):
        """Clicks at the element's place on the screen, so whatever covers it takes the click."""
        self.each(selector, "node.scrollIntoView({block: 'nearest', inline: 'nearest'})")
        box = self.box(selector)
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for event in ("mousePressed", "mouseReleased"):
            click = {"type": event, "button": "left", "clickCount": 1, **point}
            self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", click)

    def click_word(self, position):
        self.click(f"#words button:nth-child({position})")

    def scroll_to(self, y):
        self.browser.execute_script("scrollTo(0, arguments[0])", y)

    def shows(self, selector):
        """Returns whether the element is wholly on the screen, and below the controls."""
        box, controls = self.box(selector), self.box("#controls")
        return is_within(
            box, {"left": 0, "right": self.width, "top": controls["bottom"], "bottom": self.height}
        )


def is_within(inner, outer):
    starts_inside = all(inner[side] >= outer[side] - 1 for side in ("left", "top"))
    return starts_inside and all(inner[side] <= outer[side] + 1 for side in ("right", "bottom"))


@pytest.fixture(scope="module")
def shared_page(tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    if os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield Page(browser, tmp_path_factory.mktemp("pages"))


@pytest.fixture
def page(shared_page):
    """The browser at a laptop's size. The test's last page must log no error, fetch nothing, and fit."""
    shared_page.resize(*LAPTOP)
    yield shared_page
    script = shared_page.browser.execute_script
    assert not shared_page.browser.get_log("browser")
    assert script("return performance.getEntriesByType('resource').length") == 0
    assert script("return document.documentElement.scrollWidth") <= shared_page.width


@pytest.fixture(params=[LAPTOP, PHONE], ids=["laptop", "phone"])
def sized_page(request, page):
    page.resize(*request.param)
    return page


@pytest.fixture(params=["grammar", "searcher"])
def open_paced(request, page):
    """Opens a sentence's page for each kind of self-paced reader, and returns `read`'s rows for it."""
    is_grammar = request.param == "grammar"
    reader = HORSE if is_grammar else request.getfixturevalue("searcher_run")

    def open_page(sentence, **searching):
        options = {} if is_grammar else {"order": "best-first", **searching}
        page.open(reader, sentence, **options)
        return rllib_parse.read([sentence], **{"grammar" if is_grammar else "run": reader}, **options)

    open_page.name, open_page.is_grammar = reader.name, is_grammar
    return open_page


def test_the_keyboard_steps_through_an_episode(page):
    page.open(HORSE, RACED)
    assert page.text("#status") == "Step 0 of 31"
    page.press(Keys.RIGHT * 3)
    assert page.text("#status") == "Step 3 of 31: predict [0:1] NP -> D * N"
    assert page.text("#meaning") == "It finds that “the” can begin NP, which still needs N."
    assert sorted(page.texts("#trees text")) == ["D", "N", "NP", "the"] and page.texts("text.wanted") == ["N"]
    assert page.texts("#candidates li")[0].startswith("1.00 scan")
    page.press(Keys.DOWN * 2)
    assert (page.texts(".current .word"), page.texts("text.wanted")) == (["raced"], ["VP", "PP"])
    page.press(Keys.UP)
    assert page.texts(".current .word") == ["horse"]
    page.press(Keys.END, Keys.RIGHT)
    assert "RC" in page.texts("#trees text") and page.text("#status").endswith("Parsed.")


def test_the_buttons_take_clicks_however_far_the_page_is_scrolled(sized_page):
    page = sized_page
    page.open(HORSE, RACED)
    under_the_buttons = page.box("#words")["top"]
    for step, y in enumerate([0, under_the_buttons, page.box("#steps")["top"], 10**6], 1):
        page.scroll_to(y)
        page.click("#next")
        assert page.step() == step
    assert page.browser.execute_script("return scrollY") > under_the_buttons
    assert all(min(box["width"], box["height"]) >= 44 for box in page.boxes("nav button"))


def test_a_users_words_stay_text(page, tmp_path):
    word = "x</script><b>y/*"
    (tmp_path / "<b>.cfg").write_text(f"S -> 'a' '{word}' '/* STYLE */' | 'a' '{word}'")
    page.open(tmp_path / "<b>.cfg", f"a {word}", region_mark="none")
    page.press(Keys.END)
    assert word in page.texts("#words .word") and word in page.texts("#trees text")
    assert page.texts("#rules li") == [f"S -> 'a' '{word}' '/* STYLE */' | 'a' '{word}'"]
    assert word in page.texts("#steps li")[-1] and "<b>.cfg" in page.text("#run")
    assert not page.texts("b:not(#review)")


def test_a_free_reading_says_where_it_failed_and_what_was_wanted(sized_page):
    page = sized_page
    page.open("universal", "the horse the past fell", grammar=HORSE)
    page.press(Keys.END)
    assert page.text("#reason") == (
        "A dead end at 'the'. The reader waited for VP, to go on with S. "
        "Any of these would have fitted: VP, RC."
    )
    assert page.each("#words button", "node.matches('.gave-up, .current')") == [0, 0, 1, 0, 0]
    assert (page.texts("#trees.dead-end .leaf"), page.texts("text.wanted")) == (["the", "horse"], ["VP"])
    assert "No parse" in page.text("#status") and page.shows("#reason") and page.shows("#trees")


@pytest.mark.parametrize(
    ("sentence", "position", "reason"),
    [
        ("horse fell", 1, "A dead end at 'horse'. The reader waited for a sentence."),
        ("the cow fell", 2, "The grammar lacks 'cow'. The reader waited for N, to go on with NP."),
        (
            "the horse fell the",
            4,
            "A dead end at 'the'. The sentence was complete, and nothing can follow it.",
        ),
        ("the horse", 2, "The sentence ends too soon. The reader waited for V, to go on with S."),
    ],
)
def test_each_way_for_a_free_reading_to_fail(page, tmp_path, sentence, position, reason):
    (tmp_path / "a.cfg").write_text("S -> NP V\nNP -> 'the' N\nN -> 'horse'\nV -> 'fell'")
    page.open("universal", sentence, grammar=tmp_path / "a.cfg")
    page.press(Keys.END)
    assert page.text("#reason") == reason
    assert page.each("#words button", "node.matches('.gave-up')").index(True) == position - 1


def named_rules(grammar):
    return {tuple(grammar.names[symbol] for symbol in (lhs, *rhs)) for lhs, rhs in grammar.rules}


def test_a_level_shows_its_grammar_and_the_steps_that_parse_marks(sized_page):
    page = sized_page
    page.open("universal", level=7)
    [row] = rllib_parse.parse(run="universal", level=7)
    wasted = [number for number, action in enumerate(row["actions"], 1) if action["oracle"]]
    counts = re.fullmatch(r"Steps taken: (\d+).* fewest .*: (\d+). Wasted: (\d+).", page.text("#review"))
    assert list(map(int, counts.groups())) == [row["steps"], row["fewest_steps"], len(wasted)]
    assert page.texts("#steps .number") == [f"{number}." for number in range(1, row["steps"] + 1)]
    assert page.texts("#steps .wasted .number") == [f"{number}." for number in wasted]

    grammar = rllib_parse.load_policy("universal").task.level(7).grammar
    shown = rllib_parse.Grammar.from_text("\n".join(page.texts("#rules li")))
    assert (
        named_rules(shown) == named_rules(grammar)
        and shown.names[shown.start] == grammar.names[grammar.start]
    )

    page.scroll_to(10**6)
    page.click("#waste")
    assert page.step() == wasted[0] and page.texts("#trees text.wasted") and page.shows("#trees")
    correction = page.text("#oracle").removeprefix("Wasted. The oracle would ")
    assert correction.split()[0] == row["actions"][wasted[0] - 1]["oracle"].partition(":")[0]
    assert page.text("#oracle") in page.text("#steps [aria-current]")
    page.press("w")
    assert page.step() == wasted[1]
    page.press(Keys.END)
    assert len(page.texts("#trees g")) == 1 and page.texts("#trees .leaf") == row["words"]


def test_a_forest_past_the_limit_only_loses_the_marks(page):
    page.open("universal", RACED, grammar=HORSE, max_forest=3)
    assert "too many parses" in page.text("#review") and not page.texts("#waste")


def test_a_large_grammar_shows_the_rules_used_and_counts_the_rest(page, tmp_path):
    nouns = " | ".join(f"'n{number}'" for number in range(1200))
    (tmp_path / "a.cfg").write_text(f"S -> N N\nN -> {nouns}")
    page.open(tmp_path / "a.cfg", "n5 n7")
    assert page.texts("#rules li") == ["S -> N N", "N -> 'n5' | 'n7'"]
    assert re.search("has 1,201 rules.* the 3 that these steps use", page.text("#grammar-title"))


@pytest.mark.usefixtures("gpt2")
def test_the_beams_likeliest_analysis_is_drawn_with_the_belief_update(sized_page):
    page = sized_page
    page.open("standard", DEER)
    page.click_word(7)
    best = page.texts("#analyses li")[0]
    assert best.startswith("0.89 (S (SBAR") and page.text("#beam-title").endswith(
        "“ran”, with probability 0.89"
    )
    assert sorted(page.texts("#likeliest text")) == sorted(re.findall(r"[A-Za-z]+", best))
    assert page.shows("#likeliest") and page.text("#current-title").endswith("the beam rates 0.03")
    assert page.text("#words .current .belief") == "6.4" and "update of 6.4 bits" in page.text("#meaning")
    assert "two searches" in page.text("header")

    page.click("#analyses li:nth-child(3)")
    assert "VBN" in page.texts("#likeliest text") and page.shows("#likeliest")
    listed = [float(text.split()[0]) for text in page.texts("#analyses li")]
    rest = float(page.text("#other-analyses").split()[-1].rstrip("."))
    assert sum(listed) + rest == pytest.approx(1, abs=0.03)

    page.press(Keys.END)
    heights = [box["height"] for box in page.boxes(".belief .bar")]
    assert heights.index(max(heights)) == 6


@pytest.mark.usefixtures("gpt2")
def test_a_repair_that_only_changes_a_kind_shows_that_kind(sized_page):
    page = sized_page
    page.open("standard", "The man in the garden saw a dog with a ball.")
    page.click("#repair")
    assert (page.texts("#abandoned text.conflict"), page.texts("#trees text.conflict")) == (
        ["NP (subject)"],
        ["NP"],
    )
    assert page.text("#before-title").endswith("NP (subject) becomes NP")
    assert page.shows("#trees") and page.shows("#abandoned")


@pytest.mark.usefixtures("gpt2")
def test_a_phrase_that_a_repair_closes_early_is_a_conflict(page):
    page.open("standard", "Since the baker moved, the oven stayed cold for many weeks.")
    page.press("r")
    first_repair = page.step()
    for _ in range(3):
        assert page.texts("#abandoned text.conflict") and page.texts("#trees text.conflict")
        page.press("r")
    assert page.step() == first_repair


def test_a_word_leads_a_free_reader_to_the_steps_that_build_on_it(sized_page):
    page = sized_page
    page.open("universal", RACED, grammar=HORSE)
    spans = [re.search(r"\[(\d+):(\d+)\]", text) for text in page.texts("#steps li")]
    building = [
        number
        for number, (span, text) in enumerate(zip(spans, page.texts("#steps li"), strict=True), 1)
        if ".scan" not in text and int(span[1]) <= 2 < int(span[2])
    ]
    page.click_word(3)
    assert page.texts("#steps .number") == [f"{number}." for number in building]
    assert page.step() == building[0] and page.texts("#words .current.covered .word") == ["raced"]
    page.click_word(3)
    assert page.step() == building[1]
    page.press(Keys.DOWN)
    assert page.text("#status").endswith("P -> past *")
    page.click("#all-steps")
    assert len(page.texts("#steps li")) == len(spans) and not page.texts(".column")


def test_a_free_readings_picture_keeps_every_word(page):
    page.open("universal", level=7)
    words = page.texts("#words .word")
    page.click_word(len(words))
    for _ in range(4):
        assert set(page.texts("#trees .leaf")) == set(words) and len(page.texts("#trees g")) > 1
        page.press("w")


def test_a_large_tree_stays_readable_and_follows_the_step(sized_page):
    page = sized_page
    page.open(HORSE, LONG)
    for keys in (Keys.DOWN * 12, Keys.DOWN * 20, Keys.RIGHT, Keys.END + Keys.LEFT * 5):
        page.press(keys)
        font_sizes = page.each("#trees text", "parseFloat(getComputedStyle(node).fontSize) * node.getCTM().a")
        assert min(font_sizes) >= 11.5
        [newest] = page.boxes("#trees rect.newest, #trees rect.wasted")
        assert is_within(newest, page.box("#trees")) and page.shows("#words .current")

    page.press(Keys.END)
    assert not is_within(page.box("#trees svg"), page.box("#trees"))
    page.click("#current .zoom")
    assert is_within(page.box("#trees svg"), page.box("#trees"))


def test_the_arrows_scroll_a_picture_only_after_tab(page):
    page.resize(*PHONE)
    page.open(HORSE, LONG)
    page.press(Keys.END)
    last_step, trees = page.step(), page.browser.find_element("id", "trees")
    scrolled = trees.get_property("scrollLeft")
    trees.send_keys(Keys.LEFT * 3)
    WebDriverWait(page.browser, 10).until(lambda _: trees.get_property("scrollLeft") < scrolled)
    assert page.step() == last_step
    page.click("#trees")
    page.press(Keys.LEFT)
    assert page.step() == last_step - 1


def test_lists_are_whole_or_count_the_rest(sized_page):
    page = sized_page
    page.open("universal", "the horse" + " ridden past the barn" * 24 + " fell", grammar=HORSE)
    step_count = int(page.text("#status").split()[-1])
    assert len(page.texts("#steps li")) == step_count > 350
    page.click("#steps li:nth-child(350)")
    assert page.step() == 350
    page.press(Keys.END)
    assert is_within(page.box("#steps [aria-current]"), page.box("#steps"))

    # Three steps have built nothing, so it can scan, or tag any of three words.
    page.press(Keys.HOME, Keys.RIGHT * 3)
    assert len(page.texts("#candidates li")) == 4 and not page.text("#other-candidates")
    page.press(Keys.RIGHT * 7)
    assert len(page.texts("#candidates li")) == 6 and page.text("#other-candidates").startswith("And 5 more")


def test_a_chart_page_has_a_key(sized_page):
    page = sized_page
    page.open(HORSE, RACED)
    page.click("#to-key")
    terms = page.texts("#legend dt")
    assert {"scan", "predict", "complete", "[0:2]", "NP -> D * N", "wasted", "oracle", "Keys"} <= set(terms)
    assert "Beam" not in terms and page.shows("#legend h2")


def test_a_trained_reader_has_reads_effort(page, reader_run):
    sentence = "The dog's owner (a cat) didn't fall."
    page.open(reader_run, sentence)
    page.press(Keys.END)
    assert page.texts(".column") == [
        str(row["steps"]) for row in rllib_parse.read([sentence], run=reader_run)
    ]


@pytest.mark.usefixtures("ray_session")
def test_a_hierarchy_learns_and_its_goals_are_shown(page, task, tmp_path):
    options = {"algo": "hindsight", "encoder": "hierarchy", "hidden_size": 16, "lr": 0.01, "batch_size": 32}
    results = rllib_parse.train(out=tmp_path / "run", steps=4096, validations=0, **options)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 3
    words = max((example.words for example in task.examples), key=len)
    page.open(tmp_path / "run", " ".join(words))
    assert page.texts("#goals li") == ["The sentence"]
    while not (action := page.text("#status")).partition("* ")[2]:
        assert not action.endswith("Parsed.") and "No parse" not in action
        page.press(Keys.RIGHT)
    assert action.endswith(page.texts("#goals li")[0])


def test_effort_is_reads_and_down_visits_every_word(page, open_paced):
    rows = open_paced("the big brown horse fell")
    efforts = [str(row["steps"]) for row in rows]
    for count, row in enumerate(rows, 1):
        page.press(Keys.DOWN)
        assert page.texts("#words .current .word") == [row["word"]]
        assert page.texts(".column")[:count] == efforts[:count]
    page.press(Keys.HOME, Keys.END)
    assert page.texts(".column") == efforts


def test_a_dead_end_is_drawn_and_an_unknown_word_is_named(page, open_paced):
    rows = open_paced("the horse past fell the", word_budget=2)
    stuck = next(row for row in rows if row["gave_up"])
    step = next(number for number, text in enumerate(page.texts("#steps li"), 1) if "give up" in text)
    page.click(f"#steps li:nth-child({step})")
    assert page.texts("#words .current.gave-up .word") == [stuck["word"]]
    reason, leaves = page.text("#reason"), page.texts("#trees.dead-end .leaf")
    assert leaves == [row["word"] for row in rows[: stuck["position"] - 1]]
    assert repr(stuck["word"]) in reason
    assert reason.endswith(
        "waited for VP, to go on with S." if open_paced.is_grammar else "analyses went on."
    )
    page.press(Keys.END)
    assert (page.text("#reason"), page.texts("#trees.dead-end .leaf")) == (reason, leaves)
    assert "Parsed" not in page.text("#status")

    open_paced("the horse galloped past the barn")
    assert page.texts("#words .unknown .word") == ["galloped"]
    page.press(Keys.DOWN * 3)
    assert "galloped" in page.text("#reason") and page.texts("#trees .leaf")[:2] == ["the", "horse"]


def test_a_repair_is_shown_with_what_it_abandons(sized_page, open_paced):
    page = sized_page
    open_paced(RACED)
    page.press(Keys.DOWN * 6)
    assert not page.texts("#words .reread") and not page.texts("#abandoned")
    page.press(Keys.HOME, "r")
    assert page.texts("#words .current .word") == ["fell."]
    assert page.texts("#words .reread .word")[-4:] == ["raced", "past", "the", "barn"]
    assert "VBN" in page.texts("#trees text.conflict") and "VBN" not in page.texts("#abandoned text")
    conflicting_labels = {text.split()[0] for text in page.texts("#abandoned text.conflict")}
    assert {"V", "VBD"} & conflicting_labels and not {"P", "IN"} & conflicting_labels
    assert page.shows("#trees") and page.shows("#abandoned")
    page.click("#close")
    assert not page.texts("#abandoned")
    page.click("#reopen")
    assert "raced" in page.texts("#abandoned text")


def test_the_searcher_shows_its_choices_in_plain_words(page, searcher_run):
    page.open(searcher_run, RACED, order="best-first")
    for _ in RACED.split()[:-1]:
        page.press(Keys.DOWN)
        shares = [float(text.split()[0]) for text in page.texts("#candidates li")]
        assert sum(shares) == pytest.approx(1, abs=0.02)
    assert "(VBD raced)" in page.texts("#analyses li")[0]
    page.press(Keys.END)
    assert "(VBN raced)" in page.texts("#analyses li")[0]
    steps = " ".join(page.texts("#steps li"))
    assert "begin VP (finite)" in steps and "^" not in steps
    assert {"Beam", "Agenda"} <= set(page.texts("#legend dt")) and "scan" not in page.texts("#legend dt")


def test_a_page_names_its_reader_and_keeps_its_place(page, open_paced):
    open_paced(RACED)
    assert page.text("h1") == RACED and open_paced.name in page.text("#run")
    word = page.browser.find_elements("css selector", "#words button")[2]
    word.send_keys(Keys.ENTER)
    assert page.browser.switch_to.active_element == word and page.texts("#words .current .word") == ["raced"]
    step = page.step()
    page.browser.refresh()
    assert page.step() == step > 0
