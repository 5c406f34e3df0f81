"""The `looplab` command: pipelines and schedules in files go in; rankings and code come out."""

from typing import Any

import click

from loopc import HalideError
from looplab.cli.auto import auto
from looplab.cli.bench import bench
from looplab.cli.build import build
from looplab.cli.explain import advice, profile, report
from looplab.cli.export import export
from looplab.cli.grade import grade
from looplab.cli.lab import lab
from looplab.cli.loading import join_sizes
from looplab.cli.show import show
from looplab.cli.tune import tune


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, join_sizes(args))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HalideError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    commands=[lab, bench, auto, tune, show, profile, advice, report, grade, export, build],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="looplab")
@click.pass_context
def main(context: click.Context) -> None:
    """Explore loop schedules. With no command, open the tutorials in JupyterLab.

    A PIPELINE is FILE.py:NAME, for a Func or Pipeline in that file, or a .hlpipe file.
    """
    if context.invoked_subcommand is None:
        context.invoke(lab)
