"""Annealing a mapping so that its contexts store in fewer bits, at the same II and stages.

The first pass moves operations and routes, in `kernels.resemble`. What is left to choose is local
to each tile: ports, registers and the order of operands. The second pass anneals those with
simanneal, one tile at a time, against the exact bits of its filled words.
"""

import random
from dataclasses import replace

import numpy as np
from simanneal import Annealer

from cgra.arch import context
from cgra.arch.context import bits_for
from cgra.arch.encoding import encode_configuration
from cgra.arch.fabric import Fabric
from cgra.arch.ops import OPS
from cgra.mapper.check import check
from cgra.mapper.configure import Draft, configure, constant_source, draft_words
from cgra.mapper.fill import word_table
from cgra.mapper.graph import Graph, Parameter, Use
from cgra.mapper.kernels import resemble, state
from cgra.mapper.kernels.state import NONE, Records
from cgra.mapper.kernels.words import FREE, STAY, Naming, Words, price_names, rename
from cgra.mapper.mapping import Mapping, Step, with_helpers
from cgra.mapper.registers import Wait, register_name, waits_by_tile
from cgra.mapper.routing import FORBIDDEN, Router
from cgra.mapper.tables import Problem, build_problem, placed_state, records

FULL_EFFORT_II = 6
MOVES_FOR_A_NODE = 500
RENAMINGS_FOR_A_CHOICE = 40
TEMPERATURES = np.geomspace(9, 1, 24)  # in bits
# What a step comes to in bits, beyond the fields that the first pass prices exactly.
STEP_BITS = {state.LINK: 0.5, state.READ: 4.0, state.WRITE: 11.0, state.HOLD: 0.4}


def anneal(
    graph: Graph, mapping: Mapping, fabric: Fabric, seed: int = 0, effort: float = 1.0
) -> Mapping:
    """A checked mapping that stores in no more bits. Memory accesses keep their times relative to
    each other, so bank conflicts stay as they are."""
    if mapping.ii == 1 or not graph.nodes:
        return mapping
    # Few contexts have little to gain.
    effort *= min(mapping.ii / FULL_EFFORT_II, 1) ** 2

    def stored_bits(candidate: Mapping) -> int:
        return len(encode_configuration(configure(graph, candidate, fabric), fabric))

    filled = replace(mapping, filled=True)
    moved = _rearrange(graph, filled, fabric, abs(seed), effort) or filled
    renamed = _rename(graph, min(moved, filled, key=stored_bits), fabric, abs(seed), effort)
    check(graph, renamed, fabric)
    return min(renamed, mapping, key=stored_bits)


def stored_widths(drafts: dict[int, Draft], tile: int) -> dict[str, int]:
    """The encoding narrows these fields to what a configuration uses."""
    words = [word for draft in drafts.values() for word in draft.words]
    return drafts[tile].layout.widths | {
        "op": bits_for(len({0, *(word.get("op", 0) for word in words)})),
        "stage": max(word.get("stage", 0) for word in words).bit_length(),
        "imm": max(abs(word.get("imm", 0)) for word in words).bit_length() + 1,
    }


def _rearrange(
    graph: Graph, mapping: Mapping, fabric: Fabric, seed: int, effort: float
) -> Mapping | None:
    """None in the rare case that the registers then do not pack."""
    problem = build_problem(with_helpers(graph, mapping.helpers), fabric)
    s = placed_state(problem, mapping.ii, mapping.tiles, mapping.times, seed)
    router = Router(problem, s, mapping.bounds)
    router.adopt(mapping)
    routes, knobs = router.routes, s.knobs
    knobs["clash_price"] = routes.router["pressure"] = FORBIDDEN
    knobs["start"], knobs["finish"] = 0, mapping.stages * mapping.ii - 1
    knobs["bank_price"], knobs["reach"] = 1.0, 16
    # Routes should vary from try to try, and see that a register costs more bits than a link.
    routes.router["noise"] = 0.7
    router.plane(state.WRITE_PORTS)["base"] = 1.2
    drafts = draft_words(graph, mapping, fabric)
    likeness = _likeness(problem, mapping, stored_widths(drafts, min(drafts)))
    resemble.want_all(s, routes, likeness)
    moves = int(effort * MOVES_FOR_A_NODE * len(s.nodes) / len(TEMPERATURES)) + 1
    for temperature in TEMPERATURES:
        knobs["temperature"] = temperature
        resemble.resemble(s, routes, likeness, moves)
    result = router.read_out() or router.run(effort, may_move=False)
    commuted = tuple(np.flatnonzero(likeness.looks["commuted"]).tolist())
    return result and replace(
        result, optimal=mapping.optimal, helpers=mapping.helpers, commuted=commuted, filled=True
    )


def _likeness(problem: Problem, mapping: Mapping, widths: dict[str, int]) -> resemble.Likeness:
    nodes, tiles = problem.graph.nodes, problem.geometry.tiles
    looks = records(len(nodes), resemble.LOOK)
    looks["immediate"] = looks["sources"] = FREE
    looks["commuted"][list(mapping.commuted)] = True
    operands = np.zeros(len(problem.arcs), np.int32)
    arcs = {
        (Use(a.source, a.distance), a.target): n for n, a in enumerate(problem.arcs) if a.routed
    }
    for number, (node, look) in enumerate(zip(nodes, looks, strict=True)):
        op = OPS[node.op]
        look["op"], look["commutes"], look["pinned"] = op.code, op.commutes, op.is_memory
        for position, value in enumerate(node.inputs):
            operand = position if position < len(node.operands) else 2
            if isinstance(value, Use):
                operands[arcs[value, number]] |= 1 << operand
            elif isinstance(value, Parameter):
                look["sources"][operand] = resemble.FROM_REGISTER
            else:
                look["sources"][operand] = constant_source(value)
                if constant_source(value) == context.IMMEDIATE:
                    look["immediate"] = value.value

    count = resemble.CHANNELS + int((tiles["end_channel"] - tiles["first_channel"]).max())
    columns = records(len(tiles) * count, resemble.COLUMN).reshape(len(tiles), count)
    columns["bits"] = widths["a"]
    columns["bits"][:, resemble.OP] = widths["op"]
    columns["bits"][:, resemble.IMMEDIATE] = widths["imm"]
    flat = np.array([STEP_BITS.get(kind, 0.0) for kind in range(max(STEP_BITS) + 1)])
    if problem.fabric.machine.links.tracks > 1:
        flat[state.LINK] += widths["a"]
    wanted = np.full((len(tiles), count, mapping.ii), FREE, np.int32)
    return resemble.Likeness(looks, operands, wanted, columns, flat)


