"""What a deployed node finds on its PATH and PYTHONPATH."""


def test_the_projects_own_folders_come_before_the_bundles(project, run, monkeypatch):
    files = {
        "lib/sitecustomize.py": "import builtins; builtins.STARTED = 'own'",
        "lib/library.py": "WHOSE = 'own'",
        "tools/tool": "#!/bin/sh\necho own",
        "task/library.py": "WHOSE = 'bundle'",
        "task/bin/tool": "#!/bin/sh\necho bundle",
        "task/bin/other": "#!/bin/sh\necho bundle",
        "jobs.py": "def started(ctx): return STARTED",
    }
    env = '{PYTHONPATH: lib, PATH: "tools:/usr/bin:/bin"}'
    bench = project(f"{{name: shop, runtime: {{env: {env}}}}}", files=files)
    monkeypatch.setenv("LAMBDA_TASK_ROOT", str(bench.root / "task"))
    script = """
        chmod +x tools/* task/bin/*
        echo $(tool) $(other) $(python3 -c 'import library; print(library.WHOSE, STARTED)')
    """
    assert run({"shell": script}, on=bench).output == "own bundle own own"
    # A function has `runtime.env` from its start.
    monkeypatch.setenv("PYTHONPATH", str(bench.root / "lib"))
    assert run({"python": "jobs:started"}, on=bench).output == "own"
