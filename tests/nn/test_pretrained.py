"""Each family of Hugging Face model gives its own features, or one clear refusal."""

import json

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from graphfsl import InputError, embed, load_dataset, text_vectors

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
VISION = SMALL | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
TEXT = SMALL | {"vocab_size": 8, "max_position_embeddings": 8, "bos_token_id": 0, "eos_token_id": 1}
HALF = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"height": 32, "width": 32}}
VIT = HALF | {"image_processor_type": "ViTImageProcessor", "resample": 3}
MOBILE = {"image_processor_type": "MobileViTImageProcessor", "size": 64, "crop_size": 64}


def saved(folder, model, processor=None):
    model.eval().save_pretrained(folder)
    if processor:
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return str(folder)


def mobile_vit():
    sizes = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7, "num_attention_heads": 2}
    return hf.MobileViTModel(hf.MobileViTConfig(image_size=64, initializer_range=0.3, **sizes))


def siglip():
    return hf.SiglipModel(
        hf.SiglipConfig(vision_config=VISION, text_config=TEXT | {"pad_token_id": 1})
    )


FAMILIES = {
    "mae": (lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)), VIT, lambda o: o[0][:, 0]),
    "ijepa": (lambda: hf.IJepaModel(hf.IJepaConfig(**VISION)), VIT, lambda o: o[0].mean(1)),
    "mobilevit": (mobile_vit, MOBILE, lambda o: o.pooler_output),
    "siglip": (siglip, VIT, lambda o: o.pooler_output),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_image_models_use_their_own_preprocessing_and_pooling(family, make_images, tmp_path):
    torch.manual_seed(0)
    make, processor, pool = FAMILIES[family]
    name = saved(tmp_path / family, model := make(), processor)
    photos = make_images({"a": 1, "b": 1}, size=64 if family == "mobilevit" else 32)
    images = [Image.open(path) for path in load_dataset(photos).paths]
    model.config.mask_ratio = 0.0
    pixels = AutoImageProcessor.from_pretrained(name)(images, return_tensors="pt").pixel_values
    expected = pool(getattr(model, "vision_model", model)(pixels)).detach().numpy()
    found = embed(photos, encoder=name, precision="32").x
    assert np.abs(found - expected).max() < 1e-3 * np.abs(expected[0] - expected[1]).max()

    images[0].resize((200, 64)).save(photos / "a/wide.png")
    for size in (None, 96):
        assert np.isfinite(embed(photos, encoder=name, image_size=size).x).all()


def test_a_wide_photo_reaches_the_model_at_its_own_shape(tiny_encoder, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (28, 84, 3), "u1")
    (tmp_path / "a").mkdir()
    Image.fromarray(pixels).save(tmp_path / "a/wide.png")
    steps = {"do_resize": False, "do_center_crop": False, "return_tensors": "pt"}
    inputs = AutoImageProcessor.from_pretrained(tiny_encoder)(Image.fromarray(pixels), **steps)
    expected = hf.AutoModel.from_pretrained(tiny_encoder)(**inputs).pooler_output.detach().numpy()
    assert embed(tmp_path, encoder=tiny_encoder, precision="32").x == pytest.approx(
        expected, abs=1e-3
    )


def test_models_that_cannot_serve_are_refused(make_images, tmp_path):
    photos = make_images({"a": 1, "b": 1})
    text = saved(tmp_path / "bert", hf.BertModel(hf.BertConfig(**TEXT)))
    deeper = saved(tmp_path / "vit", hf.ViTModel(hf.ViTConfig(**VISION)), VIT)
    with pytest.raises(InputError, match="does not encode text"):
        text_vectors(["cat"], deeper)
    hf.ViTConfig(**VISION | {"num_hidden_layers": 2}).save_pretrained(deeper)
    for name, message in (
        ("timm/resnet18.a1_in1k", r"timm\.create_model"),
        (text, "must be an image model"),
        (deeper, "would be random"),
    ):
        with pytest.raises(InputError, match=message):
            _ = embed(photos, encoder=name).x


@pytest.mark.parametrize("family", ["clip", "siglip", "t5", "first token"])
def test_text_models_use_their_own_pooling(family, tmp_path):
    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({"<s>": 0, "</s>": 1, "cat": 3, "big": 4, "dog": 5}, "<s>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    hf.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="</s>").save_pretrained(tmp_path)
    ids = torch.tensor([[3, 1]])
    if family == "t5":
        sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
        model = hf.T5Model(hf.T5Config(vocab_size=8, **sizes)).eval()
        expected = model.encoder(ids)[0].mean(1)
    elif family == "clip":
        model = hf.CLIPModel(hf.CLIPConfig(vision_config=VISION, text_config=TEXT)).eval()
        expected = model.text_projection(model.text_model(ids).pooler_output)
    elif family == "siglip":
        model = siglip().eval()
        tokenizer = hf.AutoTokenizer.from_pretrained(tmp_path, model_input_names=["input_ids"])
        tokenizer.save_pretrained(tmp_path)
        expected = model.text_model(torch.tensor([[3, 1, 1, 1, 1, 1, 1, 1]])).pooler_output
    else:
        model = hf.BertModel(hf.BertConfig(**TEXT)).eval()
        (tmp_path / "1_Pooling").mkdir()
        (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
        expected = model(ids)[0][:, 0]
    found = text_vectors(["cat", "big dog"], saved(tmp_path, model))[0]
    assert found == pytest.approx((expected[0] / expected.norm()).detach().numpy(), abs=1e-4)
