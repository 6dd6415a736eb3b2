"""Sizes that depend on data, values other than tensors of numbers, functions and sparse tensors.
ONNX Runtime judges, and each model runs several inputs in one session."""

import numpy as np
import onnx.parser
import tap
from onnx.reference import ReferenceEvaluator
from running import Case, floats, model_of, random

import onnx
from onnx import TensorProto, helper, numpy_helper

YES, NO = np.array(True), np.array(False)


def integers(*values):
    return np.array(values, np.int64)


def words(*values):
    return np.array(values, object)


class Sizes(Case):
    def test_settings_that_change_from_run_to_run(self):
        for line, lists in [
            ("Reshape(x, s)", [[2, 12], [3, 8], [0, -1], [4, 6], [-1, 2], [24], [6, 4], [0, 12]]),
            ("ReduceSum(x, s)", [[0], [1], [2], [-1], [1, 2], [], [1]]),
            ("Slice(x, s, ends, axes)", [[0], [1], [2], [9], [-1], [-3], [2**62], [3]]),
            ("Pad(x, s)", [[0, 1, 2, 0, 1, 2], [1, 2, 1, 3, 1, 1], [-1, 3, 0, 1, -2, 4]]),
            ("Tile(x, s)", [[1, 1, 1], [2, 1, 3], [1, 0, 2], [3, 2, 1]]),
            ("Unsqueeze(x, s)", [[1], [2], [3], [0], [1]]),
        ]:
            text = f"(float[2, 3, 4] v, int64[k] s) => (y) {{ x = Neg(v) z = {line} y = Abs(z) }}"
            with self.subTest(line):
                sets = [[floats(2, 3, 4), integers(*s)] for s in lists]
                self.check_sets(model_of(text, ends=[4], axes=[2]), sets)

    def test_a_computed_size_keeps_its_meaning_after_others_made_it_dynamic(self):
        text = "(float[2, 6] x, int64[2] s) => (y) { t = Sub(s, two) r = Reshape(x, t) y = Neg(r) }"
        sets = [[floats(2, 6), integers(*s)] for s in [(5, 6), (6, 5), (2, 8), (1, 5), (8, 4)]]
        self.check_sets(model_of(text, two=[2]), sets)

    def test_an_input_s_size_keeps_its_meaning_to_reshape(self):
        text = """(float[2, 6] x, float[a, b] like) => (y) {
            sizes = Shape(like)
            s = Sub(sizes, less)
            r = Reshape(x, s)
            y = Neg(r)
        }"""
        for less, shapes in [(0, [(3, 4), (0, 6), (2, 0), (4, 3)]), (1, [(0, 5), (4, 5), (1, 0)])]:
            sets = [[floats(2, 6), floats(*shape)] for shape in shapes]
            self.check_sets(model_of(text, less=[less]), sets)
        self.fails(model_of(text, less=[0]), [floats(2, 6), floats(0, 5)], "number of elements")

    def test_a_detector_keeps_its_weights_as_parameters(self):
        text = """(float[n, 6] x) => (y, z, r) {
            boxes = MatMul(x, place)
            logits = MatMul(x, rate)
            scores = Sigmoid(logits)
            b = Unsqueeze(boxes, zero)
            t = Transpose(scores)
            s = Unsqueeze(t, zero)
            chosen = NonMaxSuppression(b, s, most, overlap, least)
            at = Gather<axis = 1>(chosen, two)
            kept = Gather(boxes, at)
            count = Shape(at)
            k = Min(count, most)
            sums = ReduceSum<keepdims = 0>(kept, one)
            y, z = TopK(sums, k)
            total = Size(at)
            r = Range(two, total, two)
        }"""
        settings = {"most": [5], "overlap": np.float32([0.2]), "least": np.float32([0.6])}
        model = model_of(
            text, place=floats(6, 4), rate=floats(6, 3), zero=[0], one=[1], two=2, **settings
        )
        sets = [[floats(n, 6)] for n in (30, 30, 4, 50, 1)] + [[np.zeros((3, 6), "f")]]
        self.assertEqual(self.check_sets(model, sets), ["parameter place", "parameter rate"])

    def test_sizes_that_are_computed_from_data_or_through_floats(self):
        text = """(float[1, 1, h, w] x) => (a, b, c) {
            sizes = Shape(x)
            wide = Cast<to = 1>(sizes)
            scaled = Mul(wide, scales)
            whole = Cast<to = 7>(scaled)
            a = Resize(x, , , whole)
            b = Squeeze(a)
            flat = Reshape(x, all)
            best = ArgMax(flat)
            c = Slice(flat, best, end)
        }"""
        model = model_of(text, scales=np.float32([1, 1, 1.5, 2]), all=[-1], end=[99])
        self.check_sets(model, [[floats(1, 1, *s)] for s in [(2, 2), (4, 3), (1, 5), (4, 3)]])

    def test_pads_as_pytorch_arranges_them_and_a_flat_signal(self):
        text = """(float[1, n] x) => (y, z) {
            n = Shape<start = 1>(x)
            counts = Concat<axis = 0>(n, rest)
            pairs = Reshape(counts, by_two)
            turned = Slice(pairs, last, before, zero, last)
            sides = Transpose(turned)
            flat = Reshape(sides, last)
            narrow = Cast<to = 6>(flat)
            pads = Cast<to = 7>(narrow)
            y = Pad(x, pads)
            z = STFT(x, step, , step)
        }"""
        lists = {"rest": [1, 0, 2], "by_two": [-1, 2], "last": [-1], "before": [-9], "zero": [0]}
        self.check_sets(model_of(text, step=2, **lists), [[floats(1, n)] for n in (4, 7)])

    def test_a_list_of_scales_whose_length_changes(self):
        text = "(uint8[2, 3] x, float[k] s) => (y) { y = DequantizeLinear(x, s) }"
        x = np.arange(6, dtype=np.uint8).reshape(2, 3)
        self.check_sets(model_of(text), [[x, floats(k)] for k in (3, 1)])

    def test_selections(self):
        text = """(float[n, 3] x) => (a, b, c, d, e, f, g, h) {
            a = NonZero(x)
            sums = ReduceSum<keepdims = 0>(x, one)
            any = Cast<to = 9>(sums)
            b = Compress<axis = 0>(x, any)
            c, d, e, f = Unique<sorted = 0>(x)
            g, , h = Unique<axis = 0>(x)
        }"""
        sets = [[np.float32(random.integers(-1, 2, (n, 3)))] for n in (40, 7, 1)]
        self.check_sets(model_of(text, one=[1]), sets)

    def test_an_index_out_of_range_is_an_error(self):
        x = floats(2)
        for body, inputs, text in [
            ("c = Cast<to = 9>(s) y = Compress(x, c)", [x, integers(0, 0, 1)], "out of range"),
            ("q = SplitToSequence(x) y = SequenceAt(q, s)", [x, integers(2)], "position 2 is out"),
            ("q = SplitToSequence(x) y = SequenceErase(q, s)", [x, integers(-3)], "position -3"),
            ("q = SequenceEmpty() y = SequenceInsert(q, x, s)", [x, integers(1)], "position 1"),
            ("y = SplitToSequence(x, s)", [x, integers(1, 2)], "outside its axis"),
            ("y, z = TopK(x, s)", [x, integers(3)], "3"),
        ]:
            with self.subTest(body):
                model = model_of(f"(float[n] x, int64[k] s) => (y) {{ {body} }}")
                self.fails(model, inputs, text)


