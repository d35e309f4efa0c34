//! Picks the bursts that may be packets of one link, and says when each started.

use std::ops::RangeInclusive;

use super::{Link, LookAlikes};
use crate::rf::burst::Burst;
use crate::rf::history::History;

/// The most bursts that are fitted at once.
pub(super) const MOST_PACKETS: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Packet<'a> {
    pub burst: &'a Burst,
    /// How long before the end of the newest burst it started, give or take `slack` if it was partly hidden.
    pub age: f64,
    pub slack: f64,
}

pub(super) type Packets<'a> = heapless::Vec<Packet<'a>, MOST_PACKETS>;

/// `newest` and the bursts of the same length before it, newest first.
pub(super) fn gather<'a>(
    link: &Link,
    newest: &'a Burst,
    history: &'a History,
    admits: &dyn Fn(&Burst) -> bool,
) -> Option<Packets<'a>> {
    let is_wanted = |burst: &Burst| admits(burst) && is_candidate(link, burst);
    if !is_wanted(newest) {
        return None;
    }
    let in_view = (newest.span_hz / link.spread_hz).min(1.0);
    let reach = (64.0 * link.period_s / in_view).min(10.0);
    let others = history.alike(newest, reach).filter(|burst| is_wanted(burst));
    let all = [newest].into_iter().chain(others).take(3 * MOST_PACKETS);

    // All packets of a link have one length, which a burst that was seen whole tells, or else the longest.
    let around = |length: f64| {
        let error = 1.2 * newest.resolution + 0.04 * length;
        length - error..=length + error
    };
    let whole = all.clone().filter(|burst| burst.is_whole()).map(Burst::length);
    let length = whole
        .filter(|length| link.lengths_s.contains(length))
        .find(|length| lasts(link, newest, around(*length)))
        .or_else(|| {
            let modulated = all.clone().filter(|burst| (link.modulation)(&burst.look));
            let lengths = modulated.map(Burst::length).filter(|it| link.lengths_s.contains(it));
            lengths.filter(|length| lasts(link, newest, around(*length))).reduce(f64::max)
        });
    let (shortest, longest) =
        length.map_or(link.lengths_s.clone().into_inner(), |length| (length, length));

    let same_length =
        all.filter(|burst| length.is_none_or(|length| lasts(link, burst, around(length))));
    let packets = same_length.map(|burst| {
        let (earliest, latest) = if burst.hidden_before == 0.0 {
            (burst.start, burst.start)
        } else {
            let latest = (burst.end + burst.hidden_after - shortest)
                .min(burst.start.max(burst.end - longest));
            ((burst.start - burst.hidden_before).max(burst.end - longest).min(latest), latest)
        };
        Packet {
            burst,
            age: newest.end - earliest.midpoint(latest),
            slack: (latest - earliest) / 2.0,
        }
    });
    let mut packets: Packets =
        packets.filter(|it| it.slack < 0.3 * link.period_s).take(MOST_PACKETS).collect();
    packets.sort_unstable_by(|a, b| a.age.total_cmp(&b.age));
    Some(packets)
}

fn is_candidate(link: &Link, burst: &Burst) -> bool {
    // Part of a burst at the span's edge has the wrong width, but the right time.
    let narrowest = link.widths_hz.start() * if burst.truncated { 0.6 } else { 1.0 };
    let least_seen = match link.look_alikes {
        LookAlikes::Many => 0.5,
        LookAlikes::Few => 0.1,
    };
    // A look at a burst that something else touched may have seen that instead.
    let is_look_sound =
        burst.look.envelope.is_some() && burst.is_whole() && burst.snr > 20.0 && !burst.on_wide;
    burst.is_narrow(link.bands, narrowest..=*link.widths_hz.end())
        && lasts(link, burst, link.lengths_s.clone())
        && burst.length() > least_seen * link.lengths_s.start()
        && (!is_look_sound || burst.was_interrupted() || (link.modulation)(&burst.look))
}

/// A burst runs on into whatever is on its channel when a cover lifts, be it the next packet or a stranger.
fn lasts(link: &Link, burst: &Burst, lengths: RangeInclusive<f64>) -> bool {
    let most_merged = if burst.was_interrupted() { link.dwell } else { 1 };
    let mut extras = (0..most_merged).map(|merged| merged as f64 * link.period_s);
    let ran_on = burst.hidden_before == 0.0
        && burst.length() > *lengths.end()
        && burst.length() < 4.0 * lengths.end().max(1.5e-3)
        && burst.first_hidden - burst.start < *lengths.end();
    ran_on || extras.any(|extra| burst.may_last(lengths.start() + extra..=lengths.end() + extra))
}
