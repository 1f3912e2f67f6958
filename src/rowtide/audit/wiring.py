"""What lies above and below a step of a job."""

from collections.abc import Iterable
from typing import Any

from rowtide.core.plan import Job, Node


def upstream(job: Job, *nodes: Node[Any]) -> list[Node[Any]]:
    wanted = {name for node in nodes for name in node.inputs}
    for operator in reversed(job.operators):
        if operator.id in wanted:
            wanted.update(operator.inputs)
    return [each for each in job.nodes if each.id in wanted]


def downstream(job: Job, nodes: Iterable[Node[Any]]) -> list[Node[Any]]:
    reached, below = {node.id for node in nodes}, []
    for node in job.nodes:
        if reached.intersection(node.inputs):
            reached.add(node.id)
            below.append(node)
    return below
