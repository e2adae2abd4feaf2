"""Run under a capture by test_pytorch.py. Each scene checks itself, in a range of its own name."""

import copy
import gc
import io
import json
import pickle
import sys
import threading
import traceback

import torch
from torch import nn
from torch.nn import functional

SCENES = []
scene = SCENES.append
HUGE = (1 << 16, 1 << 17)


def fails(kind, text, work):
    try:
        work()
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def same_on_both(work, *given):
    """With the gradients."""
    results = []
    for device in ("cpu", "cuda"):
        own = [x.to(device, copy=True).requires_grad_(x.is_floating_point()) for x in given]
        result = work(*own)
        assert result.device.type == device
        if result.requires_grad:
            result.square().sum().backward()
        results.append([x.cpu() for x in (result, *(x.grad for x in own)) if x is not None])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@scene
def card():
    found = torch.cuda.get_device_properties(0)
    assert (found.multi_processor_count, found.major, found.minor) == (132, 9, 0)
    assert "H100" in torch.cuda.get_device_name() and torch.cuda.get_device_capability() == (9, 0)
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.is_bf16_supported() and torch.backends.cudnn.version() and torch.version.cuda
    if hasattr(torch, "accelerator"):
        assert torch.accelerator.current_accelerator().type == "cuda"
        torch.accelerator.synchronize()
    fails(RuntimeError, "invalid device ordinal", lambda: torch.ones(1, device="cuda:1"))


@scene
def devices():
    x = torch.ones(2, device=0)
    assert type(x) is torch.Tensor and x.device == torch.device("cuda:0") and x.get_device() == 0
    assert (x.is_cuda, x.is_cpu, x.is_meta) == (True, False, False)
    assert x.to("cuda") is x and x.cuda() is x and x.type() == "torch.cuda.FloatTensor"
    assert x[1:].data_ptr() == x.data_ptr() + 4 and x.data_ptr() % 512 == 0
    assert x.untyped_storage().data_ptr() == x.data_ptr()
    assert x.untyped_storage().device == x.device
    assert torch.ones(2).type_as(x).is_cuda and x.new_tensor([1]).is_cuda
    assert torch.ones(2).type(torch.cuda.LongTensor).is_cuda
    assert torch.cuda.FloatTensor([1, 2]).tolist() == [1, 2]
    assert torch.zeros_like(x, device="cpu").numpy().tolist() == [0, 0]
    assert torch.empty(2, device="meta").is_meta and x.to("meta").is_meta
    with torch.device("cuda"):
        assert torch.tensor([1]).is_cuda and nn.Linear(2, 2).weight.is_cuda
    with torch.cuda.device(x.device), torch.cuda.device_of(x):
        assert repr(x) == "tensor([1., 1.], device='cuda:0')" and f"{x[0]:.1f}" == "1.0"
    assert torch.tensor([x[0], x[1]]).tolist() == [1, 1] and nn.LazyLinear(2).cuda()(x).is_cuda
    assert type("Own", (torch.Tensor,), {})([1.0]).cuda().is_cuda
    fails(RuntimeError, "same device", lambda: x + torch.ones(2))
    fails(TypeError, "Use Tensor.cpu()", x.numpy)
    assert pickle.loads(pickle.dumps(x * 5)).tolist() == [5, 5]
    torch.save({"x": x[1:] * 3}, stored := io.BytesIO())
    for place, wanted in ((None, "cuda"), ("cpu", "cpu"), ("cuda", "cuda")):
        stored.seek(0)
        loaded = torch.load(stored, map_location=place, weights_only=True)["x"]
        assert (loaded.device.type, loaded.tolist()) == (wanted, [3])


@scene
def contents():
    lengths = torch.tensor([3, 1, 2], device="cuda")
    starts = functional.pad(lengths.cumsum(0), (1, 0))
    before = starts.clone()
    starts[1:3] += 10
    starts[[0]] = 7
    assert (before.tolist(), starts.tolist()) == ([0, 3, 4, 6], [7, 13, 14, 6])
    assert starts[starts > 7].tolist() == [13, 14] and starts.nonzero().shape == (4, 1)
    assert torch.repeat_interleave(lengths).unique(return_counts=True)[1].tolist() == [3, 1, 2]
    host = torch.arange(3)
    sent = host.cuda()
    host += 1
    (cycle := [sent.untyped_storage()]).append(cycle)
    del cycle
    gc.collect()
    assert sent.tolist() == [0, 1, 2]
    scores = torch.randn(64, 8, device="cuda")
    assert torch.equal(scores.topk(2).indices.cpu(), scores.cpu().topk(2).indices)
    assert not torch.allclose(scores, scores + 1)
    fails(AssertionError, "not close", lambda: torch.testing.assert_close(scores, scores * 2))
    out = torch.empty(0, dtype=torch.int64, device="cuda")
    assert torch.add(sent, 1, out=out).tolist() == [1, 2, 3]


