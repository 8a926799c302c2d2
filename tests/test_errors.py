import pickle
import subprocess
import sys

import pytest

from tutorlens import InputError, read_log


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--max-questions is 0.", "max_questions is 0."),
        ("It needs --time-limit, in seconds.", "It needs `time_limit`, in seconds."),
        ("Try --time-limit 20 --score 0.5.", "Try time_limit=20, score=0.5."),
        ("Add --dates day-first or --median.", "Add dates='day-first' or median=True."),
        ("--no-stopping gives a value.", "stopping=False gives a value."),
        ("Add --column time= to do without.", "Add columns={'time': None} to do without."),
        ("--column 'item=my id' --column topic=t", "columns={'item': 'my id', 'topic': 't'}"),
        ("--test day=8 --test day=9", "test={'day': ['8', '9']}"),
        ("--reward gain --reward correct", "rewards=['gain', 'correct']"),
        ("--topic 007 matches none.", "topic='007' matches none."),
        ("Found 'a --b c' in x/--y.csv and --z.csv.", None),
        ("Use `dask worker --nthreads 1`.", None),
        ("Run: tutorlens audit LOG --top 3", None),
    ],
)
def test_flags_become_keywords(flags, keywords):
    error = pickle.loads(pickle.dumps(InputError(flags)))
    assert (error.message, str(error)) == (flags, keywords or flags)


def test_each_interface_is_told_its_own_fix(tmp_path):
    (path := tmp_path / "log.csv").write_text("ID,item,y\n1,a,1\n2,a,0\n")
    with pytest.raises(InputError) as raised:
        read_log(path)
    assert "--" not in str(raised.value)
    advised = eval(f"dict({str(raised.value).splitlines()[-1]})")
    assert read_log(path, **advised).answers.height == 2
    ran = subprocess.run([sys.executable, "-m", "tutorlens", "check", path], capture_output=True)
    assert b"--column learner=ID --column correct=y" in ran.stderr
