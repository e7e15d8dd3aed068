"""SkyRL's own trainer. Checked against commit a9564572e."""

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import (
    CheckpointLayout,
    Formula,
    Records,
    Restart,
    RolloutLayout,
    Trainer,
    Variant,
)
from rlwatch_tui.trainers.work import Gauge, Work

_ALGORITHM = "trainer.algorithm"
_OPTIMIZER = "trainer.policy.optimizer_config"
_SAMPLING = "generator.sampling_params"


def _samples(records: Records) -> Records:
    """A score is one number, or one for each token."""
    samples = []
    for record in records:
        fields = dict(record)
        score = fields.pop("score")
        fields["reward"] = sum(score) if isinstance(score, list) else score
        fields["prompt"] = fields.pop("input_prompt")
        fields["completion"] = fields.pop("output_response")
        samples.append(fields)
    return samples


TRAINER = Trainer(
    "SkyRL",
    keys={
        Role.REWARD: ("reward/avg_raw_reward",),
        # The first is logged when KL is a penalty on the reward, the second when it is in the loss.
        Role.KL: ("loss/avg_kl", "policy/policy_kl"),
        Role.ENTROPY: ("policy/policy_entropy",),
        Role.LENGTH: ("generate/avg_num_tokens",),
        Role.GRAD_NORM: ("policy/grad_norm",),
        Role.LOSS: ("policy/policy_loss",),
        Role.EVAL_REWARD: ("eval/all/avg_score",),
        Role.LEARNING_RATE: ("policy/policy_lr",),
        Role.CLIPPED: ("policy/loss_metrics/clip_ratio",),
        Role.STEP_TIME: ("timing step",),
        Role.SAMPLER_GAP: (
            "policy/rollout_train_logprobs_abs_diff_mean",
            "policy/minibatch_rollout_logprobs_abs_diff_mean",
        ),
    },
    formulas={
        Role.TIED: (Formula("{} = 0", ("loss/avg_raw_advantages_abs",), lambda x: float(x == 0)),)
    },
    other_keys=("loss/avg_final_rewards", "reward/mean_positive_reward", "policy/final_loss"),
    evaluation_scores=(r"eval[/_](?P<set>.+)/(?P<score>avg_score|pass_at_1)",),
    timers={
        "timing/wait_for_generation_buffer": Work.WAITING,
        "timing/postprocess_generator_output": Work.DATA,
        "timing/convert_to_training_input": Work.DATA,
        "timing/run_training": Work.TRAINING,
        "timing/fwd_logprobs_values_reward": Work.LOG_PROBS,
        "timing/compute_advantages_and_returns": Work.ADVANTAGES,
        "timing/train_critic_and_policy": Work.TRAINING,
        "timing/sync_weights": Work.WEIGHT_SYNC,
        "timing/generate": Work.SAMPLING,
        "timing/save_checkpoints": Work.SAVING,
        "timing/eval": Work.EVALUATION,
    },
    nested_timers={
        "timing/train_critic_and_policy": ("timing/policy_train", "timing/critic_train"),
        "timing/run_training": (
            "timing/fwd_logprobs_values_reward",
            "timing/compute_advantages_and_returns",
            "timing/train_critic_and_policy",
        ),
    },
    gauges={
        Gauge.THROUGHPUT: ("trainer/tokens_per_second_per_gpu",),
        Gauge.MEAN_ROLLOUT: ("generate/trajectory_time_mean",),
        Gauge.SLOWEST_ROLLOUT: ("generate/trajectory_time_max",),
        Gauge.TRAINER_IDLE: ("timing/wait_for_generation_buffer",),
        Gauge.LAG: ("async/staleness_mean",),
        Gauge.DROPPED_COUNT: ("async/num_groups_dropped",),
    },
    options={
        "learning_rate": f"{_OPTIMIZER}.lr",
        "temperature": f"{_SAMPLING}.temperature",
        "gradient_clip": f"{_OPTIMIZER}.max_grad_norm",
        "bf16": "trainer.bf16=true",
        "checkpoints_kept": "trainer.max_ckpts_to_keep",
        "micro_batch": "trainer.micro_train_batch_size_per_gpu",
        "kl_weight": f"{_ALGORITHM}.kl_loss_coef",
        "no_kl": f"{_ALGORITHM}.use_kl_loss=false",
        "group_size": "generator.n_samples_per_prompt",
        "length_cap": f"{_SAMPLING}.max_generate_length",
        "upper_clip": f"{_ALGORITHM}.eps_clip_high",
        "reuse": "trainer.update_epochs_per_batch",
        "top_p": f"{_SAMPLING}.top_p",
        "sampler_memory": "generator.inference_engine.gpu_memory_utilization",
        "show_completions": "trainer.num_logger_train_samples, which logs them to W&B",
        "drop_tied": f"{_ALGORITHM}.dynamic_sampling.type=filter",
        "entropy_bonus": f"{_ALGORITHM}.entropy_loss_coef",
        "mask_truncated": "generator.apply_overlong_filtering=true",
        "token_loss": f"{_ALGORITHM}.loss_reduction=token_mean",
        "correct_sampler": f"{_ALGORITHM}.off_policy_correction.tis_ratio_type=token",
        "max_lag": "trainer.fully_async.max_staleness_steps",
        "save_interval": "trainer.ckpt_interval",
        "eval_interval": "trainer.eval_interval",
    },
    variants=(
        Variant(
            Role.KL, ("loss/avg_kl",), options={"no_kl": f"{_ALGORITHM}.use_kl_in_reward=false"}
        ),
    ),
    how_to_log={
        Role.KL: f"{_ALGORITHM}.use_kl_loss=true",
        Role.SAMPLER_GAP: f"{_SAMPLING}.logprobs",
        Role.EVAL_REWARD: "trainer.eval_interval",
    },
    schedule_names={"ckpt_interval": "save_steps", "max_ckpts_to_keep": "save_total_limit"},
    text_settings=("advantage_estimator", "loss_reduction", "policy_loss_type", "export_path"),
    output_settings=("trainer.ckpt_path",),
    rollouts=(
        RolloutLayout(
            r"dumped_evals/global_step_(\d+)_evals/(?!aggregated_results\.).+\.jsonl",
            _samples,
            is_held_out=True,
        ),
    ),
    held_out_rollout_settings=("export_path",),
    checkpoints=(
        CheckpointLayout(
            r"global_step_(\d+)",
            "trainer_state.pt",
            "latest_ckpt_global_step.txt",
            resume=Restart(
                "trainer.resume_mode=from_path trainer.resume_path={path}",
                "The default mode takes the latest.",
            ),
        ),
    ),
)
