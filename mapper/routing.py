"""Routing a placed schedule, and reading the result out as a mapping."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cgra.arch.fabric import Fabric
from cgra.mapper.bounds import Bounds
from cgra.mapper.errors import IllegalMapping, MappingError
from cgra.mapper.graph import Graph, Parameter, Use
from cgra.mapper.kernels import paths, state
from cgra.mapper.kernels.route import claim_all, negotiate, reserve_all
from cgra.mapper.kernels.state import HOLD, LINK, NONE, READ, RESULT, WRITE, Routes, State
from cgra.mapper.mapping import PRODUCER, Mapping, Step, with_helpers
from cgra.mapper.registers import allocate, register_name, waits_by_tile
from cgra.mapper.tables import (
    Problem,
    build_problem,
    parameters_of,
    placed_state,
    records,
    spare_times,
)

RESOURCE_NAMES = ("write ports", "read ports", "registers", "switches", "links")
# A move that breaks a rule must never pay.
FORBIDDEN = 1e7
# The first rounds reroute everything, and operations move only once rerouting has had its chance.
WHOLE_ROUNDS, FIXED_ROUNDS = 3, 5
MOVES_FOR_AN_ARC = 2
FIRST_PRESSURE, PRESSURE_GROWTH, MAX_PRESSURE = 0.5, 1.3, 4.0
HISTORY_STEP = 0.3
LABELS_FOR_AN_ARC = 6000
PATIENCE = 150  # rounds without progress, divided by the overuse that is left


class Router:
    """Owns the routes of one placed schedule, whose nodes it may move."""

    def __init__(self, problem: Problem, s: State, bounds: Bounds) -> None:
        self.problem, self.s, self.bounds = problem, s, bounds
        self.ii = int(s.knobs["ii"])
        self.routes = _empty_routes(problem, s)
        self.overuse = 0
        s.arcs["feed"], s.arcs["blame"] = state.UNROUTED, 0
        reserve_all(s, self.routes)

    def run(self, effort: float, may_move: bool = True) -> Mapping | None:
        """Negotiate until nothing is overused, or until that stops getting nearer."""
        s, router = self.s, self.routes.router
        knobs = s.knobs
        clash_price = knobs["clash_price"]
        knobs["clash_price"], knobs["temperature"] = FORBIDDEN, 0.2
        start, finish = s.nodes["time"].min(), s.nodes["time"].max()
        room = (self.problem.fabric.machine.pe.stages - 1) * self.ii - 1 - (finish - start)
        knobs["start"], knobs["finish"] = start - min(room // 2, 3), finish + min(room // 2, 3)
        router["pressure"] = FIRST_PRESSURE
        work_limit = effort**0.5 * LABELS_FOR_AN_ARC * (len(s.arcs) + 50)
        fresh = not router["step_count"]
        best, stale, mapping = 1 << 30, 0, None
        for turn in range(int(1000 * effort) + 30):
            moves = MOVES_FOR_AN_ARC if may_move and turn >= FIXED_ROUNDS else 0
            whole = fresh and turn < WHOLE_ROUNDS
            self.overuse = negotiate(s, self.routes, whole, moves, HISTORY_STEP)
            if not self.overuse and (mapping := self.read_out()):
                break
            router["pressure"] = min(router["pressure"] * PRESSURE_GROWTH, MAX_PRESSURE)
            best, stale = (self.overuse, 0) if self.overuse < best else (best, stale + 1)
            if stale > 4 + effort**0.5 * PATIENCE / (best + 1) or router["work"] > work_limit:
                break
        knobs["clash_price"] = clash_price
        self.overuse = best
        return mapping

    def adopt(self, mapping: Mapping) -> None:
        """Take over the routes of a checked mapping of this placement."""
        s, ii, tiles = self.s, self.ii, len(self.s.tiles)
        latency, exclusive = int(s.knobs["link_latency"]), bool(s.knobs["exclusive"])
        sources, targets = s.channels["source"].tolist(), s.channels["target"].tolist()
        channels = {
            (sources[channel], port): channel
            for channel, ports in enumerate(self.problem.geometry.outputs)
            for port in ports
        }
        rows: list[tuple[int, ...]] = []

        def resource(plane: int, place: int, cycle: int) -> int:
            return (plane * tiles + place) * ii + cycle % ii

        def add(kind: int, parent: int, tile: int, time: int, first: int, **more: int) -> int:
            others = more.get("channel", NONE), more.get("second", NONE), more.get("age", 0)
            rows.append((kind, parent, tile, time, first, *others))
            return len(rows) - 1

        ends: list[dict[int, int]] = []
        for net, route in enumerate(mapping.routes):
            done = mapping.times[net] + int(s.nodes["latency"][net]) - 1
            at = {PRODUCER: add(RESULT, NONE, mapping.tiles[net], done, NONE)}
            stays: dict[int, list[int]] = {}
            for number, (kind, tile, cycle, parent, port, _) in enumerate(route):
                if kind == "link":
                    channel = channels[tile, port]
                    link = resource(state.LINKS, channel, cycle)
                    forwards = exclusive and parent != PRODUCER
                    switch = resource(state.SWITCH, tile, cycle) if forwards else NONE
                    arrival = targets[channel], cycle + latency
                    at[number] = add(
                        LINK, at[parent], *arrival, link, channel=channel, second=switch
                    )
                elif kind == "write":
                    register = resource(state.REGISTERS, tile, cycle + 1)
                    port = resource(state.WRITE_PORTS, tile, cycle)
                    stays[number] = [
                        add(WRITE, at[parent], tile, cycle + 1, register, second=port, age=1)
                    ]
                else:
                    stay, written = stays[parent], route[parent].cycle
                    for time in range(written + len(stay) + 1, cycle + 1):
                        register = resource(state.REGISTERS, tile, time)
                        stay.append(add(HOLD, stay[-1], tile, time, register, age=time - written))
                    port = resource(state.READ_PORTS, tile, cycle)
                    at[number] = add(READ, stay[cycle - written - 1], tile, cycle, port)
            ends.append(at | {PRODUCER: state.SELF})

        fields = ("kind", "parent", "tile", "time", "first", "channel", "second", "age")
        for field, values in zip(fields, zip(*rows, strict=True), strict=True):
            self.routes.steps[field][: len(rows)] = values
        self.routes.router["step_count"] = len(rows)
        for index, arc in enumerate(self.problem.arcs):
            if arc.routed:
                inputs = self.problem.graph.nodes[arc.target].inputs
                feed = mapping.feeds[arc.target][inputs.index(Use(arc.source, arc.distance))]
                s.arcs["feed"][index] = ends[arc.source][feed]
        claim_all(s, self.routes)
        # Stays seldom pack without a register to spare.
        registers = self.plane(state.REGISTERS)
        registers["capacity"] = np.maximum(registers["capacity"] - 1, registers["used"])

    def plane(self, plane: int) -> state.Records:
        size = len(self.s.tiles) * self.ii
        end = None if plane == state.LINKS else (plane + 1) * size
        return self.routes.resources[plane * size : end].reshape(-1, self.ii)

    def scarcest(self) -> str:
        """The kind of resource that was fought over most."""
        fights = [self.plane(plane)["history"].sum() for plane in range(len(RESOURCE_NAMES))]
        return RESOURCE_NAMES[int(np.argmax(fights))]

    def link_history(self) -> state.Records:
        """By channel."""
        return self.plane(state.LINKS)["history"].mean(axis=1)

    def read_out(self) -> Mapping | None:
        """None if some tile's words do not pack into its registers; it then offers one fewer."""
        graph, s, ii = self.problem.graph, self.s, self.ii
        origin = int(s.nodes["time"].min())
        times, tiles = (s.nodes["time"] - origin).tolist(), s.nodes["tile"].tolist()
        ports: Counter[tuple[object, ...]] = Counter()

        def take_port(kind: str, place: int, cycle: int) -> int:
            ports[kind, place, cycle % ii] += 1
            return ports[kind, place, cycle % ii] - 1

        routes: list[list[Step]] = [[] for _ in times]
        numbers = {state.SELF: PRODUCER}
        for net, at, (kind, parent, channel, tile, time) in self._steps():
            route, cycle = routes[net], time - origin
            if kind in (RESULT, HOLD):
                numbers[at] = PRODUCER if kind == RESULT else numbers[parent]
                continue
            if kind == LINK:
                cycle -= int(s.knobs["link_latency"])
                port = self.problem.geometry.outputs[channel][take_port("link", channel, cycle)]
                step = Step(
                    "link", int(s.channels["source"][channel]), cycle, numbers[parent], port
                )
            elif kind == READ:
                step = Step("read", tile, cycle, numbers[parent], take_port("read", tile, cycle))
            else:
                port = take_port("write", tile, cycle - 1)
                step = Step("write", tile, cycle - 1, numbers[parent], port)
            numbers[at] = len(route)
            route.append(step)

        last_step = {
            (Use(arc.source, arc.distance), arc.target): numbers[feed]
            for arc, feed in zip(self.problem.arcs, s.arcs["feed"].tolist(), strict=True)
            if arc.routed
        }
        feeds = []
        held: dict[int, set[int]] = {}
        for number, node in enumerate(graph.nodes):
            tile = tiles[number]
            read = {index: take_port("read", tile, times[number]) for index in parameters_of(node)}
            if read:
                held.setdefault(tile, set()).update(read)
            feeds.append(
                tuple(
                    last_step[use, number] if isinstance(use, Use)
                    else read[use.index] if isinstance(use, Parameter)
                    else 0
                    for use in node.inputs
                )
            )  # fmt: skip
        parameters = {tile: tuple(sorted(held[tile])) for tile in sorted(held)}
        rotating = self._allocate(routes, parameters)
        if rotating is None:
            return None
        return Mapping(
            ii=ii,
            times=tuple(times),
            tiles=tuple(tiles),
            routes=tuple(tuple(route) for route in routes),
            feeds=tuple(feeds),
            rotating=rotating,
            parameters=parameters,
            bounds=self.bounds,
        )

    def _steps(self) -> Iterator[tuple[int, int, tuple[int, ...]]]:
        """The net, number and fields of each step in use, parents first."""
        pool = self.routes.steps[: self.routes.router["step_count"]]
        live = np.flatnonzero(pool["users"])
        fields = pool[live][["kind", "parent", "channel", "tile", "time"]].tolist()
        steps = dict(zip(live.tolist(), fields, strict=True))
        nets: dict[int, int] = {}
        for arc, at in zip(self.problem.arcs, self.s.arcs["feed"].tolist(), strict=True):
            while at > NONE and at not in nets:
                nets[at] = arc.source
                at = steps[at][1]
        return ((nets[at], at, step) for at, step in steps.items())

    def _allocate(
        self, routes: list[list[Step]], parameters: dict[int, tuple[int, ...]]
    ) -> dict[int, int] | None:
        """Write register numbers into the routes. Returns how many rotate in each tile."""
        fabric = self.problem.fabric
        rotating: dict[int, int] = {}
        fits = True
        for tile, waits in sorted(waits_by_tile(routes).items()):
            stays = [wait.stay for wait in waits]
            available = fabric.tiles[tile].registers - len(parameters.get(tile, ()))
            allocation = allocate(stays, self.ii, available, fabric.machine.pe.rotating_registers)
            if allocation is None:
                registers = self.plane(state.REGISTERS)[tile]
                registers["capacity"][np.argmax(registers["used"])] -= 1
                fits = False
                continue
            rotating[tile], homes = allocation
            for (net, steps), home in zip(waits, homes, strict=True):
                for at, step in steps.items():
                    name = register_name(home, step.cycle, self.ii, rotating[tile])
                    routes[net][at] = step._replace(register=name)
        return rotating if fits else None


