import os

os.environ["LAZYTENSOR_BACKEND"] = "c"
os.environ.setdefault("LAZYTENSOR_POISON", "1")
