"""Models from ``transformers`` and ``timm``, built from their configs with random weights.

Each comes in its config's default size, but for two decoders that are cut to four layers, and in a
small size for tests. Dropout is off, so that results can be compared.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Architecture:
    """``kind`` is the class or the name in its ``library``, and ``small`` changes its ``config``.

    ``batch`` and ``length`` are a training step's. The length of an image is its side.
    """

    name: str
    library: str
    kind: str
    inputs: Callable[[Any, int, int], dict[str, Any]]
    batch: int
    length: int
    config: Mapping[str, Any] = field(default_factory=dict)
    small: Mapping[str, Any] = field(default_factory=dict)

    def model(self, *, small: bool = False) -> Any:
        import torch

        torch.manual_seed(0)
        library = import_module(self.library)
        options = {**self.config, **(self.small if small else {})}
        if self.library == "timm":
            return library.create_model(self.kind, **options).to(memory_format=torch.channels_last)
        kind = getattr(library, self.kind)
        config = kind.config_class(**options)
        for name in (x for x in config.to_dict() if "drop" in x):
            setattr(config, name, 0.0 if getattr(config, name) else getattr(config, name))
        config.use_cache = False
        return kind(config).train()

    def step(self, model: Any, inputs: Mapping[str, Any]) -> tuple[Any, Any]:
        """The loss, and the logits."""
        import torch

        if self.library == "transformers":
            result = model(**inputs)
            return result.loss, result.logits
        logits = model(inputs["pixel_values"])
        return torch.nn.functional.cross_entropy(logits, inputs["labels"]), logits


def _text(model: Any, batch: int, length: int) -> dict[str, Any]:
    import torch

    ids, labels = (torch.randint(3, model.config.vocab_size, (batch, length)) for _ in range(2))
    return {"input_ids": ids, "labels": labels}


def _padded_text(model: Any, batch: int, length: int) -> dict[str, Any]:
    inputs = _text(model, batch, length)
    mask = inputs["input_ids"].new_ones(batch, length)
    mask[::2, -length // 8 :] = 0
    return inputs | {"attention_mask": mask}


def _images(model: Any, batch: int, side: int) -> dict[str, Any]:
    import torch

    pixels = torch.randn(batch, 3, side, side).contiguous(memory_format=torch.channels_last)
    return {"pixel_values": pixels, "labels": torch.randint(10, (batch,))}


def _speech(model: Any, batch: int, length: int) -> dict[str, Any]:
    import torch

    config = model.config
    features = torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)
    return {"input_features": features, "labels": _text(model, batch, length)["labels"]}


_LAYERS = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 160}
_ENCODER = {**_LAYERS, "num_attention_heads": 4}
_TOKENS = {"vocab_size": 211, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_DECODER = {**_ENCODER, **_TOKENS, "num_key_value_heads": 2, "head_dim": 16}
_LLAMA = {"num_hidden_layers": 4, "hidden_size": 2048, "intermediate_size": 5632}
_LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 4}
_GEMMA = {"num_hidden_layers": 4, "vocab_size": 32000}
_WHISPER = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 48, "max_source_positions": 20}
_WHISPER |= {"encoder_ffn_dim": 80, "decoder_ffn_dim": 80, "decoder_start_token_id": 1}

ARCHITECTURES = (
    Architecture(
        "bert", "transformers", "BertForMaskedLM", _padded_text, 16, 512, {}, _ENCODER | _TOKENS
    ),
    Architecture(
        "gpt2",
        "transformers",
        "GPT2LMHeadModel",
        _text,
        12,
        512,
        small={"n_layer": 2, "n_embd": 64, "n_head": 4, **_TOKENS},
    ),
    Architecture("llama", "transformers", "LlamaForCausalLM", _text, 4, 1024, _LLAMA, _DECODER),
    Architecture("gemma2", "transformers", "Gemma2ForCausalLM", _text, 4, 1024, _GEMMA, _DECODER),
    Architecture(
        "t5",
        "transformers",
        "T5ForConditionalGeneration",
        _padded_text,
        16,
        512,
        {"decoder_start_token_id": 0},
        {
            "num_layers": 2,
            "d_model": 64,
            "d_kv": 16,
            "d_ff": 160,
            "num_heads": 4,
            "vocab_size": 211,
        },
    ),
    Architecture(
        "whisper",
        "transformers",
        "WhisperForConditionalGeneration",
        _speech,
        16,
        128,
        small=_WHISPER | _TOKENS,
    ),
    Architecture(
        "vit",
        "transformers",
        "ViTForImageClassification",
        _images,
        64,
        224,
        {"num_labels": 1000, "problem_type": "single_label_classification"},
        _ENCODER | {"image_size": 64},
    ),
    Architecture("resnet", "timm", "resnet18", _images, 256, 224, small={"layers": (1, 1, 1, 1)}),
    Architecture(
        "convnext",
        "timm",
        "convnext_tiny",
        _images,
        64,
        224,
        small={"depths": (1, 1, 2, 1), "dims": (16, 24, 40, 56), "ls_init_value": 0.5},
    ),
    Architecture(
        "efficientnet",
        "timm",
        "efficientnet_b0",
        _images,
        64,
        224,
    ),
    Architecture(
        "swin",
        "timm",
        "swin_tiny_patch4_window7_224",
        _images,
        64,
        224,
        {"drop_path_rate": 0.0},
        {"depths": (2, 2), "num_heads": (2, 4), "embed_dim": 16, "img_size": 64, "window_size": 4},
    ),
    Architecture(
        "mixer",
        "timm",
        "mixer_s16_224",
        _images,
        64,
        224,
        small={"img_size": 64},
    ),
)
