//! Caps on memory and processor time, under which the limits on input are tested.

use std::process::Command;

/// What the service's unit allows.
pub const MEMORY_CAP_BYTES: usize = 192 << 20;
const PROCESSOR_SECONDS: u32 = 40;

/// `program`, killed if it passes a cap.
pub fn capped(program: &Command) -> Command {
    let caps = format!("ulimit -d {} && ulimit -t {PROCESSOR_SECONDS}", MEMORY_CAP_BYTES >> 10);
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{caps} && exec \"$@\""), "sh"]);
    shell.arg(program.get_program()).args(program.get_args());
    shell
}
