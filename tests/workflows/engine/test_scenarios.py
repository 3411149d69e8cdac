"""Faults that users report in other products, from the event to the node."""

import pytest

from tidegate_ops.send.lines import Line
from tidegate_ops.send.sender import Sender


@pytest.mark.parametrize("body", ["$(touch x)", "'; drop table t --", "../../y"])
def test_a_webhook_body_stays_text(desk, body):
    d = desk(
        """
        w:
          nodes:
            shell:
              shell: printf '%s|' ${text} "${text}" '${text}'; test ! -e x
              params: &text {text: "${workflow.triggerMessage[0].body.text}"}
            sql: {sql: "select ${text} as bare, '<${text}>' as quoted", params: *text}
            path: {sql: select 1 as one, write: "out/${text}/", params: *text}
        """,
        top="pipes: {p: {source: {type: http}, to: [{workflow: w, format: raw}]}}",
    )
    Sender(d.rt, "p", None, None).send([Line(1, f'{{"text": "{body}"}}'.encode())])
    d.advance("1m")
    [run] = d.runs("w", "id")
    outputs = d.nodes(run, "output")
    assert outputs["shell"] == f"{body}|" * 3
    assert outputs["sql"] == [{"bare": body, "quoted": f"<{body}>"}]
    [written] = d.rt.objects.bucket().list("")
    assert (written.key.split("/")[0], written.key.count("/")) == ("out", 2)
