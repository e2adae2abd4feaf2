"""Steps of whole models of the packages transformers and timm, with random weights."""

import itertools
from collections.abc import Iterator
from typing import Any

from gpu_check.calls import Recipe, Work

_LLAMA = {
    **{"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 8},
    **{"num_attention_heads": 32, "num_key_value_heads": 4, "vocab_size": 32000},
}
TEXT = {
    "gpt2": ("GPT2Config", "GPT2LMHeadModel", {}, 1024),
    "bert": ("BertConfig", "BertForMaskedLM", {}, 512),
    "llama": ("LlamaConfig", "LlamaForCausalLM", _LLAMA, 1024),
}
"""The classes, what differs from their defaults, and the tokens in a sequence."""
IMAGE = ("resnet50", "vit_base_patch16_224", "convnext_tiny", "efficientnet_b0")
_HELD_OUT = ("llama", "convnext_tiny", "efficientnet_b0")


def recipes() -> Iterator[Recipe]:
    for name in (*TEXT, *IMAGE):
        small, large = (1, 8) if name in TEXT else (4, 128)
        sizes = ((small, "bf16"), (large, "bf16"), (large, "tf32"))
        for (batch, dtype), training in itertools.product(sizes, (False, True)):
            settings = {"batch": batch, "dtype": dtype, "training": training}
            split = "held-out" if name in _HELD_OUT else "fit"
            package = "transformers" if name in TEXT else "timm"
            yield Recipe("models", name, split, settings, build, batch == large, package)


def build(torch: Any, device: str, name: str, batch: int, dtype: str, training: bool) -> Work:
    """The weights are FP32, and `bf16` is autocast. A training step ends with AdamW's."""
    with torch.device(device):
        model, loss_of = (_text if name in TEXT else _image)(torch, name, batch, training)
    model.train(training)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-6)

    def step() -> None:
        with (
            torch.autocast("cuda", torch.bfloat16, dtype == "bf16"),
            torch.set_grad_enabled(training),
        ):
            loss = loss_of()
        if training:
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    return step


def _text(torch: Any, name: str, batch: int, training: bool) -> tuple[Any, Work]:
    import transformers

    config_class, model_class, changes, length = TEXT[name]
    config = getattr(transformers, config_class)(**changes, use_cache=False)
    model = getattr(transformers, model_class)(config)
    tokens = torch.randint(config.vocab_size, (batch, length))
    return model, lambda: model(tokens, labels=tokens if training else None).loss


def _image(torch: Any, name: str, batch: int, training: bool) -> tuple[Any, Work]:
    import timm

    model = timm.create_model(name)
    images, labels = torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))
    if training:
        return model, lambda: torch.nn.functional.cross_entropy(model(images), labels)
    return model, lambda: model(images)
