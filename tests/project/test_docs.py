"""Runs the examples of the README and the manual."""

import pkgutil
import re
import shlex
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.main import get_command

import scenario_gen
from evaluation.cli import app as evaluator
from scenario_gen.cli.main import app as generator
from scenario_gen.exporters.registry import EXPORTERS
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.spec.renderer_schema import RENDERER_SPECS
from testing.helpers import write_spec

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
PROGRAMS = {"scenario-gen": get_command(generator), "scenario-eval": get_command(evaluator)}
# These need the reader's own files or servers, or take hours. Other tests run each command; here they are only parsed.
NOT_RUNNABLE = re.compile(
    r"scenario-eval|gen (train|review|import|caption)|s3:|/data|\.jpg|my-rig|runs/|-training|--samples \d\d"
)


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def iter_commands(page):
    text = "".join(list_code_blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^scenario-(?:[^'\n]|'[^']*')+", text, re.MULTILINE):
        yield shlex.split(re.sub(r"\[(--[^]]*)\]| > .*", lambda option: option[1] or "", line), comments=True)


def test_every_command_parses():
    commands = [command for page in PAGES.values() for command in iter_commands(page)]
    assert len(commands) > 40
    for program, *arguments in commands:
        command = PROGRAMS[program]
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(program, arguments)


@pytest.mark.integration
@pytest.mark.parametrize("name", ["README", "scenarios", "dataset", "gallery", "diffusion", "immersive", "api"])
def test_examples_of_a_page_run_in_order_at_a_small_size(ray_cluster, tmp_path, monkeypatch, name):
    page = PAGES[name]
    load_scenario = scenario_gen.load_scenario

    def load_small_scenario(source, overrides=(), **options):
        overrides = [*overrides, "rig.width_px=160"]
        if options.get("renderer") in ("syntheocc-fe", "mivifi"):
            overrides.append("renderer.attempts=1")
        return load_scenario(source, overrides, **options | {"samples": 1})

    monkeypatch.setattr(scenario_gen, "load_scenario", load_small_scenario)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})  # this process has threads, and must not fork
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    monkeypatch.chdir(tmp_path)
    Path("child.yaml").write_text("".join(list_code_blocks(page, "yaml")[:1]))
    commands = [command for command in iter_commands(page) if not NOT_RUNNABLE.search(" ".join(command))]
    python_blocks = list_code_blocks(page, "python")
    assert commands or python_blocks
    for program, *arguments in commands:
        assert not PROGRAMS[program].main(arguments, standalone_mode=False)
        if "-o" in arguments:
            assert Path(arguments[arguments.index("-o") + 1]).exists()
    namespace = {}
    with patch.dict(RENDERER_SPECS), patch.dict(EXPORTERS):
        for block in python_blocks:
            exec(block, namespace)


@pytest.mark.integration
def test_every_scenario_can_be_sampled(tmp_path):
    texts = [block for page in PAGES.values() for block in list_code_blocks(page, "yaml")]
    specs = [text for text in texts if re.search(r"^(edits|rig|require):", text, re.MULTILINE) and "path:" not in text]
    assert len(specs) >= 3
    for text in specs:
        assert sample_scene(scenario_gen.load_scenario(write_spec(tmp_path, text)), 0).views


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_names_in_the_architecture_page_exist():
    for name in re.findall(r"`([a-z]+\.[\w.]+)`", PAGES["architecture"].read_text()):
        assert pkgutil.resolve_name(f"scenario_gen.{name}")


def test_api_page_mentions_every_public_name():
    text = PAGES["api"].read_text()
    assert [name for name in scenario_gen.__all__ if not re.search(rf"\b{name}\b", text)] == []
