"""A site's assessment in plain words."""

from collections.abc import Sequence

from gnssjax.autoencoder.assessment import DEGRADED_RMS_M, Assessment, Trouble
from gnssjax.gnss.rows import interval_s
from gnssjax.report.figures import signal_name
from gnssjax.report.page import Verdict

_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
_SHORT_HOURS = 6


def compass(azimuth_deg: float) -> str:
    return _COMPASS[round(azimuth_deg / 45) % 8]


def _direction(trouble: Trouble) -> str:
    found = (
        f"Satellites in the {compass(trouble.azimuth_deg)} (azimuth {trouble.first_deg}° to {trouble.last_deg}°) have "
        f"up to {trouble.ratio:.1f} times the multipath of the quieter directions"
    )
    if trouble.obstructed:
        return f"{found}, and are weak. Look for an obstacle on that side."
    advice = "Look for" if trouble.serious else "Good sites can show as much. The likely cause is"
    return (
        f"{found}, at normal strength. {advice} a reflector: a wall that faces them, "
        f"{compass(trouble.azimuth_deg + 180)} of the antenna, or a roof or water below them."
    )


def site_verdict(site: Assessment) -> Verdict:
    """Whether the site is degraded, where its trouble comes from, and whether it is novel."""
    novelty = site.novelty
    points = [
        f"Multipath and noise on {signal_name(site.judged_on)} are {site.rms_m:.2f} m RMS. "
        f"The limit for a good site is {DEGRADED_RMS_M:.1f} m.",
        *map(_direction, site.serious_troubles),
        *map(_direction, [trouble for trouble in site.troubles if not trouble.serious][:1]),
    ]
    if site.hidden_deg:
        sides = ", ".join(dict.fromkeys(map(compass, site.hidden_deg)))
        points.append(
            f"Satellites are lost below as much as {max(site.hidden_deg.values()):.0f}° of elevation in the {sides}. "
            "Look for an obstacle there, or an elevation mask in the receiver."
        )
    if site.sky is None:
        points.append("Add that day's navigation or SP3 file to see which directions the multipath comes from.")
    elif not site.troubles and not site.hidden_deg:
        points.append("No direction stands out from the rest of the sky.")
    points.append(
        f"Its signals are {'novel: unlike' if novelty.novel else 'like'} those that the model was trained on. The "
        f"reconstruction error is {novelty.error:.2f}, where {novelty.typical:.2f} is typical and {novelty.limit:.2f} "
        "is the limit."
    )
    if novelty.novel and not site.degraded:
        points[-1] += " Another kind of receiver or antenna, or other signals, can cause that at a good site."
    if (hours := site.errors["gps_time_s"].nunique() * interval_s(site.errors) / 3600) < _SHORT_HOURS:
        points.append(f"The log covers {hours:.2g} h, and so only part of the sky. A full day gives a surer answer.")

    if site.degraded:
        return Verdict("poor", f"{site.name} is degraded by multipath.", points)
    if site.noisy:
        points[0] += " The errors change wholly from one epoch to the next, so they are mostly the receiver's noise."
        return Verdict("fair", f"{site.name} cannot be judged: its receiver is too noisy.", points)
    if site.serious_troubles:
        where = compass(site.troubles[0].azimuth_deg)
        return Verdict("fair", f"{site.name} is usable, but has trouble with satellites in the {where}.", points)
    if site.hidden_deg:
        return Verdict("fair", f"{site.name} has little multipath, but part of its sky is hidden.", points)
    if novelty.novel:
        return Verdict("fair", f"{site.name} has little multipath, but is unlike the model's stations.", points)
    return Verdict("good", f"{site.name} looks like a good site.", points)


def overall_verdict(sites: Sequence[Assessment]) -> Verdict:
    """One site's verdict, or the headlines of many."""
    verdicts = [site_verdict(site) for site in sites]
    if len(sites) == 1:
        return verdicts[0]
    tones, points = [each.tone for each in verdicts], [each.headline for each in verdicts]
    if count := tones.count("poor"):
        return Verdict("poor", f"{count} of {len(sites)} sites {'is' if count == 1 else 'are'} degraded.", points)
    if count := tones.count("fair"):
        return Verdict("fair", f"{count} of {len(sites)} sites need{'s' * (count == 1)} a closer look.", points)
    return Verdict("good", f"All {len(sites)} sites look good.", points)
