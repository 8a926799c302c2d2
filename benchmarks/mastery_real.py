"""The default rule against streaks and a tuned sequential test, on two public logs.

python -m benchmarks.mastery_real --data FOLDER [--quick]

FOLDER holds licensure-exam.csv.gz (Cizek and Wollack 2016, from the R package LNIRT) and
statistics-cloze.csv.gz (Pavlik and Eglington, from the R package LKT).
"""

import argparse
import json
from pathlib import Path

from tutorlens import mastery, read_log

CASES = {
    "Licensure, accuracy": ("licensure-exam.csv.gz", None),
    "Licensure, score in 120 s": ("licensure-exam.csv.gz", 120),
    "Cloze, accuracy": ("statistics-cloze.csv.gz", None),
    "Cloze, score in 20 s": ("statistics-cloze.csv.gz", 20),
}


def row(name, result):
    rules = {one["rule"]: one for one in result["summary"]}
    streak, standard = result["best_streak"], result["standard"]
    ours, sprt = (rules[rule]["questions_at_streak_error"] for rule in ("default", "sprt"))
    lengths = " / ".join(
        f"{one:.1f}" if one else "never" for one in (streak["questions"], sprt, ours)
    )
    ratio = f"{ours / streak['questions']:.2f}" if ours else "none"
    errors = [rules[rule]["error_at_3_to_15_questions"] for rule in ("default", "sprt")]
    return (
        f"| {name} ({standard['accuracy'] or standard['score']:.2f}) | {streak['error']:.3f} "
        f"| {lengths} | {ratio} | {errors[0] - errors[1]:+.3f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="one split into folds, not four")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results")
    options = parser.parse_args()
    options.results.mkdir(exist_ok=True)
    repeats = 1 if options.quick else 4

    print(
        "| Log, mastery of (standard) | Best streak's error "
        "| Questions at that error: streak / sequential test / default "
        "| Default over streak (target 0.4) "
        "| Error less the sequential test's, lengths 3 to 15 (target -0.02) |\n"
        "|---|--:|--:|--:|--:|"
    )
    for number, (name, (file, time_limit)) in enumerate(CASES.items(), start=1):
        saved = options.results / f"mastery_real_{number}_x{repeats}.json"
        if not saved.exists():
            log = read_log(options.data / file)
            result = mastery.compare(
                log, time_limit=time_limit, median=True, labels="later", repeats=repeats
            )
            saved.write_text(result.to_json())
        print(row(name, json.loads(saved.read_text())), flush=True)


if __name__ == "__main__":
    main()
