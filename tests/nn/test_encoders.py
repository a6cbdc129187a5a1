import pytest
import torch

from graphfsl import InputError
from graphfsl.encoders import make_encoder


@pytest.mark.parametrize("name", ["conv4", "resnet12", "pixels"])
@pytest.mark.parametrize("shape", [(28, 28, 1), (9, 13, 3)])
def test_each_image_is_encoded_on_its_own(name, shape):
    encoder, width = make_encoder(name, shape)
    images = torch.randint(256, (3, *shape), dtype=torch.uint8)
    features = encoder.eval()(images)
    assert features.shape == (3, width)
    torch.testing.assert_close(encoder(images[1:2]), features[1:2], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(features[0], features[1])


def test_resnet12_has_the_usual_size():
    encoder, _ = make_encoder("resnet12", (84, 84, 3))
    assert sum(weight.numel() for weight in encoder.parameters()) == 12_424_320


def test_an_image_encoder_is_refused_for_features():
    with pytest.raises(InputError, match="takes images"):
        make_encoder("conv4", (384,))
