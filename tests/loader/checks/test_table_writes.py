from tests.support.checking import assert_marked


def test_writes_that_would_undo_each_other_are_refused(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: shop
        workflows:
          one:
            nodes:
              times: {sql: select 1, write: {table: a}}
              more: {sql: select 1, write: {table: a}}
              whole: {sql: select 1, write: {table: a, replace: all}} #! by scheduled time
              keyed: {sql: select 1, write: {table: b, key: [x, y]}}
              alike: {sql: select 1, write: {table: b, key: [Y, x]}}
              other: {sql: select 1, write: {table: b, key: x}} #! by the key [x] here
              rebuild: {sql: select 1, write: {table: b, replace: all}}
              again: {sql: select 1, write: {table: b, replace: all}} #! all of table b twice
              both: {sql: select 1, write: {table: c, replace: all, key: x}} #! remove one
              own: {sql: select 1, write: {table: d, key: _run_time}} #! set by the write
              twice: {sql: select 1, write: {table: e, key: [x, X]}} #! repeated name
              each: {foreach: {items: [1, 2], nodes: {call: {subflow: child}}}}
          two:
            nodes:
              pick: {branch: [{when: {input: {a: [1]}}, then: [this]}, {then: [that]}]}
              this: {sql: select 1, write: {table: b, replace: all}}
              that: {sql: select 1, write: {table: b, replace: all}}
          child:
            referenceable: true
            nodes:
              a: {sql: select 1, write: {table: f, replace: all}} #! each item of the loop
        """,
    )


def test_a_table_and_the_output_of_its_write_are_named_rightly(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: shop
        workflows:
          w:
            nodes:
              a: {sql: select 1, write: {table: revenue}}
              b:
                after: [a]
                sql: select ${nodes.a.table}, ${nodes.a.rows}
                read:
                  ours: {table: revenue}
                  theirs: {table: sales.targets}
                  typo: {table: revenu} #! did you mean revenue?
                  path: ${nodes.a.path} #! a writes a table, so its output has no path
              c:
                after: [a]
                branch:
                  - {when: {nodes: {a: {table: [revenue], rows: [0]}}}, then: [d]}
                  - {when: {nodes: {a: {path: [x]}}}, then: [d]} #! has no field path
              d: {virtual: true}
        """,
    )
