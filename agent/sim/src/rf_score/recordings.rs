//! The real recordings, as their manifest describes them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rooivalk_detect::rf::{SampleFormat, Tuning};

use super::Outcome;

/// One real recording.
#[derive(Debug, Clone)]
pub struct Recording {
    /// Its file name.
    pub name: String,
    /// Where it is.
    pub path: PathBuf,
    /// How its samples are written.
    pub format: SampleFormat,
    /// Its centre and rate.
    pub tuning: Tuning,
    /// The class of the drone link in it, if it has one.
    pub drone: Option<&'static str>,
}

impl Recording {
    /// Every IQ recording in the manifest of `corpus`.
    pub fn all(corpus: &Path) -> Result<Vec<Self>> {
        let path = corpus.join("MANIFEST.tsv");
        let manifest =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let rows = manifest
            .lines()
            .filter(|row| row.starts_with("iq/") && !row.contains("SigMF metadata"));
        rows.map(|row| {
            Self::parse(corpus, row)
                .with_context(|| format!("cannot use this row of {}: {row}", path.display()))
        })
        .collect()
    }

    fn parse(corpus: &Path, row: &str) -> Result<Self> {
        let [file, _, _, _, _, format, rate, center, truth, ..] =
            row.split('\t').collect::<Vec<_>>()[..]
        else {
            bail!("it has too few columns");
        };
        let format = match format {
            "cu8" => SampleFormat::Cu8,
            "cs8" | "SigMF ci8" => SampleFormat::Cs8,
            "cs16" => SampleFormat::Cs16,
            "cf32" => SampleFormat::Cf32,
            other => bail!("{other} is no sample format"),
        };
        let drone = match truth.strip_prefix("drone:") {
            Some(link) if link.contains("DroneID") => Some("dji_droneid"),
            Some(link) if link.contains("uplink") => Some("ocusync_uplink"),
            Some(link) => bail!("no class is known for{link}"),
            None => None,
        };
        let name = file.rsplit('/').next().unwrap_or(file).into();
        Ok(Self {
            name,
            path: corpus.join(file),
            format,
            tuning: Tuning::new(center.parse()?, rate.parse()?)?,
            drone,
        })
    }

    /// What the detector makes of it.
    pub fn run(&self) -> Result<Outcome> {
        let bytes =
            fs::read(&self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        Outcome::of(&bytes[..], self.format, self.tuning, 0)
    }
}
