"""A profile as tables."""

from haltere.inspection.profiling.breakdown import PHYSICS
from haltere.inspection.profiling.comparison import TOLERANCE, Estimate
from haltere.inspection.profiling.contest import Round, Trial
from haltere.inspection.profiling.profiler import Profile
from haltere.inspection.tables import Table

_TERMS = 5
_SHOWN = 0.001  # the least share of a step that gets a row of its own
_TOGETHER = "The harmless and faster ones together"


def tables_of(profile: Profile, name: str, policy: str) -> list[Table]:
    """`name` is the task's, and `policy` says whose the scores are."""
    return [*_times(profile, name), _effects(profile.choices, policy)]


def lines_of(profile: Profile) -> str:
    """The Python that makes each choice, under a comment that names it."""
    lines = []
    for trial in profile.choices.trials:
        if len(trial.choices) > 1:
            lines.append(f"# {_TOGETHER}: {'; '.join(choice.name for choice in trial.choices)}")
        elif trial.effect is not None:
            [choice] = trial.choices
            where = " (an argument of super().__init__)" * choice.is_argument
            lines += [f"# {choice.name}{where}", choice.line]
    heading = "To make a choice, put its line at the end of config(). Some need `import mujoco`."
    return "\n".join([heading, *lines, ""]) if lines else ""


def _times(profile: Profile, name: str) -> list[Table]:
    times = profile.breakdown

    def row(title: str, seconds: float) -> list[str]:
        return [title, f"{1e6 * seconds:.2f}", f"{seconds / times.step:.1%}"]

    rows = [row("A whole step", times.step)]
    for part, seconds in times.parts.items():
        if seconds >= _SHOWN * times.step:
            rows.append(row(part, seconds))
        if part == PHYSICS:
            stages = sorted(times.physics.items(), key=lambda stage: -stage[1])
            rows += [row(f"· {stage}", seconds) for stage, seconds in stages]
    note = (
        f"CPU time for each of {profile.num_envs:,} environments, on one thread. The task makes "
        f"{1 / times.step:,.0f} steps/s, which is {times.bare / times.step:.0%} of the speed of "
        "bare physics."
    )
    terms = [row(title, seconds) for title, seconds in list(times.terms.items())[:_TERMS]]
    return [
        Table(f"A step of {name}", ["In", "µs", "Share"], rows, note),
        Table("The costliest terms", ["Term", "µs", "Share"], terms),
    ]


def _effects(race: Round, policy: str) -> Table:
    title = "Cheaper physics"
    if not race.trials:
        return Table(title, note="No cheaper choice applies to this model.")
    scores = race.scores
    rows = [["As it is", "1×", *(_shown(score, score, "") for score in scores.values()), ""]]
    for trial in race.trials:
        if (effect := trial.effect) is None:
            rows.append([_name(trial), "", *[""] * len(scores), f"refused: {trial.refusal}"])
            continue
        speed = f"{effect.speed.mean:.2f}× ± {effect.speed.noise:.2f}"
        changes = [_shown(effect.changes[key], scores[key], "+") for key in scores]
        faults = f": {effect.faults} with a fault" if effect.faults else ""
        rows.append([_name(trial), speed, *changes, effect.verdict + faults])
    if not scores:
        note = (
            "These speeds are under random actions. Scores need a policy: give a run's folder, or "
            "give the task a scripted_policy. ± is a 95% confidence interval."
        )
    else:
        count = race.episodes
        episodes = f"the first {race.seconds:.3g} s of {count:,} episodes"
        note = (
            f"Changes in the scores of {policy}, over "
            f"{f'{count:,} whole episodes' if race.whole else episodes} with the same seeds. "
            f"± is a 95% confidence interval. Harmless means that the return is surely within "
            f"{TOLERANCE:.0%}. If it is unclear, raise --minutes."
        )
        if next(iter(scores.values())) == (0, 0):
            note += " The return is 0, so there is no verdict: give the task a reward."
    return Table(title, ["Choice", "Speed", *scores, "Verdict"], rows, note)


def _name(trial: Trial) -> str:
    return _TOGETHER if len(trial.choices) > 1 else trial.choices[0].name


def _shown(value: Estimate, whole: Estimate, sign: str) -> str:
    """With as many decimals as suit the score of the task as it is."""
    size = abs(whole.mean) + whole.noise
    decimals = 1 if size >= 100 else 2 if size >= 1 else 3
    return f"{round(value.mean, decimals) + 0:{sign}.{decimals}f} ± {value.noise:.{decimals}f}"
