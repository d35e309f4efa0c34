//! Runs one tool within its limits of time and size.

use std::io::Read;
use std::time::{Duration, Instant};

use rooivalk_contracts::ToolExecutionEvent;
use rooivalk_detect::fusion::Tool;
use rooivalk_detect::{Attachment, Sensitivity};
use uuid::Uuid;

use super::{FindSensor, ToolSettings};
use crate::Fault;
use crate::sensors::{Monitor, Origin, Stream};

/// The pause before the one retry of a still. A camera that has just woken often fails once.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The record of a call that could not be made.
pub(super) fn not_run(tool: &Tool, trace_id: Uuid) -> ToolExecutionEvent {
    let (tool_name, action) = match tool {
        Tool::IqCut { .. } => ("iq", "cut"),
        Tool::SoundSpectrogram { .. } => ("audio", "spectrogram"),
        Tool::Still => ("camera", "still"),
    };
    let (tool_name, action) = (tool_name.to_owned(), action.to_owned());
    ToolExecutionEvent {
        trace_id,
        tool_name,
        action,
        success: false,
        latency_ms: 0,
        retry_count: 0,
    }
}

/// A sensor's answer, to come.
type Capture = tokio::sync::oneshot::Receiver<Vec<Attachment>>;

/// Asks the tool's sensor, if it has one. It is done before any thread starts, while the signal lasts.
pub(super) fn request(tool: &Tool, find_sensor: &FindSensor) -> Option<Capture> {
    match tool {
        Tool::IqCut { sensor, emitter } => {
            Some(find_sensor(sensor)?.request_capture(Some(emitter.clone())))
        }
        Tool::SoundSpectrogram { sensor } => Some(find_sensor(sensor)?.request_capture(None)),
        Tool::Still => None,
    }
}

pub(super) fn run(
    tool: &Tool,
    trace_id: Uuid,
    capture: Option<Capture>,
    settings: &ToolSettings,
) -> (ToolExecutionEvent, Vec<Attachment>) {
    let (started, mut event) = (Instant::now(), not_run(tool, trace_id));
    let deadline = started + settings.timeout.0;
    let files = match tool {
        Tool::IqCut { .. } | Tool::SoundSpectrogram { .. } => {
            capture.and_then(|answer| wait_for(answer, deadline))
        }
        Tool::Still => still(settings, deadline)
            .or_else(|fault| {
                if Instant::now() + RETRY_AFTER >= deadline {
                    return Err(fault);
                }
                std::thread::sleep(RETRY_AFTER);
                event.retry_count += 1;
                still(settings, deadline)
            })
            .inspect_err(|fault| tracing::warn!(fix = %fault.fix, "no still: {}", fault.what))
            .map(|picture| vec![picture])
            .ok(),
    };
    let files = files.unwrap_or_default();
    (event.success, event.latency_ms) = (!files.is_empty(), started.elapsed().as_millis() as u64);
    (event, files)
}

fn wait_for(answer: Capture, deadline: Instant) -> Option<Vec<Attachment>> {
    let timer = tokio::runtime::Builder::new_current_thread().enable_time().build().ok()?;
    timer.block_on(async { tokio::time::timeout_at(deadline.into(), answer).await.ok()?.ok() })
}

fn still(settings: &ToolSettings, deadline: Instant) -> Result<Attachment, Fault> {
    let command = settings.still.clone();
    let command = command.ok_or_else(|| Fault::new("no command is set", "set tools.still"))?;
    let monitor = Monitor::new("still".into(), None, None)?;
    let mut stream = Stream::open(&Origin::Command(command.clone()), monitor.clone())?;
    let mut bytes = Vec::new();
    let (read, in_time) = std::thread::scope(|scope| {
        scope.spawn(|| {
            monitor.sleep(deadline.saturating_duration_since(Instant::now()));
            monitor.stop();
        });
        let read = stream.by_ref().take(settings.max_size.0 + 1).read_to_end(&mut bytes);
        let in_time = !monitor.is_stopping();
        monitor.stop();
        (read, in_time)
    });
    read.map_err(|error| stream.fault(&error))?;
    let refuse = |what: String, fix| Err(Fault::new(format!("{command} {what}"), fix));
    let media_type = match bytes[..] {
        _ if !in_time => {
            return refuse(
                format!("did not finish in {}", settings.timeout),
                "check the camera, or raise tools.timeout",
            );
        }
        _ if bytes.len() as u64 > settings.max_size.0 => {
            let what = format!("wrote more than {}", settings.max_size);
            return refuse(what, "lower the picture's size or quality, or raise tools.max_size");
        }
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        _ => {
            return refuse(
                "wrote no JPEG or PNG".into(),
                "make it write the picture to standard output",
            );
        }
    };
    Ok(Attachment { media_type, sensitivity: Sensitivity::Shareable, bytes: bytes.into() })
}

#[cfg(test)]
mod tests {
    use rooivalk_contracts::units::{Size, Span};

    use super::*;
    use crate::sensors::CommandLine;

    fn take_still(script: &str, timeout: Duration) -> (ToolExecutionEvent, Vec<Attachment>) {
        let still = Some(CommandLine::new("sh", ["-c".to_owned(), script.to_owned()]));
        let settings = ToolSettings { still, timeout: Span(timeout), max_size: Size(1000) };
        run(&Tool::Still, Uuid::nil(), None, &settings)
    }

    const PATIENT: Duration = Duration::from_secs(60);

    #[test]
    fn a_still_that_fails_once_is_retried_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let awake = folder.path().join("awake");
        let script =
            format!(r"mkdir '{}' && exit 1; printf '\377\330\377picture'", awake.display());
        let (event, files) = take_still(&script, PATIENT);
        assert_eq!(
            (event.success, event.retry_count, files[0].media_type),
            (true, 1, "image/jpeg")
        );
        assert!(event.latency_ms >= RETRY_AFTER.as_millis() as u64);
    }

    #[test]
    fn a_still_that_hangs_never_ends_or_is_no_picture_gives_nothing() {
        for (script, timeout) in [
            (r"printf '\377\330\377'; sleep 600", Duration::from_millis(50)),
            (r"printf '\377\330\377'; yes", PATIENT),
            ("echo no camera", PATIENT),
        ] {
            let (event, files) = take_still(script, timeout);
            assert!(!event.success && files.is_empty(), "{script}");
        }
    }

    #[test]
    fn a_sensor_that_never_answers_fails_at_the_timeout() {
        let sensor = Monitor::new("mic".into(), None, None).unwrap();
        let settings =
            ToolSettings { timeout: Span(Duration::from_millis(20)), ..ToolSettings::default() };
        let tool = Tool::SoundSpectrogram { sensor: "mic".into() };
        let (event, _) = run(&tool, Uuid::nil(), Some(sensor.request_capture(None)), &settings);
        assert!(!event.success && event.latency_ms >= 20);
    }
}
