"""Makes a checkpoint fit for sharing."""

from pathlib import Path

from ..checkpoints import metadata
from ..checkpoints.io import read_checkpoint, write_checkpoint
from ..common.files import check_output_path
from ..configuration.model_spec import read_spec


def strip_checkpoint(source: str | Path, out: str | Path) -> None:
    """Write a checkpoint's weights, classes and metadata alone.

    The optimiser, the history and the dataset's folder are left behind.
    """
    check_output_path(out := Path(out), ('.pth',), overwrite=False)
    checkpoint = read_checkpoint(source)
    meta = checkpoint.get('meta', {})
    kept = {key: meta[key] for key in (metadata.KEY, 'dataset_meta') if key in meta}
    if spec := read_spec(checkpoint, source):
        if spec.get('test_set'):
            (dataset := spec['test_set']['dataset']).pop('data_root', None)
            if 'split_file' in dataset:
                dataset['split_file'] = Path(dataset['split_file']).name
        current = dict(format_version=metadata.FORMAT_VERSION, spec=spec)
        kept[metadata.KEY] = {'scores': {}, **kept[metadata.KEY], **current}
    write_checkpoint(dict(state_dict=checkpoint['state_dict'], meta=kept), out)
