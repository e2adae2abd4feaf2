"""Runs one step of each model that a JSON file lists, as its table's authors timed it.

Each step lies in the range `step`, and starts with a fill of `MARK` and its number that parts it
from the others. This script is captured: see captures.py.
"""

import contextlib
import gc
import json
import sys
import traceback
from pathlib import Path

import torch

MARK = 7919
_BERT = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
_OPT = {"hidden_size": 2048, "ffn_dim": 8192, "num_attention_heads": 32, "num_hidden_layers": 24}
_SWITCH = {
    **{"d_model": 1024, "d_ff": 16384, "d_kv": 128, "num_heads": 32, "num_experts": 4},
    **{"num_layers": 24, "num_decoder_layers": 24, "expert_capacity": 64},
    **{"num_sparse_encoder_layers": 12, "num_sparse_decoder_layers": 12},
}
_QWEN = {
    **{"hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28},
    **{"num_attention_heads": 12, "num_key_value_heads": 2, "max_position_embeddings": 131072},
}
CONFIGS = {
    "bert_large": ("Bert", {**_BERT, "num_hidden_layers": 24}),
    "gpt2_large": ("GPT2", {"n_embd": 1280, "n_head": 20, "n_layer": 36}),
    "gpt3_27": ("GPT2", {"n_embd": 2560, "n_head": 32, "n_layer": 32, "n_positions": 2048}),
    "gpt3_xl": ("GPT2", {"n_embd": 3072, "n_head": 24, "n_layer": 24, "n_positions": 2048}),
    "opt_13": ("OPT", _OPT),
    "switchxl4": ("SwitchTransformers", _SWITCH),
    "bertmodel_large": ("Bert", {**_BERT, "num_hidden_layers": 24}),
    "gpt2model_gpt2": ("GPT2", {}),
    "optmodel_opt-1p3b": ("OPT", _OPT),
    "qwen2model_qwen2-1p5b": ("Qwen2", _QWEN),
    "vitmodel_large": ("ViT", {**_BERT, "num_hidden_layers": 24}),
    "mobilevitmodel_small": ("MobileViT", {}),
}
"""Each model's classes, and what differs from their defaults."""


@contextlib.contextmanager
def timed(number=None):
    with torch.profiler.record_function("step"):
        if number is not None:
            torch.zeros(MARK, number + 1, dtype=torch.int16, device="cuda")
        yield
        torch.cuda.synchronize()


def _config(model, **more):
    import transformers

    family, changes = CONFIGS[model]
    return getattr(transformers, f"{family}Config")(**changes, **more)


def transformers_step(number, model, mode, option, batch, seq_len):
    """NeuSight's: the forward and the backward pass are timed apart, and the loss is not."""
    import transformers

    trains, family = mode == "train", CONFIGS[model][0]
    head = {"Bert": "PreTraining" if trains else "SequenceClassification"}
    head = (head | {"SwitchTransformers": "Seq2SeqLM"}).get(family, "CausalLM")
    with torch.device("cuda"):
        network = getattr(transformers, f"AutoModelFor{head}").from_config(
            _config(model), attn_implementation="eager"
        )
        ids = torch.ones(int(batch), int(seq_len), dtype=torch.int64)
    network.train(trains)
    network = torch.compile(network) if option == "fusion" else network
    inputs = [ids] * (3 if head == "Seq2SeqLM" else 1)
    for measured in (False, True)[not (trains or option) :]:
        with (
            timed(number) if measured else contextlib.nullcontext(),
            torch.set_grad_enabled(trains),
        ):
            result = network(*inputs)
        if trains:
            logits = result["prediction_logits" if family == "Bert" else "logits"]
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten())
            with timed() if measured else contextlib.nullcontext():
                loss.backward()


def energy_step(number, model, dtype, batch, seq_len):
    """Rows that name no attention take as long as those that name `eager`."""
    import transformers

    dtype = {"bf16": torch.bfloat16, "fp32": torch.float32}[dtype]
    with torch.device("cuda"):
        if model == "resnet101":
            import torchvision

            network = torchvision.models.resnet101()
        else:
            config = _config(model, use_cache=False)
            network = transformers.AutoModel.from_config(config, attn_implementation="eager")
        if seq_len:
            given = torch.ones(int(batch), int(seq_len), dtype=torch.int64)
        else:
            side = 256 if model.startswith("mobilevit") else 224
            given = torch.zeros(int(batch), 3, side, side, dtype=dtype)
    network.to(dtype).eval()
    with timed(number), torch.no_grad():
        network(given)


def timm_step(number, model, mode, layout, batch, image_px):
    """That of its benchmark.py. Under PyTorch 1.12, gradients were zeroed and not dropped."""
    import timm

    order = torch.channels_last if layout == "nhwc" else torch.contiguous_format
    with torch.device("cuda") if mode == "infer" else contextlib.nullcontext():
        network = timm.create_model(model)
    network = network.to("cuda", memory_format=order).train(mode == "train")
    images = torch.zeros(int(batch), 3, int(image_px), int(image_px), device="cuda")
    images = images.contiguous(memory_format=order)
    if mode == "infer":
        with timed(number), torch.no_grad(), torch.autocast("cuda"):
            network(images)
        return
    optimiser = torch.optim.SGD(network.parameters(), 1e-4, 0.9, nesterov=True, foreach=False)
    for each in network.parameters():
        each.grad = torch.empty_like(each)
        optimiser.state[each]["momentum_buffer"] = torch.empty_like(each)
    with timed(number):
        optimiser.zero_grad(set_to_none=False)
        with torch.autocast("cuda"):
            output = network(images)
            output = output[0] if isinstance(output, tuple) else output
            target = torch.empty(len(output), dtype=torch.long, device="cuda").random_(1000)
            torch.nn.functional.cross_entropy(output, target).backward()
        optimiser.step()


if __name__ == "__main__":
    failed = {}
    for number, (table, job) in enumerate(json.loads(Path(sys.argv[1]).read_text())):
        try:
            globals()[f"{table}_step"](number, **job)
        except Exception as error:
            traceback.print_exc()
            failed[number] = f"{type(error).__name__}: {error}"
        gc.collect()
    Path(sys.argv[2]).write_text(json.dumps(failed))
