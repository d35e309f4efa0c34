//! Local outputs: TAK and Home Assistant. They show the present, need no uplink, and queue nothing.

mod cot;
mod home_assistant;
mod tak;

use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};
use rooivalk_contracts::Label;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::Receiver;

pub use self::home_assistant::HomeAssistantSettings;
pub use self::tak::TakSettings;
use crate::Fault;
use crate::node::{Event, Node};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// Every local output.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// Each `[[tak]]`.
    pub tak: Vec<TakSettings>,
    /// `[home_assistant]`.
    pub home_assistant: Option<HomeAssistantSettings>,
}

/// How one output is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// `tak` or `home_assistant`.
    pub kind: String,
    /// Where it sends.
    pub url: String,
    /// Whether it can send. Over UDP, that is no proof that anyone listens.
    pub connected: bool,
    /// Why it cannot.
    pub fault: Option<Fault>,
}

/// Runs the outputs until the future is dropped. They see all that happens after this call.
pub fn run(node: &Node, settings: &Settings) -> impl Future<Output = ()> + use<> {
    node.outputs.send_replace(Vec::new());
    let tak = settings.tak.iter().cloned().map(|settings| {
        let output = Output::new(node, "tak", settings.url.to_string());
        async move {
            let mut output = output;
            loop {
                let Err(fault) = tak::send(&settings, &mut output).await;
                output.rest(fault).await;
            }
        }
    });
    let home_assistant = settings.home_assistant.iter().cloned().map(|settings| {
        let output = Output::new(node, "home_assistant", settings.url.to_string());
        async move {
            let mut output = output;
            loop {
                let Err(fault) = home_assistant::publish(&settings, &mut output).await;
                output.rest(fault).await;
            }
        }
    });
    let all = join(join_all(tak), join_all(home_assistant));
    async {
        all.await;
        std::future::pending().await
    }
}

/// What one output keeps between its connections.
struct Output {
    node: Node,
    index: usize,
    /// `None` while it rests, so that nothing piles up for it.
    events: Option<Receiver<Event>>,
    connected_at: Option<Instant>,
    retry_after: Duration,
}

impl Output {
    fn new(node: &Node, kind: &str, url: String) -> Self {
        let index = node.outputs.borrow().len();
        node.outputs.send_modify(|all| {
            all.push(Status { kind: kind.into(), url, connected: false, fault: None })
        });
        let events = Some(node.events.subscribe());
        Self { node: node.clone(), index, events, connected_at: None, retry_after: Duration::ZERO }
    }

    fn connected(&mut self) {
        self.connected_at = Some(Instant::now());
        self.events.get_or_insert_with(|| self.node.events.subscribe());
        self.node.pipeline.show_tracks();
        self.report(None);
    }

    async fn next_event(&mut self) -> Event {
        loop {
            match self.events.get_or_insert_with(|| self.node.events.subscribe()).recv().await {
                Ok(event) => return event,
                Err(_lagged) => self.node.pipeline.show_tracks(),
            }
        }
    }

    async fn rest(&mut self, fault: Fault) {
        let lasted = self.connected_at.take().is_some_and(|since| since.elapsed() > SLOWEST_RETRY);
        // A server that accepts and then hangs up would otherwise fill the log.
        if lasted || self.retry_after.is_zero() {
            tracing::warn!(fix = %fault.fix, "{}", fault.what);
            self.retry_after = Duration::ZERO;
        }
        self.retry_after = (self.retry_after * 2).clamp(FIRST_RETRY, SLOWEST_RETRY);
        self.events = None;
        self.report(Some(fault));
        tokio::time::sleep(self.retry_after).await;
    }

    fn report(&self, fault: Option<Fault>) {
        self.node.outputs.send_modify(|all| {
            if let Some(status) = all.get_mut(self.index) {
                (status.connected, status.fault) = (fault.is_none(), fault);
            }
        });
    }
}

/// Whether an incident with this label is something in the air, and not a fault or interference.
fn is_airborne(label: &str) -> bool {
    !matches!(label.parse(), Ok(Label::OperatorAttentionRequired | Label::RfInterference))
}
