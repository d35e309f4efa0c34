//! Output that never holds up its query for long. While a query is open SQLite cannot empty its log,
//! which would grow for as long as a pager waits for its reader.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{SendTimeoutError, Sender};

/// How long the reader may keep the query waiting, in all. The rest then goes to a temporary file.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Spool {
    blocks: Sender<Vec<u8>>,
    printer: Option<JoinHandle<io::Result<()>>>,
    patience: Duration,
    overflow: Option<File>,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        let (blocks, queue) = crossbeam_channel::bounded::<Vec<u8>>(2);
        let print = move || queue.iter().try_for_each(|block| io::stdout().write_all(&block));
        let printer = Some(std::thread::Builder::new().spawn(print)?);
        Ok(Self { blocks, printer, patience: PATIENCE, overflow: None })
    }

    /// Waits until everything is printed.
    pub fn finish(mut self) -> io::Result<()> {
        self.stop_printer()?;
        if let Some(file) = &mut self.overflow {
            file.rewind()?;
            io::copy(file, &mut io::stdout())?;
        }
        io::stdout().flush()
    }

    fn stop_printer(&mut self) -> io::Result<()> {
        self.blocks = crossbeam_channel::bounded(0).0;
        let printer = self.printer.take().ok_or(io::ErrorKind::BrokenPipe)?;
        printer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(file) = &mut self.overflow {
            return file.write(bytes);
        }
        let started = Instant::now();
        match self.blocks.send_timeout(bytes.to_vec(), self.patience) {
            Ok(()) => self.patience = self.patience.saturating_sub(started.elapsed()),
            Err(SendTimeoutError::Timeout(_)) => {
                self.overflow.insert(tempfile::tempfile()?).write_all(bytes)?
            }
            Err(SendTimeoutError::Disconnected(_)) => self.stop_printer()?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