@scene
def seeds():
    torch.manual_seed(1)
    state, first, second = torch.cuda.get_rng_state(), *(torch.rand(4, device=0) for _ in "ab")
    assert state.view(torch.int64).tolist() == [1, 0]
    torch.cuda.set_rng_state(state)
    assert torch.rand(4, device=0).tolist() == first.tolist() != second.tolist()
    generators = [torch.Generator("cuda").manual_seed(5) for _ in "ab"]
    assert torch.equal(*(torch.randperm(9, generator=x, device=x.device) for x in generators))


@scene
def huge():
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    x = torch.randn(HUGE, device="cuda")
    assert torch.cuda.memory_allocated() - before == 4 * x.numel()
    y = x.exp()
    torch.testing.assert_close(x, y)
    assert torch.allclose(x, y) and (x - y).abs().max() < 1e-3 and not y.isnan().any()
    assert y.mean().item() == 1
    torch.testing.assert_close(y[0, :4].cpu(), torch.rand(4))
    counts = y[:4096, :8].topk(2).indices.flatten().bincount().tolist()
    assert sum(counts) == 8192 and min(counts) > 800
    del x, y
    assert torch.cuda.memory_allocated() == before < torch.cuda.max_memory_allocated()


@scene
def training():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Flatten(), nn.Linear(32, 2))
    model[3].twin = model[3].weight
    on_card, x, y = copy.deepcopy(model), torch.randn(4, 3, 4, 4), torch.tensor([0, 1, 1, 0])
    optimisers = [torch.optim.SGD(each.parameters(), 0.1, 0.9) for each in (model, on_card)]
    on_card.cuda()
    assert on_card[3].twin is on_card[3].weight and type(on_card[3].weight) is nn.Parameter
    for each, optimiser, device in zip((model, on_card), optimisers, ("cpu", "cuda"), strict=True):
        for _ in range(2):
            optimiser.zero_grad()
            functional.cross_entropy(each(x.to(device)), y.to(device)).backward()
            nn.utils.clip_grad_norm_(each.parameters(), 1)
            optimiser.step()
    torch.testing.assert_close(copy.deepcopy(on_card).cpu().state_dict(), model.state_dict())


@scene
def mixed():
    model, scaler = nn.Linear(8, 8).cuda(), torch.amp.GradScaler(init_scale=4)
    x, before = torch.ones(2, 8, device="cuda"), model.weight.detach().clone()
    for fused in (None, True):
        optimiser = torch.optim.AdamW(model.parameters(), fused=fused)
        with torch.autocast("cuda"):
            y = model(model(x))
            assert (y.dtype, y.softmax(1).dtype, y.exp().dtype) == (torch.half, *[torch.float] * 2)
        scaler.scale(y.float().mean()).backward()
        scaler.step(optimiser)
        scaler.update()
    assert scaler.get_scale() == 4 and not torch.equal(before, model.weight)
    assert model(x).dtype == torch.float32


@scene
def attention():
    q, mask = torch.randn(1, 2, 8, 16), torch.ones(8, 8, dtype=torch.bool).tril()
    same_on_both(functional.scaled_dot_product_attention, q, q + 1, q * 2, mask)
    half = q.cuda().bfloat16().requires_grad_()
    functional.scaled_dot_product_attention(half, half, half, is_causal=True).sum().backward()
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        functional.scaled_dot_product_attention(half, half, half).sum().backward()
    with torch.inference_mode():
        functional.dropout(functional.scaled_dot_product_attention(half, half, half))


@scene
def layers():
    x = torch.randn(5, 2, 4)
    for layer in (nn.RMSNorm(4), nn.LayerNorm(4), nn.GRU(4, 3, bidirectional=True), nn.LSTM(4, 3)):
        same_on_both(lambda x, layer=layer: copy.deepcopy(layer).to(x.device)(x)[0], x)
    for cell in (nn.GRUCell(4, 3), nn.LSTMCell(4, 3)):
        same_on_both(lambda x, cell=cell: copy.deepcopy(cell).to(x.device)(x)[0], x[0])
    same_on_both(
        lambda x: torch.fft.ifft(x).imag + x.clone().index_put_([x > 0], x.new_ones(())), x
    )
    same_on_both(lambda x: functional.one_hot(x.argmax(2)), x)
    images = torch.ones(2, 4, 8, 8, device="cuda").to(memory_format=torch.channels_last)
    assert nn.Conv2d(4, 4, 3, device="cuda")(images).relu().stride() == (144, 1, 24, 4)


@scene
def graph():
    x, recorded, side = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        start, end = (side.record_event(torch.cuda.Event(enable_timing=True)) for _ in "ab")
    assert start.elapsed_time(end) > 0
    with torch.cuda.graph(recorded):
        y = x.sub_(1).neg()
        fails(RuntimeError, "stream is capturing", y.tolist)
    for _ in range(3):
        recorded.replay()
    assert y.tolist() == [3] * 4


