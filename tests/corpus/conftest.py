import shutil

import numpy as np
import pytest
import tones

from monalign import corpus


@pytest.fixture(scope="session")
def _tone_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    return folder, tones.write_corpus(folder, 24, np.random.default_rng(0))


@pytest.fixture(scope="session")
def truth(_tone_corpus):
    return _tone_corpus[1]


@pytest.fixture(scope="session")
def model(_tone_corpus):
    return corpus.learn(corpus.read_corpus(_tone_corpus[0]))


@pytest.fixture
def folder(_tone_corpus, tmp_path):
    """A copy of the corpus that a test may change."""
    return shutil.copytree(_tone_corpus[0], tmp_path / "corpus")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
