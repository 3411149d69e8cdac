from playwright.sync_api import expect

START = """\
# Our project.
name: shop   # short

workflows:
  first:
    params: {who: world}
    nodes:
      greet: {shell: 'echo hello ${who}'}   # says hello
      after_it: {virtual: true, after: [greet]}
"""
BUILT = """\
  nightly:
    nodes:
      extract:
        shell: echo 21
      double:
        python: jobs:double
        after: [extract]
      report:
        shell: echo "got ${nodes.double}"
        after: [double]
"""
BROKEN = 'def double(ctx):\n    print("doubling")\n    return int(ctx.nodes["extrct"]) * 2\n'


def design(desk, command="console"):
    desk.write({"tidegate.yaml": START})
    desk.serve(command)
    desk.go("Designer")
    expect(desk.node("greet")).to_be_visible()


def drop(desk, kind, name, label, code):
    canvas = desk.page.get_by_role("group", name="Nodes of the workflow")
    button = desk.page.get_by_role("button", name=kind, exact=True)
    button.drag_to(canvas, target_position={"x": 60, "y": 60})
    expect(desk.field("Name")).to_have_value(f"{kind}_1")
    desk.field(label).fill(code)
    desk.field("Name").fill(name)
    desk.field("Name").press("Enter")
    expect(desk.node(name)).to_have_attribute("aria-pressed", "true")


def draw_link(desk, parent, child):
    edges = desk.page.locator(".edge").count()
    desk.node(parent).locator(".port").drag_to(desk.node(child))
    expect(desk.page.locator(".edge")).to_have_count(edges + 1)


def edit_code(desk, code):
    desk.press("Edit jobs.py…")
    expect(desk.page.get_by_role("dialog")).to_be_visible()
    desk.field("Code").fill(code)
    desk.confirm("Save jobs.py")


def test_a_workflow_is_built_by_dragging_saved_run_repaired_and_rerun(desk):
    page = desk.page
    design(desk, "dev")
    desk.press("New workflow…")
    desk.field("Name").fill("nightly")
    desk.confirm("Add")
    drop(desk, "shell", "extract", "Script", "echo 21")
    drop(desk, "python", "double", "Function", "jobs:double")
    desk.expect_statuses(double="error")
    expect(page.get_by_label("Settings")).to_contain_text("There is no module jobs")
    edit_code(desk, BROKEN)
    drop(desk, "shell", "report", "Script", 'echo "got ${nodes.double}"')
    draw_link(desk, "extract", "double")
    draw_link(desk, "double", "report")
    desk.expect_statuses(extract="plain", double="plain", report="plain")
    desk.press("Save")
    expect(page.get_by_role("status")).to_contain_text("Saved tidegate.yaml")
    assert (desk.root / "tidegate.yaml").read_text() == START + BUILT

    desk.go("nightly")
    desk.press("Run…")
    desk.confirm("Run")
    desk.expect_statuses(extract="succeeded", double="failed", report="not_run")
    expect(page.get_by_label("Why")).to_contain_text("Node double failed")
    desk.node("double").click()
    expect(page.get_by_label("Logs")).to_contain_text("doubling")

    page.get_by_role("link", name="Edit").click()
    edit_code(desk, BROKEN.replace("extrct", "extract"))
    page.go_back()
    desk.press("Rerun node…")
    desk.confirm("Rerun")
    desk.expect_statuses(double="succeeded", report="succeeded")
    desk.node("report").click()
    expect(page.get_by_label("Output")).to_contain_text("got 42")


