"""Times a process from its start to its first embedding: Cameo, and a script on ONNX Runtime.

    python bench/first_embedding.py build/cameo FOLDER [OPTION]...

FOLDER has onnx/model.onnx, tokenizer.json and config.json of Xenova/all-MiniLM-L6-v2, and the
options go to cameo embed. It needs onnxruntime and tokenizers, as in requirements/parity.txt.
"""

import statistics
import subprocess
import sys
import time

ROUNDS = 7
TEXT = "How long does it take to get the first embedding?"

# As lean as a script can be: it imports neither transformers nor PyTorch.
SCRIPT = """
import sys
import numpy, onnxruntime, tokenizers
folder, text = sys.argv[1:]
tokenizer = tokenizers.Tokenizer.from_file(folder + "/tokenizer.json")
tokenizer.no_padding()
session = onnxruntime.InferenceSession(folder + "/onnx/model.onnx")
tokens = tokenizer.encode(text)
rows = {
    "input_ids": tokens.ids,
    "attention_mask": tokens.attention_mask,
    "token_type_ids": tokens.type_ids,
}
vector = session.run(None, {name: numpy.array([row]) for name, row in rows.items()})[0][0].mean(0)
print(*vector / numpy.linalg.norm(vector), flush=True)
"""


def first_embedding(command: list[str]) -> tuple[float, list[float]]:
    """The seconds until it is printed, so that neither side pays for its exit."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        line = process.stdout.readline()
        seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return seconds, [float(number) for number in line.split()]


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    cameo, folder, *options = sys.argv[1:]
    commands = [
        [cameo, "embed", folder, TEXT, *options],
        [sys.executable, "-c", SCRIPT, folder, TEXT],
    ]
    # The first round checks the results, and brings the files into memory.
    vectors = [first_embedding(command)[1] for command in commands]
    cosine = sum(a * b for a, b in zip(*vectors, strict=True))
    if not cosine > 0.9999:
        sys.exit(f"the embeddings differ: their cosine is {cosine}")
    rounds = [[first_embedding(command)[0] for command in commands] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
    print(f"Cameo {ours:.0f} ms, Python on ONNX Runtime {theirs:.0f} ms: {ours / theirs:.2f} of it")


if __name__ == "__main__":
    main()
