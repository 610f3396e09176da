import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

import rllib_parse
from tests.families.chart.reader.test_reading import HORSE, RACED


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
    assert texts(browser, "#status") == ["Step 0 of 31"] and "horse" not in texts(browser, ".word")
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
    browser.get(rllib_parse.view(reader_run, f"The {word} fell.", tmp_path / "page.html").as_uri())
    ActionChains(browser).send_keys(Keys.END).perform()
    assert (
        word in texts(browser, ".word")
        and f"[1:2] {word}" in texts(browser, "#chart li")
        and not texts(browser, "b")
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
