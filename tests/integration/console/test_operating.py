import json
import re

from playwright.sync_api import expect

from tests.support.processes import eventually
from tidegate_ops.console.app import Console
from tidegate_ops.local.server import Server

PROJECT = """
    name: shop
    timezone: UTC+5:30
    pipes:
      orders:
        source: {type: sqs}
        retry: backoff
        to:
          - sink: lake
          - function: jobs:push
          - {workflow: review, format: raw}
    sinks:
      lake: {path: "orders/{yyyy}/{MM}/{dd}/{HH}/"}
    workflows:
      review:
        nodes:
          look: {python: "jobs:look"}
      hourly:
        schedule: "0 * * * *"
        params: {hour: "$[hh24]"}
        nodes:
          wait: {wait_for: {object: never}}
          then: {virtual: true, after: [wait]}
      daily:
        schedule: "0 3 * * *"
        nodes: {a: {virtual: true}}
"""
JOBS = """
    from pathlib import Path

    def push(batch):
        if not Path(__file__).with_name("up").exists():
            raise RuntimeError("<b>it is down</b>")

    def look(ctx):
        print(ctx.input[0]["messageBody"]["note"])
        return ctx.input[0]["messageBody"]
"""
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
ORDER = f'{{"note": "{MARKUP}", "id": 9007199254740993, "price": 1.10}}'


def operate(desk):
    desk.write({"tidegate.yaml": PROJECT, "jobs.py": JOBS, "orders.jsonl": ORDER})
    desk.run("--now", "2026-03-02T09:10", "send", "orders", "orders.jsonl")
    desk.run("advance", "1h")
    desk.serve("console")


def expect_the_order_as_text(element):
    for text in (MARKUP, '"id": 9007199254740993', '"price": 1.10'):
        expect(element).to_contain_text(text)
    expect(element.page.locator("main :is(script, img, pre *)")).to_have_count(0)


def test_a_dead_letter_is_found_from_the_overview_read_and_redriven(desk):
    page = desk.page
    operate(desk)
    page.get_by_label("Needs attention").get_by_text("1 failed record is kept").click()
    page.get_by_text("RuntimeError: <b>it is down</b>").click()
    expect_the_order_as_text(page.get_by_label("Event"))

    desk.write({"up": ""})
    desk.press("Redrive…")
    expect(page.get_by_role("dialog")).to_contain_text("1 record would be redriven")
    desk.confirm("Redrive")
    expect(page.get_by_label("Failures")).to_contain_text("None are kept")
    counts = page.get_by_role("row", name="function:jobs:push").get_by_role("cell")
    expect(counts).to_have_text(["function:jobs:push", "1", "1", "0", "0", "0", "0"])


def test_a_runs_input_output_and_log_are_text(desk):
    page = desk.page
    operate(desk)
    desk.node("workflow:review").click()
    page.get_by_label("Runs by time").get_by_role("link").click()
    expect_the_order_as_text(page.get_by_label("Input"))
    desk.node("look").click()
    expect(page.get_by_label("Logs")).to_contain_text(MARKUP)
    expect_the_order_as_text(page.get_by_label("Output"))


def test_a_waiting_run_says_why_and_is_frozen_killed_and_set_to_success(desk):
    page = desk.page
    operate(desk)
    desk.go("hourly")
    page.get_by_role("link", name="2026-03-02 10:00:00, scheduled run, running").click()
    expect(page.get_by_label("Why")).to_contain_text("never")
    desk.node("then").click()
    desk.press("Freeze node")
    desk.expect_statuses(then="frozen")
    desk.press("Unfreeze node")
    desk.expect_statuses(then="not_run")
    desk.press("Kill…")
    desk.confirm("Kill")
    desk.expect_statuses(wait="failed")
    desk.node("wait").click()
    desk.press("Set success…")
    desk.confirm("Set success")
    desk.expect_statuses(wait="succeeded", then="succeeded")


