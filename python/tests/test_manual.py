"""Every snippet of the manual runs, or is an excerpt of a file that is compiled."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import quilt_gemm
from bench import profiler

ROOT = Path(__file__).resolve().parents[2]
# The API reference is made from the headers.
PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")} - {ROOT / "docs/api.md"})
SOURCES = {"cpp": ("example/**/*.[ch]pp", "include/**/*.hpp"), "cmake": ("example/standalone/CMakeLists.txt",)}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def snippets(page):
    return re.findall(FENCE, page.read_text())


def each(*languages):
    found = [(page, *snippet) for page in PAGES for snippet in snippets(page) if snippet[0] in languages]
    return pytest.mark.parametrize(("language", "code"), [pytest.param(*rest, id=page.name) for page, *rest in found])


def lines_of(code):
    return [line for line in (re.sub(r"//.*|\s", "", line) for line in code.splitlines()) if line]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_snippet_is_checked_and_every_link_leads_somewhere(page):
    assert {language for language, _ in snippets(page)} <= {*SOURCES, "mermaid", "python", "sh"}
    prose = re.sub(FENCE, "", page.read_text())
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@each(*SOURCES)
def test_a_snippet_is_an_excerpt(language, code):
    sources = (iter(lines_of(path.read_text())) for pattern in SOURCES[language] for path in ROOT.glob(pattern))
    assert any(all(line in source for line in lines_of(code)) for source in sources)


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name)
def test_the_python_of_a_page_runs(page):
    if "cpu" not in quilt_gemm.backends():
        pytest.skip("the snippets have CPU tensors, and this machine cannot build the simulator")
    names = {}
    for code in (code for language, code in snippets(page) if language == "python"):
        exec(code, names)
        y = names.pop("y").float()
        assert y.isfinite().all()
        assert y.any()


@each("sh")
def test_commands_run(language, code, tmp_path, monkeypatch):
    if "hipcc" in code and not shutil.which("hipcc"):
        pytest.skip("needs hipcc, which ./dev build hipcc installs")
    for path in ROOT.iterdir():
        if path.name != "build":
            (tmp_path / path.name).symlink_to(path)
    (tmp_path / "shapes.csv").write_text("n,k,group_rows\n256,256,1 2\n")
    monkeypatch.chdir(tmp_path)
    for line in code.splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] == ["./dev", "profile"]:  # it times nothing without a GPU
            assert profiler.parse(words[2:])[0]
        elif words[0] == "./dev":
            assert words in [shlex.split(each, comments=True) for each in (ROOT / ".ci/run").read_text().splitlines()]
        else:
            subprocess.run(line, shell=True, check=True, env=os.environ | {"HOME": str(tmp_path)})
