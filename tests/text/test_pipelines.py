"""cameo classify, embed and generate on tiny models, against ONNX Runtime and numpy."""

import json
import os
import pty
import re
import subprocess
import unittest
from collections import Counter
from pathlib import Path

import numpy as np
import tap
import tiny_models as tiny
from built import PROVIDERS

CAMEO = os.environ["CAMEO"]
TEXTS = ["the cat sat on the mat .", "a dog", "the dog ran far " * 9, "a cat ran", "cat"]
LABELS = {"id2label": {"2": "high", "0": "low", "1": "mid é"}}
BOTH = ["attention_mask", "position_ids"]


def softmax(x):
    return np.exp(x - np.logaddexp.reduce(x))


def unit(x):
    return x / np.linalg.norm(x)


class PipelineTest(unittest.TestCase):
    def cameo(self, *arguments, given=b"", status=0):
        provider = [] if "--provider" in arguments else ["--provider", "cpu"]
        command = [CAMEO, *arguments, *provider, "--threads", "1"]
        done = subprocess.run(command, input=given, capture_output=True)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def results(self, command, folder, texts, *flags):
        given = "".join(json.dumps(text) + "\n" for text in texts).encode()
        printed = self.cameo(command, folder, "--jsonl", *flags, given=given).stdout
        results = [json.loads(line) for line in printed.splitlines()]
        self.assertEqual(len(results), len(texts))
        return results

    def assert_close(self, actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)

    def assert_fails(self, arguments, *causes, status=1, given=b""):
        done = self.cameo(*arguments, status=status, given=given)
        self.assertEqual(done.stdout, "")
        for cause in causes:
            self.assertIn(cause, done.stderr)


