//! A worker's output on its way to the task's log, and what is learnt from it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use mesh_core::text::{printable, shell_word};

use crate::Result;
use crate::client::variable;
use crate::tasks::agents::Transcript;
use crate::tasks::unwritable;

/// A log that reaches this size starts again, since its end is what matters.
const LOG_BYTES: u64 = 64 << 20;
/// A client's event may hold a whole file. A longer line is read as several.
const LINE_BYTES: usize = 8 << 20;
/// How much of what a terminal showed is searched for last words and limits.
const SCREEN_BYTES: u64 = 16 << 10;
/// A server that the worker has left running may keep its output open for good.
const LAST_OUTPUT_WITHIN: Duration = Duration::from_secs(2);
/// tmux passes output on by itself, and does not say when it has caught up.
const TMUX_LAG: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Log {
    path: PathBuf,
    file: Arc<File>,
    /// This process has a tmux window. Otherwise its own output is the log.
    has_screen: bool,
}

/// The output of one run.
pub(super) struct Output {
    log: Log,
    heard: Arc<Mutex<Heard>>,
    source: Source,
}

#[derive(Default)]
struct Heard {
    transcript: Transcript,
    bytes: u64,
}

enum Source {
    /// The receiver hears when the pipe has ended.
    Pipe(Mutex<mpsc::Receiver<()>>),
    /// The worker has the terminal, which tmux copies to the log from this offset.
    Screen(u64),
}

impl Log {
    pub fn open(folder: &Path, has_screen: bool) -> Result<Self> {
        let path = folder.join("log");
        let file = File::options().create(true).append(true).open(&path).map_err(unwritable(&path))?;
        Ok(Self { path, file: Arc::new(file), has_screen })
    }

    /// For a line that this process prints.
    pub fn copy_from_screen(&self, line: &str) {
        if self.has_screen {
            self.append(&printable(line));
        }
    }

    fn append(&self, line: &str) {
        if let Err(error) = (&*self.file).write_all(format!("{line}\n").as_bytes()) {
            tracing::debug!(%error, "a line is missing from the task's log");
        }
    }

    fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    pub fn keep_within_limit(&self) {
        if self.length() >= LOG_BYTES && self.file.set_len(0).is_ok() {
            self.append(&format!("meshctl: the log reached {} MiB, and begins again here", LOG_BYTES >> 20));
        }
    }

    fn show(&self, text: &str) {
        self.append(text);
        for line in text.lines().filter(|_| self.has_screen) {
            // The window may have been closed, and the log has the line.
            let _unseen = writeln!(io::stdout(), "{}", printable(&line.replace('\t', "    ")));
        }
    }
}

impl Output {
    /// Also returns the end to which the worker writes.
    pub fn through_pipe(log: &Log) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let heard = Arc::<Mutex<Heard>>::default();
        let (open, closed) = mpsc::channel();
        let (readers_log, readers_heard) = (log.clone(), heard.clone());
        std::thread::spawn(move || {
            let _open = open;
            if let Err(error) = read_lines(reader, &readers_log, &readers_heard) {
                tracing::warn!(%error, "the rest of the worker's output was not read");
            }
        });
        Ok((Self { log: log.clone(), heard, source: Source::Pipe(Mutex::new(closed)) }, writer))
    }

    pub fn from_screen(log: &Log) -> Self {
        let source = Source::Screen(log.length());
        // tmux would read `#` and `%` as its own formats.
        let path = shell_word(&log.path.to_string_lossy()).replace('#', "##").replace('%', "%%");
        pipe_pane(Some(&format!("exec cat >> {path}")));
        Self { log: log.clone(), heard: Arc::default(), source }
    }

    /// A number that changes whenever the worker prints.
    pub fn mark(&self) -> u64 {
        match self.source {
            Source::Pipe(_) => locked(&self.heard).bytes,
            Source::Screen(_) => self.log.length(),
        }
    }

    pub fn has_model_answered(&self) -> bool {
        locked(&self.heard).transcript.has_answered()
    }

    /// Once the worker has ended.
    pub fn finish(self) -> Transcript {
        match &self.source {
            Source::Pipe(closed) => {
                let _either = locked(closed).recv_timeout(LAST_OUTPUT_WITHIN);
            }
            Source::Screen(start) => {
                std::thread::sleep(TMUX_LAG);
                pipe_pane(None);
                if let Err(error) = self.read_screen(*start) {
                    tracing::warn!(%error, "the worker's last words were not read");
                }
            }
        }
        std::mem::take(&mut locked(&self.heard).transcript)
    }

    fn read_screen(&self, start: u64) -> io::Result<()> {
        let length = self.log.length();
        let mut file = File::open(&self.log.path)?;
        file.seek(SeekFrom::Start(start.min(length).max(length.saturating_sub(SCREEN_BYTES))))?;
        let mut bytes = Vec::new();
        file.take(SCREEN_BYTES).read_to_end(&mut bytes)?;

        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string();
        let transcript = &mut locked(&self.heard).transcript;
        text.lines().for_each(|line| drop(transcript.read_line(line)));
        Ok(())
    }
}

/// Counts bytes as they come, since a progress bar ends no line.
fn read_lines(pipe: impl Read, log: &Log, heard: &Mutex<Heard>) -> io::Result<()> {
    let mut pipe = BufReader::new(pipe);
    let mut line = Vec::new();
    loop {
        let mut arrived = pipe.fill_buf()?;
        let length = arrived.read_until(b'\n', &mut line)?;
        pipe.consume(length);
        locked(heard).bytes += length as u64;

        let has_ended = length == 0;
        if line.ends_with(b"\n") || line.len() >= LINE_BYTES || (has_ended && !line.is_empty()) {
            let text = String::from_utf8_lossy(&line);
            let shown = locked(heard).transcript.read_line(text.trim_end_matches(['\n', '\r']));
            shown.inspect(|shown| log.show(shown));
            line.clear();
        }
        if has_ended {
            return Ok(());
        }
    }
}

/// Has tmux send this window's output to the shell line `to`, or with `None` stop that.
fn pipe_pane(to: Option<&str>) {
    let pane = variable("TMUX_PANE").unwrap_or_default();
    match Command::new("tmux").args(["pipe-pane", "-t", &pane]).args(to).output() {
        Ok(output) if output.status.success() => {}
        outcome => tracing::warn!(?outcome, "the window is not copied to the task's log"),
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
