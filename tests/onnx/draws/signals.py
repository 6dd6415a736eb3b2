"""Fourier transforms and their windows."""

from operator_trials import Trial, setting

from .dice import FLOATS, draws


@draws
def fourier(d):
    shape, opset = d.numbers(1, 3, d.number(2, 3)), d.pick(17, 20)
    axis, inverse, one_sided = d.number(1, len(shape) - 1), d.maybe(1), d.maybe(1)
    lengths = [2, 5, 12, 64, 67, 100, 134, 400, 1009, 37 * 37]
    shape[axis], length = d.pick(*lengths), d.maybe(setting(d.pick(1, *lengths)))
    x = d.values(d.pick(*FLOATS), *shape, 1 + bool(inverse) if one_sided else d.number(1, 2))
    options, axis = {"inverse": inverse, "onesided": one_sided}, d.pick(axis, axis - x.ndim)
    if opset == 17:
        return Trial("DFT", opset, [x, length], options | {"axis": axis})
    return Trial("DFT", opset, [x, length, setting(axis)], options)


@draws
def short_time_fourier(d):
    dtype, length, one_sided = d.pick(*FLOATS), d.pick(4, 7, 80), d.maybe(0)
    x = d.values(dtype, 2, length + d.number(0, 20), 1)
    window = d.maybe(d.values(dtype, length))
    size = setting(length) if window is None else d.maybe(setting(length))
    return Trial("STFT", 17, [x, setting(d.number(1, 9)), window, size], {"onesided": one_sided})


@draws
def windows(d):
    options = {"periodic": d.maybe(0), "output_datatype": d.maybe(11)}
    name = d.pick("Hann", "Hamming", "Blackman") + "Window"
    return Trial(name, 17, [setting(d.number(2, 40), d.pick("int32", "int64"))], options)


@draws
def mel_weights(d):
    sizes = [d.number(1, 40), d.pick(16, 255, 400), d.pick(8000, 16000)]
    edges = [setting(d.number(*span), "float32") for span in [(0, 300), (2000, 3900)]]
    options = {"output_datatype": d.maybe(11)}
    return Trial("MelWeightMatrix", 17, [*map(setting, sizes), *edges], options)
