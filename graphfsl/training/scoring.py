"""The one evaluation loop."""

import time

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from graphfsl.episodes import Episode, EpisodeSampler, Protocol
from graphfsl.kernels.compiling import Forecast, compiling
from graphfsl.training.metrics import Evaluation
from graphfsl.training.model import Model
from graphfsl.training.replay import Replay
from graphfsl.training.rows import EncodedRows
from graphfsl.training.team import from_all
from knowledge.common.errors import InputError
from knowledge.common.progress import progress_bar

NAN_SCORES = "The model's scores are NaN. Scale the features down, or train again."
_BATCHES_AT_ONCE = {"cpu": 1, "cuda": 4}


def episodes_per_batch(protocol: Protocol, instances: int) -> int:
    return max(1, instances // (protocol.ways * (protocol.shots + protocol.queries)))


@torch.no_grad()
def score_episodes(
    model: Model, sampler: EpisodeSampler, episodes: int, batch: int | None, fabric: Fabric
) -> Evaluation:
    """Classify the sampler's first `episodes` episodes. Each example is encoded once.

    Several processes take turns at the batches that one process would score.
    """
    method, device, requested = model.eval().method, fabric.device, 0
    sampler = sampler.encoded_by(EncodedRows(model, sampler.data, fabric))
    at_once = method.instances_at_once * _BATCHES_AT_ONCE[device.type]
    batch = batch or episodes_per_batch(sampler.protocol, at_once)

    def classify(episode: Episode) -> Tensor:
        def oracle(rows: Tensor) -> Tensor:
            nonlocal requested
            requested += len(rows)
            return episode.oracle()(rows)

        with fabric.autocast():
            return method.predict(episode, oracle).softmax(1)

    replay, forecast = Replay(classify, device, method.replayable), Forecast(device)
    outcomes, confidences = [torch.zeros(3, 0, dtype=torch.long, device=device)], []
    with progress_bar("Evaluating", episodes) as show:
        for start in range(batch * fabric.global_rank, episodes, batch * fabric.world_size):
            episode = sampler.sample(min(batch, episodes - start), start=start)
            forecast.note(time.monotonic(), start / episodes)
            with compiling(forecast.repays_compiling):
                chance, best = (replay if method.is_replayable(episode) else classify)(episode).max(
                    1
                )
            queries = episode.queries
            class_ids = [episode.class_id_of(queries, column) for column in (episode.answers, best)]
            outcomes.append(
                torch.stack([start + episode.episode_of("instance")[queries], *class_ids])
            )
            confidences.append(chance)
            show(start + batch)

    confidence = torch.cat([torch.zeros(0, device=device), *confidences]).cpu().numpy()
    parts = from_all(fabric, (torch.cat(outcomes, 1).cpu().numpy(), confidence, [requested]))
    table, confidence, asked = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
    if np.isnan(confidence).any():
        raise InputError(NAN_SCORES)
    order = table[0].argsort(kind="stable")
    number, truth, predicted = table[:, order]
    extra = {"labels_requested": float(asked.sum() / episodes)} if method.asks_oracle else {}
    return Evaluation(number, truth, predicted, sampler.data.classes, confidence[order], extra)
