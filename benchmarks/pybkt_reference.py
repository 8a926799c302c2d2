"""pyBKT's predictions, run in its own environment: `python pybkt_reference.py TABLE OUT`."""

import sys
import time

import pandas as pd
from pyBKT.models import Model

table = pd.read_csv(sys.argv[1], dtype={"skill_name": str})
model, start = Model(seed=0, num_fits=1), time.perf_counter()
model.fit(data=table[~table["test"]])
print(time.perf_counter() - start)
predicted = model.predict(data=table[table["test"]]).sort_values("order_id")
predicted["correct_predictions"].fillna(0.5).to_csv(sys.argv[2], index=False)
