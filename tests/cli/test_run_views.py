from tidegate_ops.cli.run_views import draw_graph, reason_lines


def drawn(parents):
    return [line for _, line in draw_graph(parents)]


def test_rails_join_each_node_to_its_parents():
    assert drawn({"end": "bcd", "a": "", "b": "a", "c": "a", "d": "a", "alone": ""}) == [
        "●     a",
        "├─●   b",
        "├─│─● c",
        "● │ │ d",
        "●─┴─╯ end",
        "●     alone",
    ]


def test_a_graph_too_wide_for_rails_names_the_parents():
    leaves = {f"n{index}": [] for index in range(399)}
    assert drawn(leaves | {"all": list(leaves)})[-1] == "all ← n0, n1, n2 and 396 more"


def test_each_line_of_an_error_stays_under_its_reason():
    failed = {
        "text": "node a failed: no x\r\n\nLINE 1: select x\n               ^\n",
        "because": [],
    }
    assert list(reason_lines([{"text": "it waits", "because": [failed]}])) == [
        "  it waits",
        "    node a failed: no x",
        "",
        "        LINE 1: select x",
        "                       ^",
    ]
