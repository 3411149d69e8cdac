import pytest

from tests.support.checking import assert_marked, findings, load

CALLING = "name: p\nworkflows:\n  w: {nodes: {a: {python: '%s'}}}\n"


def test_a_nodes_file_is_put_in_its_place(tmp_path):
    project = load(
        tmp_path,
        """
        name: p
        workflows:
          w:
            nodes:
              a: {shell: {file: bin/a.sh}}
              b: {foreach: {items: [1], nodes: {c: {sql: {file: ./c.sql}}}}}
        """,
        {"bin/a.sh": b"\xef\xbb\xbfecho a\r\necho b\r\n", "c.sql": "select 1"},
    )
    nodes = project.workflows["w"].nodes
    assert (nodes["a"].shell, nodes["b"].foreach.nodes["c"].sql) == ("echo a\necho b\n", "select 1")


def test_files_and_functions_that_cannot_be_used(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: p
        pipes:
          a:
            source: {type: sqs}
            transform:
              - python: chores:clen  #! chores.py has no function named clen; did you mean clean?
              - enrich: {key: $.id, from: {file: gone.csv}, into: $.a}  #! does not exist
              - enrich: {key: $.id, from: {file: bad.json}, into: $.a}  #! bad.json cannot be used
            to:
              - function: chorse:clean  #! there is no module chorse; did you mean chores?
              - function: chores:inner  #! has no function named inner
              - function: torn:f  #! torn.py, line 2, is not valid Python
        workflows:
          w:
            nodes:
              a: {shell: {file: gone.sh}}  #! does not exist
              b: {shell: {file: ../a.sh}}  #! outside the project's folder
              c: {shell: {file: latin.sh}}  #! not UTF-8
              d: {shell: {file: huge.sh}}  #! over the limit of 1MB
              e: {foreach: {items: [1], nodes: {f: {python: "lib.gone:f"}}}}  #! create lib/gone.py
        """,
        {
            "chores.py": "def clean(event):\n    def inner(): ...\n",
            "torn.py": "x = 1\ndef f(:\n",
            "bad.json": "{",
            "latin.sh": b"caf\xe9",
            "huge.sh": b"#" * (2**20 + 1),
            "lib/other.py": "",
        },
    )


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("tools/run.py", "async def go(ctx): ..."),
        ("tools/run.py", "go = print"),
        ("tools/run.py", "from elsewhere import run as go"),
        ("tools/run.py", "from elsewhere import *"),
        ("tools/run.py", "def __getattr__(name): ..."),
        ("tools/run.py", "try:\n    import x\nexcept ImportError:\n    def go(ctx): ..."),
        ("tools/run/__init__.py", "def go(ctx): ..."),
    ],
)
def test_a_function_is_found_without_running_its_module(tmp_path, file, code):
    files = {file: code + "\nraise SystemExit('it ran')\n"}
    assert findings(tmp_path, CALLING % "tools.run:go", files) == []


def test_a_module_may_be_installed_or_come_from_the_requirements(tmp_path):
    assert findings(tmp_path, CALLING % "json:dumps") == []
    [mistake] = findings(tmp_path, CALLING % "acme.tasks:go", {"requirements.txt": "# none\n"})
    assert mistake.startswith("3: there is no module acme.tasks")
    [warning] = findings(tmp_path, CALLING % "acme.tasks:go", {"requirements.txt": "acme-sdk\n"})
    assert warning.startswith("3: warning: ")
