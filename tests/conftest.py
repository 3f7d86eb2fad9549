import gc


def pytest_collection_finish():
    """Searching the libraries and the collected tests for cycles would take 6% of the time."""
    gc.freeze()
    gc.set_threshold(50_000)
