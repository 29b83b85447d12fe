"""`onlinesvc serve`."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from onlinesvc import addresses
from onlinesvc.cli.options import Command
from onlinesvc.store.urls import DEFAULT_URL


def _option(name: str, **settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = "ONLINESVC_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **settings)


@click.command(cls=Command)
@_option("--store", default=DEFAULT_URL, metavar="URL", help="sqlite:///FILE or redis://HOST:PORT.")
@_option(
    "--listen", default=addresses.DEFAULT, metavar="HOST:PORT", help="Port 0 picks a free one."
)
@_option(
    "--http",
    default="127.0.0.1:8051",
    metavar="HOST:PORT",
    help='JSON over HTTP, the dashboard, metrics and health; "off" for none.',
)
@_option(
    "--http-names",
    default="",
    metavar="NAMES",
    help="With no token: the host names, besides localhost, that HTTP answers to, with commas.",
)
@_option("--demo", is_flag=True, help="Blend real poll data through the server, then keep serving.")
@_option(
    "--read-token",
    default="",
    help="May look. Several, with commas, for each role. "
    "`TOKEN for NAME ...` limits one to some pools.",
)
@_option("--predict-token", default="", help="May also predict and give feedback.")
@_option("--admin-token", default="", help="May do everything.")
@_option("--allow-open", is_flag=True, help="Listen beyond loopback with no token.")
@_option("--tls-cert", type=click.Path(exists=True, path_type=Path), help="PEM certificate chain.")
@_option("--tls-key", type=click.Path(exists=True, path_type=Path), help="Its PEM private key.")
@_option(
    "--remote-hosts",
    default="",
    metavar="URLS",
    help="Where remote experts may be, with commas. URL=VARIABLE sends that variable's token.",
)
@_option("--expert-memory", default=2048, metavar="MB", help="For one hosted expert's process.")
@_option(
    "--expert-workers",
    type=click.IntRange(1),
    default=128,
    help="Hosted experts' processes; past this many, the longest idle are stopped.",
)
@_option("--log-format", type=click.Choice(["text", "json"]), default="text")
def serve(demo: bool, log_format: str, **options: Any) -> None:
    """Run the service until SIGTERM or Ctrl-C."""
    if sys.platform == "win32":
        raise click.ClickException("the server does not run on Windows; use WSL or a container")
    import asyncio
    import gc
    import signal

    import uvloop

    from onlinesvc.server import logs
    from onlinesvc.server.run import Options, serving

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(Options(**options)) as bound:
            gc.collect()
            gc.freeze()  # or each full collection walks every module and compiled rule
            gc.set_threshold(10_000)  # at the default, calls that wait are walked again and again
            dashboard = f"\nDashboard at {bound.http}" if bound.http else ""
            click.echo(f"Serving gRPC on {bound.grpc}{dashboard}")
            if demo:
                from onlinesvc.cli.demo import run_demo

                token = options["admin_token"].split(",")[0].strip().partition(" ")[0]
                await asyncio.to_thread(
                    run_demo, bound.grpc, token, options["tls_cert"], stop.is_set
                )
            if demo and not stop.is_set():
                click.echo(f"Still serving; Ctrl-C stops. Try `{_first_look(bound.grpc)}`.")
            await stop.wait()

    # Freeing a large block raises glibc's mmap threshold, so that arrays below it reuse memory.
    bytes(8 << 20)
    logs.configure(log_format)
    uvloop.run(run())


def _first_look(address: str) -> str:
    """A command for another shell. After `make run`, `onlinesvc` is not on its PATH."""
    script = Path(sys.executable).with_name("onlinesvc")
    program = str(script) if script.is_file() else "onlinesvc"
    server = [] if address == addresses.DEFAULT else ["--server", address]
    return shlex.join([program, "pools", "show", "demo-polls", *server])