class _Renamer(Annealer):  # type: ignore[misc]
    Tmax, Tmin, updates = 4.0, 0.7, 0

    def __init__(self, words: Words, naming: Naming, names: Records, steps: int) -> None:
        # The base class's constructor would take over SIGINT.
        self.words, self.naming, self.state, self.steps = words, naming, names, steps

    def copy_state(self, names: Records) -> Records:
        return names.copy()

    def energy(self) -> int:
        self.state[-1] = price_names(self.words, self.naming, self.state)
        return int(self.state[-1])

    def move(self) -> int:
        return rename(self.words, self.naming, self.state)


def _rename(graph: Graph, mapping: Mapping, fabric: Fabric, seed: int, effort: float) -> Mapping:
    nodes = with_helpers(graph, mapping.helpers).nodes
    drafts, waits = draft_words(graph, mapping, fabric), waits_by_tile(mapping.routes)
    routes = [list(route) for route in mapping.routes]
    feeds = [list(own) for own in mapping.feeds]
    commuted, ii = set(mapping.commuted), mapping.ii
    widths = stored_widths(drafts, min(drafts))
    narrowed = {name: widths[name] for name in ("op", "stage", "imm")}
    issuing: dict[int, list[int]] = {}
    for number, tile in enumerate(mapping.tiles):
        issuing.setdefault(tile, []).append(number)

    for tile, draft in drafts.items():
        own_waits, own_nodes = waits.get(tile, []), issuing.get(tile, [])
        rotating = mapping.rotating.get(tile, 0)
        words = word_table(draft.words, draft.layout, draft.layout.widths | narrowed, fabric, tile)
        shape = words.shape
        shape["rotating"], shape["random"] = rotating, seed + tile
        shape["available"] = fabric.tiles[tile].registers - len(mapping.parameters.get(tile, ()))
        slots = [mapping.times[n] % ii for n in own_nodes if OPS[nodes[n].op].commutes]
        naming = _naming(words, draft, own_waits, slots)
        homes = [wait.home(ii, rotating) for wait in own_waits]
        fields = len(draft.layout.fields)
        names = np.array([*range(fields)] * ii + homes + [0], np.int32)
        choices = len(slots) + sum(len(wait.steps) for wait in own_waits)
        steps = int(effort * RENAMINGS_FOR_A_CHOICE * choices) + 1
        names = _run(_Renamer(words, naming, names, steps), seed + tile)

        moved = names[: ii * fields].reshape(ii, fields).tolist()
        for wait, home in zip(own_waits, names[ii * fields : -1].tolist(), strict=True):
            for at, step in wait.steps.items():
                first, stride = _port_columns(words, step)
                port = (moved[step.cycle % ii][first + stride * step.port] - first) // stride
                register = register_name(home, step.cycle, ii, rotating)
                routes[wait.net][at] = step._replace(port=port, register=register)
        for number in own_nodes:
            columns, read = moved[mapping.times[number] % ii], int(shape["read"])
            if columns[shape["a"]] != shape["a"]:
                commuted ^= {number}
            for position, value in enumerate(nodes[number].inputs):
                if isinstance(value, Parameter):
                    feeds[number][position] = columns[read + feeds[number][position]] - read
    return replace(
        mapping,
        routes=tuple(map(tuple, routes)),
        feeds=tuple(map(tuple, feeds)),
        commuted=tuple(sorted(commuted)),
    )


def _run(renamer: _Renamer, seed: int) -> Records:
    """simanneal draws from the global generator, which belongs to the caller."""
    callers = random.getstate()
    random.seed(seed)
    try:
        return renamer.anneal()[0]
    finally:
        random.setstate(callers)


def _port_columns(words: Words, step: Step) -> tuple[int, int]:
    """The column that names the register of port 0 of the step's kind, and the next port's gap."""
    if step.kind == "read":
        return int(words.shape["read"]), 1
    return int(words.shape["write"]) + 1, 2


def _naming(words: Words, draft: Draft, waits: list[Wait], commuting_slots: list[int]) -> Naming:
    ii, layout = len(draft.words), draft.layout
    stay, period = np.full_like(words.table, NONE), np.zeros_like(words.table)
    for number, wait in enumerate(waits):
        for step in wait.steps.values():
            first, stride = _port_columns(words, step)
            cell = step.cycle % ii, first + stride * step.port
            stay[cell], period[cell] = number, step.cycle // ii
    first_port = [
        layout.operand_ports if name in context.OPERANDS
        else layout.switch_ports if name.startswith(("out", "write"))
        else -FREE
        for name in layout.fields
    ]  # fmt: skip
    return Naming(
        routed=words.table.copy(),
        stay=stay,
        period=period,
        first_port=np.array(first_port, np.int32),
        commutes=np.isin(np.arange(ii), commuting_slots),
        stays=np.array([wait.stay for wait in waits], STAY),
    )
