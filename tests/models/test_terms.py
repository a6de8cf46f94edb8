import math
import random
from collections import Counter

import numpy as np
import pytest

from nextrank.schema.items import ItemText
from nextrank.text import terms


def plain_tf_idf(titles, history_size):
    sets = [set(title.split()) for title in titles]
    counts = Counter(word for words in sets for word in words)
    idf = {word: math.log((1 + len(sets)) / (1 + count)) + 1 for word, count in counts.items()}

    def cosine(a, b):
        squares = [sum(idf[word] ** 2 for word in words) for words in (a & b, a, b)]
        return squares[0] and squares[0] / math.sqrt(squares[1] * squares[2])

    return [[cosine(a, b) for b in sets[history_size:]] for a in sets[:history_size]]


@pytest.mark.parametrize("seed", range(20))
def test_cosine_equals_plain_tf_idf(seed):
    rng = random.Random(seed)
    titles = [" ".join(f"w{rng.randrange(60)}" for _ in range(rng.randrange(9))) for _ in range(30)]
    size = rng.randint(1, 10)
    hashed = terms.words(terms.terms_of([ItemText(title) for title in titles]))
    for weights in (terms.idf_among(hashed), terms.fit_idf(hashed)[hashed % terms.IDF_BUCKETS]):
        found = terms.cosine(hashed, weights, size)
        np.testing.assert_allclose(found, plain_tf_idf(titles, size), atol=1e-5)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ItemText("CAFÉ table"), ItemText("cafe\u0301, chair")),
        (ItemText("Straße"), ItemText("STRASSE")),
        (ItemText("野营帐篷"), ItemText("帐篷灯")),
        (ItemText("Up", categories=("Comedy",)), ItemText("Big", categories=("comedy",))),
        (ItemText(description="A warm blanket"), ItemText("Blanket")),
    ],
)
def test_these_items_share_a_term(one, other):
    first, second = terms.words(terms.terms_of([one, other]))
    assert (set(first) & set(second)) - {0}


def test_titles_are_compared_by_their_first_and_last_words():
    titles = ["Halo Wars - Xbox 360", "", "Halo 3 (Xbox 360)", "Halo Wars 2", "Doom", ""]
    edges = terms.terms_of([ItemText(title) for title in titles])[:, : len(terms.EDGES)]
    assert (edges[2:] == edges[0]).T.tolist() == [[1, 1, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0]]
    assert not edges[1].any()  # which `fusion` takes as like no other
