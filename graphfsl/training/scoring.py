"""The one evaluation loop."""

import torch
from lightning_fabric import Fabric
from torch import Tensor

from graphfsl.episodes import Episode, EpisodeSampler, Protocol
from graphfsl.training.metrics import Evaluation
from graphfsl.training.model import EncodedRows, Model
from knowledge.common.errors import InputError
from knowledge.common.progress import progress_bar


def episodes_per_batch(protocol: Protocol, instances: int) -> int:
    return max(1, instances // (protocol.ways * (protocol.shots + protocol.queries)))


@torch.no_grad()
def score_episodes(
    model: Model, sampler: EpisodeSampler, episodes: int, batch: int | None, fabric: Fabric
) -> Evaluation:
    """Classify the sampler's first `episodes` episodes. Each example is encoded once."""
    method, requested, done, outcomes = model.eval().method, 0, 0, []
    confidences = []
    sampler = sampler.encoded_by(EncodedRows(model, sampler.data, fabric), fabric.device)
    batch = batch or episodes_per_batch(sampler.protocol, method.instances_at_once)

    def classify(episode: Episode) -> Tensor:
        def oracle(rows: Tensor) -> Tensor:
            nonlocal requested
            requested += len(rows)
            return episode.oracle()(rows)

        with fabric.autocast():
            logits = method.predict(episode, oracle)
        if logits.isnan().any():
            raise InputError("The model's scores are NaN. Scale the features down, or train again.")
        return logits.softmax(1)

    with progress_bar("Evaluating", episodes) as show:
        for episode in sampler.batches(episodes, batch):
            queries = episode.queries
            chance, best = classify(episode).max(1)
            confidences.append(chance)
            columns = (episode.answers, best)
            class_ids = [episode.class_id_of(queries, column) for column in columns]
            outcomes.append(
                torch.stack([done + episode.episode_of("instance")[queries], *class_ids])
            )
            done += len(episode.shapes)
            show(done)
    number, truth, predicted = torch.cat(outcomes, 1).cpu().numpy()
    extra = {"labels_requested": requested / episodes} if method.asks_oracle else {}
    return Evaluation(
        number, truth, predicted, sampler.data.classes, torch.cat(confidences).cpu().numpy(), extra
    )
