//! `init`: from a new box to a running node, by a few questions or by flags.

mod ask;
mod draft;
mod questions;
pub(super) mod receivers;
mod system;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use ask::Interview;
use draft::Draft;
use rooivalk_contracts::link::PublicKey;
use rooivalk_contracts::{Channel, Name};
use rustix::fs::{Access, access};
use system::Owner;
pub(super) use system::is_served_by_systemd;

use super::screen::Screen;
use super::service::Local;
use super::{check, command_line, start_command};
use crate::Fault;
use crate::cli::output::Exit;
use crate::config::Config;
use crate::store::make_key;

const EXAMPLE: &str = include_str!("../../../../../config/agent.example.toml");

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The site's name, such as depot-north
    #[arg(long, alias = "site-id", value_name = "NAME")]
    site: Option<Name>,
    /// This box's name within the site [default: its host name]
    #[arg(long, alias = "node-id", value_name = "NAME")]
    node: Option<Name>,
    /// The broker, such as mqtts://broker.example.com
    #[arg(long, alias = "broker")]
    url: Option<String>,
    /// Allow mqtt://, which is not encrypted, to a broker on another box
    #[arg(long)]
    allow_plaintext: bool,
    /// The user name at the broker
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// A file that holds its password
    #[arg(long, value_name = "FILE", requires = "username")]
    password_file: Option<PathBuf>,
    /// The broker's CA, if it is not a public one
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The node's client certificate
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The private key of that certificate
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// The folder for the key and the queue [default: /var/lib/rooivalk, or state/ beside another --config]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Open the console to the local network, behind a new token
    #[arg(long)]
    open_console: bool,
    /// The console's address and port. Any but a loopback address gets a token
    #[arg(long, value_name = "ADDRESS", conflicts_with = "open_console")]
    listen: Option<SocketAddr>,
    /// Ask nothing, and take each default
    #[arg(short, long)]
    yes: bool,
    /// Replace an existing config, which is kept as FILE.old. The key is never replaced
    #[arg(long)]
    force: bool,
    /// Leave systemd alone
    #[arg(long)]
    no_start: bool,
}

pub(super) fn run(args: Args, path: &Path) -> Result<(), Exit> {
    let lacks_flags = args.site.is_none() || args.url.is_none();
    let mut interview =
        Interview { is_attended: !args.yes && (io::stdin().is_terminal() || lacks_flags) };
    let old = replaceable(path, args.force, &mut interview)?;
    let (mut draft, password) = questions::ask(&args, path, &mut interview)?;

    // The daemon's loader has the last word before anything is written.
    let Config { state_dir, .. } = Config::parse(path, &draft.to_string()).inspect_err(|_| {
        crate::cli::complain(&"nothing was written, as the config would have faults")
    })?;
    let owner = Owner::of(&state_dir, path);
    owner.make_state_dir(&state_dir)?;
    let key = make_key(&state_dir)?.public();
    let mut screen = Screen::new();
    if let Some(old) = old {
        let kept = unused_name(path.with_added_extension("old"));
        owner.write(&kept, &old)?;
        screen.line(format_args!("Kept the old config as {}", kept.display()))?;
    }
    if let Some(password) = password {
        let file = unused_name(path.with_file_name("broker.password"));
        owner.write(&file, format!("{password}\n").as_bytes())?;
        draft.broker.password_file = file.file_name().map(PathBuf::from);
    }
    owner.write(path, draft.to_string().as_bytes())?;
    let config = Config::load(path)?;
    report(&draft, &config, path, key, &mut screen)?;
    if !config.warnings.0.is_empty() {
        return Err(config.warnings.into());
    }
    check::as_service_user(path, &config)?;
    finish(&args, &draft, path, &mut interview, &mut screen)
}

/// What stands at `path` and is worth keeping, once it may be replaced.
fn replaceable(
    path: &Path,
    is_forced: bool,
    interview: &mut Interview,
) -> Result<Option<Vec<u8>>, Exit> {
    let (shown, absolute) = (path.display(), std::path::absolute(path).unwrap_or_default());
    let unusable = |error| system::denied(format_args!("write {shown}"), &error, "--config");
    let folder = absolute.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path);
    access(folder, Access::WRITE_OK).map_err(|error| unusable(error.into()))?;
    let old = match path.metadata() {
        Err(_) => return Ok(None),
        Ok(file) if file.is_file() && file.len() <= 1 << 20 => {
            std::fs::read(path).map_err(unusable)?
        }
        Ok(_) => {
            return Err(Fault::new(
                format!("{shown} is not a config file"),
                "name one with --config",
            )
            .into());
        }
    };
    if is_untouched_example(&String::from_utf8_lossy(&old)) {
        return Ok(None);
    }
    // A piped answer was meant for another question.
    if is_forced
        || (io::stdin().is_terminal()
            && interview.confirm(&format!("{shown} exists. Replace it?"), false))
    {
        return Ok(Some(old));
    }
    Err(Fault::new(
        format!("{shown} exists, and was left as it is"),
        "edit it, or give --force to replace it",
    )
    .into())
}

