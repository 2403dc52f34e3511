Import:
  - configs/metafile_mmpretrain.yml
  - configs/metafile_mmdet.yml
  - configs/metafile_mmseg.yml