class Classify(PipelineTest):
    def assert_scores(self, result, expected, labels=("low", "mid é", "high")):
        order = np.argsort(-expected)
        self.assertEqual([x["label"] for x in result["scores"]], [labels[i] for i in order])
        self.assert_close([x["score"] for x in result["scores"]], expected[order])
        self.assertEqual(result, result["scores"][0] | {"scores": result["scores"]})

    def test_a_batch_of_texts_and_pairs_gives_what_each_would_alone(self):
        reference = tiny.encoder("reference", "logits")
        texts = [*TEXTS, ["a cat", "the dog ran"], ["the mat", "a"]] * 6
        scores = [
            softmax(tiny.encoded(reference, *(x if isinstance(x, list) else [x])))
            for x in texts[:7]
        ]
        for name, settings in {
            "usual": {},
            "without_mask": {"masked": False},
            "fixed": {"shape": (3, tiny.CONTEXT), "element": tiny.TensorProto.INT32},
        }.items():
            folder = tiny.encoder(name, "logits", LABELS, **settings)
            for i, result in enumerate(self.results("classify", folder, texts)):
                self.assert_scores(result, scores[i % 7])

    def test_it_prints_the_best_label_or_all(self):
        folder = tiny.encoder("net", "logits", LABELS)
        [result] = self.results("classify", folder, [["a dog", "cat"]])
        parts = [f"{x['label']} {x['score']:.6f}" for x in result["scores"]]
        arguments = ["classify", folder, "a dog", "--pair", "cat"]
        self.assertEqual(self.cameo(*arguments).stdout, parts[0] + "\n")
        self.assertEqual(self.cameo(*arguments, "--all").stdout, ", ".join(parts) + "\n")
        self.assertEqual(json.loads(self.cameo(*arguments, "--json").stdout), result)

    def test_the_config_says_how_to_score(self):
        for config, scoring in [
            ({"problem_type": "multi_label_classification"}, lambda x: 1 / (1 + np.exp(-x))),
            ({"id2label": {"0": "LABEL_0"}}, lambda x: 1 / (1 + np.exp(-x))),
            ({"problem_type": "regression"}, lambda x: x),
        ]:
            folder = tiny.encoder("net", "logits", config)
            [result] = self.results("classify", folder, ["a dog"])
            labels = [f"LABEL_{i}" for i in range(3)]
            logits = tiny.encoded(folder, "a dog")
            self.assert_scores(result, scoring(logits), labels)
            self.assert_close([x["logit"] for x in result["scores"]], sorted(logits, reverse=True))

    def test_a_file_and_a_tokenizer_are_enough(self):
        folder = tiny.encoder("net", "logits", LABELS)
        expected = softmax(tiny.encoded(folder, "a dog"))
        self.assert_scores(self.results("classify", "net/onnx/model.onnx", ["a dog"])[0], expected)
        Path("net/tokenizer.json").rename("net/onnx/tokenizer.json")
        self.assert_scores(self.results("classify", "net/", ["a dog"])[0], expected)
        alone = ["net/onnx/model.onnx", "--tokenizer", "net/onnx/tokenizer.json"]
        [result] = self.results("classify", alone[0], ["a dog"], *alone[1:])
        self.assert_scores(result, expected, ["LABEL_0", "LABEL_1", "LABEL_2"])
        self.assert_fails(["classify", *alone, "cat " * 60], "62 tokens", "context may be shorter")

    def test_files_are_found_beside_the_model_and_then_in_the_other_place(self):
        tiny.encoder("net", "logits", LABELS)
        expected = self.cameo("classify", "net", "a dog", "--all").stdout
        self.assertEqual(self.cameo("classify", "net/onnx", "a dog", "--all").stdout, expected)
        Path("net/onnx").rename("onnx")
        for name in ("config.json", "tokenizer.json"):
            Path("net", name).rename(Path("onnx", name))
            Path(name).write_text("another program's")
        for path in (".", "onnx", "onnx/model.onnx"):
            self.assertEqual(self.cameo("classify", path, "a dog", "--all").stdout, expected)

    def test_a_hugging_face_cache_of_links(self):
        tiny.encoder("net", "logits", LABELS)
        expected = self.cameo("classify", "net", "a dog").stdout
        Path("cache/snapshots/main/onnx").mkdir(parents=True)
        Path("cache/blobs").mkdir()
        for number, name in enumerate(["config.json", "tokenizer.json", "onnx/model.onnx"]):
            blob, link = Path(f"cache/blobs/{number}"), Path("cache/snapshots/main", name)
            link.symlink_to(os.path.relpath(Path("net", name).rename(blob), link.parent))
        self.assertEqual(self.cameo("classify", "cache/snapshots/main", "a dog").stdout, expected)
        self.assert_fails(["classify", "cache", "a"], "name a folder in its snapshots/")
        Path("cache/blobs/0").unlink()
        self.assert_fails(["classify", "cache/snapshots/main", "a"], "config.json", "No such file")

    def test_a_fixed_length_without_a_mask_is_filled_with_the_tokenizers_padding(self):
        folder = tiny.encoder("net", "logits", LABELS, shape=(1, 6), masked=False)
        tiny.save_folder(folder, tiny.word_tokenizer(padding={"pad_id": 13}))
        inputs = {"input_ids": [[2, 5, 7, 3, 13, 13]], "token_type_ids": [[0] * 6]}
        [[logits]] = tiny.open_reference("net/onnx/model.onnx").run(None, inputs)
        self.assert_scores(self.results("classify", folder, ["a dog"])[0], softmax(logits))

    def test_text_is_cut_only_when_asked(self):
        folder, fits = tiny.encoder("net", "logits", LABELS), "a dog " * 23
        self.assert_fails(["classify", folder, fits + "cat"], "49 tokens", "context holds 48")
        done = self.cameo("classify", folder, given=f"a\n\n{fits} cat\n".encode(), status=1)
        self.assertIn("line 3: the text has 49 tokens", done.stderr)
        for result in self.results("classify", folder, [fits + "cat", fits], "--truncate"):
            self.assert_scores(result, softmax(tiny.encoded(folder, fits)))
        tiny.encoder(folder, "logits", {"model_type": "roberta", "pad_token_id": 1})
        self.assert_fails(["classify", folder, fits], "context holds 46")


