"""Fetching the Kaggle set."""

import threading
from concurrent.futures import Future, wait

HANDLE = "shrutisaxena/yoga-pose-image-classification-dataset"
HOMEPAGE = f"https://www.kaggle.com/datasets/{HANDLE}"
PATIENCE_SECONDS = 4.0


def download() -> str:
    """The folder in kagglehub's cache. Raises OSError, soon, if Kaggle cannot be reached."""
    import kagglehub
    import requests
    from kagglesdk.kaggle_env import get_endpoint, get_env

    folder: Future[str] = Future()

    def fetch() -> None:
        try:
            folder.set_result(kagglehub.dataset_download(HANDLE))
        except Exception as error:
            folder.set_exception(error)

    # kagglehub sets no time-out, so behind a silent firewall it would wait for minutes.
    threading.Thread(target=fetch, daemon=True).start()
    if not wait([folder], PATIENCE_SECONDS).done:
        requests.head(get_endpoint(get_env()), timeout=PATIENCE_SECONDS)
    return folder.result()
