"""The one trainer of spotters. Labels, the simulator and teachers all feed it tracks."""

IGNORED = -1.0  # a frame target that takes no part in the loss
# A crop's twin is rolled by so many frames. Being odd, that moves it against every stride.
TWIN_ROLL_FRAMES = 101
