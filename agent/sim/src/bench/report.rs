//! The table that benchmarks fill, and timing of whole commands.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// What a figure, or its ratio to a peer's, must be.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    /// This or more.
    AtLeast(f64),
    /// This or less.
    AtMost(f64),
    /// It is shown for its own sake.
    None,
}

impl Target {
    fn verdict(self, value: f64, suffix: &str) -> String {
        let (bound, limit, met) = match self {
            Self::AtLeast(limit) => ("≥", limit, value >= limit),
            Self::AtMost(limit) => ("≤", limit, value <= limit),
            Self::None => return String::new(),
        };
        format!("{bound} {}{suffix}: {}", Rounded(limit), if met { "met" } else { "**missed**" })
    }
}

/// Prints each figure as a row of a Markdown table as soon as it is known.
#[derive(Debug, Default)]
pub struct Report(());

impl Report {
    /// Starts a table.
    pub fn heading(&mut self, title: &str) {
        println!(
            "\n### {title}\n\n| Measure | Ours | Peer | Ratio | Target |\n|---|--:|--:|--:|---|"
        );
    }

    /// A figure with no peer. `measure` names its unit.
    pub fn figure(&mut self, measure: &str, ours: f64, target: Target) {
        println!("| {measure} | {} | | | {} |", Rounded(ours), target.verdict(ours, ""));
    }

    /// A figure beside a peer's from the same run. The target is for ours divided by theirs.
    pub fn ratio(&mut self, measure: &str, ours: f64, peer: (&str, f64), target: Target) {
        let (name, theirs) = peer;
        let ratio = ours / theirs;
        let shown = if ratio.is_finite() { format!("{}×", Rounded(ratio)) } else { String::new() };
        println!(
            "| {measure} | {} | {name} {} | {shown} | {} |",
            Rounded(ours),
            Rounded(theirs),
            target.verdict(ratio, "×")
        );
    }
}

/// Three significant digits, or a whole number in groups.
struct Rounded(f64);

impl fmt::Display for Rounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            large if (999.5..1e18).contains(&large) => {
                let whole = large.round() as u64;
                write!(f, "{},{:03}", Self((whole / 1000) as f64), whole % 1000)
            }
            whole if whole.fract() == 0.0 => write!(f, "{whole}"),
            value => write!(
                f,
                "{value:.*}",
                (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize
            ),
        }
    }
}

/// What one run of a command cost.
#[derive(Debug, Clone, Copy)]
pub struct Cost {
    /// Start to exit.
    pub wall: Duration,
    /// User and system time.
    pub cpu: Duration,
    /// The most memory held.
    pub peak_mib: f64,
}

/// The quickest of `runs` runs of `command`, with its output thrown away and `input` as its standard input.
pub fn time(command: &Command, input: Option<&std::path::Path>, runs: usize) -> Result<Cost> {
    let figures = tempfile::NamedTempFile::new()?;
    let once = |_| -> Result<Cost> {
        let mut timed = Command::new("/usr/bin/time");
        timed
            .args(["-f", "%U %S %M", "-o"])
            .arg(figures.path())
            .arg(command.get_program())
            .args(command.get_args());
        timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        timed
            .stdin(input.map(std::fs::File::open).transpose()?.map_or(Stdio::null(), Stdio::from))
            .stdout(Stdio::null());
        let started = Instant::now();
        let ended =
            timed.output().context("cannot run /usr/bin/time; install Debian's package `time`")?;
        let wall = started.elapsed();
        ensure!(
            ended.status.success(),
            "{command:?} failed: {}",
            String::from_utf8_lossy(&ended.stderr)
        );
        let text = std::fs::read_to_string(figures.path())?;
        let numbers = text.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [user, system, peak_kib] = numbers[..] else { anyhow::bail!("time printed {text}") };
        Ok(Cost { wall, cpu: Duration::from_secs_f64(user + system), peak_mib: peak_kib / 1024.0 })
    };
    (0..runs)
        .map(once)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .min_by_key(|cost| cost.wall)
        .context("no runs")
}

/// The value below which `share` (0 to 1) of `samples` lie, in milliseconds.
pub fn percentile_ms(samples: &mut [Duration], share: f64) -> f64 {
    samples.sort_unstable();
    let rank = (samples.len() as f64 * share).ceil() as usize;
    samples.get(rank.saturating_sub(1)).map_or(f64::NAN, |sample| sample.as_secs_f64() * 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_or_all_whole_ones() {
        let shown = [0.0, 0.25, 12.345, 999.6, 1_203_004.2].map(|value| Rounded(value).to_string());
        assert_eq!(shown, ["0", "0.250", "12.3", "1,000", "1,203,004"]);
    }
}
