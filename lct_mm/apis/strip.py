"""Removes the training state from a checkpoint, so that it can be shared."""

from pathlib import Path

from ..checkpoints import metadata
from ..checkpoints.io import read_checkpoint, write_checkpoint
from ..common.files import check_output_path
from ..configuration.model_spec import read_spec


def strip_checkpoint(source: str | Path, out: str | Path) -> None:
    """Write a copy of a checkpoint with only its weights, classes and model metadata.

    The optimiser's state, the training history and the path of the dataset's folder are left out.

    Args:
        source: The checkpoint to read.
        out: The ``.pth`` file to write.

    Raises:
        InputError: If ``source`` cannot be read, or ``out`` exists or does not end in ``.pth``.

    Example:
        >>> lct_mm.strip_checkpoint('work_dirs/my/epoch_20.pth', 'weights.pth')
    """
    out = Path(out)
    check_output_path(out, ('.pth',), overwrite=False)
    checkpoint = read_checkpoint(source)
    meta = checkpoint.get('meta', {})
    kept = {key: meta[key] for key in (metadata.KEY, 'dataset_meta') if key in meta}
    if spec := read_spec(checkpoint, source):
        if spec.get('test_set'):
            dataset = spec['test_set']['dataset']
            dataset.pop('data_root', None)
            if 'split_file' in dataset:
                dataset['split_file'] = Path(dataset['split_file']).name
        current = dict(format_version=metadata.FORMAT_VERSION, spec=spec)
        kept[metadata.KEY] = {'scores': {}, **kept[metadata.KEY], **current}
    write_checkpoint(dict(state_dict=checkpoint['state_dict'], meta=kept), out)
