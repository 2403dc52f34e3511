"""Recognises out-of-memory errors, and gives advice for them."""

import re

#: The advice for a batch that does not fit in memory.
SMALLER_BATCH_ADVICE = (
    'Accumulate gradients: divide train_dataloader.batch_size and multiply '
    "optim_wrapper.accumulative_counts by the same number. For SSDLite's batch of 32, which needs "
    '8 to 14 GB, that is '
    '--cfg-options train_dataloader.batch_size=8 optim_wrapper.accumulative_counts=4. '
    'On an older GPU, --amp helps too. To score, lower the batch_size of val_ or test_dataloader.'
)


#: Maps a pattern in PyTorch's error message to the message that the user gets instead.
SYMPTOMS = {
    "out of memory|can't allocate memory": f'Out of memory. {SMALLER_BATCH_ADVICE}',
    'killed by signal: Killed': (
        'Out of memory: the system killed a data worker. Lower train_dataloader.num_workers.'
    ),
    'killed by signal: Bus error|unable to allocate shared memory': (
        'The data workers are out of shared memory. Enlarge /dev/shm (in Docker, --shm-size=8g), '
        'or lower train_dataloader.num_workers.'
    ),
}


def diagnose(error: BaseException) -> str | None:
    """Return a message with advice if the error, or its cause, is a lack of memory, else None."""
    for exception in (error, error.__cause__):
        if not isinstance(exception, MemoryError | RuntimeError):
            continue
        text = 'out of memory' if isinstance(exception, MemoryError) else str(exception)
        for symptom, message in SYMPTOMS.items():
            if re.search(symptom, text):
                return message
    return None
