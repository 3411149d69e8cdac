from tests.support.checking import assert_marked


def test_a_when_that_could_never_see_what_it_names(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: x
        workflows:
          w:
            params: {mode: full}
            nodes:
              counted: {sql: select 1 as n}
              lines: {shell: echo 1}
              call: {http: {url: "https://example.com"}}
              aside: {virtual: true}
              b:
                after: [counted, lines, call]
                params: {n: "${nodes.counted[0].n}", text: "${nodes.lines}"}
                branch:
                  - {then: [], when: {nodes: {count: {n: [1]}}}} #! did you mean counted?
                  - {then: [], when: {nodes.aside: [null]}} #! add aside to `after`
                  - {then: [], when: {nodes: {$or: [{lines: [a]}, {gone: [1]}]}}} #! not an ancestor
                  - {then: [], when: {$or: [{input: [1]}, {mode: [full]}]}} #! cannot see mode
                  - {then: [], when: {nodes: [a]}} #! is not one value
                  - {then: [], when: {params: {mod: [full]}}} #! did you mean mode?
                  - {then: [], when: {params: {mode: [true]}}} #! is text
                  - {then: [], when: {params: {mode: [{anything-but: 0}]}}} #! is text
                  - {then: [], when: {params: {mode: {a: [b]}}}} #! has no fields
                  - {then: [], when: {params: {text: [1]}}} #! is text
                  - {then: [], when: {nodes: {lines: [{numeric: [">", 0]}]}}} #! have it print JSON
                  - {then: [], when: {nodes: {lines: {n: [1]}}}} #! has no fields
                  - {then: [], when: {nodes: {call: {ok: [true]}}}} #! use one of status, body
                  - {then: [], when: {params: {n: [{numeric: [">", 0]}], mode: [1, "1"]}}}
                  - {then: [], when: {nodes: {lines: [null], counted.n: [1], call.body.ok: [true]}}}
              each:
                after: [counted]
                params: {outer: a}
                foreach:
                  items: [1]
                  nodes:
                    b:
                      params: {item: "${loop.item}"}
                      branch:
                        - {then: [], when: {nodes.counted.n: [1], params: {outer: [a], item: [1]}}}
                        - {then: [], when: {nodes.lines: [a]}} #! not an ancestor
                        - {then: [], when: {loop: {item: [1]}}} #! cannot see loop
              sub: {subflow: child, params: {n: "${nodes.counted[0].n}"}, after: [counted]}
              last:
                after: [each, sub]
                branch:
                  - {then: [], when: {nodes: {each: {b: [a]}, sub: {b: [a]}}}}
                  - {then: [], when: {nodes: {sub: {renamed: [a]}}}} #! has no field renamed
          child:
            referenceable: true
            nodes: {b: {branch: [{then: [], when: {params: {n: [1]}}}]}}
        """,
    )
