"""run_optimum.py REPOSITORY TASK FOLDER: exports a model as optimum-cli does.

The task "merged" joins the files without and with a cache under an If, as older releases did."""

import functools
import sys
from pathlib import Path

from optimum.exporters.onnx import main_export, model_configs
from optimum.onnx import merge_decoders

# From Python 3.14 a partial binds like a method, which the exporter does not expect.
for config in vars(model_configs).values():
    maker = vars(config).get("NORMALIZED_CONFIG_CLASS") if isinstance(config, type) else None
    if isinstance(maker, functools.partial):
        config.NORMALIZED_CONFIG_CLASS = staticmethod(maker)


def export_merged(repository, folder):
    import transformers

    settings = transformers.AutoConfig.from_pretrained(repository)
    parts = {
        name: model_configs.GPT2OnnxConfig(
            settings, use_past=True, use_past_in_inputs=has_past, task="text-generation"
        )
        for name, has_past in [("start", False), ("step", True)]
    }
    paths = [folder / f"{name}.onnx" for name in parts]
    for path, part in zip(paths, parts.values(), strict=True):
        main_export(
            repository,
            folder,
            "text-generation-with-past",
            do_validation=False,
            custom_onnx_configs={"model": part},
        )
        (folder / "model.onnx").rename(path)
    merge_decoders(*paths, save_path=folder / "decoder_model_merged.onnx")
    for path in paths:
        path.unlink()


repository, task, folder = sys.argv[1:]
if task == "merged":
    export_merged(repository, Path(folder))
else:
    main_export(repository, folder, task, do_validation=False)
