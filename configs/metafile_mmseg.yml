# Written by benchmarks/metafiles.py. FLOPs are the multiply-accumulates of one test image.
# There are no results or weights, since we have trained none of these on the full datasets.
Models:
- Name: deeplabv3_focus_lct_base_coco
  Config: configs/deeplabv3_focus_lct_base_coco.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [FocusLcT]
    Input Size: 512x512
    Parameters: 7739204
    FLOPs: 20842455184
- Name: deeplabv3_focus_lct_base_vocaug
  Config: configs/deeplabv3_focus_lct_base_vocaug.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [FocusLcT]
    Input Size: 512x512
    Parameters: 7739204
    FLOPs: 20842455184
- Name: deeplabv3_focus_lct_small_coco
  Config: configs/deeplabv3_focus_lct_small_coco.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [FocusLcT]
    Input Size: 512x512
    Parameters: 4133780
    FLOPs: 9937257224
- Name: deeplabv3_focus_lct_small_vocaug
  Config: configs/deeplabv3_focus_lct_small_vocaug.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [FocusLcT]
    Input Size: 512x512
    Parameters: 4133780
    FLOPs: 9937257224
- Name: deeplabv3_focus_lct_tiny_coco
  Config: configs/deeplabv3_focus_lct_tiny_coco.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [FocusLcT]
    Input Size: 512x512
    Parameters: 2390108
    FLOPs: 6066740052
- Name: deeplabv3_focus_lct_tiny_vocaug
  Config: configs/deeplabv3_focus_lct_tiny_vocaug.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [FocusLcT]
    Input Size: 512x512
    Parameters: 2390108
    FLOPs: 6066740052
- Name: deeplabv3_lct_base_coco
  Config: configs/deeplabv3_lct_base_coco.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 512x512
    Parameters: 7401986
    FLOPs: 19458377472
- Name: deeplabv3_lct_base_vocaug
  Config: configs/deeplabv3_lct_base_vocaug.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 512x512
    Parameters: 7401986
    FLOPs: 19458377472
- Name: deeplabv3_lct_small_coco
  Config: configs/deeplabv3_lct_small_coco.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 512x512
    Parameters: 3798130
    FLOPs: 9028752384
- Name: deeplabv3_lct_small_vocaug
  Config: configs/deeplabv3_lct_small_vocaug.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 512x512
    Parameters: 3798130
    FLOPs: 9028752384
- Name: deeplabv3_lct_tiny_coco
  Config: configs/deeplabv3_lct_tiny_coco.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 512x512
    Parameters: 2054458
    FLOPs: 5348928768
- Name: deeplabv3_lct_tiny_vocaug
  Config: configs/deeplabv3_lct_tiny_vocaug.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 512x512
    Parameters: 2054458
    FLOPs: 5348928768
- Name: deeplabv3_lct_tiny_shapes_coco
  Config: configs/demo/deeplabv3_lct_tiny_shapes_coco.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 256x256
    Parameters: 2052384
    FLOPs: 1096244480
- Name: deeplabv3_lct_tiny_shapes_vocaug
  Config: configs/demo/deeplabv3_lct_tiny_shapes_vocaug.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 256x256
    Parameters: 2052384
    FLOPs: 1096244480
- Name: deeplabv3_lct_tiny_camvid
  Config: configs/examples/deeplabv3_lct_tiny_camvid.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 288x384
    Parameters: 2053238
    FLOPs: 1943209728
- Name: segformer_lct_tiny_camvid
  Config: configs/examples/segformer_lct_tiny_camvid.py
  Metadata:
    Task: Semantic Segmentation
    Architecture: [LcT]
    Input Size: 288x384
    Parameters: 1430675
    FLOPs: 1610256672
