"""Which of fairseq's flags each command supports. Any other flag must keep its default value."""

from collections.abc import Collection, Mapping
from enum import Flag, auto
from typing import Any

from fairseq_umt.errors import InputError


class Command(Flag):
    """A set of fairseq commands."""

    TRAIN = auto()
    HYDRA_TRAIN = auto()
    VALIDATE = auto()
    GENERATE = auto()
    INTERACTIVE = auto()


TRAINING = Command.TRAIN | Command.HYDRA_TRAIN
DECODING = Command.GENERATE | Command.INTERACTIVE

# Every field of fairseq's config and every registry, under the commands that support it.
# The tasks' own flags are listed only if they also apply outside training.
_FLAGS = {
    TRAINING | Command.VALIDATE | DECODING: """
        task data user_dir cpu seed precision max_tokens batch_size no_progress_bar""",
    TRAINING | Command.VALIDATE | Command.GENERATE: """
        log_interval log_format num_workers data_buffer_size distributed_world_size
        distributed_rank""",
    TRAINING | Command.VALIDATE: """
        valid_subset all_gather_list_size device_id distributed_backend distributed_init_method
        distributed_port distributed_no_spawn
        directions mask_share mask_whole_words tokens_per_sample tlm_weight""",
    TRAINING: """
        arch model criterion optimizer lr_scheduler
        log_file aim_repo aim_run_hash tensorboard_logdir wandb_project azureml_logging
        empty_cache_freq profile
        ddp_backend fix_batches_to_gpus find_unused_parameters fast_stat_sync heartbeat_timeout
        ignore_unused_valid_subsets validate_interval validate_interval_updates
        validate_after_updates fixed_validation_seed disable_validation max_tokens_valid
        batch_size_valid max_valid_steps update_ordered_indices_seed
        max_epoch max_update stop_time_hours clip_norm update_freq lr stop_min_lr
        skip_remainder_batch
        save_dir restore_file continue_once finetune_from_model reset_dataloader
        reset_lr_scheduler reset_meters reset_optimizer optimizer_overrides save_interval
        save_interval_updates keep_interval_updates keep_interval_updates_pattern keep_last_epochs
        keep_best_checkpoints no_save no_epoch_checkpoints no_last_checkpoints
        no_save_optimizer_state best_checkpoint_metric maximize_best_checkpoint_metric patience
        checkpoint_suffix load_checkpoint_on_all_dp_ranks
        store_ema ema_decay ema_start_update ema_seed_model ema_update_freq ema_fp32""",
    Command.HYDRA_TRAIN: "reset_logging suppress_crashes",
    Command.VALIDATE | DECODING: "path",
    DECODING: """
        source_lang target_lang tokenizer post_process
        beam nbest max_len_a max_len_b min_len match_source_len unnormalized lenpen
        no_repeat_ngram_size sampling sampling_topk sampling_topp temperature diverse_beam_groups
        diverse_beam_strength diversity_rate""",
    Command.GENERATE: """
        gen_subset quiet results_path scoring sacrebleu pad eos unk score_reference prefix_size
        lm_path lm_weight""",
    Command.INTERACTIVE: "buffer_size input constraints",
    Command(0): """
        bpe tpu bf16 memory_efficient_bf16 fp16 memory_efficient_fp16 fp16_no_flatten_grads
        fp16_init_scale fp16_scale_window fp16_scale_tolerance on_cpu_convert_precision
        min_loss_scale threshold_loss_scale amp amp_batch_retries amp_init_scale amp_scale_window
        model_parallel_size quantization_config_path use_plasma_view plasma_path
        distributed_num_procs nprocs_per_node ddp_comm_hook bucket_cap_mb gradient_as_bucket_view
        broadcast_buffers slowmo_momentum slowmo_base_algorithm localsgd_frequency
        pipeline_model_parallel pipeline_balance pipeline_devices pipeline_chunks
        pipeline_encoder_balance pipeline_encoder_devices pipeline_decoder_balance
        pipeline_decoder_devices pipeline_checkpoint zero_sharding no_reshard_after_forward
        fp32_reduce_scatter cpu_offload use_sharded_state not_fsdp_flatten_parameters
        use_bmuf block_lr block_momentum global_sync_iter warmup_iterations use_nbm average_sync
        skip_invalid_size_inputs_valid_test required_batch_size_multiple required_seq_len_multiple
        dataset_impl train_subset combine_valid_subsets curriculum num_shards shard_id
        grouped_shuffling update_epoch_batch_itr sentence_avg debug_param_names
        checkpoint_shard_count write_checkpoints_asynchronously model_overrides
        beam_mt max_len_a_mt max_len_b_mt lenpen_mt no_early_stop no_beamable_mm unkpen
        replace_unk print_alignment print_step iter_decode_eos_penalty iter_decode_max_iter
        iter_decode_force_max_iter iter_decode_with_beam iter_decode_with_external_reranker
        retain_iter_history retain_dropout retain_dropout_modules decoding_format no_seed_provided
        eos_token output_word_probs output_word_stats context_window softmax_batch""",
}  # fmt: skip
SUPPORTED_COMMANDS = {
    name: commands for commands, names in _FLAGS.items() for name in names.split()
}