class ControlFlow(Case):
    def test_a_merged_decoder_s_branches_have_different_shapes(self):
        text = """(float[n, 4] x, float[m, 4] past, bool[1] cached) => (y, present) {
            turned = Transpose(w)
            mixed, present = If<then_branch = t () => (a, b) {
                k = MatMul(x, turned)
                b = Concat<axis = 0>(past, k)
                a = ReduceSum<keepdims = 0>(b, zero)
            }, else_branch = e () => (c, d) {
                d = MatMul(x, w)
                c = Relu(d)
            }>(cached)
            y = MatMul(mixed, w)
        }"""
        sizes = [(5, 0, False), (1, 5, True), (1, 6, True), (3, 0, False), (1, 3, True)]
        sets = [[floats(n, 4), floats(m, 4), np.array([c])] for n, m, c in sizes]
        self.check_sets(model_of(text, w=floats(4, 4), zero=[0]), sets)

    def test_branches_whose_sizes_are_equal_only_sometimes(self):
        text = """(float[n] a, float[m] b, bool p) => (y) {
            y = If<then_branch = t () => (c) { c = Neg(a) },
                   else_branch = e () => (d) { d = Abs(b) }>(p)
        }"""
        sets = [[floats(2), floats(m), p] for m in (2, 3) for p in (YES, NO)]
        self.check_sets(model_of(text), sets)

    def test_a_branch_need_not_fit_when_it_is_not_taken(self):
        text = """(float[n, m] x) => (y) {
            sizes = Shape<start = 1>(x)
            single = Equal(sizes, one)
            y = If<then_branch = t () => (c) { c = Squeeze(x, one) },
                   else_branch = e () => (d) { d = Identity(x) }>(single)
        }"""
        self.check_sets(model_of(text, one=[1]), [[floats(2, m)] for m in (3, 1, 4, 1)])

    def test_a_loop_grows_its_states_and_stacks_until_the_data_stops_it(self):
        text = """(float[n] x, bool start) => (grown, seq(float[]) list, sums) {
            none = SequenceEmpty()
            grown, list, sums = Loop<body = b (int64 i, bool c, float[] s, seq(float[]) q)
                                     => (bool go, float[] next, seq(float[]) more, float[1] sum) {
                sum = ReduceSum(s)
                next = Concat<axis = 0>(s, sum)
                at = Unsqueeze(i, zero)
                tail = Slice(next, at, end)
                more = SequenceInsert(q, tail)
                go = Less(sum, bound)
            }>(limit, start, x, none)
        }"""
        model = model_of(text, zero=[0], end=[99], bound=np.float32(20), limit=7)
        starts = [([1, 2], YES), ([30], YES), ([1], NO), ([-1, 0, -2], YES)]
        self.check_sets(model, [[np.float32(x), start] for x, start in starts])

    def test_more_outputs_than_an_op_can_have(self):
        def branch(name, operator):
            outputs = [f"{name}{i}" for i in range(70)]
            nodes = " ".join(f"{output} = {operator}(x)" for output in outputs)
            return f"{name} () => ({', '.join(outputs)}) {{ {nodes} }}"

        outputs = ", ".join(f"y{i}" for i in range(70))
        text = f"""(float[2] x, bool p) => (y0, y69) {{ {outputs} =
            If<then_branch = {branch("t", "Neg")}, else_branch = {branch("e", "Abs")}>(p) }}"""
        self.check_sets(model_of(text), [[floats(2), YES], [floats(2), NO]])

    def test_scan_at_opset_8(self):
        text = """(int64[b] lengths, float[b, 2] start, float[b, t, 2] x) => (last, all) {
            last, all = Scan<num_scan_inputs = 2, directions = [0, 1],
                             body = b (float[2] s, float[2] u, float[2] v)
                                    => (float[2] next, float[2] out) {
                next = Sub(u, s)
                out = Mul(next, v)
            }>(LENGTHS, start, x, x)
        }"""
        sets = [[integers(*n), floats(len(n), 2), floats(len(n), 3, 2)] for n in ([3, 1], [2])]
        for lengths in ("lengths", '""'):
            self.check_sets(model_of(text.replace("LENGTHS", lengths), 8), sets)
        model = model_of(text.replace("LENGTHS", "lengths"), 8)
        self.fails(model, [integers(4), *sets[1][1:]], "the length 4 is not from 0 to 3")
        self.refused(model_of(text.replace("[0, 1]", "[1]").replace("LENGTHS", '""'), 8), "2 entr")


