"""Layers of one's own on a ConceptNet graph, against the same with shuffled class names."""

import argparse

import torch_geometric.nn as pyg

import graphfsl
from benchmarks.trials import paired_gain, shuffled, trained
from examples.heterogeneous_layer import Borrowing


@graphfsl.register("hgt")
class HGT(Borrowing):
    def make_layer(self, channels):
        return pyg.HGTConv(channels, channels, self.metadata, heads=2)


@graphfsl.register("rgcn")
class RGCN(Borrowing):
    def make_layer(self, channels):
        return pyg.RGCNConv(channels, channels, self.num_relations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("conceptnet")
    arguments = parser.parse_args()
    data = graphfsl.load_dataset(arguments.features)
    graph = graphfsl.build_graph(data.classes, conceptnet=arguments.conceptnet)
    print("| Layer | Seed | True graph | Shuffled names | Gain |\n" + "|---" * 5 + "|")
    for method, seeds in (("borrowing", 3), ("hgt", 1), ("rgcn", 1)):
        for seed in range(seeds):
            options = {"layers": 1, "hops": 1, "top_k": 10}
            options["hidden_channels"] = 384 if method == "borrowing" else 64
            results, given = [], {"options": options, "ways": 20, "steps": 200}
            for knowledge in (graph, shuffled(graph)):
                with trained(data, method=method, graph=knowledge, seed=seed, **given) as run:
                    results.append(graphfsl.evaluate(data, run=run))
            true, wrong = (result.accuracy for result in results)
            print(f"| {method} | {seed} | {true:.1f} | {wrong:.1f} | {paired_gain(*results)} |")


if __name__ == "__main__":
    main()
