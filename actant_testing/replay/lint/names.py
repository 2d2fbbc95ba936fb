"""What the names of one module stand for, as far as its text tells."""

import ast
import builtins
import importlib
from collections import defaultdict
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
# These are imported to see what `import *` brings. The user's own code never runs.
_SAFE_TO_IMPORT = {"asyncio", "datetime", "os", "pathlib", "random", "secrets", "socket", "time", "uuid"}

Meaning = ast.AST | str
"""A definition, a value or an annotation in this module, or the dotted name of something imported."""


class Names:
    def __init__(self, tree: ast.Module) -> None:
        self.parent = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._bound: dict[ast.AST, dict[str, list[Meaning]]] = defaultdict(dict)
        self._starred: list[str] = []
        self._dotted: dict[ast.AST, str] = {}
        for node in self.parent:
            self._bind(node)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def meanings(self, node: ast.AST) -> list[Meaning]:
        """Everything that a name, or an attribute of one of the module's classes, is bound to."""
        if isinstance(node, ast.Attribute):
            owner = self._class_of(node.value, set())
            return self._member(owner, node.attr, set()) if owner else []
        if not isinstance(node, ast.Name):
            return []
        for depth, scope in enumerate(self._scopes(node)):
            if node.id in self._bound[scope] and (depth == 0 or not isinstance(scope, ast.ClassDef)):
                return self._bound[scope][node.id]
        for module in self._starred:
            if hasattr(importlib.import_module(module), node.id):
                return [f"{module}.{node.id}"]
        return [f"builtins.{node.id}"] if hasattr(builtins, node.id) else []

    def dotted(self, node: Meaning) -> str:
        """An expression with its aliases spelt out, such as `datetime.datetime.now`. `?` is unknown."""
        if isinstance(node, str):
            return node
        if node not in self._dotted:
            self._dotted[node] = "?"  # `a = a.b` must not go round for ever
            self._dotted[node] = self._spell(node)
        return self._dotted[node]

    def decorated(self, node: ast.AST, *names: str) -> bool:
        decorators = getattr(node, "decorator_list", ())
        return any(self.dotted(decorator).partition("{")[0] in names for decorator in decorators)

    def _spell(self, node: ast.AST) -> str:
        match node:
            case ast.Call():
                return self.dotted(node.func) + ("{x}" if node.args or node.keywords else "{}")
            case ast.Await() | ast.Subscript():
                return self.dotted(node.value)
            case ast.BinOp(op=ast.Div()):  # Path(...) / "name"
                return self.dotted(node.left)
        spelt = (self.dotted(meaning) for meaning in self.meanings(node))
        unknown = f"{self.dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else "?"
        return next((name for name in spelt if name != "?"), unknown)

    def _scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        return (outer for outer in self.around(node) if isinstance(outer, _SCOPES))

    def _class_of(self, node: Meaning, seen: set[Meaning]) -> ast.ClassDef | None:
        if isinstance(node, str) or node in seen:
            return None
        seen.add(node)
        match node:
            case ast.ClassDef():
                return node
            case ast.Name(id="self" | "cls"):
                return next((outer for outer in self.around(node) if isinstance(outer, ast.ClassDef)), None)
            case ast.Call():
                return self._class_of(node.func, seen)
            case ast.Attribute():
                owner = self._class_of(node.value, seen)
                meanings = self._member(owner, node.attr, set()) if owner else []
            case _:
                meanings = self.meanings(node)
        return next(filter(None, (self._class_of(meaning, seen) for meaning in meanings)), None)

    def _member(self, owner: ast.ClassDef, name: str, seen: set[Meaning]) -> list[Meaning]:
        seen.add(owner)
        bases = filter(None, (self._class_of(base, seen) for base in owner.bases))
        inherited = (meaning for base in bases for meaning in self._member(base, name, seen))
        return self._bound[owner].get(name) or list(inherited)

    def _bind(self, node: ast.AST) -> None:
        match node:
            case ast.Import():
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._add(node, alias.asname or top, alias.name if alias.asname else top)
            case ast.ImportFrom():
                module = "." * node.level + (node.module or "")
                for alias in node.names:
                    self._add(node, alias.asname or alias.name, f"{module}.{alias.name}")
                    if alias.name == "*" and module in _SAFE_TO_IMPORT:
                        self._starred.append(module)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._add(node, node.name, node)
            case ast.arg():
                self._add(node, node.arg, node.annotation)
            case ast.Name(ctx=ast.Store()):
                self._add(node, node.id, *self._assigned(node))
            case ast.Attribute(ctx=ast.Store(), value=ast.Name(id="self")):
                if owner := self._class_of(node.value, set()):
                    self._bound[owner].setdefault(node.attr, []).extend(filter(None, self._assigned(node)))

    def _assigned(self, target: ast.AST) -> list[ast.expr | None]:
        match self.parent[target]:
            case ast.Assign(value=value) | ast.NamedExpr(value=value) | ast.withitem(context_expr=value):
                return [value]
            case ast.AnnAssign() as statement:
                return [statement.value, statement.annotation]
        return []

    def _add(self, place: ast.AST, name: str, *meanings: Meaning | None) -> None:
        self._bound[next(self._scopes(place))].setdefault(name, []).extend(filter(None, meanings))
