"""A pretrained sentence model, run by ONNX Runtime."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

type Embeddings = NDArray[np.float32]
type ProgressCallback = Callable[[int, int], object]

MAX_BATCH_TOKENS = 1024
# Longer texts are cut before tokenising. No token is near this long on average.
MAX_CHARACTERS_PER_TOKEN = 20
_GRAPH_FILES = ("onnx/model.onnx", "model.onnx")
_TOKENIZER_FILES = ("tokenizer.json",)


def find_model_file(model: str, filenames: tuple[str, ...]) -> Path:
    """Return the first of `filenames` in the directory `model`, or the first from the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    directory = Path(model).expanduser()
    if directory.is_dir():
        for filename in filenames:
            if (directory / filename).is_file():
                return directory / filename
        raise OSError(f"The text model directory {model} has no {' or '.join(filenames)}.")
    try:
        # A cached file is never updated, because saved pipelines depend on its exact weights.
        cached = try_to_load_from_cache(model, filenames[0])
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, filenames[0]))
    except HFValidationError:
        raise OSError(
            f"The text model {model!r} is neither a directory nor a Hugging Face model name."
        ) from None
    except Exception as error:  # The hub client's errors have no common base class.
        raise OSError(
            f"Cannot fetch {filenames[0]} of the text model {model!r} from Hugging Face "
            f"({type(error).__name__}). Check the name and the network connection, or give a "
            "directory that holds model.onnx and tokenizer.json."
        ) from error


class SentenceModel:
    """The tokenizer and the ONNX graph of `model`, a directory or a Hugging Face name."""

    def __init__(self, model: str, max_tokens: int) -> None:
        if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise ImportError(
                "Clustering texts needs the text extra: pip install 'crestline[text]'"
            )
        import onnxruntime
        import tokenizers

        tokenizer_path = find_model_file(model, _TOKENIZER_FILES)
        graph_path = find_model_file(model, _GRAPH_FILES)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors are raised, so they need not be printed too.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path))
            tokenizer.truncation = tokenizers.Truncation(max_length=max_tokens)
            tokenizer.padding = None
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                graph_path, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors derive directly from Exception.
            raise OSError(f"Cannot load the text model {model!r}: {error}") from error
        self._name = model
        self._max_characters = MAX_CHARACTERS_PER_TOKEN * max_tokens

    def embed_texts(self, texts: list[str], progress: ProgressCallback | None = None) -> Embeddings:
        """Return unit vectors of shape (n_texts, n_dimensions). `texts` must not be empty."""
        encodings = self._tokenizer.encode_batch([text[: self._max_characters] for text in texts])
        embeddings = None
        done_count = 0
        for batch in _split_into_batches([len(encoding) for encoding in encodings]):
            vectors = self._embed_tokens(
                np.array([encodings[index].ids for index in batch], np.int64)
            )
            if embeddings is None:
                embeddings = np.empty((len(texts), vectors.shape[1]), np.float32)
            embeddings[batch] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            done_count += len(batch)
            if progress is not None:
                progress(done_count, len(texts))
        assert embeddings is not None
        return embeddings

    def _embed_tokens(self, token_ids: NDArray[np.int64]) -> Embeddings:
        """Return the model's sentence vectors if it has them, or else its mean token vectors."""
        available = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        names = [output.name for output in self._session.get_outputs()]
        name = "sentence_embedding" if "sentence_embedding" in names else names[0]
        try:
            inputs = {node.name: available[node.name] for node in self._session.get_inputs()}
            [vectors] = self._session.run([name], inputs)
        except Exception as error:
            raise OSError(
                f"The text model {self._name!r} failed on {token_ids.shape[1]} tokens: {error}"
            ) from error
        return vectors.mean(axis=1) if vectors.ndim == 3 else vectors


def _split_into_batches(token_counts: list[int]) -> Iterator[list[int]]:
    """Yield the indices of texts of equal length, so that no time is spent on padding."""
    order = sorted(range(len(token_counts)), key=token_counts.__getitem__)
    for token_count, group in groupby(order, token_counts.__getitem__):
        indices = list(group)
        batch_size = max(MAX_BATCH_TOKENS // max(token_count, 1), 1)
        for start in range(0, len(indices), batch_size):
            yield indices[start : start + batch_size]


@lru_cache(maxsize=1)
def load_sentence_model(model: str, max_tokens: int) -> SentenceModel:
    """Return the model, loading it unless it is the last one that was loaded."""
    return SentenceModel(model, max_tokens)
