"""examples/embedding_service, whose threads share a pipeline."""

import os
import subprocess
import unittest

import numpy as np
import tap
from tiny_models import WORDS, encoded, encoder


class Service(unittest.TestCase):
    def test_each_request_gets_its_own_answer_whatever_fails_beside_it(self):
        folder = encoder("model", "last_hidden_state")
        words, random = [word for word in WORDS if word.isalpha()], np.random.default_rng(0)
        texts = [" ".join(random.choice(words, 1 + i % 7)) for i in range(60)]
        requests = b"".join(text.encode() + b"\r\n\xff\n" for text in texts)
        command = [os.environ["SERVICE"], folder, "8"]
        printed = subprocess.run(command, input=requests, capture_output=True, check=True).stdout
        answers = dict(line.split(" ", 1) for line in printed.decode().splitlines())
        self.assertEqual(len(answers), 2 * len(texts))
        for i, text in enumerate(texts):
            mean = encoded(folder, text).mean(0)
            vector = np.array(answers[str(2 * i + 1)].split(), float)
            np.testing.assert_allclose(vector, mean / np.linalg.norm(mean), atol=1e-5)
            self.assertRegex(answers[str(2 * i + 2)], "^error: .*UTF-8")


if __name__ == "__main__":
    tap.main()
