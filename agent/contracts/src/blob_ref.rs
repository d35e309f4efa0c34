//! References to evidence.

use sha2::{Digest, Sha256};

use crate::Name;
use crate::text::{checked_string, is_unprintable};

checked_string!(
    /// A `blob://` reference. A node names its own evidence `blob://<site_id>/<sha256 of the bytes>`;
    /// other programs may name theirs as they like.
    #[schemars(extend("pattern" = "^blob://.+$", "maxLength" = 256))]
    BlobRef,
    "a reference of at most 256 bytes that starts with blob://",
    is_blob_ref
);

const SCHEME: &str = "blob://";

fn is_blob_ref(text: &str) -> bool {
    text.len() <= 256
        && text
            .strip_prefix(SCHEME)
            .is_some_and(|rest| !rest.is_empty() && !rest.contains(is_unprintable))
}

impl BlobRef {
    /// Names `bytes` as evidence of `site`.
    pub fn of(site: &Name, bytes: &[u8]) -> Self {
        Self::from_digest(site, &Sha256::digest(bytes).into())
    }

    /// Names the evidence of `site` whose SHA-256 is `digest`.
    pub fn from_digest(site: &Name, digest: &[u8; 32]) -> Self {
        Self(format!("{SCHEME}{site}/{}", hex::encode(digest)))
    }

    /// The site and SHA-256, if [`Self::from_digest`] would give exactly this reference.
    pub fn content_address(&self) -> Option<(Name, [u8; 32])> {
        let (site, hash) = self.0.strip_prefix(SCHEME)?.split_once('/')?;
        let digest = hex::decode_to_array(hash).ok()?;
        (hex::Buffer::<32>::new().format(&digest) == hash).then_some((site.parse().ok()?, digest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evidence_is_named_by_its_sha256() {
        let site: Name = "depot".parse().unwrap();
        let name = BlobRef::of(&site, b"abc");
        assert_eq!(
            name.as_str(),
            "blob://depot/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
        assert_eq!(
            name.content_address().map(|(site, digest)| BlobRef::from_digest(&site, &digest)),
            Some(name)
        );
    }

    #[test]
    fn a_foreign_reference_has_no_content_address() {
        assert_eq!("blob://...".parse::<BlobRef>().unwrap().content_address(), None);
        assert!("https://example.com/a".parse::<BlobRef>().is_err());
    }
}
