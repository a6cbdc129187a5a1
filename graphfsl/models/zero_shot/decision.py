"""From a zero-shot method's scores to probabilities over seen and unseen classes together."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def seen_margin(scores: Tensor, seen: int, gate: Tensor | None = None) -> Tensor:
    """The evidence that each example is of a seen class: the gate's, or its best scores' gap."""
    return scores[:, :seen].amax(1) - scores[:, seen:].amax(1) if gate is None else gate


class Decision(nn.Module):
    """An example goes to its best seen class if its margin reaches `threshold`, else to an unseen.

    Without a gate this is calibrated stacking (Chao et al., 2016), and the threshold its gamma.

    Attributes:
        acceptance: The share of held-out seen examples that reached the threshold in validation.
        sharpness: What scales the seen scores, the unseen scores and the margin into logits.
    """

    def __init__(self) -> None:
        super().__init__()
        self.threshold = nn.Buffer(torch.tensor(0.0))
        self.acceptance = nn.Buffer(torch.tensor(1.0))
        self.sharpness = nn.Buffer(torch.ones(3))

    def forward(self, scores: Tensor, seen: int, margin: Tensor) -> Tensor:
        """Logits [n, classes], whose largest is the decision."""
        return _logits(scores, seen, margin - self.threshold, self.sharpness)

    @torch.enable_grad()
    def fit_sharpness(self, scores: Tensor, seen: int, margin: Tensor, y: Tensor) -> None:
        """Minimise the cross-entropy, with both domains weighed alike. No decision changes."""
        lead, is_seen = margin - self.threshold, y < seen
        weight = torch.where(is_seen, 0.5 / is_seen.sum(), 0.5 / (~is_seen).sum())
        spreads = torch.stack([scores[:, :seen].std(), scores[:, seen:].std(), lead.std()])
        start = -spreads.clamp(min=1e-6).log()
        change = torch.zeros_like(start, requires_grad=True)
        optimizer = torch.optim.LBFGS([change], line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            logits = _logits(scores, seen, lead, (start + change).exp())
            # The penalty keeps the scales finite where validation makes no mistake.
            total = weight @ F.cross_entropy(logits, y, reduction="none") + 1e-3 * change @ change
            total.backward()
            return total.detach()

        optimizer.step(loss)
        self.sharpness.copy_((start + change.detach()).exp())


def _logits(scores: Tensor, seen: int, lead: Tensor, sharpness: Tensor) -> Tensor:
    base, new = (part - part.amax(1, True) for part in (scores[:, :seen], scores[:, seen:]))
    return torch.cat([sharpness[0] * base + sharpness[2] * lead[:, None], sharpness[1] * new], 1)
