"""Reads bindings/c/*.impl, which say what C++ runs for each function. bindings/c/README.md gives their format."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from model import Category, Chapter, Function, Intent, Measure, Parameter
from tables import TableError, for_each_statement, items

RAW = "raw"


@dataclass(frozen=True)
class Argument:
    """What an implementation receives: one or more C parameters, checked and converted."""

    parameters: tuple[Parameter, ...]
    conversion: str

    @property
    def name(self) -> str:
        return self.parameters[0].name

    def expression(self) -> str:
        text = self.conversion
        for number, parameter in enumerate(self.parameters, 1):
            text = text.replace(f'"${number}"', f'"{parameter.name}"').replace(f"${number}", f"c_{parameter.name}")
        return text


@dataclass(frozen=True)
class Implementation:
    statement: str
    chosen: dict[str, str]  # the conversions that replace the default ones, by the name of their first parameter
    route: str
    unlocked: bool = False
    unheld: bool = False
    delegable: bool = False


@dataclass
class Table:
    includes: list[str] = field(default_factory=list)
    conversions: dict[str, str] = field(default_factory=lambda: {RAW: "$1"})
    implementations: dict[str, Implementation] = field(default_factory=dict)
    payloads: dict[str, str] = field(default_factory=dict)
    route: str = ""

    def payload_of(self, function: Function) -> str:
        return self.payloads.get(function.collective or function.small_name, "")

    def implementation_of(self, function: Function) -> Implementation | None:
        return self.implementations.get(function.name) or self.implementations.get(
            function.collective or function.small_name
        )

    def arguments(self, function: Function, implementation: Implementation) -> list[Argument]:
        arguments = []
        rest = function.parameters
        while rest:
            name = implementation.chosen.get(rest[0].name, RAW if implementation.unlocked else "")
            conversion = self.conversions[name] if name else self.default_conversion(rest)
            count = max(map(int, re.findall(r"\$(\d)", conversion)))
            arguments.append(Argument(rest[:count], conversion))
            rest = rest[count:]
        return arguments

    def default_conversion(self, rest: tuple[Parameter, ...]) -> str:
        """For the first of these parameters, and perhaps some after it."""
        parameter, length = rest[0], rest[0].length
        twin = bool(parameter.kind.large_type)
        if parameter.category is Category.BUFFER:
            described = length and [length.of, length.datatype] == [each.name for each in rest[1:3]]
            return self.conversions["data"] if described else "$1"
        if length and parameter.is_array:
            checked = length.measure is Measure.VALUE and not parameter.sentinels
            array = f'checked_array($1, c_{length.of}, "$1")' if checked else "$1"
            return f"Integers({array})" if twin else array
        if parameter.optional or parameter.sentinels:
            return "$1"
        if parameter.intent is Intent.IN:
            return self.conversions.get(parameter.kind.name, "$1")
        if parameter.category in (Category.STRING, Category.POINTER, Category.ATTRIBUTE):
            return "$1"
        return 'CountResult(pointee($1, "$1"))' if twin else 'pointee($1, "$1")'


def read(directory: Path, chapter: Chapter) -> Table:
    table = Table()
    for name in ("conversions", chapter.name):
        for_each_statement(directory / f"{name}.impl", lambda text: read_statement(table, chapter, text))
    return table


def read_statement(table: Table, chapter: Chapter, text: str) -> None:
    keyword, _, rest = text.partition(" ")
    if keyword == "include":
        table.includes += items(rest)
    elif keyword == "errors":
        table.route = rest
    elif keyword == "conversion":
        name, _, expression = rest.partition(" => ")
        if "$1" not in expression:
            raise TableError("expected: conversion NAME => EXPRESSION, which uses $1")
        table.conversions[name] = expression
    elif keyword == "payload":
        read_payload(table, chapter, rest)
    else:
        read_implementation(table, chapter, text)


def read_payload(table: Table, chapter: Chapter, text: str) -> None:
    patterns, _, expression = text.partition(" => ")
    if not expression:
        raise TableError("expected: payload PATTERN... => EXPRESSION")
    for pattern in patterns.split():
        names = [each.name for each in chapter.functions if fnmatchcase(each.name, pattern)]
        if not names:
            raise TableError(f"nothing in mpi/api/{chapter.name}.api matches {pattern}")
        table.payloads |= dict.fromkeys(names, expression)


def read_implementation(table: Table, chapter: Chapter, text: str) -> None:
    delegable, text = text.startswith("delegable "), text.removeprefix("delegable ")
    match = re.fullmatch(r"(?:(unlocked|unheld) )?(\w+)(?:\(([\w, ]*)\))?(?: @ (.+?))?(?: => (.+))?", text)
    if not match:
        raise TableError("expected: [unlocked|unheld] NAME[(CONVERSION [PARAMETER], ...)] [@ ROUTE] [=> STATEMENT]")
    manner, name, choices, route, statement = match.groups("")
    function = next((each for each in chapter.functions if each.name == name), None)
    if function is None:
        raise TableError(f"mpi/api/{chapter.name}.api does not describe {name}")
    chosen = {}
    for choice in items(choices):
        conversion, parameter = choice.split()[0], choice.split()[-1]
        if conversion not in table.conversions:
            raise TableError(f"'{conversion}' is not a conversion")
        if parameter not in (each.name for each in function.parameters):
            raise TableError(f"{name} has no parameter '{parameter}'")
        chosen[parameter] = conversion
    table.implementations[name] = Implementation(
        statement, chosen, route, manner == "unlocked", manner == "unheld", delegable
    )
