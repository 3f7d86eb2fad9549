"""A model as text: each statement's instances and accesses, and the dependences between them."""

from cgra.model.statements import Dependences, Model


def model_text(model: Model, dependences: Dependences) -> str:
    lines = []
    touches = model.touches(list(model.nest.shapes))
    for statement in model.statements:
        instances = model.instances(statement)
        lines.append(f"statement {instances.gist_params(model.known).drop_unused_params()}")
        for touch in sorted(touches, key=lambda touch: touch.number):
            if touch.statement is statement:
                kind = "may " * (not touch.is_certain) + ("write" if touch.writes else "read")
                lines.append(
                    f"  {kind} {touch.elements.gist_domain(instances).drop_unused_params()}"
                )
    for (source, sink), pairs in dependences.items():
        ends = (model.instances(model.statement(name)) for name in (source, sink))
        pairs = pairs.gist_domain(next(ends)).gist_range(next(ends))
        lines.append(f"dependence {pairs.coalesce().drop_unused_params()}")
    return "\n".join(lines)
