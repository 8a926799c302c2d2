"""The default rule: learnt from a log, and stopping as early as the chosen error rates allow."""
