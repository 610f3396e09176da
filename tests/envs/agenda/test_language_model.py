import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import rllib_parse
from rllib_parse import InputError
from rllib_parse.data.tokens import as_written
from rllib_parse.envs.agenda.language_model import LanguageModel, language_model, surprisals
from rllib_parse.envs.agenda.options import GPT2, GPT2_REVISION
from rllib_parse.envs.agenda.word_vectors import corpus_vectors, encode_tokens, word_vectors
from tests.tiny_models import TEXT, byte_tokenizer, tiny_causal_model, tiny_masked_model, tiny_opt

WORDS = ["the", "old", "zebra", "fell"]
LONG = " ".join(WORDS * 6)


def bits_of(text, model):
    return [row["lm_surprisal"] for row in rllib_parse.read([text], only="surprisal", language_model=model)]


def bits_of_one_pass(text, folder, start, ends=("<end>",)):
    """Pimentel and Meister's surprisal, from transformers alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, words = transformers.AutoModelForCausalLM.from_pretrained(folder), text.split()
    prefixes = [
        tokenizer.encode(" ".join(words[:count]), add_special_tokens=False)
        for count in range(1, len(words) + 1)
    ]
    with torch.no_grad():
        pieces = torch.tensor([[tokenizer.convert_tokens_to_ids(start), *prefixes[-1]]])
        chances = model(pieces, use_cache=False).logits[0].double().softmax(1).numpy()
    names = tokenizer.convert_ids_to_tokens(range(chances.shape[1]))
    is_spaced = np.array([name.startswith(("\u0120", "\u2581", " ")) for name in names])
    may_follow = is_spaced | np.isin(names, ends) if is_spaced.any() else ~is_spaced
    totals = [np.log2(chances[0, may_follow if is_spaced[pieces[0, 1]] else ~is_spaced].sum())] + [
        np.log2(chances[range(len(prefix)), prefix]).sum() + np.log2(chances[len(prefix), may_follow].sum())
        for prefix in prefixes
    ]
    return pytest.approx(-np.diff(totals), abs=1e-3)


@pytest.mark.parametrize("kind", ["llama", "mamba", "rwkv", "gemma3", "qwen2"])
def test_surprisal_is_that_of_one_pass_under_any_architecture(tmp_path, kind):
    folder = tiny_causal_model(tmp_path, kind)
    assert bits_of(LONG, folder) == bits_of_one_pass(LONG, folder, "<end>")
    assert language_model(folder).has_cache == (kind in ("llama", "qwen2"))
    [vectors], [from_one_pass] = (
        run(language_model(folder), [WORDS * 6]) for run in (word_vectors, corpus_vectors)
    )
    assert vectors == pytest.approx(from_one_pass, abs=0.02)


def test_a_tokenizer_that_puts_a_space_first_encodes_the_text_whole(tmp_path):
    pieces = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = [tokenizers.normalizers.Prepend("\u2581"), tokenizers.normalizers.Replace(" ", "\u2581")]
    pieces.normalizer = tokenizers.normalizers.Sequence(steps)
    pieces.train_from_iterator(TEXT.split(), tokenizers.trainers.BpeTrainer(special_tokens=["<s>", "<end>"]))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces, bos_token="<s>", eos_token="<end>"
    )
    folder = tiny_causal_model(tmp_path, tokenizer=tokenizer)
    assert bits_of("the old barn fell", folder) == bits_of_one_pass("the old barn fell", folder, "<s>")


def test_a_text_starts_as_its_tokenizer_starts_it(tmp_path):
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "old", "zeb", "##ra", "fell"]
    tokenizer = transformers.BertTokenizer({name: number for number, name in enumerate(names)})
    folder = tiny_causal_model(tmp_path, tokenizer=tokenizer)
    assert bits_of(LONG, folder) == bits_of_one_pass(LONG, folder, "[CLS]")


def test_a_tokenizer_with_no_offsets(tmp_path):
    folder = tiny_causal_model(tmp_path, tokenizer=transformers.ByT5Tokenizer())
    assert bits_of("the old barn", folder) == bits_of_one_pass("the old barn", folder, "</s>", ["</s>"])


@pytest.mark.parametrize("roles", [{"bos_token": "<turn>"}, {}], ids=str)
def test_a_text_does_not_start_from_a_chat_token(tmp_path, roles):
    tokenizer = byte_tokenizer(["<|endoftext|>", "<turn>", "<end>"], eos_token="<end>", **roles)
    tokenizer.chat_template = "{% for turn in messages %}<turn>{{ turn.content }}<end>{% endfor %}"
    folder = tiny_causal_model(tmp_path, tokenizer=tokenizer)
    assert bits_of(LONG, folder) == bits_of_one_pass(
        LONG, folder, "<|endoftext|>", ["<|endoftext|>", "<end>"]
    )


def test_a_word_that_spells_a_special_token_stays_text(tiny_model):
    assert bits_of("the <end>", tiny_model)[1] > 2 * bits_of("the <", tiny_model)[1]


def test_a_model_that_cannot_be_used_is_refused_in_one_line(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<added>"})
    short = tiny_causal_model(tmp_path / "short", tokenizer=tokenizer, missing_embeddings=1)
    damaged = tiny_causal_model(tmp_path / "damaged")
    Path(damaged, "model.safetensors").write_bytes(b"cut short")
    for folder, cause in (
        (short, "the token that starts a text, '<added>', is not among the model's 300 embeddings"),
        (damaged, "its weights are damaged"),
        (tiny_masked_model(tmp_path / "masked"), "sees later words"),
    ):
        with pytest.raises(InputError, match=cause):
            bits_of(LONG, folder)


def test_gpt2_is_one_revision_whatever_the_hub_now_calls_main(tiny_model, tmp_path, monkeypatch):
    repository, newer = tmp_path / "models--openai-community--gpt2", "f" * 40
    shutil.copytree(tiny_model, repository / "snapshots" / GPT2_REVISION)
    tiny_opt(repository / "snapshots" / newer)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(newer)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert LanguageModel(GPT2).model.config.model_type == "gpt2"


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_text_is_not_swayed_by_its_later_words_or_by_the_texts_beside_it(tiny_model, has_cache):
    model = LanguageModel(tiny_model)
    model.has_cache = has_cache
    for measure, words in ((surprisals, re.findall(r" ?\S+", LONG)), (word_vectors, WORDS * 6)):
        starts = [words[:end] for end in (*range(1, 24, 2), *range(24, 0, -2))]
        [whole] = measure(model, [words])
        for start, values in zip(starts, measure(model, starts), strict=True):
            assert np.array_equal(values, whole[: len(start)])


def test_surprisal_is_of_the_plain_spelling(tiny_model):
    assert bits_of("didn\u2019t fa\u00adther.", tiny_model) == bits_of("didn't father.", tiny_model)


def test_past_the_window_a_pass_has_the_start_token_and_half_a_window_before_it(tiny_model):
    model = language_model(tiny_model)
    pieces, ends = encode_tokens(model, WORDS * 20)
    later = (ends >= 128) & (ends < 192)
    with torch.no_grad():
        states = model.model(torch.tensor([[pieces[0], *pieces[65:192]]]), output_hidden_states=True)
        expected = model.model.base_model.ln_f(states.hidden_states[2])[0, ends[later] - 64]
    assert later.any() and word_vectors(model, [WORDS * 20])[0][later] == pytest.approx(expected, abs=0.01)
    longer = bits_of(" ".join([LONG] * 4), tiny_model)
    assert longer[:24] == bits_of(LONG, tiny_model) == bits_of_one_pass(LONG, tiny_model, "<end>")
    assert min(longer) > 0


@pytest.mark.parametrize("window", [20, 64, 100, 128])
def test_a_cache_gives_the_values_of_plain_passes(tiny_model, window):
    cached, plain = LanguageModel(tiny_model), LanguageModel(tiny_model)
    assert cached.has_cache
    cached.window, plain.window, plain.has_cache = window, window, False
    lengths = (1, 3, 5, 9, 12, 20, 33, 47, 60, 99)
    for measure, words in ((surprisals, re.findall(r" ?\S+", f"{LONG} " * 5)), (word_vectors, WORDS * 30)):
        texts = [words[:length] for length in lengths]
        for values, expected in zip(measure(cached, texts), measure(plain, texts), strict=True):
            np.testing.assert_allclose(values, expected, atol=0.01)


def test_vectors_come_from_the_middle_wherever_the_blocks_lie(tmp_path):
    model = language_model(tiny_opt(tmp_path))
    pieces, ends = encode_tokens(model, WORDS * 6)
    with torch.no_grad():
        hidden = model.model(torch.tensor([pieces]), output_hidden_states=True).hidden_states[2]
        expected = model.model.base_model.decoder.final_layer_norm(hidden)[0, ends]
    for vectors in (*word_vectors(model, [WORDS * 6]), corpus_vectors(model, [WORDS, WORDS * 6])[1]):
        assert vectors == pytest.approx(expected.numpy(), abs=0.01)


def test_cached_vectors_do_not_outlive_a_changed_model(tiny_model):
    model = LanguageModel(tiny_model)
    [before] = corpus_vectors(model, [WORDS])
    model.model.get_input_embeddings().weight.data.neg_()
    [after] = corpus_vectors(model, [WORDS])
    assert after == pytest.approx(word_vectors(model, [WORDS])[0], abs=0.01)
    assert abs(after - before).max() > 0.1


def test_tokens_are_written_as_text():
    tokens = ["She", "said", ",", "``", "It", "'s", "-LRB-", "well", "-", "known", "-RRB-", "''", "."]
    assert "".join(as_written(tokens)) == 'She said, "It\'s (well-known)".'
