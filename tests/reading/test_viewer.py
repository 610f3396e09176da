import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

import rllib_parse
from tests.reading.test_reading import HORSE, RACED


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += [
        "disable-background-networking",
        "disable-component-update",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def texts(browser, selector):
    return [node.get_attribute("textContent") for node in browser.find_elements("css selector", selector)]


def test_the_keyboard_steps_through_an_episode(browser, tmp_path):
    browser.get(rllib_parse.view(HORSE, RACED, tmp_path / "page.html").as_uri())
    assert texts(browser, "#status") == ["Step 0 of 31"]
    ActionChains(browser).send_keys(Keys.RIGHT * 3).perform()
    assert texts(browser, "#status") == ["Step 3 of 31: predict [0:1] NP -> D * N"]
    assert (texts(browser, "#trees text"), texts(browser, "text.wanted")) == (["NP", "D", "the", "N"], ["N"])
    assert texts(browser, "#candidates li")[0] == "1.00 scan" and len(texts(browser, "#chart li")) == 3
    ActionChains(browser).send_keys(Keys.DOWN * 2).perform()
    assert (texts(browser, ".current .word"), texts(browser, "text.wanted")) == (["raced"], ["VP", "PP"])
    ActionChains(browser).send_keys(Keys.END, Keys.RIGHT).perform()
    assert texts(browser, ".column") == [
        str(row["steps"]) for row in rllib_parse.read([RACED], grammar=HORSE)
    ]
    assert "RC" in texts(browser, "#trees text") and texts(browser, "#status")[0].endswith("Parsed.")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert not browser.get_log("browser")


def test_a_users_words_stay_text(browser, reader_run, tmp_path):
    word = "x</script><b>y"
    browser.get(
        rllib_parse.view(reader_run, f"The {word} fell.", tmp_path / "page.html", region_mark="none").as_uri()
    )
    ActionChains(browser).send_keys(Keys.END).perform()
    assert (
        word in texts(browser, ".word")
        and f"[1:2] {word}" in texts(browser, "#chart li")
        and not texts(browser, "b:not(#legend b)")
    )


@pytest.mark.usefixtures("ray_session")
def test_a_hierarchy_learns_and_its_goals_are_shown(browser, task, tmp_path):
    options = {"algo": "hindsight", "encoder": "hierarchy", "hidden_size": 16, "lr": 0.01, "batch_size": 32}
    results = rllib_parse.train(out=tmp_path / "run", steps=4096, validations=0, **options)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 3
    words = max((example.words for example in task.examples), key=len)
    browser.get(rllib_parse.view(tmp_path / "run", " ".join(words), tmp_path / "page.html").as_uri())
    assert texts(browser, "#goals li") == ["The sentence"]
    while not (action := texts(browser, "#status")[0]).partition("* ")[2]:
        assert not action.endswith("Parsed.") and "No parse" not in action
        ActionChains(browser).send_keys(Keys.RIGHT).perform()
    assert (
        action.endswith(texts(browser, "#goals li")[0]) and browser.find_element("id", "goals").is_displayed()
    )


@pytest.fixture(params=["grammar", "searcher"])
def opened(request, browser, tmp_path):
    """Opens a sentence's page, and gives the rows that `read` has for it."""
    is_grammar = request.param == "grammar"
    reader = HORSE if is_grammar else request.getfixturevalue("searcher_run")

    def open_page(sentence, **searching):
        options = {} if is_grammar else {"order": "best-first", **searching}
        browser.get("about:blank")
        browser.get(rllib_parse.view(reader, sentence, tmp_path / "page.html", **options).as_uri())
        return rllib_parse.read([sentence], **{"grammar" if is_grammar else "run": reader}, **options)

    browser.set_window_size(1200, 900)
    open_page.name, open_page.is_grammar = reader.name, is_grammar
    yield open_page
    assert not browser.get_log("browser")


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def box(browser, selector):
    return browser.execute_script(
        "return document.querySelector(arguments[0]).getBoundingClientRect()", selector
    )


def test_effort_is_reads_and_down_visits_every_word(browser, opened):
    rows = opened("the big brown horse fell")
    for place, row in enumerate(rows, 1):
        press(browser, Keys.DOWN)
        assert texts(browser, "#words .current .word") == [row["word"]]
        assert texts(browser, ".column")[:place] == [
            str(visited_row["steps"]) for visited_row in rows[:place]
        ]
    press(browser, Keys.HOME, Keys.END)
    assert texts(browser, ".column") == [str(row["steps"]) for row in rows]


def test_the_released_reader_has_reads_effort_too(browser, reader_run, tmp_path):
    sentence = "The dog's owner (a cat) didn't fall."
    browser.get(rllib_parse.view(reader_run, sentence, tmp_path / "released.html").as_uri())
    press(browser, Keys.END)
    assert texts(browser, ".column") == [
        str(row["steps"]) for row in rllib_parse.read([sentence], run=reader_run)
    ]


def test_a_dead_end_is_drawn_and_an_unknown_word_is_named(browser, opened):
    rows = opened("the horse past fell the", word_budget=2)
    stuck = next(row for row in rows if row["gave_up"])
    for _ in range(500):
        if "give up" in texts(browser, "#status")[0]:
            break
        press(browser, Keys.RIGHT)
    assert texts(browser, "#words .current.gave-up .word") == [stuck["word"]]
    [reason], leaves = texts(browser, "#reason"), texts(browser, "#trees.dead-end text.leaf")
    assert leaves == [row["word"] for row in rows[: stuck["position"] - 1]]
    assert repr(stuck["word"]) in reason
    assert reason.endswith("waited for VP, to go on with S." if opened.is_grammar else "analyses went on.")
    press(browser, Keys.END)
    assert (texts(browser, "#reason"), texts(browser, "#trees.dead-end text.leaf")) == ([reason], leaves)
    assert "Parsed" not in texts(browser, "#status")[0]

    opened("the horse galloped past the barn")
    assert texts(browser, "#words .unknown .word") == ["galloped"]
    press(browser, Keys.DOWN * 3)
    assert "galloped" in texts(browser, "#reason")[0] and texts(browser, "#trees text.leaf")[:2] == [
        "the",
        "horse",
    ]


def test_a_repair_stands_beside_what_it_abandons(browser, opened):
    opened(RACED)
    press(browser, Keys.DOWN * 6)
    assert not texts(browser, "#words .reread") and not browser.find_element("id", "abandoned").is_displayed()
    press(browser, Keys.HOME, "r")
    assert texts(browser, "#words .current .word") == ["fell."]
    assert texts(browser, "#words .reread .word")[-4:] == ["raced", "past", "the", "barn"]
    assert "VBN" in texts(browser, "#trees text") and "VBN" not in texts(browser, "#abandoned text")
    assert (
        "raced" in texts(browser, "#abandoned text")
        and box(browser, "#abandoned")["x"] > box(browser, "#trees")["x"]
    )
    browser.find_element("id", "close").click()
    assert box(browser, "#trees")["width"] > 1000 and not box(browser, "#abandoned")["width"]
    browser.find_element("id", "reopen").click()
    assert box(browser, "#abandoned")["width"]


@contextmanager
def screen(browser, width, height):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_phone_shows_both_analyses_and_has_buttons_for_fingers(browser, opened):
    with screen(browser, 390, 700):
        opened(RACED)
        browser.find_element("id", "repair").click()
        assert 0 < box(browser, "#trees svg")["top"] < box(browser, "#abandoned svg")["bottom"] <= 700
        assert all(
            min(button.size.values()) >= 44 for button in browser.find_elements("css selector", "nav button")
        )


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (390, 640)])
def test_a_long_sentences_trees_fit_and_zoom_keeps_its_place(browser, opened, width, height):
    with screen(browser, width, height):
        rows = opened("the horse" + " ridden past the barn" * 4 + " fell")
        browser.find_element("id", "trees").click()
        for _ in rows:
            press(browser, Keys.DOWN)
            frame, tree, word = (
                box(browser, selector) for selector in ("#trees", "#trees svg", "#words .current")
            )
            assert frame["left"] <= tree["left"] < tree["right"] <= frame["right"]
            assert (
                tree["bottom"] <= min(frame["bottom"], height) and 0 <= word["left"] < word["right"] <= width
            )
        assert (
            len(rows) == 19 and browser.execute_script("return document.documentElement.scrollWidth") <= width
        )

    with screen(browser, 390, 640):
        browser.find_element("id", "zoom").click()
        status, trees = texts(browser, "#status"), browser.find_element("id", "trees")
        trees.send_keys(Keys.RIGHT * 3)
        WebDriverWait(browser, 10).until(lambda _: trees.get_property("scrollLeft"))
        assert texts(browser, "#status") == status
        trees.click()
        press(browser, Keys.LEFT)
        assert texts(browser, "#status") != status and trees.get_property("scrollLeft")
        browser.execute_script("scrollTo(0, document.body.scrollHeight)")
        assert browser.execute_script("return scrollY") > 100 and 0 <= box(browser, "#next")["top"] < 50


