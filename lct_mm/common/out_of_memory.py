"""Names the remedy when memory runs out."""

import re

SMALLER_BATCH = (
    'Take the batch in parts: divide train_dataloader.batch_size and multiply '
    "optim_wrapper.accumulative_counts by one number. For SSDLite's 32, which needs 8 to 14 GB, "
    'that is --cfg-options train_dataloader.batch_size=8 optim_wrapper.accumulative_counts=4. '
    'On an older GPU, --amp helps too. To score, lower the batch_size of val_ or test_dataloader.'
)


#: What PyTorch says when memory runs out, and what to answer.
SYMPTOMS = {
    "out of memory|can't allocate memory": f'Out of memory. {SMALLER_BATCH}',
    'killed by signal: Killed': (
        'Out of memory: the system killed a data worker. Lower train_dataloader.num_workers.'
    ),
    'killed by signal: Bus error|unable to allocate shared memory': (
        'The data workers are out of shared memory. Enlarge /dev/shm (in Docker, --shm-size=8g), '
        'or lower train_dataloader.num_workers.'
    ),
}


def diagnose(error: BaseException) -> str | None:
    """The message for an error that comes from a lack of memory."""
    for each in (error, error.__cause__):
        text = 'out of memory' if isinstance(each, MemoryError) else str(each)
        for symptom, message in SYMPTOMS.items():
            if isinstance(each, MemoryError | RuntimeError) and re.search(symptom, text):
                return message
    return None
