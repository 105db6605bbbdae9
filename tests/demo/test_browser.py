import shlex

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.demo.serving import MARKUP, content, unzipped
from tests.support import assert_same_pictures, read_folder, succeed


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def canvas(page, selector):
    """Its RGBA pixels."""
    read = "c => [c.height, [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]]"
    height, data = page.locator(selector).evaluate(read)
    return np.reshape(data, (height, -1, 4))


def finished(page, view):
    link = page.locator(f"{view} #pictures")
    expect(link).to_be_visible()
    expect(page.locator(f"{view} .status")).to_contain_text(", t = 0")
    return unzipped(content(link.get_attribute("href")))


def test_generate_plays_scrubs_offline_and_shows_the_command_for_its_pictures(page, tmp_path):
    choose(page, "Class", "Ankle boot")
    button(page, "Generate").press("Enter")
    finished(page, "#generated")
    assert np.abs(canvas(page, "#generated #x") - canvas(page, "#generated #x0")).mean() < 3

    page.context.set_offline(True)
    page.get_by_role("slider", name="Frame").press("Home")
    expect(page.locator("#generated .status")).to_contain_text("Step 1 of")
    noisy, guess = (
        np.abs(np.diff(canvas(page, f"#generated #{name}")[..., 0])).mean() for name in ("x", "x0")
    )
    assert noisy > 3 * guess

    with page.expect_download() as pictures:
        page.get_by_text("Download pictures").click()
    with page.expect_download() as animation:
        page.get_by_text("Download animation").click()
    assert Image.open(animation.value.path()).n_frames > 5
    succeed(*shlex.split(page.locator("#generated code").text_content()), cwd=tmp_path)
    assert_same_pictures(
        unzipped(pictures.value.path().read_bytes()), read_folder(tmp_path / "out")
    )


@pytest.mark.parametrize(
    "leave", [lambda page: button(page, "Stop").click(), lambda page: page.close()]
)
def test_stop_and_closing_the_tab_stop_the_work(page, server, leave):
    page.get_by_label("number input for Pictures").fill("16")
    page.get_by_label("The paper's 1,000 steps").check()
    expect(page.get_by_label("number input for Steps")).to_be_hidden()
    button(page, "Generate").click()
    expect(page.locator("#generated .status")).to_contain_text("of 1000")
    before = sum(server.process.cpu_times()[:2])
    leave(page)
    while server.process.cpu_percent(0.5) > 20:
        pass
    # Counted in the work of a whole run, which takes over 15 CPU seconds on any processor of today.
    assert sum(server.process.cpu_times()[:2]) - before < 10


def test_forward_mixes_the_visitors_own_picture_by_the_formula(page, tmp_path):
    Image.new("RGB", (300, 200), (191,) * 3).save(tmp_path / "own.png")
    page.get_by_role("tab", name="Forward").click()
    expect(page.locator("ddpm-forward #t")).to_have_text("200")
    page.locator("ddpm-picker input[type=file]").set_input_files(tmp_path / "own.png")
    page.get_by_role("slider", name="Timestep t").fill("0")
    read = "document.querySelector('ddpm-forward').value.clean.every(v => v > 0.49 && v < 0.5)"
    page.wait_for_function(read)
    assert (canvas(page, "ddpm-forward #mixed")[..., 0] == 191).all()
    page.get_by_role("slider", name="Timestep t").fill("60")
    bar = np.prod(1 - np.linspace(1e-4, 0.02, 1000)[:60])
    expect(page.locator("ddpm-forward figcaption .signal")).to_have_text(f"{bar**0.5:.3f}")
    assert canvas(page, "ddpm-forward #mixed")[..., 0].std() / 127.5 == pytest.approx(
        (1 - bar) ** 0.5, rel=0.1
    )


def test_compare_shows_every_sampler_and_a_distilled_model(page):
    page.get_by_role("tab", name="Compare").click()
    button(page, "Compare").click()
    expect(page.locator("#compared figure")).to_have_count(4 * 4 + 3)
    rows = page.locator("#compared section")
    expect(rows.nth(3)).to_contain_text("DDPM without σₜ·z")
    expect(rows.nth(4)).to_contain_text("Distilled: student")
    assert len({rows.nth(row).locator("img").last.get_attribute("src") for row in range(5)}) == 5


def test_edit_fills_only_what_was_painted_then_varies_and_interpolates(page):
    page.get_by_role("tab", name="Edit").click()
    page.wait_for_function("document.querySelector('#canvas ddpm-picker')?.mask.width === 28")
    button(page, "Clear").click()
    button(page, "Run").click()
    expect(page.get_by_text("the mask marks nothing")).to_be_visible()
    page.locator("#canvas #mask").click()
    button(page, "Run").click()
    original, painted = (
        canvas(page, "#canvas #picture")[..., 0],
        canvas(page, "#canvas #mask")[..., 3] > 0,
    )
    changed = np.array(finished(page, "#edited")) != original
    assert changed[:, painted].any() and not changed[:, ~painted].any()

    for mode, option, count in (
        ("Vary", "--strength", 4),
        ("Interpolate", "--interpolate 0 1", 16),
    ):
        page.get_by_role("radio", name=mode).check()
        expect(page.locator("#canvas #mask")).to_be_hidden()
        button(page, "Run").click()
        expect(page.locator("#edited code")).to_contain_text(option)
        assert len(finished(page, "#edited")) == count


def test_controls_follow_the_model(page):
    for name, last in (("plain", "Step 20 of 20"), ("student", "Step 2 of 2")):
        choose(page, "Model", name)
        expect(page.get_by_label("number input for Guidance")).to_be_hidden()
        expect(page.get_by_role("combobox", name="Class")).to_be_visible(visible=name == "student")
        expect(page.get_by_role("radio", name="Best")).to_be_visible(visible=name == "plain")
        button(page, "Generate").click()
        expect(page.locator("#generated .status")).to_contain_text(last)


def test_a_classs_name_stays_text(page):
    choose(page, "Model", "marked")
    expect(page.get_by_label("number input for Guidance")).to_have_value("2")
    choose(page, "Class", MARKUP)
    button(page, "Generate").click()
    expect(page.locator("#generated code")).to_contain_text(MARKUP)
    assert page.evaluate("window.ran") is None


def test_every_tab_fits_a_phone_in_the_dark(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.reload()
    for name in ("Generate", "Forward", "Compare", "Edit"):
        page.get_by_role("tab", name=name).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    colour = page.locator("#edited .status").evaluate("e => getComputedStyle(e).color")
    assert int(colour.removeprefix("rgb(").split(",")[0]) > 200
