"""Prints a member function: its head, its local variables and its statements."""

from __future__ import annotations

from gpuqueue.units.translate.cpp.expressions import is_in_locals, type_name
from gpuqueue.units.translate.cpp.statements import StatementPrinter
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Var

PARAMETERS = "const Args& args, Item& item"


class FunctionPrinter(StatementPrinter):
    """Adds declarations and the heads of functions."""

    def declare(self, variables: list[Var], indent: str) -> None:
        names: dict[str, list[str]] = {}
        for var in variables:
            names.setdefault(type_name(var.type), []).append(self.text.name(var))
        for kind, group in names.items():
            size = 1 if kind.endswith("*") else 10
            self.lines += [
                f"{indent}{kind} {', '.join(group[at : at + size])};" for at in range(0, len(group), size)
            ]

    def one_line(self, head: str, line: str, type_parameter: str = "") -> None:
        template = type_parameter and f"template <class {type_parameter}> "
        self.lines += ["", f"  {template}GPUQUEUE_FN {head} {{", f"    {line}", "  }"]

    def function(self, head: str, body: list[ir.Statement], members: int | None, last_line: str = "") -> None:
        """A function that has no `members` is static."""
        self.lines += ["", f"  {'static ' if members is None else ''}GPUQUEUE_FN {head} {{"]
        # Locals are declared first, since a jump may not pass a declaration.
        used = self._unit.variables.among((ir.read(body) | ir.written(body)) & ~(members or 0))
        self.declare([var for var in used if not is_in_locals(var)], "    ")
        if any(isinstance(statement, ir.Draw) for statement in ir.walk(body)):
            self.lines.append("    Random random(item.index());")
        self.body(body, void=head.startswith("void"))
        self.lines += [f"    {last_line}", "  }"] if last_line else ["  }"]
