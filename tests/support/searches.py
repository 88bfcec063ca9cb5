"""A table of search results to rank, and NDCG as scikit-learn computes it."""

import numpy as np
import pyarrow as pa
from sklearn.metrics import ndcg_score

LABEL = {"column": "relevance", "group": "query"}


def searches(queries=400, seed=0, first=0):
    """Rows of a query lie all over the table. `hype` raises all of a query's relevances, and so orders nothing."""
    random = np.random.default_rng(seed)
    query = random.permutation(np.repeat(np.arange(queries), random.integers(1, 20, queries)))
    match, price, noise = random.normal(size=(3, len(query)))
    hype = random.normal(size=queries)[query]
    thrifty = (random.random(queries) < 0.5)[query]
    merit = match + np.where(thrifty, -price, 0.3 * price) + hype + random.normal(0, 0.5, len(query))
    return pa.table(
        {
            "query": [f"q{number}" for number in query + first],
            "match": match,
            "price": price,
            "noise": noise,
            "hype": hype,
            "shopper": np.where(thrifty, "thrifty", "lavish"),
            "relevance": np.digitize(merit, [0.5, 1.5, 2.5]),
        }
    )


def sklearn_ndcgs(labels, scores, groups, cutoff=10):
    """Of each group with a relevant row and at least one more, in the groups' sorted order."""
    ndcgs = []
    for group in np.unique(groups):
        rows = groups == group
        if rows.sum() > 1 and labels[rows].any():
            ndcgs.append(ndcg_score([2.0 ** labels[rows] - 1], [scores[rows]], k=cutoff))
    return np.array(ndcgs)
