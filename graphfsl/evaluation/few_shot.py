"""Testing a model on episodes."""

from dataclasses import asdict, replace

from graphfsl.data import Dataset
from graphfsl.episodes import EpisodeSampler, Protocol
from graphfsl.metrics.few_shot import Evaluation
from graphfsl.pipeline import Pipeline
from graphfsl.pipeline.base_classes import fit_base_classes
from graphfsl.pipeline.graphs import check_coarse_labels
from graphfsl.pipeline.requests import check_request
from graphfsl.pipeline.scoring import score_episodes
from graphfsl.runtime.distributed import refuse_different
from graphfsl.training.config import EvaluationConfig
from knowledge.common.errors import log, some


def sampler_for(data: Dataset, sizes: Protocol, config: EvaluationConfig) -> EpisodeSampler:
    config.split = config.split or "test"
    if data.class_split is None and config.split == "test":
        config.split = "all"
    given = config.given("split", "seed", "drop_small_classes")
    return EpisodeSampler(data, sizes, **given)


def evaluate_few_shot(
    model: Pipeline, sampler: EpisodeSampler, config: EvaluationConfig
) -> Evaluation:
    data, problem, batch = sampler.data, model.method.problem, config.given("batch").get("batch")
    check_coarse_labels(data, model.name, strict=False)
    check_request(model.name, model.method, sampler.protocol)
    evaluated = [data.classes[i] for i in data.class_ids(config.split or "test")]
    parts = ("train", "val") if problem.task == "zero-shot" else ("train",)
    roles = model.record.class_split if model.record else {}
    if learnt := [name for name in evaluated if roles.get(name) in parts]:
        log.warning("The run trained on these classes, which flatters it: %s", some(learnt))
    fit_base_classes(model, data, evaluated, config.known, config.root)
    sampler.relations = model.relations(sampler.classes)
    levelled = model.method.traits.hierarchy != "none"
    report = model.describe() | {
        "data": data.name,
        "split": config.split,
        "episodes": config.episodes,
        **asdict(sampler.protocol),
        "task": "few-shot",
        "classes": len(sampler.classes),
        "classes_trained_on": len(learnt),
        "known_classes": len(model.base_classes),
        **({"weak_examples": len(data.weak)} if data.weak and levelled else {}),
        "seed": config.seed,
    }
    refuse_different(model.fabric, (report, batch))
    scored = score_episodes(model, sampler, config.episodes, batch)
    return replace(scored, protocol=report | scored.protocol)
