"""The command line. Each command imports its machinery when it runs, so that --help is instant."""

from __future__ import annotations

import gc
import io
import signal
import sys
import traceback
import warnings

import click

from certify.allocator import warm_allocator
from certify.cli import experiments, proving, reporting
from certify.cli.shared import BAD_INPUT, REFUTED, UNDECIDED
from certify.cli.streams import open_closed_streams, remark, silence
from certify.errors import InputError, Rejected, Unsupported

INTERNAL_FAULT, INTERRUPTED, TERMINATED = 70, 130, 143
_OBJECTS_PER_COLLECTION = 20_000  # At Python's 700, long polynomials are searched for cycles again and again.


class _Terminated(BaseException):
    """Unwinds like Ctrl-C, so that workers are stopped and drafts are removed."""


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="minimax-certify")
def cli() -> None:
    """Prove whether first-order methods converge on a minimax objective, how fast, and from where.

    PROBLEM is a TOML file, or an expression with --min, --max and --region:

    \b
      certify check "x^2 + 3*x*y - y^2" --min x --max y --region x=-4:4 --region y=-4:4

    Exit codes: 0 proved or done, 1 refuted, rejected or proved to fail, 2 bad input, 3 undecided.
    """


_PROVING = (proving.check, proving.bound, proving.prove, proving.verify, proving.derive)
for _command in (*_PROVING, reporting.report, experiments.simulate, experiments.sweep):
    cli.add_command(_command)


def _terminate(*_: object) -> None:
    raise _Terminated


def main() -> None:
    open_closed_streams()
    signal.signal(signal.SIGTERM, _terminate)
    warnings.showwarning = lambda message, *place, **stream: remark(f"Warning: {message}")
    warm_allocator()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    code = run(sys.argv[1:])
    gc.freeze()  # A last search for cycles would only delay the exit.
    sys.exit(code)


def run(arguments: list[str]) -> int:
    """The exit code. Every expected failure becomes one message, with no traceback."""
    try:
        return cli.main(arguments, "certify", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show(message := io.StringIO())
        return _fail(message.getvalue().rstrip(), BAD_INPUT)
    except SystemExit as leaving:
        if isinstance(leaving.__context__, BrokenPipeError):  # click's answer when the reader of --help has left
            silence(sys.stdout)
            return 0
        raise
    except _Terminated:
        return _fail("Terminated. No output file was left half-written.", TERMINATED)
    except (click.Abort, KeyboardInterrupt):
        return _fail("Interrupted. No output file was left half-written.", INTERRUPTED)
    except InputError as error:
        return _fail(f"Error: {error}", BAD_INPUT)
    except Rejected as reason:
        return _fail(f"Rejected: {reason}", REFUTED)
    except Unsupported as reason:
        return _fail(f"Undecided: {reason}", UNDECIDED)
    except MemoryError:
        return _fail("Undecided: memory ran out. Try a larger --tol or a smaller problem.", UNDECIDED)
    except OSError as error:
        silence(sys.stdout)
        return _fail(f"Error: {error.strerror or error}", BAD_INPUT)
    except Exception:  # Python's own exit code for this is 1, which a script would read as "refuted"
        return _fail(f"{traceback.format_exc()}This is a fault in certify. Nothing was decided.", INTERNAL_FAULT)


def _fail(message: str, code: int) -> int:
    remark(message)
    return code