def test_an_unsaved_node_is_debugged_with_parameters_and_the_draft_survives(desk):
    design(desk)
    desk.node("greet").click()
    desk.field("Script").fill("echo goodbye ${who}")
    desk.press("Debug node…")
    expect(desk.page.get_by_role("dialog")).to_be_visible()
    desk.field("who").fill("moon")
    desk.confirm("Run")
    desk.expect_statuses(greet="succeeded", after_it="skipped")
    desk.node("greet").click()
    expect(desk.page.get_by_label("Output")).to_contain_text("goodbye moon")

    desk.go("Designer")
    desk.press("Changes…")
    added = desk.page.locator('[data-mark="+"]')
    expect(added).to_have_text("""+      greet: {shell: 'echo goodbye ${who}'}   # says hello""")
    assert (desk.root / "tidegate.yaml").read_text() == START


def test_an_edit_made_elsewhere_is_taken_up_and_never_overwritten(desk):
    design(desk)
    desk.write({"tidegate.yaml": START.replace("after_it", "renamed")})
    expect(desk.node("renamed")).to_be_visible()
    desk.press("virtual")
    expect(desk.node("virtual_1")).to_be_visible()
    desk.write({"tidegate.yaml": START + "# theirs\n"})
    desk.press("Save")
    expect(desk.page.get_by_role("status")).to_contain_text("has changed since it was opened")
    assert (desk.root / "tidegate.yaml").read_text() == START + "# theirs\n"


def test_it_works_by_keyboard(desk):
    keys = desk.page.keyboard
    design(desk)
    desk.page.get_by_role("button", name="subflow").focus()
    keys.press("Tab")
    expect(desk.node("greet")).to_be_focused()
    keys.press("ArrowDown")
    expect(desk.node("after_it")).to_be_focused()
    keys.press("Delete")
    expect(desk.node("after_it")).to_have_count(0)
    keys.press("Control+z")
    expect(desk.node("after_it")).to_be_visible()
    keys.press("Enter")
    desk.field("Timeout").focus()
    keys.type("5m")
    keys.press("Control+s")
    expect(desk.page.get_by_role("status")).to_contain_text("Saved")
    saved = (desk.root / "tidegate.yaml").read_text()
    assert saved == START.replace("${who}'}", "${who}', timeout: 5m}")


def test_a_dependency_is_chosen_on_the_canvas_and_deleted(desk):
    design(desk)
    line = desk.page.locator(".edge .reach").bounding_box()
    desk.page.mouse.click(line["x"] + line["width"] / 2, line["y"] + line["height"] / 2)
    desk.page.keyboard.press("Delete")
    expect(desk.page.locator(".edge")).to_have_count(0)


def test_included_files_are_edited_undone_and_saved(desk):
    theirs = "workflows:\n  second:\n    nodes:\n      wave: {shell: echo hi}\n"
    main = START + "include: [teams/*.yaml]\n"
    desk.write({"tidegate.yaml": main, "teams/a.yaml": theirs, "teams/b.yaml": ""})
    desk.serve("console")
    desk.go("Designer")
    desk.field("Workflow").select_option("second")
    desk.node("wave").click()
    desk.field("Timeout").fill("5m")
    desk.press("New workflow…")
    expect(desk.field("File")).to_have_value("teams/a.yaml")
    desk.field("File").select_option("teams/b.yaml")
    desk.field("Name").fill("third")
    desk.confirm("Add")
    desk.press("virtual")
    expect(desk.node("virtual_1")).to_be_visible()
    desk.press("Save")
    status = desk.page.get_by_role("status")
    expect(status).to_contain_text("Saved teams/a.yaml, teams/b.yaml")
    assert (desk.root / "teams/a.yaml").read_text() == theirs.replace("hi}", "hi, timeout: 5m}")
    assert "third" in (desk.root / "teams/b.yaml").read_text()

    for _ in range(3):
        desk.press("Undo")
    expect(desk.node("wave")).to_be_visible()
    desk.press("Save")
    expect(desk.page.get_by_role("button", name="Changes…")).to_be_disabled()
    names = ("tidegate.yaml", "teams/a.yaml", "teams/b.yaml")
    assert [(desk.root / name).read_text() for name in names] == [main, theirs, ""]
