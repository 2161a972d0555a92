"""Lambdas and comprehensions in a formula. Under `eval` they see only globals, and formulaic gives them none."""

import ast
from collections.abc import Container

COMPREHENSION = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def free_names(node: ast.AST) -> list[ast.Name]:
    """The names that a lambda or a comprehension takes from outside itself."""
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    own = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    own |= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    looped_over = set(ast.walk(node.generators[0].iter)) if isinstance(node, COMPREHENSION) else ()
    return [each for each in names if each.id not in own or each in looped_over]


def closed(code: str, known: Container[str]) -> str:
    """The code, with the `known` names passed in to each of its lambdas and comprehensions."""

    class Closing(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if not isinstance(node, ast.Lambda | COMPREHENSION):
                return self.generic_visit(node)
            names = ", ".join(sorted({each.id for each in free_names(node) if each.id in known}))
            return ast.parse(f"(lambda {names}: {ast.unparse(node)})({names})", mode="eval").body

    return ast.unparse(Closing().visit(ast.parse(code, mode="eval"))) if "lambda" in code or "for" in code else code
