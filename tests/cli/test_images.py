"""Images, tables and IDX files as a model's inputs. The pixels must be exactly Pillow's."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import tap
from command import FLOAT, INT64, CommandTest, identity_model, save_model
from PIL import Image, ImageOps

from onnx import TensorProto, helper

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
OPEN = ("n", 3, "h", "w")


def noise(height=23, width=37, channels=3, dtype=np.uint8):
    shape = (height, width, channels)
    return np.random.default_rng(1).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def save(name, mode="RGB", size=(23, 37), **options):
    if mode in ("RGBA", "CMYK"):
        image = Image.frombytes(mode, size[::-1], noise(*size, 4).tobytes())
    else:
        image = Image.fromarray(noise(*size)).convert(mode)
    image.save(name, **options)
    return name


def write_png(name, height, width, depth, color_type, data, interlaced=False):
    """For the kinds that Pillow does not write."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(
        b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    )
    ending = chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + header + ending)
    return name


def scanlines(pixels):
    return b"".join(b"\0" + row.tobytes() for row in pixels)


def tensor(image):
    pixels = np.atleast_3d(np.asarray(image)).astype(np.float32) / np.float32(255)
    return pixels.transpose(2, 0, 1)[None]


class Inputs(CommandTest):
    def read(self, path, shape=OPEN, *flags, element=FLOAT):
        model = identity_model(element, shape)
        done = self.cameo(
            "run", model, "--provider=cpu", "--input", path, "--output-dir=out", *flags
        )
        self.notice = done.stderr
        return np.load("out/output_0.npy")

    def assert_same(self, actual, expected):
        np.testing.assert_array_equal(actual, expected, strict=True)

    def refuses(self, path, shape, *causes, flags=(), status=1):
        arguments = ["run", identity_model(FLOAT, shape), "--provider=cpu", "--input", path, *flags]
        self.assert_fails(arguments, *causes, status=status)

    def test_every_kind_of_file_in_colour_and_in_grey(self):
        paths = [save(f"{mode}.png", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
        paths += [save(f"{mode}.jpg", mode) for mode in ("L", "RGB", "CMYK")]
        paths += [
            save("clear.png", "P", transparency=3),
            save("progressive.JPEG", progressive=True, subsampling=0),
            write_png("two bits.png", 5, 12, 2, 0, scanlines(noise(5, 1))),
        ]
        starts = [
            (0, 0, 8, 8),
            (0, 4, 8, 8),
            (4, 0, 8, 4),
            (0, 2, 4, 4),
            (2, 0, 4, 2),
            (0, 1, 2, 2),
        ]
        passes = [noise()[y::down, x::across] for y, x, down, across in [*starts, (1, 0, 2, 1)]]
        paths.append(write_png("laced.png", 23, 37, 8, 2, b"".join(map(scanlines, passes)), True))
        for path in paths:
            with self.subTest(path), Image.open(path) as image:
                self.assert_same(self.read(path), tensor(image.convert("RGB")))
                self.assert_same(self.read(path, ("n", 1, "h", "w")), tensor(image.convert("L")))

    def test_a_progressive_image_of_endless_scans(self):
        whole = Path(save("a.jpg", progressive=True)).read_bytes()
        first = whole[whole.index(b"\xff\xda") :]
        first = first[: first.index(b"\xff\xc4")]
        start = whole.index(first)
        Path("a.jpg").write_bytes(whole[:start] + first * 500 + whole[start:])
        self.refuses("a.jpg", OPEN, "more than 500 scans")

    def test_sixteen_bits_are_all_kept(self):
        for color_type, channels in [(0, 1), (6, 4)]:
            pixels = noise(channels=channels, dtype=np.uint16)
            path = write_png("wide.png", 23, 37, 16, color_type, scanlines(pixels.astype(">u2")))
            expected = pixels[..., :3].transpose(2, 0, 1)[None] / np.float32(65535)
            self.assert_same(self.read(path), np.broadcast_to(expected, (1, 3, 23, 37)))
        with Image.open(
            write_png("wide.png", 23, 37, 16, 0, scanlines(pixels[..., 0].astype(">u2")))
        ) as image:
            expected = np.asarray(image.convert("F").resize((9, 11), Image.BILINEAR))
        np.testing.assert_allclose(
            self.read("wide.png", (1, 1, 11, 9))[0, 0] * 65535, expected, atol=1.1
        )

    def test_every_orientation(self):
        for orientation, kind in [*((n, "jpg") for n in range(1, 10)), (6, "png")]:
            exif = Image.Exif()
            exif.endian = "<>"[orientation % 2]
            exif[0x10F], exif[0x112] = "maker", orientation
            path = save(f"turned.{kind}", exif=exif)
            with self.subTest(orientation), Image.open(path) as image:
                self.assert_same(self.read(path), tensor(ImageOps.exif_transpose(image)))

    def test_stretching(self):
        with Image.open(save("a.png")) as image:
            for height, width in [(7, 5), (23, 36), (60, 41), (1, 1), (40, 9)]:
                for flags, kind in [((), Image.BILINEAR), (("--bicubic",), Image.BICUBIC)]:
                    with self.subTest(size=(height, width), flags=flags):
                        actual = self.read("a.png", (1, 3, height, width), *flags)
                        self.assert_same(actual, tensor(image.resize((width, height), kind)))
        self.assertIn("in RGB, stretched to 40x9, with values from 0 to 1", self.notice)

    def test_imagenet_s_recipe(self):
        for height, width in [(375, 500), (500, 333), (100, 101)]:
            with Image.open(save("a.jpg", size=(height, width))) as image:
                size = [int(256 * side / min(height, width)) for side in image.size]
                left, top = (round((side - 224) / 2) for side in size)
                cut = image.resize(size, Image.BILINEAR).crop((left, top, left + 224, top + 224))
            expected = (tensor(cut) - MEAN[:, None, None]) / DEVIATION[:, None, None]
            self.assert_same(self.read("a.jpg", OPEN, "--imagenet"), expected)

    def test_the_input_decides_the_axes_and_the_type(self):
        with Image.open(save("a.png")) as image:
            small = image.resize((6, 6), Image.BILINEAR)
            grey = tensor(image.convert("L").resize((6, 6), Image.BILINEAR))
        for shape, flags, expected in [
            (("n", 6, 6, 3), [], tensor(small).transpose(0, 2, 3, 1)),
            ((3, "h", "w"), ["--image-size=6"], tensor(small)[0]),
            (("n", 6, 6), [], grey[0]),
            (("n", 36), [], grey.reshape(1, 36)),
            (
                ("n", 108),
                ["--mean=0.5", "--deviation=2,2,2"],
                (tensor(small).reshape(1, -1) - 0.5) / 2,
            ),
        ]:
            with self.subTest(shape):
                self.assert_same(self.read("a.png", shape, *flags), expected)
        self.assert_same(
            self.read("a.png", (6, 6, 3), element=TensorProto.UINT8), np.asarray(small)
        )

    def test_an_image_s_faults(self):
        self.refuses(save("a.png"), ("n", 5, 8, 8), "cannot take the image")
        self.refuses("a.png", ("n", 35), "cannot take the image")
        self.refuses("a.png", OPEN, "one number or 3", flags=["--mean=1,2"], status=2)
        self.refuses("a.png", OPEN, "sizes from 1", flags=["--image-size=0x28"], status=2)
        self.refuses(save("a.jpg", format="GIF"), OPEN, "it is a GIF image")
        self.refuses(write_png("huge.png", 10**5, 10**5, 8, 0, b""), OPEN, "100000 by 100000")

    def test_a_table(self):
        Path("a=b.csv").write_text("Title\nid;x;y;name\n7;1,5;2;Ann\n8;3;4;Bob\n")
        expected = np.float32([[1.5, 2], [3, 4]])
        self.assert_same(self.read("x=a=b.csv:x,y", ("n", 2)), expected)
        self.assert_same(self.read("a=b.csv:^name,id", ("n", 1, 2)), expected[:, None])
        self.assert_same(self.read("a=b.csv:1", ("n",), element=INT64), np.int64([7, 8]))
        self.refuses("a=b.csv", ("n", 4), "line 3, column 'name': 'Ann' is not a number")
        Path("b.txt").write_text("0\t1\n1.234\t5\n")
        actual = self.read(
            "b.txt", ("n", 2), "--header-line=1", "--decimal-mark=,", "--separator=tab"
        )
        self.assert_same(actual, np.float32([[1234, 5]]))

    def test_idx_images_are_scaled(self):
        pixels = noise(2, 4, 4)
        Path("a-idx3-ubyte.gz").write_bytes(
            gzip.compress(struct.pack(">4I", 0x803, 2, 4, 4) + pixels.tobytes())
        )
        actual = self.read("a-idx3-ubyte.gz", ("n", 16))
        np.testing.assert_allclose(actual, pixels.reshape(2, 16) / 255, rtol=2e-7)


class Training(CommandTest):
    def train(self, shape, classes, *flags, status=0):
        """A linear model."""
        nodes = [
            helper.make_node("Flatten", ["x"], ["f"]),
            helper.make_node("MatMul", ["f", "w"], ["y"]),
        ]
        weights = {"w": np.zeros((np.prod(shape), classes), np.float32)}
        save_model(
            "m.onnx", nodes, [("x", FLOAT, ["n", *shape])], [("y", FLOAT, ["n", classes])], weights
        )
        settings = ["-o", "out.onnx", "--provider=cpu", "--threads=1"]
        settings += ["--learning-rate=0.1", "--epochs=8"]
        return self.cameo("train", "m.onnx", *settings, *flags, status=status).stderr

    def logits(self, x):
        return onnxruntime.InferenceSession("out.onnx").run(None, {"x": np.float32(x)})[0]

    def test_a_folder_of_images(self):
        for color in ("red", "blue"):
            Path("set", color).mkdir(parents=True)
            for i in range(5):
                Image.new("RGB", (5 + i, 9), color).save(f"set/{color}/{i}.jpg")
        blue_and_red = np.broadcast_to(np.eye(3)[[2, 0], None, None], (2, 4, 4, 3))
        said = self.train((4, 4, 3), 2, "--input=set", "--validation=0.2", "--batch-size=3")
        self.assertIn("the classes are 0 'blue', 1 'red'", said)
        self.assertEqual(self.logits(blue_and_red).argmax(1).tolist(), [0, 1])
        self.train((4, 4, 3), 1, "--input=set")
        self.assertEqual(np.sign(self.logits(blue_and_red)).tolist(), [[-1], [1]])
        self.assertIn("own labels", self.train((3,), 2, "--input=set", "--labels=a", status=2))
        Path("set/green").mkdir()
        save("set/green/a.png")
        self.assertIn(
            "3 classes, and the model only 2", self.train((3,), 2, "--input=set", status=1)
        )

    def test_a_table_with_words_or_numbers_for_labels(self):
        Path("a.csv").write_text("x;y;kind;code;typo\n1,5;0;rose;1;1\n0;1;iris;0;o\n2;0;rose;1;0\n")
        for column in ("kind", "code"):
            self.train((2,), 2, "--input=a.csv:x,y", f"--labels=a.csv:{column}")
            self.assertEqual(self.logits(np.eye(2)).argmax(1).tolist(), [1, 0])
        said = self.train((2,), 3, "--input=a.csv:x,y", "--labels=a.csv:typo", status=1)
        self.assertIn("line 3, column 'typo': 'o' is not a number", said)


if __name__ == "__main__":
    tap.main()
