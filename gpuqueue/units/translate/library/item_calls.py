"""gpuqueue's own functions: index, random, normal and spawn."""

from __future__ import annotations

from gpuqueue.core.limits import MAX_ITEMS
from gpuqueue.core.types import Role
from gpuqueue.units.signature import NUMBER_TYPES, number_type
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder, Names
from gpuqueue.units.translate.builder.conversions import hand_over
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Value
from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.number_types import INT, Type, type_of

PYTHON_FLOAT = Static(float)


def named_type(dtype: Value) -> Type:
    found = number_type(dtype.object) if isinstance(dtype, Static) else None
    if found is None:
        raise RefusalError(f"{values.describe(dtype)} is not a dtype that a unit can use; use {NUMBER_TYPES}")
    return type_of(*found)


def field_names(b: Builder) -> tuple[Names, dict[str, str]]:
    """The C++ name of each parameter, in `Args` and in `Child`."""
    names = Names()
    return names, {parameter.name: names.new(parameter.name) for parameter in b.parameters}


def index(b: Builder) -> Scalar:
    return values.expression(INT, "item.index()", known=Bounds(0, MAX_ITEMS))._replace(simple=True)


def random_state(b: Builder) -> ir.Var:
    return b.singleton("random state", "RandomState", "draws")


def random_key(b: Builder) -> ir.Var:
    return b.singleton("random key", "u64", "key")


def children(b: Builder) -> ir.Var:
    return b.singleton("children", "u64", "children")


def draw(method: str, b: Builder, dtype: Value = PYTHON_FLOAT) -> Scalar:
    type = named_type(dtype)
    if type.kind != "f":
        raise RefusalError(f"random numbers cannot be {type}; use float, np.float64 or np.float32")
    b.unsettled |= not b.knowledge.draws
    b.knowledge.draws = True
    state, result = random_state(b), b.var(type.cpp)
    key, key_bit = (random_key(b).name, random_key(b).bit) if b.knowledge.spawns else ("item.seed", 0)
    code = f"{result.name} = random.{method}<{type.cpp}>({state.name}, {key})"
    b.emit(ir.Effect(code, result.bit | state.bit, draws=True, reads=state.bit | key_bit))
    return Scalar(type, result.name, type.cpp, bounds.of_type(type), result.bit, simple=True)


def spawn(b: Builder, /, **arguments: Value) -> Static:
    knowledge = b.knowledge
    scalars = {parameter.name: parameter for parameter in b.parameters if parameter.role is Role.SCALAR}
    for name in arguments:
        if name not in scalars:
            raise RefusalError(
                f"spawn cannot set {name!r}; it sets the unit's number parameters, {list(scalars)}"
            )
    if not (knowledge.spawns and knowledge.spawned >= arguments.keys()):
        knowledge.spawns = b.unsettled = True
        knowledge.spawned |= arguments.keys()
    fields, reads = [], 0
    for name, inherited in b.inherited.items():
        value = b.keep(hand_over(b, arguments.get(name, inherited), inherited.type, f"parameter {name!r}"))
        fields.append(value.code_as(inherited.type.cpp))
        reads |= value.reads
    if knowledge.draws:
        key, count = random_key(b), children(b)
        fields.append(f"child_key({key.name}, item.index(), {count.name})")
        reads |= key.bit | count.bit
    b.emit(ir.Spawn(f"Child{{{', '.join(fields)}}}", reads=reads))
    if knowledge.draws:
        b.emit(ir.Assign(count, f"{count.name} + 1", reads=count.bit))
    return Static(None)