class Embed(PipelineTest):
    def vectors(self, folder, texts, *flags):
        return [result["embedding"] for result in self.results("embed", folder, texts, *flags)]

    def test_each_pooling_in_a_batch(self):
        folder = tiny.encoder("net", "last_hidden_state")
        tokens = [tiny.encoded(folder, text) for text in TEXTS]
        for flags, pool in [
            ([], lambda x: unit(x.mean(0))),
            (["--provider", PROVIDERS[-1]], lambda x: unit(x.mean(0))),
            (["--no-normalize"], lambda x: x.mean(0)),
            (["--pooling", "first"], lambda x: unit(x[0])),
            (["--pooling", "last", "--no-normalize"], lambda x: x[-1]),
        ]:
            self.assert_close(self.vectors(folder, TEXTS, *flags), [pool(x) for x in tokens])
        printed = self.cameo("embed", folder, TEXTS[0]).stdout
        self.assert_close([float(x) for x in printed.split(" ")], unit(tokens[0].mean(0)))

    def test_the_model_or_its_folder_chooses_the_pooling(self):
        folder = tiny.encoder("net", "sentence_embedding")
        tokens = tiny.encoded(folder, "a dog", output=0)
        self.assert_close(self.vectors(folder, ["a dog"]), [unit(tiny.encoded(folder, "a dog"))])
        self.assert_close(self.vectors(folder, ["a dog"], "--pooling=mean"), [unit(tokens.mean(0))])
        tiny.encoder(folder, "last_hidden_state")
        (pooling := Path("net/1_Pooling/config.json")).parent.mkdir()
        for settings, place in [
            ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, 0),
            ({"pooling_mode": "cls"}, 0),
            ({"pooling_mode": ["lasttoken"]}, -1),
        ]:
            pooling.write_text(json.dumps(settings))
            self.assert_close(self.vectors(folder, ["a dog"]), [unit(tokens[place])])
        for settings, cause in [
            ({"pooling_mode_max_tokens": True}, "(max)"),
            ({"pooling_mode": "median"}, "(median)"),
            ({"pooling_mode": ["cls", "mean"]}, "several modes"),
            ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, "several modes"),
        ]:
            pooling.write_text(json.dumps(settings))
            self.assert_fails(["embed", folder, "a"], "1_Pooling/config.json", cause)

    def test_a_step_after_the_pooling_is_not_left_out_in_silence(self):
        def list_steps(*names):
            steps = [{"type": f"sentence_transformers.models.{name}"} for name in names]
            Path("net/modules.json").write_text(json.dumps(steps))

        folder = tiny.encoder("net", "last_hidden_state")
        expected = self.vectors(folder, ["a"])
        list_steps("Transformer", "Pooling", "Normalize")
        self.assertEqual(self.vectors(folder, ["a"]), expected)
        list_steps("Transformer", "Pooling", "Dense", "Normalize")
        self.assert_fails(["embed", folder, "a"], "modules.json", "'Dense'")
        self.assertEqual(self.vectors(folder, ["a"], "--pooling=mean"), expected)
        tiny.encoder(folder, "sentence_embedding")
        self.assert_close(self.vectors(folder, ["a"]), [unit(tiny.encoded(folder, "a"))])

    def test_a_model_that_quantizes_by_range_gives_a_batch_what_each_would_get_alone(self):
        folder = tiny.encoder("net", "last_hidden_state", rounds=True)
        expected = [unit(tiny.encoded(folder, text).mean(0)) for text in TEXTS]
        self.assert_close(self.vectors(folder, TEXTS), expected)

    def test_a_tokenizer_that_pads_and_truncates_changes_nothing(self):
        folder = tiny.encoder("net", "last_hidden_state")
        expected = self.vectors(folder, TEXTS)
        padding = {"strategy": {"Fixed": 128}, "direction": "Right", "pad_to_multiple_of": None}
        padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}
        truncation = {
            "direction": "Right",
            "max_length": 4,
            "strategy": "LongestFirst",
            "stride": 0,
        }
        tiny.save_folder(folder, tiny.word_tokenizer(padding=padding, truncation=truncation))
        self.assertEqual(self.vectors(folder, TEXTS), expected)

    def test_files_as_people_save_them(self):
        folder = tiny.encoder("net", "last_hidden_state")
        clean = self.cameo("embed", folder, given=b"a dog\nthe cat\n").stdout
        config = Path("net/config.json")
        config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"{", b"{\r\n"))
        saved = self.cameo("embed", folder, given=b"\xef\xbb\xbfa dog\r\n\r\nthe cat").stdout
        self.assertEqual((saved, clean.count("\n")), (clean, 2))


