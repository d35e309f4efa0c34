//! Everything that rooivalk nodes and collectors put on the wire.
