"""Finds the places where the order of a set decides what happens."""

import ast
import re

from actant_testing.replay.lint.names import Function, Meaning, Names

_SET_TYPE = re.compile(
    r"(builtins\.(frozen)?set|(typing|collections\.abc)\.(Abstract|Frozen|Mutable)?Set)(\{x?\})?"
)
_SET_METHODS = {"copy", "difference", "intersection", "symmetric_difference", "union"}
_ORDER_BLIND = re.compile(r"builtins\.(all|any|frozenset|len|max|min|set|sorted|sum)")
_ORDER_KEEPING = re.compile(
    r"builtins\.(dict\.fromkeys|enumerate|filter|iter|list|map|tuple|zip)|collections\.deque|itertools\.\w+"
    r"|.*\.(extend|join)"
)


def order_matters(names: Names, node: ast.expr) -> bool:
    """Whether `node` is a set that is taken apart in its own order."""
    return _is_iterated(names, node) and _is_set(names, node, set())


def _is_iterated(names: Names, node: ast.AST) -> bool:
    match parent := names.parent[node]:
        case ast.For():
            return node is parent.iter
        case ast.comprehension():
            return node is parent.iter and not _order_is_dropped(names, names.parent[parent])
        case ast.Starred():
            return not _order_is_dropped(names, names.parent[parent])
        case ast.Assign(targets=[ast.Tuple(elts=[_, _, *_])]):
            return node is parent.value
        case ast.Attribute(attr="pop") | ast.YieldFrom():
            return True
        case ast.Call() if node in parent.args and _ORDER_KEEPING.fullmatch(names.dotted(parent.func)):
            return not _order_is_dropped(names, parent)
    return False


def _order_is_dropped(names: Names, result: ast.AST) -> bool:
    user = names.parent[result]
    return isinstance(result, ast.Set | ast.SetComp) or (
        isinstance(user, ast.Call) and bool(_ORDER_BLIND.fullmatch(names.dotted(user.func)))
    )


def _is_set(names: Names, node: Meaning, seen: set[Meaning]) -> bool:
    if node in seen:
        return False
    seen.add(node)
    sources: list[Meaning] = []
    match node:
        case ast.Set() | ast.SetComp():
            return True
        case ast.BinOp(op=ast.BitOr() | ast.BitAnd() | ast.BitXor() | ast.Sub()):
            sources = [node.left, node.right]
            if any(names.dotted(side).endswith((".keys{}", ".items{}")) for side in sources):
                return True
        case ast.Call(func=ast.Attribute(attr=method, value=owner)) if method in _SET_METHODS:
            sources = [owner]
        case ast.Call():
            helpers = (helper for helper in names.meanings(node.func) if isinstance(helper, Function))
            sources = [result for helper in helpers for result in _results(helper)]
        case ast.Await():
            sources = [node.value]
        case ast.IfExp():
            sources = [node.body, node.orelse]
        case ast.Name() | ast.Attribute():
            sources = names.meanings(node)
            # After `ids = sorted(ids)` the name is no longer a set.
            if any(names.dotted(source) == "builtins.sorted{x}" for source in sources):
                return False
    return bool(_SET_TYPE.fullmatch(names.dotted(node))) or any(_is_set(names, s, seen) for s in sources)


def _results(helper: Function) -> list[ast.expr]:
    if helper.returns:
        return [helper.returns]
    return [node.value for node in ast.walk(helper) if isinstance(node, ast.Return) and node.value]