class Containers(Case):
    def test_sequences_between_compiled_parts(self):
        text = """(float[n, 2] x, seq(float[]) given, int64 at) => (seq(float[]) all, joined, y) {
            a = Neg(x)
            rows = SplitToSequence<keepdims = 0>(a)
            row = SequenceAt(rows, at)
            y = Abs(row)
            more = SequenceInsert(given, y, at)
            all = SequenceMap<body = b (float[] item, float[] whole) => (float[] out) {
                out = Mul(item, whole)
            }>(more, row)
            joined = ConcatFromSequence<axis = -1, new_axis = 1>(all)
        }"""
        cases = [(3, 2, 1), (1, 0, 0), (5, 4, -2), (3, 2, 2)]
        sets = [[floats(n, 2), [*floats(m, 2)], np.array(at)] for n, m, at in cases]
        self.check_sets(model_of(text), sets)
        wrong = [floats(1, 2), [integers(1)], np.array(0)]
        self.fails(model_of(text), wrong, "expected sequence of F32 [...], got sequence of 1 I64")

    def test_optionals(self):
        text = """(optional(float[2]) x) => (optional(float[2]) y, has) {
            has = OptionalHasElement(x)
            y = If<then_branch = t () => (optional(float[2]) a) {
                v = OptionalGetElement(x)
                w = Neg(v)
                a = Optional(w)
            }, else_branch = e () => (optional(float[2]) b) { b = Identity(x) }>(has)
        }"""
        self.check_sets(model_of(text), [[floats(2)], [None], [floats(2)]])
        text = "(optional(float[2]) x) => (y) { y = OptionalGetElement(x) }"
        self.fails(model_of(text), [None], "the optional is empty")
        text = "(seq(float[2]) x) => (y) { y = Relu(x) }"
        self.fails(model_of(text), [[]], "input 0 must be a tensor")

    def test_a_map_passes_through(self):
        model = model_of("(map(int64, float) x) => (map(int64, float) x) {}")
        given = {7: np.float32(0.5), -1: np.float32(2)}
        self.check(model, given, expected=[given])


