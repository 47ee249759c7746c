"""Define the `completion` command, and its corrections to click's scripts for each shell."""

import os
import re
from typing import override

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
    split_arg_string,
)

from beliefdb.cli.shell_completion import COMPLETION_ENV_VAR

# The last word of a command line, including its escapes and a quotation that may still be open.
_LAST_WORD_REGEX = r"""(?:\\.|'[^']*'?|"[^"]*"?|[^\s\\'"])*$"""


class _QuotingBashComplete(BashComplete):
    """Complete names in bash. click's own script splits a name at its colons and inserts it unquoted."""

    source_template = """\
%(complete_func)s() {
    mapfile -t COMPREPLY < <(env COMP_WORDS="${COMP_LINE:0:COMP_POINT}" %(complete_var)s=bash_complete "$1")
    [[ ${COMPREPLY[0]} ]] || COMPREPLY=()
}
complete -o default -F %(complete_func)s %(prog_name)s
"""

    @override
    def get_completion_args(self) -> tuple[list[str], str]:
        """Return the complete arguments before the cursor, and the incomplete one."""
        # The sentinel "?" makes the last word non-empty, so that splitting does not drop it.
        _program, *arguments, last_word = split_arg_string(os.environ["COMP_WORDS"] + "?")
        self._incomplete_word = last_word[:-1]
        return arguments, self._incomplete_word

    @override
    def format_completion(self, item: CompletionItem) -> str:
        """Escape `item` for the text that bash replaces: after an open quote, or else the last colon."""
        if item.type != "plain":
            return ""
        raw_word = re.findall(_LAST_WORD_REGEX, os.environ["COMP_WORDS"])[0]
        if raw_word.startswith("'") and raw_word.count("'") == 1:
            return str(item.value).replace("'", "'\\''")
        if raw_word.startswith('"') and raw_word.count('"') == 1:
            return re.sub(r'["$`\\]', r"\\\g<0>", item.value).replace("!", '"\\!"')
        start = self._incomplete_word.rfind(":") + 1
        return re.sub(r"[^\w:.,@%+-]", r"\\\g<0>", item.value[start:])


class _InitializingZshComplete(ZshComplete):
    """Load zsh's completion system, unless the user has. click's own script fails without it."""

    # The line "#compdef" must stay first, for zsh to load the script from a file in `fpath`.
    source_template = ZshComplete.source_template.replace(
        "\n", "\n(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }\n", 1
    )


class _CommaPreservingFishComplete(FishComplete):
    """Complete names in fish. click's own script truncates a name at its first comma."""

    source_template = """\
function %(complete_func)s
    set -l variables COMP_WORDS=(commandline -cp) COMP_CWORD=(commandline -t)
    for completion in (env %(complete_var)s=fish_complete $variables %(prog_name)s)
        set -l fields (string split --max 1 -- , $completion)
        switch $fields[1]
            case dir
                __fish_complete_directories $fields[2]
            case file
                __fish_complete_path $fields[2]
            case plain
                printf '%%s\\n' $fields[2]
        end
    end
end
complete --no-files --command %(prog_name)s --arguments "(%(complete_func)s)"
"""


_COMPLETION_CLASSES: dict[str, type[ShellComplete]] = {
    "bash": _QuotingBashComplete,
    "zsh": _InitializingZshComplete,
    "fish": _CommaPreservingFishComplete,
}


def register_bash_completion() -> None:
    """Make click use `_QuotingBashComplete` for the completion requests of bash."""
    add_completion_class(_QuotingBashComplete)


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_COMPLETION_CLASSES)))
@click.pass_context
def print_completion_script(context: click.Context, shell: str) -> None:
    """Print a shell script that completes commands, options and belief names.

    Example: eval "$(beliefdb completion bash)"
    """
    completer = _COMPLETION_CLASSES[shell](context.find_root().command, {}, "beliefdb", COMPLETION_ENV_VAR)
    click.echo(completer.source())
