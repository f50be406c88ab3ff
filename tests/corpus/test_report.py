import shutil

import pytest
from playwright.sync_api import sync_playwright

from monalign.corpus import Utterance, align_corpus, read_corpus

ATTACK = "</script><img src=x onerror='window.attacked=1'>"
# Promises what is played. Polling for it would need eval, which the page's policy forbids.
SPY = """
window.played = new Promise((resolve) => {
  const start = AudioBufferSourceNode.prototype.start;
  AudioBufferSourceNode.prototype.start = function (...times) {
    resolve([...times, this.buffer.duration]);
    start.apply(this, times);
  };
  setTimeout(resolve, 60000, null);
});
"""


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser, args=flags).new_page()


def test_the_page_in_a_browser(page, folder, model, truth, out):
    utterances = read_corpus(folder)[:3]
    utterances[2] = utterances[2]._replace(id="<b>id", text=ATTACK)
    align_corpus([*utterances, Utterance(ATTACK, "absent.wav", "x")], out, model=model)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.on("pageerror", lambda error: errors.append(error))
    page.add_init_script(SPY)
    page.goto((out / "report.html").as_uri())

    assert page.inner_text("#suspect-count").split() == ["1", "suspect"]
    assert page.locator("article h3").first.inner_text() == "<b>id"
    assert page.locator(".transcript").first.inner_text() == ATTACK
    assert page.locator("#skipped td").first.inner_text() == ATTACK
    assert (
        page.evaluate("[...document.images].map(image => image.naturalWidth > 100)") == [True] * 3
    )

    card, spoken = page.locator("article", has_text="u00"), truth["u00"]
    assert card.locator(".word").all_inner_texts() == spoken.text[:-1].replace(",", "").split()
    card.locator(".word").first.click()
    _, start, length, whole = page.evaluate("window.played")
    last = len(spoken.text.split()[0]) - 1
    assert [start, start + length] == pytest.approx(
        [spoken.letters[0, 0], spoken.letters[last, 1]], abs=0.025
    )
    assert whole == pytest.approx(len(spoken.samples) / 16_000, abs=1e-3)
    assert not page.evaluate("window.attacked")
    assert not errors
    assert set(requests) - {"data"} == {"file"}


def test_the_size_is_bounded(folder, model, tmp_path):
    good, bad = read_corpus(folder)[0], Utterance("", "absent.wav", "x")

    def size(scale):
        utterances = [good._replace(id=f"good{n}") for n in range(20 * scale)]
        utterances += [bad._replace(id=f"{n}" + "x" * 1000 * scale) for n in range(250 * scale)]
        align_corpus(utterances, tmp_path / str(scale), model=model)
        return (tmp_path / str(scale) / "report.html").stat().st_size

    assert size(3) == pytest.approx(size(1), rel=0.001)
