//! `run`: the daemon, and what it owes to signals and to systemd.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::output::Exit;
use crate::Fault;
use crate::config::{Config, Findings};
use crate::node::{Daemon, Node};

/// Runs until SIGTERM or SIGINT.
pub fn run(path: &Path) -> Result<(), Exit> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8).build();
    let runtime = runtime.map_err(|error| Fault::io("start the runtime", &error))?;
    let ended = runtime.block_on(serve(path));
    // A name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    ended
}

async fn serve(path: &Path) -> Result<(), Exit> {
    let listen = |kind| signal(kind).map_err(|error| Fault::io("listen for signals", &error));
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let mut hangup = listen(SignalKind::hangup())?;

    // Caught, so that a file-size limit is a failed write like any other and not the end of the agent.
    let _too_large = listen(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;

    let mut daemon = Daemon::start(load(path).map_err(Exit::CannotRun)?).await?;
    notify(&[NotifyState::Ready, NotifyState::Status(&daemon.node().status().line())]);
    let watchdog = tokio::spawn(feed_watchdog(daemon.node().clone()));
    let ended = loop {
        tokio::select! {
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            fault = daemon.failure() => break Err(fault.into()),
            _ = hangup.recv() => match async { Ok::<_, Findings>(daemon.reload(load(path)?).await?) }.await {
                Ok(()) => tracing::info!("the config was reloaded"),
                Err(findings) => tracing::error!("the old config stays in force: {findings}"),
            },
        }
    };
    notify(&[NotifyState::Stopping]);
    watchdog.abort();
    daemon.stop().await;
    ended
}

fn load(path: &Path) -> Result<Config, Findings> {
    let config = Config::load(path)?;
    config
        .warnings
        .0
        .iter()
        .for_each(|warning| tracing::warn!(fix = %warning.fix, "{}", warning.what));
    Ok(config)
}

/// Feeds the watchdog, and renews the status line, for as long as every task answers.
async fn feed_watchdog(node: Node) {
    let pause = match sd_notify::watchdog_enabled() {
        Some(limit) => limit / 3,
        None if std::env::var_os("NOTIFY_SOCKET").is_some() => Duration::from_secs(10),
        None => return,
    };
    loop {
        node.probe().await;
        notify(&[NotifyState::Watchdog, NotifyState::Status(&node.status().line())]);
        tokio::time::sleep(pause).await;
    }
}

/// The library's own sender knows no abstract sockets, which service managers use in containers.
fn notify(states: &[NotifyState<'_>]) {
    let Some(name) = std::env::var_os("NOTIFY_SOCKET") else { return };
    let send = || {
        let address = match name.as_encoded_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name)?,
            None => SocketAddr::from_pathname(&name)?,
        };
        let lines: String = states.iter().map(|state| format!("{state}\n")).collect();
        UnixDatagram::unbound()?.send_to_addr(lines.as_bytes(), &address)
    };
    if let Err(error) = send() {
        tracing::warn!("cannot reach systemd: {error}");
    }
}
