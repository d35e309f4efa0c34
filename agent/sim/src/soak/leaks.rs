//! A search of all that crosses the broker for what must stay on the node.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rooivalk_contracts::Position;
use rooivalk_contracts::link::{Chunk, Digest, Sealed, unpack_blob};

use crate::rig::{Client, Message};

const POSITION: &str = "the operator's position";
/// About 10 m, so that a rounded position is found too.
const NEAR_DEGREES: f64 = 1e-4;

/// Reads each message, with batches expanded and evidence joined and inflated.
pub struct Search {
    tap: Client,
    texts: Vec<(&'static str, String)>,
    position: Position,
    partial_blobs: BTreeMap<Digest, Vec<u8>>,
    /// The names of what has been found.
    pub found: BTreeSet<&'static str>,
    /// How many messages were searched.
    pub messages: usize,
    /// The evidence that was searched whole.
    pub blobs: BTreeSet<Digest>,
}

impl Search {
    /// Listens at the broker on `port` for the named `texts` and the operator's `position`.
    pub fn start(
        port: u16,
        texts: Vec<(&'static str, String)>,
        position: Position,
    ) -> Result<Self> {
        let tap = Client::subscribe(port, "#")?;
        let (partial_blobs, found, blobs) = Default::default();
        Ok(Self { tap, texts, position, partial_blobs, found, messages: 0, blobs })
    }

    /// Adds a text to look for.
    pub fn add(&mut self, name: &'static str, text: String) {
        self.texts.push((name, text));
    }

    /// Whether all that it looks for has been found.
    pub fn has_found_all(&self) -> bool {
        self.found.len() == self.texts.len() + 1
    }

    /// Searches what has arrived since the last call.
    pub fn catch_up(&mut self) -> Result<()> {
        let arrived = std::mem::take(&mut *self.tap.received());
        arrived.iter().try_for_each(|message| self.read(message))
    }

    fn read(&mut self, message: &Message) -> Result<()> {
        let Message { topic, payload, properties, .. } = message;
        self.messages += 1;
        self.search(&format!("{topic} {properties:?} {}", String::from_utf8_lossy(payload)));
        if topic.ends_with("/batches") {
            for record in Sealed::from_batch(payload)?.records {
                self.search(&serde_json::to_string(&record)?);
            }
        } else if topic.ends_with("/blobs") {
            self.join(Chunk::decode(payload)?)?;
        }
        Ok(())
    }

    fn join(&mut self, chunk: Chunk) -> Result<()> {
        if self.blobs.contains(&chunk.digest) {
            return Ok(());
        }
        let packed = self.partial_blobs.entry(chunk.digest).or_default();
        // A chunk after a hole comes again when the collector asks for the rest.
        if let Some(known) = packed.len().checked_sub(chunk.offset as usize) {
            packed.extend(chunk.data.iter().skip(known));
        }
        if packed.len() == chunk.total as usize {
            let blob = unpack_blob(packed, &chunk.digest)?;
            self.search(&String::from_utf8_lossy(&blob));
            self.partial_blobs.remove(&chunk.digest);
            self.blobs.insert(chunk.digest);
        }
        Ok(())
    }

    fn search(&mut self, text: &str) {
        let held = self.texts.iter().filter(|(_, wanted)| text.contains(wanted));
        self.found.extend(held.map(|(name, _)| name));
        let holds = |degrees: f64| {
            text.split(|letter: char| !letter.is_ascii_digit() && letter != '.')
                .filter_map(|number| number.parse::<f64>().ok())
                .any(|number| (number - degrees.abs()).abs() < NEAR_DEGREES)
        };
        if holds(self.position.lat()) && holds(self.position.lon()) {
            self.found.insert(POSITION);
        }
    }
}
