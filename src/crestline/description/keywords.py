"""Keywords (class-based TF-IDF) and central examples for clusters of texts."""

import re
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, issparse

from crestline.arrays import FloatArray, IntArray

KEYWORD_COUNT = 6
CANDIDATE_COUNT = 60
EXAMPLE_COUNT = 3
MAX_TEXT_CHARACTERS = 2000
MIN_PHRASE_FRACTION = 0.5  # A phrase replaces a word if it holds this fraction of the word's uses.
MIN_RELATIVE_SCORE = 0.15
MIN_LIFT = 1.3  # A keyword's frequency, relative to its mean over the clusters.

# Scripts without spaces are split into overlapping pairs of characters.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_COMBINING = r"\u0300-\u036f\u0900-\u0963\u0981-\u0dff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_COMBINING}])"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|{_LETTER}+(?:'{_LETTER}+)?|[.,;:!?]")
_UNSPACED_RUN = re.compile(rf"[{_UNSPACED}]")
# Only function words: scikit-learn's list also has "top", "bill", "amount" and "interest".
_STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being but by can
    could did do does doing for from get got had has have having he hello her here hi him his how
    i i'd i'll i'm i've if in into is it it's its just like may me might much must my need of on or
    our please she should so some than thank thanks that that's the their them then there there's
    these they this those to us very want was we were what what's when where which who why will
    with would you your""".split()  # noqa: SIM905
)
# These are keywords only within a phrase, such as "not working" and "top up".
_PARTICLES = frozenset(
    "not no up out off can't cannot won't don't didn't doesn't isn't hasn't haven't wasn't".split()  # noqa: SIM905
)


def extract_terms(text: str) -> set[str]:
    """Return the words and two-word phrases of `text`, in lower case."""
    words = []
    terms: set[str] = set()
    for token in _TOKEN.findall(text[:MAX_TEXT_CHARACTERS].lower().replace("’", "'")):
        if _UNSPACED_RUN.match(token):
            terms.update(map("".join, pairwise(token)))
            token = ""
        is_content = len(token) > 1 and not token.isdecimal() and token not in _STOP_WORDS
        words.append(token if is_content else "")
    terms.update(word for word in words if word and word not in _PARTICLES)
    return terms | {f"{first} {second}" for first, second in pairwise(words) if first and second}


def _get_stems(term: str) -> set[str]:
    """Return crude stems, good enough to keep "fee" and "fees" out of one list."""
    words = (word for word in term.split() if word not in _PARTICLES)
    return {re.sub(r"(?<=...)(?:ing|ed|es|e|s)$", "", word)[:7] for word in words}


class KeywordIndex:
    """The terms of each text, extracted on first use and shared by all labellings."""

    def __init__(self) -> None:
        self._term_indices: dict[str, int] = {}
        self._text_terms: dict[str, list[int]] = {}

    def count_terms(self, texts: list[str]) -> tuple[csr_array, list[str]]:
        """Return a 0/1 matrix of shape (n_texts, n_terms), and the terms."""
        indices = self._term_indices
        for text in texts:
            if text not in self._text_terms:
                terms = sorted(extract_terms(text))
                self._text_terms[text] = [indices.setdefault(term, len(indices)) for term in terms]
        columns = np.array([index for text in texts for index in self._text_terms[text]], int)
        offsets = np.cumsum([0, *(len(self._text_terms[text]) for text in texts)])
        shape = (len(texts), len(indices))
        return csr_array((np.ones(len(columns)), columns, offsets), shape), list(indices)


def find_keywords(
    occurrences: csr_array, terms: list[str], groups: list[IntArray], weights: FloatArray
) -> list[list[str]]:
    """Return the keywords of each group of rows of `occurrences`, best first.

    A term scores the fraction of the group's texts that have it, times log(1 + 1 / the sum of that
    fraction over the groups). Every group counts equally, so a large one cannot claim common words.
    """
    fractions = [weights[rows] / weights[rows].sum() for rows in groups]
    offsets = np.cumsum([0, *map(len, groups)])
    shape = (len(groups), len(weights))
    membership = csr_array((np.concatenate(fractions), np.concatenate(groups), offsets), shape)
    frequencies = membership @ occurrences
    totals = frequencies.sum(axis=0)
    keywords = []
    for index in range(len(groups)):
        row = slice(*frequencies.indptr[index : index + 2])
        lifts = frequencies.data[row] * len(groups) / totals[frequencies.indices[row]]
        is_distinctive = (lifts >= MIN_LIFT) | (len(groups) == 1)
        columns = frequencies.indices[row][is_distinctive]
        row_frequencies = frequencies.data[row][is_distinctive]
        scores = (row_frequencies * np.log1p(1 / totals[columns])).round(9)
        threshold = np.sort(scores)[-CANDIDATE_COUNT:].min(initial=np.inf)
        threshold = max(threshold, MIN_RELATIVE_SCORE * scores.max(initial=0))
        ranked = sorted(
            (-scores[i], terms[columns[i]], i) for i in np.flatnonzero(scores >= threshold)
        )
        candidates = {term: row_frequencies[i] for _, term, i in ranked[:CANDIDATE_COUNT]}
        keywords.append(_select_keywords(candidates))
    return keywords


def _select_keywords(frequencies: dict[str, float]) -> list[str]:
    """Return the first terms of `frequencies` that each add a word, as phrases where possible."""
    keywords: list[str] = []
    used_stems: set[str] = set()
    for term, frequency in frequencies.items():
        if _get_stems(term) <= used_stems or len(keywords) == KEYWORD_COUNT:
            continue
        phrases = (
            phrase
            for phrase, phrase_frequency in frequencies.items()
            if phrase != term
            and term in phrase.split()
            and phrase_frequency >= MIN_PHRASE_FRACTION * frequency
        )
        keywords.append(next(phrases, term))
        used_stems |= _get_stems(keywords[-1])
    return keywords


def find_central_texts(
    texts: list[str], vectors: FloatArray | csr_array, weights: FloatArray
) -> list[int]:
    """Return the indices of the distinct texts whose `vectors` are nearest to their mean."""
    mean = (weights / weights.sum()) @ vectors
    if issparse(vectors):  # By cosine, or the texts with the fewest terms would be nearest.
        distances = -(vectors @ mean) / np.sqrt(np.maximum((vectors**2).sum(axis=1), 1e-12))
    else:
        distances = ((vectors - mean) ** 2).sum(axis=1)
    examples: dict[str, int] = {}
    for index in np.argsort(distances, kind="stable").tolist():
        if texts[index] and len(examples) < EXAMPLE_COUNT:
            examples.setdefault(texts[index].lower(), index)
    return list(examples.values())
