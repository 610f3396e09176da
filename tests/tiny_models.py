"""Untrained transformers models of a few weights, so that the tests download nothing."""

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

TEXT = "the old horse raced past a barn and fell . ein mann singt ein lied im park"


def byte_tokenizer(special_tokens=("<end>",), **roles):
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator([TEXT], vocab_size=300, min_frequency=1, special_tokens=list(special_tokens))
    roles = roles or {"eos_token": "<end>", "pad_token": "<end>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, **roles)


def _saved(folder, make_model, tokenizer=None):
    tokenizer = tokenizer or byte_tokenizer()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        make_model(len(tokenizer)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def tiny_causal_model(folder, kind="llama", tokenizer=None, missing_embeddings=0):
    """`kind` is a model type of transformers. The weights are large enough for context to matter."""

    def make_model(size):
        shape = {"hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 16, "head_dim": 8}
        shape |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": size - missing_embeddings}
        if kind == "gemma3":
            eyes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "image_size": 32}
            shape = {"text_config": shape, "vision_config": eyes, "mm_tokens_per_image": 4}
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(kind, **shape)
        )
        for weights in model.parameters():
            weights.data += 0.3 * torch.randn_like(weights)
        return model

    return _saved(folder, make_model, tokenizer)


def tiny_language_model(folder):
    shape = {"n_embd": 16, "n_layer": 4, "n_head": 2, "n_positions": 128, "initializer_range": 0.3}
    return _saved(
        folder, lambda size: transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=size, **shape))
    )


def tiny_translator(folder):
    shape = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 9}
    return _saved(
        folder,
        lambda size: transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=size, **shape)),
    )


def tiny_masked_model(folder):
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
    return _saved(
        folder, lambda size: transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=size, **shape))
    )


def tiny_opt(folder):
    shape = {
        "hidden_size": 8,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "ffn_dim": 8,
        "init_std": 0.3,
    }
    return _saved(
        folder, lambda size: transformers.OPTForCausalLM(transformers.OPTConfig(vocab_size=size, **shape))
    )
