import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def pytest_collection_finish(session):
    # TensorFlow fixes its devices on first use, and some tests need four.
    if "tensorflow" in sys.modules:
        from train.engine import create_strategy

        create_strategy(4)
