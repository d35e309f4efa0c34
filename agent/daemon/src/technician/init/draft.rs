//! The config that `init` writes: short, and commented where the next person will look.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use rooivalk_contracts::NodeName;
use rooivalk_contracts::text::printable;

use super::receivers::Receiver;
use crate::uplink::Broker;

pub(super) struct Draft {
    pub(super) name: NodeName,
    pub(super) state_dir: Option<PathBuf>,
    pub(super) broker: Broker,
    pub(super) listen: Option<SocketAddr>,
    pub(super) token: Option<String>,
    /// Each with whether it is used.
    pub(super) receivers: Vec<(Receiver, bool)>,
}

/// A TOML string on one line, so that it can also stand in a comment.
fn quoted(text: impl fmt::Display) -> String {
    // Each of JSON's escapes is also TOML's.
    crate::technician::screen::json(&text.to_string()).unwrap_or_default()
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, broker, .. } = self;
        writeln!(
            f,
            "# After a change, run `rooivalk-agent check`, then `systemctl reload rooivalk-agent`."
        )?;
        writeln!(
            f,
            "# docs/config.md lists every key, with the site's position, zones and own aircraft.\n"
        )?;
        writeln!(f, "site_id = {}\nnode_id = {}", quoted(&name.site_id), quoted(&name.node_id))?;
        if let Some(state_dir) = &self.state_dir {
            writeln!(f, "state_dir = {}", quoted(state_dir.display()))?;
        }

        writeln!(f, "\n[uplink]\nurl = {}", quoted(&broker.url))?;
        if broker.allow_plaintext {
            writeln!(f, "allow_plaintext = true  # Nothing on this link is encrypted.")?;
        }
        if let Some(username) = &broker.username {
            writeln!(f, "username = {}", quoted(username))?;
        }
        for (key, path) in [
            ("password_file", &broker.password_file),
            ("ca_file", &broker.ca_file),
            ("cert_file", &broker.cert_file),
            ("key_file", &broker.key_file),
        ] {
            path.iter().try_for_each(|path| writeln!(f, "{key} = {}", quoted(path.display())))?;
        }

        if let Some(listen) = self.listen {
            writeln!(f, "\n# The console and the local API.\n[api]\nlisten = \"{listen}\"")?;
            self.token
                .iter()
                .try_for_each(|token| writeln!(f, "token = \"{token}\"  # A secret."))?;
        }

        if self.receivers.is_empty() {
            writeln!(
                f,
                "\n# No receiver was found. docs/sensors.md and docs/radio.md have more examples."
            )?;
            writeln!(
                f,
                "# [[sensor]]\n# name = \"roof\"\n# kind = \"remote-id\"\n# interface = \"wlan1\""
            )?;
        }
        for (receiver, is_used) in &self.receivers {
            let obstacle = receiver.obstacle.as_ref().map_or_default(|why| format!(": {why}"));
            writeln!(f, "\n# {}{obstacle}", printable(&receiver.description, 200))?;
            let off = if *is_used { "" } else { "# " };
            writeln!(f, "{off}[[sensor]]\n{off}name = {}", quoted(&receiver.name))?;
            receiver
                .keys
                .iter()
                .try_for_each(|(key, value)| writeln!(f, "{off}{key} = {}", quoted(value)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::receivers::{find, tests::crowded_box};
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_daemon_takes_every_receiver_as_written_or_commented_out_whatever_its_name() {
        let root = crowded_box();
        for (is_used, sensors) in [(true, 7), (false, 0)] {
            let draft = Draft {
                name: "depot/mast".parse().unwrap(),
                state_dir: Some("/srv/a \"b\" \\c".into()),
                broker: Broker::anonymous("mqtts://broker.invalid".parse().unwrap()),
                listen: None,
                token: None,
                receivers: find(root.path(), |_| true)
                    .into_iter()
                    .map(|found| (found, is_used))
                    .collect(),
            };
            let config =
                Config::parse(&root.path().join("agent.toml"), &draft.to_string()).unwrap();
            assert_eq!((config.sensors.len(), Some(config.state_dir)), (sensors, draft.state_dir));
        }
    }
}
