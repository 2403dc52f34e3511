# Written by benchmarks/metafiles.py. FLOPs are the multiply-accumulates of one test image.
# There are no results or weights, since we have trained none of these on the full datasets.
Models:
- Name: lct_small_imagenet_all_bn
  Config: configs/ablations/lct_small_imagenet_all_bn.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3221176
    FLOPs: 1083081648
- Name: lct_small_imagenet_all_ln
  Config: configs/ablations/lct_small_imagenet_all_ln.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3221176
    FLOPs: 1083081648
- Name: lct_small_imagenet_baseline
  Config: configs/ablations/lct_small_imagenet_baseline.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3221176
    FLOPs: 1083081648
- Name: lct_small_imagenet_dilation_3
  Config: configs/ablations/lct_small_imagenet_dilation_3.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3221176
    FLOPs: 1083081648
- Name: lct_small_imagenet_mlp
  Config: configs/ablations/lct_small_imagenet_mlp.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3196216
    FLOPs: 1072582320
- Name: lct_small_imagenet_windows_4221
  Config: configs/ablations/lct_small_imagenet_windows_4221.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3221176
    FLOPs: 1206815664
- Name: lct_small_imagenet_windows_7771
  Config: configs/ablations/lct_small_imagenet_windows_7771.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3221176
    FLOPs: 1062986160
- Name: lct_tiny_shapes
  Config: configs/demo/lct_tiny_shapes.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 64x64
    Parameters: 1454267
    FLOPs: 49730004
- Name: lct_tiny_imagenette
  Config: configs/examples/lct_tiny_imagenette.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 112x112
    Parameters: 1457298
    FLOPs: 156603480
- Name: focus_lct_base_imagenet
  Config: configs/focus_lct_base_imagenet.py
  Metadata:
    Task: Image Classification
    Architecture: [FocusLcT]
    Input Size: 224x224
    Parameters: 6866298
    FLOPs: 2640887136
- Name: focus_lct_small_imagenet
  Config: configs/focus_lct_small_imagenet.py
  Metadata:
    Task: Image Classification
    Architecture: [FocusLcT]
    Input Size: 224x224
    Parameters: 3556826
    FLOPs: 1083081648
- Name: focus_lct_tiny_imagenet
  Config: configs/focus_lct_tiny_imagenet.py
  Metadata:
    Task: Image Classification
    Architecture: [FocusLcT]
    Input Size: 224x224
    Parameters: 2221618
    FLOPs: 622979352
- Name: focus_swin_tiny_imagenet
  Config: configs/focus_swin_tiny_imagenet.py
  Metadata:
    Task: Image Classification
    Architecture: [FocusSwin]
    Input Size: 224x224
    Parameters: 28738954
    FLOPs: 4503436800
- Name: lct_base_imagenet
  Config: configs/lct_base_imagenet.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 6529080
    FLOPs: 2640887136
- Name: lct_small_imagenet
  Config: configs/lct_small_imagenet.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 3221176
    FLOPs: 1083081648
- Name: lct_tiny_imagenet
  Config: configs/lct_tiny_imagenet.py
  Metadata:
    Task: Image Classification
    Architecture: [LcT]
    Input Size: 224x224
    Parameters: 1885968
    FLOPs: 622979352
