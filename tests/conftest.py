import os

os.environ["LAZYTENSOR_BACKEND"] = "c"
