//! The contracts as another program meets them: through the public types and the published files.
#![cfg(test)]

mod conformance;
mod exchange;
mod json;
mod mutation;
mod publisher;
mod schemas;

use std::path::{Path, PathBuf};

use rooivalk_contracts::cloud::Turn;
use rooivalk_contracts::live_wire::{Delivery, Frame, Kind, PROTOCOL_REVISION, Payload};
use rooivalk_contracts::{NodeName, Timestamp};

const T: Timestamp = Timestamp::EPOCH;

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn corpus(path: &str) -> String {
    let path = workspace().join("../shared").join(path);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn node() -> NodeName {
    "depot/mast".parse().unwrap()
}

fn turn(number: u64) -> Turn {
    Turn::new(&node(), uuid::Uuid::from_u128(number.into()), T)
}

/// A frame with one delivery of each kind.
fn every_kind() -> Frame {
    let ids = r#""workspaceId":"w","agentSessionId":"s""#;
    let attachment = format!(
        r#"{{"bindingId":"b",{ids},"currentInteractionRootTurnId":"","attachmentRevision":1}}"#
    );
    let json = |kind| match kind {
        Kind::Event => turn(1).open(T).json().into(),
        Kind::Discontinuity => {
            format!(r#"{{"reason":"r","reconcileKeys":[{{"kind":"session",{ids}}}]}}"#)
        }
        Kind::AttachmentChanged | Kind::AttachmentCaughtUp => attachment.clone(),
        Kind::GoalChanged => format!(r#"{{{ids},"revision":3}}"#),
        Kind::StreamReady => format!(
            r#"{{"protocolRevision":"{PROTOCOL_REVISION}","streamId":"s","bindingId":"b"}}"#
        ),
        Kind::Rejected => r#"{"reason":"binding"}"#.into(),
    };
    let delivery = |(seq, &kind)| Delivery {
        seq,
        payload: Payload::decode(kind, json(kind).as_bytes()).unwrap(),
    };
    Frame {
        protocol_revision: PROTOCOL_REVISION.into(),
        stream_id: "s".into(),
        binding_id: "b".into(),
        epoch: 9,
        deliveries: (1..).zip(Kind::ALL).map(delivery).collect(),
    }
}
