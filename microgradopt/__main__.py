"""`python -m microgradopt` is the same as the command `microgradopt`."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