class Strings(Case):
    X = words("a", "", "çé", "a b", "dd", "a").reshape(2, 3)

    def line(self, line, x, opset=20, oracle=False, **initializers):
        kind = "string" if x.dtype == object else helper.np_dtype_to_tensor_dtype(x.dtype)
        outputs = line.split(" = ")[0]
        model = model_of(f"(string[] x) => ({outputs}) {{ {line} }}", opset, **initializers)
        if kind != "string":
            model.graph.input[0].type.tensor_type.elem_type = kind
        expected = ReferenceEvaluator(model).run(None, {"x": x}) if oracle else None
        with self.subTest(line):
            self.check(model, x, expected=expected)

    def test_operators_that_only_move_elements(self):
        for line, settings in [
            ("y = Transpose(x)", {}),
            ("y = Concat<axis = 1>(x, x)", {}),
            ("y = Gather<axis = 1>(x, a)", {"a": [[2, -3]]}),
            ("y = GatherElements(x, a)", {"a": [[1, 0, 1]]}),
            ("y = Slice(x, a, b, c, a)", {"a": [-1], "b": [-9], "c": [1]}),
            ("y = Expand(x, a)", {"a": [2, 1, 1]}),
            ("y = Tile(x, a)", {"a": [2, 2]}),
            ("y, z = Split<axis = 1>(x, a)", {"a": [1, 2]}),
            ("y = Where(a, x, b)", {"a": [True, False, True], "b": words("no")}),
            ("y = ScatterElements(x, a, b)", {"a": [[1, 0]], "b": words("p", "q")[None]}),
            ("y = Compress(x, a)", {"a": [True, False, True]}),
            ("y, z = Unique(x)", {}),
            ("y = Equal(x, a)", {"a": words("a")}),
            ("y = StringConcat(x, a)", {"a": words("1", "2", "")}),
            ("y = Shape(x)", {}),
        ]:
            self.line(line, self.X, **settings)
        model = model_of("(string[1] x) => (y) { y = Pad(x, a) }", a=[1, 0])
        self.check(model, words("a"), expected=[words("", "a")])
        model = model_of('() => (y) { y = Constant<value_strings = ["a", "b"]>() }')
        self.check(model, expected=[words("a", "b")])

    def test_a_cast_to_a_type_by_its_name(self):
        model = model_of('(float[2] x) => (y) { y = Cast<to = "STRING">(x) }', 5)
        self.check(model, np.float32([0.5, -3]), expected=[words("0.5", "-3")])

    def test_casts(self):
        for x in [
            np.float32([0.1, -100, 1e-20, 3e9, np.nan, np.inf, -np.inf]),
            integers(-(2**63), 2**53 + 1),
            np.uint8([255]),
        ]:
            self.line("y = Cast<to = 8>(x)", x)
        self.line("y = Cast<to = 1>(x)", words("1e-3", "-2", "+INF", "-inf", "NaN"))
        self.line("y = Cast<to = 7>(x)", words("9007199254740993", "-5", "100.5"))
        model = model_of("(double[9] x) => (y) { t = Cast<to = 8>(x) y = Cast<to = 11>(t) }")
        model.graph.node.append(helper.make_node("Equal", ["x", "y"], ["same"]))
        model.graph.output[0].name = "same"
        self.check(model, random.random(9), expected=[np.ones(9, bool)])
        model = model_of("(string[1] x) => (y) { y = Cast<to = 1>(x) }")
        self.fails(model, [words("1 m")], "'1 m' is not a number")

    def test_splitting(self):
        x = words(" a  b\tc\u2003d ", "", "a--b-", "   ")
        for settings in ["", "<maxsplit = 1>", '<delimiter = "-">', '<delimiter = "--">']:
            self.line(f"y, z = StringSplit{settings}(x)", x, oracle=True)

    def test_normalizing(self):
        text = """(string[1, n] x) => (y) {
            y = StringNormalizer<case_change_action = "UPPER", stopwords = ["ÉTÉ", "the"]>(x) }"""
        for x, y in [(["été", "Ωμεγα", "The", "ɐ"], ["ΩΜΕΓΑ", "Ɐ"]), (["THE"], [""])]:
            self.check(model_of(text), words(*x)[None], expected=[words(*y)[None]])

    def test_patterns_match_whole_strings_without_backtracking(self):
        x = words("ab", "a", "abc", "ab\n", "é", "", "a" * 60)
        for pattern in ["a|ab", "a.*?", "ab$", ".", "(a*)*b", r"\\pL+", ""]:
            self.line(f'y = RegexFullMatch<pattern = "{pattern}">(x)', x)
        model = model_of('(string[1] x) => (y) { y = RegexFullMatch<pattern = "(a">(x) }', 20)
        self.refused(model, "the pattern is wrong")

    def test_ngrams_of_words(self):
        x = random.choice(words("a", "b", "c", "d"), (3, 12))
        for mode in ("TF", "IDF", "TFIDF"):
            line = f"""y = TfIdfVectorizer<mode = "{mode}", min_gram_length = 1,
                max_gram_length = 3, max_skip_count = 2, ngram_counts = [0, 2, 6],
                ngram_indexes = [4, 0, 3, 1, 2], weights = [0.5, 2.0, 3.0, 4.0, 5.0],
                pool_strings = ["a", "c", "a", "b", "c", "c", "a", "b", "c"]>(x)"""
            self.line(line, x)


