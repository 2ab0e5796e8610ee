"""libwds.huggingface with tiny models on two real processes. programs/tiny_transformers.py does the training."""

import pytest
import torch
import transformers
from support import results_of_ranks

import libwds as wds
import libwds.huggingface


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("transformers")


@pytest.fixture(scope="module")
def ranks(shards, folder):
    return results_of_ranks("tiny_transformers.py", folder, shards)


def cases(ranks, part, count):
    assert len(ranks[0][part]) == count
    return [case for rank in ranks for case in rank[part].items()]


def test_each_step_has_the_gradient_of_all_its_real_samples(ranks):
    for name, result in cases(ranks, "training", 7):
        assert result["distance"] < 1e-5 and result["steps"][0] == result["steps"][1], name


def test_predictions_metrics_and_the_loss_are_those_of_one_process(ranks):
    for name, result in cases(ranks, "evaluation", 6):
        assert result["keys"] and result["labels"] and result["distance"] < 1e-5, name
        assert result["rows"][0] == result["rows"][1], name


def test_a_resumed_run_ends_with_the_same_parameters_and_epochs(ranks):
    for name, result in cases(ranks, "resuming", 6):
        whole, resumed = result["logs"]
        assert result["distance"] == 0, name
        assert resumed == whole or name.startswith("no length"), name


def test_the_mixin_serves_a_trainer_that_generates(ranks):
    for result in (rank["generating"] for rank in ranks):
        assert result["tokens"][0] == result["tokens"][1] and result["distance"] < 1e-5


def test_the_filling_of_packed_rows_is_no_label_and_their_world_size_is_fixed(ranks, shards, folder):
    assert sorted(ranks[0]["packed"]) == sorted([3, 4, 5] * 101)
    rows = wds.dataset(shards).map(lambda sample: {"input_ids": [3, 4, 5]}).packed("input_ids", 16)
    checkpoint = folder / "packed" / "checkpoint-1"
    arguments = transformers.TrainingArguments(folder, use_cpu=True, max_steps=2, per_device_train_batch_size=4)
    alone = libwds.huggingface.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(checkpoint), arguments, train_dataset=rows
    )
    with pytest.raises(wds.UsageError, match=r"saved at world size 2.*resume on as many"):
        alone.train(checkpoint)


def test_wrong_datasets_are_refused_with_the_right_way(shards, tmp_path):
    samples = wds.dataset(shards)

    def train(dataset, kind=libwds.huggingface.Trainer, **settings):
        arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, **settings)
        kind(torch.nn.Linear(1, 1), arguments, train_dataset=dataset).train()

    for wrong, advice in {
        samples: r"which are \['cls', 'npy', 'txt'\]",
        samples.batched(2): "without batched",
        wds.torch.Loader(samples): "give it the pipeline",
        wds.torch.Dataset(samples): "give it the pipeline",
        samples.select(bool): "max_steps",
    }.items():
        with pytest.raises(ValueError, match=advice):
            train(wrong)
    with pytest.raises(wds.UsageError, match="group_by_length"):
        train(samples, train_sampling_strategy="group_by_length")
    for wrong in (samples, wds.torch.Loader(samples)):
        with pytest.raises((wds.UsageError, TypeError), match=r"libwds\.huggingface\.Trainer"):
            train(wrong, transformers.Trainer)
    with pytest.raises(TypeError, match=r"Late\(TrainerMixin"):
        type("Late", (transformers.Seq2SeqTrainer, libwds.huggingface.TrainerMixin), {})
