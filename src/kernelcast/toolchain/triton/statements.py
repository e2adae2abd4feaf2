"""Cuts a Python module down to the top-level statements that some of its names depend on."""

import ast
import builtins
import copy
import dis
from collections.abc import Iterable, Iterator
from types import CodeType

_COMPOUND = (ast.If, ast.For, ast.While, ast.With, ast.Try)
_BODIES = ("body", "orelse", "finalbody")
_MUTATORS = ("append", "extend", "insert", "update", "add", "setdefault", "remove", "sort")


def needed_statements(module: ast.Module, names: Iterable[str]) -> list[ast.stmt]:
    """What binds or fills `names`, and in turn all that those statements read."""
    needed, size = set(names), -1
    kept: list[ast.stmt] = []
    while size != len(needed):
        size, kept = len(needed), _kept(module.body, needed)
        needed |= names_read(kept)
    bound = {name for s in kept for node in _top_level(s) for name in _written(node)}
    if needed - bound - set(dir(builtins)):
        return [*filter(_is_star_import, module.body), *kept]
    return kept


def names_read(statements: list[ast.stmt]) -> set[str]:
    """The globals that they read. A local variable of the same name as one does not count."""
    code = compile(ast.Module(statements, []), "", "exec", dont_inherit=True)
    return set(_globals_read(code))


def _globals_read(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _kept(statements: list[ast.stmt], needed: set[str]) -> list[ast.stmt]:
    kept: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            continue
        if isinstance(statement, _COMPOUND):
            kept += _kept_compound(statement, needed)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                if _bound_by(alias) in needed or getattr(statement, "module", "") == "__future__":
                    single = copy.copy(statement)
                    single.names = [alias]
                    kept.append(single)
        elif needed.intersection(_written(statement)):
            kept.append(_without_annotations(statement))
    return kept


def _kept_compound(statement: ast.stmt, needed: set[str]) -> list[ast.stmt]:
    own = copy.copy(statement)
    handlers = [copy.copy(handler) for handler in getattr(statement, "handlers", ())]
    vars(own)["handlers"] = handlers
    useful = False
    for holder in (own, *handlers):
        for part in _BODIES:
            if original := getattr(holder, part, None):
                body = _kept(original, needed)
                useful |= bool(body)
                jumps = [s for s in original if isinstance(s, ast.Break | ast.Continue)]
                setattr(holder, part, body + jumps or [ast.copy_location(ast.Pass(), statement)])
    if isinstance(statement, ast.For | ast.While):
        return [statement] if useful and _jumps(statement) else [own] * useful
    return [own] * useful


def _jumps(loop: ast.stmt) -> bool:
    """A loop that leaves early is kept whole, since its conditions decide what it builds."""
    return any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(loop))


def _top_level(statement: ast.AST) -> Iterator[ast.AST]:
    yield statement
    if isinstance(statement, (*_COMPOUND, ast.ExceptHandler)):
        for child in ast.iter_child_nodes(statement):
            yield from _top_level(child)


def _written(node: ast.AST) -> Iterator[str]:
    """The names that a simple statement binds, or whose list or dictionary it changes."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            yield from map(_bound_by, aliases)
        case ast.Assign(targets=parts) | ast.Tuple(elts=parts) | ast.List(elts=parts):
            for part in parts:
                yield from _written(part)
        case ast.AnnAssign(target=part) | ast.AugAssign(target=part) | ast.For(target=part):
            yield from _written(part)
        case ast.Subscript(value=part) | ast.Attribute(value=part) | ast.Starred(value=part):
            yield from _written(part)
        case ast.Expr(ast.Call(ast.Attribute(value=part, attr=method))) if method in _MUTATORS:
            yield from _written(part)
        case ast.Name(id=name):
            yield name


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _is_star_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"


def _without_annotations(statement: ast.stmt) -> ast.stmt:
    """A plain helper runs without the packages that only its annotations name."""
    if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
        return statement
    if any("constexpr" in ast.unparse(a) for a in ast.walk(statement.args) if type(a) is ast.arg):
        return statement  # it is passed to triton.jit later
    bare = copy.deepcopy(statement)
    bare.returns = None
    for node in ast.walk(bare.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return bare
