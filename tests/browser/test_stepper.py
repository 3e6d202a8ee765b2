"""The stepper's page, used in a real browser."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn

from ..viz.drawings import NAMES, variable


def f(a, b):
    return np.tanh(a * b + a) / b


@pytest.fixture
def page(visit):
    return visit(mg.viz.stepper({"y": f(variable(0.5, "a"), variable(-1.5, "b"))}).html)


def node(page, name):
    return page.locator(".node").filter(has=page.get_by_text(name, exact=True))


def gradient_shown(page, name):
    return " ".join(node(page, name).locator("a").last.text_content().split())


def cards(page):
    return page.locator("#terms pre").all_text_contents()


def position(page):
    return page.text_content("#count")


def inspected(page, which):
    lines = page.text_content(which).strip().splitlines()
    return np.array([line.split() for line in lines], float)


def test_values_appear_a_node_at_a_time(page):
    assert page.locator(".node.waiting").count() == 4
    assert not node(page, "v1").get_by_text("-0.75").is_visible()
    page.click("#next")
    assert page.text_content("#sentence") == "Forward: v1 = a × b"
    assert cards(page) == ["0.5", "-1.5", "-0.75"]
    assert node(page, "v1").get_by_text("-0.75").is_visible()
    assert page.locator(".node.waiting").count() == 3 and page.locator(".edge.lit").count() == 2


def test_each_edge_shows_a_true_product_and_the_shares_add_up_to_grad(page):
    page.locator("#slider").fill("5")
    totals, lit = {}, set()
    for _ in range(7):
        page.keyboard.press("ArrowRight")
        upstream, local, share, total = cards(page)
        name = page.locator(".node.lit text").first.text_content()
        totals[name] = totals.get(name, 0) + float(share)
        assert float(upstream) * float(local) == pytest.approx(float(share), rel=2e-3)
        assert float(total) == pytest.approx(totals[name], rel=2e-3)
        assert gradient_shown(page, name) == total
        assert page.text_content("#callout") == f"{upstream} × {local} = {share}"
        lit.add(page.locator(".edge.lit").get_attribute("id"))
    assert position(page) == "12 / 12" and len(lit) == page.locator(".edge").count() == 7
    for name, slope in zip("ab", mg.grad(f, (0, 1))(0.5, -1.5)):
        assert gradient_shown(page, name) == f"{slope:.4g}"


def test_buttons_keys_and_slider_agree_and_going_back_undoes(page):
    def state():
        return page.locator(".node").evaluate_all("all => all.map(node => node.outerHTML)")

    page.click("#previous")
    assert position(page) == "0 / 12"
    for _ in range(8):
        page.click("#next")
    page.keyboard.press("End")
    page.keyboard.press("ArrowRight")
    assert position(page) == "12 / 12"
    page.locator("#slider").fill("8")
    by_slider = state()
    page.locator("#slider").press("ArrowLeft")  # one step, not the slider's and the page's too
    assert position(page) == "7 / 12" and state() != by_slider
    page.click("#next")
    assert state() == by_slider
    page.keyboard.press("Home")
    assert gradient_shown(page, "a") == "" and page.locator(".lit").count() == 0


def test_play_runs_to_the_end_and_stops(page):
    page.clock.install()
    page.click("#play")
    page.clock.run_for(60_000)
    assert position(page) == "12 / 12" and page.text_content("#play") == "Play"


def test_a_click_shows_the_whole_arrays_of_a_net(visit):
    model = nn.MLP([2, 16, 1], activation="tanh", seed=0)
    X = np.random.default_rng(0).normal(size=(30, 2))
    loss = nn.mse(model(X), X[:, 0])
    page = visit(mg.viz.stepper(loss).html)
    loss.backward()
    weight = node(page, "layers.0.weight")
    weight.click()
    assert page.text_content("#gradient") == "none"
    page.keyboard.press("End")
    assert page.locator("#terms .term").nth(1).locator("div").text_content() == "v1ᵀ @ g"
    assert cards(page)[1] == "v1: (30, 2)\nlayers.0.weight: (2, 16)"
    np.testing.assert_allclose(inspected(page, "#value"), model[0].weight.data, rtol=1e-5)
    np.testing.assert_allclose(inspected(page, "#gradient"), model[0].weight.grad, rtol=1e-5)
    fills = weight.locator("a polygon").evaluate_all("all => all.map(x => x.getAttribute('fill'))")
    is_blue = [fill[5:] > fill[1:3] for fill in fills[32:]]
    assert is_blue == list(model[0].weight.grad.ravel() > 0)


def test_pan_zoom_and_fit(page):
    before = node(page, "a").bounding_box()
    page.mouse.move(before["x"] + 5, before["y"] + 5)
    page.mouse.down()
    page.mouse.move(before["x"] + 105, before["y"] + 55)
    page.mouse.up()
    moved = node(page, "a").bounding_box()
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((100, 50), abs=1)
    assert not page.is_visible("aside")  # a drag is no click
    page.mouse.wheel(0, -200)
    page.wait_for_function("() => isSteered")
    zoomed = node(page, "a").bounding_box()
    assert zoomed["width"] > 1.5 * before["width"] and abs(zoomed["x"] - moved["x"]) < 6
    page.click("#fit")
    assert node(page, "a").bounding_box() == pytest.approx(before, abs=0.1)


def test_several_in_one_page_keep_apart(visit):
    steppers = [mg.viz.stepper(variable(k) ** 2) for k in (3.0, 5.0)]
    page = visit("<meta charset=utf-8>" + "".join(x._repr_html_() for x in steppers))
    first, second = (
        frame.element_handle().content_frame() for frame in page.locator("iframe").all()
    )
    second.click("#view")
    page.keyboard.press("End")
    first.click("#next")
    assert (position(first), position(second)) == ("1 / 3", "3 / 3")
    assert (gradient_shown(first, "x"), gradient_shown(second, "x")) == ("", "10")


MARKUP = ["</script><b id=made>", "<!--<script>", "<img id=made>", "$svg ${data}", "{x}{0}", "\"'>"]


def test_names_stay_text(visit):
    for name in [*MARKUP, *NAMES]:
        op = mg.Op(name, np.negative, lambda g, out, x: -g)
        stepper = mg.viz.stepper(op(variable(1.0, name)))
        page = visit("<meta charset=utf-8>" + stepper._repr_html_()).frames[1]
        page.click("#n0")
        page.press("body", "End")
        assert page.text_content("#name") == page.text_content("#n0 text") == name
        assert page.text_content("#sentence") == f"Back through output = {name}({name}), to {name}"
        assert page.locator("#made").count() == 0


def test_what_is_not_finite_is_shown(visit):
    page = visit(mg.viz.stepper(np.sum(np.sqrt(variable([0.0, 4.0])))).html)
    page.keyboard.press("End")
    node(page, "x").click()
    assert gradient_shown(page, "x") == "inf 0.25"
    assert inspected(page, "#gradient").tolist() == [[np.inf, 0.25]]


def test_a_step_in_300_nodes_touches_few_of_them_and_stays_in_sight(visit):
    """Smoothness without a stopwatch: the browser has only a few nodes to paint again."""
    xs = [variable(0.01 * k, f"x{k}") for k in range(100)]
    y = sum(np.sin(x) for x in xs)
    page = visit(mg.viz.stepper(y).html)
    assert page.locator(".node").count() == 300
    most_touched, were_all_in_sight = page.evaluate("""() => {
        const observer = new MutationObserver(() => {});
        observer.observe(svg, { subtree: true, attributes: true, childList: true });
        let [most, inSight] = [0, true];
        for (const _ of steps) {
            byId("next").click();
            const touched = observer.takeRecords().map((record) => record.target.closest(".node"));
            const box = svg.querySelector(".node.lit").getBoundingClientRect();
            most = Math.max(most, new Set(touched.filter(Boolean)).size);
            inSight &&= box.left >= 0 && box.top >= 0 && box.right <= view.clientWidth
                && box.bottom <= view.clientHeight && box.height > 40;
        }
        return [most, inSight];
    }""")
    assert most_touched <= 2 and were_all_in_sight
    y.backward()
    assert [gradient_shown(page, x.name) for x in xs[::9]] == [f"{x.grad:.4g}" for x in xs[::9]]
