//! Errors for people.

use std::fmt;
use std::io;

use serde::{Deserialize, Serialize};

/// Something went wrong: what and where, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{what}\nfix: {fix}")]
pub struct Fault {
    /// What failed, with the place and the values that show why.
    pub what: String,
    /// The next step.
    pub fix: String,
}

impl Fault {
    /// A fault and its cure. Neither ends in a full stop.
    pub fn new(what: impl fmt::Display, fix: impl fmt::Display) -> Self {
        Self { what: what.to_string(), fix: fix.to_string() }
    }

    /// A failed system call, with the usual cure for its kind. `action` follows "cannot", as in "read /a/b".
    pub fn io(action: impl fmt::Display, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let fix = match error.kind() {
            NotFound => "check the spelling of the path, and that it exists",
            PermissionDenied => "give this user access to it (the service runs as user rooivalk)",
            IsADirectory => "name a file, not a folder",
            NotADirectory | AlreadyExists => "move the file that stands where a folder should be",
            StorageFull | QuotaExceeded => "free some disk space",
            ReadOnlyFilesystem => {
                "use a writable folder, and check the card for errors with `dmesg`"
            }
            ConnectionRefused => "check the address and port, and that the server is running",
            HostUnreachable | NetworkUnreachable | NetworkDown => {
                "check the cable, the modem and the route"
            }
            AddrInUse => "stop the program that holds the port, or choose another port",
            AddrNotAvailable => "use an address that this box has, or 0.0.0.0 for all",
            TimedOut => "check that the other end is powered, connected and sending",
            ResourceBusy => "stop the other program that is using it",
            _ => "check the device or file, and look in `dmesg` for the cause",
        };
        Self::new(format_args!("cannot {action}: {error}"), fix)
    }

    /// The same fault, with `place` in front.
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { what: format!("{place}: {}", self.what), ..self }
    }
}
