"""The command line: `options` parses it, `commands` does the work, and `main` reports failure."""

import os
import sys
from collections.abc import Sequence

from .commands import COMMANDS, set_stdout
from .options import make_parser

PACKAGES = {"duckdb": "duckdb", "dateutil": "python-dateutil", "python_calamine": "python-calamine"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input is one line on standard error."""
    set_stdout(errors="backslashreplace")  # a name may be in any script
    try:
        args = make_parser().parse_args(argv)
        COMMANDS[args.command](args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except ModuleNotFoundError as error:
        package = PACKAGES.get(str(error.name))
        return _fail(f"reading this table needs `pip install {package}`" if package else str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, ArithmeticError, ImportError, MemoryError, RuntimeError) as error:
        return _fail(str(error) or type(error).__name__)
    except Exception as error:
        return _fail(f"unexpected {type(error).__name__}: {error}")
    return 0


def _fail(message: str, status: int = 1) -> int:
    print("microgradopt: error:", " ".join(message.splitlines()), file=sys.stderr)
    return status
