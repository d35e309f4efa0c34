//! What the agent holds in each tenth of a run, and whether that stays flat.

use std::fmt;
use std::fs::read_dir;

use anyhow::{Result, ensure};

use crate::rig::Agent;

/// Each figure's name, and by how much it may pass its settled value.
const FIGURES: [(&str, u64); 4] =
    [("resident KiB", 2048), ("descriptors", 2), ("threads", 1), ("disk KiB", 2048)];
/// The tenth by which the longest life has warmed up and the store holds all the history that it keeps.
const SETTLED: usize = 5;

/// The agent's resident KiB, descriptors, threads and KiB on disk.
pub fn holdings(agent: &mut Agent) -> Result<[u64; 4]> {
    let files = read_dir(agent.state_dir())?.flatten().flat_map(|file| file.metadata());
    let disk: u64 = files.map(|file| file.len()).sum();
    let process = agent.process()?;
    let descriptors = read_dir(format!("/proc/{}/fd", process.id()))?.count() as u64;
    let status = |key| process.figure("status", key);
    Ok([status("VmRSS")?, descriptors, status("Threads")?, disk >> 10])
}

/// The samples of each tenth, in the order of [`FIGURES`].
#[derive(Default)]
pub struct Usage {
    tenths: [Vec<[u64; 4]>; 10],
    /// The most that any process had resident, in KiB.
    pub peak_resident_kib: u64,
    /// The most private writable memory that any had mapped, in KiB.
    pub peak_data_kib: u64,
}

impl Usage {
    /// Takes a sample.
    pub fn sample(&mut self, tenth: usize, agent: &mut Agent) -> Result<()> {
        self.tenths[tenth].push(holdings(agent)?);
        let process = agent.process()?;
        let status = |key| process.figure("status", key);
        self.peak_resident_kib = self.peak_resident_kib.max(status("VmHWM")?);
        self.peak_data_kib = self.peak_data_kib.max(status("VmData")?);
        Ok(())
    }

    /// Fails if a figure's median in a later tenth has grown past its settled one.
    pub fn ensure_flat(&self) -> Result<()> {
        for (figure, (name, slack)) in FIGURES.into_iter().enumerate() {
            let medians = self.medians(figure);
            let is_flat = medians[SETTLED..].iter().all(|later| *later <= medians[SETTLED] + slack);
            ensure!(is_flat, "{name} grew: {medians:?}");
        }
        Ok(())
    }

    fn medians(&self, figure: usize) -> [u64; 10] {
        self.tenths.each_ref().map(|samples| {
            let mut values: Vec<_> = samples.iter().map(|sample| sample[figure]).collect();
            values.sort_unstable();
            values.get(values.len() / 2).copied().unwrap_or_default()
        })
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "The median in each tenth of the run, then the highest sample:")?;
        for (figure, (name, _)) in FIGURES.into_iter().enumerate() {
            let highest = self.tenths.iter().flatten().map(|sample| sample[figure]).max();
            write!(f, "{name:<13}")?;
            self.medians(figure).iter().try_for_each(|median| write!(f, "{median:>7}"))?;
            writeln!(f, " |{:>7}", highest.unwrap_or_default())?;
        }
        let Self { peak_resident_kib, peak_data_kib, .. } = self;
        write!(
            f,
            "Peak memory: {peak_resident_kib} KiB resident, {peak_data_kib} KiB of data mapped."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warming_up_passes_and_a_steady_leak_fails() {
        let usage = |descriptors: fn(u64) -> u64| Usage {
            tenths: std::array::from_fn(|tenth| vec![[9000, descriptors(tenth as u64), 12, 500]]),
            ..Usage::default()
        };
        assert!(usage(|tenth| 20 + tenth.min(4)).ensure_flat().is_ok());
        assert!(usage(|tenth| 20 + tenth).ensure_flat().is_err());
    }
}
