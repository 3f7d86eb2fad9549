"""One function, through all its stages."""

import re
from dataclasses import replace
from functools import partial

from cgra.csource import integers, types
from cgra.csource.body import Body, has_effect, incoming, refusing, source_stem
from cgra.csource.counters import with_counters
from cgra.csource.exceptions import without_exceptions
from cgra.csource.expressions import UNARY, Expr, Interval, as_character, assigned
from cgra.csource.facts import predicate_of, with_known_signs
from cgra.csource.folding import folded_values
from cgra.csource.graph import Graph, Node
from cgra.csource.guesses import DECISIVE, Guesses
from cgra.csource.induction import step_of, with_one_counter_a_loop
from cgra.csource.intrinsics import LAST_PARAMETER
from cgra.csource.jumps import structured
from cgra.csource.lanes import in_scalars
from cgra.csource.nesting import nested
from cgra.csource.poison import trusted_values
from cgra.csource.printing import Printer, Variable, wrapped
from cgra.csource.ranges import phi_ranges
from cgra.csource.spelling import identifier
from cgra.csource.statements import Assign, Line, Simple, marker, own_text, walk
from cgra.csource.storage import Storage, blank_storage
from cgra.csource.strings import spell_out_strings
from cgra.csource.switches import with_switches
from cgra.csource.types import CHAR, CType, pointer
from cgra.csource.unit import PART, Signature, Unit
from cgra.csource.values import Values
from cgra.csource.webs import shared_variables
from cgra.llvm.module import Instruction
from cgra.llvm.types import IrType
from cgra.llvm.whole import Symbol
from cgra.nest.tree import Unsupported


class Function:
    def __init__(self, unit: Unit, symbol: Symbol) -> None:
        assert symbol.read_blocks is not None and symbol.prototype is not None
        self.unit, self.symbol, self.prototype = unit, symbol, symbol.prototype
        blocks = {label: block.instructions for label, block in symbol.read_blocks().items()}
        body = without_exceptions(Body(symbol, blocks))
        body = in_scalars(body, partial(unit.block_number, symbol.name))
        spell_out_strings(body, unit.module)
        body, self.counters = with_counters(with_one_counter_a_loop(with_switches(body)))
        self.body = with_known_signs(body)
        self.folded = folded_values(self.body)
        self.trusted = trusted_values(self.body, self.folded)
        self.guesses = Guesses(self.body, self.trusted)
        # After a longjmp, a variable that has changed since the setjmp has no known value.
        callees = (unit.module.symbols.get(f"@{x.callee}") for x in self.body.instructions)
        can_return_twice = any(callee and "returns_twice" in callee.words for callee in callees)
        self.webs = {} if can_return_twice else shared_variables(self.body, self.folded)
        for counter in self.counters.values():
            if (sign := predicate_of(counter.test)[0]) in "su":
                self.guesses.leanings[counter.phi.name] += DECISIVE if sign == "s" else -DECISIVE

    def type_of(self, name: str, type_: IrType, value: Expr | None = None) -> CType:
        """For the variable that holds a value."""
        if type_.kind == "ptr":
            accesses = self.guesses.accesses(name)
            element, is_aligned = accesses.commonest() or (None, True)
            if element is None:
                return types.ADDRESS
            target = accesses.held(element)
            return pointer(target if is_aligned else self.unit.unaligned(target))
        leaning = sum(self.guesses.leanings[member] for member in self.webs.get(name, [name]))
        if value and type_.kind == "int" and not leaning:
            leaning = -(value.low >= 0 and value.high >> type_.bits - 1 == 1)
        return self.unit.value_type(type_, leaning >= 0)

    def signature(self) -> Signature:
        parameters = []
        for passed in self.prototype.parameters:
            own = self.type_of(passed.name, passed.type)
            is_pointer = passed.type.kind == "ptr" and not passed.copied
            parameters.append(own if is_pointer else self.unit.passed_type(passed, own.signed))
        result = self.unit.passed_type(self.prototype.result)
        if self.symbol.name == "@main":
            usual = (types.INT, pointer(pointer(CHAR)), pointer(pointer(CHAR)))
            pairs = zip(parameters, usual, strict=False)
            parameters[:3] = [b if (a.kind, a.bits) == (b.kind, b.bits) else a for a, b in pairs]
        if self.prototype.is_variadic and not parameters:
            raise Unsupported("C needs a parameter before the variable arguments")
        return Signature(result, tuple(parameters), self.prototype.is_variadic)

    def text(self, prefix: str) -> str:
        return _Writer(self).text(prefix)


