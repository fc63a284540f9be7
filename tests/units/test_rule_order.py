"""Which of the translator's rules wins does not hang on the order of imports."""

import subprocess
import sys
from pathlib import Path

import pytest

from gpuqueue.units import translate
from gpuqueue.units.translate.library import calls
from gpuqueue.units.translate.syntax import rule_order

# The package's own __init__ is passed over, since it would import every rule in the usual order.
_PRINT_RULES = """
import importlib, importlib.util, sys
sys.modules["gpuqueue"] = importlib.util.module_from_spec(importlib.util.find_spec("gpuqueue"))
for name in sys.argv[1:]:
    importlib.import_module(name)
from gpuqueue.units.translate import pipeline
from gpuqueue.units.translate.builder import dispatch
for operation in dispatch._OPERATIONS:
    rules = [(rule.function.__module__, rule.function.__code__.co_firstlineno) for rule in operation._rules]
    print(operation.__module__, operation.__name__, rules)
"""


def rules_after_importing(files):
    command = [sys.executable, "-c", _PRINT_RULES, *(file.__name__ for file in files)]
    return sorted(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines())


def test_the_order_of_imports_does_not_change_the_order_of_rules():
    rules = rules_after_importing(rule_order.FILES)
    assert rules and rules == rules_after_importing(reversed(rule_order.FILES))


def test_every_file_that_registers_a_rule_has_a_place():
    files = Path(translate.__file__).parent.rglob("*.py")
    registering = {path for path in files if ".register(" in path.read_text() and path.stem != "dispatch"}
    assert registering == {Path(file.__file__) for file in rule_order.FILES}


def test_a_function_cannot_be_given_a_second_rule():
    with pytest.raises(ValueError, match="have a rule already"):
        calls.add_rules({len: print})
