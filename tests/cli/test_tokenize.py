"""cameo tokenize, and with it how every text command reads its input."""

import json
import os
import subprocess
from pathlib import Path

import tap
from command import CAMEO, CommandTest

TOKENS = ["[UNK]", "[CLS]", "[SEP]", "one", "two", "é", "\0", "\x1b[2J\x7f"]
TOKENIZER = {
    "added_tokens": [{"content": "[SEP]", "special": True}],
    "pre_tokenizer": {"type": "CharDelimiterSplit", "delimiter": " "},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
    "model": {"type": "WordLevel", "vocab": {token: i for i, token in enumerate(TOKENS)}},
}
FOLDER = "mon modèle"


class Tokenize(CommandTest):
    def setUp(self):
        Path(FOLDER).mkdir()
        Path(FOLDER, "tokenizer.json").write_text(json.dumps(TOKENIZER))

    def tokenize(self, *arguments, text=b"", status=0):
        return self.cameo("tokenize", FOLDER, *arguments, input=text, status=status)

    def test_an_argument(self):
        for arguments, ids in [
            (["one é"], "1 3 5 2"),
            ([""], "1 2"),
            (["one", "--pair", "two"], "1 3 2 4 2"),
            (["one [SEP]", "--no-special-tokens"], "3 2"),
            (["one[SEP]", "--plain"], "1 0 2"),
            (["one two one", "--max-length", "4"], "1 3 4 2"),
        ]:
            self.assertEqual(self.tokenize(*arguments, text=b"two\n").stdout, ids + "\n")
        self.assertEqual(
            self.cameo("tokenize", f"{FOLDER}/tokenizer.json", "two").stdout, "1 4 2\n"
        )

    def test_the_tokenizer_may_lie_with_the_onnx_files(self):
        Path(FOLDER, "onnx").mkdir()
        Path(FOLDER, "tokenizer.json").rename(Path(FOLDER, "onnx/tokenizer.json"))
        self.assertEqual(self.tokenize("two").stdout, "1 4 2\n")

    def test_tokens_and_offsets(self):
        text = f"é {TOKENS[7]}"
        expected = {
            "ids": [1, 5, 7, 2],
            "tokens": [TOKENS[i] for i in (1, 5, 7, 2)],
            "offsets": [[0, 0], [0, 2], [3, 8], [0, 0]],
            "type_ids": [0, 0, 0, 0],
        }
        self.assertEqual(json.loads(self.tokenize(text, "--tokens", "--json").stdout), expected)
        row = self.tokenize(text, "--tokens").stdout.splitlines()[3]
        self.assertEqual(row.split(), ["7", "0", "3", "8", r"\x1b[2J\x7f"])

    def test_files_as_people_save_them(self):
        lines = ["one two", "é \0", "two"]
        expected = [{"ids": [1, *ids, 2]} for ids in ([3, 4], [5, 6], [4])]
        for form in [
            "{}\n{}\n{}\n",
            "\ufeff{}\r\n{}\r\n{}",
            "\n\n{}\r\n\r\n{}\n \t\n{}\n\n",
            "{}\r{}\r{}\r",
            "\ufeff\n{}\n\ufeff{}\n{}",
        ]:
            with self.subTest(form):
                text = form.format(*lines).encode()
                self.assertEqual(json.loads(self.tokenize("--json", text=text).stdout), expected)
                text = form.format(*map(json.dumps, lines)).encode()
                printed = self.tokenize("--jsonl", text=text).stdout.splitlines()
                self.assertEqual(list(map(json.loads, printed)), expected)

    def test_no_lines(self):
        self.assertEqual(self.tokenize(text=b"\xef\xbb\xbf").stdout, "")
        self.assertEqual(self.tokenize("--json").stdout, "[]\n")

    def test_json_lines_hold_any_text_or_a_pair(self):
        printed = self.tokenize("--jsonl", text=b'""\n"one\\ntwo"\n["\\u0000", "two"]').stdout
        self.assertEqual(printed, '{"ids": [1, 2]}\n{"ids": [1, 0, 2]}\n{"ids": [1, 6, 2, 4, 2]}\n')

    def test_long_lines(self):
        printed = self.tokenize(text=b"one " * 100_000 + b"\r\n" + b"two\r\n" * 5000).stdout
        self.assertEqual(printed, f"1 {'3 ' * 100_000}2\n" + "1 4 2\n" * 5000)

    def test_a_bad_line_is_named_after_the_results_before_it(self):
        for flags, text, cause in [
            ([], b"one\r\n\r\ncaf\xe9\ntwo", "line 3: the text is not valid UTF-8: byte 4 is 0xe9"),
            (["--jsonl"], b'"one"\ntwo\n', "line 2: it is not a JSON string"),
            (["--jsonl"], b'"one"\n{"text": "two"}\n', "line 2: it is not a JSON string or a pair"),
            (["--jsonl"], b'"one"\n[1, "two"]\n', "line 2: it is not a JSON string or a pair"),
            (
                ["--jsonl"],
                b'"one"\n"\\ud800"\n',
                "line 2: it is not a JSON string: invalid Unicode",
            ),
            (["--jsonl", "--max-length", "2"], b'""\n["", ""]', "line 2: a max_length of 2"),
        ]:
            done = self.tokenize(*flags, text=text, status=1)
            self.assertIn(cause, done.stderr)
            self.assertEqual(len(done.stdout.splitlines()), 1)
        self.assertIn("UTF-16", self.tokenize(text="one\n".encode("utf-16"), status=1).stderr)

    def test_other_failures(self):
        self.assert_fails(["tokenize", FOLDER, b"\xff"], "the text is not valid UTF-8")
        self.assert_fails(["tokenize", FOLDER, "a", "--pair", b"\xff"], "--pair is not valid")
        self.assert_fails(["tokenize", ".", "a"], "has no tokenizer.json")
        self.assert_fails(["tokenize"], "needs a DIR", status=2)
        self.assert_fails(["tokenize", FOLDER, "one", "two"], "in quotes", status=2)
        self.assert_fails(["tokenize", FOLDER, "--json", "--jsonl"], "exclude", status=2)
        folder = os.open(".", os.O_RDONLY)
        done = self.cameo("tokenize", FOLDER, stdin=folder, status=1)
        os.close(folder)
        self.assertIn("cannot read standard input", done.stderr)

    def test_each_answer_comes_before_the_next_line_and_a_closed_output_ends_it(self):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([CAMEO, "tokenize", FOLDER], bufsize=0, **pipes) as process:
            for line, answer in [(b"one\r", b"1 3 2\n"), (b"\ntwo\n\n", b"1 4 2\n")]:
                process.stdin.write(line)
                self.assertEqual(process.stdout.readline(), answer)
            process.stdout.close()
            process.stdin.write(b"one\n")
            self.assertIn(b"Broken pipe", process.stderr.read())
        self.assertEqual(process.returncode, 1)


if __name__ == "__main__":
    tap.main()
