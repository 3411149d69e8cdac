import subprocess
import sys
from pathlib import Path

import pytest

from tidegate.workflows.nodes.contract import Failed, Succeeded
from tidegate.workflows.nodes.log import HEAD_BYTES, TAIL_BYTES

AWKWARD = """$(touch x) `touch x`; '  "q" * \\n ${HOME} é &"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    "script",
    [
        "show ${v}",
        'show "${v}"',
        "show '${v}'",
        "show $'${v}'",
        'x=${v}; show "$x"',
        'show "$(show ${v})"',
        "show \"$(show '${v}')\"",
        'show "`show ${v}`"',
        "show \"$(case a in a) show '${v}';; esac)\"",
        'show "${UNSET:-${v}}"',
        "show ${UNSET:-${v}}",
        "show ${UNSET:-'${v}'}",
        "# it's a comment\nshow ${v} # ${nodes.nowhere}",
        ": $# ${#HOME} a#b $((1 << 2)); show '${v}'",
        "cat <<END\n${v}\nEND",
        "cat <<END\nit's\nEND\nshow '${v}'",
        "cat <<-'END' | cat\n\t${v}\n\tEND\n",
        "cat <<A <<'B'\n'\nA\n${v}\nB",
        "cat <<< ${v}",
        "(( $(show ${v} | wc -l) == 1 )) && [[ $(show ${v} | wc -l) -eq 1 ]] && show ${v}",
        'declare -A seen; seen[${v}]=${v}; show "${seen[${v}]}"',
        'items=(${v}); show "${items[@]}"',
        "[[ ${v} == ${v} && 1 -eq 1 ]] && show ${v}",
        "((:; :) ; show ${v})",
        "echo let ${v}; show ${v}\r\n",
    ],
)
def test_a_value_is_one_word_and_never_code(run, bench, script):
    show = 'show() { [ $# = 1 ] && printf "%s\\n" "$1"; }\n'
    outcome = run({"shell": show + script}, params={"v": AWKWARD})
    assert (type(outcome), outcome.output) == (Succeeded, AWKWARD)
    assert not (bench.root / "x").exists()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo $((${n} + 1))", "9"),
        ('echo "$[${n} * 2]"', "16"),
        ("(( m = (${n}) - 1 )); echo $m", "7"),
        ("let m=${n}+2; echo $m", "10"),
        ("declare -i m=${n}; echo $m", "8"),
        ('if [[ "${n}" -gt 7 ]]; then echo more; fi', "more"),
        ("[[ 9 -gt ${n} ]] && echo less", "less"),
        ("[[ $((4 + 5)) -gt ${n} && (${n} -ne 0) ]] && echo less", "less"),
        ("a[${n}]=z; echo ${a[8]}", "z"),
        ("a[8]=z; echo ${a[${n}]}", "z"),
        ("s=0123456789; echo ${s:${n}:1}", "8"),
        ("for ((i = 0; i < ${n}; i++)); do echo $i; done", "7"),
        ("cat <<END\n$((${n}))\nEND", "8"),
    ],
)
def test_arithmetic_takes_only_whole_numbers(run, bench, script, expected):
    assert run({"shell": script}, params={"n": "08"}).output == expected
    refused = run({"shell": script}, params={"n": "a[$(touch x)]"})
    assert isinstance(refused, Failed)
    assert "needs a whole number" in refused.log
    assert not (bench.root / "x").exists()


def test_what_is_not_ours_is_left_to_bash(run):
    script = """a=bash; v=own; echo ${a} ${a^^} '${a}' '$${v}' $${v} "\\${v}" "'${v}'" ${e}."""
    outcome = run({"shell": script}, params={"v": "ours", "e": ""})
    assert outcome.output == "bash BASH ${a} ${v} own ${v} 'ours' ."


def test_a_quoted_here_document_stays_literal(run):
    script = "cat <<'END'\n$HOME `a` \\ $${v} ${other} \"${v}\"\nEND"
    assert run({"shell": script}, params={"v": "1"}).output == '$HOME `a` \\ ${v} ${other} "1"'


def test_a_value_may_be_empty_or_larger_than_an_environment_string(run):
    script = 'set -- ${e}; echo "$# $(printf %s ${nodes.big} | wc -c | tr -d " ")"'
    outcome = run({"shell": script}, params={"e": ""}, nodes={"big": "a\n" * 500_000})
    assert outcome.output == "1 1000000"
    assert "NUL" in run({"shell": "echo ${v}"}, params={"v": "a\0"}).error


def test_the_last_line_is_the_output_and_all_is_the_log(run, bench):
    outcome = run({"shell": "echo first; pwd -P; echo; echo warning >&2"})
    assert outcome.output == str(bench.root.resolve())
    assert {"first", "warning"} <= set(outcome.log.split())
    assert run({"shell": "true"}).output is None


def test_a_failure_names_the_status_and_the_users_line(run):
    outcome = run({"shell": "echo ${v}\nno-such-command"}, params={"v": "a\nb"})
    assert outcome.error == "the script exited with status 127"
    assert "line 2: no-such-command" in outcome.log


def test_the_log_keeps_its_two_ends(run):
    outcome = run({"shell": "echo start; seq 1000000"})
    assert outcome.output == "1000000"
    assert outcome.log.startswith("start\n") and outcome.log.endswith("\n1000000\n")
    assert len(outcome.log) < HEAD_BYTES + TAIL_BYTES + 100


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
@pytest.mark.parametrize(("ending", "kind"), [("wait", Failed), ("echo done", Succeeded)])
def test_no_process_outlives_the_attempt(run, bench, ending, kind):
    script = f"""
        sleep 60 & echo $! > pids
        (setsid sleep 60 & echo $! >> pids)
        set -m; sleep 60 & echo $! >> pids
        {ending}
    """
    run({"shell": "true"})  # so that starting a child takes none of the timeout
    outcome = run({"shell": script, "timeout": "1s" if kind is Failed else "1m"})
    assert isinstance(outcome, kind)
    pids = Path(bench.root, "pids").read_text().split()
    assert len(pids) == 3 and not any(map(is_running, pids))


def test_a_killed_attempt_is_stopped(run, bench):
    outcome = run({"shell": "echo $$; sleep 60"}, cancelled=lambda: True)
    assert outcome.error == "killed"
    assert not is_running(outcome.log.strip())


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")


@on_linux
@pytest.mark.parametrize(
    "start",
    [
        "exec > >(tee job.log) 2>&1",
        "exec > >(tee -i job.log); sleep 600 &",
        "exec > >(sleep 0.2; cat)",
        "exec > >(sed s/x/y/ | tail -n 1); sleep 600 &",
        'exec > >(all=$(cat); exec <&-; sleep 0.1; echo "$all")',
        'exec > >(while read -r line; do sleep 0.05 < /dev/null; echo "$line"; done)',
        "exec > >(cat > all; { sleep 0.1; cat; } < all)",
        "trap '' INT QUIT; exec > >(sleep 0.1; cat); sleep 600 &",
        "set -m; exec > >(sleep 0.1; cat); sleep 600 &",
        "mkfifo pipe; { sleep 0.1; cat; } < pipe & exec > pipe",
        "(sleep 600; echo late) &",
        "sleep 600 | wc -l & sleep 0.05",
        "echo unread | sleep 600 &",
        "setsid sleep 600 &",
        "exec 3< <(sleep 600; echo late)",
    ],
)
def test_filters_are_read_to_their_end_and_jobs_are_not_waited_for(run, start):
    outcome = run({"shell": f"{start}\necho 1\necho 42", "timeout": "1m"})
    assert outcome.output == "42"
    assert outcome.log.endswith("42\n")


@on_linux
def test_a_filter_that_prints_only_to_the_log_or_a_file_finishes(run, bench):
    script = "exec 2> >(sleep 0.1; cat >&2) > >(sleep 0.1; cat > kept); echo a; echo b >&2; exit 3"
    assert run({"shell": script}).log == "b\n"
    assert (bench.root / "kept").read_text() == "a\n"


@pytest.mark.parametrize(
    ("first_line", "failing"),
    [
        ("#!/bin/bash -e", "false"),
        ("#! /bin/sh -e", "false"),
        ("#!/bin/bash -eu", "echo $unset_name"),
        ("#!/bin/bash -euo pipefail", "false | cat"),
        ("#!/usr/bin/env -S bash -eo pipefail", "false | cat"),
        ("#!/usr/bin/env -S STRICT=1 bash -e", '[ -z "$STRICT" ]'),
        ("\ufeff#!/bin/bash -e\r", "false\r"),
        ("\n#!/opt/elsewhere/bash -e", "false"),
    ],
)
def test_the_options_of_the_first_line_apply(run, first_line, failing):
    assert run({"shell": f"{first_line}\necho ${{v}}"}, params={"v": "a b"}).output == "a b"
    outcome = run({"shell": f"{first_line}\n{failing}\necho ${{v}}"}, params={"v": "a b"})
    assert outcome.error == "the script exited with status 1"


def test_another_interpreter_runs_its_script_but_takes_no_variable(run):
    script = f"#!{sys.executable} -O\nassert False\nprint('$${{v}} ${{other}}', 6 * 7)"
    assert run({"shell": script}, params={"v": "1"}).output == "${v} ${other} 42"
    refused = run({"shell": "#!/usr/bin/env python3\nprint(${v})"}, params={"v": "1"})
    assert "does not name bash" in refused.error
    assert "/no/such cannot be started" in run({"shell": "#!/no/such\necho 1"}).error
