from commands import format_file_pair, parse_log_records, run_command, run_training


def test_back_translation_learns_direction_without_pairs(text, tmp_path):
    """Pairs teach ulmi to avo. Nothing but back-translated ulmi can teach the reverse."""
    texts = "--mono", f"ulmi={text / 'mono.ulmi'}", "--mono", f"avo={text / 'mono.avo'}"
    synthetic_flags = "--synthetic", f"ulmi={text / 'pairs.ulmi'},avo={text / 'pairs.avo'}"
    run_command(
        "fairseq-umt",
        "prepare",
        *texts,
        *synthetic_flags,
        "--valid",
        format_file_pair(text, "valid"),
        "--vocab-size",
        500,
        "--out",
        tmp_path / "data",
    )
    schedule = (
        "--synthetic-updates",
        500,
        "--synthetic-weight",
        1,
        "--max-update",
        1000,
        "--decay-updates",
        1200,
        "--warmup-updates",
        50,
    )
    no_noise = (
        "--denoising-weight",
        0,
        "--word-shuffle",
        0,
        "--word-drop",
        0,
        "--word-blank",
        0,
        "--dropout",
        0,
    )
    validation = (
        "--validate-interval-updates",
        500,
        "--validate-interval",
        99,
        "--save-interval",
        99,
    )
    before, after = parse_log_records(
        run_training(tmp_path / "data", tmp_path, *schedule, *no_noise, *validation), "valid"
    )
    assert before["bleu_ulmi-avo"] > 50
    assert before["bleu_avo-ulmi"] < 5
    assert after["bleu_avo-ulmi"] > 50
