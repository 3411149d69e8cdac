import json
import re
from datetime import UTC

import pytest

from tests.support.bench import at
from tests.support.checking import assert_marked, findings
from tidegate.workflows.definition.variables import workflow_scope


def expand(text):
    return workflow_scope({"p": text}, at("2026-03-09T14:45:10Z"), UTC, None).params["p"]


def findings_for(root, text, *, on_node=False):
    node = {"virtual": True}
    workflow = {"nodes": {"a": node}}
    (node if on_node else workflow)["params"] = {"t": text}
    return findings(root, json.dumps({"name": "x", "workflows": {"w": workflow}}))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("$[yyyy-MM-dd HH:mm:ss]", "2026-03-09 14:45:10"),
        ("$[yyyy-mm-dd hh:mm:ss]", "2026-03-09 14:45:10"),
        ("$[yyyy-mm-dd hh24:mm:ss]", "2026-03-09 14:45:10"),
        ("$[YYYY-MM-DD HH24:MI:SS]", "2026-03-09 14:45:10"),
        ("$[yyyy-MM-dd'T'HH:mm:ssZ]", "2026-03-09T14:45:10Z"),
        ("$[yyyyMMddHHmmss]", "20260309144510"),
        ("$[yyyymmddhh24mm]", "202603091445"),
        ("$[hh:mm]", "14:45"),
        ("$[hh24:mm dd/mm/yyyy]", "14:45 09/03/2026"),
        ("$[mm:ss]", "45:10"),
        ("$[HH-1/24]", "13"),
        ("$[yyyy-mi-dd]", "2026-03-09"),
        ("$[dd.mi.yyyy]", "09.03.2026"),
        ("$[ADD_MONTHS(YYYYMMDD,-1)]", "20260209"),
        ("${yyyy-MM-dd}", "2026-03-08"),
        ("${yyyymidd}", "20260308"),
        ("${yyyy-MM-dd HH:mm:ss}", "2026-03-09 14:45:10"),
        ("${yyyy-mm-dd hh:mm}", "2026-03-09 14:45"),
        ("${yyyymmddhh-1}", "2026030913"),
    ],
)
def test_the_advice_for_a_mistaken_format_gives_what_was_meant(tmp_path, text, meant):
    [found] = findings_for(tmp_path, text)
    assert "warning" not in found
    assert findings_for(tmp_path, text, on_node=True) == [found]
    advised = re.search(r"\$[\[{][^\]}]*[\]}]", found.partition("; ")[2])[0]
    assert findings_for(tmp_path, advised) == []
    assert expand(advised) == meant


@pytest.mark.parametrize(
    "text", ["$[hh24 mm-dd]", "$[hh24:mi dd.mm.yy]", "$[mm]", "$[mi]", "$[hh:mi]", "$[yyyymmdd_mi]"]
)
def test_a_format_that_can_be_meant_passes(tmp_path, text):
    assert findings_for(tmp_path, text) == []


def test_a_stored_run_keeps_the_value_that_it_had():
    assert expand("$[hh24:mm:ss]") == "14:03:10"


def test_expressions_that_mislead_or_stand_outside_a_parameter(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: x
        workflows:
          w:
            timezone: Europe/London
            params:
              a: $[hh24:mm] #! mm is the month, not the minute; write $[hh24:mi]
              b: $[yyyymmddhh] #! warning: in $[yyyymmddhh], hh runs from 01 to 12
              c: $[yyyy-mm-ddThh24Z] #! its Z says UTC
              d: ${yyyy-mm-15} #! warning: in ${yyyy-mm-15}, -15 is an offset
              e: ${yyyy-mm-12} ${yyyy-mm-1*15}
              f: $[YYYY-MM-01] #! write $[yyyy-mm]-01
            nodes:
              a: {shell: 'echo out/${yyyy-mm-dd}'} #! add params: {day: "${yyyy-mm-dd}"}
              b: {shell: 'echo $[yyyymmdd] $bizdate'} #! $[yyyymmdd] is a time #! $bizdate is a time
              c: {sql: "select '$[yyyymmdd]' -- $bizdate"} #! works only in a parameter
              d: {wait_for: {object: in/$bizdate/ready}} #! works only in a parameter
              e: {shell: 'echo ${YYYYMMDD} ${DD}'} #! add params: {day: "${yyyymmdd}"}
              f: {sql: "select '$[HH:mm]'"} #! add params: {day: "$[hh24:mi]"}
              own: {shell: 'read -r mm dd; echo ${mm} $[dd+1] $${yyyy} \\$bizdate # ${yyyy}'}
              sourced: {shell: '. ./dates.sh; echo $bizdate'}
        """,
    )