class Generate(PipelineTest):
    def test_every_layout_gives_a_batch_the_logits_of_each_prompt_alone(self):
        prompts = ["a longer prompt", "hi", "é!", "seven 7", "x"]
        expected = [tiny.greedy(prompt, 20) for prompt in prompts]
        for name, settings in {
            "no_cache": {},
            "no_cache_with_mask": {"inputs": BOTH},
            "fixed": {"shape": (2, tiny.CONTEXT)},
            "cache": {"cache": True, "inputs": BOTH},
            "cache_without_positions": {"cache": True, "inputs": BOTH[:1]},
            "cache_alone": {"cache": True},
            "one_token_a_run": {"cache": True, "inputs": BOTH, "shape": (1, 1)},
            "grouped": {"cache": "grouped", "inputs": BOTH},
            "last_logits": {"cache": True, "inputs": [*BOTH, "num_logits_to_keep"]},
            "all_logits": {"inputs": ["num_logits_to_keep"]},
            "merged": {"cache": True, "inputs": BOTH, "merged": True},
        }.items():
            folder = tiny.decoder(name, **settings)
            for provider in PROVIDERS if name in ("merged", "grouped") else ["cpu"]:
                results = self.results("generate", folder, prompts, "-n20", "--provider", provider)
                with self.subTest(name, provider=provider):
                    self.assertEqual([x["ids"] for x in results], [ids for ids, _ in expected])
                    self.assert_close([x["scores"] for x in results], [x for _, x in expected])
                    self.assertEqual({x["ending"] for x in results}, {"limit"})

    def writers_of_heads(self, folder, tokens):
        """How often each op writes a value that has the shape of a cache, at some length."""
        done = self.cameo("generate", folder, "hi", f"-n{tokens}", "--profile", "trace.json")
        self.assertIn("total_ms", done.stderr)
        events = json.loads(Path("trace.json").read_text())["traceEvents"]
        calls = [event["args"] for event in events if event["ph"] == "X"]
        shape = rf"F32 \[1, {tiny.HEADS}, \d+, {tiny.HEAD_WIDTH}\]"
        return Counter(call["op"] for call in calls if re.fullmatch(shape, call["output"]))

    def test_a_token_adds_its_keys_and_values_and_copies_no_cache(self):
        for name, settings in {
            "plain": {"cache": True},
            "grouped": {"cache": "grouped"},
            "merged": {"cache": True, "merged": True},
        }.items():
            folder = tiny.decoder(name, BOTH, **settings)
            one_more = self.writers_of_heads(folder, 11) - self.writers_of_heads(folder, 10)
            del one_more["MatMul"], one_more["attention"]
            self.assertEqual(one_more, {"copy": 2 * tiny.LAYERS}, name)

    def test_it_streams_the_text_and_reports_its_speed(self):
        folder, (ids, _) = tiny.decoder("net", cache=True), tiny.greedy("hi", 30, 1.5)
        done = self.cameo("generate", folder, "hi", "-n", "30", "--repetition-penalty", "1.5")
        self.assertEqual(done.stdout, bytes(ids).decode(errors="replace") + "\n")
        self.assertRegex(done.stderr, r"^cameo: 30 tokens, [\d.]+ tokens a second")
        self.assertNotEqual(ids, tiny.greedy("hi", 30)[0])

    def test_rows_end_apart_at_the_tokens_of_the_config(self):
        prompts = ["a longer prompt", "hi", "x"]
        whole = [tiny.greedy(prompt, 12)[0] for prompt in prompts]
        ends = [whole[0][2], whole[1][7]]
        folder = tiny.decoder(
            "net",
            BOTH,
            cache=True,
            config={"eos_token_id": whole[2][0]},
            generation_config={"eos_token_id": ends, "max_new_tokens": 12},
        )
        for ids, result in zip(whole, self.results("generate", folder, prompts), strict=True):
            end = min([i for i in range(12) if ids[i] in ends], default=12)
            self.assertEqual(result["ids"], ids[: end + 1])
            self.assertEqual(result["text"], bytes(ids[:end]).decode(errors="replace"))
            self.assertEqual(result["ending"], "limit" if end == 12 else "token")
        results = self.results("generate", folder, prompts, "--ignore-end-tokens")
        self.assertEqual([result["ids"] for result in results], whole)

    def test_grouped_attention_goes_on_after_a_row_has_ended(self):
        whole = [tiny.greedy(prompt, 8)[0] for prompt in ("hi", "yo")]
        end = next(x for x in whole[0][:5] if x not in whole[1])
        folder = tiny.decoder("net", BOTH, cache="grouped", config={"eos_token_id": end})
        results = self.results("generate", folder, ["hi", "yo"], "-n8")
        expected = [whole[0][: whole[0].index(end) + 1], whole[1]]
        self.assertEqual([result["ids"] for result in results], expected)

    def test_the_context_bounds_the_prompt_and_the_text(self):
        folder = tiny.decoder("net", BOTH, cache=True)
        self.assert_fails(["generate", folder, "x" * 49], "49 tokens", "context holds 48")
        for result in self.results("generate", folder, ["x" * 48, "y" * 45, "z"]):
            self.assertEqual(result["prompt_tokens"] + len(result["ids"]), 49)
            self.assertEqual(result["ending"], "context")
        self.assertIn("context of 48 tokens is full", self.cameo("generate", folder, "x").stderr)
        [result] = self.results("generate", folder, ["ab" * 30 + "c"], "--truncate", "-n", "7")
        self.assertEqual(result["ids"], tiny.greedy("ab" * 20 + "c", 7)[0])

    def test_an_empty_prompt_starts_from_the_first_token_of_the_config(self):
        self.assert_fails(["generate", tiny.decoder("net"), ""], "no tokens")
        folder = tiny.decoder("net", config={"bos_token_id": ord("x")})
        self.assertEqual(
            self.results("generate", folder, [""], "-n3")[0]["ids"], tiny.greedy("x", 3)[0]
        )

    def test_a_seed_fixes_the_samples_however_prompts_are_batched(self):
        folder, prompts = tiny.decoder("net", BOTH, cache=True), ["hi", "hi", "longer"]
        flags = ["-n", "16", "--temperature", "1.5", "--top-k", "40", "--top-p", "0.95"]
        texts = [x["text"] for x in self.results("generate", folder, prompts, *flags, "--seed=0")]
        one_by_one = self.cameo("generate", folder, *flags, "--seed=0", given=b"hi\nhi\nlonger")
        self.assertEqual(one_by_one.stdout, "\n".join(texts) + "\n")
        self.assertNotEqual(texts[0], texts[1])
        self.assertNotEqual(self.cameo("generate", folder, "hi", *flags).stdout, texts[0] + "\n")
        [result] = self.results("generate", folder, ["hi"], *flags, "--temperature", "0")
        self.assertEqual(result["ids"], tiny.greedy("hi", 16)[0])

    def test_tokens_that_split_an_emoji_or_begin_with_a_space_join_to_the_text(self):
        chain = [*">a 🦊 é".encode().replace(b" ", b"", 1), tiny.END]
        folder = tiny.scripted("bytes", tiny.byte_tokenizer(), tiny.END + 1, chain)
        self.assertEqual(self.cameo("generate", folder, ">").stdout, "a🦊 é\n")
        self.assertEqual(self.cameo("generate", folder, ">", "--stop", "🦊 ").stdout, "a\n")
        self.assertEqual(self.cameo("generate", folder, ">", "--end-token", "Ġ").stdout, "a🦊\n")

        space = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
        pieces = [[piece, -1.0] for piece in ["<unk>", "▁one", "▁two", "▁thr", "ee", "</s>"]]
        model = {"type": "Unigram", "unk_id": 0, "vocab": pieces}
        tokenizer = {"pre_tokenizer": space, "decoder": space, "model": model}
        folder = tiny.scripted("words", tokenizer, 6, [1, 2, 3, 4, 5])
        self.assertEqual(self.cameo("generate", folder, "one").stdout, " two three\n")

    def test_a_terminal_gets_no_control_characters(self):
        chain = [*b">\x1b[\t\0", tiny.END]
        folder = tiny.scripted("net", tiny.byte_tokenizer(), tiny.END + 1, chain)
        self.assertEqual(self.cameo("generate", folder, ">").stdout, "\x1b[\t\0\n")
        ours, theirs = pty.openpty()
        command = [CAMEO, "generate", folder, ">", "--provider", "cpu"]
        subprocess.run(command, stdout=theirs, stderr=subprocess.DEVNULL, check=True)
        os.close(theirs)
        with open(ours, "rb") as terminal:
            self.assertEqual(terminal.readline(), b"\\x1b[\t\\x00\r\n")


