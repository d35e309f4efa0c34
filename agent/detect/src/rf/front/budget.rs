//! Caps the time spent on close looks, so that no band is too busy to keep up with.

use crate::rf::band::DJI;
use crate::rf::burst::{Burst, Shape};
use crate::rf::look;

/// Seconds of signal that each purse can save up.
const SAVINGS_S: f64 = 0.08;

/// Bursts of one kind cannot use up the looks of another.
#[derive(Clone, Copy)]
enum Purse {
    /// One DroneID burst must be enough, so nearly all wide signal in DJI's bands is examined.
    WideInDjiBand,
    OtherWide,
    MaybeUplink,
    OtherNarrow,
}

/// Seconds of signal that each purse earns in a second.
const INCOME: [f64; 4] = [1.0, 0.1, 0.3, 0.4];

pub(super) struct Budget([f64; 4]);

impl Default for Budget {
    fn default() -> Self {
        Self([SAVINGS_S; 4])
    }
}

impl Budget {
    pub fn earn(&mut self, seconds: f64) {
        for (balance, income) in self.0.iter_mut().zip(INCOME) {
            *balance = SAVINGS_S.min(*balance + income * seconds);
        }
    }

    /// Whether `seconds` of `burst` can be paid for.
    pub fn spend(&mut self, burst: &Burst, seconds: f64) -> bool {
        let purse = match burst.shape {
            // The survey keeps its own pace.
            Shape::Steady | Shape::Probe | Shape::Step => return true,
            // A piece of something longer than any packet is much like the piece before it.
            Shape::Wide if burst.hidden_before.is_infinite() => Purse::OtherWide,
            Shape::Wide if DJI.iter().any(|band| band.overlaps(burst.band)) => Purse::WideInDjiBand,
            Shape::Wide => Purse::OtherWide,
            Shape::Narrow if look::may_be_uplink(burst) => Purse::MaybeUplink,
            Shape::Narrow => Purse::OtherNarrow,
        };
        let balance = &mut self.0[purse as usize];
        let can_pay = *balance > 0.0;
        if can_pay {
            *balance -= seconds;
        }
        can_pay
    }
}
