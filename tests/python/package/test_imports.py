import ast
import graphlib

from support import ROOT

SOURCES = ROOT / "python"


def imported_names(file):
    """Also inside functions, under TYPE_CHECKING and through import_module."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from ((f"{node.module}.{alias.name}", node.module) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from ((name.value, None) for name in node.args if isinstance(name, ast.Constant))


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(file.relative_to(SOURCES).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (SOURCES / "pinfeed").rglob("*.py*")
        if file.suffix in (".py", ".pyi")
    }
    graph = {
        module: {name if name in files else parent for name, parent in imported_names(file)}
        for module, file in files.items()
    }
    assert {"pinfeed._core", "pinfeed.loader.native_loader"} <= graph["pinfeed"]
    graphlib.TopologicalSorter(graph).prepare()
