"""The warnings that the libraries raise about their own code, which users cannot act on."""

#: A regular expression for the start of each warning that even a healthy run would print.
LIBRARY_CHATTER = (
    '``build_loss``|pkg_resources|The draw is False|`broadcast_buffers`|Setting MKL_NUM_THREADS'
    '|torch.meshgrid|.*`num_anchors` is deprecated'
    "|'pin_memory' argument is set"
    '|Grad strides do not match'  # They differ only along a convolution's axis of length 1.
)
