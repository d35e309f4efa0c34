//! Reads messages while the ledger commits, and hands over all that are ready when it is free.

use crossbeam_channel::{Receiver, Sender, never, select_biased};
use rooivalk_contracts::Topic;
use rooivalk_contracts::link::Message;

use crate::broker::{Delivery, Ticket};
use crate::inbound::{Inbound, Precheck};
use crate::ledger::{Reason, Task, Work};
use crate::metrics::Metrics;

/// A group is closed once its messages take this much memory.
const MAX_GROUP_BYTES: usize = 8 << 20;

/// Messages for the ledger. Its tickets include those of messages that could not be read.
#[derive(Default)]
pub struct Group {
    pub tasks: Vec<Task>,
    pub tickets: Vec<Ticket>,
    bytes: usize,
}

pub fn run(deliveries: &Receiver<Delivery>, groups: &Sender<Group>, metrics: &Metrics) {
    let (mut group, mut precheck, paused) = (Group::default(), Precheck::default(), never());
    loop {
        let delivery = if group.tickets.is_empty() {
            deliveries.recv()
        } else {
            select_biased! {
                send(groups, std::mem::take(&mut group)) -> sent => match sent {
                    Ok(()) => continue,
                    Err(_) => return,
                },
                recv(if group.bytes < MAX_GROUP_BYTES { deliveries } else { &paused }) -> next => next,
            }
        };
        let Ok(Delivery { publish, received_at, ticket }) = delivery else { return };
        metrics.messages.inc();
        group.tickets.push(ticket);

        let topic = String::from_utf8_lossy(&publish.topic);
        let Topic { node, channel } = match topic.parse() {
            Ok(topic) => topic,
            Err(cause) => {
                metrics.refuse(&topic, Reason::BadTopic, &cause);
                continue;
            }
        };
        // This is how a retained message is removed.
        if publish.payload.is_empty() && channel == rooivalk_contracts::Channel::Status {
            continue;
        }
        let properties = publish.properties.map_or_default(|all| all.user_properties);
        let message = Message { channel, payload: publish.payload.into(), properties };
        match Inbound::read(&node, message, received_at) {
            Ok(mut inbound) => {
                inbound.delayed = publish.retain;
                precheck.apply(&node, &mut inbound);
                group.bytes += inbound.weight();
                group.tasks.push(Task { node, work: Work::Message(inbound.into()) });
            }
            Err(refusal) => metrics.refuse(&topic, (&refusal).into(), &refusal),
        }
    }
}
