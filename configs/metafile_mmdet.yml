# Written by benchmarks/metafiles.py. FLOPs are the multiply-accumulates of one test image.
# There are no results or weights, since we have trained none of these on the full datasets.
Models:
- Name: ssdlite_lct_tiny_shapes
  Config: configs/demo/ssdlite_lct_tiny_shapes.py
  Metadata:
    Task: Object Detection
    Architecture: [LcT]
    Input Size: 160x160
    Parameters: 1605752
    FLOPs: 310248936
- Name: ssdlite_lct_tiny_bccd
  Config: configs/examples/ssdlite_lct_tiny_bccd.py
  Metadata:
    Task: Object Detection
    Architecture: [LcT]
    Input Size: 320x320
    Parameters: 1605752
    FLOPs: 1373347584
- Name: ssdlite_lct_tiny_recipe
  Config: configs/shipped/ssdlite_lct_tiny_recipe.py
  Metadata:
    Task: Object Detection
    Architecture: [LcT]
    Input Size: 320x320
    Parameters: 2040956
    FLOPs: 1564149888
- Name: ssdlite_focus_lct_base_coco
  Config: configs/ssdlite_focus_lct_base_coco.py
  Metadata:
    Task: Object Detection
    Architecture: [FocusLcT]
    Input Size: 320x320
    Parameters: 6955622
    FLOPs: 6179249008
- Name: ssdlite_focus_lct_small_coco
  Config: configs/ssdlite_focus_lct_small_coco.py
  Metadata:
    Task: Object Detection
    Architecture: [FocusLcT]
    Input Size: 320x320
    Parameters: 3799654
    FLOPs: 2649311624
- Name: ssdlite_focus_lct_tiny_coco
  Config: configs/ssdlite_focus_lct_tiny_coco.py
  Metadata:
    Task: Object Detection
    Architecture: [FocusLcT]
    Input Size: 320x320
    Parameters: 2376606
    FLOPs: 1607525076
- Name: ssdlite_focus_swin_tiny_coco
  Config: configs/ssdlite_focus_swin_tiny_coco.py
  Metadata:
    Task: Object Detection
    Architecture: [FocusSwin]
    Input Size: 320x320
    Parameters: 29882390
    FLOPs: 10131716608
- Name: ssdlite_lct_base_coco
  Config: configs/ssdlite_lct_base_coco.py
  Metadata:
    Task: Object Detection
    Architecture: [LcT]
    Input Size: 320x320
    Parameters: 6618404
    FLOPs: 6072463200
- Name: ssdlite_lct_small_coco
  Config: configs/ssdlite_lct_small_coco.py
  Metadata:
    Task: Object Detection
    Architecture: [LcT]
    Input Size: 320x320
    Parameters: 3464004
    FLOPs: 2599966272
- Name: ssdlite_lct_tiny_coco
  Config: configs/ssdlite_lct_tiny_coco.py
  Metadata:
    Task: Object Detection
    Architecture: [LcT]
    Input Size: 320x320
    Parameters: 2040956
    FLOPs: 1564149888
