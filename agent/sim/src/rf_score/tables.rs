//! The results as Markdown. Each function says whether its targets were met.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::cases::{NO_DRONE_SCENE_S, SNRS_DB, Setting, TARGET_SNR_DB};
use super::{Case, Outcome, Recording};

const TARGET_PERCENT: usize = 95;

type Results<'a> = [(&'a Case, Outcome)];

pub(super) fn recordings(recordings: impl Iterator<Item = Recording>) -> Result<bool> {
    heading(
        "Real recordings",
        &["Recording", "Drone in it", "Drone reported", "Other classes reported"],
    );
    let mut is_met = true;
    for recording in recordings {
        let outcome = recording.run()?;
        let (drones, classes) = (outcome.drones(), outcome.classes());
        is_met &= drones.iter().copied().eq(recording.drone);
        row([
            format!("`{}`", recording.name),
            list(recording.drone),
            list(&drones),
            list(classes.difference(&drones)),
        ]);
    }
    Ok(is_met)
}

pub(super) fn scenes(results: &Results) -> bool {
    let curves = [
        ("Real bursts in synthetic noise", Setting::RealAlone),
        ("Real bursts among real Wi-Fi", Setting::RealAmongWifi),
        ("Synthetic links alone", Setting::Alone),
        ("Synthetic links among traffic", Setting::AmongTraffic),
    ];
    let curves_are_met = curves.map(|(title, setting)| curve(title, setting, results));
    confusion(results);
    no_drones(results) && !curves_are_met.contains(&false)
}

/// The share of scenes in which the right class was found, against SNR.
fn curve(title: &str, setting: Setting, results: &Results) -> bool {
    let results = results.iter().filter(|(case, _)| case.drone && case.setting == setting);
    let classes: BTreeSet<&str> = results.clone().map(|(case, _)| case.class).collect();
    if classes.is_empty() {
        return true;
    }
    let snrs = SNRS_DB.map(|snr_db| format!("{snr_db} dB"));
    let last = format!("{TARGET_SNR_DB} dB or more");
    let has_traffic = setting == Setting::AmongTraffic;
    let totals = &[&last, "Of those, not covered"][..1 + usize::from(has_traffic)];
    heading(title, &[&["Class"], &snrs.each_ref().map(String::as_str)[..], totals].concat());
    let mut is_met = true;
    for class in classes {
        let found = |counts: &dyn Fn(&Case, &Outcome) -> bool| {
            let tried = results
                .clone()
                .filter(|(case, outcome)| case.class == class && counts(case, outcome));
            (
                tried.clone().filter(|(_, outcome)| outcome.drones().contains(class)).count(),
                tried.count(),
            )
        };
        let points = SNRS_DB.map(|snr_db| found(&|case, _| case.snr_db == snr_db));
        let points = points.map(|(found, tried)| {
            (found * 100).checked_div(tried).map_or("-".into(), |share| format!("{share}%"))
        });
        let strong = found(&|case, _| case.snr_db >= TARGET_SNR_DB);
        let clear = found(&|case, outcome| case.snr_db >= TARGET_SNR_DB && !outcome.was_covered);
        is_met &= strong.0 * 100 >= strong.1 * TARGET_PERCENT;
        let counts = [strong, clear].map(|(found, tried)| format!("{found} of {tried}"));
        row([format!("`{class}`")]
            .into_iter()
            .chain(points)
            .chain(counts.into_iter().take(totals.len())));
    }
    is_met
}

/// For each class alone in a scene, in how many scenes each class was reported.
fn confusion(results: &Results) {
    let mut table = BTreeMap::<_, (usize, BTreeMap<&str, usize>)>::new();
    for (case, outcome) in results
        .iter()
        .filter(|(case, _)| case.setting == Setting::Alone && case.snr_db >= TARGET_SNR_DB)
    {
        let (scenes, reported) = table.entry((!case.drone, case.class)).or_default();
        *scenes += 1;
        outcome.classes().into_iter().for_each(|class| *reported.entry(class).or_default() += 1);
    }
    heading(
        "Synthetic confusion",
        &["In the scene", "Scenes", "Reported as itself", "Also or instead reported as"],
    );
    for ((_, class), (scenes, mut reported)) in table {
        let right = reported.remove(class).unwrap_or(0);
        let others: Vec<_> =
            reported.iter().map(|(class, count)| format!("`{class}` {count}")).collect();
        row([format!("`{class}`"), scenes.to_string(), right.to_string(), others.join(", ")]);
    }
}

fn no_drones(results: &Results) -> bool {
    heading(
        "Synthetic false alarms",
        &["Scenes", "Count", "Seconds", "With a drone class that was not there"],
    );
    let mut is_met = true;
    for (title, drone, setting) in [
        ("One transmitter, no drone", false, Setting::Alone),
        ("Four or seven transmitters, no drone", false, Setting::AmongTraffic),
        ("A drone alone, at any SNR", true, Setting::Alone),
        ("A drone among traffic, at any SNR", true, Setting::AmongTraffic),
    ] {
        let scenes =
            results.iter().filter(|(case, _)| case.drone == drone && case.setting == setting);
        let wrong = scenes
            .clone()
            .filter(|(case, outcome)| outcome.drones().iter().any(|class| *class != case.class))
            .count();
        let count = scenes.count();
        let seconds =
            if drone { "-".into() } else { (count as f64 * NO_DRONE_SCENE_S).to_string() };
        is_met &= drone || wrong == 0;
        row([title.into(), count.to_string(), seconds, wrong.to_string()]);
    }
    is_met
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

fn list(classes: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let names: Vec<_> = classes.into_iter().map(|class| format!("`{class}`")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
