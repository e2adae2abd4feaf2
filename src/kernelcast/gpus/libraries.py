"""How NVIDIA's libraries and PyTorch use a card: the figures of the operator models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Libraries:
    """Cycles are the core's, and links are multiples of `timing.l2_port_bytes_per_cycle`. A
    `switching` figure scales the energy of the events on the chip."""

    host_operator_s: float
    """From Python to the launch of one of PyTorch's operators."""
    host_call_s: float
    """A view, an allocation or the call of a module."""
    host_library_s: float
    """For cuBLAS or cuDNN to choose a kernel."""
    host_launch_s: float
    host_tensor_s: float
    """Each launch of an operator, and each tensor that it allocates, after the first."""
    host_triton_s: float
    host_compiled_s: float
    """A Triton launch by `kernel[grid]`, and one by generated code."""
    host_graph_s: float
    host_wake_s: float
    """What the first call takes longer after the host has waited."""
    host_event_s: float
    """To record the event that ends a timing."""

    overlap: float
    """The order of the norm that joins the times of resources. A high one overlaps them."""
    start_cycles: float
    """For a product's kernel to fill and to drain its pipeline."""
    start_misses: float
    """How many of DRAM's latencies that takes more if L2 holds nothing."""
    split_cycles: float
    """To join the parts of a product that is split along its sum."""
    wave_share: float
    """Of the idle part of a last wave, the share that finer tiles do not win back."""
    dram_share: float
    l2_share: float
    """Of the sustained bandwidths, what tiles reach."""
    step_cycles: float
    step_miss_cycles: float
    """The least for 64 bytes of a sum, and what it takes more if they come from DRAM."""
    store_links: float
    cluster_blocks: float
    """How many blocks share a tile that L2 gives once."""

    tensor_share: float
    """Of the peak, in the main loop."""
    tensor_feed_links: float
    narrow_loads_per_cycle: float
    """Where rows do not start at multiples of 16 bytes, and so are loaded in smaller vectors."""
    tensor_tile_cycles: float
    tensor_switching: float
    scaled_share: float
    scaled_feed_links: float
    scaled_tile_cycles: float
    scaled_start_cycles: float
    """These four replace those above where rows have scales of their own, as in FP8."""
    scaled_narrow_rows: float
    """Up to so many rows, such a product has narrow tiles."""

    simt_share: float
    simt_wave_share: float
    simt_operand_cycles: float
    """For each row and column of a tile, at each step of the sum."""
    simt_step_cycles: float
    simt_store_bytes_per_cycle: float
    simt_tile_cycles: float
    simt_batched_side: float
    """The least side of a tile in a batch."""
    simt_switching: float

    convolution_share: float
    """Of a product's rate, where one factor is gathered from an image."""
    simt_convolution_share: float
    """Of that, without tensor cores."""
    convolution_start_cycles: float
    filter_gradient_share: float
    transposing_share: float
    """Of DRAM's bandwidth, between NCHW and NHWC."""
    group_channels: float
    """Narrow groups are joined or padded to so many."""
    winograd_share: float
    """Of the FP32 peak, in the fused kernel."""
    transform_share: float
    """Of DRAM's bandwidth, in the transforms of the other Winograd algorithm."""
    depthwise_instructions: float
    depthwise_planar_instructions: float
    depthwise_native_instructions: float
    """For each tap: of cuDNN on NHWC and on NCHW, and of PyTorch's own kernel."""

    attention_share: float
    attention_score_cycles: float
    """What the softmax of one score takes of an SM, beside the products."""
    attention_block_cycles: float
    attention_start_cycles: float
    attention_split_cycles: float
    attention_feed_bytes_per_cycle: float
    attention_dram_share: float
    attention_switching: float
    """These are of the kernels that are tuned for the architecture."""

    stream_overlap: float
    row_overlap: float
    """As `overlap`, for a kernel that streams, and for one whose blocks rest to reduce a row."""
    missed_bytes_per_cycle: float
    """For each SM: what a stream's traffic with DRAM takes of L2, at the core's clock."""
    stream_switching: float
    element_instructions: float
    """For each element. The next three add to it."""
    special_instructions: float
    """For a function such as `tanh`."""
    axis_instructions: float
    """For each axis along which offsets are worked out by division."""
    norm_instructions: float
    norm_share: float
    """These two are of a norm of images. The share is of DRAM's bandwidth."""
    row_instructions: float
    """Of each thread, where a block reduces a row."""