def test_a_backfill_is_previewed_and_run_and_a_sink_lists_its_objects(desk):
    page = desk.page
    operate(desk)
    desk.go("daily")
    desk.press("Backfill…")
    desk.field("From").fill("2026-02-01")
    desk.field("To").fill("2026-02-03")
    expect(page.get_by_role("dialog")).to_contain_text("It would make 3 runs")
    desk.confirm("Start backfill")
    expect(page.get_by_label("Backfills")).to_contain_text("3 of 3")
    assert len(json.loads(desk.run("runs", "daily", "--json"))) == 3

    desk.go("lake")
    desk.press("List objects")
    listed = page.get_by_label("Objects of 2026-03-02 09:00")
    expect(listed).to_contain_text(re.compile(r"orders/2026/03/02/09/\d{13}_"))


def test_a_page_keeps_its_token_over_a_reload_and_without_it_shows_nothing(desk):
    operate(desk)
    page = desk.page
    desk.go("orders")
    page.reload()
    expect(page.locator("main")).to_contain_text("it is down")
    page.goto(desk.url.replace("127.0.0.1", "localhost") + "/#/pipes/orders")
    expect(page.locator("#banner")).to_contain_text("needs the console's token")
    expect(page.locator("main")).not_to_contain_text("it is down")


def test_the_link_for_starting_a_browser_opens_the_pages_once(desk, project):
    console = Console.local(project("name: shop").host)
    with Server(0) as server, server.serving(console):
        link = console.one_time_link(server.url)
        desk.page.goto(link)
        expect(desk.page).to_have_title("shop · Tidegate")
        desk.page.goto(link.replace("127.0.0.1", "localhost"))
        expect(desk.page.locator("#banner")).to_contain_text("needs the console's token")


def test_beside_dev_a_redrive_runs_the_transform_as_it_was_just_saved(desk):
    text = (
        "name: shop\nworkflows: {w: {nodes: {a: {virtual: true}}}}\npipes: {p: {source: "
        "{type: sqs}, transform: [{python: 'jobs:tag'}], to: [{workflow: w, format: raw}]}}"
    )
    jobs = "def tag(event):\n    return event | {{'data': ['{}', 1 // {}]}}\n".format
    desk.write({"tidegate.yaml": text, "jobs.py": jobs("old", 0), "one": "1"})
    desk.run("send", "p", "one")
    desk.serve("dev")
    desk.serve("console")
    token = desk.page.evaluate("localStorage.getItem('tidegate-token')")

    def redrive():
        headers = {"Authorization": f"Bearer {token}"}
        assert desk.page.request.post(f"{desk.url}/api/pipes/p/redrive", headers=headers).ok

    redrive()
    desk.write({"jobs.py": jobs("new", 1)})
    redrive()
    [run] = eventually(lambda: json.loads(desk.run("runs", "w", "--json")), "run")
    assert json.loads(desk.run("show", run["id"], "--json"))["input"] == [["new", 1]]


def test_beside_dev_the_console_records_work_and_dev_does_it(desk):
    text = "name: shop\nworkflows: {w: {nodes: {a: {python: 'jobs:worker'}}}}"
    jobs = "import os\n\ndef worker(ctx):\n    return os.getppid()\n"
    desk.write({"tidegate.yaml": text, "jobs.py": jobs})
    desk.serve("dev")
    desk.serve("console")
    desk.go("w")
    desk.press("Run…")
    desk.confirm("Run")
    desk.expect_statuses(a="succeeded")
    desk.node("a").click()
    expect(desk.page.get_by_label("Output").locator("pre")).to_have_text(str(desk.servers[0].pid))


def test_four_hundred_nodes_with_long_edges_are_drawn(desk):
    chain = [f"n{n}: {{virtual: true, after: [n{n - 1}, n0]}}" for n in range(2, 400)]
    nodes = ", ".join(["n0: {virtual: true}", "n1: {virtual: true}", *chain])
    desk.write({"tidegate.yaml": f"name: big\nworkflows: {{big: {{nodes: {{{nodes}}}}}}}"})
    desk.serve("console")
    desk.go("big")
    desk.press("Run…")
    desk.confirm("Run")
    expect(desk.page.locator('.node[data-status="succeeded"]')).to_have_count(400)
    expect(desk.page.locator(".edge")).to_have_count(796)