class Functions(Case):
    def model(self, graph, *functions, opset=17):
        header = f'<ir_version: 10, opset_import: ["": {opset}, "f": 1]> main '
        own = '<domain: "f", opset_import: ["": 17, "f": 1]> '
        texts = [text if text[0] == "<" else own + text for text in functions]
        return onnx.parser.parse_model(header + graph + " ".join(texts))

    def test_nested_calls_with_attributes_defaults_and_subgraphs(self):
        model = self.model(
            """(float[n] x, bool p) => (a, b, c) {
                a = f.Twice<slope = 0.25>(x, p)
                t = f.Twice(a, p)
                b, c = f.Leak(t, x)
            }""",
            """Twice <slope: float = 2.0> (x, p) => (y) {
                t, u = f.Leak<a = @slope>(x)
                y = If<then_branch = g () => (r) { r, s = f.Leak<a = @slope>(t) },
                       else_branch = h () => (r) { r = Elu<alpha: float = @slope>(u) }>(p)
            }""".replace("<a = ", "<a: float = "),
            """Leak <a> (x, low) => (y, t) {
                t = LeakyRelu<alpha: float = @a>(x)
                y = Neg(t)
            }""",
        )
        self.check_sets(model, [[floats(9), YES], [floats(4), NO]])

    def test_overloads_and_outputs_that_are_inputs(self):
        model = self.model(
            "(float[3] x) => (a, b, c) { a = f.Do:neg(x) b, c = f.Do(x) }",
            '<domain: "f", overload: "neg", opset_import: ["": 17]> Do (x) => (y) { y = Neg(x) }',
            "Do (x) => (x, y) { y = Abs(x) }",
        )
        x = floats(3)
        self.check(model, x, expected=[-x, x, abs(x)])

    def test_a_function_s_nodes_mean_what_its_own_opset_says(self):
        old = '<domain: "f", opset_import: ["": 11]> Old (x) => (y) { y = Softmax<axis = 0>(x) }'
        model = self.model("(float[2, 3] x) => (a, b) { a = f.Old(x) b = Softmax<axis=0>(x) }", old)
        x = floats(2, 3)
        self.check(model, x, expected=[np.exp(x) / np.exp(x).sum(), np.exp(x) / np.exp(x).sum(0)])

    def test_refusals(self):
        graph = "(float[3] x) => (y) { t = Gone(x) y = f.A(t) }"
        a = "A (x) => (y) { y = f.B(x) }"
        model = self.model(graph, a, "B (x) => (y) { t = f.C(x) y = Lost(t) }")
        self.refused(model, "Gone (opset 17), f.C (opset 1), Lost (opset 17)")
        self.refused(self.model(graph, a, "B (x) => (y) { y = f.A(x) }"), "'f.A' calls itself")
        self.refused(self.model(graph, a, a), "two functions are named 'f.A'")
        chain = [f"F{i} (x) => (y) {{ y = f.F{i + 1}(x) }}" for i in range(99)]
        self.refused(self.model("(float x) => (y) { y = f.F0(x) }", *chain), "over 64 deep")
        pairs = [f"F{i} (x) => (y) {{ t = f.F{i + 1}(x) y = f.F{i + 1}(t) }}" for i in range(40)]
        self.refused(self.model("(float x) => (y) { y = f.F0(x) }", *pairs), "too many nodes")


