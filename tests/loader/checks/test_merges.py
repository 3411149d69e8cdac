from tests.support.checking import assert_marked, findings


def test_merges_that_nothing_or_only_a_failure_can_meet(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: x
        workflows:
          w:
            nodes:
              fetch: {shell: date}
              size: {branch: [{when: {input: [1]}, then: [a, both]}, {then: [b, both]}]}
              a: {shell: date}
              b: {shell: date}
              both: {shell: date}
              a2: {shell: date, after: [a, fetch]}
              arms: {merge: {a: succeeded, b: succeeded}} #! can never be met
              next: {merge: {arms: succeeded}}
              below: {merge: {a2: [succeeded, failed], b: [succeeded, failed]}} #! add require: any
              neither: {merge: {a: skipped, b: skipped}} #! can never be met
              chain: {merge: {fetch: failed, a2: succeeded}} #! can never be met
              never: {merge: {fetch: skipped}} #! fetch is never skipped; accept succeeded or failed
              shared: {merge: {both: skipped}} #! both is never skipped
              alarm: {merge: {fetch: failed}} #! warning: only a failure can meet merge alarm
              one: {merge: {a: failed, b: failed}, require: any} #! warning: only a failure
              plain: {shell: date, after: [a2, b]} #! warning: node plain is always skipped
              either: {merge: {a2: succeeded, b: succeeded}, require: any}
              again: {merge: {either: succeeded, both: succeeded, a: succeeded}}
              lenient: {merge: {a: [succeeded, skipped], b: [succeeded, skipped]}}
              always: {merge: {fetch: [succeeded, failed]}}
              each:
                foreach:
                  items: [1]
                  nodes:
                    pick:
                      branch: [{when: {input: [1]}, then: [x]}, {when: {input: [2]}, then: [y]}]
                    x: {virtual: true}
                    y: {virtual: true}
                    none: {merge: {x: skipped, y: skipped}}
                    two: {merge: {x: succeeded, y: succeeded}} #! can never be met
        """,
    )


def test_the_last_of_many_branches_in_a_row_is_still_understood(tmp_path):
    lines = ["name: x", "workflows:", " w:", "  nodes:", "   m0: {virtual: true}"]
    for n in range(1, 25):
        arms = f"[{{when: {{input: [1]}}, then: [a{n}]}}, {{then: [b{n}]}}]"
        require = "any" if n < 24 else "all"
        lines += [
            f"   c{n}: {{after: [m{n - 1}], branch: {arms}}}",
            f"   a{n}: {{virtual: true}}",
            f"   b{n}: {{virtual: true}}",
            f"   m{n}: {{merge: {{a{n}: succeeded, b{n}: succeeded}}, require: {require}}}",
        ]
    [found] = findings(tmp_path, "\n".join(lines))
    assert "merge m24 can never be met" in found
