"""A lasting shell in a home of its own. It remembers what was typed, as a script that a person can replay."""
import os
import select
import shlex
import signal
import subprocess

from world import PREFIX, TIMEOUT, descendants, is_alive, wait_until

# Fixed dates give the same commits each time.
DATES = "export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z"
PROLOGUE = f"""\
{DATES}
printf '[user]\\nname=Test\\nemail=test@example.com\\n[init]\\ndefaultBranch=main\\n' > ~/.gitconfig
printf '[protocol "file"]\\nallow=always\\n[maintenance]\\nauto=false\\n' >> ~/.gitconfig
echo 'version: 1' > ~/policy
echo registry=https://mirror.test/ > ~/.npmrc  # or the first run asks npm
resolve() (  # FOLDER: ends a merge or a rebase that has stopped, with "their" side of each conflict
    cd $1
    for try in {{1..20}}; do
        # Git may lock the index after it has printed, so the list is read to its end first.
        mapfile -d '' paths < <(git diff -z --name-only --diff-filter=U)
        for path in "${{paths[@]}}"; do
            [[ $path != *~* ]] && git checkout -q --theirs "$path" && git add "$path" || git rm -qf "$path"
        done
        case $(git status) in
        *rebas*) GIT_EDITOR=: git rebase --continue ;;
        *'still merging'*) git commit -qm Merge ;;
        *) return 0 ;;
        esac
    done
)
declare -A to from run
start() {{  # NAME [FLAG...]: a sandbox that runs what `inside` sends, until `stop`
    local in out
    rm -f ~/$1.{{in,out}}; mkfifo ~/$1.{{in,out}}
    ringfort run --policy ~/policy --name "$@" -- bash < ~/$1.in > ~/$1.out 2> ~/$1.said &
    run[$1]=$!; exec {{in}}> ~/$1.in {{out}}< ~/$1.out; to[$1]=$in from[$1]=$out
    inside $1 "{DATES}; $(declare -f resolve)" || {{ cat ~/$1.said; false; }}
}}
inside() {{
    local line
    printf '{{ %s\\n}} < /dev/null 2>&1; echo "<status $?"\\n' "$2" >&${{to[$1]}}
    while IFS= read -r -u ${{from[$1]}} line; do
        [[ $line == *'<status '* ]] && return ${{line##* }}
        echo "$line"
    done
    return 99
}}
stop() {{ echo exit 0 >&${{to[$1]}}; wait ${{run[$1]}}; set -- $1 $?; cat ~/$1.said; return $2; }}
trap : PIPE
"""
END = b"\0end of the output "


class Shell:
    def __init__(self, home, prefix=()):
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.typed = ["export HOME=$(mktemp -d); unset ${!XDG_*}; cd", PROLOGUE]
        self.process = subprocess.Popen(
            [*map(str, prefix), "bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
            env={"HOME": str(home), "PATH": f"{PREFIX}/bin:/usr/local/bin:/usr/bin:/bin", "LANG": "C"})
        self.ask("cd\n" + PROLOGUE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        family = descendants(self.process.pid)
        for pid in filter(is_alive, family):
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
        self.process.kill()
        self.process.communicate()
        wait_until(lambda: not any(map(is_alive, family)))

    def attempt(self, line):
        """The status, and both streams."""
        ending = f"printf '\\0{END[1:].decode()}%3d' $?"
        self.process.stdin.write(f"{{ {line}\n}} < /dev/null 2>&1; {ending}\n".encode())
        said = b""
        while not said[:-3].endswith(END):
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], f"no answer to {line}: {said}"
            more = self.process.stdout.read(1 << 16)
            assert more, f"the shell ended at {line}: {said}"
            said += more
        words = said[:-3 - len(END)].decode(errors="surrogateescape")
        assert "Sanitizer" not in words and "runtime error" not in words, words
        return int(said[-3:]), words

    def ask(self, line):
        status, said = self.attempt(line)
        assert status == 0, f"{line}: status {status}: {said}"
        return said.rstrip("\n")

    def type(self, line):
        """Like `attempt`, for a line that belongs in the script."""
        self.typed.append(line)
        return self.attempt(line)

    def do(self, line):
        self.typed.append(line)
        return self.ask(line)

    def script(self):
        return "\n".join(self.typed) + "\n"


def inside(name, line):
    return f"inside {name} {shlex.quote(line)}"
