"""Fits the teacher's head: a linear classifier on its frozen features of the labelled images."""

import torch
import torch.nn.functional as F
from torch import Tensor

#: The weight of the head's squared norm, beside the cross-entropy summed over the labelled images.
WEIGHT_DECAY = 0.003
MAX_ITERATIONS = 200

#: Each labelled image has a nearest labelled neighbour, at some cosine similarity. A photo is
#: taken to show none of the classes if its own similarity is below this quantile of those.
UNRELATED_QUANTILE = 0.02
#: Similarities are computed for this many photos at a time, which bounds their memory.
CHUNK_SIZE = 1024


class LinearProbe:
    """Multinomial logistic regression on centred feature vectors of unit length.

    Args:
        features: The teacher's (images, channels) features of the labelled images.
        labels: Their class indices.
        num_classes: The number of classes, of which some may have no image.
    """

    def __init__(self, features: Tensor, labels: Tensor, num_classes: int) -> None:
        self.mean = features.mean(dim=0)
        inputs = self._normalize(features)
        self.weight = torch.zeros(num_classes, features.shape[1], requires_grad=True)
        self.bias = torch.zeros(num_classes, requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [self.weight, self.bias], max_iter=MAX_ITERATIONS, line_search_fn='strong_wolfe'
        )

        def evaluate_loss() -> Tensor:
            optimizer.zero_grad()
            penalty = WEIGHT_DECAY * self.weight.square().sum() / len(labels)
            loss = F.cross_entropy(F.linear(inputs, self.weight, self.bias), labels) + penalty
            loss.backward()
            return loss

        optimizer.step(evaluate_loss)

    @torch.no_grad()
    def probabilities(self, features: Tensor) -> Tensor:
        """Return the (images, classes) probabilities for the teacher's features of any images."""
        return F.linear(self._normalize(features), self.weight, self.bias).softmax(dim=1)

    def _normalize(self, features: Tensor) -> Tensor:
        """Subtract the labelled images' mean, and scale each vector to unit length."""
        return F.normalize(features - self.mean, dim=1)


def resemble_labelled(features: Tensor, labelled: Tensor) -> Tensor:
    """Return True for each photo that is about as near a labelled image as those are to each other.

    Args:
        features: The teacher's features of the unlabelled photos.
        labelled: The teacher's features of the labelled images, each image once.
    """
    # A labelled image's nearest neighbour is itself, so its second nearest counts.
    threshold = _neighbour_similarity(labelled, labelled, 2).quantile(UNRELATED_QUANTILE)
    return _neighbour_similarity(features, labelled, 1) >= threshold


def _neighbour_similarity(queries: Tensor, references: Tensor, rank: int) -> Tensor:
    """Return each query's cosine similarity to its ``rank``-th nearest reference."""
    references = F.normalize(references, dim=1)
    chunks = F.normalize(queries, dim=1).split(CHUNK_SIZE)
    return torch.cat([(chunk @ references.T).topk(rank).values[:, -1] for chunk in chunks])
