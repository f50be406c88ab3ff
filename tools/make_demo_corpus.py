"""Speak the demo's sentences with Piper's en_US-ljspeech-medium voice.

pip install piper-tts huggingface_hub soundfile soxr
python tools/make_demo_corpus.py

The voice draws random noise, so each run gives slightly different audio.
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

DEMO = Path(__file__).parents[1] / "src" / "monalign" / "demo"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 16_000


def main():
    files = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = PiperVoice.load(*files)
    for line in (DEMO / "metadata.csv").read_text(encoding="utf-8").splitlines():
        name, text = line.split("|")
        speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
        samples = np.pad(0.8 * soxr.resample(speech, voice.config.sample_rate, RATE), RATE // 10)
        soundfile.write(DEMO / "wavs" / f"{name}.ogg", samples, RATE, compression_level=0.9)


if __name__ == "__main__":
    main()
