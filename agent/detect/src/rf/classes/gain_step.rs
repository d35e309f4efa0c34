//! A step in the receiver's gain: the floor rises all across the span at once, and nothing in it has a structure.
//! One view cannot tell this from wideband noise that stays; the site's baseline judges that.

use super::{Burst, Class, History, Role, Verdict};
use crate::rf::burst::Shape;

pub const CLASS: Class = Class::new("gain_step", Role::Traffic, test);

fn test(burst: &Burst, _: &History) -> Option<Verdict> {
    (burst.shape == Shape::Step && burst.look.ofdm.is_none())
        .then(|| Verdict::new(0.7).with("rise_db", burst.snr_db().into()))
}
