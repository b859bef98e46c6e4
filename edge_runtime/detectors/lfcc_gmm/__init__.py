"""The parts of the wavelet detector and LFCC-GMM of Khlaifi et al. (2019)."""
