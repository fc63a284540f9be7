"""Every file that registers rules with an operation of `builder/dispatch.py`, in the order that decides ties.

Of two rules for the same operands, the earlier file's wins. Of two that are marked `first`, the later's.
"""

from gpuqueue.units.translate.library import (
    hypot_limits,
    list_methods,
    lists,
    mixed_numbers,
    ranges,
    table_rows,
    tally_extremes,
)
from gpuqueue.units.translate.syntax import (
    array_calls,
    array_operations,
    changing_objects,
    complex_calls,
    complex_operators,
    constructors,
    decorated,
    list_changes,
    list_syntax,
    members,
    messages,
    mixed_rules,
    number_subscripts,
    settings,
    special_methods,
    type_errors,
    vectorized,
)
from gpuqueue.units.translate.syntax.dicts import methods as dict_methods
from gpuqueue.units.translate.syntax.dicts import operations as dict_operations

FILES = (
    mixed_numbers,
    tally_extremes,
    lists,
    ranges,
    table_rows,
    array_calls,
    hypot_limits,
    complex_operators,
    complex_calls,
    number_subscripts,
    members,
    array_operations,
    changing_objects,
    constructors,
    decorated,
    list_methods,
    mixed_rules,
    list_changes,
    list_syntax,
    messages,
    special_methods,
    settings,
    vectorized,
    dict_methods,
    dict_operations,  # after mixed_rules, which would make every key an index
    type_errors,  # last, since it is for what no other rule takes
)