class Sparse(Case):
    def model(self, indices):
        values = numpy_helper.from_array(np.float32([1, 2, 3]), "w")
        sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
        model = model_of("(float[2, 3] x) => (y) { t = Add(x, w) y = Mul(t, c) }")
        model.graph.sparse_initializer.append(sparse)
        model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse))
        return model

    def test_both_kinds_of_indices(self):
        for indices in [integers(1, 3, 5), integers([0, 1], [1, 0], [1, 2])]:
            self.assertEqual(self.check(self.model(indices), floats(2, 3)), ["parameter w"])

    def test_strings_and_types_of_other_widths(self):
        for element, values, to in [
            (TensorProto.STRING, ["a", "bc", "d"], TensorProto.STRING),
            (TensorProto.BOOL, [True, False, True], TensorProto.FLOAT),
            (TensorProto.INT4, [-8, 7, -1], TensorProto.FLOAT),
            (TensorProto.FLOAT16, [0.5, -2, 3], TensorProto.FLOAT),
            (TensorProto.INT64, [-5, 6, 7], TensorProto.FLOAT),
        ]:
            model = model_of(f"() => (y) {{ y = Cast<to = {to}>(w) }}", 21)
            parts = helper.make_tensor("w", element, [3], values), integers(2, 3, 6)
            sparse = helper.make_sparse_tensor(parts[0], numpy_helper.from_array(parts[1]), [7])
            model.graph.sparse_initializer.append(sparse)
            dense = words(*[""] * 7) if to == TensorProto.STRING else np.zeros(7, np.float32)
            dense[parts[1]] = values
            with self.subTest(element):
                self.check(model, expected=[dense])

    def test_refusals(self):
        self.refused(self.model(integers(1, 3, 6)), "the index 6 is out of range for [2, 3]")
        self.refused(self.model(integers([0, 1], [0, 3], [1, 2])), "the index 3 is out of range")
        self.refused(self.model(integers(1, 3)), "the indices I64 [2] do not fit")
        model = model_of("() => (w) {}")
        model.graph.initializer.append(helper.make_tensor("w", TensorProto.STRING, [1], [b"a"]))
        model.graph.initializer[0].dims[0] = 2
        self.refused(model, "STRING [2] has 1 strings")


if __name__ == "__main__":
    tap.main()