/// Whether `text` is empty, or the example as the package ships it, with its names commented out.
fn is_untouched_example(text: &str) -> bool {
    let words = |text: &str| text.replace(['#', ' '], "");
    let sets_nothing = text.lines().all(|line| line.starts_with('#') || !line.contains('='));
    text.trim().is_empty() || (sets_nothing && words(text) == words(EXAMPLE))
}

fn unused_name(path: PathBuf) -> PathBuf {
    let numbered = (2..).map(|number: u32| path.with_added_extension(number.to_string()));
    std::iter::once(path.clone())
        .chain(numbered)
        .find(|name| name.symlink_metadata().is_err())
        .unwrap_or_default()
}

fn report(
    draft: &Draft,
    config: &Config,
    path: &Path,
    key: PublicKey,
    screen: &mut Screen,
) -> Result<(), Exit> {
    let name = &config.name;
    screen.line(format_args!("Wrote {}: {}", path.display(), check::describe(config)))?;
    if draft.receivers.is_empty() {
        screen.line(
            "  No receiver was found. Plug one in and run this again, or add a [[sensor]].",
        )?;
    }
    for (receiver, is_used) in &draft.receivers {
        let why = receiver.obstacle.as_ref().map_or_default(|why| format!(": {why}"));
        let used = if *is_used { "uses" } else { "does not use" };
        screen.line(format_args!("  It {used} the {}{why}", receiver.description))?;
    }
    let topics = Channel::Status.topic(name);
    let topics = topics.trim_end_matches(Channel::Status.as_str());
    let token = draft.token.as_ref().map_or_default(|token| format!("?token={token}"));
    let text = format!(
        "\nSend this to the cloud team. None of it is secret.\n  \
         client id   {}\n  topics      {topics}# (read and write)\n  public key  {key}\n  \
         enrol with  rooivalk-cloud enrol {name} {key} --data DIR\n\n\
         The console is at http://{}/{token}\n\n",
        config.uplink.client_id(name),
        Local::of(config).address_for_others(),
    );
    text.lines().try_for_each(|line| screen.line(line))
}

fn finish(
    args: &Args,
    draft: &Draft,
    path: &Path,
    interview: &mut Interview,
    screen: &mut Screen,
) -> Result<(), Exit> {
    let is_served = is_served_by_systemd(path);
    let may_change = is_served && !args.no_start && rustix::process::geteuid().is_root();
    let is_raw = draft.receivers.iter().any(|(receiver, is_used)| *is_used && receiver.is_raw);
    if is_raw && is_served && !Path::new(system::RADIO_DROP_IN).exists() {
        if may_change
            && interview.confirm(
                "Let the service open raw Wi-Fi and Bluetooth sockets, as Remote ID needs?",
                true,
            )
        {
            system::install_radio_drop_in()?;
        } else {
            let from = "/usr/share/rooivalk-agent/radio.conf";
            screen.line(format_args!(
                "Remote ID needs: sudo install -Dm644 {from} {}",
                system::RADIO_DROP_IN
            ))?;
        }
    }
    if may_change && interview.confirm("Start the service now and at each boot?", true) {
        system::start_service()?;
        screen.line("The service is running.")?;
    } else {
        screen.line(format_args!("Start the agent:  {}", start_command(path)))?;
    }
    let sudo = if is_served { "sudo " } else { "" };
    screen.line(format_args!("Test every link:  {sudo}{}", command_line("doctor", path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_packaged_example_is_replaced_unasked() {
        let packaged =
            ["site_id", "node_id", "url"].iter().fold(EXAMPLE.to_owned(), |text, key| {
                text.replace(&format!("\n{key}"), &format!("\n# {key}"))
            });
        assert!(is_untouched_example(&packaged));
        assert!(!is_untouched_example(EXAMPLE));
        assert!(!is_untouched_example(&format!("{packaged}# The mast's key is with the guard.\n")));
    }
}
