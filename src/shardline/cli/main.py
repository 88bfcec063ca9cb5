"""The entry point of the `shardline` command."""

from shardline.compute import startup


def main() -> None:
    startup.claim_process()  # Before the imports, which gain most from it.
    from shardline.cli import commands

    commands.run()
