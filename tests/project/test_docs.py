"""The manual: its C compiles, its tutorial prints what it says, and its links lead somewhere."""

import os
import re
import subprocess
import unittest
from pathlib import Path

import tap
from built import HAS_TEXT
from compilers import LINK, ROOT, C

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMPILE = [*C, "-Wall", "-Wpedantic", "-Wno-unused", "-Werror", "-"]

FOR_CONTRIBUTORS = ["CONTRIBUTING.md", "docs/architecture.md", "docs/fusion.md"]

INCLUDES = "".join(f"#include <{name}.h>\n" for name in ("cameo/cameo", "math", "string"))

# What a piece of code may take for granted: on any page, and on one.
GIVEN = """
    extern cm_module *net;
    extern cm_optimizer *adamw, *optimizer;
    extern cm_loader *loader;
    extern cm_trainer *trainer;
    extern cm_session *session;
    extern cm_device *device;
    extern cm_tensor *x, *y, *image, *images, *labels, *weights, *outputs;
    extern cm_tensor *const **batches;
    extern const cm_port *inputs;
    extern const char *path;
    extern int parts;
    extern struct job { cm_module *net; cm_optimizer *adamw; } job;
    cm_module *make_network(void);
"""
BATCH = "extern cm_tensor *const *batch;"
GIVEN_ON = {
    "checkpoints": "extern int64_t epoch;",
    "data": "void train_on(cm_tensor *images, cm_tensor *labels);",
    "gradients": BATCH
    + """extern cm_module *file; extern cm_function *compiled; extern const char *cause;
        cm_callback loss_and_gradients;""",
    "models": "extern int batch;",
    "onnx": """cm_callback step; extern cm_session *classifier;
        extern cm_tensor *tokens, *mask, *more_tokens, *more_mask;""",
    "providers": "static const cm_provider provider;",
    "pytorch": BATCH
    + """extern cm_tensor *loss, *mask, *indices; extern float *elements; extern cm_module *layer;
        extern cm_cluster *cluster; cm_callback step; cm_forward_function forward;""",
    "sessions": """extern cm_tensor *result, *token; extern cm_session *decoder;
        extern void *request; extern cm_canceller *stop;""",
    "text": """extern cm_tokenizer *tokenizer;
        extern cm_pipeline *judge, *index, *own; extern cm_manager *models;
        extern const cm_classification *result;""",
    "tokenizers": """extern cm_tokenizer *tokenizer; extern const cm_encoding *prompt;
        extern int64_t count, *ids;""",
    "trainer": "cm_metric_function top_5;",
    "training": BATCH + "cm_tensor *loss_of(cm_tensor *const batch[]);",
}

# A directive, a static object, or a function or struct up to the brace that closes it.
DEFINITION = re.compile(
    r"^#.*|^(?:static|CM_PLUGIN).*\}$|^static [^(\n]* = [^;]*;"
    r"|^(?!for |if |while )\w[^=\n]*\{\n(?:.*\n)*?\};?$",
    re.MULTILINE,
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def program(code, given=""):
    """Unless there is a main, statements go into one. A line of dots starts an inner block."""
    if "int main(" in code:
        return code
    statements = DEFINITION.sub("", code).split("\n...\n")
    body = "".join("{" + part + "\n" for part in statements) + "}" * len(statements)
    return "\n".join([INCLUDES, given, *DEFINITION.findall(code), "int main(void)", body])


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


class Manual(unittest.TestCase):
    def compile(self, source, *arguments):
        done = subprocess.run([*COMPILE, *arguments], input=source, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_every_block_of_c_compiles(self):
        found = [(page.stem, code) for page in PAGES for code in blocks(page, "c")]
        self.assertGreater(len(found), 50)
        for page, code in found:
            if page != "tutorial" and (HAS_TEXT or page not in ("text", "tokenizers")):
                with self.subTest(page, code=code[:60]):
                    self.compile(program(code, GIVEN + GIVEN_ON.get(page, "")), "-fsyntax-only")

    def test_every_call_beside_pytorch_s_compiles(self):
        rows = re.findall(r"^\|.*\|(.*)\|$", (ROOT / "docs/pytorch.md").read_text(), re.MULTILINE)
        calls = [call + ";" for row in rows for call in re.findall("`(.*?)`", row)]
        self.assertGreater(len(calls), 50)
        self.compile(program("\n".join(calls), GIVEN + GIVEN_ON["pytorch"]), "-fsyntax-only")

    def test_the_tutorial_prints_what_it_says(self):
        page = ROOT / "docs/tutorial.md"
        self.compile(program("".join(blocks(page, "c"))), "-o", "tutorial", *LINK)
        done = subprocess.run("./tutorial", capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stdout, "".join(blocks(page, "output")))

    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
                with self.subTest(page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_lists_every_page(self):
        listed = set(re.findall(r"\]\((docs/\w+\.md)\)", (ROOT / "README.md").read_text()))
        self.assertEqual(listed, {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")})

    def test_every_name_that_it_mentions_is_in_the_reference(self):
        reference = Path(os.environ["REFERENCE"]).read_text()
        known = set(re.findall(r"\b(?:cm|CM)_\w+", reference))
        for header in ROOT.glob("include/cameo/*.h"):
            declared = re.findall(r"\b(?:cm|CM)_\w*[^\W_](?=\()", header.read_text())
            self.assertLessEqual(set(declared), known, header.name)
        for page in set(PAGES) - {ROOT / name for name in FOR_CONTRIBUTORS}:
            with self.subTest(page.name):
                mentioned = re.findall(r"`((?:cm|CM)_\w*[^\W_])[`(]", page.read_text())
                self.assertEqual({name for name in mentioned if "NAME" not in name} - known, set())


if __name__ == "__main__":
    tap.main()