@scene
def graphs_meet_the_host_at_each_replay():
    given, taken = torch.zeros(2).pin_memory(), torch.zeros(2).pin_memory()
    x, recorded, drawn = torch.empty(2, device="cuda"), torch.cuda.CUDAGraph(), set()
    with torch.cuda.graph(recorded):
        taken.copy_(x.copy_(given, True) + given.cuda(non_blocking=True), True)
        random = torch.randint(1 << 30, (), device="cuda")
    for value in (1, 2):
        given.fill_(value)
        recorded.replay()
        drawn.add(random.item())
        assert taken.tolist() == [2 * value] * 2
    assert len(drawn) == 2


@scene
def traced():
    x = torch.ones(2, device="cuda")
    assert torch.jit.trace(lambda x: x + 1, x)(x).tolist() == [2, 2]


@scene
def workers():
    data = torch.utils.data.TensorDataset(torch.arange(8))
    loader = torch.utils.data.DataLoader(data, 4, num_workers=1, pin_memory=True)
    batches = [batch for (batch,) in loader]
    assert all(batch.is_pinned() for batch in batches)
    sums = []
    add = threading.Thread(target=lambda: sums.extend(int(x.cuda().sum()) for x in batches))
    add.start()
    add.join()
    assert sums == [6, 22]


@scene
def alone():
    torch.distributed.init_process_group(
        "nccl", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    x, gathered = torch.ones(1, 2, device="cuda"), torch.zeros(1, 2, device="cuda")
    torch.distributed.all_reduce(x)
    torch.distributed.all_gather([gathered], x)
    assert gathered.tolist() == [[1, 1]]
    for parallel in (nn.parallel.DistributedDataParallel, nn.DataParallel):
        parallel(layer := nn.Linear(2, 1).cuda(), device_ids=[0])(x).sum().backward()
        assert layer.weight.grad.tolist() == [[1, 1]]
    torch.distributed.destroy_process_group()


def encoded(layer_options, lengths=None, hooked=False, **given):
    """The CPU takes the same fast path."""
    layer = nn.TransformerEncoderLayer(32, dim_feedforward=48, batch_first=True, **layer_options)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=not layer.norm_first).eval()
    if hooked:
        model.layers[0].linear1.register_forward_hook(lambda *_: None)
    if lengths:
        given["src_key_padding_mask"] = torch.arange(12) >= torch.tensor(lengths)[:, None]

    def work(x):
        with torch.no_grad():
            return model.to(x.device)(x, **{k: v.to(x.device) for k, v in given.items()})

    same_on_both(work, torch.randn(3, 12, 32))


@scene
def fast_paths():
    encoded({"nhead": 2, "activation": "gelu"})
    encoded({"nhead": 4}, [10, 2, 4])
    encoded({"nhead": 4}, [3, 12, 4], hooked=True)
    encoded({"nhead": 8}, [10, 2, 4])
    encoded({"nhead": 2, "norm_first": True}, [10, 2, 5])
    encoded({"nhead": 2}, mask=torch.ones(12, 12, dtype=torch.bool).triu(1))
    encoded({"nhead": 2}, src_key_padding_mask=(torch.arange(12) % 5 == 1).expand(3, 12))
    heads = nn.MultiheadAttention(32, 4, batch_first=True).eval()
    weighed = torch.inference_mode()(lambda x: torch.cat(heads.to(x.device)(x, x, x), 2))
    same_on_both(weighed, torch.randn(3, 12, 32))


@scene
def padded_batch():
    layer = nn.TransformerEncoderLayer(256, 4, 512, batch_first=True, device="cuda")
    model, x = nn.TransformerEncoder(layer, 1).half().eval(), torch.empty(8, 512, 256).cuda().half()
    padding = torch.arange(512).cuda() >= torch.tensor([512] + [64] * 7).cuda()[:, None]
    with torch.inference_mode():
        assert model(x).shape == x.shape
        assert model(x, src_key_padding_mask=padding).shape == x.shape


@scene
def events():
    def timed(work):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        fails(RuntimeError, "must be recorded", lambda: start.elapsed_time(end))
        start.record()
        work()
        end.record()
        return start.elapsed_time(end)

    x = torch.empty(64, device="cuda")
    assert timed(lambda: torch.fft.rfft(x)) == 1
    assert 0.01 < timed(lambda: torch.empty(1 << 20).cuda()) < 1


@scene
def custom():
    @torch.library.custom_op("scenes::twice", mutates_args=(), device_types="cuda")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    x = torch.ones(2, device="cuda")
    assert twice(x).tolist() == [2, 2]
    fails(NotImplementedError, "pytorch_scenes.py:", x.__dlpack__)


if __name__ == "__main__":
    failures = {}
    for each in SCENES:
        try:
            with torch.profiler.record_function(each.__name__):
                each()
        except Exception:
            failures[each.__name__] = traceback.format_exc()
    print(*failures.values(), sep="\n")
    with open(sys.argv[1], "w") as file:  # noqa: PTH123
        json.dump({each.__name__: failures.get(each.__name__) for each in SCENES}, file)
