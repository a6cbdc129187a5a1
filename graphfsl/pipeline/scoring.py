"""A model's answers on many episodes, or on the rows of a zero-shot task."""

import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphfsl.episodes import Episode, EpisodeSampler, Protocol
from graphfsl.kernels.compiling import Forecast, compiling
from graphfsl.metrics.few_shot import Evaluation
from graphfsl.metrics.zero_shot import ZeroShotEvaluation
from graphfsl.models.zero_shot.decision import seen_margin
from graphfsl.pipeline.pipeline import Pipeline
from graphfsl.pipeline.rows import EncodedRows
from graphfsl.runtime.cuda_graph import CUDAGraph
from graphfsl.runtime.distributed import all_gather
from knowledge.common.errors import InputError
from knowledge.common.progress import progress_bar

NAN_SCORES = "The model's scores are NaN. Scale the features down, or train again."
_BATCHES_AT_ONCE = {"cpu": 1, "cuda": 4}


def episodes_per_batch(protocol: Protocol, instances: int) -> int:
    return max(1, instances // (protocol.ways * (protocol.shots + protocol.queries)))


@torch.no_grad()
def score_episodes(
    model: Pipeline, sampler: EpisodeSampler, episodes: int, batch: int | None = None
) -> Evaluation:
    """Classify the sampler's first `episodes` episodes. Each example is encoded once.

    Several processes take turns at the batches that one process would score.
    """
    method, fabric, device, requested = model.method, model.fabric, model.fabric.device, 0
    sampler = sampler.encoded_by(EncodedRows(model, sampler.data))
    at_once = method.instances_at_once * _BATCHES_AT_ONCE[device.type]
    batch = batch or episodes_per_batch(sampler.protocol, at_once)

    def classify(episode: Episode) -> Tensor:
        def oracle(rows: Tensor) -> Tensor:
            nonlocal requested
            requested += len(rows)
            return episode.oracle()(rows)

        with fabric.autocast():
            return method.predict(episode, oracle).softmax(1)

    recorded, forecast = CUDAGraph(classify, device, method.replayable), Forecast(device)
    outcomes, confidences = [torch.zeros(3, 0, dtype=torch.long, device=device)], []
    with progress_bar("Evaluating", episodes) as show:
        for start in range(batch * fabric.global_rank, episodes, batch * fabric.world_size):
            episode = sampler.sample(min(batch, episodes - start), start=start)
            forecast.note(time.monotonic(), start / episodes)
            with compiling(forecast.repays_compiling):
                predict = recorded if method.is_replayable(episode) else classify
                chance, best = predict(episode).max(1)
            queries, owner = episode.queries, episode.episode_of("instance")
            class_ids = [episode.class_id_of(queries, column) for column in (episode.answers, best)]
            outcomes.append(torch.stack([start + owner[queries], *class_ids]))
            confidences.append(chance)
            show(start + batch)

    confidence = torch.cat([torch.zeros(0, device=device), *confidences]).cpu().numpy()
    parts = all_gather(fabric, (torch.cat(outcomes, 1).cpu().numpy(), confidence, [requested]))
    table, confidence, asked = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
    if np.isnan(confidence).any():
        raise InputError(NAN_SCORES)
    order = table[0].argsort(kind="stable")
    number, truth, predicted = table[:, order]
    extra = {"labels_requested": float(asked.sum() / episodes)} if method.asks_oracle else {}
    return Evaluation(number, truth, predicted, sampler.data.classes, confidence[order], extra)


class Scored(NamedTuple):
    """Scores [n, classes], of which the first `seen` are seen, and the gate's if there is one."""

    scores: Tensor
    seen: int
    gate: Tensor | None = None

    @staticmethod
    @torch.no_grad()
    def by(model: Pipeline, x: Tensor, seen: int) -> "Scored":
        method = model.eval().method
        parts = x.split(method.instances_at_once)
        with model.fabric.autocast():
            scores = torch.cat([method.score(part) for part in parts]).float()
            gate = torch.cat([method.gate(part) for part in parts]) if method.traits.gated else None
        if scores.isnan().any():
            raise InputError(NAN_SCORES)
        return Scored(scores, seen, gate)

    @property
    def margin(self) -> Tensor:
        return seen_margin(self.scores, self.seen, self.gate)

    def against(self, truth: Tensor, threshold: float = 0.0) -> ZeroShotEvaluation:
        """The only step that reads labels."""
        seen, unseen = self.scores[:, : self.seen], self.scores[:, self.seen :]
        columns = (truth, seen.argmax(1), self.seen + unseen.argmax(1), self.margin.double())
        softmax = None if self.gate is None else seen.softmax(1).amax(1).cpu().numpy()
        truths, best_seen, best_unseen, margin = (column.cpu().numpy() for column in columns)
        return ZeroShotEvaluation(
            truths, best_seen, best_unseen, margin, self.seen, threshold, softmax
        )
