"""Whether a training or a sharded batch will fit, known before its slow parts are started."""

import itertools

from haltere._util.checks import require_memory
from haltere.env.sizing import Make, batch_bytes, measure, try_out
from haltere.learn.runs import MAX_CHECKPOINT
from haltere.learn.settings import Settings

_WORKER_BYTES = 200 << 20  # an interpreter with Haltere loaded
_REPLAY_BYTES = 256 << 20  # by default, since every checkpoint holds the buffer
_REPLAY_STEPS = 1_000_000
_VALUE_BINS = 101  # the outputs of a critic of SAC


def require_training_fits(make: Make, settings: Settings, *, remote: bool) -> None:
    """A learner, with its batch unless that is `remote`, on a cluster."""
    if settings.device == "cuda":  # a GPU refuses for itself
        return
    count = settings.num_envs
    workers = settings.workers
    require_learner_fits(settings, count, None, 1, 0)
    if settings.device != "cpu":  # a trial on Warp would take as long as the batch itself
        return
    one = try_out(make, count)
    if one.parts:
        require_learner_fits(settings, count, one.inputs, one.actions, 0)
    if one.parts and not remote:
        taken = _interpreter_bytes(workers)
        beside = taken + _learner_bytes(settings, count, one.inputs, one.actions)
        taken += batch_bytes(make, one, count, shards=workers or 1, beside=beside)
        require_learner_fits(settings, count, one.inputs, one.actions, taken)


def require_workers_fit(make: Make, num_envs: int, workers: int) -> int:
    """Each worker checks only its own share, but local ones add up. Returns their bytes."""
    size = _interpreter_bytes(workers)
    one = try_out(make, num_envs)
    if not one.parts:
        one = measure(make, 1)  # however slow, since nothing later adds the shares up
    size += batch_bytes(make, one, num_envs, shards=workers, beside=size)
    require_memory(f"{num_envs:,} environments on {workers:,} workers", size)
    return size


def require_learner_fits(
    settings: Settings, num_envs: int, inputs: int | None, actions: int, taken: int
) -> None:
    """A learner on so many columns, if they are known yet, beside a batch of `taken` bytes."""
    columns = "" if inputs is None else f" of {inputs:,} columns"
    inputs = inputs or 1
    steps = f"{settings.steps_per_env * num_envs:,} steps{columns}"
    if settings.algorithm == "sac":
        count = replay_steps(settings, inputs, actions)
        steps = f"a replay buffer of {count:,} steps{columns}"
        if count * _step_bytes(inputs, actions) > 0.9 * MAX_CHECKPOINT:
            raise ValueError(
                f"{steps} would not fit in a checkpoint of {MAX_CHECKPOINT >> 30} GB: lower "
                "replay_size, warmup_steps or num_envs"
            )
    what = f"training on {steps} with hidden={settings.hidden}"
    require_memory(what, taken + _learner_bytes(settings, num_envs, inputs, actions))


def replay_steps(settings: Settings, inputs: int, actions: int) -> int:
    """The size of SAC's buffer, in steps of single environments."""
    affordable = min(_REPLAY_BYTES // _step_bytes(inputs, actions), _REPLAY_STEPS)
    return settings.replay_size or max(affordable, settings.least_replay)


def _step_bytes(inputs: int, actions: int) -> int:
    """The observations before and after, the action, the reward, a return and two flags."""
    return 4 * (2 * inputs + actions + 2) + 2


def _learner_bytes(settings: Settings, num_envs: int, inputs: int, actions: int) -> int:
    widths = [inputs, *settings.hidden, actions]
    if settings.algorithm == "sac":
        # Writing or reading a checkpoint copies the buffer.
        stored = 2 * replay_steps(settings, inputs, actions) * _step_bytes(inputs, actions)
        widths[-1] += _VALUE_BINS
        activations = settings.batch_size * 6 * sum(widths)
        networks = 4  # an actor, two critics, and their targets, which have no optimiser
    else:
        steps = settings.steps_per_env * num_envs
        memory = settings.recurrent_size * settings.is_recurrent
        # Two networks each store up to two hidden states a step, and have up to four gates.
        stored = 4 * steps * (inputs + 3 * actions + 6 + 4 * memory)
        widths[1:1] = [4 * memory, memory] if memory else []
        activations = steps // settings.mini_batches * (inputs + 4 * sum(widths[1:-1]))
        networks = 2
    weights = networks * sum(a * b for a, b in itertools.pairwise(widths))
    # A weight has a gradient and Adam's two moments.
    return stored + 4 * (activations + 4 * weights)


def _interpreter_bytes(workers: int) -> int:
    require_memory(f"{workers:,} workers", workers * _WORKER_BYTES)
    return workers * _WORKER_BYTES
