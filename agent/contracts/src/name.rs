//! The names of sites, nodes and sensors.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::checked_string;

checked_string!(
    /// A name that is safe as one level of a topic, a path or a URL.
    #[schemars(extend("pattern" = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$", "not" = {"pattern": "\\.\\."}))]
    Name,
    "a name: use 1 to 64 letters, digits, `-`, `_` and single dots, starting with a letter or digit",
    is_name
);

fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
        && !text.contains("..")
}

/// A node's full name, shown as `site_id/node_id`.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct NodeName {
    /// The site that the node watches.
    pub site_id: Name,
    /// The node within its site.
    pub node_id: Name,
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.site_id, self.node_id)
    }
}

impl std::str::FromStr for NodeName {
    type Err = crate::InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (site, node) =
            text.split_once('/').ok_or_else(|| crate::InvalidValue::new(text, "SITE/NODE"))?;
        Ok(Self { site_id: site.parse()?, node_id: node.parse()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_topic_level_or_folder() {
        for bad in ["", "a/b", "..", "a..b", "a+", "#", "$SYS", "a b", "-a", &"a".repeat(65)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
        assert_eq!(
            "depot-north/mast_2.a".parse::<NodeName>().unwrap().node_id.as_str(),
            "mast_2.a"
        );
    }
}
