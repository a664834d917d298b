import json
import math
import pickle
import shutil

import pytest
import torch
from helpers import make_photos, write
from PIL import Image

from tuwen import UserError
from tuwen.metrics.distances import frechet_distance, inception_score, kernel_distance
from tuwen.metrics.picture_folders import score_folders
from tuwen.metrics.retrieval import r_precision


def gaussian(mean, deviations, count=400):
    """Samples whose mean and covariance are exactly these."""
    x = torch.randn(count, len(deviations), dtype=torch.float64)
    white = torch.linalg.qr(x - x.mean(0)).Q * math.sqrt(count - 1)
    return white * torch.tensor(deviations) + mean


def test_two_gaussians_give_the_closed_form_and_a_set_itself_zero():
    a, b = gaussian(0, [1, 2, 3]), gaussian(2, [2, 2, 1])
    assert frechet_distance(a, b) == pytest.approx(3 * 2**2 + (1 + 0 + 4))
    assert frechet_distance(a, a) == pytest.approx(0, abs=1e-8)


def test_the_kernel_distance_takes_small_sets_and_repeats():
    a, b = torch.randn(60, 4), torch.randn(40, 4)
    state, near = torch.get_rng_state(), kernel_distance(a, b)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(1)
    assert kernel_distance(a, b) == near and abs(near) < 1 < kernel_distance(a, b + 2)


def test_the_inception_score_counts_sure_and_different_classes():
    assert inception_score(torch.zeros(40, 4)) == pytest.approx(1)
    assert inception_score(50 * torch.eye(4).repeat(2000, 1)) == pytest.approx(4, abs=0.02)


def test_r_precision_is_100_for_the_truth_and_1_for_a_painter_that_ignores_the_text():
    texts, groups, words = torch.randn(300, 32), torch.arange(300), [*map(str, range(300))]
    assert r_precision(texts, texts, groups, words) == (100, 100)
    assert r_precision(torch.ones(300, 32), texts, groups, words) == (pytest.approx(1), 100)


def test_r_precision_has_no_rival_of_the_same_class_or_wording():
    texts = torch.eye(2)[[0, 0, 1, 1]]
    assert r_precision(texts, texts, torch.arange(4), "abcd") == (0, 4)
    assert r_precision(texts, texts, torch.tensor([0, 0, 1, 2]), "abcc") == (100, 3)


@pytest.fixture
def folders(tmp_path):
    photos = make_photos(tmp_path, [f"{'real' if n < 4 else 'fake'}/{n}.png" for n in range(7)])
    return photos[0].parent, photos[-1].parent


def test_two_folders_are_scored_under_their_networks_name(cli, folders, tmp_path):
    real, fake = folders
    make_photos(fake, ["sheet.png"])
    copy = shutil.copytree(real, tmp_path / "copy")
    other, same = (
        json.loads(cli("score", "--images", real, folder, "--network", "tiny", "--json")[1])
        for folder in (fake, copy)
    )
    assert other.keys() == {"fd_tiny", "kd_tiny", "protocol"}
    assert abs(same["fd_tiny"]) < 1e-3 * other["fd_tiny"]
    assert (other["protocol"]["real_pictures"], other["protocol"]["samples"]) == (4, 3)
    assert "Inception Score absent" in " ".join(
        cli("score", "--images", real, fake, "--network", "tiny")[1].split()
    )
    write(fake / "page.jpg", "<html>")
    assert "page.jpg" in cli("score", "--images", real, fake, "--network", "tiny")[2]


@pytest.mark.slow
def test_fid_from_a_weights_file_equals_torchmetrics_without_antialiasing(tmp_path, monkeypatch):
    from torch_fidelity import feature_extractor_inceptionv3 as inception
    from torchmetrics.image.fid import NoTrainInceptionV3

    from tuwen.metrics.picture_networks import picture_network

    with monkeypatch.context() as patch:
        patch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        random = inception.FeatureExtractorInceptionV3("random", ["2048"], verbose=False)
    for weight in (w for w in random.parameters() if w.ndim == 4):
        torch.nn.init.kaiming_normal_(weight)  # so that the picture reaches the last layer
    torch.save(random.state_dict(), file := tmp_path / "inception.pth")

    pixels = [torch.randint(256, (side, side, 3), dtype=torch.uint8) for side in (64, 400)]
    network = picture_network("inception", file, torch.device("cpu"))
    ours = network.features(Image.fromarray(picture.numpy()) for picture in pixels)
    theirs = NoTrainInceptionV3("theirs", ["2048"], str(file), antialias=False)
    expected = torch.cat([theirs(picture.permute(2, 0, 1)[None]) for picture in pixels])
    torch.testing.assert_close(ours[:, :2048], expected, rtol=1e-3, atol=1e-3)
    assert (network.frechet, network.kernel, ours.shape[1]) == ("fid", "kid", 2048 + 1008)


def test_a_weights_file_runs_no_code(folders, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save(Trap(), tmp_path / "weights.pth", pickle_module=pickle)
    with pytest.raises(UserError, match=r"(?s)weights\.pth.*--weights"):
        score_folders(*folders, weights=tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()
