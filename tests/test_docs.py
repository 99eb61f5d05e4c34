import inspect
import re
from pathlib import Path

import pytest

import scratchnet as sn

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MODULES = (
    *(sn, sn.analysis, sn.callbacks, sn.data, sn.experiments, sn.initializers, sn.layers, sn.losses, sn.mpi),
    *(sn.metrics, sn.optimizers, sn.optimizers.schedules, sn.recipes, sn.regularizers, sn.utils),
)


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("docs/guide/[0-9]*.md")), *ROOT.glob("docs/api.md")], ids=lambda page: page.stem
)
def test_a_page_runs_as_one_script(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert "assert" in blocks[-1]
    exec(compile("\n".join(blocks), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_public_name_has_a_docstring():
    public = {name: each for name, each in inspect.getmembers(sn.Sequential, inspect.isfunction) if name[0] != "_"}
    for module in MODULES:
        own = [name for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__]
        public |= {f"{module.__name__}.{name}": getattr(module, name) for name in getattr(module, "__all__", own)}
    documented = {
        name: inspect.getdoc(each) if inspect.isfunction(each) else each.__doc__ for name, each in public.items()
    }
    assert [name for name, text in documented.items() if not text and "._" not in name] == []
