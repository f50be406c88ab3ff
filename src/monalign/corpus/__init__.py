"""What the command line does, as functions. It needs neither torch nor a GPU.

Examples
--------
>>> import soundfile
>>> from monalign import corpus
>>> utterances = corpus.read_corpus(corpus.DEMO)
>>> model = corpus.learn(utterances[:30])
>>> samples, rate = soundfile.read(utterances[-1].audio)
>>> timing = model.align(samples, rate, "We said goodbye at the station, and promised to write.")
>>> [(word.text, round(word.start, 1)) for word in timing.words[:2]]
[('We', 0.1), ('said', 0.2)]
>>> framing = corpus.Framing(sample_rate=22050, hop_length=256, n_fft=1024, padding="center")
>>> int(framing.durations(timing).frames.sum()) == framing.count(len(samples), rate)
True
"""

from pathlib import Path

from monalign.corpus.errors import CorpusError, UtteranceError
from monalign.corpus.framing import Durations, Framing
from monalign.corpus.learning import learn
from monalign.corpus.manifests import read_corpus
from monalign.corpus.model import Model
from monalign.corpus.run import align_corpus
from monalign.corpus.summary import Summary
from monalign.corpus.textgrids import textgrid
from monalign.corpus.timing import Span, Timing
from monalign.corpus.transcripts import Kind, Tokenizer
from monalign.corpus.utterances import Utterance

# Five minutes of synthetic speech.
DEMO = Path(__file__).parents[1] / "demo"

__all__ = [
    "DEMO",
    "CorpusError",
    "Durations",
    "Framing",
    "Kind",
    "Model",
    "Span",
    "Summary",
    "Timing",
    "Tokenizer",
    "Utterance",
    "UtteranceError",
    "align_corpus",
    "learn",
    "read_corpus",
    "textgrid",
]
