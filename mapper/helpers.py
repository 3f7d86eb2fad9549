"""Nodes that the mapper adds to a graph."""

from cgra.arch.fabric import Fabric
from cgra.arch.ops import OPS
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Constant, Graph, Operand, Parameter, Use
from cgra.mapper.mapping import Helper


def validate(graph: Graph, fabric: Fabric) -> None:
    """Raises MappingError for a graph that no context words can express."""
    machine, numbers = fabric.machine, range(len(graph.nodes))
    limit = 1 << machine.pe.immediate_bits - 1
    for number, node in enumerate(graph.nodes):
        name, init = graph.describe(number), node.init
        if node.op not in OPS:
            raise MappingError(f"{name}: there is no such operation")
        if len(node.operands) != OPS[node.op].arity:
            raise MappingError(
                f"{name} takes {OPS[node.op].arity} operands, not {len(node.operands)}"
            )
        if init and not (
            0 <= init.operand < len(node.operands) < 3
            and 1 <= init.depth <= machine.controller.loop_levels
        ):
            raise MappingError(f"{name} cannot take that initial value")
        for value in (*node.inputs, Constant(node.immediate)):
            if isinstance(value, Constant) and not -limit <= value.value < limit:
                raise MappingError(
                    f"{name}: {value.value} does not fit an immediate of "
                    f"{machine.pe.immediate_bits} bits; make it a parameter"
                )
            if isinstance(value, Use) and not (
                value.node in numbers
                and value.distance >= 0
                and (source := OPS.get(graph.nodes[value.node].op))
                and source.has_result
            ):
                raise MappingError(f"{name} uses node {value.node}, which gives it no result")
    for order in graph.orders:
        if order.before not in numbers or order.after not in numbers or order.distance < 0:
            raise MappingError(f"{order} does not join two nodes of {graph.name}")


def needed_moves(graph: Graph, fabric: Fabric) -> tuple[Helper, ...]:
    """A `mov` for each constant or parameter that its user has no room for."""
    helpers = []
    for number, node in enumerate(graph.nodes):
        op = OPS[node.op]
        positions: dict[Operand, list[int]] = {}
        for position, value in enumerate(node.inputs):
            if value not in (Constant(0), Constant(1)):
                positions.setdefault(value, []).append(position)
        machine = fabric.machine
        registers = machine.memory_units.registers if op.is_memory else machine.pe.registers
        constants = [value for value in positions if isinstance(value, Constant)]
        parameters = [value for value in positions if isinstance(value, Parameter)]
        room = min(machine.pe.read_ports, registers, machine.pe.registers)
        for value in (*constants[0 if op.reads_loop_state else 1 :], *parameters[room:]):
            helpers.append(Helper(value, tuple((number, at) for at in positions[value])))
    return tuple(helpers)
