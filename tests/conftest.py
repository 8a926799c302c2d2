import os

# Two test processes fill the cores, and a library's spare threads would only spin beside them.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
