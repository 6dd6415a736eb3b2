"""The man page and the completion scripts, as mandoc and the shells themselves read them, and the
command lines in the docs."""

import os
import re
import shlex
from pathlib import Path

import tap
from built import HAS_TEXT
from outside import ROOT, OutsideTest

CAMEO = os.environ["CAMEO"]

# Each prints what it offers for the line in $LINE. For bash, `compopt` says whether files are.
BASH = r"""
source ./_cameo
compopt() { files=; }
files=yes
read -ra COMP_WORDS <<<"${LINE//=/ = }"
[[ $LINE == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_cameo
printf '%s\n' "${COMPREPLY[@]}"
[[ $files ]] && compgen -f -- "${COMP_WORDS[COMP_CWORD]}"
true
"""
FISH = "source ./_cameo; complete -C $LINE | string replace -r '\\t.*' ''; true"
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'source ./start.zsh'
zpty -w -n shell "$LINE"$'\t'
while zpty -r shell line; do :; done
cat offered
"""
ZSH_START = r"""
fpath=($PWD $fpath)
autoload -U compinit && compinit -u -D
: >offered
compadd() {
    if [[ ${@[(I)-[ODA]]} != 0 ]]; then builtin compadd "$@"; return; fi
    local -a found
    builtin compadd -O found "$@"
    print -l -- $found >>offered
    builtin compadd "$@"
}
comppostfuncs=(exit)
"""
SHELLS = {
    "bash": ["bash", "-c", BASH],
    "fish": ["fish", "--no-config", "-c", FISH],
    "zsh": ["timeout", "60", "zsh", "-f", "-c", ZSH],
}


def blocks(language):
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    found = re.findall(r"^```(\w*)\n(.*?)^```", "".join(map(Path.read_text, pages)), re.S | re.M)
    return [code for each, code in found if each == language]


def shell_lines():
    """With a usage's later lines joined to its first, and less any prompt or what feeds it."""
    text = re.sub(r"\n +\[", " [", "".join(blocks("sh") + blocks("")))
    return [re.sub(r"^\$ (echo .* \| )?", "", line) for line in text.splitlines()]


class Manual(OutsideTest):
    def commands(self):
        found = re.findall(r"^  (\w+) ", self.output_of(CAMEO, "--help"), re.MULTILINE)
        self.assertIn("run", found)
        return found

    def flags_of(self, command):
        text = self.output_of(CAMEO, command, "--help")
        return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE))

    def test_the_man_page_is_sound_and_has_each_flag_under_its_command(self):
        Path("cameo.1").write_text(self.output_of(CAMEO, "--manual"))
        complaints = self.attempt("mandoc", "-T", "lint", "-W", "warning", "cameo.1").stdout
        self.assertEqual([line for line in complaints.splitlines() if "date" not in line], [])
        page = re.sub(".\b", "", self.output_of("mandoc", "-Tascii", "-Owidth=200", "cameo.1"))
        parts = re.split(r"^   cameo (\w+) .*", page, flags=re.MULTILINE)
        self.assertEqual(parts[1::2], self.commands())
        for command, text in zip(parts[1::2], parts[2::2], strict=True):
            described = {"--help", *re.findall(r"--[\w-]+", text)}
            self.assertLessEqual(self.flags_of(command), described)

    def test_every_command_line_in_the_docs_is_one_that_the_command_takes(self):
        """The files that they name are absent, which is found after the usage is checked."""
        lines = [line for line in shell_lines() if re.match(r"(build/)?cameo \w", line)]
        self.assertGreater(len(lines), 20)
        Path("flowers").mkdir()
        for line in lines:
            _, command, *arguments = shlex.split(line.partition(" <")[0], comments=True)
            if not HAS_TEXT and command not in self.commands():
                continue
            with self.subTest(line):
                self.assertLessEqual(set(re.findall(r"--[\w-]+", line)), self.flags_of(command))
                if not re.search(r"\[|\.\.\.", line):
                    done = self.attempt(CAMEO, command, *arguments)
                    self.assertEqual(done.returncode, 1, done.stdout)

    def test_every_other_program_in_the_docs_exists(self):
        commands = self.output_of(ROOT / "dev", "--help")
        for line in shell_lines():
            for name in re.findall(r"\./dev ([\w-]+)", line):
                self.assertRegex(commands, rf"(?m)^  {name} ")
            for path in re.findall(r"\b(?:examples|bench|tests)/[\w/]+", line):
                self.assertTrue([*ROOT.glob(f"{path}.*")], path)

    def test_every_block_in_another_language_parses(self):
        for code in blocks("sh"):
            self.output_of("bash", "-n", "-c", code)
        for code in blocks("python"):
            compile(code, "the manual", "exec")
        [options] = blocks("json")
        Path("options.json").write_text(options)
        done = self.attempt(CAMEO, "run", "absent.onnx", "--options=options.json", "--provider=cpu")
        self.assertIn("absent.onnx", done.stdout)

    def check_completion(self, shell):
        Path("_cameo").write_text(self.output_of(CAMEO, "--completion", shell))
        Path("start.zsh").write_text(ZSH_START)
        Path("net.onnx").touch()
        for line, expected in {
            "": set(self.commands()),
            "insp": {"inspect"},
            "--ver": {"--version"},
            "--completion ": {"bash", "zsh", "fish"},
            "run ne": {"net.onnx"},
            "run net.onnx --": self.flags_of("run"),
            "train --": self.flags_of("train"),
            "convert net.onnx -o ne": {"net.onnx"},
            "convert --weights ": {"f32", "f16", "q8"},
            "convert --weights=q": {"q8"},
            "run --optimization ": {"none", "basic", "extended", "all"},
            "run --threads ": set(),
        }.items():
            with self.subTest(line):
                printed = self.output_of(*SHELLS[shell], LINE=f"cameo {line}", HOME=os.getcwd())
                offered = {word.removeprefix("--weights=") for word in shlex.split(printed)}
                self.assertEqual(offered, expected)

    def test_bash(self):
        self.check_completion("bash")

    def test_fish(self):
        self.check_completion("fish")

    def test_zsh(self):
        self.check_completion("zsh")

    def test_wrong_usage(self):
        for arguments in (["--completion"], ["--completion=csh"], ["--manual", "run"]):
            self.assertEqual(self.attempt(CAMEO, *arguments).returncode, 2)


if __name__ == "__main__":
    tap.main()
