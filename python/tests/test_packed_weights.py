"""PackedWeights on their own and as part of a module: saving, loading, moving and copying."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import safetensors.torch
import torch
from test_four_bit import checkpoint, multiplies, through_the_kernel

from quilt_gemm import PackedWeights


@pytest.mark.parametrize("name", ["act_order", "symmetric", "mxfp4"])
def test_saved_weights_open_whole(device, name):
    packed, weights = checkpoint(name, "cpu")
    file = io.BytesIO()
    torch.save(packed, file)
    file.seek(0)
    for loaded in (
        torch.load(file, weights_only=True),
        pickle.loads(pickle.dumps(packed)),
        PackedWeights.from_state_dict(packed.state_dict()),
    ):
        assert multiplies(loaded.to(device), weights)


def test_version_one_of_the_saved_format_keeps_its_meaning(device):
    state = {
        "header": torch.tensor([1, 0, 3, 0, 32, 1, 1]),
        "values": torch.tensor([[[0xA9, 0x0B] + [0] * 14]]).byte(),
        "scales": torch.tensor([[[0.5]]]).half(),
        "zero_points": torch.tensor([[[-1]]]).char(),
        "order": torch.tensor([[2, 0, 1] + [-1] * 29]).int(),
    }
    assert through_the_kernel(PackedWeights.from_state_dict(state), device).tolist() == [[1.5, 2, 1]]
    for change, message in (
        ({"header": torch.tensor([2, 0])}, "header has format version 2"),
        ({"header": torch.tensor([1, 7, 3, 0, 32, 1, 1])}, "header .* names no layout"),
        ({"scales": torch.ones(1, 2, 1)}, "scales has shape"),
        ({"values": state["values"][..., :8]}, "values has shape"),
    ):
        with pytest.raises(ValueError, match=message):
            PackedWeights.from_state_dict(state | change)
    del state["zero_points"]
    with pytest.raises(ValueError, match="zero_points is missing"):
        PackedWeights.from_state_dict(state)


def test_a_file_that_release_0_1_0_wrote_opens_whole(device):
    """For each format it has the object, its state_dict and the weights that they stand for."""
    saved = torch.load(Path(__file__).with_name("data") / "packed_weights_0.1.0.pt", weights_only=True)
    assert list(saved) == ["gptq1", "act_order", "symmetric", "awq", "mxfp4"]
    for entry in saved.values():
        for packed in (entry["object"], PackedWeights.from_state_dict(entry["state"])):
            assert torch.equal(packed.dequantize(), entry["weights"].float())
            assert multiplies(packed.to(device), entry["weights"].float())
            torch.testing.assert_close(dict(packed.state_dict()), entry["state"], rtol=0, atol=0)


def model_with(name, **options):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    model[0].experts, weights = checkpoint(name, "cpu", **options)
    return model, weights


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize(
    ("saved", "present"), [("act_order", "symmetric"), ("symmetric", "act_order"), ("mxfp4", "awq")]
)
def test_a_module_saves_and_loads_them_whatever_it_held(device, saved, present, assign):
    (source, weights), (target, _) = model_with(saved, dtype=torch.float32), model_with(present, size=64)
    state = safetensors.torch.load(safetensors.torch.save(source.state_dict()))
    target.to("meta" if assign else device).load_state_dict(state, assign=assign)
    assert multiplies(target.to(device)[0].experts, weights)


def test_loading_keeps_the_addresses_and_may_come_in_parts():
    (source, weights), (target, _) = model_with("awq"), model_with("awq")
    addresses = [tensor.zero_().data_ptr() for tensor in target[0].experts.buffers()]
    for name, tensor in source.state_dict().items():
        assert name not in target.load_state_dict({name: tensor}, strict=False).missing_keys
    assert [tensor.data_ptr() for tensor in target.buffers()] == addresses
    assert torch.equal(target[0].experts.dequantize(), weights)


def test_a_state_that_does_not_fit_is_named_and_changes_nothing():
    model, weights = model_with("awq")
    for state, message in (
        (model_with("awq", n=8)[0].state_dict(), r"saved weights have shape \[3, 8, 320\]"),
        (model.state_dict() | {"0.experts.scales": torch.ones(3)}, "0.experts.scales has shape"),
        (model.state_dict() | {"0.experts.bias": torch.ones(3)}, 'Unexpected.*"0.experts.bias"'),
        (
            {name: tensor for name, tensor in model.state_dict().items() if "zero" not in name},
            'Missing.*"0.experts.zero_points"',
        ),
    ):
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state)
        assert torch.equal(model[0].experts.dequantize(), weights)


def test_a_module_moves_them_and_never_rounds_them(device):
    model, _ = model_with("act_order", dtype=torch.float32)
    model[0].experts.scales.mul_(1 + 2**-20)
    weights = model[0].experts.dequantize()
    model.to(device, torch.bfloat16).half().type(torch.float64)
    assert (model[0].weight.dtype, model[0].experts.device.type) == (torch.float64, device)
    assert torch.equal(model[0].experts.dequantize().cpu(), weights)
    assert model.to("meta")[0].experts.order.is_meta


def test_moving_them_alone_leaves_the_original():
    packed, _ = checkpoint("awq", "cpu")
    assert (packed.to("meta").device.type, packed.device.type) == ("meta", "cpu")


def test_a_copied_or_pickled_module_has_its_own():
    model, weights = model_with("act_order")
    twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    model[0].experts.values.zero_()
    assert all(torch.equal(twin[0].experts.dequantize(), weights) for twin in twins)


def test_tensors_that_do_not_belong_together_are_refused():
    state = checkpoint("act_order", "cpu")[0].state_dict()
    plain = checkpoint("awq", "cpu")[0].state_dict()
    for spoiled, message in (
        (
            plain | {"header": checkpoint("symmetric", "cpu")[0].state_dict()["header"]},
            "zero_points is there, but header",
        ),
        (state | {"header": checkpoint("act_order", "cpu", k=312)[0].state_dict()["header"]}, "order must name each"),
        (state | {"order": state["order"].where(state["order"] != 5, 320)}, "order must name each"),
        (state | {"order": state["order"].where(state["order"] != 5, 6)}, "order must name each"),
        (state | {"zero_points": state["zero_points"] + 8}, "zero_points must lie from -8 to 7"),
    ):
        with pytest.raises(ValueError, match=message):
            PackedWeights.from_state_dict(spoiled)