def route_as_placed(graph: Graph, mapping: Mapping, fabric: Fabric, effort: float) -> Mapping:
    """Give routes to a mapping whose times and tiles are sound, and keep those."""
    problem = build_problem(with_helpers(graph, mapping.helpers), fabric)
    s = placed_state(problem, mapping.ii, mapping.tiles, mapping.times, 0)
    for arc, spare in zip(problem.arcs, spare_times(s).tolist(), strict=True):
        if spare < 0:
            source, target = map(problem.graph.describe, (arc.source, arc.target))
            fault = (
                f"the result of {source} reaches {target} {-spare} cycle{'s' * (spare < -1)} late"
            )
            raise IllegalMapping(graph.name, [fault])
    router = Router(problem, s, mapping.bounds)
    routed = router.run(16 * effort, may_move=False)
    if routed is None:
        raise MappingError(f"{graph.name} as placed needs more {router.scarcest()} than there are")
    return replace(routed, helpers=mapping.helpers, optimal=mapping.optimal, filled=mapping.filled)


def _empty_routes(problem: Problem, s: State) -> Routes:
    pe, ii, tiles = problem.fabric.machine.pe, int(s.knobs["ii"]), len(s.tiles)
    outputs = [len(tile.outputs) for tile in problem.fabric.tiles]
    planes = (
        ([pe.write_ports] * tiles, paths.WRITE_COST),
        ([pe.read_ports] * tiles, paths.READ_COST),
        (s.tiles["registers"], paths.HOLD_COST),
        (outputs, 0.0),
        (s.channels["tracks"], paths.LINK_COST),
    )
    resources = records((4 * tiles + len(s.channels)) * ii, state.RESOURCE)
    resources["capacity"] = np.concatenate([np.repeat(counts, ii) for counts, _ in planes])
    resources["base"] = np.concatenate([np.full(len(counts) * ii, base) for counts, base in planes])

    arcs, times = s.arcs[s.arcs["routed"] != 0], s.nodes["time"]
    spans = times[arcs["target"]] + arcs["carried"] - times[arcs["source"]]
    router = records(1, state.ROUTER)[0]
    router["horizon"] = spans.max(initial=0) + 2 * ii + 8
    router["rotates"], router["detour"] = pe.rotating_registers, 4
    labels = (int(router["horizon"]) + 1) * tiles * 2
    steps = 8 * int(spans.sum() + router["horizon"]) + 64 * len(arcs) + 2 * len(times)
    return Routes(
        router=router,
        resources=resources,
        steps=records(steps, state.STEP),
        labels=records(labels, state.LABEL),
        queue=records(
            labels * (max(len(t.inputs) for t in problem.fabric.tiles) + 2), state.QUEUED
        ),
        ripped=np.zeros(len(s.arcs), np.int32),
        renumbered=np.zeros(steps, np.int32),
        readers=np.zeros_like(s.readers),
    )
