"""Running the sides of the comparison, each in a process of its own."""

import itertools
import json
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Failure(SystemExit):
    """A command that failed. Unless it is caught, it ends the comparison."""

    def __init__(self, command: list[str], status: int) -> None:
        super().__init__(f"failed with status {status}: {shlex.join(command)}")


def output(command: list[str]) -> list[str]:
    """The lines that a command prints."""
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise Failure(command, done.returncode)
    return done.stdout.splitlines()


def built(arguments: list[str]) -> str:
    """Runs cargo, and returns the path of the program that it builds."""
    lines = output(["cargo", *arguments, "--message-format=json-render-diagnostics"])
    return str(next(path for line in lines if (path := json.loads(line).get("executable"))))


def in_turn(commands: list[list[str]], jobs: int) -> Iterator[str | Failure]:
    """The last line of each timing. `jobs` compile at once, and then each is timed alone."""
    pipe = subprocess.PIPE
    for batch in itertools.batched(commands, jobs):
        children = [
            subprocess.Popen([*command, "--paced"], cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
            for command in batch
        ]
        ready = ["ready\n" in (child.stdout or ()) for child in children]
        for command, child, is_ready in zip(batch, children, ready, strict=True):
            lines = child.communicate("\n" if is_ready else None)[0].splitlines()
            yield (
                lines[-1] if lines and not child.returncode else Failure(command, child.returncode)
            )
