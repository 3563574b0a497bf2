"""`estimate`: what a waiting job will cost, and when it should end."""

from typing import Annotated

import typer

from adapters._shared.output import show, show_json
from adapters.cli.options import Config, Json


def estimate(
    context: typer.Context,
    job: Annotated[str, typer.Argument(metavar="JOB", help="The id of a waiting or held job or array.")],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Say what a waiting job or array will cost and when it should end, and what that rests on."""
    from adapters.cli.estimating import estimate_job
    from adapters.cli.sources import source_for
    from adapters.cli.views.estimate import estimate_json, estimate_view

    source = source_for(context, config)
    seen = source.whole_pass()
    answer = estimate_job(job.strip(), seen, seen.rules, among=source.visible(seen.snapshot.cluster.view.jobs))
    if as_json:
        show_json(estimate_json(answer))
    else:
        show(estimate_view(answer))
