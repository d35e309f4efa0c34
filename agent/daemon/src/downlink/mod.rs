//! What comes down from the cloud: advisories over live-wire, and signed policy.
//!
//! The rules are [`Consumer`]'s and `Keeper`'s. This task stores what they decide before anyone is told.

mod policy;
mod status;

use std::sync::Arc;
use std::time::Instant;

use rooivalk_contracts::NodeName;
use rooivalk_contracts::cloud::{
    Advisory, Consumer, Effects, Policy, PolicyError, Progress, Trouble,
};
use rooivalk_contracts::text::printable;
use tokio::sync::{broadcast, mpsc, watch};

use self::policy::Keeper;
pub use self::policy::PolicySettings;
pub use self::status::{LiveWireStatus, PolicyStatus, Status};
use crate::Fault;
use crate::store::{Store, Submission};
use crate::uplink::{Inbound, Outbound};

const PROGRESS_NOTE: &str = "live-wire";
const POLICY_NOTE: &str = "policy";

/// Frames that are already waiting share one commit, up to this many.
const FRAMES_PER_COMMIT: usize = 64;

/// What the rest of the agent sees of the downlink.
#[derive(Debug, Clone)]
pub struct Handle {
    /// How live-wire and policy stand.
    pub status: watch::Receiver<Status>,
    /// The policy in force. It holds the stored one from the start.
    pub policy: watch::Receiver<Option<Arc<Policy>>>,
    /// Subscribe for each advisory, once it is stored.
    pub advisories: broadcast::Sender<Advisory>,
}

/// The task.
pub struct Downlink {
    store: Store,
    outbound: mpsc::Sender<Outbound>,
    consumer: Consumer,
    /// What is on disk.
    stored: Progress,
    keeper: Keeper,
    status: Status,
    shown: watch::Sender<Status>,
    policy: watch::Sender<Option<Arc<Policy>>>,
    advisories: broadcast::Sender<Advisory>,
}

impl Downlink {
    /// Takes up the stored cursor and policy.
    pub async fn new(
        settings: PolicySettings,
        node: NodeName,
        store: Store,
        outbound: mpsc::Sender<Outbound>,
    ) -> (Self, Handle) {
        // Without a readable cursor the node starts as a new one, and the cloud sends what it retains.
        let note = store.note(PROGRESS_NOTE).await;
        let stored: Progress =
            note.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let mut downlink = Self {
            consumer: Consumer::new(node.site_id.clone(), stored.clone()),
            keeper: Keeper::new(node, settings, store.note(POLICY_NOTE).await.as_deref()),
            store,
            outbound,
            stored,
            status: Status::default(),
            shown: watch::Sender::default(),
            policy: watch::Sender::default(),
            advisories: broadcast::Sender::new(32),
        };
        match downlink.keeper.in_force() {
            Ok(policy) => drop(downlink.policy.send_replace(policy)),
            Err(refusal) => downlink.refuse_policy(&refusal),
        }
        downlink.show();
        let (status, policy) = (downlink.shown.subscribe(), downlink.policy.subscribe());
        let advisories = downlink.advisories.clone();
        (downlink, Handle { status, policy, advisories })
    }

    /// Runs until the uplink ends. Dropping it at any moment loses nothing.
    pub async fn run(mut self, mut inbound: mpsc::Receiver<Inbound>) {
        let (mut effects, mut uncommitted) = (Effects::default(), 0);
        loop {
            let input = match self.consumer.deadline() {
                Some(deadline) => tokio::time::timeout_at(deadline.into(), inbound.recv()).await,
                None => Ok(inbound.recv().await),
            };
            match input {
                Ok(None) => return,
                Ok(Some(Inbound::Connected)) => self.consumer.handle_connected(Instant::now()),
                Ok(Some(Inbound::Disconnected)) => self.consumer.handle_disconnected(),
                Ok(Some(Inbound::Policy(payload))) => self.handle_policy(&payload).await,
                Ok(Some(Inbound::LiveWire(frame))) => {
                    self.consumer.handle_frame(Instant::now(), &frame, &mut effects);
                    uncommitted += 1;
                    if uncommitted < FRAMES_PER_COMMIT && !inbound.is_empty() {
                        continue;
                    }
                }
                Err(_resume_is_due) => {}
            }
            uncommitted = 0;
            self.commit(std::mem::take(&mut effects)).await;
            if let Some(resume) = self.consumer.poll_resume(Instant::now()) {
                self.request(Outbound::Resume(resume.to_bytes()));
            }
            self.show();
        }
    }

