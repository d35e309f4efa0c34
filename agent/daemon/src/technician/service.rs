//! The running agent, asked through its local API.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rooivalk_contracts::NodeName;
use rooivalk_contracts::text::printable;
use serde::Deserialize;
use ureq::http::Request;

use crate::config::{Config, Findings};
use crate::node::Status;
use crate::{Fault, api};

const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: u64 = 4 << 20;

/// As much of a config as it takes to find the node's store and API.
pub(super) struct Local {
    pub(super) name: NodeName,
    pub(super) state_dir: PathBuf,
    pub(super) api: api::Settings,
}

/// `GET /v1/status`, read and as it came.
pub(super) struct Answer {
    pub(super) status: Status,
    pub(super) json: String,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
    fix: String,
}

impl Local {
    /// A fault elsewhere in the config does not keep anyone from their data.
    pub(super) fn load(path: &Path) -> Result<Self, Findings> {
        let (name, state_dir, api) = Config::load_local(path)?;
        Ok(Self { name, state_dir, api })
    }

    pub(super) fn of(config: &Config) -> Self {
        let Config { name, state_dir, api, .. } = config.clone();
        Self { name, state_dir, api }
    }

    /// Where this box reaches the API.
    pub(super) fn address(&self) -> SocketAddr {
        match self.api.listen {
            any if !any.ip().is_unspecified() => any,
            SocketAddr::V4(any) => (Ipv4Addr::LOCALHOST, any.port()).into(),
            SocketAddr::V6(any) => (Ipv6Addr::LOCALHOST, any.port()).into(),
        }
    }

    /// Where a laptop reaches it, if it is open to the network.
    pub(super) fn address_for_others(&self) -> String {
        let listen = self.api.listen;
        if !listen.ip().is_unspecified() {
            return listen.to_string();
        }
        let host = own_address().unwrap_or_else(|| {
            format!("{}.local", rustix::system::uname().nodename().to_string_lossy())
        });
        format!("{host}:{}", listen.port())
    }

    /// `None` if nothing listens.
    pub(super) fn status(&self) -> Result<Option<Answer>, Fault> {
        let Some(json) = self.request("GET", "/v1/status", "")? else { return Ok(None) };
        let status: Status = serde_json::from_str(&json).map_err(|_| self.stranger())?;
        if status.name != self.name {
            return Err(Fault::new(
                format!("the agent on {} is {}, not {}", self.address(), status.name, self.name),
                "restart it if the name was changed; else give each agent its own `listen` under [api]",
            ));
        }
        Ok(Some(Answer { status, json }))
    }

    /// Returns once `line` is on the agent's disk.
    pub(super) fn post_escalation(&self, line: &serde_json::Value) -> Result<(), Fault> {
        let answer = self.request("POST", "/v1/escalations", &line.to_string())?;
        answer.map(drop).ok_or_else(|| Fault::new("the agent has just stopped", "start it again"))
    }

    fn request(&self, method: &str, path: &str, body: &str) -> Result<Option<String>, Fault> {
        let address = self.address();
        // Neither a proxy nor a redirect may be given the token.
        let client = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let client = client.http_status_as_error(false).timeout_global(Some(PATIENCE));
        let mut request = Request::builder().method(method).uri(format!("http://{address}{path}"));
        if let Some(token) = &self.api.token {
            request = request.header("authorization", format!("Bearer {}", token.reveal()));
        }
        let request = request.header("content-type", "application/x-ndjson").body(body);
        let answered = request.map_err(ureq::Error::from).and_then(|request| {
            let mut response = client.build().new_agent().run(request)?;
            let text = response.body_mut().with_config().limit(LARGEST_ANSWER).read_to_string()?;
            Ok((response.status().as_u16(), text))
        });
        match answered {
            Ok((200, text)) => Ok(Some(text)),
            Ok((code, text)) => Err(match serde_json::from_str::<Refusal>(&text) {
                Ok(_) if code == 401 => Fault::new(
                    format!("the agent on {address} has another token than this config"),
                    "run `sudo systemctl reload rooivalk-agent`, or name its config with --config",
                ),
                Ok(Refusal { error, fix }) => {
                    Fault::new(printable(&error, 500), printable(&fix, 500)).at("the agent refuses")
                }
                Err(_) => self.stranger(),
            }),
            Err(ureq::Error::Io(error)) if error.kind() == io::ErrorKind::ConnectionRefused => {
                Ok(None)
            }
            Err(ureq::Error::Timeout(_)) => Err(Fault::new(
                format!("{address} gave no answer in {} s", PATIENCE.as_secs()),
                "check `listen` under [api], then run `sudo systemctl restart rooivalk-agent`",
            )),
            Err(ureq::Error::Io(error)) if error.kind() == io::ErrorKind::NetworkUnreachable => {
                Err(Fault::io(format_args!("reach the API on {address}"), &error))
            }
            Err(_) => Err(self.stranger()),
        }
    }

    fn stranger(&self) -> Fault {
        Fault::new(
            format!(
                "another program, or another version of the agent, answers on {}",
                self.address()
            ),
            "restart the agent after an upgrade; else stop that program, or change `listen` under [api]",
        )
    }
}

/// This box's address on a network, from the kernel's own table.
fn own_address() -> Option<String> {
    lan_address(&std::fs::read_to_string("/proc/net/fib_trie").ok()?).map(|found| found.to_string())
}

/// Prefers the ranges that LANs use to those of modems and containers.
fn lan_address(routes: &str) -> Option<Ipv4Addr> {
    let own = routes
        .lines()
        .zip(routes.lines().skip(1))
        .filter(|(_, kind)| kind.ends_with("/32 host LOCAL"));
    let own = own.filter_map(|(leaf, _)| leaf.rsplit(' ').next()?.parse::<Ipv4Addr>().ok());
    own.filter(|address| !address.is_loopback()).min_by_key(|address| match address.octets() {
        [192, 168, ..] => 0,
        [10, ..] => 1,
        _ => 2,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_console_is_named_by_the_lans_address_and_not_the_modems() {
        let leaf = |address, kind| format!("   |-- {address}\n      /32 {kind}\n");
        let routes = ["100.64.3.9", "127.0.0.1", "192.168.1.20"].map(|own| leaf(own, "host LOCAL"));
        let routes = leaf("192.168.1.255", "link BROADCAST") + &routes.concat();
        assert_eq!(lan_address(&routes), Some(Ipv4Addr::new(192, 168, 1, 20)));
        assert_eq!(lan_address(&leaf("127.0.0.1", "host LOCAL")), None);
    }
}
