"""`help` and `completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("help")
@click.argument("words", nargs=-1, metavar="[COMMAND]...")
def help_command(words: tuple[str, ...]) -> None:
    """Show the help of COMMAND, as `moorage COMMAND --help` does."""
    context = click.get_current_context().find_root()
    for word in words:
        if not isinstance(context.command, click.Group):
            break
        _, command, _ = context.command.resolve_command(context, [word])
        assert command is not None
        context = click.Context(command, context, word)
    click.echo(context.get_help())


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion_command(shell: str) -> None:
    """Print the script that completes commands, options and IDs. To turn it on:

    \b
    bash  Put `eval "$(moorage completion bash)"` in ~/.bashrc
    zsh   Put `eval "$(moorage completion zsh)"` in ~/.zshrc, after compinit
    fish  Put `moorage completion fish | source` in ~/.config/fish/config.fish
    """
    kind = get_completion_class(shell)
    assert kind is not None
    root = click.get_current_context().find_root().command
    click.echo(kind(root, {}, "moorage", "_MOORAGE_COMPLETE").source(), nl=False)
