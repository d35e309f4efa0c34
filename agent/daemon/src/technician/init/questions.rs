//! What `init` needs to know, from its flags or else from the technician.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use rooivalk_contracts::{InvalidValue, Name, NodeName};

use super::ask::Interview;
use super::draft::Draft;
use super::{Args, receivers};
use crate::cli::output::Exit;
use crate::config::{Config, DEFAULT_PATH};
use crate::uplink::{Broker, BrokerUrl};
use crate::{Fault, api};

/// The config to write, and the broker's password if one was typed.
pub(super) fn ask(
    args: &Args,
    path: &Path,
    interview: &mut Interview,
) -> Result<(Draft, Option<String>), Exit> {
    let (old_name, old_state_dir) =
        Config::load_local(path).ok().map(|(name, folder, _)| (name, folder)).unzip();
    let name = names(args, old_name, interview)?;
    let (broker, password) = broker(args, interview)?;
    let mut receivers = Vec::new();
    for receiver in receivers::find(Path::new("/"), receivers::is_on_path) {
        let question = format!("Use the {}?", receiver.description);
        let is_used =
            receiver.obstacle.is_none() && interview.confirm(&question, receiver.is_default);
        receivers.push((receiver, is_used));
    }
    let question = "Open the console to the local network, behind a token?";
    let is_open =
        args.open_console || (args.listen.is_none() && interview.confirm(question, false));
    let everywhere = (Ipv4Addr::UNSPECIFIED, api::Settings::default().listen.port()).into();
    let listen = args.listen.or(is_open.then_some(everywhere));
    let token =
        listen.filter(|address| !address.ip().is_loopback()).map(|_| token()).transpose()?;
    // A replaced config keeps its key and queue, and a trial elsewhere keeps out of the service's.
    let beside = (path != Path::new(DEFAULT_PATH)).then(|| "state".into());
    let state_dir = args.state_dir.as_deref().map(absolute).or(old_state_dir).or(beside);
    Ok((Draft { name, state_dir, broker, listen, token, receivers }, password))
}

/// A path on the command line starts at the working folder, and one in the config would not.
fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

fn token() -> Result<String, Fault> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Fault::io("get random bytes", &io::Error::other(error.to_string())))?;
    Ok(hex::encode(bytes))
}

fn names(args: &Args, old: Option<NodeName>, interview: &mut Interview) -> Result<NodeName, Exit> {
    let (old_site, old_node) = old.map(|name| (name.site_id, name.node_id)).unzip();
    let host_name =
        rustix::system::uname().nodename().to_str().ok().and_then(|name| name.parse().ok());
    let mut name = |given: &Option<Name>, question, flag, default: Option<Name>| match given {
        Some(name) => Ok(name.clone()),
        None => interview.ask(question, flag, default.as_ref().map(Name::as_str), |answer| {
            answer.parse().map_err(|error: InvalidValue| error.to_string())
        }),
    };
    Ok(NodeName {
        site_id: name(&args.site, "The site's name, such as depot-north", "--site", old_site)?,
        node_id: name(
            &args.node,
            "This box's name, which no other at the site has",
            "--node",
            old_node.or(host_name),
        )?,
    })
}

/// A bare host means TLS.
fn broker_url(text: &str) -> Result<BrokerUrl, String> {
    let url = if text.contains("://") { text.to_owned() } else { format!("mqtts://{text}") };
    url.parse().map_err(|wanted| format!("write {wanted}"))
}

fn broker(args: &Args, interview: &mut Interview) -> Result<(Broker, Option<String>), Exit> {
    let url = match &args.url {
        Some(text) => {
            broker_url(text).map_err(|fix| Exit::Usage(Fault::new("--url cannot be used", fix)))?
        }
        None => interview.ask(
            "The broker, such as mqtts://broker.example.com",
            "--url",
            None,
            broker_url,
        )?,
    };
    let is_exposed = !url.tls && !url.is_loopback();
    if is_exposed
        && !args.allow_plaintext
        && !interview.confirm("mqtt:// is not encrypted. Is the network private?", false)
    {
        let fix = "use mqtts://, or give --allow-plaintext if the network is private";
        return Err(Exit::Usage(Fault::new(
            format!("{url} would send everything unencrypted"),
            fix,
        )));
    }
    let mut broker = Broker { allow_plaintext: is_exposed, ..Broker::anonymous(url) };
    let given = [&args.ca_file, &args.cert_file, &args.key_file, &args.password_file];
    [broker.ca_file, broker.cert_file, broker.key_file, broker.password_file] =
        given.map(|path| path.as_deref().map(absolute));
    broker.username = args.username.clone();

    // Whoever gave the URL by flag gave the rest so too.
    if args.url.is_none() && interview.is_attended {
        let _ = writeln!(io::stderr(), "Press Enter to skip what the cloud team did not give you.");
        if broker.url.tls {
            file(&mut broker.ca_file, "  The broker's CA file", "--ca-file", interview)?;
            file(
                &mut broker.cert_file,
                "  This node's certificate file",
                "--cert-file",
                interview,
            )?;
        }
        if broker.cert_file.is_some() {
            file(&mut broker.key_file, "  Its key file", "--key-file", interview)?;
        }
        if broker.username.is_none() {
            let read = |answer: &str| Ok((!answer.is_empty()).then(|| answer.to_owned()));
            broker.username = interview.ask("  User name", "--username", None, read)?;
        }
    }
    let wants_password = broker.username.is_some() && broker.password_file.is_none();
    let password = wants_password.then(|| interview.secret("  Password (not shown)")).flatten();
    Ok((broker, password))
}

fn file(
    path: &mut Option<PathBuf>,
    question: &str,
    flag: &str,
    interview: &mut Interview,
) -> Result<(), Exit> {
    let read = |answer: &str| match Path::new(answer) {
        _ if answer.is_empty() => Ok(None),
        named if named.is_file() => Ok(Some(absolute(named))),
        _ => Err("there is no such file".to_owned()),
    };
    if path.is_none() {
        *path = interview.ask(question, flag, None, read)?;
    }
    Ok(())
}
