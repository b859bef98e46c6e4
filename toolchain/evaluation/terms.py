"""What the evaluation page's words mean."""

from toolchain.page import Terms

SPAN_TERMS = Terms(
    {
        "precision": "Of the seconds that were detected, the share that is labelled.",
        "recall": "Of the seconds that are labelled, the share that was detected.",
        "F1": "Precision and recall as one figure, their harmonic mean. 1 is perfect.",
        "Cohen's kappa": "Agreement over all scored time, where 0 is chance and 1 is perfect.",
        "sample-wise": "Counted in seconds, so a long event weighs more than a short one.",
        "event precision, recall, F1": "The same three, counted in events. A label and a"
        " detection that overlap are a pair, and each is in one pair at most.",
        "onset F1": "Event F1, where a pair must start within the collar (0.05 s by default).",
        "labels found": "The share of labels that any detection overlaps.",
        "false event": "A detection that overlaps no label: a false positive.",
        "event ratio": "The share of scored time that is labelled as an event.",
        "pooled": "Over all scored time together.",
        "median, IQR": "The middle person's figure, and the width of the range that holds the"
        " middle half of the people (the interquartile range).",
        "insertion, overfill, merge": "Seconds detected but not labelled: on their own, at a"
        " label's edge, or joining two labels.",
        "deletion, underfill, fragmentation": "Seconds labelled but not detected: a whole label,"
        " its edge, or its middle.",
        "SNR": "Signal-to-noise ratio: the events' power over their background's, above 60 Hz.",
        "-": "There was nothing to divide by.",
    }
)
CLIP_TERMS = Terms(
    {
        "clip": "Ten seconds of sound, which get one verdict.",
        "recall": "Of the clips that have a label, the share that got it as their verdict.",
        "mean recall": "The mean of each grade's recall, so a rare grade weighs as much as a"
        " common one.",
        "sensitivity": "Of those with a murmur, the share in whom one was found.",
        "specificity": "Of those with no murmur, the share in whom none was found.",
        "-": "There was nothing to divide by.",
    }
)
