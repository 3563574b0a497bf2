"""Corrects Typer's help, which would show `--json <bool>` and hidden arguments, though both are refused."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


def _hide_values_of_switches(command: TyperCommand | TyperGroup, context: Any) -> None:
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        shown = (each for each in self.get_params(ctx) if not getattr(each, "hidden", False))
        return ["[OPTIONS]", *(piece for each in shown for piece in each.get_usage_pieces(ctx))]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_values_of_switches(self, ctx)
        super().format_help(ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_values_of_switches(self, ctx)
        super().format_help(ctx, formatter)