def test_the_searcher_shows_shares_in_plain_words(browser, searcher_run, tmp_path):
    browser.get(rllib_parse.view(searcher_run, RACED, tmp_path / "shares.html", order="best-first").as_uri())
    leading = []
    for _ in RACED.split()[:-1]:
        press(browser, Keys.DOWN)
        shares = [float(text.split()[0]) for text in texts(browser, "#candidates li")]
        assert sum(shares) == pytest.approx(1, abs=0.02)
        leading.append(texts(browser, "#analyses li")[0])
    press(browser, Keys.END)
    assert "(VBD raced)" in leading[-1] and "(VBN raced)" in texts(browser, "#analyses li")[0]
    steps = " ".join(texts(browser, "#chart li"))
    assert (
        "begin VP (finite)" in steps
        and "^" not in steps
        and browser.find_element("id", "terms").is_displayed()
    )


def test_a_free_reading_has_no_bars_and_keeps_every_fragment(browser, trained_run, task, tmp_path):
    words = max((example.words for example in task.examples), key=len)
    browser.get(rllib_parse.view(trained_run.path, " ".join(words), tmp_path / "free.html").as_uri())
    most = 0
    for _ in range(int(browser.find_element("id", "slider").get_attribute("max"))):
        press(browser, Keys.RIGHT)
        read = len(words) - len(texts(browser, "#words .unread"))
        assert set(texts(browser, "#trees text.leaf")) == set(words[:read])
        most = max(most, len(texts(browser, "#trees g")))
    assert (
        most > 1 and not texts(browser, ".column") and not browser.find_element("id", "bars").is_displayed()
    )


def test_a_page_explains_itself_and_keeps_its_place(browser, opened):
    opened(RACED)
    assert texts(browser, "h1") == [RACED] and opened.name in texts(browser, "#run")[0]
    assert all(term in browser.find_element("id", "legend").text for term in ("Keys", "effort", "unknown"))
    word = browser.find_elements("css selector", "#words button")[2]
    word.send_keys(Keys.ENTER)
    assert browser.switch_to.active_element == word and texts(browser, "#words .current .word") == ["raced"]
    status = texts(browser, "#status")
    browser.refresh()
    assert texts(browser, "#status") == status and not status[0].startswith("Step 0")