_HINTS = {
    "fp16 bf16 amp": "use --precision",
    "source_lang target_lang": "use --langs, or --directions for a translation model",
    "bpe": "the data directory's own tokenizer is always applied",
    "train_subset": "training reads all training text in the data directory",
    "sentence_avg": "the loss is always averaged over tokens",
    "print_alignment replace_unk": "attention weights are never materialized",
    "num_shards shard_id": "use --distributed-world-size and --distributed-rank",
}
# Each flag on the right has an effect only together with the flag on the left.
_DEPENDENT_FLAGS = {
    "sampling": "sampling_topk sampling_topp",
    "diverse_beam_groups": "diverse_beam_strength",
    "lm_path": "lm_weight",
    "store_ema": "ema_decay ema_start_update ema_seed_model ema_update_freq ema_fp32",
    "keep_interval_updates": "keep_interval_updates_pattern",
}
# Each flag on the right has no effect together with the flag on the left.
_OVERRIDDEN_FLAGS = {
    "unnormalized": "lenpen",
    "match_source_len": "max_len_a max_len_b constraints",
    "constraints": "sampling diverse_beam_groups diversity_rate",
    "score_reference": """
        beam nbest max_len_a max_len_b min_len match_source_len unnormalized lenpen prefix_size
        no_repeat_ngram_size sampling temperature diverse_beam_groups diversity_rate lm_path""",
    "disable_validation": "valid_subset patience keep_best_checkpoints",
    "finetune_from_model": "pretrained parent continue_once",
}


def check_flags(
    command: Command,
    values: Mapping[str, Any],
    defaults: Mapping[str, Any],
    also_supported: Collection[str] = (),
) -> None:
    """Raises `InputError` if a value differs from its default and would have no effect.

    Both mappings are keyed by config field name. A name that is in neither the table nor
    `also_supported` belongs to the task, model, criterion or optimizer, and applies to training.
    """

    def format_flag(name: str) -> str:
        return name if command is Command.HYDRA_TRAIN else f"--{name.replace('_', '-')}"

    changed = [name for name, value in values.items() if value != defaults.get(name)]
    for name in changed:
        if name not in also_supported and command not in SUPPORTED_COMMANDS.get(name, TRAINING):
            program = f"fairseq-{command.name}".lower().replace("_", "-")
            hint = next((hint for names, hint in _HINTS.items() if name in names.split()), None)
            raise InputError(
                f"{format_flag(name)} (set to {values[name]}) is not supported by {program} "
                f"with this task; {hint or 'remove it'}"
            )
    for name in changed:
        for required, names in _DEPENDENT_FLAGS.items():
            if name in names.split() and required not in changed:
                raise InputError(f"{format_flag(name)} requires {format_flag(required)}")
        for overriding, names in _OVERRIDDEN_FLAGS.items():
            if name in names.split() and overriding in changed:
                raise InputError(
                    f"{format_flag(name)} cannot be combined with {format_flag(overriding)}"
                )
    if command in DECODING and not 1 <= values["nbest"] <= values["beam"]:
        raise InputError(
            f"--nbest must be in the range 1 to --beam ({values['beam']}), got {values['nbest']}"
        )
