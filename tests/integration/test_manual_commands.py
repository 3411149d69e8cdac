"""The README's and the tutorial's commands, run as they are printed."""

import os
import re
import shutil
import sys
from pathlib import Path

from tests.support.outside import REPOSITORY, free_port
from tests.support.processes import run, sealed_environment


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def follow(page, folder, path):
    """Run the `sh` blocks, writing each block that starts with a file's name on the way."""
    script = ""
    for kind, text in blocks(page):
        if kind == "sh":
            script += text
        elif named := re.match(r"# (\S+\.\w+)\n", text):
            script += f"cat > {named[1]} <<'FILE'\n{text}FILE\n"
    # CI runs `make test` itself, and the printed port may be taken.
    script = script.replace("make test\n", "").replace("8000", str(free_port()))
    environment = sealed_environment(folder, PATH=path, TMPDIR=str(folder))
    printed = run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, env=environment).stdout
    lines = [line.split() for line in printed.splitlines()]
    for kind, text in blocks(page):
        for line in text.splitlines() if kind == "text" else ():
            assert line.split() in lines, f"{line!r} was not printed:\n{printed}"
    return printed


def test_the_readme_on_a_fresh_copy(tmp_path):
    copy = tmp_path / "tidegate"
    for name in run(["git", "ls-files"], cwd=REPOSITORY).stdout.splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, copy / name, follow_symlinks=False)
    printed = follow(copy / "README.md", copy, os.environ["PATH"])
    assert "from 757 orders" in printed
    assert len(list(tmp_path.glob("myshop/.tidegate/buckets/data/orders/**/*.gz"))) == 2


def test_the_tutorial(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = follow(REPOSITORY / "docs" / "tutorial.md", tmp_path, path)
    assert "it is open until 2026-03-02T10:02:00Z" in printed
    assert re.search(r'\{"id": ?"[^"]+"\}', printed)
