"""The libraries' warnings about their own code."""

#: Warnings that every healthy run would print.
LIBRARY_CHATTER = (
    '``build_loss``|pkg_resources|The draw is False|`broadcast_buffers`|Setting MKL_NUM_THREADS'
    '|torch.meshgrid|.*`num_anchors` is deprecated'
    "|'pin_memory' argument is set"
    '|Grad strides do not match'  # only along a convolution's axis of length 1
)
