"""Files and frames in, one checked `AnswerLog` out."""
