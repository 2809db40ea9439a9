from commands import build_task

from fairseq_umt.data.samplers import BatchLimits


def test_log_metrics_warns_on_wrong_language(data, caplog):
    task, _ = build_task(data)

    def log_counts(wrong_language_count):
        counts = {"tokens": 90_000, "copied": 0, "wrong": wrong_language_count, "sentences": 20_000}
        task.log_metrics({f"back_translation/{name}": count for name, count in counts.items()})

    log_counts(wrong_language_count=2000)
    assert "wrong language" not in caplog.text
    log_counts(wrong_language_count=18_000)
    assert "90% of back-translations are in the wrong language" in caplog.text


def test_get_epoch_builder_augments_every_objective_by_default(data):
    task, _ = build_task(data)
    sample = task.get_epoch_builder("train")(BatchLimits(8000), 1, 1)[0]()
    assert sample["blocks"].keys() == {"denoising", "back_translation", "supervised"}
    for batch in sample["blocks"].values():
        lines = [task.data.vocabulary.decode(row) for row in batch["target"].tolist()]
        assert 0.01 < sum(" " not in line for line in lines) / len(lines) < 0.1
