"""Digests of the logic behind each job, because Snakemake does not see a change in an imported module.

A job's code is its script and every module that the script imports, directly or not, at the top or in a function.
"""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from neighborprobe.storage.files import PACKAGE, ROOT, file_digest, fingerprint

# These decide which jobs run and with which code, but compute no result. Where an entry of the registry reaches one,
# as a figure's caption does, stages.py puts it into the fingerprint of just that job.
EXEMPT = (PACKAGE / "scheduling", PACKAGE / "registry.py")


class ParsedModule(NamedTuple):
    """What a module adds to the code of a job."""

    digest: str  # ignores comments, docstrings and layout, and is the same under any version of Python
    imports: set[Path]  # the files of the library that it imports


@cache
def code_digest(environment: str, script: str, *extensions: str) -> str:
    """Return a digest of a script's logic and of the packages of its environment.

    `extensions` name the registered code that the script loads, as "module:name".
    """
    modules = job_modules(script, *extensions)
    # Templates and the like lie beside the modules that read them.
    data = {path for module in modules[1:] for path in module.parent.glob("[!._]*.*") if path.suffix != ".py"}
    return fingerprint(
        extensions,
        sorted(parse_module(module).digest for module in modules),
        [file_digest(path) for path in sorted(data)],
        [_settings(path) for path in sorted(ROOT.glob(f"envs/{environment}.*"))],
    )


def job_modules(script: str, *extensions: str) -> list[Path]:
    """Return the script, followed by the modules of the library that it can reach."""
    found = [ROOT / f"workflow/scripts/{script}.py"]
    found += {path for code in extensions for path in _files(f"neighborprobe.{code.partition(':')[0]}")}
    for module in found:
        imports = parse_module(module).imports
        found += [path for path in imports if path not in found and not any(map(path.is_relative_to, EXEMPT))]
    return found


@cache
def parse_module(module: Path) -> ParsedModule:
    tree = ast.parse(module.read_text(encoding="utf-8"))
    imports = {path for node in ast.walk(tree) for path in _imports(node, module)}
    return ParsedModule(fingerprint(_logic(tree)), imports)


def _logic(node: Any) -> Any:
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        # Versions of Python differ in which empty fields a node has.
        fields = {name: _logic(value) for name, value in ast.iter_fields(node) if value is not None and value != []}
        if isinstance(node, ast.JoinedStr):
            # And in the empty strings between the parts of an f-string.
            fields = {"values": [part for part in fields.get("values", []) if part != "''"]}
        return [type(node).__name__, fields]
    if isinstance(node, list):
        return [
            _logic(each) for each in node if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
        ]
    return node


def _imports(node: ast.AST, module: Path) -> Iterator[Path]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield from _files(alias.name)
    elif isinstance(node, ast.ImportFrom):
        above = module.parents[node.level - 1].relative_to(PACKAGE.parent).parts if node.level else ()
        source = ".".join([*above, *filter(None, [node.module])])
        for alias in node.names:
            yield from _files(f"{source}.{alias.name}" if _file(f"{source}.{alias.name}") else source)


def _files(name: str) -> Iterator[Path]:
    """Yield a module of the library, and the packages around it. The outermost holds only the version."""
    parts = name.split(".")
    if parts[0] == PACKAGE.name:
        for length in range(min(2, len(parts)), len(parts) + 1):
            if path := _file(".".join(parts[:length])):
                yield path
            else:
                raise ModuleNotFoundError(f"{name} is imported, but is no file of the library.")


@cache
def _file(name: str) -> Path | None:
    stem = PACKAGE.parent.joinpath(*name.split("."))
    # Compared by name, since on a Mac `Config` would otherwise be found as config/.
    known = _library_files()
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path in known), None)


@cache
def _library_files() -> set[Path]:
    return set(PACKAGE.rglob("*.py"))


def _settings(path: Path) -> Any:
    """Return what a file of envs/ says, without its comments."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".yaml":
        return yaml.safe_load(text)
    return [word for line in text.splitlines() for word in line.partition("#")[0].split() if word != "\\"]
