import torch

from lct_mm.teaching.probe import LinearProbe, resemble_labelled


def clusters(centres, count):
    labels = torch.arange(len(centres)).repeat(count)
    return centres[labels] + 0.3 * torch.randn(len(labels), centres.shape[1]), labels


def test_the_probe_classifies_new_samples_and_never_predicts_a_class_without_images():
    centres = torch.randn(3, 16) + 50  # a large shared part, as pooled features have
    probe = LinearProbe(*clusters(centres, 5), num_classes=4)
    features, labels = clusters(centres, 50)
    probabilities = probe.probabilities(features)
    assert torch.equal(probabilities.argmax(dim=1), labels)
    assert probabilities[:, 3].max() < 0.01


def test_photos_of_other_things_resemble_no_labelled_image():
    centres = torch.randn(6, 64)
    labelled, _ = clusters(centres[:3], 40)
    assert resemble_labelled(clusters(centres[:3], 700)[0], labelled).float().mean() > 0.9
    assert not resemble_labelled(clusters(centres[3:], 700)[0], labelled).any()
