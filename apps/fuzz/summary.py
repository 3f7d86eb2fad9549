"""What a campaign found, as text."""

from collections import Counter
from collections.abc import Mapping

from apps.fuzz.check import Verdict, without_particulars

_LISTED_SEEDS, _LISTED_REASONS = 8, 12


def faults(verdicts: Mapping[int, Verdict]) -> dict[str, list[int]]:
    seeds: dict[str, list[int]] = {}
    for seed, verdict in sorted(verdicts.items()):
        if verdict.fault:
            seeds.setdefault(verdict.fault, []).append(seed)
    return seeds


def summary(verdicts: Mapping[int, Verdict], back_ends: bool = False) -> list[str]:
    every = list(verdicts.values())
    failed = sum(verdict.fault is not None for verdict in every)
    on_array = sum(verdict.main_work_on_array for verdict in every)
    share = f"{on_array} ({on_array / len(every):.1%}) did their main work on the array"
    if back_ends:
        share = (
            f"{sum(bool(verdict.repeated_on) for verdict in every)} ran a kernel on the mock GPU"
        )
    lines = [f"{len(every)} programs, {failed} failed, {share}"]
    for fault, seeds in faults(verdicts).items():
        lines.append(f"  {len(seeds):4} {fault}: seeds {seeds[:_LISTED_SEEDS]}")
    if back_ends:
        return lines
    lines.append(f"{sum(verdict.reordered for verdict in every)} passed with a reordered nest")
    if fused := sum(verdict.fused for verdict in every):
        lines.append(f"{fused} passed with an operation that their machine defines")
    repeats = Counter(verdict.repeated_on for verdict in every if verdict.repeated_on)
    for engine, count in sorted(repeats.items()):
        lines.append(f"{count} also ran on the {engine} engine, in the same number of cycles")
    slowest = max(verdicts, key=lambda seed: verdicts[seed].cpu_seconds)
    lines.append(
        f"{sum(verdict.cpu_seconds for verdict in every) / len(every):.2f} CPU seconds a program, "
        f"and {verdicts[slowest].cpu_seconds:.0f} for the slowest, seed {slowest}"
    )
    reasons = Counter(
        reason
        for verdict in every
        if not verdict.fault and not verdict.main_work_on_array
        for reason in sorted({without_particulars(text) for text in verdict.reasons})
        or ["the host's share around the launches"]
    )
    if reasons:
        lines.append("why main work was left to the host:")
    return lines + [f"  {count:4} {text}" for text, count in reasons.most_common(_LISTED_REASONS)]
