//! The attachment fence: a change opens a baseline, and only its exact echo closes it.

use serde::{Deserialize, Serialize};

use crate::cloud::tag::Tag;
use crate::live_wire::{Attachment, Payload};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fence {
    /// The topic already confines the stream to this node, so its first workspace is taken as ours.
    workspace: Option<Tag>,
    attached: Option<Attached>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Attached {
    values: Tag,
    root: Tag,
    /// The caller's name for the root.
    alias: Tag,
    caught_up: bool,
}

fn values_of(attachment: &Attachment) -> Tag {
    let mut sorted = attachment.clone();
    sorted.canonical_turn_ids.sort_unstable();
    Tag::of(&Payload::AttachmentChanged(sorted).json())
}

impl Fence {
    pub fn note_workspace(&mut self, workspace: &str) {
        self.workspace.get_or_insert_with(|| Tag::of(workspace));
    }

    pub fn is_workspace(&self, workspace: &str) -> bool {
        self.workspace.is_none_or(|ours| ours == Tag::of(workspace))
    }

    pub fn is_open(&self) -> bool {
        self.attached.as_ref().is_some_and(|attached| !attached.caught_up)
    }

    pub fn root(&self) -> Option<Tag> {
        self.attached.as_ref().map(|attached| attached.root)
    }

    pub fn admits_root(&self, turn_id: &str) -> bool {
        self.attached
            .as_ref()
            .is_none_or(|attached| [attached.root, attached.alias].contains(&Tag::of(turn_id)))
    }

    pub fn open(&mut self, attachment: &Attachment) -> Result<(), &'static str> {
        self.note_workspace(&attachment.workspace_id);
        if !self.is_workspace(&attachment.workspace_id) {
            return Err("an attachment names another workspace");
        }
        if self.is_open() {
            return Err("the attachment changed again before it had caught up");
        }
        self.attached = Some(Attached {
            values: values_of(attachment),
            root: Tag::of(&attachment.current_interaction_root_turn_id),
            alias: Tag::of(&attachment.caller_turn_id),
            caught_up: false,
        });
        Ok(())
    }

    pub fn close(&mut self, attachment: &Attachment) -> Result<(), &'static str> {
        let open = self.attached.as_mut().filter(|attached| !attached.caught_up);
        let open = open.ok_or("an attachment caught up that had not changed")?;
        open.caught_up = open.values == values_of(attachment);
        if open.caught_up { Ok(()) } else { Err("an attachment caught up with other values") }
    }
}
