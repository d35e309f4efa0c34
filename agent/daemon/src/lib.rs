//! Receive-only drone monitor for a site's perimeter.