    /// Stores the cursor and the advisories up to it in one transaction, or neither.
    async fn commit(&mut self, Effects { advisories, policy_wanted, troubles }: Effects) {
        troubles.iter().for_each(|trouble| self.count(trouble));
        if policy_wanted.is_some_and(|revision| self.keeper.lacks(revision)) {
            self.request(Outbound::RereadPolicy);
        }
        let progress = self.consumer.progress().clone();
        if progress == self.stored && advisories.is_empty() {
            return;
        }
        let json = serde_json::to_vec(&progress).expect("progress has no map with odd keys");
        match self.save(PROGRESS_NOTE, json, advisories.clone()).await {
            Ok(mut new) => {
                self.stored = progress;
                for advisory in advisories {
                    if let Some(index) = new.iter().position(|id| *id == advisory.event_id) {
                        new.swap_remove(index);
                        self.announce(advisory);
                    }
                }
            }
            Err(fault) => {
                let fault = fault.at("live-wire will ask for its deliveries again");
                tracing::warn!("{fault}");
                self.status.live_wire.last_trouble = Some(fault.what);
                self.consumer.roll_back(Instant::now(), self.stored.clone());
            }
        }
    }

    /// Returns the ids of the advisories that were new.
    async fn save(
        &self,
        key: &str,
        note: Vec<u8>,
        advisories: Vec<Advisory>,
    ) -> Result<Vec<uuid::Uuid>, Fault> {
        // As for a post, a failed write has to be an error: the cloud can send it again.
        let submission = Submission {
            advisories,
            notes: vec![(key.into(), note)],
            posted: true,
            ..Submission::default()
        };
        Ok(self.store.submit(submission).await?.advisories)
    }

    fn announce(&mut self, advisory: Advisory) {
        let Advisory { event_id, outcome, complete, text, .. } = &advisory;
        let line = printable(&text.replace(['\r', '\n', '\t'], " "), Advisory::MAX_TEXT_BYTES);
        tracing::info!(%event_id, %outcome, complete, "advisory: {line}");
        self.status.live_wire.advisories += 1;
        // Nobody need be listening.
        let _ = self.advisories.send(advisory);
    }

    fn count(&mut self, trouble: &Trouble) {
        let status = &mut self.status.live_wire;
        let counter = match trouble {
            Trouble::Discontinuity(_) => &mut status.discontinuities,
            _ => &mut status.refused,
        };
        *counter += 1;
        match trouble {
            Trouble::Rejected(_) => tracing::warn!("live-wire: {trouble}"),
            // Gaps are routine: they also pace a long replay.
            Trouble::OutOfStep(_) | Trouble::Paused => tracing::debug!("live-wire: {trouble}"),
            _ if is_worth_logging(*counter) => {
                tracing::warn!(count = *counter, "live-wire: {trouble}")
            }
            _ => {}
        }
        if *trouble != Trouble::Paused {
            status.last_trouble = Some(trouble.to_string());
        }
    }

    async fn handle_policy(&mut self, payload: &[u8]) {
        // An empty payload only clears the retained message.
        if payload.is_empty() {
            return;
        }
        let policy = match self.keeper.judge(payload) {
            Ok(Some(policy)) => Arc::new(policy),
            Ok(None) => return,
            Err(refusal) => return self.refuse_policy(&refusal),
        };
        // Obeying it unstored would let an older revision back in after a restart.
        if let Err(fault) = self.save(POLICY_NOTE, payload.to_vec(), Vec::new()).await {
            return self.report_policy(fault.at("the policy waits for the next connect"));
        }
        tracing::info!(revision = policy.revision, "obeying a new policy");
        self.status.policy.last_refusal = None;
        self.keeper.obey(policy.clone());
        self.policy.send_replace(Some(policy));
    }

    fn refuse_policy(&mut self, refusal: &PolicyError) {
        self.report_policy(Fault::new(
            format_args!("refused a policy: {refusal}"),
            policy::cure(refusal),
        ));
    }

    fn report_policy(&mut self, fault: Fault) {
        let status = &mut self.status.policy;
        status.refused += 1;
        if is_worth_logging(status.refused) {
            tracing::warn!(count = status.refused, "{fault}");
        }
        status.last_refusal = Some(fault.what);
    }

    /// An uplink that cannot take it is down or stuck, and its next connect does both anyway.
    fn request(&self, request: Outbound) {
        let _ = self.outbound.try_send(request);
    }

    fn show(&mut self) {
        let Status { live_wire, policy } = &mut self.status;
        live_wire.state = self.consumer.state();
        live_wire.rejected = self.consumer.rejected();
        live_wire.cursor = self.stored.cursor();
        live_wire.drafts = self.stored.drafts();
        live_wire.pending_interactions = self.stored.pending_interactions();
        policy.revision = self.policy.borrow().as_ref().map(|policy| policy.revision);
        if *self.shown.borrow() != self.status {
            self.shown.send_replace(self.status.clone());
        }
    }
}

/// A flood of bad input must not wear out the card through the log.
fn is_worth_logging(count: u64) -> bool {
    count <= 16 || count.is_power_of_two()
}
