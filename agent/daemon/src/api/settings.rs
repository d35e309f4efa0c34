//! `[api]` in the config.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use rooivalk_contracts::InvalidValue;
use schemars::JsonSchema;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::Fault;
use crate::config::{Check, Section};

/// The local API and console.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The address and port. Any but a loopback address needs `token`.
    pub listen: SocketAddr,
    /// If set, every request needs it: as `Authorization: Bearer TOKEN`, or once in a browser as `/?token=TOKEN`.
    pub token: Option<Token>,
    /// Lets a camera post to `/v1/camera?token=TOKEN`, and nothing else.
    pub camera_token: Option<Token>,
    /// DNS names by which this box is reached, beside its addresses, `localhost` and its own host name.
    pub hosts: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7080).into(),
            token: None,
            camera_token: None,
            hosts: Vec::new(),
        }
    }
}

impl Section for Settings {
    fn settle(&mut self, check: &mut Check<'_>) {
        if !self.listen.ip().is_loopback() && !check.has("token") {
            let what = format!("{} is open to the network, and no `token` is set", self.listen);
            check.fault("listen", Fault::new(what, "add `token = \"...\"` with 16 or more random letters and digits, or listen on 127.0.0.1"));
        }
        if self.token.is_some() && self.token == self.camera_token {
            let what = "`camera_token` equals `token`, so a camera's URL would open everything";
            check.fault("camera_token", Fault::new(what, "give the camera a token of its own"));
        }
        if let Some(key) = ["token", "camera_token"].into_iter().find(|key| check.has(key)) {
            check.inline_secret(key);
        }
    }
}

/// A secret that is safe in a URL and a cookie.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Token(String);

impl Token {
    /// Whether `offered` is this token. The time taken does not tell how much of it was right.
    pub fn admits(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }

    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Token {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.~".contains(&b));
        if is_plain && (16..=256).contains(&text.len()) {
            Ok(Self(text))
        } else {
            Err(InvalidValue::new(
                "this",
                "a token of 16 to 256 letters, digits, `-`, `_`, `.` and `~`",
            ))
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}
