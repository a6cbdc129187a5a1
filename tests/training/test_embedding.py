import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModel

from graphfsl import (
    CategoryGraph,
    ImageEncoder,
    InputError,
    embed,
    evaluate,
    load_dataset,
    text_vectors,
    train,
    with_text,
)
from graphfsl.encoders.pretrained import PretrainedEncoder


class Counting(torch.nn.Conv2d):
    def __init__(self):
        super().__init__(3, 5, 3)
        self.seen, self.limit = 0, 1000

    def forward(self, x):
        if self.seen >= self.limit:
            raise KeyboardInterrupt
        self.seen += len(x)
        return super().forward(x)


def test_no_image_is_embedded_twice_and_a_stopped_job_resumes(make_images):
    folder, module = make_images({"a": 20, "b": 20}), Counting()
    (folder / "b" / "copy.png").write_bytes((folder / "a" / "0.png").read_bytes())
    module.limit = 16
    with pytest.raises(KeyboardInterrupt):
        _ = embed(folder, encoder=module, image_size=12).x
    module.limit = 1000
    features = embed(folder, encoder=module, image_size=12).x
    assert np.array_equal(
        embed(folder.rename(folder.with_name("moved")), encoder=module, image_size=12).x, features
    )
    assert module.seen == 40
    module.bias.data += 1
    assert embed(folder.with_name("moved"), encoder=module, image_size=12).x == pytest.approx(
        features + 1, abs=1e-2
    )


def test_a_module_gets_normalised_pixels():
    encoder = ImageEncoder(torch.nn.Identity(), mean=(0.2, 0.2, 0.2), std=(0.1, 0.2, 0.4))
    assert encoder(torch.full((1, 2, 2, 3), 255, dtype=torch.uint8))[0].tolist() == pytest.approx(
        [8, 4, 2]
    )


def test_dinov2_gives_transformers_pooled_output(tiny_encoder):
    encoder, pixels = PretrainedEncoder(tiny_encoder), torch.randn(2, 3, 28, 28)
    expected = AutoModel.from_pretrained(tiny_encoder)(pixels).pooler_output
    torch.testing.assert_close(encoder._forward(pixels), expected)


def test_the_feature_file(cli, make_images, tiny_encoder, tmp_path):
    folder, out = make_images({"pets/a": 2, "pets/b": 1, "c": 1}), tmp_path / "f.npz"
    assert cli.json("embed", folder, "--encoder", tiny_encoder, "--out", out)["channels"] == 24
    stored, images = load_dataset(out), load_dataset(folder)
    assert (stored.encoder, stored.image_size, np.load(out)["format_version"]) == (
        tiny_encoder,
        28,
        2,
    )
    assert (stored.classes, stored.paths, stored.hierarchy) == (
        images.classes,
        images.paths,
        images.hierarchy,
    )
    np.savez(out, mine=1)
    assert "Choose another" in cli.error("embed", folder, "--encoder", tiny_encoder, "--out", out)


def test_a_run_embeds_as_it_was_trained_and_refuses_other_features(
    make_images, tiny_encoder, tmp_path
):
    folder, sizes = make_images({f"c{i}": 4 for i in range(6)}), {"ways": 2, "queries": 2}
    embed(folder, encoder=tiny_encoder, image_size=42, out=tmp_path / "f.npz")
    run = train(tmp_path / "f.npz", method="simpleshot", out=tmp_path / "run", **sizes)
    on_photos, on_features = (evaluate(data, run=run, episodes=5) for data in (folder, None))
    assert np.array_equal(on_photos.confidence, on_features.confidence)
    for other in (
        embed(folder, encoder=tiny_encoder),
        embed(folder, encoder=torch.nn.Conv2d(3, 24, 1), image_size=42),
    ):
        with pytest.raises(InputError, match="Embed it again"):
            evaluate(other, run=run)


def test_photos_as_people_keep_them(tmp_path):
    upright = Image.new("RGB", (64, 64), (200, 40, 40))
    upright.paste((40, 40, 200), (0, 32, 64, 64))
    turned = Image.Exif()
    turned[0x0112] = 6
    folder = tmp_path / "photos" / "a"
    folder.mkdir(parents=True)
    upright.save(folder / "webp.jpg", "WEBP")
    upright.save(folder / "phone.HEIC")
    upright.convert("RGBA").save(folder / "alpha.PNG")
    upright.quantize().save(folder / "palette.gif")
    upright.convert("CMYK").save(folder / "cmyk.jpg")
    upright.rotate(90).save(folder / "turned.jpg", exif=turned)
    upright.resize((8000, 8000), Image.Resampling.NEAREST).save(folder / "huge.jpg")
    pixels = load_dataset(folder.parent, image_size=16).x.astype(int)
    assert len(pixels) == 7
    assert np.abs(pixels[:, [2, 13], 8] - [[200, 40, 40], [40, 40, 200]]).max() < 12


def test_dinov2_matches_the_reference_features(real_data):
    images, reference = (
        load_dataset(real_data / "cifar100" / f"cifar100-{name}")
        for name in ("sample.zip", "dinov2s.npz")
    )
    encoder = PretrainedEncoder(image_size=168)
    pixels = np.stack(
        [
            file.decode(encoder.image_size, "RGB", resample=Image.Resampling.BICUBIC)
            for file in images.files[:4]
        ]
    )
    cosine = (
        torch.nn.functional.normalize(encoder(torch.from_numpy(pixels)))
        @ torch.nn.functional.normalize(torch.from_numpy(reference.x)).T
    )
    assert cosine.amax(1).min() > 0.98


def test_the_text_encoder_relates_names(real_data):
    names = ["lion", "001.Bengal_Tiger", "pickup_truck"]
    assert np.linalg.norm(text_vectors(names), axis=1) == pytest.approx(1, abs=1e-5)
    assert with_text(CategoryGraph(names)).nearest("lion")[0][0] == names[1]
