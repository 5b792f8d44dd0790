"""The answer as text."""

from __future__ import annotations

from collections.abc import Iterator

from . import wording
from .findings import Answer


def render(answer: Answer) -> Iterator[str]:
    if not answer.findings:
        yield wording.nothing_found(answer)
    for number, finding in enumerate(answer.findings, 1):
        yield f"Fault {number} of {len(answer.findings)}: {wording.verdict(finding)}"
        for heading, sentences in wording.details(finding, answer.links):
            for index, sentence in enumerate(sentences):
                yield f"  {'' if index else heading:<10}{sentence}"
        yield ""
    yield from wording.scope(answer)
