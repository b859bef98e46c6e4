"""The real recordings in DATA, as a model's card credits them."""

SPEECH_AND_NOISE = (
    "LibriSpeech, Panayotov et al.; CC BY 4.0",
    "ESC-10, Piczak; CC BY 3.0",
    "Speech Commands background noise, Warden; CC BY 4.0",
    "Sound effects by Kenney; CC0",
)
ALL = (*SPEECH_AND_NOISE, "CirCor DigiScope, Oliveira et al. 2022; ODC-By")
AIRWAY = (
    "covid19-cough; CC0",
    "Coswara, LEAP Lab, Indian Institute of Science; CC BY 4.0",
    "DCASE 2016 task 2, Lafay, IRCCYN; CC BY 3.0",
    "Sound effects by ala, duckduckpony, Flammos, fresco, InspectorJ, Little Robot Sound Factory,"
    " nuFF3, Pat, sonictechtonic, spycrah and tatianafeudal; CC BY",
)
EVERYTHING = (*ALL, "PhysioNet/CinC Challenge 2016, Liu et al.; ODC-By", *AIRWAY)
