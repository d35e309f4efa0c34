//! Evidence in chunks.

use std::ops::Range;

use anyhow::Result;
use rooivalk_contracts::BlobRef;
use rooivalk_contracts::link::{Chunk, Digest, Message, Wanted, pack_blob};
use rooivalk_sim::rig::{Process, ScriptedNode, wait_until};

use crate::cloud::{Backend, Cloud};

pub struct Blob {
    pub bytes: Vec<u8>,
    pub digest: Digest,
    packed: Vec<u8>,
}

impl Blob {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { digest: Digest::of(&bytes), packed: pack_blob(&bytes), bytes }
    }

    fn random() -> Self {
        Self::new((0..3000).map(|_| fastrand::u8(..)).collect::<Vec<_>>())
    }

    pub fn name(&self, node: &ScriptedNode) -> BlobRef {
        BlobRef::of(&node.name.site_id, &self.bytes)
    }

    pub fn whole(&self) -> Message {
        self.chunk(0..self.packed.len())
    }

    fn chunk(&self, part: Range<usize>) -> Message {
        let (total, offset) = (self.packed.len() as u32, part.start as u32);
        Chunk { digest: self.digest, total, offset, data: self.packed[part].to_vec() }
            .into_message()
    }
}

pub fn chunks_are_joined_resumed_and_checked(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let (mut node, blob) = (cloud.node("depot/mast")?, Blob::random());
    cloud.send(&node, blob.chunk(2000..blob.packed.len()))?;
    cloud.send(&node, blob.chunk(0..1000))?;
    let lie = Blob { digest: Digest::of(b"other"), ..Blob::random() };
    cloud.send(&node, lie.whole())?;
    cloud.wait_for_refusals("wrong_hash", 1)?;

    let beat = node.heartbeat_with(|beat| beat.awaiting_blobs = vec![blob.digest, lie.digest]);
    cloud.send(&node, beat)?;
    let answer = cloud.receipt(&node, "a request", |receipt| !receipt.wanted_blobs.is_empty())?;
    let wanted =
        [(blob.digest, 1000), (lie.digest, 0)].map(|(sha256, offset)| Wanted { sha256, offset });
    assert_eq!((&answer.wanted_blobs[..], &answer.held_blobs[..]), (&wanted[..], &[][..]));

    cloud.send(&node, blob.chunk(900..2500))?;
    cloud.receipt(&node, "the blob's receipt", |receipt| receipt.held_blobs == [blob.digest])?;
    assert_eq!(cloud.output(&["blob", blob.name(&node).as_str()])?.stdout, blob.bytes);
    assert_eq!(cloud.sql("SELECT count(*) FROM chunks")?, Some(0));

    let stored = cloud.collector.data.path().join(format!("blobs/depot/{}.zst", blob.digest));
    std::fs::write(stored, &lie.packed)?;
    assert!(cloud.refusal(&["blob", blob.name(&node).as_str()])?.contains("damaged"));
    assert!(cloud.refusal(&["blob", "blob://../../etc"])?.contains("not a node's evidence"));
    Ok(())
}

pub fn evidence_that_was_not_pushed_is_asked_for(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let (mut node, kept, private) =
        (cloud.node("depot/mast")?, Blob::new("kept"), Blob::new("private"));
    let names = [kept.name(&node), private.name(&node)];
    assert!(cloud.refusal(&["blob", names[0].as_str()])?.contains("no packet names"));
    let record =
        node.record_with(|record| record.escalation.packet.telemetry_refs = names.to_vec());
    cloud.deliver(&node, &record)?;

    let ask = |name: &BlobRef| {
        Process::spawn(&mut cloud.command(&["blob", name.as_str(), "--wait", "90s"])?)
    };
    let (mut first, mut second) = (ask(&names[0])?, ask(&names[1])?);
    cloud.receipt(&node, "both requests", |receipt| receipt.wanted_blobs.len() == 2)?;
    cloud.send(&node, kept.whole())?;
    let beat = node.heartbeat_with(|beat| beat.unavailable_blobs.push(private.digest));
    cloud.send(&node, beat)?;
    assert!(first.wait()?.success() && first.stdout() == "kept");
    assert!(!second.wait()?.success() && second.stderr().contains("will not send"));
    Ok(())
}

pub fn uploads_that_never_finish_give_way(backend: &Backend) -> Result<()> {
    let cloud = Cloud::start(backend, &[])?;
    let node = cloud.node("depot/mast")?;
    let unfinished = |number: u8| {
        let data = vec![0; Chunk::MAX_DATA_BYTES];
        Chunk { digest: Digest([number; 32]), total: 1 << 20, offset: 0, data }.into_message()
    };
    // 127 of these fill a node's 32 MiB.
    (0..130).try_for_each(|number| cloud.send(&node, unfinished(number)))?;
    cloud.wait_for_refusals("unfinished", 3)?;
    assert_eq!(cloud.sql("SELECT count(*) FROM chunks")?, Some(127));

    // Half have been idle for just under a week, and half for years. 8 MiB from another node bring on a trim.
    const WEEK_US: u64 = 7 * 24 * 3600 * 1_000_000;
    cloud.sql(&format!("UPDATE uploads SET touched_at = touched_at - {WEEK_US} + 600000000"))?;
    cloud.sql("UPDATE uploads SET touched_at = 1 WHERE id % 2 = 0")?;
    let (other, fresh) =
        (cloud.node("depot/other")?, "SELECT count(*) FROM uploads WHERE touched_at > 1");
    let young = cloud.sql(fresh)?.map(|count| count + 33);
    (0..33).try_for_each(|number| cloud.send(&other, unfinished(number)))?;
    wait_until("the idle ones to go", || {
        cloud.sql("SELECT count(*) FROM chunks").ok() == Some(young)
    })?;

    for piece in 0..1025 {
        let chunk = Chunk { digest: Digest::ZERO, total: 4096, offset: 2 * piece, data: vec![0] };
        cloud.send(&node, chunk.into_message())?;
    }
    cloud.wait_for_refusals("too_large", 1)
}
