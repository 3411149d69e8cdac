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
