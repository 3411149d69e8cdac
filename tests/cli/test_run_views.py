from tidegate_ops.cli.run_views import draw_graph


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
