"""`estimate`: what a waiting job will cost, and when it should end."""

from typing import Annotated

import typer

from adapters._shared.output import show, show_json
from adapters.cli.options import Config, Json
from adapters.settings.source import open_settings


def estimate(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The id of a waiting or held job or array.")],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Say what a waiting job or array will cost and when it should end, and what that rests on."""
    import anyio

    from adapters.cli.estimating import estimate_job
    from adapters.cli.views.estimate import estimate_json, estimate_view
    from adapters.service.runner import read_once
    from adapters.settings.loading import check_settings

    document = open_settings(config)
    settings = check_settings(document)
    answer = estimate_job(job.strip(), anyio.run(read_once, settings, document.differences), settings.rules)
    if as_json:
        show_json(estimate_json(answer))
    else:
        show(estimate_view(answer))
