"""`onlinesvc serve`."""

from typing import Any

import click

from onlinesvc.cli.connection import connect
from onlinesvc.store.urls import DEFAULT_URL


def _option(name: str, **settings: Any) -> Any:
    variable = "ONLINESVC_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **settings)


@click.command()
@_option("--store", default=DEFAULT_URL, metavar="URL", help="sqlite:///FILE or redis://HOST:PORT.")
@_option(
    "--listen", default="127.0.0.1:50051", metavar="HOST:PORT", help="Port 0 picks a free one."
)
@_option("--demo", is_flag=True, help="Blend real poll data through the server, then keep serving.")
@_option("--log-format", type=click.Choice(["text", "json"]), default="text")
def serve(demo: bool, log_format: str, **options: Any) -> None:
    """Run the service until SIGTERM or Ctrl-C."""
    import asyncio
    import signal

    import uvloop

    from onlinesvc.server import logs
    from onlinesvc.server.run import Options, serving

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(Options(**options)) as addresses:
            click.echo(f"Serving gRPC on {addresses.grpc}")
            if demo:
                from onlinesvc.cli.demo import run_demo

                with connect(addresses.grpc) as client:
                    await asyncio.to_thread(run_demo, client)
                click.echo("Still serving. Try `onlinesvc pools show demo-polls`; Ctrl-C stops.")
            await stop.wait()

    logs.configure(log_format)
    uvloop.run(run())