class Faults(PipelineTest):
    def test_what_is_missing_or_damaged_is_named(self):
        self.assert_fails(["embed", "nowhere", "a"], "no folder or file 'nowhere'")
        folder = tiny.encoder("net", "logits")
        for contents, cause in [
            ('{"id2label": {"1": "a"}}', "'id2label' must name each class"),
            ('{"max_position_embeddings": "many"}', "'max_position_embeddings' must be a whole"),
            ("[]", "is not a JSON object"),
            ("version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
            ('{\n"a": ', "as JSON: line 2"),
        ]:
            Path("net/config.json").write_text(contents)
            self.assert_fails(["classify", folder, "a"], "net/config.json", cause)
        Path("net/config.json").write_text("{}", encoding="utf-16")
        self.assert_fails(["classify", folder, "a"], "net/config.json", "UTF-16")
        Path("net/config.json").unlink()
        self.assert_fails(["classify", folder], "line 1", "UTF-8", given=b"a \xff")
        Path("net/tokenizer.json").rename("net/vocab.txt")
        self.assert_fails(["classify", folder, "a"], "'net/' has no tokenizer.json", "older kind")
        Path("net/onnx/model.onnx").rename("net/onnx/model_q4.onnx")
        self.assert_fails(["classify", folder, "a"], "no model.onnx", "'net/onnx/model_q4.onnx'")
        Path("net/onnx/model_q4.onnx").rename("net/model.safetensors")
        self.assert_fails(["classify", folder, "a"], "no model.onnx", "PyTorch's weights")

    def test_a_model_for_another_task_is_refused(self):
        classifier, embedder = tiny.encoder("a", "logits"), tiny.encoder("b", "last_hidden_state")
        self.assert_fails(["generate", classifier, "a"], "cannot be a generator", "F32 [batch, 3]")
        self.assert_fails(["embed", classifier, "a"], "gives no last_hidden_state")
        self.assert_fails(["classify", embedder, "a"], "gives no logits")
        self.assert_fails(["classify", tiny.decoder("c"), "a"], "not [batch, classes]")
        for name, cause in [("encoder_attention_mask", "encoder-decoder"), ("hue", "not one of")]:
            self.assert_fails(["generate", tiny.decoder("d", [name]), "a"], f"'{name}'", cause)

    def test_wrong_usage(self):
        for arguments in [
            ["embed", "net", "--pooling", "max"],
            ["generate", "net", "--top-p", "1.5"],
            ["generate", "net", "--seed", "x"],
            ["generate", "net", "--max-tokens", "0"],
        ]:
            self.assert_fails(arguments, arguments[2], status=2)


if __name__ == "__main__":
    tap.main()