class _Writer:
    def __init__(self, function: Function) -> None:
        self.function, self.unit, self.body = function, function.unit, function.body
        self.signature = self.unit.signatures[function.symbol.name]
        folded = {name: self.body.definitions[name] for name in function.folded}
        is_signed = function.guesses.is_signed
        self.values = Values(self.unit, function.symbol, folded, function.trusted, is_signed)
        self.variables: dict[str, Variable] = {}  # by marker
        self.homes: dict[str, Expr] = {}  # by the name of a value
        self.locals: list[tuple[str, Storage, int]] = []
        self.ranges: dict[str, Interval] = {}
        self.entered: dict[str, str] = {}

    def text(self, prefix: str) -> str:
        parameters = self._parameters()
        nodes = {label: self._node(label) for label in self.body.flow.order}
        for label in self.body.flow.order:
            self._add_copies(label, nodes)
        graph = Graph(nodes)
        graph.simplify()
        # A jump into the middle of a cycle may come back to a scope that it has left.
        unscoped = set() if self.body.flow.is_reducible else graph.shared_variables()
        statements = structured(nested(graph), self.entered)
        texts = [*map(own_text, walk(statements)), *(x.type.name for x in self.variables.values())]
        texts += (kept.element.name for _, kept, _ in self.locals)
        words = re.findall(r'"(?:\\.|[^"\\])*"|\w+', " ".join(texts))
        printer = Printer(self.variables, set(words))
        names = tuple(map(printer.name, parameters))
        header = self.signature.declare(self.unit.names[self.function.symbol.name], names)
        lines = [*wrapped(f"{prefix}{header} {{", " " * 8)]
        lines += (f"    {kept.declare(printer.name(x), align)};" for x, kept, align in self.locals)
        lines += printer.body(statements, unscoped)
        return "\n".join([*lines, "}"]).replace(LAST_PARAMETER, names[-1] if names else "")

    def _new(self, type_: CType, stem: str) -> Expr:
        text, stem = marker(len(self.variables)), stem and identifier(stem).replace(PART, "_")
        self.variables[text] = Variable(type_, stem)
        return Expr(text, type_)

    def _home(self, name: str, type_: CType) -> Expr:
        """The variable of a value. The first of those that share it chooses the type."""
        if name not in self.homes:
            web = self.function.webs.get(name, [name])
            sources = [self.body.definitions[member] for member in web]
            phis, loads = ([x for x in sources if x.op == op] for op in ("phi", "load"))
            counts = any(step_of(self.body, phi, x) for phi in phis for x in phi.operands)
            # clang names the address of a field, and not what is loaded from it.
            addresses = (self.body.definition(x.operands[0], "getelementptr") for x in loads)
            fields = [address.name for address in addresses if address]
            unnamed = "p" if type_.kind == "pointer" else "" if counts else "v"
            stem = source_stem([name, *web, *fields]) or unnamed
            self.homes.update(dict.fromkeys(web, self._new(type_, stem)))
        return self.homes[name]

    def _know(self, name: str, value: Expr) -> None:
        """A pointer that has subscripts elsewhere gets one for its first element too."""
        steps = (user for user, _ in self.body.users.get(name, ()) if user.op == "getelementptr")
        uses = {user.op for step in steps for user, _ in self.body.users[step.name]}
        is_indexed = value.type.kind == "pointer" and not value.op and uses and "phi" not in uses
        self.values.known[name] = replace(value, op="array") if is_indexed else value

    def _parameters(self) -> list[str]:
        markers: list[str] = []
        pairs = zip(self.function.prototype.parameters, self.signature.parameters, strict=True)
        for passed, type_ in pairs:
            stem = source_stem([passed.name], True) or f"arg{len(markers) + 1}"
            home = self._new(type_, stem)
            self.homes.update(dict.fromkeys(self.function.webs.get(passed.name, ()), home))
            value = Storage(type_).address(home.text) if passed.copied else home
            self._know(passed.name, _canonical(value, passed.type))
            markers.append(home.text)
        return markers

    def _node(self, label: str) -> Node:
        *instructions, last = self.body.blocks[label]
        node = Node([], list(last.labels))
        for instruction in instructions:
            if instruction.name not in self.function.folded:
                with refusing(self.function.symbol, instruction):
                    node.lines += self._statement(instruction)
        with refusing(self.function.symbol, last):
            self._end(node, last)
        for header, counter in self.function.counters.items():
            is_shared = counter.following.name in self.function.webs.get(counter.phi.name, ())
            if counter.test.block == label and node.test and is_shared:
                self.entered[header] = node.test.text
        return node

    def _end(self, node: Node, last: Instruction) -> None:
        if last.op == "ret":
            values = (self.values.held(x, self.signature.result).text for x in last.operands)
            node.lines.append(Line(" ".join(["return", *values]), True))
        elif last.op == "unreachable":
            before = self.body.blocks[last.block][-2:-1]
            callee = self.unit.module.symbols.get(f"@{before[0].callee}") if before else None
            is_known = callee and "noreturn" in callee.words and not callee.is_defined
            if node.lines and isinstance(line := node.lines[-1], Line):
                line.is_last = bool(is_known) or line.text == "__builtin_trap()"
                if line.is_last:
                    return
            node.lines.append(Line("__builtin_unreachable()", True))
        elif last.operands:
            node.test, bits = self.values.of(last.operands[0]), last.operands[0].type.bits
            if last.op == "switch":
                signed = bits > 1 and not node.test.fits(*integers.limits(bits, False))
                node.test = integers.view(node.test, bits, signed)
                cases = [integers.view(self.values.of(x), bits, signed) for x in last.operands[1:]]
                pairs = zip(cases, last.labels[1:], strict=True)
                kept = [x for x in pairs if node.test.type.low <= x[0].low <= node.test.type.high]
                node.cases = [as_character(case, node.test) for case, _ in kept]
                node.targets = [last.labels[0], *(target for _, target in kept)]
                if node.test.type == types.BOOL:
                    node.test = Expr(f"(int){node.test.at(UNARY)}", types.INT)

    def _statement(self, instruction: Instruction) -> list[Simple]:
        name, type_ = instruction.name, instruction.type
        if instruction.op == "alloca":
            count = instruction.operands[0].bits or 0 if instruction.operands else 1
            accesses = self.function.guesses.accesses(name)
            kept = blank_storage(self.unit, instruction.element, accesses, count)
            home = self._new(kept.element, source_stem([name]) or "local")
            self.locals.append((home.text, kept, instruction.alignment))
            self.values.known[name] = kept.address(home.text)
            return []
        if instruction.op == "phi":
            counter = self.function.counters.get(instruction.block)
            self.ranges |= phi_ranges(self.body, instruction, counter, self.values)
            if self.ranges.get(name, (0, 0))[0] < 0:
                self.function.guesses.leanings[name] += DECISIVE
            home = self._home(name, self.function.type_of(name, type_))
            known = home.within(*self.ranges[name]) if name in self.ranges else home
            self._know(name, _canonical(known, type_))
            return []
        value = self.values.compute(instruction)
        if has_effect(instruction) and not (name and self.body.users[name]):
            return [Line(f"(void){value.at(UNARY)}" if instruction.op == "load" else value.text)]
        home = self._home(name, self.function.type_of(name, type_, value))
        if type_.kind == "int":
            value = value if type_.bits in types.WIDTHS else integers.view(value, type_.bits, False)
            home = home.within(*self.ranges.get(name, (value.low, value.high)))
        self._know(name, home)
        return [] if value.text == home.text else [Assign(home, assigned(value, home.type))]

    def _add_copies(self, label: str, nodes: dict[str, Node]) -> None:
        phis = self.body.phis(label)
        for source in self.body.flow.predecessors[label] if phis else ():
            with refusing(self.function.symbol, phis[0]):
                pairs = [(self.homes[phi.name], incoming(phi, source)) for phi in phis]
                copies = [Assign(home, self.values.held(x, home.type)) for home, x in pairs]
            lines = self._in_turn([x for x in copies if x.value.text != x.target.text])
            if nodes[source].test is None:
                nodes[source].lines += lines
            elif lines:
                edge = f"{source}>{label}"
                nodes[edge] = Node(lines, [label])
                nodes[source].targets = [edge if x == label else x for x in nodes[source].targets]

    def _in_turn(self, copies: list[Assign]) -> list[Simple]:
        """Copies that are meant to happen at once."""
        lines: list[Simple] = []
        while copies:
            for copy in copies:
                if not any(copy.target.text in x.value.text for x in copies if x is not copy):
                    copies.remove(copy)
                    lines.append(copy)
                    break
            else:
                at = next(at for at, copy in enumerate(copies) if copy.value.op != "spare")
                spare = replace(self._new(copies[at].target.type, "next"), op="spare")
                lines.append(Assign(spare, copies[at].value))
                copies[at] = Assign(copies[at].target, spare)
        return lines


def _canonical(value: Expr, type_: IrType) -> Expr:
    """A variable of an odd width has no bits above it."""
    is_odd = type_.kind == "int" and type_.bits not in types.WIDTHS and value.interval is None
    return value.within(*integers.limits(type_.bits, False)) if is_odd else value
