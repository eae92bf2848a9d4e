import numpy as np
import pytest

import gnssjax
from gnssjax import InputError
from gnssjax.autoencoder import Recipe, load_pretrained
from gnssjax.autoencoder.assessment import assess
from gnssjax.io.rinex_write import write_observations
from gnssjax.report.survey_verdict import site_verdict
from gnssjax.simulate.recording import simulate_site, write_recording
from gnssjax.workflows.pretraining import pretrain_autoencoder
from gnssjax.workflows.sites import read_sites
from gnssjax.workflows.survey import survey_sites

DAY_S = 86400


def log_of(path, marker, seed, change=lambda table: table, **options):
    recording = simulate_site(seed=seed, duration_s=1800, **options)
    write_observations(change(recording.observations), path, marker=marker)
    return path


def away_deg(azimuth_deg, from_deg):
    return abs((azimuth_deg - from_deg + 180) % 360 - 180)


@pytest.mark.parametrize("wall, wall_deg", [((8, -15, 8, 15, 10), 90), ((-15, 8, 15, 8, 10), 0)])
def test_the_sky_points_to_a_walls_reflections(tmp_path, wall, wall_deg):
    recording = simulate_site(seed=1, walls=[wall], duration_s=DAY_S / 2, interval_s=60)
    (site,) = survey_sites(write_recording(recording, tmp_path)[:2])
    reflected = [trouble for trouble in site.troubles if not trouble.obstructed]
    assert away_deg(reflected[0].azimuth_deg, wall_deg + 180) < 45
    assert all(away_deg(trouble.azimuth_deg, wall_deg) < 70 for trouble in site.troubles if trouble.obstructed)


def test_an_open_site_has_no_trouble_and_the_multipath_that_was_put_in(tmp_path):
    recording = simulate_site(seed=2, duration_s=DAY_S / 4, interval_s=60)
    (site,) = survey_sites(write_recording(recording, tmp_path)[:2], tmp_path / "page.html")
    assert not site.serious_troubles and not site.degraded
    own = recording.observations["satellite"].str.startswith("G") & (recording.observations["signal"] == "1C")
    assert site.rms_m == pytest.approx(np.sqrt(np.mean(recording.causes["error_m"][own] ** 2)), rel=0.1)
    page = (tmp_path / "page.html").read_text()
    assert all(f'alt="{name}"' in page for name in ("Sky map", "Latent map", "Novelty"))


def test_blocked_sky_is_named_and_a_gap_in_the_log_is_not(tmp_path):
    files = write_recording(simulate_site(seed=2, duration_s=DAY_S / 2, interval_s=60), tmp_path)[:2]
    ((name, errors, samples),) = read_sites(files)
    hour = (errors["gps_time_s"] - errors["gps_time_s"].min()) // 3600
    assert site_verdict(assess(name, errors[hour % 2 == 0], samples, load_pretrained())).tone == "good"
    behind = errors["azimuth_deg"].between(60, 120) & (errors["elevation_deg"] < 45)
    site = assess(name, errors[~behind], samples, load_pretrained())
    assert site.hidden_deg[75] == pytest.approx(45, abs=2)
    assert all(away_deg(azimuth_deg, 90) <= 45 for azimuth_deg in site.hidden_deg)
    assert "sky is hidden" in site_verdict(site).headline


def test_the_canopy_is_novel_and_degraded_and_open_sky_is_neither(data):
    assert not any("MOZA" in name for name in load_pretrained().stations)
    hours = sorted((data / "stations/2025-01-01/MOZA").iterdir())
    canopy, open_sky = survey_sites([*hours, *(data / "stations/2024-01-01").glob("TLSE*")])
    assert canopy.degraded and canopy.novelty.novel
    assert not open_sky.degraded and not open_sky.novelty.novel


def test_the_command_tells_sites_apart_and_uses_the_orbits_that_fit(tmp_path, cli):
    files = write_recording(simulate_site(seed=0, duration_s=1800), tmp_path)
    other = log_of(tmp_path / "b.obs", "<B>$X^$", 1, start_s=1_400_004_000.0 + 30 * DAY_S)
    done = cli("survey", files.navigation, other, files.observations, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "SIMULATED" in done.stdout and "goes without elevations" in done.stderr
    assert page.count('alt="Sky map"') == 1 and "There is no sky map" in page
    assert "&lt;B&gt;$X^$" in page and "<B>" not in page
    assert "is also an input" in cli("survey", other, "-o", other, fails=True).stderr


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda table: table.assign(cn0_dbhz=(table["cn0_dbhz"] // 6)), "a.obs.*not in dB-Hz"),
        (lambda table: table[table["signal"] == "1C"], "a.obs.*carrier phase on two frequencies"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        survey_sites(log_of(tmp_path / "a.obs", "A", 0, change))


def test_a_model_of_ones_own_sites_is_calibrated_on_them(tmp_path):
    logs = [log_of(tmp_path / f"{name}.obs", name, seed) for seed, name in enumerate("ABCDE")]
    recipe = Recipe(width=16, depth=2, samples=2048, steps=400, batch=128)
    pretrain_autoencoder(logs[:4], ["G1C", "G5Q"], key=0, recipe=recipe).save(tmp_path / "model")
    model = gnssjax.load(tmp_path / "model")
    assert (model.stations, model.calibrated_on) == (tuple("ABCD"), "stations")
    phone = log_of(tmp_path / "phone.obs", "PHONE", 7, receiver="phone", interval_s=1)
    alike, unlike = survey_sites([logs[4], phone], model=tmp_path / "model")
    assert alike.samples.attrs["observables"] == ["G1C", "G5Q"]
    assert not alike.novelty.novel and unlike.novelty.novel


def test_a_phones_noise_is_not_blamed_on_its_site(tmp_path):
    (site,) = survey_sites(log_of(tmp_path / "phone.obs", "PHONE", 7, receiver="phone", interval_s=1))
    assert site.rms_m > 1 and not site.degraded and "too noisy" in site_verdict(site).headline
    slow_m = 4 * np.sin(site.errors["gps_time_s"] / 20)
    reflected = site.errors.assign(error_m=site.errors["error_m"] + slow_m)
    assert assess("A", reflected, site.samples, load_pretrained()).degraded
