//! The export bundle: what a node would have published, in a file that is carried by hand.
//!
//! After the magic line come frames: a kind byte, a big-endian 32-bit length, and that many bytes.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use super::{
    Chunk, Digest, Heartbeat, MAX_BLOB_BYTES, Message, NodeKey, Properties, PublicKey, Record,
    Refusal, Sealed, from_json, json, unpack_blob,
};
use crate::NodeName;

const MAGIC: &[u8] = b"rooivalk bundle 1\n";
const MAX_FRAME_BYTES: usize = MAX_BLOB_BYTES + Chunk::MAX_DATA_BYTES;

const HEADER: u8 = b'H';
const RECORDS: u8 = b'R';
const BLOB: u8 = b'B';
const END: u8 = b'E';

#[derive(Serialize, Deserialize)]
struct Header {
    node: NodeName,
    status: String,
    properties: Properties,
}

/// Writes a bundle as a stream.
pub struct BundleWriter<'a, W> {
    out: W,
    node: &'a NodeName,
    key: &'a NodeKey,
}

impl<'a, W: Write> BundleWriter<'a, W> {
    /// Starts a bundle. `heartbeat` carries the node's key and its declared losses.
    pub fn new(
        mut out: W,
        node: &'a NodeName,
        key: &'a NodeKey,
        heartbeat: &Heartbeat,
    ) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        let Message { payload, properties, .. } = heartbeat.to_message(node, key);
        let status = String::from_utf8_lossy_owned(payload);
        let mut writer = Self { out, node, key };
        writer.frame(HEADER, &[&json(&Header { node: node.clone(), status, properties })])?;
        Ok(writer)
    }

    /// Adds one batch, which must be within the limits of one.
    pub fn records(&mut self, records: &[Record]) -> io::Result<()> {
        self.frame(RECORDS, &[&Message::batch(records, self.node, self.key).payload])
    }

    /// Adds a packed blob. It comes after a record that names it, which is what vouches for it.
    pub fn blob(&mut self, digest: &Digest, packed: &[u8]) -> io::Result<()> {
        self.frame(BLOB, &[&digest.0, packed])
    }

    /// Marks the end, so that a reader can tell a whole bundle from a cut one.
    pub fn finish(mut self) -> io::Result<W> {
        self.frame(END, &[])?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn frame(&mut self, kind: u8, parts: &[&[u8]]) -> io::Result<()> {
        let size: usize = parts.iter().map(|part| part.len()).sum();
        self.out.write_all(&[kind])?;
        self.out.write_all(&u32::try_from(size).map_err(io::Error::other)?.to_be_bytes())?;
        parts.iter().try_for_each(|part| self.out.write_all(part))
    }
}

/// A part of a bundle, checked against the key in its header.
#[derive(Debug, Clone, PartialEq)]
pub enum BundleItem {
    /// Records whose signature holds.
    Records(Sealed),
    /// Evidence whose hash holds.
    Blob {
        /// Its SHA-256.
        digest: Digest,
        /// Its bytes, unpacked.
        bytes: Vec<u8>,
    },
}

/// Why a bundle, or one part of it, cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    /// It is a file of another kind.
    #[error("this is not a bundle that `rooivalk-agent export` wrote")]
    NotABundle,
    /// The end is missing. All that came before is good.
    #[error("the bundle is cut short")]
    Cut,
    /// One part is bad. Reading goes on with the next.
    #[error("a part of the bundle is refused: {0}")]
    Refused(#[from] Refusal),
    /// The file cannot be read.
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for BundleError {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::UnexpectedEof { Self::Cut } else { Self::Io(cause) }
    }
}

/// Reads a bundle as a stream of [`BundleItem`]s.
pub struct BundleReader<R> {
    /// Whose bundle it is.
    pub node: NodeName,
    /// The node's state at export. Compare its `public_key` with the pinned one before reading on.
    pub heartbeat: Heartbeat,
    input: Option<R>,
}

impl<R: Read> BundleReader<R> {
    /// Reads and checks the header.
    pub fn new(mut input: R) -> Result<Self, BundleError> {
        let mut magic = Vec::new();
        input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic != MAGIC {
            return Err(BundleError::NotABundle);
        }
        let (HEADER, bytes) = read_frame(&mut input)? else { return Err(BundleError::NotABundle) };
        let Header { node, status, properties } = from_json(&bytes, 2 * Heartbeat::MAX_BYTES)?;
        let heartbeat = Heartbeat::open(&node, status.as_bytes(), &properties)?;
        Ok(Self { node, heartbeat, input: Some(input) })
    }
}

impl<R: Read> Iterator for BundleReader<R> {
    type Item = Result<BundleItem, BundleError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut input = self.input.take()?;
        let (kind, bytes) = match read_frame(&mut input) {
            Ok((END, _)) => return None,
            Ok(frame) => frame,
            Err(error) => return Some(Err(error)),
        };
        self.input = Some(input);
        Some(open_item(kind, &bytes, &self.node, &self.heartbeat.public_key).map_err(Into::into))
    }
}

fn read_frame(input: &mut impl Read) -> Result<(u8, Vec<u8>), BundleError> {
    let mut head = [0; 5];
    input.read_exact(&mut head)?;
    let [kind, size @ ..] = head;
    let size = u32::from_be_bytes(size) as usize;
    Refusal::unless_within(size, MAX_FRAME_BYTES, "a frame's size in bytes")?;
    let mut bytes = vec![0; size];
    input.read_exact(&mut bytes)?;
    Ok((kind, bytes))
}

fn open_item(
    kind: u8,
    bytes: &[u8],
    node: &NodeName,
    key: &PublicKey,
) -> Result<BundleItem, Refusal> {
    match (kind, bytes.split_first_chunk()) {
        (RECORDS, _) => {
            let sealed = Sealed::from_batch(bytes)?;
            sealed.verify(node, key)?;
            Ok(BundleItem::Records(sealed))
        }
        (BLOB, Some((&digest, packed))) => {
            let digest = Digest(digest);
            Ok(BundleItem::Blob { digest, bytes: unpack_blob(packed, &digest)? })
        }
        _ => Err(Refusal::malformed("a frame of an unknown kind")),
    }
}
